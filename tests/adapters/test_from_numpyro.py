"""`from_numpyro` against statsmodels and closed forms."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from numpyro import handlers, plate, sample
from numpyro.contrib.control_flow import cond, scan
from scipy import stats

import jaxlik as jl

rng = np.random.default_rng(0)
X = np.column_stack([np.ones(80), rng.normal(size=(80, 2))])
COUNTS = rng.poisson(np.exp(X @ [1.0, 0.5, -0.3]), size=(3, 80))
Y = rng.normal(3.0, 2.0, size=12)


def regression(X, y=None):
    beta = sample("beta", dist.Normal(0, 0.1).expand([X.shape[1]]).to_event(1))
    numpyro.deterministic("ratio", jnp.exp(beta[1]))
    with plate("rows", len(X)):
        sample("y", dist.Poisson(jnp.exp(X @ beta)), obs=y)


def normal(y):
    sample("y", dist.Normal(sample("mu", dist.Normal(1, 0.5)), sample("sigma", dist.HalfCauchy(1))), obs=y)


def location(observe):
    """A model of one parameter, `mu`, from the part that observes."""
    return jl.from_numpyro(lambda **data: observe(sample("mu", dist.Normal(0, 1)), **data))


def simulated(model, params, data):
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jax.jit(model.simulate)(jax.random.key(0), params, data))


@pytest.fixture(scope="module")
def model():
    return jl.from_numpyro(regression, names={"beta": ["one", "a", "b"]})


@pytest.fixture(scope="module")
def fit(model):
    return model.fit({"X": X, "y": COUNTS[0]})


def test_poisson_regression_is_statsmodels(fit):
    reference = sm.Poisson(COUNTS[0], X).fit(disp=False)
    assert fit.labels == ["beta[one]", "beta[a]", "beta[b]"]
    np.testing.assert_allclose(fit.params["beta"], reference.params, rtol=1e-7)
    np.testing.assert_allclose(fit.stderr["beta"], reference.bse, rtol=1e-7)
    np.testing.assert_allclose([fit.loglik, fit.bic], [reference.llf, reference.bic], rtol=1e-10)


def test_a_batch_and_its_profile_are_statsmodels(model):
    batch = model.fit_batch({"X": X, "y": COUNTS}, in_axes={"X": None, "y": 0})
    at_zero = batch.profile("beta[b]", [0.0]).loglik[:, 0]
    for row, y in enumerate(COUNTS):
        np.testing.assert_allclose(batch.params["beta"][row], sm.Poisson(y, X).fit(disp=False).params, rtol=1e-6)
        assert at_zero[row] == pytest.approx(sm.Poisson(y, X[:, :2]).fit(disp=False).llf)


def test_a_deterministic_site_is_a_target(model, fit):
    slope = fit.confint("beta[a]")["beta[a]"]
    ratio = fit.confint({"ratio": model.deterministic("ratio", {"X": X, "y": COUNTS[0]})})["ratio"]
    np.testing.assert_allclose([ratio.lower, ratio.upper], np.exp([slope.lower, slope.upper]), rtol=1e-5)
    with pytest.raises(ValueError, match=r"no deterministic site 'odds'.*ratio"):
        fit.profile(model.deterministic("odds", {"X": X, "y": COUNTS[0]}))


def test_the_bootstrap_spread_is_the_standard_error(fit):
    np.testing.assert_allclose(fit.bootstrap(400, seed=0).params["beta"].std(axis=0), fit.stderr["beta"], rtol=0.15)


def test_priors_are_left_out_and_a_tables_spare_columns_are_ignored():
    fit = jl.from_numpyro(normal).fit(pd.DataFrame({"y": Y, "note": "text"}))
    assert fit.params == pytest.approx({"mu": Y.mean(), "sigma": Y.std()})


def test_priors_when_asked_for_have_no_jacobian():
    def rate(y):
        sample("y", dist.Poisson(sample("rate", dist.Gamma(3.0, 2.0))), obs=y)

    mode = (COUNTS[0].sum() + 3 - 1) / (80 + 2)
    assert jl.from_numpyro(rate, priors=True).fit({"y": COUNTS[0]}).params["rate"] == pytest.approx(mode)


def test_only_the_priors_named_are_added():
    with jax.enable_x64(True):
        terms = jl.from_numpyro(normal, priors=["mu"]).logpdf({"mu": 2.0, "sigma": 3.0}, {"y": Y})
    np.testing.assert_allclose(terms, [*stats.norm.logpdf(Y, 2, 3), stats.norm.logpdf(2, 1, 0.5)])


def test_supports_are_bounds_and_param_sites_are_parameters():
    def boxed(y):
        mu = sample("mu", dist.Uniform(jnp.zeros(2) - 1, jnp.array([1.0, 5.0]) * 2))
        sigma = numpyro.param("sigma", 1.0, constraint=dist.constraints.less_than(1.5))
        sample("y", dist.Normal(mu, sigma), obs=y[:, None])

    fit = jl.from_numpyro(boxed).fit({"y": Y})
    assert fit.status == jl.Status.AT_BOUND
    np.testing.assert_allclose([*fit.params["mu"], fit.params["sigma"]], [2.0, Y.mean(), 1.5])
    assert jl.from_numpyro(boxed, bounds={"mu": (0, 9)}).fit({"y": Y}).params["mu"] == pytest.approx(Y.mean())


def test_a_support_that_depends_on_the_data_is_never_stale():
    def below_maximum(y):
        sample("y", dist.Normal(sample("mu", dist.Uniform(y.min(), y.max())), 1), obs=y)

    model = jl.from_numpyro(below_maximum)
    for shift in (0, 100):
        assert model.fit({"y": Y + shift}).params["mu"] == pytest.approx(Y.mean() + shift)


def test_a_support_that_depends_on_a_parameter_is_respected():
    def nested(a, b):
        high = sample("high", dist.HalfNormal(5))
        sample("a", dist.Normal(high, 1), obs=a)
        sample("b", dist.Normal(sample("low", dist.Uniform(0, high)), 1), obs=b)

    model = jl.from_numpyro(nested)
    assert model.fit({"a": 9.0, "b": 7.0}).params == pytest.approx({"high": 9.0, "low": 7.0})
    on_the_constant_side = model.fit({"a": 9.0, "b": -1.0})
    assert (on_the_constant_side.status, on_the_constant_side.params["low"]) == (jl.Status.AT_BOUND, 0)
    with pytest.warns(jl.FitWarning):
        crossed = model.fit({"a": 2.0, "b": 4.0})
    assert crossed.status == jl.Status.NOT_CONVERGED
    assert crossed.params["low"] <= crossed.params["high"]


def test_a_simplex_with_integer_observations():
    def cells(y):
        sample("y", dist.Categorical(sample("p", dist.Dirichlet(jnp.ones(3)))), obs=y)

    fit = jl.from_numpyro(cells).fit({"y": np.repeat([0, 1, 2], [2, 3, 5])})
    np.testing.assert_allclose(fit.params["p"], [0.2, 0.3, 0.5])


def test_a_cholesky_factor_of_a_correlation_matrix():
    def correlated(y):
        factor = sample("sd", dist.LogNormal(0, 10).expand([3]))[:, None] * sample("L", dist.LKJCholesky(3))
        sample("y", dist.MultivariateNormal(scale_tril=factor), obs=y)

    y = np.random.default_rng(1).normal(size=(30, 3)).cumsum(axis=1)
    fit = jl.from_numpyro(correlated).fit({"y": y})
    factor = fit.params["sd"][:, None] * fit.params["L"]
    assert (fit.status, fit.free_parameters, fit.observations) == (jl.Status.OK, 6, 30)
    np.testing.assert_allclose(factor @ factor.T, y.T @ y / 30, rtol=1e-6)


@pytest.mark.parametrize(
    ("prior", "y", "nearest"),
    [
        (lambda: dist.ZeroSumNormal(1.0, (3,)), [1.0, 2.0, 6.0], [-2, -1, 3]),
        (lambda: dist.ImproperUniform(dist.constraints.positive_ordered_vector, (), (3,)), [-1.0, 5, 3], [0, 4, 4]),
    ],
)
def test_other_structured_supports_give_the_nearest_point(prior, y, nearest):
    fit = jl.from_numpyro(lambda y: sample("y", dist.Normal(sample("v", prior()), 1), obs=y)).fit({"y": y})
    np.testing.assert_allclose(fit.params["v"], nearest, atol=1e-7)


@pytest.mark.parametrize(
    ("trials", "distribution"),
    [
        (1, lambda logit: dist.Bernoulli(logits=logit)),
        (5, lambda logit: dist.Binomial(5, logits=logit).expand([4]).mask(np.ones(4, bool))),
        (5, lambda logit: dist.ZeroInflatedDistribution(dist.Binomial(5, logits=logit), gate=0.0)),
    ],
)
def test_the_score_is_right_at_a_logit_of_zero(trials, distribution):
    model, y = location(lambda mu, y: sample("y", distribution(mu), obs=y)), np.array([1.0, 0, 1, 1])
    with jax.enable_x64(True):
        score = jax.jit(jax.grad(lambda mu: model.logpdf({"mu": mu}, {"y": y}).sum()))(0.0)
    assert float(score) == pytest.approx(3 - 4 * trials / 2)


def test_starts_are_the_middles_of_the_priors():
    def priors():
        sample("peak", dist.Cauchy(125, 1))
        sample("vague", dist.LogNormal(0, 10))
        sample("heavy", dist.HalfCauchy(5))
        sample("flat", dist.ImproperUniform(dist.constraints.real, (), ()))

    assert jl.from_numpyro(priors).init(None) == {"peak": 125, "vague": 1, "heavy": 1, "flat": 0}


def test_sites_in_one_plate_add_and_other_sites_follow_one_another():
    def paired(mu, a, b):
        with plate("rows", len(a)):
            separate(mu, a, b)

    def separate(mu, a, b):
        sample("a", dist.Normal(mu, 1), obs=a)
        with handlers.scale(scale=3.0):
            sample("b", dist.Normal(mu, 1), obs=b)

    data = {"a": Y[:6], "b": Y[6:]}
    a, b = stats.norm.logpdf(Y[:6], 1), 3 * stats.norm.logpdf(Y[6:], 1)
    with jax.enable_x64(True):
        np.testing.assert_allclose(location(paired).logpdf({"mu": 1.0}, data), a + b)
        np.testing.assert_allclose(location(separate).logpdf({"mu": 1.0}, data), [*a, *b])


def test_censoring_by_mask_and_factor():
    def survival(time, died):
        rate = sample("rate", dist.Exponential(1))
        sample("time", dist.Exponential(rate).mask(died), obs=time)
        numpyro.factor("alive", jnp.where(died, 0, -rate * time))

    data = {"time": abs(Y), "died": np.arange(12) < 8}
    fit = jl.from_numpyro(survival).fit(data)
    assert (fit.params["rate"], fit.observations) == (pytest.approx(8 / abs(Y).sum()), 12)


def test_masked_gaps_are_left_out_of_fits_and_kept_in_simulations():
    def gappy(mu, y):
        with handlers.mask(mask=~jnp.isnan(y)):
            sample("y", dist.Normal(mu, 1), obs=y)

    model, y = location(gappy), np.append(Y, np.nan)
    assert model.fit({"y": y}).params["mu"] == pytest.approx(Y.mean())
    drawn = simulated(model, {"mu": 100.0}, {"y": y})["y"]
    assert np.isnan(drawn[-1]) and (drawn[:-1] > 90).all()


def test_an_autoregression_written_with_scan():
    def autoregression(rho, y):
        def step(before, _):
            return sample("y", dist.Normal(rho * before, 1)), None

        with handlers.condition(data={"y": y[1:]}):
            scan(step, y[0], None, length=len(y) - 1)

    fit = location(autoregression).fit({"y": Y})
    assert (fit.params["mu"], fit.observations) == (pytest.approx(Y[1:] @ Y[:-1] / (Y[:-1] @ Y[:-1])), 11)


def test_masks_scales_priors_and_penalties_leave_only_observations_counted():
    def gappy(y, seen, scale):
        mu = sample("mu", dist.Normal(0, 1))
        numpyro.factor("penalty", -0.5 * mu**2)
        with plate("rows", len(y)), handlers.mask(mask=seen), handlers.scale(scale=scale):
            sample("y", dist.Normal(mu, 1).mask(y < 50), obs=y)

    y, seen = np.array([1.0, 2, 3, 99, 5]), np.array([[1, 1, 1, 1, 0], [1, 0, 1, 1, 0]], bool)
    data = {"y": y, "seen": seen, "scale": np.array([2.0, 1, 0, 1, 1])}
    fit = jl.from_numpyro(gappy, priors=True).fit_batch(data, in_axes={"y": None, "seen": 0, "scale": None})
    np.testing.assert_allclose([fit.params["mu"], fit.observations], [[4 / 5, 2 / 4], [2, 1]])


def masked(mu, y, seen, g=None):
    with plate("rows", len(y)), handlers.mask(mask=seen):
        sample("y", dist.Normal(mu, 1), obs=y)


def test_masked_cells_may_be_nan():
    y = np.array([1.0, 2.0, np.nan, np.nan])
    fit = location(masked).fit({"y": y, "seen": ~np.isnan(y)})
    np.testing.assert_allclose([fit.params["mu"], fit.observations], [1.5, 2])


def test_each_group_counts_its_own_unmasked_rows():
    table = {"y": np.arange(18.0), "seen": np.arange(18) % 5 > 0, "g": np.repeat([0, 1, 2], [5, 6, 7])}
    fit = location(masked).fit_groups(table, by="g")
    assert [*fit.observations, fit[0].observations] == [4, 4, 6, 4]


@pytest.mark.parametrize(("reduce", "observations"), [(lambda terms: terms, 12), (jnp.sum, np.nan)])
def test_a_factor_of_the_data_is_its_observations(reduce, observations):
    def by_factors(mu, y):
        numpyro.factor("y", reduce(-((y - mu) ** 2)))
        numpyro.factor("penalty", -jnp.ones(2) * mu**2)

    np.testing.assert_equal(location(by_factors).fit({"y": Y}).observations, observations)


@pytest.mark.parametrize(("priors", "density"), [(False, 0), (["b"], -8), (True, -8 + stats.norm.logpdf(2))])
def test_the_density_of_a_delta_is_a_prior(priors, density):
    def through_delta(y):
        a = sample("a", dist.Normal(0, 1))
        sample("y", dist.Normal(sample("b", dist.Delta(a, log_density=-2 * a**2)), 1), obs=y)

    with jax.enable_x64(True):
        total = jl.from_numpyro(through_delta, priors=priors).logpdf({"a": 2.0}, {"y": Y}).sum()
    assert float(total) == pytest.approx(stats.norm.logpdf(Y, 2).sum() + density)


@pytest.mark.parametrize("reverse", [False, True])
def test_supports_inside_scan_are_bounds(reverse):
    def step(carry, inputs):
        y, low = inputs
        return carry, sample("y", dist.Normal(sample("z", dist.Uniform(low, jnp.array([1.0, 2.0]))), 1), obs=y)

    model = jl.from_numpyro(lambda y: scan(step, 0.0, (y, np.array([-1.0, -2.0])), reverse=reverse))
    fit = model.fit({"y": np.array([[0.5, -9], [-9, 9]])})
    assert fit.status == jl.Status.AT_BOUND
    np.testing.assert_allclose(fit.params["z"], [[0.5, -1], [-2, 2]])


def test_a_support_that_both_branches_share_is_a_bound():
    def branched(y):
        def share(_):
            return sample("z", dist.Uniform(0.0, 1.0))

        sample("y", dist.Normal(cond(y[0] > 0, share, share, None), 1), obs=y)

    fit = jl.from_numpyro(branched).fit({"y": Y})
    assert (fit.status, fit.params["z"]) == (jl.Status.AT_BOUND, 1)


def test_a_site_that_the_user_substitutes_is_no_parameter():
    fit = jl.from_numpyro(handlers.substitute(normal, {"sigma": 2.0})).fit({"y": Y})
    assert fit.stderr == pytest.approx({"mu": 2 / np.sqrt(12)})


def test_whole_measurements_are_not_simulated_as_whole_numbers():
    model = location(lambda mu, y: sample("y", dist.Normal(mu, 1), obs=y))
    assert (simulated(model, {"mu": 0.0}, {"y": np.arange(3)})["y"] % 1 != 0).all()


def test_a_later_site_is_drawn_given_the_new_earlier_one():
    def chain(mu, a, b):
        sample("first", dist.Normal(mu, 1), obs=a)
        sample("second", dist.Normal(a, 0.1), obs=b)

    zeros = np.zeros(4000)
    drawn = simulated(location(chain), {"mu": 5.0}, {"a": zeros, "b": zeros})
    moments = drawn["a"].mean(), drawn["a"].std(), (drawn["b"] - drawn["a"]).std()
    np.testing.assert_allclose(moments, [5, 1, 0.1], rtol=0.05)


@pytest.mark.parametrize(
    ("observe", "reason"),
    [
        (lambda mu, y: sample("y", dist.Normal(mu, 1), obs=jnp.log(y)), "not simply one"),
        (lambda mu, y: sample("y", dist.Normal(mu * jnp.roll(y, 1), 1), obs=y), "its own observations"),
        (lambda mu, y: numpyro.factor("y", -((y - mu) ** 2)), "is a factor"),
    ],
)
def test_what_cannot_be_simulated_is_refused(observe, reason):
    with pytest.raises(ValueError, match=f"{reason}.*simulate="):
        simulated(location(observe), {"mu": 0.0}, {"y": Y})


def grouped(y, groups):
    with plate("groups", groups):
        mu = sample("mu", dist.Normal(0, 1))
    sample("y", dist.Normal(mu, 1), obs=y.reshape(-1, groups))


def subsampled(mu, y):
    with plate("rows", len(y), subsample_size=3) as rows:
        sample("y", dist.Normal(mu, 1), obs=y[rows])


def test_sizes_are_bound_with_partial():
    with pytest.raises(TypeError, match=r"functools\.partial"):
        jl.from_numpyro(grouped).fit({"y": Y, "groups": 2})
    fit = jl.from_numpyro(partial(grouped, groups=2)).fit({"y": Y})
    np.testing.assert_allclose(fit.params["mu"], Y.reshape(-1, 2).mean(axis=0))


@pytest.mark.parametrize(
    ("observe", "message"),
    [
        (lambda mu, y: sample("y", dist.Normal(mu + sample("z", dist.Bernoulli(0.5)), 1), obs=y), "'z' is discrete"),
        (lambda mu, y: sample("y", dist.Normal(mu, 1)), "observes nothing"),
        (lambda mu, y: sample("y", dist.Normal(mu, 1), obs=y, obs_mask=y > 0), "handlers.mask"),
        (lambda mu, y: (sample("v", dist.ProjectedNormal(jnp.ones(2))), numpyro.factor("y", y)), "'v' has the support"),
        (subsampled, "subsample"),
        (lambda mu, y: scan(lambda c, v: (c, numpyro.param("a", 0.0)), 0.0, y), "'a' inside `scan`"),
    ],
)
def test_models_without_a_likelihood_to_maximise_are_explained(observe, message):
    with pytest.raises(ValueError, match=message):
        location(observe).fit({"y": Y})


def test_misuse_is_explained(model):
    with pytest.raises(TypeError, match="dict of its keyword arguments"):
        model.fit(X)
    with pytest.raises(TypeError, match=r"\['Y'\].*\['y'\]"):
        model.fit({"X": X, "Y": COUNTS[0]})
    with pytest.raises(ValueError, match=r"\['tau'\].*\['mu', 'sigma'\]"):
        jl.from_numpyro(normal, priors=["tau"]).fit({"y": Y})


def test_replicates_count_the_rows_that_a_mask_of_whole_numbers_keeps():
    def counts(y):
        with numpyro.handlers.mask(mask=y >= 0):
            numpyro.sample("y", dist.Poisson(numpyro.param("rate", 1.0)), obs=y)

    fit = jl.from_numpyro(counts).fit({"y": np.array([30, -1, 50])})
    assert fit.bootstrap(3, seed=0).observations.tolist() == [2, 2, 2]
