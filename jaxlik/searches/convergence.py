"""How the Newton step behaves from point to point, which tells convergence from a runaway.

Near a strict minimum the decrement gᵀH⁻¹g falls quadratically and the curvature settles. In a runaway
it falls only linearly, while the steps do not shrink and the curvature keeps fading.
"""

from typing import NamedTuple

from jaxlik.linalg.arrays import Array, namespace, some

TOLERANCE = 1e-14  # on the decrement, which is twice the log-likelihood still to gain
WELL_CONDITIONED = 1e-9  # the least share of its diagonal entry that a pivot needs to be trusted unprobed
CRAWLING = 1e-5  # the same, where the search did not end cleanly


class Progress(NamedTuple):
    decrement: Array
    ratio: Array  # to the decrement before
    pivots: Array
    newton: Array
    unsteady: Array  # (p, lanes): the pivots that are tiny, or changed over the last step
    recession: Array  # the Newton step of the coordinates that run off
    stagnant: Array  # points at which rounding seemed to keep a tiny decrement from falling
    calm: Array  # consecutive points with nothing left to gain
    slow: Array  # consecutive points at which the decrement fell only linearly
    receded: Array  # whether a runaway has gone far enough to tell its limit

    @classmethod
    def unstarted(cls, vector: Array) -> "Progress":
        number = vector[0]
        return cls(
            number + float("inf"), number, vector, vector, vector > 0, vector, number, number, number, number > 0
        )

    @property
    def fading(self) -> Array:
        """In a runaway, with little left to gain."""
        return (self.slow >= 3) & some(self.recession != 0) & (self.decrement < 1e-3)

    def at_next(
        self,
        x: Array,
        decrement: Array,
        newton: Array,
        pivots: Array,
        curvature: Array,
        definite: Array,
        floor: Array,
        full: Array,
    ) -> "Progress":
        """`floor` is the rounding in the decrement; `full` says that a whole Newton step led here."""
        xp = namespace(decrement)
        changed = ~(abs(pivots - self.pivots) < 0.1 * abs(pivots))
        steady, ratio = ~some(changed), decrement / self.decrement
        stagnant = xp.where(decrement < 1e-7, self.stagnant + ((ratio > 0.25) & steady & full), 0.0)
        calm = definite & ((decrement < TOLERANCE + floor) | (stagnant >= 3))
        slow = xp.where((ratio > 0.1) & (ratio < 0.98) & (decrement < 0.1) & ~steady, self.slow + 1, 0.0)
        moves = (abs(newton) > 1e-6 * xp.maximum(abs(x), 1.0)) | (curvature * newton**2 > 1e-12)
        onward = xp.where(moves & (newton * self.newton > 0.9 * self.newton**2), newton, 0.0)
        recession = xp.where(slow >= 3, onward, xp.where(steady & full, 0.0, self.recession))
        # A runaway is not chased far, because rounding in the model would take over. Stop sooner
        # still if the pattern breaks, as it does when rounding arrives.
        broken = self.fading & ~((ratio < 1.15 * self.ratio) & (some(onward != 0) | (decrement > 1e-4)))
        recession = xp.where(broken, self.recession, recession)
        receded = broken | ((slow >= 3) & some(recession != 0) & (decrement < 3e-5))
        unsteady = (changed | (pivots <= WELL_CONDITIONED * curvature)) & (pivots > -xp.inf)
        return Progress(
            decrement,
            ratio,
            pivots,
            newton,
            unsteady,
            recession,
            stagnant,
            xp.where(calm, self.calm + 1, 0.0),
            slow,
            receded,
        )
