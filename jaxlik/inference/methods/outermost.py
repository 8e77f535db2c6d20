"""The last crossing of a simulated statistic, which is where Feldman and Cousins end an interval.

With discrete data a p-value is a sawtooth. Going outward it drops whenever an outcome in the far tail stops being as
extreme as the data, and in between it may climb back over the size of the test. The drops are sudden, but the climbs
are not: z falls by no more than about one for each standard error. So a reading of z > 0 excludes the next z standard
errors as well, and steps of that length miss only a tooth that is lost in the Monte Carlo error.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.methods.crossing import Crossing, Measure, Path, Reading, after, find_crossing
from jaxlik.linalg.arrays import Array
from jaxlik.status import End

_CLEAR = 0.3  # in z: about a halving of the p-value, which is all that one of its two tails can make good
_LEAST_STEP = 0.02  # in z, however many the draws
_FARTHEST = 3.0  # times the distance of the first crossing


class _March(NamedTuple):
    """Distances are from the first crossing."""

    goal: Array
    inner: Array  # the farthest reading with z < 0
    z: Array  # there
    surely: Array  # the farthest with z below minus its error
    possibly: Array  # the farthest with z below its error
    last: Reading
    done: Array


def outermost(
    lanes: Lanes, measure: Measure, inputs: Any, path: Path, first: Crossing, centre: Array, quantile: float
) -> tuple[Crossing, Array]:
    """Go on along the `path` from the `first` crossing, which lies about `quantile` standard errors from `centre`.

    Also returns how far the answer would move if a tooth that is within its Monte Carlo error went the other way.
    """
    distance = path.side * (first.value - centre)
    wanted = (first.status == End.FOUND) & (distance > 0)
    return lanes.only(
        wanted, partial(_beyond, measure, quantile), (inputs, path, first, distance), (first, lanes.full(0.0))
    )


def _beyond(
    measure: Measure, quantile: float, lanes: Lanes, inputs: Any, path: Path, first: Crossing, distance: Array
) -> tuple[Crossing, Array]:
    onward, stderr, zero = path._replace(origin=first.value), distance / quantile, lanes.full(0.0)
    reach = np.minimum((_FARTHEST - 1) * distance, path.side * (path.bound - first.value))
    start = _March(_stride(zero, first.last.error) * stderr, zero, zero, zero, zero, first.last, zero > 0)
    march = lanes.iterate(partial(_step, measure), (inputs, onward, stderr, reach), start)

    def close_in(lanes: Lanes, inputs: Any, path: Path, last: Reading) -> Crossing:
        found = find_crossing(lanes, measure, inputs, path, last.better)
        return found._replace(last=after(last, found.last))

    step = _stride(march.z, first.last.error) * stderr
    tooth = path._replace(origin=onward.at(march.inner), step=step, z=march.z)
    beaten = march.last.better.f < np.inf
    found = Crossing(
        np.where(beaten, np.nan, first.value), np.where(beaten, End.FAILED, first.status), after(march.last, first.last)
    )
    found = lanes.only((march.inner > 0) & ~beaten, close_in, (inputs, tooth, found.last), found)
    return found, np.maximum(march.possibly - march.inner, march.inner - march.surely)


def _stride(z: Array, error: Array) -> Array:
    """In standard errors."""
    return np.fmax(np.fmax(abs(z), error), _LEAST_STEP)


def _step(
    measure: Measure, lanes: Lanes, inputs: Any, path: Path, stderr: Array, reach: Array, state: _March
) -> _March:
    u = np.minimum(state.goal, reach)
    reading = measure(lanes, inputs, path.at(u))
    z, error = reading.z, reading.error
    return _March(
        goal=u + _stride(z, error) * stderr,
        inner=np.where(z < 0, u, state.inner),
        z=np.where(z < 0, z, state.z),
        surely=np.where(z < -error, u, state.surely),
        possibly=np.where(z < error, u, state.possibly),
        last=after(state.last, reading),
        done=~(z < _CLEAR) | (u == reach) | (reading.better.f < np.inf),
    )
