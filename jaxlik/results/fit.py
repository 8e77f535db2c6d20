"""What may be read of a fit by the packages that do not know how one is made."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from jaxlik.results.joint import Contour
from jaxlik.results.profile import Profile

Target = str | Callable[[Any], Any]


class FitLike(Protocol):
    """`jaxlik.Fit` implements this, and documents its public members."""

    @property
    def labels(self) -> list[str]: ...
    @property
    def fixed(self) -> list[str]: ...
    @property
    def groups(self) -> dict[str, Any] | None: ...
    @property
    def params(self) -> Any: ...
    @property
    def stderr(self) -> Any: ...
    @property
    def loglik(self) -> Any: ...
    @property
    def covariance_kind(self) -> str: ...
    @property
    def status(self) -> Any: ...
    @property
    def converged(self) -> Any: ...
    @property
    def message(self) -> str: ...
    @property
    def free_parameters(self) -> Any: ...
    @property
    def observations(self) -> Any: ...
    @property
    def aic(self) -> Any: ...
    @property
    def bic(self) -> Any: ...
    def profile(self, target: Target, *, method: str = ...) -> Profile: ...
    def contour(self, target_a: Target, target_b: Target, *, level: float = ..., points: int = ...) -> Contour: ...
    def __len__(self) -> int: ...
    def __getitem__(self, which: Any) -> Self: ...

    def _positions(self, label: str) -> list[int]:
        """In `labels`; a bare name means all its elements."""

    def _free_labels(self) -> tuple[str, ...]:
        """Those that `confint` takes by default: neither fixed, nor made constant by a constraint."""

    def _key_series(self, name: str) -> Any:
        """A column of `groups` in the type of the table that it came from, or None."""

    def _original_rows(self) -> np.ndarray | None:
        """For a selection from a batch without groups, the position of each data set in the whole batch."""
