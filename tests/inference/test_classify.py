"""Each kind of point at which a search can stop with little curvature, against closed forms and SciPy."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from core_models import warned
from jax.scipy.special import gammaln
from jax.scipy.stats import norm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jaxlik as jl
from jaxlik.inference.fit.classify import status_of
from jaxlik.searches.maximise import Stop

pytestmark = pytest.mark.filterwarnings("error::jaxlik.FitWarning")
POSITIVE = 0, None


def quietly(call, *args, **options):
    with warnings.catch_warnings(action="ignore"):
        return call(*args, **options)


def test_the_gravest_status_wins():
    stop = np.array([Stop.REGULAR, *[Stop.SUSPECT] * 3, Stop.UNBOUNDED, Stop.GAVE_UP, Stop.INVALID])
    side, flat, recession = (np.arange(7)[None] >= first for first in (1, 2, 3))
    assert status_of(stop, side, flat, recession).tolist() == [0, 1, 2, 3, 3, 4, 5]


def test_an_inflection_is_passed():
    """The skew-normal's profile is cubic at a slant of 0, which a search nears as slowly as it does infinity."""

    def logpdf(p, x):
        return norm.logpdf(x, p[0], p[1]) + norm.logcdf(p[2] * (x - p[0]) / p[1]) + np.log(2)

    scores = stats.norm.ppf(np.linspace(0.03, 0.97, 30))
    data = 11 + scores - np.geomspace(0.002, 0.05, 12)[:, None] * scores**2
    fit = jl.fit_batch(logpdf, [10.0, 2.0, 1.0], data, bounds={"[1]": POSITIVE})
    assert (fit.status == jl.Status.OK).all() and (fit.params[:, 2] < 0).all()
    for x, loglik in zip(data[::4], fit.loglik[::4]):
        best = stats.skewnorm.fit(x, -0.7, loc=11.5, scale=1.1)
        assert loglik == pytest.approx(stats.skewnorm.logpdf(x, *best).sum(), abs=1e-6)


def test_a_far_bound_ends_a_recession():
    """Whether it bounds the coordinate that is probed, or one that grows with it."""
    dose = np.arange(1.0, 7)

    def logpdf(p):
        return -50 * (0.4 * dose + 0.01 * dose**2 - p[0] * dose / (p[1] + dose)) ** 2

    assert warned("no maximum", jl.fit, logpdf, [5.0, 5.0]).status is jl.Status.DIVERGED
    for index in 0, 1:
        fit = jl.fit(logpdf, [5.0, 5.0], bounds={f"[{index}]": (0, 1e7)})
        assert fit.status is jl.Status.AT_BOUND and fit.params[index] == 1e7


def test_a_saturated_parameter_ends_on_its_bound():
    fit = jl.fit(lambda p: -jnp.logaddexp(0, -p), 0.0, bounds={"": (-60, 60)})
    assert fit.status is jl.Status.AT_BOUND and fit.params == 60


def test_a_supremum_on_a_bound_where_the_density_is_nan():
    """An ex-Gaussian's limits are a shifted exponential, and a normal."""

    def logpdf(p, x):
        z, ratio = (x - p[0]) / p[1], p[1] / p[2]
        return -jnp.log(p[2]) + ratio**2 / 2 - z * ratio + norm.logcdf(z - ratio)

    quantiles = np.linspace(0.02, 0.98, 25)
    sharp, blunt = stats.gamma.ppf(quantiles, 0.8, 0.38, 0.12), stats.skewnorm.ppf(quantiles, -1, 0.5, 0.07)
    fit = jl.fit_batch(logpdf, [0.4, 0.05, 0.1], np.stack([sharp, blunt]), bounds={"[1]": POSITIVE, "[2]": POSITIVE})
    assert fit.status[0] == jl.Status.AT_BOUND and fit.params[0, 1] == 0
    # The way to the normal is so flat that rounding in the derivatives can stop a search just short of it.
    assert fit.converged[1] and fit.params[1, 2] < 1e-3
    limits = [model.logpdf(x, *model.fit(x)).sum() for model, x in ((stats.expon, sharp), (stats.norm, blunt))]
    assert_allclose(fit.loglik, limits, atol=1e-3)


