"""A `Problem` whose data sets all have one shape: a single one, or a batch."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxlik.data.grouping import Grouping
from jaxlik.data.sample import Sample
from jaxlik.engine import traced
from jaxlik.engine.blocks import Block, cut, map_blocks
from jaxlik.engine.lanes import Lanes
from jaxlik.engine.memo import Memo
from jaxlik.engine.policy import numbers_per_search
from jaxlik.engine.runner import Runner
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.linalg.selection import take
from jaxlik.objective.generating import Generator
from jaxlik.objective.likelihood import Objective
from jaxlik.objective.targets import Functions
from jaxlik.parameters.space import Space, split
from jaxlik.precision import float64, is_traced, without_gradients
from jaxlik.problem.setups import Readable
from jaxlik.searches.bounds import Box
from jaxlik.tracing.program import Program


@dataclass(frozen=True, eq=False)
class Uniform:
    model: Readable
    space: Space
    objective: Objective
    sample: Sample
    fixed: Array  # (p, 1 or data sets): NaN where a coordinate is free
    pinned: np.ndarray  # (p,)
    progress: bool | None = None
    checksums: np.ndarray | None = None
    executor: Executor | None = None
    counted: Program | None = None  # which terms are observations, if not all
    generators: Mapping[str, Generator] = field(default_factory=dict)
    # A single fit keeps its pool of branches. A batch finds it again for each question, to hold no more memory.
    memo: Memo = field(init=False, default_factory=Memo)

    @property
    def grouping(self) -> Grouping | None:
        return None

    @property
    def parts(self) -> Sequence[tuple["Uniform", Any]]:
        return [(self, slice(None))]

    @property
    def count(self) -> int | None:
        return self.sample.count

    @property
    def observations(self) -> Any:
        terms, sample = self.objective.program.shape, self.sample
        if self.counted is not None and terms and self.count != 0:
            with float64():
                return replace(self, executor=None).map(partial(_count, self.counted))
        if not sample.weighted:
            return np.full(1, math.prod(terms) if terms else np.nan)
        weights = sample.arrays[-1]
        with float64():
            if not sample.batched[-1]:
                total = weights.sum(dtype=float)[None]
                return total if is_traced(total) else np.asarray(total)
            sums = weights.sum(axis=tuple(range(1, weights.ndim)), dtype=float)
        return sums if sample.rows is None else sums[sample.rows]

    def is_live(self, *more: Any) -> bool:
        return is_traced(self.objective.program.consts, self.sample.arrays, self.fixed, more)

    def map(
        self,
        job: Callable[..., Any],
        *inputs: Any,
        functions: Functions | None = None,
        lanes_per_set: int = 1,
        label: str = "",
    ) -> Any:
        fixed, consts = self.fixed, functions and functions.program.consts
        if live := self.is_live(inputs, consts):
            fixed, inputs = without_gradients((fixed, inputs))
            live = self.is_live(inputs, consts)
        # Devices that share a data set must all run the same programs in the same order, so no threads.
        if not (self.count is None or live or self.sample.sharded):
            return map_parts(self, job, inputs, functions, lanes_per_set, label)
        sample, arguments = self._load(slice(None)), (self._box(fixed), *inputs)
        return _run(self.objective, sample, job, functions, arguments, None, self.memo if self.count is None else None)

    def live(self, job: Callable[..., Any], *inputs: Any, functions: Functions | None = None) -> Any:
        runner = Runner(self.objective.differentiable(), self.sample.load(slice(None)), functions, live=True)
        return job(Lanes.of(runner), *jax.tree.map(jax.numpy.asarray, (self._box(self.fixed), *inputs)))

    def select(self, rows: np.ndarray) -> "Uniform":
        checksums = None if self.checksums is None else self.checksums[rows]
        return replace(self, sample=self.sample.select(rows), fixed=take(self.fixed, rows), checksums=checksums)

    def one(self, row: int) -> "Uniform":
        block = slice(row, row + 1)
        sample, fixed = self._load(block).first(), take(self.fixed, block)
        return replace(self, sample=sample, fixed=fixed, checksums=None, executor=None)

    def with_parts(self, parts: Sequence["Uniform"]) -> "Uniform":
        return parts[0]

    def guarded(self, checksums: np.ndarray | None) -> "Uniform":
        return self if checksums is None else replace(self, checksums=checksums)

    def arrays_read(self) -> dict[str, Any]:
        sample = self._load(slice(None))
        names = sample.form.names
        arrays = {names[position]: sample.arrays[position] for position in self.objective.program.reads}
        return arrays | ({"weights": sample.arrays[-1]} if sample.weighted else {})

    def _blocks(self, rows: Any, question: tuple[Any, ...], inputs: Any, lanes_per_set: int) -> list[Block]:
        """`rows` says where this problem's data sets are among the inputs and results."""
        sample, size = self.sample, self.space.size
        row = sum(math.prod(array.shape[1:]) for array in sample.batched_arrays)
        numbers = row + lanes_per_set * numbers_per_search(size)
        common = self.objective, sample.with_batched([None] * len(sample.arrays)), *question
        fixed = without_gradients(self.fixed)

        def load(block: slice, at: Any) -> tuple[Any, ...]:
            return self._load(block).batched_arrays, (self._box(take(fixed, block)), *take(inputs, at))

        blocks = []
        for block in cut(
            sample.count or 0, numbers, lanes_per_set * self.objective.program.work, self.executor is not None
        ):
            at, count = block if isinstance(rows, slice) else rows[block], block.stop - block.start
            blocks.append(Block(at, count, count * numbers, common, partial(load, block, at)))
        return blocks

    def _load(self, block: slice) -> Sample:
        sample = self.sample.load(block)
        if self.checksums is not None and (sample.checksums() != self.checksums[block]).any():
            raise RuntimeError(
                "The data has changed since this batch was fitted, and a batch keeps a reference to its data "
                "rather than a copy. Fit again, or pass `fit_batch` a copy."
            )
        return sample

    def _box(self, fixed: Array) -> Box:
        lower, upper = self.space.lower[:, None], self.space.upper[:, None]
        if not np.count_nonzero(self.pinned):
            return Box(lower, upper)
        xp, pinned = namespace(fixed), self.pinned[:, None]
        return Box(xp.where(pinned, fixed, lower), xp.where(pinned, fixed, upper))


