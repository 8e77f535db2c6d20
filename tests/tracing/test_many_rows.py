"""Sums taken in blocks of rows, and the head start of a costly fit."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from jax.scipy.special import gammaln
from scipy import optimize

import jaxlik as jl
from jaxlik.engine import placement
from jaxlik.objective import likelihood
from jaxlik.tracing import rows
from jaxlik.tracing.rows import Rows, RowsMixed

N = 1003  # no whole number of blocks
RNG = np.random.default_rng(0)
X, Y, CODES = RNG.normal(size=(N, 3)), RNG.poisson(3.0, N).astype(float), RNG.integers(3, size=N)

APART = {
    "a custom derivative rule": lambda b: jnp.sum(Y * (X @ b) - jax.nn.softplus(X @ b)),
    "rules within rules": lambda b: jnp.sum(jl.stats.nbinom.logpmf(Y, mean=jnp.exp(X @ b), size=jnp.exp(b[0]))),
    "a total with terms of its own": lambda b: (jnp.sum(jnp.cos(X @ b)) / b[0] - N * b[1] ** 2) * jnp.exp(b[2]),
    "a dot product of rows": lambda b: (Y - X @ b) @ (Y - X @ b),
    "data that is mixed beforehand": lambda b: jnp.sum(jnp.sin(b[0] * jnp.cumsum(Y) / N + b[1] * (Y - jnp.mean(Y)))),
    "a look-up by code": lambda b: jnp.sum(Y * b[CODES] - jnp.exp(b[CODES]) - gammaln(Y + 1)),
    "a mixture": lambda b: jnp.sum(jax.nn.logsumexp(-((Y[:, None] - b) ** 2), axis=1)),
    "rows on the last axis": lambda b: jnp.sum(jnp.tanh(b[:, None] * X.T).prod(axis=0)),
}
MIXED = {
    "a running sum": lambda b: jnp.sum(jnp.cumsum(X @ b) ** 2),
    "a lag": lambda b: jnp.sum(jnp.roll(X @ b, 1) * (X @ b)),
    "a reversal": lambda b: jnp.sum((X @ b)[::-1] * Y),
    "a normalising sum": lambda b: jnp.sum(Y * jax.nn.log_softmax(X @ b)),
    "a function of a sum": lambda b: jnp.log(jnp.sum(jnp.exp(X @ b))),
    "a product of sums": lambda b: jnp.sum(X @ b) * jnp.sum(jnp.exp(X @ b)),
    "a look-up by row": lambda b: jnp.sum((X @ b)[CODES] ** 2),
    "a reshape across rows": lambda b: jnp.sum((X * b).reshape(3, N)[0] ** 2),
    "a scan": lambda b: jax.lax.scan(lambda total, row: (0.5 * total + row, None), 0.0, X @ b)[0],
    "the largest row": lambda b: jnp.max(X @ b),
}


def derivatives(function, b):
    return function(b), jax.grad(function)(b), jax.hessian(function)(b)


def in_blocks(function, b, share):
    cut = Rows(lambda pieces: function(pieces[0]), [b])
    return cut.mean(lambda block: derivatives(lambda b: block([b]), b), 7, share)


@pytest.mark.parametrize("name", APART)
def test_shares_of_blocks_add_up_to_the_whole(name):
    with jax.enable_x64(True):
        b, part = jnp.array([0.3, -0.2, 0.5]), jax.jit(lambda b, share: in_blocks(APART[name], b, share))
        parts = [part(b, np.array([first, 3])) for first in range(3)]
        for whole, *shares in zip(jax.jit(lambda b: derivatives(APART[name], b))(b), *parts):
            np.testing.assert_allclose(sum(shares), whole, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("name", MIXED)
def test_what_mixes_rows_is_not_cut_up(name):
    with jax.enable_x64(True), pytest.raises(RowsMixed):
        jax.eval_shape(lambda b: in_blocks(MIXED[name], b, (0, 1)), jnp.zeros(3))


def logit(params, data):
    eta = data["X"] @ params["beta"]
    return data["y"] * eta - jax.nn.softplus(eta)


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200_001, 24))
    return {"X": X, "y": 1.0 * (rng.logistic(size=len(X)) < X @ np.linspace(-0.3, 0.3, 24))}


@pytest.mark.parametrize("workers", [1, 3])
def test_a_large_regression_is_statsmodels_in_few_hessians(large, workers, monkeypatch):
    monkeypatch.setattr(placement, "workers", lambda: workers)
    fit, expected = jl.fit(logit, {"beta": np.zeros(24)}, large), sm.Logit(large["y"], large["X"]).fit(disp=False)
    assert fit.status == jl.Status.OK and fit.evaluations <= 3
    np.testing.assert_allclose(fit.params["beta"], expected.params, atol=1e-10)
    np.testing.assert_allclose(fit.stderr["beta"], expected.bse, rtol=1e-8)
    assert fit.loglik == pytest.approx(expected.llf, abs=1e-7)


def test_a_column_that_few_rows_use(large):
    X, y = large["X"].copy(), large["y"].copy()
    X[:, 0] = 0.0
    X[-6:, 0], y[-6:] = 1.0, [0, 1, 0, 1, 1, 0]
    fit, expected = jl.fit(logit, {"beta": np.zeros(24)}, {"X": X, "y": y}), sm.Logit(y, X).fit(disp=False)
    assert fit.status == jl.Status.OK
    np.testing.assert_allclose(fit.params["beta"], expected.params, atol=1e-8)

    y[-6:] = 1
    with pytest.warns(jl.FitWarning, match=r"beta\[0\]"):
        assert jl.fit(logit, {"beta": np.zeros(24)}, {"X": X, "y": y}).status == jl.Status.DIVERGED


def test_many_bounds_are_met_at_once_in_the_fit_and_at_the_ends():
    """Non-negative least squares, whose profile is another such problem."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 60)) + 0.5 * rng.normal(size=(300, 1))
    y = X @ np.where(np.arange(60) % 2, 0.0, 0.1) + rng.normal(size=300)
    fit = jl.fit(lambda p: -0.5 * (y - X @ p["b"]) ** 2, {"b": np.full(60, 0.5)}, bounds={"b": (0, None)})
    best, residual = optimize.nnls(X, y)
    np.testing.assert_allclose(fit.params["b"], best, atol=1e-9)
    assert fit.evaluations <= 10

    chosen = [*np.flatnonzero(best == 0)[:3], *np.flatnonzero(best > 0)[:3]]
    for column, interval in zip(chosen, fit.confint([f"b[{j}]" for j in chosen]).values()):
        for end, status in (interval.lower, interval.lower_status), (interval.upper, interval.upper_status):
            W = optimize.nnls(np.delete(X, column, axis=1), y - end * X[:, column])[1] ** 2 - residual**2
            assert pytest.approx(3.841459, abs=1e-5) == W if status == jl.End.FOUND else (end == 0 and W < 3.84)


