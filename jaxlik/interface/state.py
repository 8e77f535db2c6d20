"""What a fit holds. The questions are written against this, and `Fit` adds them as its methods."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.matrix_free import densified
from jaxlik.inference.fit.multistart import Outcomes
from jaxlik.inference.methods.draws import Draws
from jaxlik.linalg.arrays import Array
from jaxlik.precision import float64
from jaxlik.problem import elements
from jaxlik.problem.problem import Problem
from jaxlik.problem.targets import resolve_many
from jaxlik.results.base import Result
from jaxlik.results.fit import FitLike
from jaxlik.status import Status


class Covariance(NamedTuple):
    """What a fit reports in place of its estimate's `H` and `inverse`. Searches keep using the estimate's own."""

    kind: str
    H: Array
    inverse: Array
    draws: Draws | None = None


@dataclass(frozen=True, eq=False, repr=False)
class FitState(Result, FitLike):
    _problem: Problem
    _estimate: Estimate
    _start: Array
    _outcomes: Outcomes | None = None
    _covariance: Covariance | None = None

    @abstractmethod
    def _with(self, estimate: Estimate) -> Self:
        """The same fit, at a better maximum."""

    @cached_property
    def _dense(self) -> Estimate:
        """The estimate with its whole Hessian, which a fit of many parameters does not form until it is needed."""
        if self._estimate.dense:
            return self._estimate
        with float64():
            return self._problem.map(densified, self._estimate)

    @property
    def _whole(self) -> Estimate:
        """`_dense`, with the covariance that was asked for."""
        other = self._covariance
        return self._dense if other is None else self._dense._replace(H=other.H, inverse=other.inverse)

    @property
    def _reported(self) -> Estimate:
        """The same covariance, with no matrix formed for its sake."""
        return self._estimate if self._covariance is None else self._whole

    def _compute(self, job: Callable[..., Any], *inputs: Any, functions: Any = None, lanes_per_set: int = 1) -> Any:
        """A `job(lanes, box, estimate, *inputs)` with no search in it, which gradients pass straight through."""
        problem = self._problem
        if problem.is_live(self._estimate.f, inputs, functions and functions.program.consts):
            return problem.live(job, self._reported, *inputs, functions=functions)
        return problem.map(job, self._reported, *inputs, functions=functions, lanes_per_set=lanes_per_set)

    def _leading(self, array: Array) -> Array:
        """Data sets first → as users see it: read-only, and for a single fit without that axis."""
        array = array[0] if self._problem.count is None else array[...]
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
        return array

    def _outward(self, array: Array) -> Array:
        """Data sets last → as users see it."""
        return self._leading(array.T if array.ndim < 3 else array.transpose(-1, *range(array.ndim - 1)))

    def _status(self, codes: Array) -> Any:
        codes = self._outward(codes)
        return Status(int(codes)) if isinstance(codes, np.integer) else codes

    def _tree(self, x: Array) -> Any:
        """Coordinates (..., p, data sets) → the user's pytree."""
        space = self._problem.space
        if not space.constrained:
            return space.tree(self._outward(x))
        with float64():
            return space.tree(elements.values(space, self._outward(x)))

    def _positions(self, label: str) -> list[int]:
        return self._problem.space.labels.find(label).tolist()

    def _free_labels(self) -> tuple[str, ...]:
        with float64():
            return resolve_many(self._problem, None).names

    def _key_series(self, name: str) -> Any:
        grouping = self._problem.grouping
        column = None if grouping is None else grouping.columns.get(name)
        return None if column is None else column.series

    def _original_rows(self) -> np.ndarray | None:
        return self._problem.parts[0][0].sample.rows
