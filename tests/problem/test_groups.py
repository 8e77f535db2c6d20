"""`fit_groups`. Unit-variance Gaussians keep compiling short, and have closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import norm

import jaxlik as jl
from jaxlik.data import grouping
from jaxlik.engine import drivers

Z = norm.ppf(0.975)


def gaussian(params, data):
    return -0.5 * (data["y"] - params["mu"]) ** 2


def noise(key, params, data):
    return data | {"y": params["mu"] + jax.random.normal(key, data["y"].shape)}


MODEL = jl.Model(gaussian, {"mu": 0.0})


def table_of(sizes, seed=0):
    """Rows of different groups are interleaved."""
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return pd.DataFrame({"g": g, "y": g % 3 + rng.normal(size=len(g))})


SIZES = np.array([5, 1, 8, 3, 5, 7])
TABLE = table_of(SIZES)
MEANS = TABLE.groupby("g").y.mean().to_numpy()


def lengths(fit):
    return [part.sample.arrays[0].shape[1] for part, _ in fit._problem.parts]


@pytest.fixture
def stepped(monkeypatch):
    """For a model that is fitted once, to a few rows: compiling its search would be the whole cost."""
    monkeypatch.setattr(drivers, "fused", lambda *arguments: drivers.stepped(*arguments, True)[0])


@pytest.fixture(scope="module")
def fit():
    """Padded to several lengths, as a table of millions of rows would be."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grouping, "_SPARE_NUMBERS", 20)
        fit = MODEL.fit_groups(TABLE, by="g")
    assert lengths(fit) == [8, 1]
    return fit


@pytest.mark.quick
def test_padding_counts_for_nothing(fit):
    squares = TABLE.groupby("g").y.var(ddof=0).to_numpy() * SIZES
    np.testing.assert_allclose(fit.params["mu"], MEANS, atol=1e-9)
    np.testing.assert_allclose(fit.stderr["mu"], SIZES**-0.5)
    np.testing.assert_allclose(fit.bic, np.log(SIZES) + squares, atol=1e-9)
    assert fit.observations.tolist() == SIZES.tolist()
    assert fit.groups["g"].tolist() == list(range(6))


def test_questions_are_answered_for_each_group(fit):
    np.testing.assert_allclose(fit.confint()["mu"].upper, MEANS + Z / np.sqrt(SIZES), atol=1e-6)
    null = np.arange(6.0)
    np.testing.assert_allclose(fit.test({"mu": null}).statistic, SIZES * (MEANS - null) ** 2, atol=1e-8)
    curve = fit.profile("mu", MEANS[:, None] + [-1.0, 2.0])
    np.testing.assert_allclose(curve.statistic, SIZES[:, None] * [1.0, 4.0], atol=1e-8)


def test_a_selection_keeps_its_keys_and_its_order(fit):
    some = fit[[4, 1, 1, 2]][1:]
    assert some.groups["g"].tolist() == [1, 1, 2]
    np.testing.assert_allclose(some.test({"mu": 0.0}).statistic, (SIZES * MEANS**2)[[1, 1, 2]], atol=1e-8)
    assert len(fit[fit.status != jl.Status.OK]) == 0


def test_one_group_is_a_single_fit_of_its_own_rows(fit):
    rows = TABLE[TABLE.g == 4]
    held = MODEL.fit(rows, fixed={"mu": 0.0})
    assert fit[4].observations == 5
    assert jl.compare(held, fit[4]).statistic[1] == pytest.approx(5 * MEANS[4] ** 2)


def test_the_sandwich_ignores_padding(fit):
    several = fit[SIZES > 1]
    squares = TABLE.groupby("g").y.var(ddof=0).to_numpy() * SIZES
    alone = [each.with_covariance("sandwich").stderr["mu"] for each in several[:1]]
    robust = several.with_covariance("sandwich").stderr["mu"]
    np.testing.assert_allclose(robust[:1], alone)
    np.testing.assert_allclose(robust, (np.sqrt(squares) / SIZES)[SIZES > 1])


