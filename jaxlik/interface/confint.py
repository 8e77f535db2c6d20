"""`Fit.confint`."""

from functools import partial
from typing import Any

import numpy as np

from jaxlik.arguments import normal_quantile
from jaxlik.inference import implicit
from jaxlik.inference.methods.inversion import statistic_ends
from jaxlik.inference.methods.wald import linearise, wald_ends
from jaxlik.inference.profile.ends import Ends, end_values, fast_end_values, find_ends
from jaxlik.interface import asking, methods
from jaxlik.interface.state import FitState
from jaxlik.problem import angles
from jaxlik.problem.invalid import listing
from jaxlik.problem.targets import Targets, resolve_many
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.status import End


def confint(
    fit: FitState, targets: Any, level: float, name: str | None, draws: int | None = None, seed: int = 0
) -> Intervals:
    normal_quantile(level)
    named = resolve_many(fit._problem, targets)
    return intervals(fit, named, level, methods.choose(fit, name, draws, seed, named.consts))


def intervals(fit: FitState, named: Targets, level: float, method: methods.Method) -> Intervals:
    quantile = normal_quantile(level)
    errors: tuple[Any, ...] = ()
    if method.statistic is None:
        fit, ends, notes = (_by_wald if method.name == "wald" else _by_profile)(fit, named, quantile)
    else:
        fit, ends, notes, errors = _by_inversion(fit, named, method, level)
    if fit._covariance is not None and method.name != "wald":
        linear = fit._compute(partial(linearise, targets=named.flat), functions=named.functions)
        ends = ends._replace(stderr=linear.stderr)
    if not fit._problem.is_live(ends.value):
        asking.report(notes + _trouble(fit, named, ends, method.name))
    return _as_intervals(fit, named, ends, level, method, errors)


def _by_profile(fit: FitState, named: Targets, quantile: float) -> tuple[FitState, Ends, list[str]]:
    live = fit._problem.is_live(fit._estimate.f, named.consts)
    job, fast = (
        angles.within_turns(fit._problem.space, partial(job, targets=named.flat, quantile=quantile))
        for job in (find_ends if live else end_values, fast_end_values)
    )
    options: dict[str, Any] = {"functions": named.functions, "lanes_per_set": 2 * len(named.flat), "fast": fast}
    fit, ends, notes = asking.ask(fit, job, label="Intervals", **options)
    if live:
        ends = fit._problem.live(implicit.live_ends, fit._estimate, named.flat, ends, functions=named.functions)
    return fit, ends, notes


def _by_wald(fit: FitState, named: Targets, quantile: float) -> tuple[FitState, Ends, list[str]]:
    job = partial(wald_ends, targets=named.flat, quantile=quantile)
    return fit, fit._compute(job, functions=named.functions, lanes_per_set=len(named.flat)), []


def _by_inversion(
    fit: FitState, named: Targets, method: methods.Method, level: float
) -> tuple[FitState, Ends, list[str], tuple[Any, ...]]:
    """Also the last fields of a simulated `Interval`."""
    if method.refits:
        methods.require_resolution(method.refits, 1 - level, "this level")
    assert method.statistic is not None
    method.require_room(2 * len(named.flat), fit._problem.space.size)
    job = partial(statistic_ends, method.statistic, named.flat, normal_quantile(level))
    job = angles.within_turns(fit._problem.space, job)
    lanes = 4 * len(named.flat) * method.lanes
    fit, found, notes = asking.ask(fit, job, functions=named.functions, lanes_per_set=lanes, label="Intervals")
    notes += methods.why_unsound(fit, method, found.singular, (found.ends.status == End.FAILED).any(axis=(0, 1)))
    if not method.refits:
        return fit, found.ends, notes, ()
    notes += methods.failed_refits(found.failed, method.refits)
    return fit, found.ends, notes, (found.error[:, 0], found.error[:, 1], found.failed)


def _as_intervals(
    fit: FitState, named: Targets, ends: Ends, level: float, method: methods.Method, errors: tuple[Any, ...]
) -> Intervals:
    arrays = (
        ends.estimate,
        ends.stderr,
        ends.value[:, 0],
        ends.value[:, 1],
        ends.status[:, 0],
        ends.status[:, 1],
        ends.disconnected,
        *errors,
    )
    columns = [fit._outward(column) for column in arrays]
    single, intervals, start = fit._problem.count is None, {}, 0
    for name, index in zip(named.names, named.indices):
        if index.ndim:
            fields = [c[..., start : start + index.size].reshape(*c.shape[:-1], *index.shape) for c in columns]
        else:
            fields = [column[start] if single else column[:, start] for column in columns]
        if isinstance(fields[4], np.integer):
            fields[4:7] = End(int(fields[4])), End(int(fields[5])), bool(fields[6])
        fields.insert(7, fit)
        intervals[name] = Interval(name, level, method.name, *fields)
        start += index.size
    evaluations = fit._outward(ends.evaluations.astype(int))
    return Intervals(intervals, fit, level, method.name, evaluations, method.refits and method.refits.number)


def _trouble(fit: FitState, named: Targets, ends: Ends, method: str) -> list[str]:
    failed = (ends.status == End.FAILED).any(axis=1)
    if not (failed.any() or ends.disconnected.any()):
        return []
    names = np.repeat(named.names, [index.size for index in named.indices])

    def whose(mask: np.ndarray) -> str:
        where = "" if fit._problem.count is None else f" in {mask.any(axis=0).sum():,} of {mask.shape[1]:,} data sets"
        return listing(dict.fromkeys(names[mask.any(axis=1)])) + where

    notes = asking.why_unusable(fit)
    if failed.any() and not notes:
        cure = (
            "It has no standard error; use method='profile'."
            if method == "wald"
            else "Check the fit's status, and look at `fit.profile(...).plot()`; bounds that keep the density finite "
            "often help."
        )
        notes.append(f"An interval end of {whose(failed)} FAILED, and is NaN. {cure}")
    if ends.disconnected.any():
        notes.append(
            f"The confidence region of {whose(ends.disconnected)} is disconnected, and the interval is only the "
            "piece that holds the estimate. `fit.profile(target, grid).region()` gives every piece that the grid meets."
        )
    return notes
