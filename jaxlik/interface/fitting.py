"""From a model, data and options to a `Fit`."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxlik.data.sample import Sample
from jaxlik.engine.lanes import Lanes
from jaxlik.engine.packing import put, take
from jaxlik.inference import implicit
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.maximum import find_maximum, unverified, verified
from jaxlik.inference.fit.multistart import Outcomes, best_maximum, scatter
from jaxlik.inference.fit.quick import quick_search
from jaxlik.inference.fit.screening import has_nan, needs_forward_mode
from jaxlik.inference.fit.solver import maximum_by_solver
from jaxlik.interface import messages
from jaxlik.interface.digits import lost_digits
from jaxlik.interface.fit import Fit
from jaxlik.linalg.arrays import Array
from jaxlik.precision import is_traced, without_gradients
from jaxlik.problem import angles, faults, looping, sizes
from jaxlik.problem.elements import canonical
from jaxlik.problem.plan import Plan, find_starts, read_override, read_starts, start_elements
from jaxlik.problem.problem import Problem
from jaxlik.problem.setups import Setup
from jaxlik.problem.starts import read_fixed
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum
from jaxlik.status import Status

if TYPE_CHECKING:
    from jaxlik.interface.model import Model


class Options(NamedTuple):
    init: Any = None
    fixed: Mapping[str, Any] | None = None
    weights: Any = None
    solver: Any = None
    starts: Any = None
    looping: bool = False
    progress: bool | None = None
    executor: Executor | None = None


def fit_sample(model: "Model", sample: Sample, options: Options) -> Fit:
    """Raises for a single data set that cannot start, and warns once of any other trouble."""
    return announced(quietly(model, sample, options), sample.given)


def announced(fit: Fit, dtypes: tuple[Any, ...]) -> Fit:
    """`dtypes` are those in which the user gave the data's arrays."""
    if not is_traced(fit._estimate.f):
        messages.warn_about_fit(fit, lost_digits(fit, dtypes))
    return fit


def quietly(model: "Model", sample: Sample, options: Options) -> Fit:
    setup = model._setup(sample)
    fixed, pinned = read_fixed(setup.space, options.fixed, sample.count)
    problem = pose(model, setup, sample.with_weights(options.weights, setup.program.shape), fixed, pinned, options)
    override, given = read_override(setup.space, options.init, sample, sample.count)
    scattered, listed = read_starts(setup.space, options.starts, sample)
    plan = Plan(setup.space, setup.init, override, scattered, options.solver, options.looping, problem.sample.weighted)
    live = problem.is_live(given, listed, setup.init.traced_values)
    if live and any(not is_traced(a) and (a != a).any() for a in map(sample.arrays.__getitem__, setup.program.reads)):
        problem = problem.forward()  # a trace cannot wait to see whether reverse mode is spoilt
    if plan.needs_numpy and live:
        # A traced job would show `init` nothing but tracers.
        plain = replace(sample, arrays=without_gradients(sample.arrays)).load(slice(None))
        plan, given = plan._replace(init=None, override=None), start_elements(plan, plain, given)
    return maximise(problem, plan, given, listed)


def pose(model: "Model", setup: Setup, sample: Sample, fixed: Array, pinned: np.ndarray, options: Options) -> Problem:
    if not (options.executor is None or isinstance(options.executor, Executor)):
        raise TypeError(
            f"`executor` must be a `concurrent.futures.Executor`, not {type(options.executor).__name__}. "
            "With Dask, pass `client.get_executor()`."
        )
    known = model, setup.space, setup.objectives[sample.weighted], sample, fixed, pinned
    return Problem(*known, options.progress, None, options.executor, setup.counted, setup.generators)


class _Fitted(NamedTuple):
    estimate: Estimate | Optimum  # in a batch, only the quick search's
    start: Array
    outcomes: Outcomes | None = None
    checksums: Any = None
    forward: Array = np.zeros(1, bool)  # whether derivatives had to be taken in forward mode


