"""How a Newton search meets bounds. A density is often NaN on a bound, so it lands there only at a second push."""

from typing import NamedTuple

from jaxlik.linalg.arrays import EPS, Array, namespace, some


class ActiveSet(NamedTuple):
    """Each is (p, lanes): −1 for a coordinate's lower bound, +1 for its upper, and 0 for neither."""

    side: Array  # it is held there
    limited: Array  # that bound cut the step to the trial short
    closed: Array  # the density proved not finite there, so it is approached geometrically


class Box(NamedTuple):
    """(p, lanes). A coordinate is fixed where lower == upper."""

    lower: Array
    upper: Array

    def landed(self, active: ActiveSet, x: Array) -> Array:
        return (active.limited != 0) & ((x == self.lower) | (x == self.upper))

    def inward(self, x: Array) -> Array:
        return (x == self.lower) * 1.0 - (x == self.upper)

    def held(self, x: Array, g: Array, curvature: Array, closed: Array) -> Array:
        """On a bound, or within nothing of a closed one, and pushed against it by more than rounding."""
        xp = namespace(x, g)
        side, push = -xp.sign(g), abs(g)
        distance = self._distance(x, side)
        firm = (push * push > 1e-14 * curvature) | ((x != 0) & (push > 1e-7 * curvature * abs(x)))
        spent = (distance * push < 1e-11) | ((distance < 8 * EPS * abs(x)) & (distance * push < 1e-6))
        touching = (distance == 0) | ((closed == side) & spent & (push > curvature * distance))
        return xp.where(touching & firm, side, 0.0)

    def reach(self, x: Array, pressed: Array, closed: Array) -> tuple[Array, Array]:
        """How far down and up a step may go."""
        xp = namespace(x, pressed)

        def share(side: float) -> Array:
            return xp.where(pressed == side, xp.where(closed == side, 0.999, 1.0), 0.9)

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
        return x + 1e-3 * size * ((x - self.lower <= within * size) * 1.0 - (self.upper - x <= within * size))

    def cornered(self, x: Array, g: Array, closed: Array) -> Array:
        """As near a closed bound as floats allow, with each halving of the distance still gaining: f is unbounded."""
        distance = self._distance(x, closed)
        return some((closed != 0) & (distance < 1e-60 + 8 * EPS * abs(x)) & (-closed * g * distance > 1e-6))

    def snap(self, x: Array, side: Array, root: Array, loose: Array) -> tuple[Array, Array]:
        """A minimum may lie on a bound with no gradient to hold it there. Returns it exactly there, and its sides."""
        xp = namespace(x, side)
        near = (self.upper - x) * root < 1e-7, (x - self.lower) * root < 1e-7
        side = xp.where(loose & (side == 0) & (self.lower < self.upper), near[0] * 1.0 - near[1], side)
        return xp.clip(xp.where(side == 0, x, side * xp.inf), self.lower, self.upper), side

    def _distance(self, x: Array, side: Array) -> Array:
        return namespace(x, side).where(side < 0, x - self.lower, self.upper - x)
