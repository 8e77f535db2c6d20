"""A model bound to its data: the one way by which questions reach the engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from jaxlik.data.grouping import Grouping
from jaxlik.objective.generating import Generator
from jaxlik.objective.targets import Functions
from jaxlik.parameters.space import Space
from jaxlik.problem.uniform import Uniform


class Problem(Protocol):
    """`Uniform` if its data sets have one shape, and `Ragged` for the groups of a long table."""

    @property
    def space(self) -> Space: ...

    @property
    def pinned(self) -> np.ndarray:
        """(p,): which coordinates are fixed."""

    @property
    def generators(self) -> Mapping[str, Generator]:
        """The model's `simulate` and `expected_data`, if it has them."""

    @property
    def count(self) -> int | None:
        """The number of data sets in a batch, or None."""

    @property
    def grouping(self) -> Grouping | None: ...

    @property
    def parts(self) -> Sequence[tuple[Uniform, Any]]:
        """Problems of one shape each, and which data sets they hold."""

    @property
    def observations(self) -> Any:
        """For each data set the number of terms, or the sum of their weights; NaN if there is only a total."""

    def is_live(self, *more: Any) -> bool:
        """Whether this, or any of `more`, belongs to a user's `jit`, `vmap` or `grad`."""

    def map(
        self,
        job: Callable[..., Any],
        *inputs: Any,
        functions: Functions | None = None,
        lanes_per_set: int = 1,
        label: str = "",
    ) -> Any:
        """`job(lanes, box, *inputs)` with one lane for each data set, a block of data sets at a time.

        Inputs and results have the data sets on the last axis; an input may have one that all share.
        """

    def live(self, job: Callable[..., Any], *inputs: Any, functions: Functions | None = None) -> Any:
        """`job` as in `map`, but with the user's gradients let through."""

    def select(self, rows: np.ndarray) -> "Problem":
        """Some data sets of a batch, as a batch."""

    def one(self, row: int) -> Uniform:
        """One data set of a batch, on its own."""

    def with_parts(self, parts: Sequence[Uniform]) -> "Problem":
        """With these in place of its `parts`, which hold the same data sets."""

    def guarded(self, checksums: np.ndarray | None) -> "Problem":
        """The same, but raising if its data no longer has these checksums."""

    def arrays_read(self) -> dict[str, Any]:
        """By name, the data that the model reads, and the weights."""
