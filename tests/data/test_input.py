"""Data as users hold it simply works, and bad input gets an error that names cause and cure."""

import decimal
import math

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import LOCATION, LOGISTIC, NORMAL, X, location, normal, regression
from jax import lax
from jax.scipy.special import xlogy
from jax.scipy.stats import poisson
from numpy import nan
from scipy import sparse, stats

import jaxlik as jl

INIT = {"mu": 0.0, "var": 1.0}


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        tuple,
        lambda x: range(2, 8, 2),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2)[::-2],
        lambda x: [decimal.Decimal(value) for value in x],
        np.ma.array,
        jnp.asarray,
        lambda x: jnp.asarray(x, jnp.int32),
        lambda x: jnp.asarray(x, jnp.bfloat16),
        lambda x: list(jnp.asarray(x)),
    ],
)
def test_data_of_any_numeric_type(convert):
    fit = NORMAL.fit(convert(X), init={"mu": 1, "var": np.float32(2)})
    assert fit.params == pytest.approx({"mu": 4, "var": 8 / 3}, rel=1e-10)


@pytest.mark.parametrize(
    ("data", "use", "expected"),
    [
        (np.array([200, 250], np.uint8), lambda x: x + x, 450),
        (np.array([3, 7], np.int32), jnp.log, np.log(21) / 2),
        (np.array([4 * 10**9]), lambda x: x * x / 1e18, 16),
        (np.array([2**63], np.uint64), lambda x: x / 2.0**63, 1),
        (np.array([True, False]), lambda x: x + x, 0.5),
        (np.array([True, False]), lambda x: x - ~x * 1.0, 0),
        (np.array([True, False]), lambda x: -x, -0.5),
        (np.array([True, False, False]), lambda x: x / 3 + jnp.mean(x), 4 / 9),
        (np.array([True, False, False, True]), jnp.diff, 2 / 3),
        (10**17 + np.arange(4), lambda k: (k == k[0]) + (k - k // 10 * 10), 1.75),
        (np.array([7, -7]), lambda k: abs(lax.div(k, jnp.asarray(2, k.dtype))), 3),
        (np.array([1, 2]), lambda k: 10**-k, 0.055),
        (np.full(8, 2 * 10**18), lambda t: t.sum() / 8e18, 2),
        (np.array([4 * 10**9]), lambda x: lax.map(lambda k: k**2 / 1e18, x), 16),
        (np.array([1, 2]), lambda k: lax.scan(lambda s, v: (s / 2 + v, s), k[0], k)[1], 1.25),
        (np.array([True, False, False]), lambda x: jnp.where(~x, 3.0, 0.0), 2),
        ({"code": [0, 1], "k": [4 * 10**9] * 2}, lambda d: jnp.array([1.0, 3.0])[d["code"]] * (d["k"] ** 2 / 1e18), 32),
        (np.array([(1, 2.0), (3, 4.0)], [("a", "i2"), ("b", "f4")]), lambda d: d["a"] * d["b"], 7),
        ({"x": X, "unit": "cm", "spare": [nan], "note": ["a", "b"], "z": X * 1j}, lambda d: d["x"], 4),
        (np.array([1.0, nan, 5.0]), lambda x: jnp.where(jnp.isnan(x), 3.0, x), 3),
    ],
)
def test_data_means_what_it_would_in_exact_arithmetic(data, use, expected):
    fit = jl.fit(lambda params, data: location(params, use(data)), {"mu": 0}, data)
    assert fit.params["mu"] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("over", [lambda term, y: term(y), lax.map])
def test_integers_in_a_function_whose_derivative_rule_wants_floats(over):
    fit = jl.fit(lambda rate, y: over(lambda k: xlogy(k, rate) - rate, y), 1.0, [0, 3, 6])
    assert [fit.params, fit.stderr] == pytest.approx([3, 1])


@pytest.mark.parametrize(
    "use", [lambda k: k * k // 2, lambda k: (k * k)[k % 2], lambda k: lax.map(lambda v: v / 2, k * k)]
)
def test_an_overflow_that_cannot_be_mended_is_named(use):
    model = jl.Model(lambda mu, k: -((use(k) - mu) ** 2), 0.0)
    assert model.fit([2, 2]).params == pytest.approx(use(np.array([2, 2]))[0])
    with pytest.raises(ValueError, match="overflows int64"):
        model.fit([4 * 10**9, 2])


def test_simulated_data_is_not_cut_to_the_type_of_the_observed():
    def simulate(key, mu, y):
        return jnp.full_like(y, mu)

    for y in [1, 2], [True, False]:
        fit = jl.fit(lambda mu, y: -((y - mu) ** 2), 0.0, y, simulate=simulate)
        assert fit.bootstrap(2, seed=0).params == pytest.approx([np.mean(y)] * 2)


def test_a_parameter_is_not_cut_to_the_type_of_integer_data():
    fit = jl.fit(lambda mu, d: -((d["y"][d["at"]] - jnp.full_like(d["y"], mu)) ** 2), 0.0, {"y": [1, 2], "at": [1, 0]})
    assert fit.params == pytest.approx(1.5)


TIMES = 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, 40)
WAITS = np.random.default_rng(1).uniform(300, 900, 40)


def test_float32_that_has_lost_the_digits_that_matter_is_named():
    """The times are well spread, but their differences are not."""
    model = jl.Model(lambda p, d: normal(p, (d["end"] - d["start"]) * d["unit"]), {"mu": 600.0, "var": 1e4})
    data = {"start": TIMES.astype("f4"), "end": TIMES + WAITS, "unit": np.full(40, 1.1, "f4")}
    with pytest.warns(jl.FitWarning, match=r"digits that matter: data\['start'\] is float32, whose"):
        model.fit(data)
    early = {"start": (TIMES / 1e9).astype("f4"), "end": TIMES / 1e9 + WAITS, "unit": data["unit"]}
    with pytest.warns(jl.FitWarning, match="in 1 of 2 data sets"):
        model.fit_batch({name: np.stack([early[name], data[name]]) for name in data})


def test_float32_in_a_closure_or_a_table_is_named_too():
    start = jnp.asarray(TIMES)
    with pytest.warns(jl.FitWarning, match="closes over is float32"):
        jl.fit(lambda p, end: normal(p, end - start), {"mu": 600.0, "var": 1e4}, TIMES + WAITS)
    table = {"g": np.arange(40) % 2, "t": (1.7e9 + WAITS).astype("f4")}
    with pytest.warns(jl.FitWarning, match=r"data\['t'\] is float32"):
        jl.fit_groups(lambda p, d: location(p, d["t"] - 1.7e9), {"mu": 0.0}, table, by="g")


@pytest.mark.filterwarnings("error::jaxlik.FitWarning")
def test_ordinary_float32_passes_with_its_counts_flags_and_ties():
    def logpdf(p, d):
        return poisson.logpmf(d["n"], d["x"] * jnp.where(d["x"] == d["x"][0], p[0], p[1]) * (d["half"] == 0.5))

    data = {"n": np.array([3, 5, 4e6], "f4"), "x": np.array([0.1, 0.1, 2020.3], "f4"), "half": np.full(3, 0.5, "f4")}
    assert jl.fit(logpdf, np.array([30.0, 2e3]), data).params == pytest.approx([40, 4e6 / 2020.3])


@pytest.mark.parametrize("data", [[2, nan, nan], [2, None, None], np.ma.array(X, mask=[0, 1, 1])])
def test_missing_values_are_named_by_row(data):
    with pytest.raises(ValueError, match=r"missing values \(NaN\): data in rows 1, 2\..*`weights`"):
        NORMAL.fit(data)


def test_a_missing_covariate_is_named_by_array_and_row():
    data = regression(0, binary=True)
    data["X"][17, 1] = nan
    with pytest.raises(ValueError, match=r"data\['X'\] in rows 17\."):
        LOGISTIC.fit(data)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (["2", "4"], "numbers stored as text"),
        (["2", "<1", "4", "lost"], "rows 1, 3 .* '<1'"),
        (np.array(["2024-01-01"], "datetime64[D]"), "dates"),
        (X * 1j, "complex"),
        (sparse.csr_array(np.eye(2)), "csr_array"),
    ],
)
def test_data_that_is_not_numbers_says_what_it_is(data, complaint):
    with pytest.raises(TypeError, match=f"The model uses data, which .*{complaint}"):
        LOCATION.fit(data)


