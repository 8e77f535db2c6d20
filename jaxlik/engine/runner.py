"""Run lanes of a search to their end, by whichever of three drivers costs least.

Compiling is the whole cost of a small job, so such a job is *stepped*: the search runs in NumPy,
and only the model's derivatives are compiled. Large or repeated work is *fused* into one compiled
loop. Inside a user's `jit` the loop is *traced* into their program.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.sample import Sample
from jaxlik.engine import drivers, loops, placement, plan, policy
from jaxlik.engine.cache import Recent, compiled, on_cpu
from jaxlik.engine.evaluate import (
    Inputs,
    by_chunk,
    cost_derivatives,
    over_lanes,
    packed_rows,
    target_derivatives,
    unpack_derivatives,
)
from jaxlik.engine.memo import Memo
from jaxlik.engine.packing import Packed, Packing, pack_lanes, padded, unpacked
from jaxlik.linalg.arrays import SMALL, generic_direction
from jaxlik.objective.likelihood import Objective
from jaxlik.objective.targets import Functions
from jaxlik.precision import is_traced, without_gradients
from jaxlik.searches.protocol import Derivatives, Search

_HEAVY = 1e6  # work, about a millisecond of it, that repays a thread or a program of its own

_LIGHT_LANES = 1000
_AGREEMENT = 1e-9  # between a rewritten model and the plain one, relative to the sizes of f and its derivatives
_LANES_TRIED = 4  # to find one where they can be compared

_spent_on_single_fits = Recent(1024)
_rewrites_agree = Recent(1024)


class Runner:
    """Holds an objective and a loaded sample. `sets` arguments say which data set each lane reads.

    A `live` runner lets a user's gradients through; it only evaluates.
    """

    def __init__(
        self,
        objective: Objective,
        sample: Sample,
        functions: Functions | None = None,
        *,
        traced: bool = False,
        live: bool = False,
        cancelled: threading.Event | None = None,
        memo: Memo | None = None,
    ):
        consts = objective.program.consts, functions.program.consts if functions else ()
        watched = is_traced(consts, sample.arrays)
        if watched and not live:
            consts, arrays = without_gradients((consts, sample.arrays))
            sample, watched = replace(sample, arrays=arrays), is_traced(consts, arrays)
        elif not (traced or live or sample.sharded):
            consts = placement.resident_consts(objective.program), consts[1]
        self.traced = traced or live or watched
        if self.traced and objective.transposed:  # there are no numbers to check a rewrite on
            objective = objective.as_written()
        self.objective, self.sample, self.functions = objective, sample, functions
        self.cancelled, self.policy = cancelled, policy.current()
        self.memo = memo or Memo()
        self._recalled: dict[str, tuple[Any, Any]] = {}
        inputs = Inputs(
            consts[0],
            [None if batched else array for array, batched in zip(sample.arrays, sample.batched)],
            [array if batched else None for array, batched in zip(sample.arrays, sample.batched)],
            consts[1],
        )
        self.hessian_work = objective.program.work * objective.size
        self.matrix_free = objective.size > self.policy.dense_up_to
        if self.traced:
            inputs = jax.tree.map(jnp.asarray, inputs)
        elif not on_cpu():
            inputs = placement.on_device(inputs._replace(batched=()))._replace(batched=inputs.batched)
        elif not (self.matrix_free or sample.sharded) and objective.blocks > 1:
            inputs = inputs._replace(share=np.array([0, 1]))
        self.inputs, self.blocks = inputs, 1 if inputs.share is None else objective.blocks
        self.small = sample.count is None and self.hessian_work < 3e5 and objective.size <= 20
        self.worth_fusing = objective.size <= SMALL and (self.small or sample.count is not None)

    def with_objective(self, objective: Objective) -> "Runner":
        return Runner(
            objective, self.sample, self.functions, traced=self.traced, cancelled=self.cancelled, memo=self.memo
        )

    def checked(self, x: np.ndarray, sets: np.ndarray) -> "Runner":
        """This one, if its blocks and transposes give what plain JAX does; else one without them.

        They are compared once for each program, along a line through one of the points `x`.
        """
        objective = self.objective
        if self.blocks == 1 and not (objective.transposed and on_cpu()):
            return self

        def both_ways(inputs: Inputs, x: Any, direction: Any) -> Any:
            own = [array if array is None else array[0] for array in inputs.batched]
            return objective.both_ways(inputs.consts, x, inputs.arrays(own), direction, inputs.share)

        agree = _rewrites_agree.get(self.key)
        for lane in np.flatnonzero(np.isfinite(x).all(axis=0))[:_LANES_TRIED] if agree is None else ():
            inputs, at = self.rows(sets[lane : lane + 1])._replace(target_consts=()), x[:, lane]
            direction = np.ravel(generic_direction(len(x))) * np.where(at == 0, 1.0, abs(at))
            plain, fast = np.asarray(
                compiled(("both ways", self.key), lambda: both_ways, (inputs, at, direction), True)
            )
            if np.isfinite(plain).all():
                agree = _rewrites_agree.put(self.key, (abs(fast - plain) <= _AGREEMENT * abs(plain).sum()).all())
                break
        return self if agree else self.with_objective(objective.as_written())

    def run(self, search: Search, task: Any, sets: np.ndarray, active: Any = None) -> Any:
        """`task.start` has all the lanes. Only a trace has lanes that are not `active`."""
        if self.traced:
            task = jax.tree.map(jnp.asarray, task)
            return loops.lockstep(search, self.objective, self.functions, task, self.rows(sets), active)
        if self.sample.sharded:  # processes must run the same programs, whatever each has done before
            return drivers.stepped(self, search, task, sets, wide=len(sets) > 1)[0]
        batch = self.sample.count is not None
        shapes = plan.Shapes(len(sets), batch, task.index is not None, self.worth_fusing, self.hessian_work)
        # The blocks of a batch run on threads, in no fixed order, so each counts only its own work.
        spent = self._spent if batch else _spent_on_single_fits
        key = search.name, self.key, shapes.has_targets and self.functions_key
        driver = plan.choose_driver(search, shapes, spent.get(key, 0.0))
        if driver == plan.Driver.FUSED:
            return drivers.fused(self.checked(task.start, sets), search, task, sets)
        result, *counts = drivers.stepped(self, search, task, sets, wide=driver == plan.Driver.WIDE)
        spent.put(key, spent.get(key, 0.0) + plan.cost_of_stepping(search, shapes, *counts))
        return result

    def derivatives(self, x: Any, sets: np.ndarray, order: int, wide: bool = True) -> Derivatives:
        """Of the cost. Unless `wide`, lane by lane, and for a light model from the one program that a fit compiles."""
        if self.traced:
            return cost_derivatives(self.objective, self.rows(sets), jnp.asarray(x), order, tuned=False)
        unoptimised = not wide and self.small and self.blocks == 1
        if not unoptimised and (other := self.checked(x, sets)) is not self:
            return other.derivatives(x, sets, order, wide)
        objective, single = self.objective, self.sample.count is None
        built = order if wide or self.hessian_work > 10 * _HEAVY else 2
        width = self.width(built, self.blocks if single else 1) if wide else 1  # a batch copies each lane's data
        if single and objective.program.work > _HEAVY and 2 * len(sets) <= width:
            width = 1
        chunks = self._chunks_in_a_call(width, built) if wide else 1
        key, capacity = ("cost", self.key, built, width, chunks, unoptimised), chunks * width

        def build() -> Callable[..., Any]:
            return lambda inputs, x, wanted: by_chunk(objective, inputs, x.T, built, wanted, tuned=not unoptimised)

        def call(part: slice, share: Any) -> Any:
            wanted = np.arange(part.start, part.start + capacity, width) < part.stop
            inputs = self.rows(padded(sets[part], capacity))._replace(target_consts=(), share=share)
            return compiled(key, build, (inputs, padded(x.T[part], capacity), wanted), unoptimised)

        return unpack_derivatives(self._over_shares(call, len(sets), capacity), len(x), order)

    def values_either_side(self, x: Any, moves: Any, sets: np.ndarray) -> Any:
        """f at x ± each of `moves` (m, p, lanes), as (2, m, lanes)."""
        if self.sample.count is None:
            xp = jnp if self.traced else np
            points = xp.moveaxis(xp.stack([x - moves, x + moves]), 2, 0).reshape(len(x), -1)
            wide = plan.wide_values(points.shape[-1], self.hessian_work)
            return self.derivatives(points, np.zeros(points.shape[-1], int), 0, wide).f.reshape(2, len(moves), -1)
        objective = self.objective

        def values(consts: Any, x: Any, arrays: Any, moves: Any, _: Any) -> Any:
            points = jnp.concatenate([x - moves, x + moves])
            return jax.vmap(lambda x: objective.derivatives(consts, x, arrays, 0, tuned=True)[0])(points).reshape(2, -1)

        return self.map("values", values, x, moves, sets, light=True)

    def _chunks_in_a_call(self, width: int, order: int) -> int:
        """Enough to hide the cost of calling, while padding a call of few lanes stays cheap."""
        if not on_cpu() or self.blocks > 1 or len(placement.devices()) > 1:
            return 1
        row = sum(array[0].size for array in self.sample.batched_arrays)
        return max(1, min(16, 2**15 // (width * (row + packed_rows(self.objective.size, order)))))

    def _over_shares(self, call: Callable[[slice, Any], Any], lanes: int, width: int) -> np.ndarray:
        """`call(part, share)`, joined over the parts of the lanes and summed over the shares of the rows."""
        shares = self.shares()
        own_threads = self.sample.count is None and not self.sample.sharded  # a batch is spread by its data sets
        if own_threads and (len(shares) > 1 or (width > 1 and len(placement.devices()) > 1)):
            results = placement.in_parallel(call, list(itertools.product(self.parts(lanes, width), shares)))
        else:
            results = [call(part, share) for part in self.parts(lanes, width) for share in shares]
        found = np.concatenate(results[:: len(shares)], axis=1)
        for other in range(1, len(shares)):
            found += np.concatenate(results[other :: len(shares)], axis=1)
        return found[:, :lanes]

    def shares(self) -> list[Any]:
        """The blocks of rows, dealt out so that each core has enough to do."""
        if self.inputs.share is None or self.sample.count is not None:
            return [self.inputs.share]
        count = max(1, min(placement.workers(), self.blocks, int(self.objective.program.work / _HEAVY)))
        return [np.array([first, count]) for first in range(count)]

    def targets(self, x: Any, index: Any, order: int) -> tuple[Any, Any, Any]:
        """Value, gradient and Hessian of the targets in `index`; no data is read."""
        functions, consts = self.functions, self.inputs.target_consts
        if self.traced or functions is None or index is None:
            return target_derivatives(functions, consts, x, index, order)
        if (index < functions.offset).all():
            return target_derivatives(None, (), x, index, order)
        (size, lanes), count = x.shape, len(index)
        # One program of order 2 serves every order while Hessians are cheap.
        built = 2 if size <= SMALL and functions.program.work * size**2 * count < 1e4 else order
        width = self.policy.width(functions.program.footprint * size**built)
        width = width if self.sample.count is not None else min(width, 16)
        unoptimised = self.sample.count is None and functions.program.work < 1e3

        def build() -> Callable[..., Any]:
            def program(consts: Any, both: Any) -> Any:
                return Packed.of(target_derivatives(functions, consts, both[:size], both[size:].astype(int), built))

            return program

        key = "targets", self.functions_key, count, built, width
        parts = [
            compiled(key, build, (consts, pack_lanes((x, index), part, width)), unoptimised)
            for part in self.parts(lanes, width)
        ]
        t, a, A = unpacked(parts, lanes)
        return t, a, A if order == 2 else None

    def map(
        self,
        name: Any,
        function: Callable[..., Any],
        x: Any,
        columns: Any,
        sets: np.ndarray,
        consts: Any = (),
        unoptimised: bool = False,
        light: bool = False,
    ) -> Any:
        """Any `function(program consts, x, arrays, columns, consts)` of one lane, for every lane.

        `name` must determine the function, given the objective and the shapes of the arguments. As many
        lanes are taken together as for a Hessian; or, if it is as `light` as a gradient, enough to hide the calls.
        """

        def lanes(inputs: Inputs, x: Any, columns: Any, consts: Any) -> Any:
            def one(x: Any, own: Any, columns: Any) -> Any:
                return function(inputs.consts, x, inputs.arrays(own), columns, consts)

            return over_lanes(one, x, list(inputs.batched), columns)

        xp = jnp if self.traced else np
        x, columns = jax.tree.map(
            lambda a: a if a.shape[-1] == len(sets) else xp.broadcast_to(a, (*a.shape[:-1], len(sets))), (x, columns)
        )
        if self.traced:
            x, columns = jax.tree.map(jnp.asarray, (x, columns))
            return lanes(self.rows(sets), x, columns, consts)
        width = 1 if len(sets) == 1 and self.sample.count is None else self.width(2)
        if light and self.sample.count is not None:
            row = sum(array[0].size for array in self.sample.batched_arrays)
            width = max(1, min(_LIGHT_LANES, self.policy.chunk_numbers * 8 // (row + self.objective.program.footprint)))
        key, results = ("map", name, self.key, Packing.of(columns), width, unoptimised), []
        if len(sets) == 1 and self.sample.count is None:
            inputs = self.inputs._replace(target_consts=())
            return jax.tree.map(np.array, compiled(key, lambda: lanes, (inputs, x, columns, consts), unoptimised))
        for part in self.parts(len(sets), width):
            chosen = padded(np.arange(part.start, part.stop), width)
            own = jax.tree.map(itemgetter((..., chosen)), (x, columns))
            inputs = self.rows(sets[chosen])._replace(target_consts=())
            results.append(compiled(key, lambda: lanes, (inputs, *own, consts), unoptimised))
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1)[..., : len(sets)], *results)

    def recall(self, name: str, arrays: Any, compute: Callable[[], Any]) -> Any:
        """`compute()`; or its last result under this `name`, if that was for equal `arrays`."""
        key = [(array.shape, array.tobytes()) for array in jax.tree.leaves(arrays)]
        if name not in self._recalled or self._recalled[name][0] != key:
            self._recalled.pop(name, None)  # to free its memory first
            self._recalled[name] = key, compute()
        return self._recalled[name][1]

    def parts(self, count: int, size: int) -> Iterator[slice]:
        for start in range(0, count, size):
            if self.cancelled is not None and self.cancelled.is_set():
                raise KeyboardInterrupt
            yield slice(start, min(start + size, count))

    def rows(self, sets: np.ndarray) -> Inputs:
        if self.sample.count is None:
            return self.inputs
        return self.inputs._replace(batched=[a if a is None else a[sets] for a in self.inputs.batched])

    def width(self, order: int, blocks: int = 1, fused: bool = False) -> int:
        """Under `vmap` the lanes share each turn of a model's loop, so it wants more of them."""
        program, size = self.objective.program, self.objective.size
        footprint = program.footprint // blocks + size
        loops = bool(program.loops) and not self.objective.lane_by_lane
        return self.policy.width(footprint * (size if order == 2 else 1), (64 if fused else 16) if loops else 8)

    @cached_property
    def _spent(self) -> Recent:
        return Recent(16)

    @cached_property
    def key(self) -> Any:
        return self.objective.key, self.sample.batched, self.blocks

    @cached_property
    def functions_key(self) -> Any:
        return self.functions and self.functions.program.checks_key
