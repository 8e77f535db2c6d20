"""The root-finder behind the intervals of every method but the plain profile, with no model."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from jaxlik import End
from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better
from jaxlik.inference.methods.crossing import Path, Reading, find_crossing
from jaxlik.inference.methods.outermost import outermost

CASES = {
    "smooth": (lambda u: u**3 - 2, np.inf, 2 ** (1 / 3), End.FOUND),
    "far": (lambda u: np.log1p(u) - 12, np.inf, np.expm1(12), End.FOUND),
    "near": (lambda u: 1e6 * u - 1, np.inf, 1e-6, End.FOUND),
    "jump": (lambda u: np.where(u < 2.7, -1.0, 1.0), np.inf, 2.7, End.FOUND),
    "infinite beyond": (lambda u: np.where(u < 0.6, u - 0.5, np.inf), np.inf, 0.5, End.FOUND),
    "fails beyond": (lambda u: np.where(u < 0.6, u - 0.5, np.nan), np.inf, 0.5, End.FOUND),
    "fails first": (lambda u: np.where(u < 0.4, u - 0.5, np.nan), np.inf, np.nan, End.FAILED),
    "levels off": (lambda u: -0.5 - 1 / (1 + u), np.inf, np.inf, End.OPEN),
    "bound": (lambda u: u - 5, 3.0, 3.0, End.AT_BOUND),
    "not finite on the bound": (lambda u: np.where(u < 3, u - 5, np.nan), 3.0, 3.0, End.AT_BOUND),
    "just inside the bound": (lambda u: -np.log(1 - u / 3) - 13, 3.0, 3 - 3 * np.exp(-13), End.FOUND),
}


@pytest.mark.parametrize("side", [-1.0, 1.0])
@pytest.mark.parametrize("case", CASES)
def test_crossing(case, side):
    z, room, distance, status = CASES[case]
    lanes, none = Lanes(SimpleNamespace(traced=False), np.arange(1)), Better(np.zeros((1, 1)), np.full(1, np.inf))
    path = Path(*(np.full(1, value) for value in (0.0, side, side * room, 1.0, z(np.float64(0)))))
    with np.errstate(all="ignore"):
        found = find_crossing(lanes, lambda _, __, t: Reading(z(abs(t)), none), (), path, none)
    assert (found.value[0], found.status[0]) == (pytest.approx(side * distance, rel=1e-7, nan_ok=True), status)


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