def test_a_missing_value_is_named_when_a_density_passes_it_on():
    model = jl.Model(lambda p, d: jl.stats.poisson.logpmf(d["cases"], p["rate"]), {"rate": 1.0})
    data = {"cases": np.array([1.0, np.nan, 3.0, np.nan])}
    with pytest.raises(ValueError, match=r"missing values.*data\['cases'\] in rows 1, 3\."):
        model.fit(data)
    with pytest.raises(ValueError, match=r"missing values.*in rows 3\."):
        model.fit(data, weights=np.array([1.0, 0, 1, 1]))


def test_a_wrong_key_is_answered_with_the_right_ones():
    with pytest.raises(KeyError, match=r"data\['dose'\]"):
        jl.fit(lambda params, data: location(params, data["Dose"]), {"mu": 0.0}, {"dose": X})


def test_forgotten_data_is_pointed_out():
    with pytest.raises(TypeError, match="No data was given"):
        NORMAL.fit()


@pytest.mark.parametrize("data", [[], np.zeros((0, 3)), {"x": [], "y": []}])
def test_empty_data(data):
    with pytest.raises(ValueError, match="data is empty"):
        NORMAL.fit(data)


def test_observations_that_are_impossible_at_the_start_are_named():
    with pytest.raises(ValueError, match=r"not finite at the start \(shift = 5\).* observations 0, 1 .*`init`"):
        jl.fit(lambda params, x: jnp.log(x - params["shift"]), {"shift": 5.0}, X)


