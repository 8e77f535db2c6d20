"""The step of a trust-region method: minimise g·s + ½ s·Hs over ‖Ds‖ ≤ radius, inside a box."""

from collections.abc import Callable
from typing import NamedTuple

from jaxlik.linalg.arrays import (
    Array,
    both,
    dot,
    identity,
    least,
    namespace,
    norm,
    repeat,
    repeat_while,
    some,
    times,
    where_needed,
)
from jaxlik.linalg.dense import eigen, invert

NEGLIGIBLE = 1e-12  # a gain too small to judge a step by
ACCEPTED = 1e-4  # the least ratio
_MENDS = 8


class Quadratic(NamedTuple):
    g: Array
    H: Array
    scale: Array  # D
    radius: Array
    inward: Array  # breaks the tie between the two ways down from a saddle

    def gain(self, step: Array) -> Array:
        return -dot(step, self.g + 0.5 * times(self.H, step))


def judge(gain: Array, trapezoid: Array, predicted: Array, noise: Array, trusting: Array) -> Array:
    """The ratio of a step's gain to that predicted. If `trusting`, a step too small to judge passes.

    Over a short step the `trapezoid` rule on the gradients measures it better than two rounded values of f do.
    """
    xp = namespace(gain)
    short = (predicted < 1e-4 + noise) & (abs(gain - trapezoid) < 1e-4 + noise)
    smooth = trapezoid > 0.9 * predicted  # as it is not across a kink
    ratio = xp.where(predicted > 0, xp.where(short & smooth, trapezoid, gain) / predicted, -1.0)
    return xp.where(trusting & short & (predicted < NEGLIGIBLE) & (trapezoid > -NEGLIGIBLE), 0.5, ratio)


def next_radius(ratio: Array, radius: Array, length: Array, growth: float) -> Array:
    """After a step of this scaled length."""
    xp = namespace(ratio)
    length = xp.where((length > 0) & (length < radius), length, radius)
    return xp.where(ratio >= 0.25, xp.where(ratio > 0.75, xp.maximum(radius, growth * length), radius), 0.3 * length)


def damped(model: Quadratic, free: Array, roomy: Array) -> Array:
    """s = −(H + λD²)⁻¹g with a guess at λ (none if the region is `roomy`), cut off at the radius."""
    xp = namespace(model.g)
    shift = xp.where(roomy, 0.0, 0.6 * norm(xp.where(free, model.g / model.scale, 0.0)) / model.radius)
    step = -times(invert(model.H + xp.where(identity(len(free)), shift * model.scale**2, 0.0), free).matrix, model.g)
    return step * xp.minimum(1.0, model.radius / (norm(model.scale * step) + 1e-300))


def exact(model: Quadratic, free: Array) -> Array:
    """s = −(H + λD²)⁻¹g with λ ≥ 0 chosen to meet the radius (Moré and Sorensen 1983), by eigenvalues."""
    xp = namespace(model.g)
    scale = xp.where(free, model.scale, 1.0)
    values, vectors = eigen(xp.where(both(free), model.H / (scale[:, None] * scale[None]), identity(len(free))))
    onto = vectors.swapaxes(0, 1)
    slopes = times(onto, xp.where(free, model.g / scale, 0.0))
    indefinite = values[0] < -1e-14
    values = xp.maximum(values - xp.minimum(values[0], 0.0), 1e-16)

    def improve(_: Array, shift: Array) -> Array:
        # Newton's method on 1/‖s‖, which rises to the root from below.
        parts = slopes / (values + shift)
        length = norm(parts)
        rise = (length / model.radius - 1) / dot(parts / length, parts / length / (values + shift))
        return xp.where(length > model.radius, shift + rise, shift)

    shift = xp.maximum(0.0, -least(values - abs(slopes) / model.radius))
    parts = -slopes / (values + repeat(6, improve, shift))
    # The hard case: the gradient says nothing of the direction of negative curvature.
    spare = model.radius**2 - dot(parts, parts)
    lean = xp.where(abs(parts[0]) > 1e-3 * model.radius, parts[0], dot(vectors[:, 0], model.inward))
    extra = xp.where(indefinite & (spare > 0), xp.sqrt(abs(spare) + parts[0] ** 2) - abs(parts[0]), 0.0)
    step = times(vectors, parts) + xp.where(lean < 0, -extra, extra) * vectors[:, 0]
    return xp.where(free, step / scale, 0.0)


def inside_box(
    model: Quadratic,
    step: Array,
    low: Array,
    high: Array,
    solve: Callable[[Quadratic, Array], Array],
) -> Array:
    """Keep `step` within low ≤ s ≤ high. `solve(model, stopped)` finds a step that leaves `stopped` alone.

    Coordinates that would leave stop at the edge while the others are solved for again, until none
    leaves. Each of these steps is cut off at the first edge, and the one that gains most is taken.
    """
    xp = namespace(step)

    def outside(step: Array) -> Array:
        return (step < low) | (step > high)

    def cut_off(base: Array, move: Array) -> Array:
        """base + move, as far as the first edge ahead; a coordinate already on its edge stays there."""
        limited = xp.clip(move, low, high)
        share = xp.where((limited != move) & (limited != 0), limited / move, 1.0)
        first = least(share)
        return base + xp.where((share == first) | (limited == 0), limited, move * first)

    def mend(state: tuple[Array, ...]) -> tuple[Array, ...]:
        best, wanted, stopped, _, rounds = state
        leaving = outside(wanted)
        stopped = stopped | leaving
        moved = xp.where(stopped, xp.clip(wanted, low, high), 0.0)
        rest = solve(model._replace(g=model.g + times(model.H, moved)), stopped)
        again = cut_off(moved, rest)
        best = xp.where(some(leaving) & (model.gain(again) >= model.gain(best)), again, best)
        wanted = xp.where(some(leaving), moved + rest, wanted)
        return best, wanted, stopped, outside(wanted).any(), rounds + 1

    def mended() -> Array:
        state = cut_off(0.0, step), step, step != step, True, 0
        return repeat_while(lambda state: state[3] & (state[4] < _MENDS), mend, state)[0]

    return where_needed(some(outside(step)), mended, step)
