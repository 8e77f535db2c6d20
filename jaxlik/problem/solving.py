"""Find the maximum of each data set of a problem, from its starts."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference import implicit
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.maximum import find_maximum, unverified, verified
from jaxlik.inference.fit.multistart import Outcomes, best_maximum, scatter
from jaxlik.inference.fit.quick import quick_search
from jaxlik.inference.fit.solver import maximum_by_solver
from jaxlik.linalg.arrays import Array
from jaxlik.linalg.selection import put, take
from jaxlik.problem import angles, forward_mode, invalid, one_call, sizes
from jaxlik.problem.elements import canonical
from jaxlik.problem.problem import Problem
from jaxlik.problem.start_plan import StartPlan, find_starts
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum
from jaxlik.status import Status


class Solution(NamedTuple):
    problem: Problem
    estimate: Estimate
    start: Array
    outcomes: Outcomes | None = None


class _Fitted(NamedTuple):
    estimate: Estimate | Optimum  # in a batch, only the quick search's
    start: Array
    outcomes: Outcomes | None = None
    checksums: Any = None
    drops: Array = np.zeros(1, bool)  # whether terms may be dropped
    forward: Array = np.zeros(1, bool)  # whether derivatives had to be taken in forward mode


def solve(problem: Problem, plan: StartPlan, given: Array, listed: Array) -> Solution:
    """Raises for a single data set that cannot start."""
    starts = plan.scattered or (1 if listed is None else len(listed))
    if starts > 1:
        sizes.require_starts(starts, problem.count, problem.space.size)
    inputs = given, listed, plan.init and plan.init.traced_values
    if problem.is_live(inputs) and forward_mode.is_needed_in_trace(problem):
        problem = forward_mode.switched(problem)
    found = problem.map(partial(_fit_block, plan), *inputs, lanes_per_set=starts, label="Fitting")
    estimate, start, outcomes, checksums, drops, forward = found
    if isinstance(forward, np.ndarray) and np.count_nonzero(forward):
        problem = forward_mode.switched(problem)
    if isinstance(estimate, Optimum):
        estimate = _verified_together(problem, start, estimate)
    # A dropped term may overflow only away from the start. The careful search copes, and so must the questions.
    doubt = plan.weighted and not problem.is_live(estimate.f) and np.count_nonzero(drops)
    if doubt and problem.map(forward_mode.is_needed, drops, estimate.point).any():
        problem = forward_mode.switched(problem)
    estimate = canonical(problem.space, angles.from_both_sides(problem, estimate))
    if problem.is_live(estimate.f):
        estimate = problem.live(implicit.live_estimate, estimate)
    elif problem.count is None and estimate.status[0] == Status.INVALID.value:
        raise ValueError(invalid.why_invalid(problem, start))
    return Solution(problem.guarded(checksums), estimate, start, outcomes)


def _verified_together(problem: Problem, start: Array, found: Optimum) -> Estimate:
    """Careful steps cost much the same for one data set as for a hundred, so those of all blocks take them at once."""
    estimate, doubtful = unverified(found)
    (rows,) = np.nonzero(doubtful)
    if not rows.size:
        return estimate
    settled = problem.select(rows).map(verified, *take((start, found), rows), label="Checking")
    return jax.tree.map(lambda whole, new: put(whole, rows, new), estimate, settled)


def _fit_block(plan: StartPlan, lanes: Lanes, box: Box, given: Array, listed: Array, _: Any) -> _Fitted:
    one_start, runner = plan.scattered is None and listed is None, lanes.runner
    batch, small = runner.sample.count is not None, plan.repeated and plan.solver is None and one_call.is_small(lanes)
    drops = forward_mode.may_drop_terms(lanes, plan.weighted)
    if small and one_start and not drops[0] and (found := one_call.maximum_from_init(plan, lanes, box, given)):
        return _Fitted(*found)
    start, forward = find_starts(plan, lanes, box, given, listed), np.zeros(1, bool)
    first = start if listed is None else start[0]
    if np.count_nonzero(drops):
        forward = forward_mode.is_needed(lanes, box, drops & ~np.isnan(first[0]), first)
    if np.count_nonzero(forward):
        lanes = replace(lanes, runner=runner.with_objective(runner.objective.forward()))
    checksums = runner.sample.checksums() if batch else None
    search: Any = find_maximum if plan.solver is None else partial(maximum_by_solver, solver=plan.solver)
    if not one_start:
        starts = start if plan.scattered is None else scatter(lanes, box, start, plan.scattered)
        estimate, outcomes = best_maximum(lanes, box, starts, search)
        return _Fitted(estimate, starts[0], outcomes, checksums, drops, forward)
    quick = batch and plan.solver is None and not runner.matrix_free
    search = quick_search if quick else one_call.maximum_from if small else search
    return _Fitted(search(lanes, box, start), start, None, checksums, drops, forward)
