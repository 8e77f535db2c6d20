"""Jobs that are too large are refused at once, and large ones hold no more than they need."""

import tracemalloc
from dataclasses import replace

import jax
import numpy as np
import pytest
from core_models import MEANS, Z, means, warned
from numpy.testing import assert_allclose

import jaxlik as jl
from jaxlik.engine import policy
from jaxlik.inference.profile import points
from jaxlik.problem import sizes

Y = np.array([1.0, 2.0])
MODEL = jl.Model(means, MEANS.init, simulate=lambda key, p, y: y + jax.random.normal(key, y.shape))
MANY = 10**10


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(Y)


def assert_refused_at_once(ask, fit, pattern):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=pattern):
            ask(fit)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("ask", "limit"),
    [
        (lambda fit: MODEL.fit(Y, starts=MANY), sizes.MAX_STARTS),
        (lambda fit: MODEL.fit(Y, starts={"a": range(MANY)}), sizes.MAX_STARTS),
        (lambda fit: fit.bootstrap(MANY, seed=0), sizes.MAX_DRAWS),
        (lambda fit: fit.confint(method="simulation", draws=MANY), sizes.MAX_DRAWS),
        (lambda fit: fit.test({"a": 0.0}, method="rstar", draws=10**400), sizes.MAX_DRAWS),
        (lambda fit: fit.upper_limit("a", method="simulation", draws=MANY), sizes.MAX_DRAWS),
        (lambda fit: fit.with_covariance("expected", draws=MANY), sizes.MAX_DRAWS),
        (lambda fit: fit.profile("a", range(MANY)), sizes.MAX_GRID_POINTS),
        (lambda fit: fit.profile("a", range(10**30)), sizes.MAX_GRID_POINTS),
        (lambda fit: fit.profile("a", np.broadcast_to(0.0, MANY), method="wald"), sizes.MAX_GRID_POINTS),
        (lambda fit: fit.surface("a", "b", range(10**6), range(10**6)), sizes.MAX_GRID_POINTS),
        (lambda fit: fit.surface("a", "b", range(10**6)), sizes.MAX_GRID_POINTS),
        (lambda fit: fit.contour("a", "b", points=MANY), sizes.MAX_CONTOUR_POINTS),
    ],
)
def test_a_count_beyond_its_limit_is_refused(fit, ask, limit):
    assert_refused_at_once(ask, fit, f"the limit is {limit:,}. Use ")


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: MODEL.fit_batch(np.tile(Y, (100, 1)), starts=10**5),
        lambda fit: fit.bootstrap(10**5, seed=0),
        lambda fit: fit.profile("a", range(10**5)),
        lambda fit: fit.profile("a", [range(10**5)] * len(fit)),
        lambda fit: fit.surface("a", "b", range(300), range(300)),
        lambda fit: fit.contour("a", "b", points=10**5),
        lambda fit: fit.profile("a", method="modified", draws=10**6),
        lambda fit: fit.confint(method="simulation", draws=10**8),
    ],
)
def test_a_job_that_memory_cannot_hold_is_refused(ask, monkeypatch):
    monkeypatch.setattr(sizes, "memory", lambda: 10**9)
    assert_refused_at_once(ask, MODEL.fit_batch(np.tile(Y, (100, 1))), "of this machine's memory, 0.5 GB. Use ")


def test_a_grid_searched_in_blocks_keeps_its_order_and_any_better_maximum(fit, monkeypatch):
    monkeypatch.setattr(policy, "CPU", replace(policy.CPU, block_numbers=1))
    monkeypatch.setattr(points, "_FEWEST_POINTS", 4)
    grid = np.random.default_rng(0).normal(size=11)
    assert_allclose(fit.profile("a", grid).statistic, (grid - 1) ** 2, atol=1e-9)
    surface = fit.surface("a", "b", grid, grid[:3])
    assert_allclose(surface.statistic, (grid[:, None] - 1) ** 2 + (grid[:3] - 2) ** 2, atol=1e-9)
    lesser = jl.fit(lambda p: -10 * (p["a"] ** 2 - 1) ** 2 + 2 * p["a"], {"a": -1.0})
    assert warned("better maximum", lesser.profile, "a", [-1.1, 1.0, -1, -0.9, -0.8]).fit.params["a"] > 1


def test_a_wald_region_is_for_the_target_as_it_was_profiled(fit):
    scale = [2.0]
    curve = fit.profile(lambda p: scale[0] * p["a"], method="wald")
    scale[0] = 5.0
    assert_allclose(curve.region(), [(2 - 2 * Z, 2 + 2 * Z)])
