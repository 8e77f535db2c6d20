"""Where the statistic of a method other than the plain profile first reaches its critical value."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better
from jaxlik.inference.profile.better import best
from jaxlik.linalg.arrays import Array
from jaxlik.searches import root
from jaxlik.status import End

_TOLERANCE = 1e-8  # in z
_LEAST_ERROR = 3e-4  # in z, when judging whether it is level
_SHARE_OF_ERROR = 0.1  # or this much of its error, if that is more


class Reading(NamedTuple):
    """A statistic at one value of a target."""

    z: Array  # on the scale of a standard normal variable; NaN where it could not be computed
    better: Better
    error: Array = np.zeros(1)  # of z, from Monte Carlo or from rounding
    failed: Array = np.zeros(1, int)  # simulated refits that were left out


class Path(NamedTuple):
    """The values origin + side·u, for distances u > 0 up to the `bound`."""

    origin: Array
    side: Array
    bound: Array
    step: Array  # the first distance to try
    z: Array  # at the origin: negative
    resolution: Array = np.zeros(1)  # a bracket this narrow will do, for a noisy statistic

    def at(self, u: Array) -> Array:
        return np.where(u >= self.side * (self.bound - self.origin), self.bound, self.origin + self.side * u)


class Crossing(NamedTuple):
    value: Array
    status: Array  # an `End`
    last: Reading  # with the best point, and the most failures, of the whole search


Measure = Callable[..., Reading]


class _State(NamedTuple):
    search: root.State
    last: Reading

    @property
    def done(self) -> Array:
        return self.search.done


def find_crossing(lanes: Lanes, measure: Measure, inputs: Any, path: Path, known: Better) -> Crossing:
    """The value on each lane's `path` at which `measure(lanes, inputs, value).z` reaches zero."""
    positions = root.Path(path.side * path.origin, path.side * path.bound, path.step, path.z, path.resolution)
    state = _State(root.start(positions), Reading(path.z, known))
    search, last = lanes.iterate(partial(_advance, measure), (inputs, path, positions), state)
    value = np.where(search.status == End.FOUND, path.side * search.root, path.bound)
    return Crossing(np.where(search.status == End.FAILED, np.nan, value), search.status, last)


def after(before: Reading, reading: Reading) -> Reading:
    """The `reading`, with the best point and the most failures of the two."""
    return reading._replace(
        better=best(before.better, reading.better), failed=np.maximum(before.failed, reading.failed)
    )


def _advance(measure: Measure, lanes: Lanes, inputs: Any, path: Path, positions: root.Path, state: _State) -> _State:
    u = state.search.trial
    reading = measure(lanes, inputs, path.side * u)
    z, tolerance = lanes.full(reading.z), np.maximum(_TOLERANCE, _SHARE_OF_ERROR * reading.error)
    search = root.step(positions, state.search, root.Value(u, z, np.nan * z), reading.error + _LEAST_ERROR, tolerance)
    search = search._replace(status=np.where(reading.better.f < np.inf, End.FAILED, search.status))
    return _State(search, after(state.last, reading._replace(z=z)))
