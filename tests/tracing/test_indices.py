"""A bad code or a missing value is caught wherever it matters, and only there."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from scipy import optimize, stats

import jaxlik as jl
from jaxlik.precision import float64
from jaxlik.tracing.program import Program
from jaxlik.tracing.screening import IndexCheck, spoilt_terms

P = np.array([0.2, 0.5, 1.5])
CODES = np.array([0, 2, 2, 1, 0, 2])
X = np.array([0.3, 2.5, -1.0, 0.7, 9.0, 0.1])

BY_CODE = {
    "index": lambda p, g, x: p[g],
    "take": lambda p, g, x: jnp.take(p, g),
    "second axis": lambda p, g, x: jnp.outer(x, p)[jnp.arange(6), g],
    "take_along_axis": lambda p, g, x: jnp.take_along_axis(jnp.outer(x, p), g[:, None], 1),
    "vmap": lambda p, g, x: jax.vmap(lambda i: p[i])(g),
    "segment_sum in jit": lambda p, g, x: jax.jit(lambda g: jax.ops.segment_sum(x * p[0], g, 3))(g),
    "scan": lambda p, g, x: lax.scan(lambda product, i: (product * p[i], None), 1.0, g)[0],
    "fori_loop": lambda p, g, x: lax.fori_loop(0, 6, lambda i, total: total + p[g[i]], 0.0),
    "nested loops": lambda p, g, x: lax.map(lambda v: lax.map(lambda i: v * p[i], g), x),
    "cond": lambda p, g, x: lax.cond(p[0] > 0, lambda: p[g], lambda: x),
    "checkpoint": lambda p, g, x: jax.checkpoint(lambda p: p[g])(p),
    "set": lambda p, g, x: jnp.zeros((6, 3)).at[jnp.arange(6), g].set(1.0) @ p,
    "add": lambda p, g, x: jnp.zeros(3).at[g].add(x) * p,
    "one_hot": lambda p, g, x: jax.nn.one_hot(g, 3) @ p,
    "one_hot in a loop": lambda p, g, x: lax.map(lambda i: jax.nn.one_hot(i, 3) @ p, g),
    "switch": lambda p, g, x: jax.vmap(lambda i: lax.switch(i, [jnp.sin, jnp.cos, jnp.exp], p[0]))(g),
    "while_loop": lambda p, g, x: lax.while_loop(
        lambda s: (s[0] < 6) & (s[1] < 99), lambda s: (s[0] + 1, s[1] + p[g[s[0]]]), (0, 0.0)
    )[1],
    "the other branch": lambda p, g, x: lax.cond(p[0] < 0, lambda: p[g], lambda: x),
    "a carried code": lambda p, g, x: lax.scan(lambda last, i: (i, p[last]), g[0], g)[1],
    "a table of integers": lambda p, g, x: jnp.take(jnp.array([5, 7, 9]), g) * p[0] > 0,
    "floats as codes": lambda p, g, x: p[g.astype(float).astype(int)],
    "rounded": lambda p, g, x: p[jnp.round(g.astype(float)).astype(int)],
    "take in a loop": lambda p, g, x: lax.map(lambda i: jnp.take(p, i), g),
    "sorted rows": lambda p, g, x: p[g[jnp.argsort(x)]],
}

DELIBERATE = {
    "from the end": lambda p, g, x: p[g - 1],
    "chosen mode": lambda p, g, x: p.at[g + 1].get(mode="clip") + jnp.take(p, g + 1, fill_value=0.0),
    "guarded": lambda p, g, x: lax.map(lambda i: lax.cond(i < 3, lambda: p[i], lambda: 0.0), g + 1),
    "dropped segment": lambda p, g, x: jax.ops.segment_sum(x * p[0], g - 1, 2),
    "masked": lambda p, g, x: jnp.where(g < 2, p[g + 1], 0.0) + (g < 2) * p[g + 1],
    "left out of a sum": lambda p, g, x: jax.ops.segment_sum(x * p[0], jnp.where(x > 0, g, -1), 3),
    "a baseline level": lambda p, g, x: jax.nn.one_hot(g - 1, 2) @ p[1:],
    "interp": lambda p, g, x: jnp.interp(x, jnp.arange(3.0), p) + jnp.interp(p[0], jnp.sort(x), x),
    "searchsorted": lambda p, g, x: jnp.searchsorted(jnp.sort(x), x + 5) * p[0],
    "sort": lambda p, g, x: jnp.sort(p)[0] + x[jnp.argsort(x)] + jnp.quantile(x, 1.0),
    "repeat": lambda p, g, x: jnp.repeat(x, g[::-1], total_repeat_length=7) * p[0],
    "bincount": lambda p, g, x: jnp.bincount(g, x, length=3) * p,
    "nonzero": lambda p, g, x: x[jnp.nonzero(x > 0, size=3)[0]] * p,
    "unique": lambda p, g, x: jnp.unique(g, size=3, return_counts=True)[1] * p,
    "histogram": lambda p, g, x: jnp.histogram(x, jnp.arange(4.0))[0] * p,
    "map_coordinates": lambda p, g, x: jsp.ndimage.map_coordinates(p, [x], 1),
    "linalg": lambda p, g, x: jnp.linalg.solve(jnp.eye(6) + x, x)[:3] + jsp.linalg.toeplitz(p)[0],
}


def read(function):
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in (CODES, X)]
    return Program(lambda pieces, arrays: function(*pieces, *arrays), [P.shape], shapes)


def in_range(function, *code_sets):
    with float64():
        program = read(function)
        quick = IndexCheck(program)

        @jax.jit
        def check(codes):
            arguments = program.consts, [P], [codes, X]
            return program.checks_indices & quick(*arguments) & spoilt_terms(program, *arguments).any()

        return [not check(codes) for codes in code_sets]


@pytest.mark.parametrize("name", BY_CODE)
def test_codes_that_start_at_one_or_are_missing_are_caught(name):
    assert in_range(BY_CODE[name], CODES, CODES + 1, np.where(CODES == 1, -1, CODES)) == [True, False, False]


@pytest.mark.parametrize("name", DELIBERATE)
def test_no_false_alarm(name):
    assert in_range(DELIBERATE[name], CODES) == [True]


@pytest.mark.parametrize(
    "function",
    [
        lambda p, g, x: p[3],
        lambda p, g, x: p[g - 4],
        lambda p, g, x: lax.fori_loop(0, 6, lambda i, total: total + p[0] * x[i + 1], 0.0),
    ],
)
def test_other_slips_are_caught(function):
    assert in_range(function, CODES) == [False]


@pytest.mark.parametrize(
    "function",
    [
        lambda p, g, x: jnp.where(g < 0, g + 360, g) * p[0] + lax.clamp(0, g, 1),
        lambda p, g, x: jax.ops.segment_sum(jnp.where(g >= 0, x * p[0], 0), g, 3),
        lambda p, g, x: jnp.where(g >= 0, p[g], 0),
    ],
)
def test_a_negative_integer_that_is_no_code_or_is_masked(function):
    assert in_range(function, CODES - 1) == [True]


@pytest.mark.quick
def test_a_fit_explains_it_even_when_the_model_has_seen_good_data():
    model = jl.Model(lambda means, data: -((data["x"] - means[data["group"]]) ** 2), np.zeros(3))
    assert model.fit({"x": X, "group": CODES}).params == pytest.approx(np.bincount(CODES, X) / np.bincount(CODES))
    with pytest.raises(ValueError, match=r"index that is out of range.*subtract 1"):
        model.fit({"x": X, "group": CODES + 1})


MEANS = jl.Model(lambda means, data: -0.5 * (data["x"] - means[data["group"]]) ** 2, np.zeros(3))


def test_a_missing_category_is_named_by_row_and_harms_no_other_data_set():
    codes = np.where(np.arange(6) == 4, -1, CODES)
    with pytest.raises(ValueError, match=r"negative code for observations 4 .*-1 for a missing category"):
        MEANS.fit({"x": X, "group": codes})
    with pytest.warns(jl.FitWarning, match="1 OK, 1 INVALID"):
        fit = MEANS.fit_batch({"x": X, "group": np.stack([CODES, codes])}, in_axes={"x": None, "group": 0})
    assert "negative code" in fit[1].message


@pytest.mark.parametrize(("code", "value"), [(-1, 0.0), (99, np.nan), (-999, np.inf)])
def test_a_row_of_zero_weight_may_hold_anything(code, value):
    data = {"x": np.append(X[:5], value), "group": np.append(CODES[:5], code)}
    interval = MEANS.fit(data, weights=[1, 1, 1, 1, 1, 0]).confint("[2]")["[2]"]
    assert [interval.estimate, interval.upper] == pytest.approx([0.75, 0.75 + 1.959964 / 2**0.5])


def test_a_row_of_zero_weight_that_overflows_only_near_the_estimate():
    model = jl.Model(lambda b, d: d["y"] * b[0] + d["y"] * b[1] * d["x"] - jnp.exp(b[0] + b[1] * d["x"]), np.zeros(2))
    fit = model.fit({"x": [0, 0, 1, 1, 9999], "y": [1, 3, 5, 7, 0]}, weights=[1, 1, 1, 1, 0])
    assert fit.test({"[1]": 0.0}, method="score").statistic == pytest.approx((4 - 12) ** 2 / 16)


def test_a_sentinel_of_zero_weight_among_many_parameters():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(60, 34)), np.append(rng.lognormal(size=59), -999)
    fit = jl.fit(lambda b, y: -0.5 * (jnp.log(y) - design @ b) ** 2, np.zeros(34), y, weights=y > 0)
    assert fit.params == pytest.approx(np.linalg.lstsq(design[:59], np.log(y[:59]))[0])


def test_a_simulated_code_is_checked():
    model = jl.Model(
        MEANS.logpdf, np.zeros(3), simulate=lambda key, p, d: {"group": 1 + jax.random.randint(key, (6,), 0, 3)}
    )
    with pytest.raises(ValueError, match="`simulate` made a code"):
        model.fit({"x": X, "group": CODES}).bootstrap(5, seed=0)


def test_a_target_with_an_index_out_of_range_has_no_value():
    with pytest.warns(jl.FitWarning, match="FAILED"):
        found = MEANS.fit({"x": X, "group": CODES}).confint({"both": lambda p: p[jnp.array([1, 3])]}, method="wald")
    np.testing.assert_allclose(found["both"].estimate, [0.7, np.nan])


ROW_2 = np.arange(6) == 2
WITH_A_GAP = {
    "compared": (lambda p, g, x: jnp.where(x > 0, p[0], p[1]), ROW_2),
    "cast": (lambda p, g, x: x.astype(int) * p[0], ROW_2),
    "tested by a library": (lambda p, g, x: jnp.where(x > 0, jax.nn.softplus(x * p[0]), 0.0), ROW_2),
    "passed on": (lambda p, g, x: jl.stats.poisson.logpmf(abs(x), p[0]), ROW_2),
    "a lag": (lambda p, g, x: (jnp.roll(x, 1) > 0) * p[0], np.arange(6) == 3),
    "carried": (lambda p, g, x: lax.scan(lambda s, v: (s + (v > 0), s), p[0], x)[1], np.arange(6) > 2),
    "a running total": (lambda p, g, x: jnp.cumsum(x > 0) * p[0], np.arange(6) >= 2),
    "its group": (lambda p, g, x: (jax.ops.segment_sum(x, g, 3)[g] > 0) * p[0], CODES == 2),
    "a solve by row": (lambda p, g, x: jnp.linalg.solve(jnp.eye(2) + p[0], jnp.stack([x, x]))[0] > 0, ROW_2),
    "the test of a loop": (
        lambda p, g, x: lax.map(lambda v: lax.while_loop(lambda s: s < v, lambda s: s + p[2], 0.0), x),
        ROW_2,
    ),
    "the test of a branch": (lambda p, g, x: lax.map(lambda v: lax.cond(v > 0, lambda: p[0], lambda: 0.0), x), ROW_2),
    "filled": (lambda p, g, x: jnp.nan_to_num(x) * p[0] + jnp.fmax(p[1], x), False),
    "left out": (lambda p, g, x: g * (jnp.nanmean(x * p[0]) + jnp.nanmax(x) + jnp.nanmedian(x)), False),
    "masked by other data": (lambda p, g, x: jnp.where(g != 2, x * p[0], 0.0), False),
    "masked twice": (lambda p, g, x: jnp.where(~((g != 2) & (p[0] > 0))[:, None], 0.0, jnp.outer(x, p)), False),
    "masked only for now": (lambda p, g, x: jnp.where(p[0] < 0, x > 0, 0.0), ROW_2),
    "its term dropped": (lambda p, g, x: jnp.where(jnp.isfinite(x - p[0]), x - p[0], 0.0), False),
    "skipped by a branch": (
        lambda p, g, x: lax.scan(lambda s, v: (lax.cond(jnp.isnan(v), lambda: s, lambda: s + v), s), p[0], x)[1],
        False,
    ),
    "not read": (lambda p, g, x: g * x[3:].sum() * p[0], False),
}


@pytest.mark.parametrize("name", WITH_A_GAP)
def test_the_terms_that_a_missing_value_reaches(name):
    function, expected = WITH_A_GAP[name]
    with float64():
        program = read(function)
        found = jax.jit(lambda x: spoilt_terms(program, program.consts, [P], [CODES, x], [1]))(
            np.where(ROW_2, np.nan, X)
        )
    np.testing.assert_array_equal(found, expected)


def test_a_missing_value_in_a_closure_is_not_compared_away():
    dose = np.where(ROW_2, np.nan, X)
    with pytest.raises(ValueError, match=r"missing values.*closes over"):
        jl.fit(lambda p, y: -((y - jnp.where(jnp.asarray(dose) > 0.5, p[0], p[1])) ** 2), np.zeros(2), X)


def test_a_kalman_filter_that_skips_its_gaps_has_the_variance_of_the_joint_density():
    def logpdf(p, y):
        def step(state, value):
            mean, variance = state[0], state[1] + p["q"]
            gain, term = variance / (variance + 1), jsp.stats.norm.logpdf(value, mean, jnp.sqrt(variance + 1))
            update = jnp.array([mean + gain * (value - mean), (1 - gain) * variance])
            return jnp.where(jnp.isnan(value), jnp.array([mean, variance]), update), jnp.where(value == value, term, 0)

        return lax.scan(step, jnp.zeros(2), y)[1]

    rng = np.random.default_rng(0)
    full = rng.normal(size=30).cumsum() + rng.normal(size=30)
    y, (seen,) = np.where(np.arange(30) % 7 > 3, np.nan, full), np.nonzero(np.arange(30) % 7 <= 3)

    def joint(q):
        return stats.multivariate_normal(cov=q * np.minimum.outer(seen + 1, seen + 1) + np.eye(len(seen))).logpdf(
            y[seen]
        )

    best = optimize.minimize_scalar(lambda q: -joint(q), bounds=(0.01, 9), options={"xatol": 1e-9})
    model = jl.Model(logpdf, {"q": 1.0}, bounds={"q": (0, None)})
    for fit in model.fit(y), model.fit_batch(np.stack([full, y]))[1]:
        assert [fit.params["q"], fit.loglik] == pytest.approx([best.x, -best.fun], rel=1e-6)
        assert 2 * (fit.loglik - joint(fit.confint()["q"].upper)) == pytest.approx(3.841459, abs=1e-5)
