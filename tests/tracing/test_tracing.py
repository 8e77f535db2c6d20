"""Never stale, never recompiled, and float64 with no effect on the user's own JAX code."""

import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from core_models import NORMAL, X, location, regression
from jax import lax

import jaxlik as jl

SHIFT = 0.0
SHIFTS = np.zeros(3)


def plain(mu, x):
    return -0.5 * (x + SHIFT + SHIFTS - mu) ** 2


def step(mu, x):
    return mu, plain(mu, x).sum()


jitted = jax.jit(plain)


def scanned(mu, x):
    return lax.scan(step, mu, x)[1]


@pytest.fixture
def clearings(monkeypatch):
    """A list that grows each time JAX's caches are cleared."""
    calls, clear = [], jax.clear_caches
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(clear()))
    return calls


@pytest.mark.parametrize("logpdf", [plain, jitted, scanned])
@pytest.mark.quick
def test_a_changed_global_gives_the_new_answer(logpdf, monkeypatch):
    module = sys.modules[__name__]
    monkeypatch.setattr(module, "SHIFTS", np.zeros(3))
    assert jl.fit(logpdf, 0.0, X).params == pytest.approx(4)
    SHIFTS[:] = 1
    assert jl.fit(logpdf, 0.0, X).params == pytest.approx(5)
    monkeypatch.setattr(module, "SHIFT", 2.0)
    assert jl.fit(logpdf, 0.0, X).params == pytest.approx(7)


def test_a_changed_derivative_rule_gives_the_new_answer():
    def with_slope(slope):
        same = jax.custom_jvp(lambda mu: mu)
        same.defjvp(lambda primals, tangents: (same(*primals), slope * tangents[0]))
        return lambda mu: -0.5 * same(mu) ** 2

    assert [jl.fit(with_slope(slope), 0.0).information[0, 0] for slope in (1.0, 2.0)] == pytest.approx([1, 4])


def test_a_large_array_in_an_inner_jit_or_a_rule_gives_the_new_answer():
    """JAX may leave an array of more than a kilobyte out of the lowered text."""

    def in_a_loop(x):
        term = jax.jit(lambda mu: -0.5 * jnp.mean((x - mu) ** 2))
        return lambda mu: lax.map(lambda _: term(mu), jnp.zeros(2))

    def in_a_rule(x):
        same = jax.custom_jvp(lambda mu: mu)
        same.defjvp(lambda primals, tangents: (same(*primals), jnp.mean(x) * tangents[0]))
        return lambda mu: -0.5 * same(mu) ** 2

    arrays = np.full(3000, 1.0), np.full(3000, 2.0)
    assert [jl.fit(in_a_loop(x), 0.0).params for x in arrays] == pytest.approx([1, 2])
    assert [jl.fit(in_a_rule(x), 0.0).information[0, 0] for x in arrays] == pytest.approx([1, 4])


def test_an_equal_function_and_new_data_compile_nothing(compilations):
    def ask(seed):
        data = regression(seed)
        design = data["X"]
        fit = jl.fit(lambda p, y: -0.25 * (y - design @ p["b"]) ** 2, {"b": np.full(3, seed)}, data["y"])
        fit.confint(level=0.9 + seed / 100)
        fit.confint({"row": lambda p: design[0] @ p["b"]})
        fit.profile("b[1]", np.linspace(0, 1, 5) + seed)
        fit.test({"b[2]": seed})
        assert fit.params["b"] == pytest.approx(np.linalg.lstsq(design, data["y"])[0])

    with compilations() as first:
        ask(0)
    with compilations() as second:
        ask(1)
    assert first and not second


def test_new_fixed_values_starts_and_bounds_compile_nothing(compilations):
    NORMAL.fit(X, fixed={"mu": 1.0})
    jl.fit(NORMAL.logpdf, NORMAL.init, X, bounds={"var": (0, None)})  # `jl.fit` has a program of its own
    with compilations() as compiled:
        assert NORMAL.fit(X, fixed={"mu": 2}, init={"var": 9}).params["var"] == pytest.approx(20 / 3)
        assert NORMAL.fit(X, fixed={"var": 2}).params["mu"] == pytest.approx(4)
        assert jl.fit(NORMAL.logpdf, NORMAL.init, X, bounds={"var": (0.5, 99)}).params["var"] == pytest.approx(8 / 3)
    assert not compiled


def test_results_are_float64_and_no_setting_changes_even_after_an_error():
    before = dict(jax.config.values), np.geterr()
    assert NORMAL.fit(1 + 1e-9 * X).params["mu"] == pytest.approx(1 + 4e-9, abs=1e-14)
    with pytest.raises(ValueError, match="missing"):
        NORMAL.fit([np.nan, 1, 2])
    assert (dict(jax.config.values), np.geterr()) == before and jnp.ones(1).dtype == np.float32


