"""Two models that differ are never taken for one, and a `Model` sees what has changed."""

import dataclasses
import functools
import hashlib
import os
import pickle
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from core_models import X

import jaxlik as jl
from jaxlik.problem import setups
from jaxlik.tracing.watch import Watch


def about(shift):
    """A model whose estimate is the mean plus `shift()`."""
    return jl.Model(lambda mu, x: -0.5 * (x + shift() - mu) ** 2, 0.0)


def module_with(source):
    module = types.ModuleType("settings")
    exec(source, vars(module))
    return module


class Settings:
    default = 0.0

    def __init__(self):
        self.table, self.log = {"shift": [0.0]}, []

    @property
    def shift(self):
        return self.table["shift"][0] + self.default

    def record(self):
        self.log.append(1)


class Layer(eqx.Module):
    bias: np.ndarray

    def __call__(self):
        return self.bias[0]


@dataclasses.dataclass(slots=True)
class Slotted:
    shift: float


def cases():
    """Functions that give 0, each with what makes it give 1."""

    def case(state, read, change):
        return functools.partial(read, state), functools.partial(change, state)

    def first(state):
        state[0] = 1

    def rebound():
        shift = 0.0

        def change():
            nonlocal shift
            shift = 1.0

        return jax.jit(lambda: shift), change

    source = "SHIFT = 0.0\ndef inner(): return SHIFT\ndef outer(): return inner()"
    made = "SHIFT = 0.0\nclass Made:\n def __init__(self): self.shift = SHIFT"
    yield "array", case(np.zeros(1), lambda a: a[0], first)
    yield "large array", case(np.zeros((300, 300)).T, lambda a: a[0, 0], first)
    yield "list", case([0.0], lambda a: a[0], first)
    yield "cell under jit", rebound()
    yield "key", case({"a": 1}, lambda d: d.get("b", 0), lambda d: d.update(b=d.pop("a")))
    yield "moved", case(([], [1]), lambda two: len(two[0]), lambda two: two[0].append(two[1].pop()))
    yield "module", case(module_with(source), lambda m: m.SHIFT, lambda m: setattr(m, "SHIFT", 1.0))
    yield "helper's global", case(module_with(source), lambda m: m.outer(), lambda m: setattr(m, "SHIFT", 1.0))
    yield "helper", case(module_with(source), lambda m: m.outer(), lambda m: setattr(m, "inner", lambda: 1.0))
    yield "by name", case(module_with(source), lambda m: vars(m)["SHIFT"], lambda m: setattr(m, "SHIFT", 1.0))
    yield "property", case(Settings(), lambda s: s.shift, lambda s: first(s.table["shift"]))
    yield "shadowed", case(Settings(), lambda s: s.shift, lambda s: setattr(s, "default", 1.0))
    yield "class", case(type("Own", (Settings,), {})(), lambda s: s.shift, lambda s: setattr(type(s), "default", 1.0))
    yield "constructor", case(module_with(made), lambda m: m.Made().shift, lambda m: setattr(m, "SHIFT", 1.0))
    yield "set later", case(Settings(), lambda s: float(hasattr(s, "extra")), lambda s: setattr(s, "extra", 1.0))
    yield "slots", case(Slotted(0.0), lambda s: s.shift, lambda s: setattr(s, "shift", 1.0))
    yield "namespace", case(types.SimpleNamespace(a=0.0), lambda s: s.a, lambda s: setattr(s, "a", 1.0))
    yield "equinox", case(Layer(np.zeros(1)), lambda layer: layer(), lambda layer: first(layer.bias))
    yield "pandas", case(pd.DataFrame({"a": [0.0]}), lambda t: t["a"].iloc[0], lambda t: t.replace(0, 1, inplace=True))
    yield "polars", case(pl.Series([0.0]), lambda s: s[0], first)
    yield "beside an opaque object", case([0.0, hashlib.sha256()], lambda a: a[0], first)


@pytest.mark.parametrize("name", dict(cases()))
def test_a_model_sees_a_change_and_its_earlier_fit_does_not(name):
    shift, change = dict(cases())[name]
    model = about(shift)
    before, setup = model.fit(X), model.fit(X)._problem.objective
    assert (setup is before._problem.objective) == (name != "beside an opaque object")
    change()
    assert [before.params, model.fit(X).params] == pytest.approx([4, 5])
    assert before.test({"": 5.0}).statistic == pytest.approx(3)


def test_the_environment_and_the_models_own_attributes_are_watched(monkeypatch):
    model = about(lambda: float(os.getenv("SHIFT", "0")))
    assert model.fit(X).params == pytest.approx(4)
    monkeypatch.setenv("SHIFT", "1")
    assert model.fit(X).params == pytest.approx(5)
    model.bounds[""] = (None, 2.0)
    assert model.fit(X).params == pytest.approx(2)


def test_what_a_function_does_not_read_may_change():
    settings, table, other = Settings(), pd.DataFrame({"a": [0.0]}), about(float).fit(X)
    softplus = jax.jit(lambda x: jax.nn.softplus(x) + jl.special.gammaln(x))
    watch = Watch([lambda: softplus(settings.shift + table["a"].sum() + other.params)], 2**20, setups.UNCHANGING)
    settings.record(), table["a"].sum(), softplus(1.0), other.confint()
    assert not watch.changed()