def test_a_bound_lets_go_somewhere_along_a_level_parameter():
    """The search starts in a dip, where the height falls to 0. Only the first spectrum has a peak elsewhere."""
    channels = np.arange(30.0)

    def shape(centre, xp=np):
        return xp.exp(-0.5 * (channels - centre) ** 2)

    def logpdf(p, y):
        return -0.5 * (y - p["height"] * shape(p["centre"], jnp)) ** 2

    model = jl.Model(logpdf, {"height": 1.0, "centre": 8.0}, bounds={"height": POSITIVE, "centre": (0, 29)})
    data = np.stack([3 * shape(22.3) - shape(8), -shape(8) - 0.1])
    fit = warned("1 OK, 1 SINGULAR", model.fit_batch, data)
    assert_allclose([fit.params["height"], fit.params["centre"][:1].repeat(2)], [[3, 0], [22.3, 22.3]], atol=1e-6)


def test_a_ridge_with_one_end_is_not_a_recession():
    """A threshold anywhere below the data gives a straight line, as does a ceiling anywhere above."""
    x = np.arange(1.0, 9)
    y = x + 0.05 * (x - 4) ** 2 * np.array([[-1], [1]])
    kinds = np.array([[1.0], [0.0]])

    def logpdf(p, data):
        bent = jnp.where(data[1] == 1, jnp.maximum(x - p[2], 0), jnp.minimum(x, p[2]))
        return -0.5 * (data[0] - p[0] - p[1] * bent) ** 2

    starts = np.array([[0, 1, 0.7], [0, 1, 8.5]])
    fit = warned("2 SINGULAR", jl.Model(logpdf, np.ones(3)).fit_batch, (y, kinds), init=starts)
    assert_allclose(-2 * fit.loglik, np.polyfit(x, y.T, 1, full=True)[1])
    smooth = warned("not unique", jl.fit, lambda p: -0.5 * (jnp.exp(p).sum() - 2) ** 2, [0.3, 0.0])
    assert smooth.status is jl.Status.SINGULAR


def test_a_ridge_that_is_reached_slowly_is_not_a_recession():
    """Across each the likelihood is quartic or flatter, so Newton's steps shrink only linearly."""

    def logpdf(p, which):
        a, b, c = p
        costs = (a + b) ** 4 + c**2, (a - b + c) ** 6 + (c - 1) ** 2, (a + b - 2) ** 2 + (jnp.hypot(1, a) * c) ** 4
        return -jnp.stack(costs) @ which

    starts = 2 * np.random.default_rng(0).normal(size=(12, 3))
    fit = warned("12 SINGULAR", jl.Model(logpdf, np.ones(3)).fit_batch, np.tile(np.eye(3), (4, 1)), init=starts)
    assert_allclose(fit.loglik, 0, atol=1e-4)


def test_a_curved_way_to_infinity_is_followed():
    """As a logistic curve steepens into a step, its midpoint closes in on the one dose with a partial response."""
    dose = np.arange(-3.0, 4)
    data = np.tile([0.05, 0.0, 0.02, -0.1, 0.3, 1.08, 0.95], (4, 1))
    data[:, 4] = 0.1, 0.3, 0.7, 0.9

    def logpdf(p, y):
        return -50 * (y - jax.nn.sigmoid(p["steepness"] * (dose - p["middle"]))) ** 2

    fit = warned("4 DIVERGED", jl.fit_batch, logpdf, {"middle": 0.0, "steepness": 1.0}, data)
    assert_allclose(fit.loglik, -50 * (np.delete(data - (dose > 1), 4, axis=1) ** 2).sum(axis=1), atol=1e-4)
    assert "steepness → +∞" in fit.message and "middle →" not in fit.message


