"""One small data set after another, where calls into JAX are most of the time: so make only one."""

import math
from typing import Any

from jaxlik.engine import drivers
from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.maximum import verified
from jaxlik.inference.fit.quick import quick_task
from jaxlik.linalg.arrays import Array
from jaxlik.problem.start_plan import StartPlan, in_box
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import QUICK, Task


def is_small(lanes: Lanes) -> bool:
    runner = lanes.runner
    return runner.small and runner.worth_fusing and not (runner.traced or runner.sample.sharded)


def maximum_from_init(plan: StartPlan, lanes: Lanes, box: Box, given: Array) -> tuple[Estimate, Array] | None:
    """And its start, from one program. None unless that is the model's `init(data)` and nothing needs checking."""
    runner, init = lanes.runner, None if plan.init is None else plan.init.program
    plain = given is None and plan.override is None and not plan.space.constrained
    if init is None or not plain or runner.objective.transposed or runner.objective.index_check:
        return None

    def begin(task: Task, arrays: Any, consts: Any) -> Task:
        start = init(consts, [], arrays[: len(init.array_vars)])[:, None]
        return task._replace(start=start if task.lower is None else in_box(task.lower, task.upper, start))

    start, found = drivers.alone(runner, QUICK, quick_task(box, None), drivers.Opening(init, begin))
    return (verified(lanes, box, start, found), start) if math.isfinite(start.sum()) else None


def maximum_from(lanes: Lanes, box: Box, start: Array) -> Estimate:
    _, found = drivers.alone(lanes.runner.checked(start, lanes.sets), QUICK, quick_task(box, start))
    return verified(lanes, box, start, found)
