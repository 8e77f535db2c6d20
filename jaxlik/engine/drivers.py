"""The ways to take lanes to their end outside a trace: stepped from Python, or in a compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxlik.engine import loops
from jaxlik.engine.cache import compiled, on_cpu
from jaxlik.engine.evaluate import Inputs
from jaxlik.engine.packing import Packed, Packing, pack_lanes, padded, unpacked
from jaxlik.engine.placement import resident_consts
from jaxlik.linalg.selection import join, take
from jaxlik.searches.protocol import Search
from jaxlik.tracing.program import Program

if TYPE_CHECKING:
    from jaxlik.engine.runner import Runner


def stepped(runner: "Runner", search: Search, task: Any, sets: np.ndarray, wide: bool) -> tuple[Any, int, int]:
    """The result, and how many steps and evaluations it took. Finished lanes are packed away after every step."""
    state, lanes, steps, evaluations = search.start(task), np.arange(len(sets)), 0, 0
    finished: list[Any] = []
    order: list[np.ndarray] = []
    while True:
        t, a, A = runner.targets(state.trial, task.index, search.order)
        found = runner.derivatives(state.trial, sets[lanes], search.order, wide)
        state = search.step(task, state, found._replace(t=t, a=a, A=A))
        done, steps, evaluations = state.done, steps + 1, evaluations + len(lanes)
        if done.all():
            finished.append(search.report(task, state))
            result = take(join(finished), np.argsort(np.concatenate([*order, lanes]))) if order else finished[0]
            return result, steps, evaluations
        if done.any():
            finished.append(take(search.report(task, state), done))
            order.append(lanes[done])
            (task, state), lanes = take((task, state), ~done), lanes[~done]


def fused(runner: "Runner", search: Search, task: Any, sets: np.ndarray) -> Any:
    """The program's shapes do not depend on the number of lanes, so that never recompiles it."""
    objective, packing, rules = runner.objective, Packing.of(task), runner.policy
    functions = None if task.index is None else runner.functions
    inputs = runner.inputs if functions else runner.inputs._replace(target_consts=())
    if runner.sample.count is None:
        width = min(runner.width(search.order), 16)
        shape, capacity = (1, width), 16 * width
    else:
        width = runner.width(search.order, fused=True)
        row = sum(array[0].size for array in inputs.batched if array is not None)
        # Few lanes need a search that is not routine, so it gets a short queue.
        capacity = rules.capacity((row + packing.rows) * (1 if search.routine else 16), width)
        shape = rules.chunks(width, capacity, objective.size) if search.routine else 1, width
    if on_cpu() and objective.lane_by_lane:  # so that an empty slot costs nothing
        shape = shape[0] * shape[1], 1
    key, results = (search.name, runner.key, functions and runner.functions_key, packing, shape, capacity), []

    def build() -> Callable[..., Any]:
        return partial(loops.queue, search, objective, functions, shape, packing)

    for part in runner.parts(len(sets), capacity):
        count = part.stop - part.start
        rows, batched = _window(inputs.batched, sets[part], capacity)
        args = pack_lanes(task, part, capacity), rows, np.int64(count), inputs._replace(batched=batched)
        results.append(compiled(key, build, args))
    return unpacked(results, len(sets))


class Opening(NamedTuple):
    """`begin(task, arrays, program.consts)` completes a task from the data; `program` must determine it."""

    program: Program
    begin: Callable[[Any, Any, Any], Any]


def alone(runner: "Runner", search: Search, task: Any, opening: Opening | None = None) -> tuple[Any, Any]:
    """The start and the result of one lane with no targets, from a single call."""
    objective = runner.objective
    key = search.name, runner.key, tuple(array is None for array in task), opening and opening.program.key

    def program(task: Any, inputs: Inputs, consts: Any) -> Any:
        task = task if opening is None else opening.begin(task, inputs.shared, consts)
        return Packed.of((task.start, loops.lockstep(search, objective, None, task, inputs)))

    packed = compiled(key, lambda: program, (task, runner.inputs, opening and resident_consts(opening.program)))
    return unpacked([packed], 1)


def _window(batched: Any, sets: np.ndarray, capacity: int) -> tuple[np.ndarray, list[Any]]:
    """Each lane's row among the data sets that these lanes read, and those data sets, each once."""
    first, last = sets.min(), sets.max()
    chosen: Any = slice(first, first + capacity)
    rows = sets - first
    if last - first >= capacity:
        chosen, rows = np.unique(sets, return_inverse=True)
    return padded(rows, capacity), [None if array is None else padded(array[chosen], capacity) for array in batched]
