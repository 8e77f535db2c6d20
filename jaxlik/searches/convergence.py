"""How the Newton step behaves from point to point, which tells convergence from recession.

Near a strict minimum the decrement gᵀH⁻¹g falls quadratically and the pivots of H settle. Along a direction
of recession, where f only approaches its infimum, it falls linearly, the steps do not shrink, and the pivots do.
"""

from typing import NamedTuple

from jaxlik.linalg.arrays import Array, every, namespace, some
from jaxlik.searches.tolerances import CONVERGED, SAME_SUPREMUM, WELL_CONDITIONED

PERSISTENT = 3  # points at which a pattern must show to be believed
_STEADY = 0.1  # the relative change in a pivot over one step

# Ratios of a decrement to the one before.
_STAGNANT_RATIO = 0.25
_LINEAR_RATIOS = 0.1, 0.98  # e⁻¹ in an exponential tail, and from ½ up in a power law's
_RATIO_DRIFT = 1.15  # the factor by which that ratio may grow in one step of a recession

# Decrements below which ...
_MAY_STAGNATE = 1e-7  # ... rounding may be what keeps it from falling: test_a_decrement_that_stagnates_…
_MAY_RECEDE = 0.1  # ... a linear fall suggests recession
_MUST_KEEP_MOVING = 1e-4  # ... steps that shrink break the pattern of a recession
_RECEDED = 3e-5  # ... its limit can be extrapolated, before rounding in the model takes over

# A coordinate takes part in a recession if its steps exceed either of the first two, and do not shrink.
_MOVES = 1e-6  # share of max(|x|, 1): test_a_slow_approach_to_a_flat_maximum_…
_MOVES_SQUARED = 1e-12  # squared standard errors
_UNSHRUNK = 0.9  # share of the step before

LONGEST_TAIL_STEP = 0.6  # share of |x|: a Newton step in a tail like x⁻ᵏ is x/(k + 1), so this allows k ≥ ⅔


class Progress(NamedTuple):
    decrement: Array
    ratio: Array  # to the decrement before
    pivots: Array
    newton: Array
    unsteady: Array  # (p, lanes): the pivots that are tiny, or changed over the last step
    recession: Array  # the Newton step of the coordinates that recede
    stagnant: Array  # points at which rounding seemed to keep a tiny decrement from falling
    converged: Array  # consecutive points with nothing left to gain
    linear: Array  # consecutive points at which the decrement fell only linearly
    receded: Array  # whether a recession has gone far enough to tell its limit

    @classmethod
    def unstarted(cls, vector: Array) -> "Progress":
        number = vector[0]
        return cls(
            number + float("inf"), number, vector, vector, vector > 0, vector, number, number, number, number > 0
        )

    @property
    def steady(self) -> Array:
        """Whether H was definite, and much as at the point before."""
        return every((self.pivots > 0) & ~self.unsteady)

    @property
    def near_limit(self) -> Array:
        """In a recession, with little left to gain."""
        return (self.linear >= PERSISTENT) & some(self.recession != 0) & (self.decrement < SAME_SUPREMUM)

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
        changed = ~(abs(pivots - self.pivots) < _STEADY * abs(pivots))
        steady, ratio = ~some(changed), decrement / self.decrement
        stagnant = xp.where(decrement < _MAY_STAGNATE, self.stagnant + ((ratio > _STAGNANT_RATIO) & steady & full), 0.0)
        converged = definite & ((decrement < CONVERGED + floor) | (stagnant >= PERSISTENT))
        linear = (ratio > _LINEAR_RATIOS[0]) & (ratio < _LINEAR_RATIOS[1]) & (decrement < _MAY_RECEDE) & ~steady
        linear = xp.where(linear, self.linear + 1, 0.0)
        moves = (abs(newton) > _MOVES * xp.maximum(abs(x), 1.0)) | (curvature * newton**2 > _MOVES_SQUARED)
        onward = xp.where(moves & (newton * self.newton > _UNSHRUNK * self.newton**2), newton, 0.0)
        recession = xp.where(linear >= PERSISTENT, onward, xp.where(steady & full, 0.0, self.recession))
        # Stop sooner if the pattern breaks, as it does when rounding arrives: test_a_recession_stops_when_…
        intact = (ratio < _RATIO_DRIFT * self.ratio) & (some(onward != 0) | (decrement > _MUST_KEEP_MOVING))
        broken = self.near_limit & ~intact
        recession = xp.where(broken, self.recession, recession)
        receded = broken | ((linear >= PERSISTENT) & some(recession != 0) & (decrement < _RECEDED))
        unsteady = (changed | (pivots <= WELL_CONDITIONED * curvature)) & (pivots > -xp.inf)
        converged = xp.where(converged, self.converged + 1, 0.0)
        return Progress(decrement, ratio, pivots, newton, unsteady, recession, stagnant, converged, linear, receded)


def gain_in_tail(x: Array, g: Array, step: Array) -> Array:
    """What each coordinate has left to gain, from its Newton step: −g·s/(1 − s/x), exact for a tail like x⁻ᵏ."""
    xp = namespace(step)
    return xp.where(step == 0, 0.0, -g * step / (1 - xp.clip(step / x, 0.0, LONGEST_TAIL_STEP)))
