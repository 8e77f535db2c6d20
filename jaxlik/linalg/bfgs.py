"""The inverse Hessian of a quasi-Newton search, improved by the BFGS formula."""

from typing import NamedTuple

import numpy as np

from jaxlik.linalg.arrays import SMALL, Array, dot, namespace, outer, times

_PLAUSIBLE = 0.05  # the least ratio, either way, of the curvature seen over a step to that expected


class InverseBFGS(NamedTuple):
    """C = base + Σ (u vᵀ + v uᵀ). The pairs are kept apart only where that lets lanes share a large base."""

    base: Array  # (p, p, lanes)
    pairs: tuple[tuple[Array, Array], ...] = ()

    def times(self, vector: Array) -> Array:
        product = times(self.base, vector)
        for u, v in self.pairs:
            product += u * dot(v, vector)
            product += v * dot(u, vector)
        return product

    def updated(self, step: Array, change: Array, usable: Array) -> "InverseBFGS":
        """Make C·change = step, in the lanes where the curvature seen is positive and plausible."""
        xp = namespace(step, change)
        image = self.times(change)
        seen, expected = dot(step, change), dot(change, image)
        usable = usable & (seen > _PLAUSIBLE * expected) & (expected > _PLAUSIBLE * seen)
        rho = xp.where(usable, 1 / seen, 0.0)
        other = xp.where(usable, rho * (0.5 * (1 + rho * expected) * step - image), 0.0)
        if xp is np and self.base.shape[-1] == 1 and len(step) > SMALL:
            return InverseBFGS(self.base, (*self.pairs, (step, other)))
        return InverseBFGS(self.base + outer(step, other) + outer(other, step))
