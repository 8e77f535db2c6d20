"""`Fit.upper_limit`."""

from functools import partial

import numpy as np

from jaxlik.arguments import normal_quantile, require_choice
from jaxlik.inference.methods.draws import Draws
from jaxlik.inference.methods.limits import ASYMPTOTIC_POINTS, SIMULATED_POINTS, Limits, find_limits
from jaxlik.interface import asking, methods
from jaxlik.interface.state import FitState
from jaxlik.objective.generating import Generator
from jaxlik.problem import sizes
from jaxlik.problem.targets import resolve_scalars
from jaxlik.results.fit import Target
from jaxlik.results.upper_limit import UpperLimit
from jaxlik.status import End


def upper_limit(fit: FitState, target: Target, level: float, method: str, draws: int | None, seed: int) -> UpperLimit:
    quantile, named = normal_quantile(level), resolve_scalars(fit._problem, target)
    require_choice("method", method, ("cls", "simulation"))
    methods.require_true_model(fit, "`upper_limit`")
    methods.require_untraced(fit, "`upper_limit`", named.consts)
    index, space = int(named.flat[0]), fit._problem.space
    if index < space.size and space.upper[index] <= 0:
        raise ValueError(f"A limit is on a signal above zero, but {named.names[0]!r} is bounded below that. Negate it.")
    source: Generator | Draws
    if method == "cls":
        source = methods.generator(fit, "expected_data", "Asymptotic CLs", "; or use method='simulation'")
        lanes = ASYMPTOTIC_POINTS
    else:
        source = methods.refit_draws(fit, "method='simulation'", draws, seed)
        methods.require_resolution(source, 0.5 * (1 - level), "the median expected limit")
        sizes.require_draws(source.number, 3 * SIMULATED_POINTS)  # with signal, without, and those sorted
        lanes = source.number
    job = partial(find_limits, source, index, quantile)
    fit, found, notes = asking.ask(fit, job, functions=named.functions, lanes_per_set=lanes, label="Limits")
    simulated = isinstance(source, Draws)
    if isinstance(source, Draws):
        notes += methods.failed_refits(found.failed, source)
    asking.report(notes + _trouble(fit, named.names[0], found, simulated))
    status = fit._outward(found.status[0])
    return UpperLimit(
        name=named.names[0],
        level=level,
        method=method,
        observed=fit._outward(found.value[0]),
        expected=fit._outward(found.value[1:]),
        status=End(status) if fit._problem.count is None else status,
        expected_status=fit._outward(found.status[1:]),
        grid=fit._outward(found.grid),
        cls=fit._outward(found.cls[:, 0]),
        cls_expected=fit._outward(found.cls[:, 1:].swapaxes(0, 1)),
        fit=fit,
        draws=source.number if isinstance(source, Draws) else None,
        error=fit._outward(found.error) if simulated else None,
        failed=fit._outward(found.failed) if simulated else None,
    )


def _trouble(fit: FitState, name: str, found: Limits, simulated: bool) -> list[str]:
    def whose(mask: np.ndarray) -> str:
        sets = mask.any(axis=0)
        return name if fit._problem.count is None else f"{name} in {sets.sum():,} of {sets.size:,} data sets"

    notes, failed, bounded = [], found.status == End.FAILED, found.status == End.AT_BOUND
    if failed.any():
        cure = "Raise `draws`, which may be too few to reach so far into the tail. " * simulated
        notes += asking.why_unusable(fit) or [
            f"A limit on {whose(failed)} FAILED, and is NaN. {cure}Check that the model can be fitted without signal."
        ]
    if bounded.any():
        notes.append(
            f"A limit on {whose(bounded)} is only the upper bound, where CLs is still too large. Widen `bounds`."
        )
    return notes
