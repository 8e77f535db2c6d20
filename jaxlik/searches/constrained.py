"""The outer iteration of a bound-constrained augmented Lagrangian, for min f subject to t(x) = goal.

Each inner search minimises f + ½ρ(t − centre)² in the box, with centre = goal + λ/ρ. Whatever ρ and λ are, its
minimum is a point of the profile of t, and ρ(centre − t) is the profile's slope there. That is the next λ (Hestenes
1969; Powell 1969). ρ rises whenever the violation fails to fall fast enough, and a violation that stays as ρ rises,
while x settles, shows the goal to be out of the targets' range (after Conn, Gould and Toint 1991).
"""

from typing import NamedTuple

from jaxlik.linalg.arrays import Array, namespace, norm
from jaxlik.searches.maximise import Penalty

_WIDTH = 0.03  # ρ^−½, as a share of the distance to go or of a standard error, whichever is more
_FAST_ENOUGH = 0.01  # the share of the violation that may be left, for ρ to stay
_NARROWING = 0.1  # of the width, when it does not
_STALLED = 0.9  # the share of the violation that is left by a search that cannot get nearer
_SETTLING = 0.5  # of the move before
_STALLS = 3  # in a row, for the goal to be infeasible; test_a_goal_out_of_range_is_infeasible


class Multipliers(NamedTuple):
    slope: Array  # (k, lanes): λ
    width: Array  # (k, lanes): ρ^−½
    violation: Array  # (k, lanes): goal − t
    move: Array  # the length of the last move in x
    stalls: Array

    @classmethod
    def first(cls, violation: Array, scale: Array, slope: Array) -> "Multipliers":
        """`scale` is about the targets' standard errors."""
        xp = namespace(violation, scale)
        zero = xp.zeros_like(violation[0])
        return cls(slope, _WIDTH * xp.maximum(abs(violation), scale), violation, zero + xp.inf, zero)

    @property
    def infeasible(self) -> Array:
        return self.stalls >= _STALLS

    def penalty(self, goal: Array) -> Penalty:
        return Penalty(goal + self.width**2 * self.slope, 1 / self.width**2, goal - self.violation)

    def updated(
        self, violation: Array, scale: Array, solved: Array, met: Array, move: Array, felt: Array
    ) -> "Multipliers":
        """After a search that left this `violation`. A restriction that is `met` needs no higher ρ.

        Until the penalty is `felt`, a target that does not move may merely be saturated.
        """
        xp = namespace(violation, self.slope)
        slope = xp.where(solved, self.slope + violation / self.width**2, 0.0)
        slow = (abs(violation) > _FAST_ENOUGH * abs(self.violation)) & ~met
        width = xp.where(slow, _NARROWING * self.width, self.width)
        width = xp.minimum(width, _WIDTH * xp.maximum(abs(violation), scale))
        stalled = felt & (norm(violation / scale) > _STALLED * norm(self.violation / scale))
        stalled = stalled & (move <= _SETTLING * self.move)
        return Multipliers(slope, width, violation, move, xp.where(stalled, self.stalls + 1, 0.0))
