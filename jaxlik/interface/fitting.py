"""From a model, data and options to a `Fit`."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.engine.packing import put, take
from jaxlik.inference import implicit
from jaxlik.inference.estimate import Box, Estimate
from jaxlik.inference.maximum import find_maximum, unverified, verified
from jaxlik.inference.multistart import Outcomes, best_maximum, scatter
from jaxlik.inference.quick import quick_search
from jaxlik.inference.solver import maximum_by_solver
from jaxlik.interface import faults, looping, messages
from jaxlik.interface.elements import without_idle
from jaxlik.interface.fit import Fit
from jaxlik.interface.plan import Plan, find_starts, read_override, read_starts, start_elements
from jaxlik.interface.problem import Problem
from jaxlik.interface.starts import read_fixed
from jaxlik.objective.missing import has_dropped_nan
from jaxlik.objective.precision import is_traced, without_gradients
from jaxlik.objective.sample import Sample
from jaxlik.searches.arrays import Array
from jaxlik.searches.maximise import Optimum
from jaxlik.status import Status

if TYPE_CHECKING:
    from jaxlik.interface.model import Model, Setup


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
    return announced(quietly(model, sample, options))


def announced(fit: Fit) -> Fit:
    if not is_traced(fit._estimate.f):
        messages.warn_about_fit(fit)
    return fit


def quietly(model: "Model", sample: Sample, options: Options) -> Fit:
    setup = model._setup(sample)
    fixed, pinned = read_fixed(setup.space, options.fixed, sample.count)
    problem = pose(model, setup, sample.with_weights(options.weights, setup.program.shape), fixed, pinned, options)
    override, given = read_override(setup.space, options.init, sample, sample.count)
    scattered, listed = read_starts(setup.space, options.starts, sample)
    plan = Plan(setup.space, setup.init, override, scattered, options.solver, options.looping)
    if plan.needs_numpy and problem.is_live(given, listed, setup.init.traced_values):
        # A traced job would show `init` nothing but tracers.
        plain = replace(sample, arrays=without_gradients(sample.arrays)).load(slice(None))
        plan, given = plan._replace(init=None, override=None), start_elements(plan, plain, given)
    return maximise(problem, plan, given, listed)


def pose(model: "Model", setup: "Setup", sample: Sample, fixed: Array, pinned: np.ndarray, options: Options) -> Problem:
    if not (options.executor is None or isinstance(options.executor, Executor)):
        raise TypeError(
            f"`executor` must be a `concurrent.futures.Executor`, not {type(options.executor).__name__}. "
            "With Dask, pass `client.get_executor()`."
        )
    objective = setup.objectives[sample.weighted]
    if options.weights is not None and has_dropped_nan(objective, sample):
        objective = objective.forward()
    return Problem(
        model, setup.space, objective, sample, fixed, pinned, options.progress, None, options.executor, setup.counted
    )


class _Fitted(NamedTuple):
    estimate: Estimate | Optimum  # in a batch, only the quick search's
    start: Array
    outcomes: Outcomes | None = None
    checksums: Any = None


def maximise(problem: Problem, plan: Plan, given: Array, listed: Array) -> Fit:
    estimate, start, outcomes, checksums = problem.map(
        partial(_fit_block, plan),
        given,
        listed,
        plan.init and plan.init.traced_values,
        lanes_per_set=plan.scattered or (1 if listed is None else len(listed)),
        label="Fitting",
    )
    if isinstance(estimate, Optimum):
        estimate = _verified_together(problem, start, estimate)
    estimate = without_idle(problem.space, estimate)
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
    if plan.looping and one_start and plan.solver is None and looping.is_small(lanes):
        return _Fitted(*looping.maximum_in_one_call(plan, lanes, box, given))
    start, batch = find_starts(plan, lanes, box, given, listed), runner.sample.count is not None
    checksums = runner.sample.checksums() if batch else None
    if batch and one_start and plan.solver is None and not runner.matrix_free:
        return _Fitted(quick_search(lanes, box, start), start, None, checksums)
    search = find_maximum if plan.solver is None else partial(maximum_by_solver, solver=plan.solver)
    if one_start:
        return _Fitted(search(lanes, box, start), start, None, checksums)
    starts = start if plan.scattered is None else scatter(lanes, box, start, plan.scattered)
    estimate, outcomes = best_maximum(lanes, box, starts, search)
    return _Fitted(estimate, starts[0], outcomes, checksums)
