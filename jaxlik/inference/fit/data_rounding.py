"""How far the rounding in float32 data, or narrower, moves an estimate: found by rounding it differently."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.arrays import Array, dot, times, total
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

Narrow = Sequence[tuple[int, Any]]  # positions among the program's consts and then its arrays, each with its dtype

_MOST_STEPS = 16  # in the last place, either way; many, so that two neighbouring values seldom move alike
_GAIN = 2 * _MOST_STEPS  # their root mean square, over that of rounding
_SPARE_BITS = 6  # a value whose last bits are zero, such as 0.25, is taken to be exact
_FIRST_LOOK = 64  # entries of an array, in which most show that they are not counts; for speed only
_SHIFTS = 15, 16, 31  # bits: the hash's xorshift, and where the size and the sign of a nudge are taken from it
_MIXER = np.uint32(0x9E3779B1)  # 2³² over the golden ratio: the top bits of a product with it depend on all the others


def shift_by_rounding(narrow: Narrow, lanes: Lanes, box: Box, fit: Estimate, chosen: Array) -> Array:
    """In standard errors, when those `chosen` of the `narrow` arrays are rounded anew; ∞ if it cannot be told.

    Where there is no maximum to move, it is the change in the log-likelihood.
    """
    runner = lanes.runner
    objective, count = runner.objective, len(runner.objective.program.consts)

    def change(consts: Any, x: Array, arrays: Any, chosen: Array, _: Any) -> Any:
        inputs = [*consts, *arrays]
        for wanted, (position, dtype) in zip(chosen, narrow):
            inputs[position] = jnp.where(wanted, _nudged(inputs[position], dtype), inputs[position])
        return objective.derivatives(inputs[:count], x, inputs[count:], 1)[:2]

    def measure(lanes: Lanes, box: Box, fit: Estimate) -> Array:
        def at(chosen: Array) -> Any:
            return runner.map(
                ("digits", tuple(narrow)), change, fit.point, chosen, lanes.sets, unoptimised=runner.small, light=True
            )

        f, g = at(chosen)
        g = np.where((box.lower < box.upper) & (fit.side == 0) & ~fit.flat, g - fit.g, 0.0)
        squared = dot(g, times(fit.covariance, g)) if fit.dense else total(np.where(g == 0, 0, g**2 / fit.curvature))
        shift = (
            np.sqrt(abs(squared))
            if fit.usable.all()
            else np.where(fit.usable, np.sqrt(abs(squared)), abs(f - at(chosen & False)[0]))
        )
        return np.where(np.isfinite(f), np.nan_to_num(shift / _GAIN, nan=np.inf), np.inf)

    inputs = [*objective.program.consts, *runner.sample.arrays]
    rounded = not all(_is_counts(inputs[position], dtype) for position, dtype in narrow)
    return lanes.only((fit.status != Status.INVALID) & rounded, measure, (box, fit), lanes.full(0.0))


def _nudged(array: Any, dtype: Any) -> Any:
    """By a few steps in the last place. Equal values stay equal, and small whole numbers stay as they are."""
    words = lax.bitcast_convert_type(array.astype(dtype), f"uint{jnp.finfo(dtype).bits}")
    mix, size, sign = _SHIFTS
    hashed = words.astype(jnp.uint32) * _MIXER
    hashed = (hashed ^ (hashed >> mix)) * _MIXER
    steps = (1 + (hashed >> size) % _MOST_STEPS).astype(words.dtype)
    moved = lax.bitcast_convert_type(jnp.where(hashed >> sign, words + steps, words - steps), dtype).astype(array.dtype)
    exact = (abs(array) < _whole_below(dtype)) & ((array == jnp.round(array)) | (words % 2**_SPARE_BITS == 0))
    return jnp.where(exact | ~jnp.isfinite(array) | ~jnp.isfinite(moved), array, moved)


def _is_counts(array: Any, dtype: Any) -> bool:
    """Whether it holds only whole numbers that `dtype` keeps exactly. Then nothing need be compiled."""
    parts = (array.flat[:_FIRST_LOOK], array) if isinstance(array, np.ndarray) else (array,)
    return all(((part == part.round()) & (abs(part) < _whole_below(dtype))).all() for part in parts)


def _whole_below(dtype: Any) -> float:
    """Up to which a whole number is not just a fraction that was rounded."""
    return 2.0 ** jnp.finfo(dtype).nmant
