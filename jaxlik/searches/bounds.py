"""How a Newton search meets bounds.

A density is often NaN on a bound, so the first step towards one stops short, and only a second lands on it.
If f is then not finite, the bound is *excluded*: it is approached geometrically from then on.
"""

from typing import NamedTuple

from jaxlik.linalg.arrays import EPS, Array, namespace, some
from jaxlik.searches.tolerances import CONVERGED, SAME_LOGLIK

# Shares of the distance to a bound that one step may cover.
_FIRST_APPROACH = 0.9  # test_a_steady_gain_towards_a_bound_is_unbounded
_TO_EXCLUDED = 0.999

_JUST_INSIDE = 1e-3  # share of max(|x|, 1), or of the box's width if that is less
_ON_BOUND = 1e-7  # in standard errors, or as a share of |x|: no distance at all
_LIMIT_REACHED = 1e-11  # log-likelihood left to gain on the way to an excluded bound
_ADJACENT = 8 * EPS  # share of |x|: as near as floats allow
_ADJACENT_TO_ZERO = 1e-60  # the same, in the coordinate's units, with room for x⁻⁴ not to overflow


class ActiveSet(NamedTuple):
    """Each is (p, lanes): −1 for a coordinate's lower bound, +1 for its upper, and 0 for neither."""

    side: Array  # it is held there
    limited: Array  # that bound cut the step to the trial short
    excluded: Array  # f proved not finite there


class Box(NamedTuple):
    """(p, lanes). A coordinate is fixed where lower == upper."""

    lower: Array
    upper: Array

    def landed(self, active: ActiveSet, x: Array) -> Array:
        return (active.limited != 0) & ((x == self.lower) | (x == self.upper))

    def inward(self, x: Array) -> Array:
        return (x == self.lower) * 1.0 - (x == self.upper)

    def held(self, x: Array, g: Array, curvature: Array, excluded: Array) -> Array:
        """The active bounds: those reached (in the limit, if excluded) with a slope towards them beyond rounding."""
        xp = namespace(x, g)
        side, slope = -xp.sign(g), abs(g)
        distance = self._distance(x, side)
        binding = (slope * slope > CONVERGED * curvature) | ((x != 0) & (slope > _ON_BOUND * curvature * abs(x)))
        gain = distance * slope
        at_limit = (gain < _LIMIT_REACHED) | ((distance < _ADJACENT * abs(x)) & (gain < SAME_LOGLIK))
        reached = (distance == 0) | ((excluded == side) & at_limit & (slope > curvature * distance))
        return xp.where(reached & binding, side, 0.0)

    def step_limits(self, x: Array, active: ActiveSet) -> tuple[Array, Array]:
        """How far down and up a step may go."""
        xp = namespace(x, active.limited)

        def share(side: float) -> Array:
            again = xp.where(active.excluded == side, _TO_EXCLUDED, 1.0)
            return xp.where(active.limited == side, again, _FIRST_APPROACH)

        return (self.lower - x) * share(-1.0), (self.upper - x) * share(1.0)

    def move(self, x: Array, step: Array) -> Array:
        """x + step, and exactly the bound where the step goes all the way."""
        xp = namespace(x, step)
        moved = xp.clip(x + step, self.lower, self.upper)
        return xp.where(step == self.lower - x, self.lower, xp.where(step == self.upper - x, self.upper, moved))

    def just_inside(self, x: Array, within: float = 0.0) -> Array:
        """Moves the coordinates that are on a bound, or `within` this share of their size of one."""
        xp = namespace(x)
        size = xp.minimum(xp.maximum(abs(x), 1.0), self.upper - self.lower)
        return x + _JUST_INSIDE * size * ((x - self.lower <= within * size) * 1.0 - (self.upper - x <= within * size))

    def unbounded_at(self, x: Array, g: Array, excluded: Array) -> Array:
        """Whether x is as near an excluded bound as floats allow, with each halving of the distance still gaining."""
        distance = self._distance(x, excluded)
        adjacent = distance < _ADJACENT_TO_ZERO + _ADJACENT * abs(x)
        return some((excluded != 0) & adjacent & (-excluded * g * distance > SAME_LOGLIK))

    def snap(self, x: Array, side: Array, root: Array, allowed: Array) -> tuple[Array, Array]:
        """A minimum may lie on a bound with no slope to hold it there. Returns it exactly there, and its sides.

        `root` is √|diag H|.
        """
        xp = namespace(x, side)
        near = (self.upper - x) * root < _ON_BOUND, (x - self.lower) * root < _ON_BOUND
        side = xp.where(allowed & (side == 0) & (self.lower < self.upper), near[0] * 1.0 - near[1], side)
        return xp.clip(xp.where(side == 0, x, side * xp.inf), self.lower, self.upper), side

    def _distance(self, x: Array, side: Array) -> Array:
        return namespace(x, side).where(side < 0, x - self.lower, self.upper - x)
