"""One small data set after another, where calls into JAX are most of the time: so make only one."""

import math
from typing import Any

from jaxlik.engine import drivers
from jaxlik.engine.lanes import Lanes
from jaxlik.inference.estimate import Box, Estimate
from jaxlik.inference.maximum import verified
from jaxlik.inference.quick import quick_task
from jaxlik.interface.plan import Plan, find_starts, in_box
from jaxlik.objective.missing import missing
from jaxlik.searches.arrays import Array
from jaxlik.searches.maximise import QUICK, Task


def is_small(lanes: Lanes) -> bool:
    runner = lanes.runner
    return runner.cheap and runner.worth_fusing and not (runner.traced or runner.sample.sharded)


def maximum_in_one_call(plan: Plan, lanes: Lanes, box: Box, given: Array) -> tuple[Estimate, Array]:
    """And its start, which the same program computes if it is nothing but the model's `init(data)`."""
    runner, init = lanes.runner, None if plan.init is None else plan.init.program
    plain = given is None and plan.override is None and not plan.space.constrained
    if init is not None and plain and not missing(runner.objective, runner.sample):

        def begin(task: Task, arrays: Any, consts: Any) -> Task:
            start = init(consts, [], arrays[: len(init.array_vars)])[0][:, None]
            return task._replace(start=start if task.lower is None else in_box(task.lower, task.upper, start))

        start, found = drivers.alone(runner, QUICK, quick_task(box, None), drivers.Opening(init, begin))
        if math.isfinite(start.sum()):  # else `find_starts` says what is wrong
            return verified(lanes, box, start, found), start
    start, found = drivers.alone(runner, QUICK, quick_task(box, find_starts(plan, lanes, box, given, None)))
    return verified(lanes, box, start, found), start
