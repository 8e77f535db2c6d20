"""The root-finder and its rule for an open end, on closed forms."""

import numpy as np
import pytest
from numpy import inf, nan

from jaxlik import End
from jaxlik.searches import root

pytestmark = pytest.mark.quick

# z(u) for u > 0, the bound, and the answer.
CASES = {
    "smooth": (lambda u: u**3 - 2, inf, 2 ** (1 / 3), End.FOUND),
    "far": (lambda u: np.log1p(u) - 12, inf, np.expm1(12), End.FOUND),
    "near": (lambda u: 1e6 * u - 1, inf, 1e-6, End.FOUND),
    "back from a limit": (lambda u: np.exp(u - 40) - 1, inf, 40, End.FOUND),
    "jump": (lambda u: np.where(u < 2.7, -1.0, 1.0), inf, 2.7, End.FOUND),
    "infinite beyond": (lambda u: np.where(u < 0.6, u - 0.5, inf), inf, 0.5, End.FOUND),
    "fails beyond": (lambda u: np.where(u < 0.6, u - 0.5, nan), inf, 0.5, End.FOUND),
    "fails first": (lambda u: np.where(u < 0.4, u - 0.5, nan), inf, nan, End.FAILED),
    "levels off": (lambda u: -0.5 - 1 / (1 + u), inf, inf, End.OPEN),
    "levels off just short": (lambda u: -0.003 - 1 / (1 + u), inf, inf, End.OPEN),
    "levels off just past": (lambda u: 0.003 - 1 / (1 + u), inf, 1 / 0.003 - 1, End.FOUND),
    "a shelf": (lambda u: -1 + np.maximum(1 - 1 / (1 + u**2), 0) / 2 + (u / 1e5) ** 2, inf, 1e5 * 0.5**0.5, End.FOUND),
    "levels off, then overflows": (lambda u: np.where(u < 700, -0.5 - np.exp(-u), nan), inf, inf, End.OPEN),
    "still rising where it fails": (lambda u: np.where(u < 700, np.log1p(u) / 10 - 1, nan), inf, nan, End.FAILED),
    "level up to a near edge": (lambda u: np.where(u < 2.5, -1.0, nan), inf, nan, End.FAILED),
    "bound": (lambda u: u - 5, 3.0, 3.0, End.AT_BOUND),
    "not finite on the bound": (lambda u: np.where(u < 3, u - 5, nan), 3.0, 3.0, End.AT_BOUND),
    "infinite on the bound": (lambda u: np.where(u < 3, u - 5, inf), 3.0, 3.0, End.AT_BOUND),
    "level up to a jump on the bound": (lambda u: np.where(u < 3, -1.0, 4.0), 3.0, 3.0, End.AT_BOUND),
    "just inside the bound": (lambda u: -np.log(1 - u / 3) - 13, 3.0, 3 - 3 * np.exp(-13), End.FOUND),
}


@np.errstate(all="ignore")
def solve(z, origin, bound, step, slopes):
    path = root.Path(*(np.full(1, value, float) for value in (origin, bound, step, z(np.float64(origin)))))
    state = root.start(path)
    while not state.done[0]:
        u = state.trial
        slope = (z(u * (1 + 1e-8)) - z(u * (1 - 1e-8))) / (2e-8 * u) if slopes else nan * u
        state = root.step(path, state, root.Value(u, z(u), slope), 0 * u, 1e-9)
    status = End(state.status[0])
    return {End.FOUND: state.root[0], End.FAILED: nan}.get(status, bound), status, state.readings[0]


@pytest.mark.parametrize("slopes", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_first_zero_or_why_there_is_none(case, slopes):
    z, bound, value, status = CASES[case]
    assert solve(z, 0, bound, 1, slopes)[:2] == (pytest.approx(value, rel=1e-6, nan_ok=True), status)


def test_a_zero_far_nearer_to_0_than_to_the_origin_keeps_its_digits():
    found, status, _ = solve(lambda u: np.where(u < 0, -np.log(-u) - 30, inf), -1e9, inf, 1e8, slopes=True)
    assert (found, status) == (pytest.approx(-np.exp(-30), rel=1e-7), End.FOUND)


def test_slopes_give_newtons_convergence():
    assert solve(lambda u: np.expm1(u) - 2, 0, inf, 1, slopes=True)[2] <= 5