def test_the_where_trap_is_explained():
    def logpdf(params, x):
        return jnp.where(x > 3, jnp.sqrt((x - 3) * params["rate"]), 0.0) - params["rate"] - params["other"] ** 2

    with pytest.raises(ValueError, match=r"gradient in 'rate' is NaN.*`jnp\.where"):
        jl.fit(logpdf, {"other": 1.0, "rate": 1.0}, X)


@pytest.mark.parametrize(
    ("logpdf", "cure"),
    [
        (lambda mu, x: -np.square(x - mu), "Use `jax.numpy`"),
        (lambda mu, x: stats.norm.logpdf(x, mu), "`jax.scipy`"),
        (lambda mu, x: -math.exp(mu), "`math` module"),
        (lambda mu, x: -mu if mu > 0 else mu, "Python `if`.*`jnp.where`"),
        (lambda mu, x: -((x[x > 0] - mu) ** 2), "boolean mask.*`weights`"),
        (lambda mu, x: None, "returned NoneType"),
        (lambda mu, x: (-(mu**2), mu), "returned tuple"),
        (lambda mu, x: 1j * mu, "returned complex numbers"),
    ],
)
def test_a_function_that_jax_cannot_follow(logpdf, cure):
    with pytest.raises(TypeError, match=f"`logpdf` .*{cure}"):
        jl.fit(logpdf, 0.0, X)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"bounds": {"var": (2, None)}}, r"start of 'var' is 1, which is outside its bounds \(2, inf\)"),
        ({"bounds": {"var": (3, 0)}}, "of 'var' are crossed"),
        ({"bounds": {"var": (1, 1)}}, "use `fixed=`"),
        ({"bounds": {"var": 0}}, r"Give \(low, high\)"),
        ({"bounds": {"Var": (0, None)}}, "Did you mean 'var'"),
        ({"bounds": [(0, 1)]}, "dict keyed by label"),
        ({"fixed": {"mean": 0}}, "The labels are mu, var"),
        ({"fixed": {"mu": nan}}, "fixed value of 'mu' is nan"),
        ({"fixed": {"mu": [1, 2]}}, r"has shape \(2,\)"),
        ({"fixed": {"var": -1}, "bounds": {"var": (0, None)}}, "outside its bounds"),
        ({"fixed": ["mu"]}, "`fixed` must be a dict"),
        ({"weights": [1, 1]}, r"`weights` has shape \(2,\).*shape \(3,\)"),
        ({"weights": [1, -1, 1]}, "not negative"),
        ({"weights": [0, 0, 0]}, "zero"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        jl.fit(normal, INIT, X, **options)


def test_weights_need_terms():
    with pytest.raises(ValueError, match="returns a total"):
        jl.fit(lambda params, x: normal(params, x).sum(), INIT, X, weights=[1, 1, 1])


@pytest.mark.parametrize(
    ("init", "complaint"),
    [({}, "holds no numbers"), ({"mu": nan}, "start of 'mu' is nan"), ({"mu": 1j}, "Give real numbers")],
)
def test_bad_starts(init, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        jl.fit(location, init, X)


@pytest.mark.parametrize(
    ("ask", "complaint"),
    [
        *((lambda fit, level=level: fit.confint(level=level), "between 0 and 1") for level in (0, 1, 95, nan)),
        (lambda fit: fit.profile("mu", [4.0]).region(1.5), "between 0 and 1"),
        (lambda fit: fit.confint("muu"), "Did you mean 'mu'"),
        (lambda fit: fit.confint(0), "A label is a string"),
        (lambda fit: fit.confint(method="minos"), "must be one of 'profile'"),
        (lambda fit: fit.confint({"sd": lambda p: np.sqrt(p["var"])}), "target function .*`jax.numpy`"),
        (lambda fit: fit.profile("var", [-1.0, 1.0]), "outside its bounds"),
        (lambda fit: fit.profile("mu", 50), "`grid` has shape"),
        (lambda fit: fit.test({"mu": nan}), "finite"),
        (lambda fit: fit.test({"mu": 0, "var": 1}, alternative="less"), "one restriction"),
        (lambda fit: jl.compare([fit, fit]), "two or more fits"),
    ],
)
def test_bad_questions(ask, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        ask(NORMAL.fit(X))


def test_a_start_with_a_gradient_but_no_curvature():
    with pytest.raises(ValueError, match="second derivative in 'b' is NaN"):
        jl.fit(lambda p: -(p["a"] ** 2) - p["b"] ** 1.5, {"a": 1.0, "b": 0.0})


def test_a_bad_start_among_very_many_parameters_is_explained_without_a_hessian():
    with pytest.raises(ValueError, match=r"not finite at the start.* observations 7 "):
        jl.fit(lambda p: jnp.log(p) - p, np.where(np.arange(2000) == 7, -1.0, 1.0))