def test_a_stop_at_the_edge_of_the_support_is_not_a_maximum():
    """An extreme-value likelihood rises all the way to a shape of −1, and is unbounded beyond."""

    def logpdf(p, x):
        t = 1 + p[2] * (x - p[0]) / p[1]
        return -jnp.log(p[1]) - (1 + 1 / p[2]) * jnp.log(t) - t ** (-1 / p[2])

    data = 12 - 2 * stats.gamma.ppf(np.linspace(0.04, 0.96, 15), np.linspace(0.6, 1, 6)[:, None])
    fit = quietly(jl.fit_batch, logpdf, [10.0, 3.0, 0.1], data, bounds={"[1]": POSITIVE})
    assert ((fit.status == jl.Status.NOT_CONVERGED) | (fit.loglik == np.inf)).all()


def test_rounding_error_is_not_taken_for_a_maximum():
    """Under-dispersed counts, from starts ever nearer the Poisson limit, where the terms cancel."""

    def logpdf(p, y):
        mean, size = p[0], jnp.exp(p[1])
        choose = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return choose + size * jnp.log(size / (size + mean)) + y * jnp.log(mean / (size + mean))

    y = 1.0 * np.random.default_rng(0).binomial(40, 0.5, 40)
    starts = np.column_stack([np.full(40, 15.0), np.linspace(1, 40, 40)])
    fit = quietly(jl.Model(logpdf, [10.0, 0.0], bounds={"[0]": POSITIVE}).fit_batch, np.tile(y, (40, 1)), init=starts)
    assert (fit.status[:8] == jl.Status.DIVERGED).all()
    # The quick search alone gives `OK`, and does not measure rounding.
    checked = np.isin(fit.status, [jl.Status.SINGULAR, jl.Status.DIVERGED])
    assert_allclose(fit.loglik[checked], stats.poisson.logpmf(y, y.mean()).sum(), atol=1)


def test_a_huge_parameter_is_not_an_unbounded_likelihood():
    """A peak leaves the window to fit the first channel alone, and its height grows as exp(centre²)."""
    channels = np.arange(10.0)

    def logpdf(p):
        return -0.5 * (np.where(channels == 0, 3, -0.3) - p[0] * jnp.exp(-0.5 * ((channels - p[1]) / 3) ** 2)) ** 2

    assert quietly(jl.fit, logpdf, [1e55, -47.5]).loglik < 0


def test_an_oblique_kink_is_not_taken_for_a_maximum():
    fit = quietly(jl.fit, lambda p: -abs(p[0] - p[1]) - 0.01 * (p.sum() - 10) ** 2, [0.0, 1.0])
    assert fit.status is jl.Status.NOT_CONVERGED or fit.loglik == pytest.approx(0, abs=1e-6)


def test_a_trace_classifies_as_a_batch_does():
    """Counts that give a maximum, a recession, and a bound that lets go."""

    def logpdf(p, k):
        rate = jnp.exp(p[0]) + p[1] * jnp.exp(-0.5 * (jnp.arange(8) - p[2]) ** 2) * jnp.exp(p[0])
        return k * jnp.log(rate) - rate

    model = jl.Model(logpdf, [1.0, 1.0, 1.0], bounds={"[1]": POSITIVE, "[2]": (0, 7)})
    data = np.array([[5, 9, 6, 3, 3, 3, 3, 3], [0] * 8, [2, 0, 2, 5, 7, 12, 7, 5.0]])
    batch = quietly(model.fit_batch, data)
    with jax.enable_x64(True):
        status, loglik = jax.jit(lambda k: (lambda fit: (fit.status, fit.loglik))(model.fit_batch(k)))(data)
    assert status.tolist() == batch.status.tolist() == [jl.Status.OK, jl.Status.DIVERGED, jl.Status.OK]
    assert_allclose(loglik, batch.loglik, atol=1e-5)

    def cost(p):
        rate = np.exp(p[0]) * (1 + p[1] * np.exp(-0.5 * (np.arange(8) - p[2]) ** 2))
        return (rate - special.xlogy(data[2], rate)).sum()

    assert batch.loglik[2] == pytest.approx(-optimize.minimize(cost, [1, 2, 5]).fun)


@pytest.mark.quick
def test_a_start_far_along_a_recession():
    with pytest.warns(jl.FitWarning, match="DIVERGED"):
        fit = jl.fit(lambda p, k: k * p - jnp.exp(p), [-340.0, 0.0], np.array([0, 5]))
    assert fit.loglik == pytest.approx(5 * np.log(5) - 5)