def test_other_threads_stay_in_float32_during_a_fit():
    seen = []

    def logpdf(params, x):
        thread = threading.Thread(target=lambda: seen.append(jnp.result_type(float)))
        thread.start()
        thread.join()
        return location(params, x)

    jl.fit(logpdf, {"mu": 0.0}, X)
    assert seen == [np.float32]


def squares(mu, array):
    return -0.5 * jnp.sum((mu - array) ** 2)


def directly(array):
    return lambda mu: squares(mu, array)


def converted(array):
    return lambda mu: squares(mu, jnp.asarray(array))


def in_jit(array):
    return jax.jit(directly(array))


def in_scan(array):
    def body(mu, _):
        return mu, squares(mu, array)

    return lambda mu: lax.scan(body, mu, length=1)[1][0]


def in_cond(array):
    return lambda mu: lax.cond(mu > -1e9, directly(array), lambda mu: mu, mu)


def in_jvp_rule(array):
    function = jax.custom_jvp(directly(array))
    function.defjvp(lambda mu, tangent: (function(*mu), jnp.sum(array - mu[0]) * tangent[0]))
    return function


def in_vjp_rule(array):
    function = jax.custom_vjp(directly(array))
    function.defvjp(lambda mu: (function(mu), mu), lambda mu, cotangent: (jnp.sum(array - mu) * cotangent,))
    return function


CLOSURES = [directly, converted, in_jit, in_scan, in_cond, in_jvp_rule, in_vjp_rule]


@pytest.mark.parametrize("close_over", CLOSURES)
def test_a_closure_is_float64_for_us_and_float32_for_the_user_in_either_order(close_over):
    array = np.array([0.1, 0.2, 1000.7])
    logpdf, mean = close_over(array), array.mean()
    first = jl.fit(logpdf, 0.0)
    slope = jax.jit(jax.grad(logpdf))
    assert slope(1.0).dtype == np.float32 and slope(1.0) == pytest.approx(3 * (mean - 1))
    assert [first.params, jl.fit(logpdf, 0.0).params] == pytest.approx([mean, mean], rel=1e-13)


@pytest.mark.parametrize(("close_over", "shape"), [*((each, 3) for each in CLOSURES), (directly, ()), (in_scan, ())])
def test_a_fit_does_not_see_later_edits_to_its_closure(close_over, shape):
    array = np.full(shape, 2.5)
    fit = jl.fit(close_over(array), 0.0)
    array += 100
    assert fit.test({"": 3.5}).statistic == pytest.approx(array.size)


def test_a_float32_jaxpr_that_the_user_keeps_cannot_coarsen_a_fit():
    logpdf = converted(np.array([0.1, 0.2, 1000.7]))
    kept = jax.make_jaxpr(logpdf)(0.0)
    with pytest.raises(TypeError, match=r"float32.*`array\.copy\(\)`"):
        jl.fit(logpdf, 0.0)
    del kept


def test_the_users_caches_are_left_alone_unless_they_hold_a_wide_array(clearings):
    wide, narrow = X.copy(), X.astype(np.float32)
    harmless = [
        directly(wide),
        in_cond(wide),
        in_jvp_rule(wide),
        in_jit(narrow),
        jax.jit(lambda mu: squares(mu, X + 0)),
    ]
    for logpdf in harmless:
        assert jl.fit(logpdf, 0.0).params == pytest.approx(4)
    with jax.enable_x64(True):
        jl.fit(in_jit(wide), 0.0)
    assert not clearings


@pytest.mark.parametrize(
    "coarse",
    [
        lambda mu, x: (x - mu).astype(jnp.float32),
        lambda mu, x: jnp.zeros(3, jnp.float32).at[0].set(mu.astype(jnp.float32)) - x,
        lambda mu, x: lax.scan(lambda last, v: (v - mu, last.astype(jnp.float32)), 0.0, x)[1],
    ],
)
def test_float32_that_depends_on_the_parameters_is_an_error(coarse):
    with pytest.raises(TypeError, match="float32 values from the parameters"):
        jl.fit(lambda mu, x: -(coarse(mu, x) ** 2), 0.0, X)


def test_float32_that_depends_only_on_the_data_is_allowed():
    def logpdf(mu, x):
        return lax.scan(lambda total, v: (total - (v.astype(jnp.float32) - mu) ** 2, None), 0.0, x)[0]

    assert jl.fit(logpdf, 0.0, X).params == pytest.approx(4, rel=1e-12)


def test_a_while_loop_is_differentiated_forward():
    def logpdf(mu, x):
        power = lax.while_loop(lambda state: state[0] < 2, lambda state: (state[0] + 1, state[1] * mu), (0, 1.0))[1]
        return -0.5 * (x - power) ** 2

    fit = jl.fit(logpdf, 1.0, X)
    assert [fit.params, fit.information[0, 0]] == pytest.approx([2, 48])
