"""The outermost crossing of a statistic, with no model."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better
from jaxlik.inference.methods.crossing import Path, Reading, find_crossing
from jaxlik.inference.methods.outermost import outermost

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("n", "b", "level"), [(3, 0, 0.9), (0, 3, 0.9), (0, 5, 0.9), (1, 9, 0.9), (0, 2, 0.95), (0, 9, 0.95), (2, 15, 0.99)]
)
def test_the_outermost_crossing_of_an_exact_sawtooth(n, b, level):
    """The p-value of a count n on a background b, with the ordering of Feldman and Cousins."""
    counts, root = np.arange(80)[:, None], stats.norm.isf((1 - level) / 2)

    def pvalue(s):
        ratio = stats.poisson.logpmf(counts, s + b) - stats.poisson.logpmf(counts, np.maximum(counts, b))
        return (stats.poisson.pmf(counts, s + b) * (ratio <= ratio[n])).sum(axis=0)

    def measure(_, __, s):
        return Reading(stats.norm.isf(pvalue(s) / 2) - root, none)

    lanes, none = Lanes(SimpleNamespace(traced=False), np.arange(1)), Better(np.zeros((1, 1)), np.full(1, np.inf))
    path = Path(*(np.full(1, value, float) for value in (max(n - b, 0), 1, np.inf, 0.3, -root, 1e-4)))
    with np.errstate(all="ignore"):
        found = outermost(lanes, measure, (), path, find_crossing(lanes, measure, (), path, none), path.origin, root)[0]
    grid = np.arange(0.005, 9, 0.005)
    assert found.value[0] == pytest.approx(grid[pvalue(grid) > 1 - level][-1], abs=0.006)
