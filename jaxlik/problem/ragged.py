"""A `Problem` whose data sets are the groups of a long table, which may differ in size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.grouping import Grouping
from jaxlik.data.sample import Sample
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.linalg.selection import take
from jaxlik.objective.likelihood import Objective, read_logpdf
from jaxlik.objective.targets import Functions
from jaxlik.parameters.space import Space
from jaxlik.precision import is_traced, without_gradients
from jaxlik.problem.setups import Readable
from jaxlik.problem.uniform import Uniform, map_parts
from jaxlik.tracing.program import Program


@dataclass(frozen=True, eq=False)
class Ragged:
    """Each part is a batch of one length, with the groups that it holds; there is always at least one part."""

    parts: Sequence[tuple[Uniform, np.ndarray]]
    grouping: Grouping
    fixed: Array
    weighted: bool  # by the user, and not only by padding
    _unpadded: dict[tuple[Program, int], Program | None] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(self.grouping.sizes)

    @property
    def model(self) -> Readable:
        return self.parts[0][0].model

    @property
    def space(self) -> Space:
        return self.parts[0][0].space

    @property
    def generators(self) -> Any:
        return self.parts[0][0].generators

    @property
    def pinned(self) -> np.ndarray:
        return self.parts[0][0].pinned

    @property
    def progress(self) -> bool | None:
        return self.parts[0][0].progress

    @property
    def executor(self) -> Any:
        return self.parts[0][0].executor

    @property
    def observations(self) -> np.ndarray:
        total = np.empty(self.count)
        for part, rows in self.parts:
            total[rows] = part.observations
        return total

    def is_live(self, *more: Any) -> bool:
        return is_traced(more) or any(part.is_live() for part, _ in self.parts)

    def map(
        self,
        job: Callable[..., Any],
        *inputs: Any,
        functions: Functions | None = None,
        lanes_per_set: int = 1,
        label: str = "",
    ) -> Any:
        inputs = without_gradients(inputs)
        if not self.is_live(inputs, functions and functions.program.consts):
            return map_parts(self, job, inputs, functions, lanes_per_set, label)
        return self._joined([part.map(job, *take(inputs, rows), functions=functions) for part, rows in self.parts])

    def live(self, job: Callable[..., Any], *inputs: Any, functions: Functions | None = None) -> Any:
        return self._joined([part.live(job, *take(inputs, rows), functions=functions) for part, rows in self.parts])

    def select(self, rows: np.ndarray) -> "Ragged":
        owners, places = (array[rows] for array in self._places())
        parts = []
        for owner in np.unique(owners) if len(owners) else [0]:
            (chosen,) = np.nonzero(owners == owner)
            parts.append((self.parts[owner][0].select(places[chosen]), chosen))
        return replace(self, parts=parts, grouping=self.grouping.select(rows), fixed=take(self.fixed, rows))

    def one(self, row: int) -> Uniform:
        """The group as a single fit would see it: without its padding."""
        part, place = next((part, np.searchsorted(rows, row)) for part, rows in self.parts if _holds(rows, row))
        padded, size = part.one(int(place)), int(self.grouping.sizes[row])
        if not padded.sample.weighted or len(padded.sample.arrays[0]) == size:
            return padded
        data = [array[:size] for array in padded.sample.data_arrays]
        sample = Sample(padded.sample.form, tuple(data), (False,) * len(data))
        program = self._program_for(padded, sample, size)
        if program is None:
            return padded
        counted = padded.counted and self.model._counted(self.space, sample.outline())
        objective = Objective(program, self.weighted)
        objective = objective if padded.objective.mode == objective.mode else objective.forward()
        sample = sample.with_weights(padded.sample.arrays[-1][:size] if self.weighted else None, program.shape)
        return replace(padded, sample=sample, objective=objective, counted=counted)

    def with_parts(self, parts: Sequence[Uniform]) -> "Ragged":
        return replace(self, parts=[(new, rows) for new, (_, rows) in zip(parts, self.parts)])

    def guarded(self, _: Any) -> "Ragged":
        """The table was copied, so it needs no guard."""
        return self

    def by_group(self, values: Any) -> np.ndarray:
        """A value for each row of the table → (rows of the longest part, groups)."""
        values, rows = np.asarray(values), len(self.grouping.order)
        if values.shape != (rows,):
            raise ValueError(f"This needs one value for each of the table's {rows:,} rows, not shape {values.shape}.")
        longest = max(part.sample.arrays[0].shape[1] for part, _ in self.parts)
        return values[self.grouping.rows(np.arange(self.count), longest)].T

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_unpadded": {}}

    def _program_for(self, padded: Uniform, sample: Sample, size: int) -> Program | None:
        """None if the model's closure has changed since the fit, which only the padded trace remembers."""
        key = padded.objective.program, size
        if key not in self._unpadded:
            read = self.model.logpdf, self.space
            again = read_logpdf(*read, replace(sample, arrays=padded.sample.data_arrays).outline())
            same = again.has_identity(padded.objective.program.identity)
            self._unpadded[key] = read_logpdf(*read, sample.outline()) if same else None
        return self._unpadded[key]

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """For each group its part, and its row there."""
        owners, places = np.empty((2, self.count), int)
        for owner, (_, rows) in enumerate(self.parts):
            owners[rows], places[rows] = owner, np.arange(len(rows))
        return owners, places

    def _joined(self, results: list[Any]) -> Any:
        order = np.argsort(np.concatenate([rows for _, rows in self.parts]))

        def join(*leaves: Array) -> Array:
            xp = jnp if is_traced(leaves) else namespace(*leaves)
            full = [xp.broadcast_to(a, (*a.shape[:-1], len(rows))) for a, (_, rows) in zip(leaves, self.parts)]
            return xp.concatenate(full, axis=-1)[..., order]

        return jax.tree.map(join, *results)

    def arrays_read(self) -> dict[str, np.ndarray]:
        """The real rows of all the groups, end to end; the same however they were padded."""
        sizes, whole = self.grouping.sizes, {}
        offsets = np.cumsum(sizes) - sizes
        for part, rows in self.parts:
            for name, array in part.arrays_read().items():
                if name == "weights" and not self.weighted:
                    continue
                real = np.arange(array.shape[1]) < sizes[rows, None]
                if name not in whole:
                    whole[name] = np.zeros((sizes.sum(), *array.shape[2:]), array.dtype)
                whole[name][(offsets[rows, None] + np.arange(array.shape[1]))[real]] = array[real]
        return whole


def _holds(ascending: np.ndarray, row: int) -> bool:
    at = np.searchsorted(ascending, row)
    return bool(at < len(ascending) and ascending[at] == row)