def maximise(problem: Problem, plan: Plan, given: Array, listed: Array) -> Fit:
    starts = plan.scattered or (1 if listed is None else len(listed))
    if starts > 1:
        sizes.require_starts(starts, problem.count, problem.space.size)
    estimate, start, outcomes, checksums, forward = problem.map(
        partial(_fit_block, plan),
        given,
        listed,
        plan.init and plan.init.traced_values,
        lanes_per_set=starts,
        label="Fitting",
    )
    if isinstance(forward, np.ndarray) and np.count_nonzero(forward):
        problem = problem.forward()
    if isinstance(estimate, Optimum):
        estimate = _verified_together(problem, start, estimate)
    if plan.weighted and not problem.is_live(estimate.f) and problem.map(_spoilt_by_now, estimate.point).any():
        problem = problem.forward()
    estimate = canonical(problem.space, angles.from_both_sides(problem, estimate))
    if problem.is_live(estimate.f):
        estimate = problem.live(implicit.live_estimate, estimate)
    elif problem.count is None and estimate.status[0] == Status.INVALID.value:
        raise ValueError(faults.why_invalid(problem, start))
    return Fit(problem.guarded(checksums), estimate, start, outcomes)


def _verified_together(problem: Problem, start: Array, found: Optimum) -> Estimate:
    """Careful steps cost much the same for one data set as for a hundred, so those of all blocks take them at once."""
    estimate, doubtful = unverified(found)
    (rows,) = np.nonzero(doubtful)
    if not rows.size:
        return estimate
    settled = problem.select(rows).map(verified, *take((start, found), rows), label="Checking")
    return jax.tree.map(lambda whole, new: put(whole, rows, new), estimate, settled)


def _fit_block(plan: Plan, lanes: Lanes, box: Box, given: Array, listed: Array, _: Any) -> _Fitted:
    one_start, runner = plan.scattered is None and listed is None, lanes.runner
    batch, small = runner.sample.count is not None, plan.looping and plan.solver is None and looping.is_small(lanes)
    drops = np.zeros(1, bool) if runner.traced else _may_drop_terms(lanes, plan.weighted)
    if small and one_start and not drops[0] and (found := looping.maximum_from_init(plan, lanes, box, given)):
        return _Fitted(*found)
    start, forward = find_starts(plan, lanes, box, given, listed), np.zeros(1, bool)
    first = start if listed is None else start[0]
    if np.count_nonzero(drops):
        forward = lanes.only(drops & ~np.isnan(first[0]), needs_forward_mode, (box, first), forward)
    if np.count_nonzero(forward):
        lanes = replace(lanes, runner=runner.with_objective(runner.objective.forward()))
    checksums = runner.sample.checksums() if batch else None
    search: Any = find_maximum if plan.solver is None else partial(maximum_by_solver, solver=plan.solver)
    if not one_start:
        starts = start if plan.scattered is None else scatter(lanes, box, start, plan.scattered)
        estimate, outcomes = best_maximum(lanes, box, starts, search)
        return _Fitted(estimate, starts[0], outcomes, checksums, forward)
    quick = batch and plan.solver is None and not runner.matrix_free
    search = quick_search if quick else looping.maximum_from if small else search
    return _Fitted(search(lanes, box, start), start, None, checksums, forward)


def _spoilt_by_now(lanes: Lanes, box: Box, x: Array) -> Array:
    """A dropped term may overflow only away from the start. The careful search copes, and so must the questions."""
    return lanes.only(_may_drop_terms(lanes, True), needs_forward_mode, (box, x), np.zeros(1, bool))


def _may_drop_terms(lanes: Lanes, weighted: bool) -> Array:
    """Of which the values may be anything."""
    sample = lanes.runner.sample
    if not weighted:
        return has_nan(lanes)
    zero = sample.arrays[-1] == 0
    return has_nan(lanes) | np.asarray(zero.any(axis=tuple(range(sample.batched[-1], zero.ndim))))
