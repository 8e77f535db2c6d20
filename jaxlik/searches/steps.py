"""One step of a trust-region method in a box: how it is found, and how it is judged."""

from typing import NamedTuple

from jaxlik.linalg.arrays import Array, choose, dot, least, namespace, repeat_while, some, where_needed
from jaxlik.linalg.curvature import Curvature, add_products
from jaxlik.linalg.trust_region import TrustRegion
from jaxlik.searches.tolerances import NEGLIGIBLE_GAIN

# Ratios of a step's gain to the gain predicted.
ACCEPTED = 1e-4
_POOR = 0.25
_GOOD = 0.75
_SMOOTH = 0.9  # the least by the trapezoid rule, which is wrong across a kink: test_a_short_step_is_judged_…

_SHRINKAGE = 0.3  # the radius after a poor step, in units of that step
# Log-likelihood: a gain that the trapezoid rule measures better than two rounded values of f do.
_SHORT = 1e-4  # test_a_decrement_that_stagnates_…
_MOST_FACES = 8  # of the box, tried in one step


class Quadratic(NamedTuple):
    """The model g·s + ½ s·Hs of the change in f, the coordinates that may move, and where it is trusted."""

    g: Array
    H: Curvature
    free: Array
    region: TrustRegion

    def gain(self, step: Array) -> Array:
        return -dot(step, self.g + 0.5 * self.H.times(step))


class Step(NamedTuple):
    move: Array
    gain: Array  # by the quadratic model
    products: Array = None  # with the Hessian, so far


class _Faces(NamedTuple):
    best: Step
    wanted: Array  # the last face's step, before it is cut off
    fixed: Array
    unfinished: Array
    tried: Array


def gain_ratio(gain: Array, trapezoid: Array, predicted: Array, noise: Array, trusting: Array) -> Array:
    """The ratio of a step's gain to that predicted. If `trusting`, a step too small to judge passes.

    `trapezoid` is the gain by the trapezoid rule on the gradients, −½ (g + g′)·s.
    """
    xp = namespace(gain)
    short = (predicted < _SHORT + noise) & (abs(gain - trapezoid) < _SHORT + noise)
    smooth = trapezoid > _SMOOTH * predicted
    ratio = xp.where(predicted > 0, xp.where(short & smooth, trapezoid, gain) / predicted, -1.0)
    return xp.where(trusting & short & (predicted < NEGLIGIBLE_GAIN) & (trapezoid > -NEGLIGIBLE_GAIN), 0.5, ratio)


def next_radius(ratio: Array, radius: Array, length: Array, growth: float) -> Array:
    """After a step of this scaled length."""
    xp = namespace(ratio)
    length = xp.where((length > 0) & (length < radius), length, radius)
    kept = xp.where(ratio > _GOOD, xp.maximum(radius, growth * length), radius)
    return xp.where(ratio >= _POOR, kept, _SHRINKAGE * length)


def projected(model: Quadratic, unbounded: Step, low: Array, high: Array) -> Step:
    """Bring the subproblem's solution within low ≤ s ≤ high.

    Coordinates that would leave are fixed at their limit and the subproblem is solved again on that face,
    until none leaves (the minor iterates of TRON: Lin and Moré 1999, SIAM J. Optim. 9, 1100). Each face's step
    is cut off at the first limit that it meets, and the one that gains most is taken.
    """
    xp, step = namespace(unbounded.move), unbounded.move

    def outside(step: Array) -> Array:
        return (step < low) | (step > high)

    def cut_off(base: Array, move: Array) -> Array:
        """base + move, as far as the first limit ahead; a coordinate already at its limit stays there."""
        limited = xp.clip(move, low, high)
        share = xp.where((limited != move) & (limited != 0), limited / move, 1.0)
        first = least(share)
        return base + xp.where((share == first) | (limited == 0), limited, move * first)

    def next_face(state: _Faces) -> _Faces:
        leaving = outside(state.wanted)
        fixed = state.fixed | leaving
        moved = xp.where(fixed, xp.clip(state.wanted, low, high), 0.0)
        rest, taken = model.H.subproblem(model.g + model.H.times(moved), model.free & ~fixed, model.region)
        candidate, changed = cut_off(moved, rest), some(leaving)
        gain = model.gain(candidate)
        better = choose(changed & (gain >= state.best.gain), (candidate, gain), state.best[:2])
        best = Step(*better, add_products(state.best.products, taken, 2))
        wanted = xp.where(changed, moved + rest, state.wanted)
        return _Faces(best, wanted, fixed, outside(wanted).any(), state.tried + 1)

    def search_faces() -> Step:
        first = cut_off(0.0, step)
        state = _Faces(Step(first, model.gain(first), add_products(unbounded.products, 1)), step, step != step, True, 0)
        return repeat_while(lambda state: state.unfinished & (state.tried < _MOST_FACES), next_face, state).best

    return where_needed(some(outside(step)), search_faces, unbounded)