def test_a_model_keeps_a_bounded_number_of_shapes(monkeypatch):
    monkeypatch.setattr(setups, "_SHAPES_KEPT", 2)
    model = about(float)
    assert [model.fit(X[:n].astype(kind)).params for n, kind in ((3, int), (3, float), (2, float))] == [4, 4, 3]
    assert len(model._setups._known) == 2


def test_a_group_answers_for_the_column_that_was_fitted():
    table = {"g": np.repeat([0, 1, 2], [5, 6, 7]), "a": np.arange(18.0), "b": -np.arange(18.0)}
    column = ["a"]
    fit = jl.fit_groups(lambda mu, d: -0.5 * (d[column[0]] - mu) ** 2, 0.0, table, by="g")
    column[0] = "b"
    assert fit[0].confint({"mu": lambda mu: mu})["mu"].upper == pytest.approx(2 + 1.959964 / 5**0.5)


def with_rules(second, third=1.0):
    """y·p − eᵖ, with a factor in the rule for one higher derivative."""
    value, slope, bend = (jax.custom_jvp(lambda x: jnp.exp(x)) for _ in range(3))
    value.defjvp(lambda p, t: (value(*p), slope(*p) * t[0]))
    slope.defjvp(lambda p, t: (slope(*p), second * bend(*p) * t[0]))
    bend.defjvp(lambda p, t: (bend(*p), third * jnp.exp(*p) * t[0]))
    return lambda p, y: y * p - value(p)


def test_a_changed_rule_for_the_second_derivative_gives_the_new_answer():
    assert [jl.fit(with_rules(factor), 1.0, X).information[0, 0] for factor in (1.5, 1)] == pytest.approx(
        [18, 12], 1e-4
    )


def test_a_changed_derivative_that_only_a_users_gradient_takes_gives_the_new_answer():
    def slope(logpdf, of):
        return jax.grad(lambda y: of(jl.fit(logpdf, 1.0, y)))(X)[0]

    with jax.enable_x64(True):
        thirds = [slope(with_rules(1.0, third), lambda fit: fit.information[0, 0]) for third in (2.0, 1.0)]
        seen = [
            slope(lambda p, y, see=see: -((see(y) - p) ** 2), lambda fit: fit.params)
            for see in (jax.lax.stop_gradient, lambda y: y)
        ]
    assert [*thirds, *seen] == pytest.approx([2, 1, 0, 1 / 3])


def test_a_worker_whose_model_or_simulation_differs_refuses(monkeypatch):
    module = module_with(
        "import jax\nCOLUMN, SCALE = 1, 1.0\ndef logpdf(mu, x): return -0.5 * (x[:, COLUMN] - mu) ** 2\n"
        "def simulate(key, mu, x): return mu + SCALE * jax.random.normal(key, x.shape)"
    )
    monkeypatch.setitem(sys.modules, "settings", module)
    model, data = jl.Model(module.logpdf, 1.0, simulate=module.simulate), np.zeros((4, 5, 2)) + np.array([0.0, 7.0])

    class Differing(ThreadPoolExecutor):
        change = "COLUMN", 0

        def submit(self, *call):
            setattr(module, *self.change)
            return super().submit(*call)

    with Differing(1) as pool:
        with pytest.raises(RuntimeError, match="differs in this process"):
            model.fit_batch(data, executor=pool)
        pool.change = "SCALE", 1.0
        fit = model.fit_batch(data, executor=pool)
        pool.change = "SCALE", 2.0
        with pytest.raises(RuntimeError, match="differs in this process"):
            fit.with_covariance("expected", draws=10)


def test_a_fit_does_not_simulate_from_a_design_that_has_changed():
    x = np.array([1.0, 2, 3])
    model = jl.Model(
        lambda b, y: -0.5 * (y - b * x) ** 2, 0.0, simulate=lambda key, b, y: b * x + 0 * jax.random.normal(key, (3,))
    )
    old = model.fit(X)
    x *= 2
    with pytest.raises(RuntimeError, match="has changed since"):
        old.bootstrap(2, seed=0)
    assert model.fit(X).bootstrap(2, seed=0).params == pytest.approx([1, 1])


def test_an_ode_model_is_the_same_when_it_is_read_again():
    def logpdf(rate, y):
        term, options = diffrax.ODETerm(lambda t, y, _: -rate * y), {"adjoint": diffrax.ForwardMode(), "throw": False}
        return -((diffrax.diffeqsolve(term, diffrax.Euler(), 0.0, y[1], 0.5, 1.0, **options).ys - y[0]) ** 2)

    fit = jl.fit(logpdf, 0.5, np.array([0.25, 1.0]))
    assert pickle.loads(cloudpickle.dumps(fit))._problem.objective.key == fit._problem.objective.key
    assert fit.params == pytest.approx(1)


def test_no_function_is_traced_from_two_threads_at_once():
    inside, most = [], []

    def logpdf(mu, x):
        inside.append(1)
        threading.Event().wait(0.02)
        most.append(len(inside))
        inside.pop()
        return -0.5 * (x - mu) ** 2

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda shift: jl.fit(logpdf, 0.0, X + shift).params, range(4)))
    assert found == pytest.approx([4, 5, 6, 7]) and max(most) == 1


def test_a_batch_may_be_fitted_while_a_model_is_being_read():
    def logpdf(mu, x):
        return -0.5 * (x + about(float).fit_batch(np.ones((1100, 3))).params.mean() - mu) ** 2

    assert jl.fit(logpdf, 0.0, X).params == pytest.approx(5)
