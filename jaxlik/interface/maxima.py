"""The distinct maxima among the places that several starts led to."""

import numpy as np

from jaxlik.inference.fit.multistart import Outcomes
from jaxlik.interface.state import FitState
from jaxlik.problem.angles import nearest_turn
from jaxlik.results.maxima import Maxima
from jaxlik.status import Status

_SAME_HEIGHT = 1e-4  # in log-likelihood
_SAME_PLACE = 1e-2  # in conditional standard errors


def distinct_maxima(fit: FitState) -> Maxima:
    if fit._problem.count is not None:
        raise ValueError("`maxima` describes one data set. Use `fit[i].maxima`.")
    best = fit._estimate
    x, f, status = (array[..., 0] for array in fit._outcomes or Outcomes.of(best))
    starts = len(f)
    if best.f[0] not in f:  # a question found it, and no start did
        x, f, status = (np.concatenate([old, new[..., 0]]) for old, new in zip((x, f, status), Outcomes.of(best)))
    x = nearest_turn(fit._problem.space.circular, x.T).T
    scale = np.sqrt(np.nan_to_num(best.curvature[:, 0]))
    order = np.argsort(f)
    order = order[status[order] <= Status.DIVERGED]
    level_until = np.searchsorted(f[order], f[order] + _SAME_HEIGHT + np.nan_to_num(best.noise[0], posinf=0), "right")
    claimed, leaders, counts = np.zeros(len(f), bool), [], []
    for position, leader in enumerate(order):
        if claimed[leader]:
            continue
        level = order[position : level_until[position]]
        level = level[~claimed[level]]
        # Points on one ridge, or along one runaway, are the same answer.
        spread_out = np.minimum(status[level], status[leader]) >= Status.SINGULAR
        same = level[spread_out | ((abs(x[level] - x[leader]) * scale).max(axis=1) < _SAME_PLACE) | (level == leader)]
        claimed[same] = True
        leaders.append(leader)
        counts.append(int(np.count_nonzero(same < starts)))
    params = fit._tree(x[leaders][..., None])
    return Maxima(-f[leaders], params, status[leaders], np.array(counts), starts - sum(counts), fit)
