"""`Fit.test`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxlik.arguments import require_choice
from jaxlik.inference.fit.identified import Identified, count_ridges, identify, may_have_ridges
from jaxlik.inference.methods.calibration import Simulation
from jaxlik.inference.methods.inversion import statistic_test
from jaxlik.inference.methods.wald import linearise, wald_test
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.inference.profile.points import Points, find_points
from jaxlik.interface import asking, methods
from jaxlik.interface.profile import ask_curve, require_valid, settle
from jaxlik.interface.state import FitState
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.precision import float64, is_traced
from jaxlik.problem import angles
from jaxlik.problem.starts import per_data_set
from jaxlik.problem.targets import Targets, resolve
from jaxlik.results.hypothesis import Test

_NO_COST = 1e-2  # a statistic below this may be all that a search left to gain


def test(
    fit: FitState, null: Mapping[Any, Any], name: str | None, alternative: str, draws: int | None, seed: int
) -> Test:
    named, goal = read_null(fit, null, alternative)
    method = methods.choose(fit, name, draws, seed, goal, named.consts)
    if method.name == "rstar" and len(goal) > 1:
        raise ValueError(f"r* tests one restriction, but `null` has {len(goal)}. Use 'modified' or 'simulation'.")
    if method.refits:
        return _by_simulation(fit, named, goal, method, Simulation(method.refits, alternative))
    if method.statistic is not None:
        fit, curve, point = ask_curve(fit, named, method, statistic_test, goal[None])
        return _as_test(fit, named, goal, method, alternative, point, curve.z[0] ** 2, np.sign(curve.z[0]))
    index, notes, df = named.flat[:, None], list[str](), None
    if method.name == "wald":
        df, combinations = _identify(fit, named, None)
        points = fit._compute(wald_test, index, goal, combinations, functions=named.functions)
    else:
        options: dict[str, Any] = {"functions": named.functions, "lanes_per_set": 2, "label": "Tests"}
        fit, points, notes = asking.ask(fit, find_points, index, goal[None], **options)
    settled = method.name == "wald" and fit._problem.is_live(fit._estimate.f, goal, named.consts)
    point = points.point if settled else settle(fit, named, goal[None], points, notes, method.name)
    sign = namespace(points.estimate, goal).sign(points.estimate[0] - goal[0])
    return _as_test(fit, named, goal, method, alternative, point, _twice_the_fall(fit, point), sign, df)


def _twice_the_fall(fit: FitState, point: ProfilePoint) -> Array:
    return namespace(point.f, fit._estimate.f).maximum(2 * (point.f[0] - fit._estimate.f), 0.0)


def _by_simulation(fit: FitState, named: Targets, goal: Array, method: methods.Method, simulation: Simulation) -> Test:
    job = partial(simulation.test, named.flat[:, None])
    fit, found, notes = asking.ask(fit, job, goal, functions=named.functions, lanes_per_set=method.lanes, label="Tests")
    tail, points = found.tail, Points(ProfilePoint(*(array[None] for array in found.point)), None, found.better)
    notes += methods.why_unsound(fit, method, np.zeros(1, bool), np.isnan(tail.pvalue) & fit._estimate.usable)
    notes += methods.failed_refits(tail.failed, simulation.draws)
    point = settle(fit, named, goal[None], points, notes, method.name)
    plain = _as_test(fit, named, goal, method, simulation.alternative, point, _twice_the_fall(fit, point), 1.0)
    pvalue, error = (fit._outward(np.where(np.equal(plain.df, 0), np.nan, each)) for each in tail[:2])
    failed = fit._outward(tail.failed)
    return replace(plain, pvalue=pvalue, draws=simulation.draws.number, error=error, failed=failed)


def _as_test(
    fit: FitState,
    named: Targets,
    goal: Array,
    method: methods.Method,
    alternative: str,
    point: ProfilePoint,
    statistic: Array,
    sign: Array,
    df: Array = None,
) -> Test:
    if df is None:
        df = _identify(fit, named, point.estimate[0]).df
    xp = namespace(df, statistic)
    # A null that costs likelihood lies off the ridge, however that looks at the estimate.
    df = xp.where(statistic > _NO_COST, xp.maximum(df, 1), df)
    pvalue = xp.where(df > 0, p_value(statistic, xp.maximum(df, 1), sign, alternative), xp.nan)
    notes = []
    if not fit._problem.is_live(point.f, goal, df):
        notes = _about_ridges(fit, named, df)
        asking.report(notes)
        notes += [] if method.refits else [_about_bounds(fit, named, point.estimate[0], alternative)]
    return Test(
        null=describe_null(fit, named, goal),
        method=method.name,
        alternative=alternative,
        statistic=fit._outward(statistic),
        df=int(df[0]) if fit._problem.count is None and not is_traced(df) else fit._outward(df),
        pvalue=fit._outward(pvalue),
        params=fit._tree(point.estimate[0]),
        status=fit._status(point.status[0]),
        fit=fit,
        restrictions=len(goal),
        note=" ".join(filter(None, notes)),
    )


def _identify(fit: FitState, named: Targets, null: Array | None) -> Identified:
    count = len(named.flat)
    if _has_no_ridges(fit) and (named.functions is None or count == 1):
        return Identified(np.full(fit._estimate.status.shape, count), np.eye(count)[..., None])
    job = partial(identify, named.flat)
    return fit._problem.map(job, fit._estimate, fit._start, null, functions=named.functions, lanes_per_set=2)


def redundant(fit: FitState) -> Array:
    """For each data set, how many of its free parameters the others can stand in for."""
    if _has_no_ridges(fit):
        return 0 * fit._estimate.status
    with float64():
        return fit._problem.map(count_ridges, fit._estimate, fit._start, lanes_per_set=2)


def _has_no_ridges(fit: FitState) -> bool:
    """Whether that is known without a pass over the data."""
    return not is_traced(fit._estimate.status) and not may_have_ridges(fit._estimate).any()


def _about_ridges(fit: FitState, named: Targets, df: np.ndarray) -> list[str]:
    if df.all():
        return []
    whose = "" if fit._problem.count is None else f" in {(df == 0).sum():,} of {df.size:,} data sets"
    return [
        f"The null on {', '.join(named.names)} is not identified{whose}: it fits as well as any other value, so df is "
        "0 and there is no test. Test it together with the parameters that can stand in for it, or fix those."
    ]


def _about_bounds(fit: FitState, named: Targets, x: Array, alternative: str) -> str:
    """Where the maximum `x` under the null touches a bound, χ² does not hold (Self and Liang 1987, JASA 82, 605)."""
    space, moving = fit._problem.space, ~fit._problem.pinned[:, None]
    low, high = moving & (x == space.lower[:, None]), moving & (x == space.upper[:, None])
    if not (low | high).any():
        return ""
    gradient = fit._compute(partial(linearise, targets=named.flat), functions=named.functions).gradient
    tested = moving & (gradient != 0)
    null_on_bound = (tested.any(axis=1) & ~(tested & ~(low | high)).any(axis=1)).any(axis=0)
    nuisance_on_bound = ((low | high) & ~tested.any(axis=0)).any(axis=0)
    if not null_on_bound.any():
        return (
            "Under the null a parameter is on a bound, where χ² may not hold. method='simulation' does not rely on it."
        )
    if len(gradient) > 1 or (null_on_bound & nuisance_on_bound).any():
        return (
            "The null is on a bound, and more than one parameter is there, so neither χ² nor its half-and-half "
            "mixture with zero holds. Use method='simulation'."
        )
    if alternative != "two-sided":
        return ""
    inward = np.nansum(np.sign(gradient[0]) * (low * 1.0 - high), axis=0)[null_on_bound][0]
    return (
        "The null is on a bound, where this p-value is conservative; it agrees with `confint`. "
        f"alternative={'greater' if inward > 0 else 'less'!r} gives the half-and-half mixture of χ² and zero."
    )


def read_null(fit: FitState, null: Mapping[Any, Any], alternative: str) -> tuple[Targets, Array]:
    """The restricted targets, and their values (k, 1 or data sets)."""
    require_choice("alternative", alternative, ("two-sided", "less", "greater"))
    if not isinstance(null, Mapping):
        raise TypeError(f"`null` must be a dict of {{target: value}}, such as {{'mu': 0.0}}, not {null!r}.")
    named = resolve(fit._problem, [(None, target) for target in null])
    if len(np.unique(named.flat)) < len(named.flat):
        raise ValueError(f"`null` restricts the same parameter twice: {', '.join(named.names)}. Name each once.")
    if alternative != "two-sided" and len(named.flat) > 1:
        raise ValueError(f"A one-sided test needs one restriction, but `null` has {len(named.flat)}. Use 'two-sided'.")
    rows = []
    for name, index, value in zip(named.names, named.indices, null.values()):
        rows += list(per_data_set(f"The null value of {name!r}", value, index.shape, fit._problem.count))
    for index, row in zip(named.flat, rows):
        require_valid(fit, "The null value", index, row)
    xp = namespace(*rows)
    values = xp.stack(xp.broadcast_arrays(*rows))
    return named, angles.near_estimate(fit._problem.space, fit._estimate, named.flat, values)


def describe_null(fit: FitState, named: Targets, goal: Array) -> dict[str, Any]:
    """`{name: value}`, with a leading axis only where the value differs by data set."""
    parts = np.split(np.arange(len(goal)), np.cumsum([index.size for index in named.indices])[:-1])
    lead = goal.shape[1:] if goal.shape[1] > 1 else ()
    names = [name if named.names.count(name) == 1 else f"{name} {i + 1}" for i, name in enumerate(named.names)]
    return {
        name: goal[rows].T.reshape((*lead, *index.shape))[()] for name, rows, index in zip(names, parts, named.indices)
    }


def p_value(statistic: Array, df: Any, sign: Array, alternative: str) -> Array:
    """χ², or for a one-sided test the normal tail of the signed root. `sign` is that of estimate − null."""
    if namespace(statistic, df) is jnp:
        from jax.scipy import special
    else:
        from scipy import special  # type: ignore[no-redef]
    if alternative == "two-sided":
        return special.gammaincc(df / 2, statistic / 2)
    return special.ndtr((1 if alternative == "less" else -1) * sign * statistic**0.5)