def map_parts(
    problem: Any, job: Callable[..., Any], inputs: Any, functions: Functions | None, lanes_per_set: int, label: str
) -> Any:
    """`Problem.map` over all the blocks of all the parts of a batch."""
    if not problem.count:
        raise ValueError("This selection holds no data sets, so there is nothing to ask about. Check `len(fit)` first.")
    blocks = [b for part, rows in problem.parts for b in part._blocks(rows, (job, functions), inputs, lanes_per_set)]
    return map_blocks(_run_block, blocks, problem.executor, problem.progress, label)


def _run_block(objective: Objective, shared: Sample, job: Any, functions: Any, arrays: Any, *rest: Any) -> Any:
    return _run(objective, shared.with_batched(arrays), job, functions, *rest)


def _run(
    objective: Objective,
    sample: Sample,
    job: Callable[..., Any],
    functions: Functions | None,
    arguments: tuple[Any, ...],
    cancelled: threading.Event | None,
    memo: Memo | None = None,
) -> Any:
    runner = Runner(objective, sample, functions, traced=is_traced(arguments), cancelled=cancelled, memo=memo)
    if runner.traced:
        return _run_traced(runner, job, jax.tree.map(jax.numpy.asarray, arguments))
    lanes = Lanes.of(runner)
    result = job(lanes, *arguments)
    return result if sample.count is None else jax.tree.map(lanes.full, result)


def _run_traced(runner: Runner, job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """A batch is a `vmap` of its data sets, so that both take the same path."""
    sample = runner.sample
    if sample.count is None:
        return traced.in_chunks(lambda: job(Lanes.of(runner), *arguments))

    def one(arrays: list[Any], row: Any) -> Any:
        single = replace(sample.with_batched(arrays), batched=(False,) * len(sample.arrays))
        own = Runner(runner.objective, single, runner.functions, traced=True)
        return _run_traced(own, job, take(arguments, row))

    results = jax.vmap(one, out_axes=-1)(sample.batched_arrays, np.arange(sample.count)[:, None])
    return jax.tree.map(lambda array: array[..., 0, :], results)


def cost_at(lanes: Lanes, _: Box, x: Array) -> Array:
    """The job that gives −ℓ."""
    return lanes.runner.derivatives(lanes.full(x), lanes.sets, 0).f


def _count(counted: Program, lanes: Lanes, _: Box) -> Array:
    weighted = lanes.runner.sample.weighted

    def total(_: Any, x: Any, arrays: Any, __: Any, consts: Any) -> Any:
        own = [array.astype(var.aval.dtype) for array, var in zip(arrays, counted.array_vars)]  # simulated as floats
        each = counted(consts, split(x, counted.pieces), own)
        return (each * arrays[-1] if weighted else each).sum()

    anywhere = np.zeros((lanes.runner.objective.size, 1))
    return lanes.runner.map(("count", counted.key), total, anywhere, None, lanes.sets, counted.consts, unoptimised=True)