def test_a_long_scan_that_carries_its_total_has_no_rows_to_cut_up():
    y = np.random.default_rng(3).normal(size=200_000)
    fit = jl.fit(lambda mu, y: jax.lax.scan(lambda total, one: (total - (one - mu) ** 2, None), 0.0, y)[0], 1.0, y)
    assert fit.params == pytest.approx(y.mean(), abs=1e-9)


def test_a_slice_that_only_looks_like_the_rows():
    with jax.enable_x64(True):
        square, b = RNG.normal(size=(N + 1, N)), jnp.array([0.3, -0.2, 0.5])

        def function(b):
            return jnp.sum((jnp.asarray(square)[:N, 0] - X @ b) ** 2)

        for whole, cut in zip(derivatives(function, b), in_blocks(function, b, (0, 1))):
            np.testing.assert_allclose(cut, whole, rtol=1e-11, atol=1e-9)


def test_blocks_that_change_the_model_are_found_out_and_dropped(monkeypatch):
    monkeypatch.setattr(likelihood, "_BLOCK_NUMBERS", 2**11)
    monkeypatch.setattr(rows, "_APART", rows._APART | {"cumsum"})
    fit = jl.fit(lambda b: -((Y - jnp.cumsum(X * b[0] + b[1], axis=0).sum(axis=1)) ** 2), np.zeros(2))
    design = np.c_[X.cumsum(axis=0).sum(axis=1), 3 * np.arange(1, N + 1)]
    assert fit._problem.objective.blocks > 1
    assert fit.params == pytest.approx(np.linalg.lstsq(design, Y)[0])


def test_the_order_of_the_rows_does_not_choose_the_hill(large):
    """Most rows, and so the slope at the start, favour the upper hill, in whatever order they come."""
    where = np.where(np.arange(len(large["y"])) % 20_000 < 8_500, -2.5, 2.5) + large["X"][:, 0]

    def logpdf(p, d):
        return jnp.log(0.5 * jnp.exp(-0.5 * (d["x"] - p["mu"]) ** 2) + 0.02) + logit(p, d)

    model = jl.Model(logpdf, {"mu": 0.0, "beta": np.zeros(24)})
    for x in where, np.sort(where), where[::-1]:
        assert model.fit({**large, "x": x}).params["mu"] == pytest.approx(2.5, abs=0.05)
