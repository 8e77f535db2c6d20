"""The quick search for a maximum, with a warm start where Hessians are costly."""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.linalg.arrays import Array
from jaxlik.linalg.dense import ROUNDING
from jaxlik.searches import warm_start
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import QUICK, Optimum, Stop, Task

_COSTLY = 3e7  # the work of a Hessian, from which a warm start repays compiling a gradient


def quick_task(box: Box, start: Array) -> Task:
    """Without the box if it is known to be empty, so that no code for bounds is run or compiled."""
    unbounded = isinstance(box.lower, np.ndarray) and not np.count_nonzero(np.isfinite(box))
    return Task(start) if unbounded else Task(start, *box)


def quick_search(lanes: Lanes, box: Box, start: Array) -> Optimum:
    """The warm start takes gradients of the whole likelihood. It is kept only if that was concave all the way."""
    runner, task = lanes.runner, quick_task(box, start)
    if runner.traced or runner.sample.count is not None or runner.hessian_work < _COSTLY:
        return lanes.run(QUICK, task)
    first = lanes.run(QUICK, task._replace(enough=np.full(1, np.inf)))  # one Hessian, at the start

    def finish(lanes: Lanes, box: Box, first: Optimum) -> Optimum:
        near = lanes.run(warm_start.WARM_START, warm_start.Task(first.x, *box, first.inverse))
        task = quick_task(box, near.x)._replace(initial_radius=np.ones(1))
        return lanes.only(near.arrived, _after, (task, first), first)

    curvatures = np.linalg.eigvalsh(np.nan_to_num(first.H[..., 0]))
    concave = (first.stop == Stop.SUSPECT) & (curvatures[0] >= -ROUNDING * curvatures[-1])
    found = lanes.only(concave, finish, (box, first), first)
    return lanes.only(found.stop != Stop.REGULAR, _after, (task, found), found)


def _after(lanes: Lanes, task: Task, before: Optimum) -> Optimum:
    found = lanes.run(QUICK, task)
    return found._replace(evaluations=found.evaluations + before.evaluations)
