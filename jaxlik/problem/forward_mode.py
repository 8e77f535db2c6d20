"""When derivatives must be taken in forward mode, because terms are dropped.

A term that is dropped, by a mask or a weight of zero, may be NaN or infinite. Reverse mode multiplies its slope by
zero, which spoils the whole gradient. Forward mode drops the slope with the term, but costs a pass for each parameter.
So it is used only where reverse mode is seen to fail: at the start or, with weights, at the estimate.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.bad_cells import has_nan
from jaxlik.linalg.arrays import Array
from jaxlik.problem.problem import Problem
from jaxlik.searches.bounds import Box


def may_drop_terms(lanes: Lanes, weighted: bool) -> Array:
    """For each lane. `weighted` means by the user: padding repeats rows that count, so it spoils nothing."""
    sample = lanes.runner.sample
    if lanes.runner.traced:
        return np.zeros(1, bool)
    if not weighted:
        return has_nan(lanes)
    zero = sample.arrays[-1] == 0
    return has_nan(lanes) | np.asarray(zero.any(axis=tuple(range(sample.batched[-1], zero.ndim))))


def is_needed(lanes: Lanes, box: Box, drops: Array, x: Array) -> Array:
    """For each lane: whether it `drops` terms, and at `x` they spoil the gradient in reverse mode."""
    return lanes.only(drops, _spoils_gradient, (box, x), np.zeros(1, bool))


def is_needed_in_trace(problem: Problem) -> bool:
    """A trace cannot wait to see whether reverse mode is spoilt, so any NaN that is known in advance decides."""
    gaps = (part.sample.with_nan(at) for part, _ in problem.parts for at in part.objective.program.reads)
    return any(isinstance(found, np.ndarray) and found.any() for found in gaps)


def switched(problem: Problem) -> Problem:
    return problem.with_parts([replace(part, objective=part.objective.forward()) for part, _ in problem.parts])


def _spoils_gradient(lanes: Lanes, box: Box, x: Array) -> Array:
    objective = lanes.runner.objective
    if objective.forward().mode == objective.mode:
        return np.zeros(1, bool)
    if any("callback" in name for name in objective.program.primitives):  # Lineax raises an error at such a NaN
        return np.ones(1, bool)

    def slope(consts: Any, x: Array, arrays: Any, *_: Any) -> Any:
        return objective.derivatives(consts, x, arrays, 1)[:2]

    f, g = lanes.runner.map("slope", slope, x, None, lanes.sets, unoptimised=lanes.runner.small, light=True)
    return np.isfinite(f) & (~np.isfinite(g) & (box.lower < box.upper)).any(axis=0)