def test_fits_to_one_table_compare_however_they_are_padded(fit):
    held = MODEL.fit_groups(TABLE, by="g", fixed={"mu": np.arange(6.0)})
    assert lengths(held) != lengths(fit)
    np.testing.assert_allclose(jl.compare(held, fit).statistic[:, 1], SIZES * (MEANS - np.arange(6)) ** 2)
    with pytest.raises(ValueError, match="different data"):
        jl.compare(fit, MODEL.fit_groups(TABLE.assign(y=TABLE.y + 1), by="g"))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, dict])
def test_several_keys_and_a_column_of_weights(library, stepped):
    columns = {
        "site": np.array(["b", "a", "b", "a", "a", "b", "a", "a"]),
        "day": np.array([2, 10, 2, 9, 10, 2, 10, 10]),
        "y": np.array([1.0, 2.0, 4.0, 7.0, 5.0, np.nan, 5.0, 5.0]),
        "n": np.array([2, 1, 1, 1, 1, 0, 0, 1]),
    }
    for weights in ("n", columns["n"]):
        fit = MODEL.fit_groups(library(columns), by=["site", "day"], weights=weights)
        assert list(zip(fit.groups["site"], fit.groups["day"])) == [("a", 9), ("a", 10), ("b", 2)]
        np.testing.assert_allclose(fit.params["mu"], [7, 4, 2], atol=1e-9)
        assert fit.observations.tolist() == [1, 3, 3]
    assert fit[2].test({"mu": 0.0}).statistic == pytest.approx(12)


def test_a_few_compilations_serve_hundreds_of_sizes(compilations):
    table = table_of(np.arange(1, 501))
    with compilations() as compiled:
        fit = jl.Model(gaussian, lambda data: {"mu": data["y"].mean() + 1}).fit_groups(table, by="g")
    assert len(compiled) <= 8
    np.testing.assert_allclose(fit.params["mu"], table.groupby("g").y.mean(), atol=1e-9)


@pytest.mark.parametrize("total", [np.sum, jnp.sum])
def test_init_sees_no_padding(total):
    fit = MODEL.fit_groups(TABLE, by="g", init=lambda data: {"mu": total(data["y"]) + len(data["y"])})
    np.testing.assert_allclose(fit._start[0], SIZES * MEANS + SIZES)


def test_one_group_with_nan_harms_no_other():
    spoilt = TABLE.assign(y=TABLE.y.where(TABLE.index != TABLE.index[TABLE.g == 3][-1]))
    with pytest.warns(jl.FitWarning, match="5 OK, 1 INVALID") as caught:
        fit = MODEL.fit_groups(spoilt, by="g")
    assert len(caught) == 1
    np.testing.assert_allclose(fit.params["mu"], np.where(np.arange(6) == 3, np.nan, MEANS), atol=1e-9)
    assert "in rows 2" in fit[3].message


def test_a_key_is_answered_with_how_to_select_a_group():
    with pytest.raises(TypeError, match=r"fit\.groups\[column\] == key"):
        MODEL.fit_groups(TABLE, by="g")["north"]


PAIR = table_of([3, 4], seed=1)
Y = [PAIR.y[PAIR.g == g].to_numpy() for g in (0, 1)]


@pytest.mark.parametrize(
    ("logpdf", "estimate"),
    [
        (lambda p, d: gaussian(p, d).sum(), np.mean),
        # Zero at the start, this coefficient hides the mixing there.
        (lambda p, d: -0.5 * (d["y"] - p["mu"] * d["y"].sum()) ** 2, lambda y: 1 / len(y)),
        (lambda p, d: -0.5 * (d["y"] - p["mu"] * len(d["y"])) ** 2, lambda y: y.mean() / len(y)),
        (lambda p, d: gaussian(p, {"y": d["y"].at[-1].add(3.0)}), lambda y: y.mean() + 3 / len(y)),
    ],
    ids=["total", "sum of rows", "length", "last row"],
)
def test_a_model_that_padding_would_change_is_batched_by_size(logpdf, estimate, stepped):
    fit = jl.Model(logpdf, {"mu": 0.0}).fit_groups(PAIR, by="g")
    np.testing.assert_allclose(fit.params["mu"], [estimate(y) for y in Y], atol=1e-9)


