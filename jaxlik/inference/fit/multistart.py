"""Search from many starts side by side, and keep the best."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.linalg.arrays import Array, pick, total
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

_FEWEST_STARTS = 32  # searched side by side, however large the model
_SPREADS = 0.5, 1.5, 0.15, 4.0  # of successive starts, as shares of the given start's size
# In log-likelihood.
_DISTINCT = 1e-4  # between two maxima
_TIE = 1e-6
_HIGHER = 1e-3  # by which a search that gave up must be ahead, since a supremum is known no better


class Outcomes(NamedTuple):
    """Where each start led, (starts, ..., lanes)."""

    x: Array
    f: Array
    status: Array

    @classmethod
    def of(cls, fit: Estimate) -> "Outcomes":
        """Of a fit from one start."""
        return cls(fit.x[None], fit.f[None], fit.status[None])


def scatter(lanes: Lanes, box: Box, start: Array, count: int) -> Array:
    """(count, p, lanes): `start`, then points at several distances from it. The same on every call."""
    xp, rng = lanes.xp, np.random.default_rng(0)
    # A Latin hypercube, so that few starts still cover each coordinate's range.
    uniform = ((rng.random((count, len(start))).argsort(axis=0) + rng.random((count, len(start)))) / count)[..., None]
    offset = np.log(uniform / (1 - uniform)) * np.resize(_SPREADS, count)[:, None, None]
    low, high = xp.isfinite(box.lower), xp.isfinite(box.upper)
    bound, way = xp.where(low, box.lower, box.upper), xp.where(low, 1.0, -1.0)
    distance = xp.where(start == bound, 1.0, abs(start - bound))
    points = start + offset * xp.where(start == 0, 1.0, abs(start))
    points = xp.where(low | high, bound + way * distance * xp.exp(0.5 * offset), points)
    points = xp.where(low & high, box.lower + uniform * (box.upper - box.lower), points)
    return xp.concatenate([lanes.full(start)[None], lanes.full(points[1:])])


def best_maximum(lanes: Lanes, box: Box, starts: Array, search: Callable[..., Estimate]) -> tuple[Estimate, Outcomes]:
    """Starts are searched a block at a time, and only the best so far keeps its Hessian."""
    xp, leaders, reached = lanes.xp, list[Estimate](), []
    for block in xp.array_split(starts, lanes.blocks(len(starts), _FEWEST_STARTS)):
        each, boxes = lanes.fan_out(len(block), box)
        fits = lanes.fold(jax.tree.map(each.full, search(each, boxes, lanes.unfold(block))))
        reached.append((Outcomes(fits.x, fits.f, fits.status), fits.point, _cost(xp, fits), fits.evaluations))
        fit = _best(xp, _joined(xp, [*leaders, fits]))
        leaders = [jax.tree.map(lambda array: array[None], fit)]
    outcomes, points, cost, evaluations = _joined(xp, reached)
    others = xp.where(abs(cost - fit.f) > _DISTINCT, cost, xp.inf)
    rival = Better(pick(points, others.argmin(axis=0)), others.min(axis=0))
    return fit._replace(evaluations=total(evaluations), rival=rival), outcomes


def _cost(xp: Any, fits: Estimate) -> Array:
    """A finite supremum beats an unbounded spike, and a regular maximum wins a tie."""
    return xp.where(fits.usable, fits.f + _TIE * (fits.status > Status.AT_BOUND), xp.inf)


def _best(xp: Any, fits: Estimate) -> Estimate:
    """Along the first axis."""
    cost = _cost(xp, fits)
    best = xp.where(fits.usable.any(axis=0), cost.argmin(axis=0), fits.status.argmin(axis=0))
    # A search that gave up at a higher likelihood shows that the best maximum is not the highest.
    ahead = xp.where((fits.status == Status.NOT_CONVERGED), fits.f, xp.inf)
    best = xp.where(ahead.min(axis=0) < cost.min(axis=0) - _HIGHER, ahead.argmin(axis=0), best)
    return jax.tree.map(lambda array: pick(array, best), fits)


def _joined(xp: Any, trees: list[Any]) -> Any:
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *parts: xp.concatenate(parts), *trees)
