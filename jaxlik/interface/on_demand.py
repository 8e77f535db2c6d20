"""Standard errors one entry at a time, for a fit that is too large for a covariance matrix."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxlik.inference.fit.estimate import too_large
from jaxlik.inference.methods.wald import linearise
from jaxlik.interface.state import FitState
from jaxlik.precision import float64

_MOST_ELEMENTS = 200  # of one array; each costs a solve by conjugate gradients


def stderr_on_demand(fit: FitState) -> Mapping[Any, Any]:
    space = fit._problem.space
    coordinates = space.tree(space.coordinate_of)
    if not isinstance(coordinates, dict):
        raise too_large(space.size)
    return _StandardErrors(fit, coordinates)


class _StandardErrors(Mapping[Any, Any]):
    def __init__(self, fit: FitState, coordinates: dict[Any, Any]):
        self._fit, self._coordinates = fit, coordinates

    def __getitem__(self, key: Any) -> Any:
        return jax.tree.map(self._of_leaf, self._coordinates[key])

    def __contains__(self, key: Any) -> bool:
        return key in self._coordinates

    def __iter__(self) -> Iterator[Any]:
        return iter(self._coordinates)

    def __len__(self) -> int:
        return len(self._coordinates)

    def __repr__(self) -> str:
        return f"<standard errors of {', '.join(map(repr, self))}, each computed when asked for>"

    def _of_leaf(self, coordinates: Any) -> Any:
        fit = self._fit
        if not isinstance(coordinates, np.ndarray | np.integer):
            return coordinates
        if coordinates.size > _MOST_ELEMENTS or (coordinates < 0).any():
            raise too_large(fit._problem.space.size)
        with float64():
            stderr = fit._compute(partial(linearise, targets=np.ravel(coordinates))).stderr
        return fit._outward(stderr.reshape(*coordinates.shape, -1))