def test_a_group_keeps_the_model_as_it_was_fitted(stepped):
    shift = np.zeros(1)
    fit = jl.Model(lambda p, d: gaussian(p, {"y": d["y"] - shift}), {"mu": 0.0}).fit_groups(PAIR, by="g")
    shift += 5
    assert fit[0].test({"mu": 0.0}).statistic == pytest.approx(3 * Y[0].mean() ** 2)


def test_a_bootstrap_of_padded_groups_has_their_own_sizes():
    fit = jl.Model(gaussian, {"mu": 0.0}, simulate=noise).fit_groups(TABLE, by="g")
    assert lengths(fit) == [8]
    replicates = fit.bootstrap(2000, seed=0)
    np.testing.assert_allclose(replicates.params["mu"].reshape(6, -1).std(axis=1), SIZES**-0.5, rtol=0.06)
    assert replicates[2000].observations == 1


def test_groups_are_not_padded_if_simulate_mixes_rows(stepped):
    def centred(key, params, data):
        y = noise(key, params, data)["y"]
        return data | {"y": y - y.mean()}

    fit = jl.Model(gaussian, {"mu": 0.0}, simulate=centred).fit_groups(PAIR, by="g")
    np.testing.assert_allclose(fit.bootstrap(5, seed=0).params["mu"], 0, atol=1e-9)


def test_a_simulate_that_never_works_does_not_prevent_padding():
    def refuse(key, params, data):
        raise ValueError("no sampler")

    assert lengths(jl.Model(gaussian, {"mu": 0.0}, simulate=refuse).fit_groups(TABLE, by="g")) == [8]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"by": "group"}, "must name a column of the table: 'g', 'y'"),
        (TABLE, {"by": []}, "`by` names no column"),
        (TABLE, {"by": None}, "`by` names no column"),
        (TABLE.groupby("g"), {"by": "g"}, "DataFrameGroupBy is a table that is already grouped.*by='column'"),
        (pl.DataFrame({"g": [0], "y": [1.0]}).group_by("g"), {"by": "g"}, "already grouped"),
        (TABLE[:0], {"by": "g"}, "table is empty"),
        (TABLE.assign(g=TABLE.g.where(TABLE.g > 0)), {"by": "g"}, "missing values"),
        (pl.DataFrame({"g": ["a", None], "y": [1.0, 2.0]}), {"by": "g"}, "missing values"),
        (TABLE, {"by": "g", "weights": np.ones(6)}, "one for each row"),
        (TABLE, {"by": "g", "weights": "y"}, "not negative"),
        ({"g": [0, 1], "y": np.zeros(3)}, {"by": "g"}, "the table has 2 rows"),
        (np.zeros((3, 2)), {"by": 0}, "pandas or Polars table"),
    ],
)
def test_bad_input_is_explained(table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MODEL.fit_groups(table, **options)


def test_parameters_must_have_one_shape_in_all_groups():
    with pytest.raises(ValueError, match="shapes differ between groups"):
        jl.Model(gaussian, lambda data: {"mu": np.zeros(len(data["y"]))}).fit_groups(TABLE, by="g")


def test_an_init_written_with_jax_is_not_compiled_for_each_size(compilations, stepped):
    def start(xp, y):
        spread = xp.log(xp.std(y, ddof=1) + 1) + xp.nanmean(xp.where(y > 0, y, 0.5) ** 3)
        return xp.mean(y) + spread + xp.max(abs(y[1:])) * xp.tanh(y[0]) + xp.sum(y > 0) // 2

    table = table_of(np.arange(2, 30))
    MODEL.fit_groups(table, by="g")
    with compilations() as compiled:
        fit = MODEL.fit_groups(table, by="g", init=lambda data: {"mu": start(jnp, data["y"])})
    assert len(compiled) < 28
    np.testing.assert_allclose(fit._start[0], [start(np, y.to_numpy()) for _, y in table.groupby("g").y])
