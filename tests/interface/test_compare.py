"""`compare`: nested fits, and whether two fits are to the same data."""

import jax
import numpy as np
import pytest
from aliased_designs import DESIGNS, DOSE, Y, restricted
from core_models import LINE, LOCATION, NORMAL, X, line, regression, warned
from numpy import nan
from numpy.testing import assert_allclose
from scipy import stats

import jaxlik as jl


@pytest.mark.quick
def test_nested_fits_are_compared_with_their_neighbours():
    data = regression(0)
    fits = [LINE.fit(data, fixed=fixed) for fixed in ({"beta[1]": 0, "beta[2]": 0}, {"beta[2]": 0}, {})]
    squares = np.array([np.linalg.lstsq(data["X"][:, :k], data["y"])[1][0] for k in (1, 2, 3)])
    table, gains = jl.compare(*fits), -np.diff(squares)
    assert_allclose([table.loglik, table.aic], [-squares / 2, squares + 2 * np.arange(1, 4)])
    assert_allclose(table.bic, squares + np.log(40) * np.arange(1, 4))
    assert_allclose([table.statistic, table.pvalue], [[nan, *gains], [nan, *stats.chi2.sf(gains, 1)]])
    backward = jl.compare(fits[2], fits[0])
    assert backward.df[1] == 2 and backward.statistic[1] == pytest.approx(gains.sum())


def test_models_with_different_covariates_are_of_the_same_data():
    data = regression(0)
    small = jl.fit(lambda p, d: -0.5 * (d["y"] - p["mu"]) ** 2, {"mu": 0.0}, {"y": data["y"]})
    assert jl.compare(small, LINE.fit(data)).df[1] == 2


def test_fits_to_different_data_are_not_compared():
    for other in (NORMAL.fit(X + 1), NORMAL.fit(X, weights=[1.0, 2.0, 1.0])):
        with pytest.raises(ValueError, match="different data"):
            jl.compare(NORMAL.fit(X), other)


def test_a_larger_model_that_fits_worse_has_no_test():
    data = regression(0)
    small, large = LINE.fit(data, fixed={"beta[0]": 0, "beta[2]": 0}), LINE.fit(data, fixed={"beta[1]": -9})
    assert np.isnan(warned("not nested", jl.compare, small, large).pvalue).all()


def mean_of(read, data, **options):
    return jl.fit(lambda p, d: -0.5 * (read(d) - p) ** 2, 0.0, data, **options)


def test_another_response_has_no_test():
    large = LINE.fit(regression(0))
    for small in mean_of(lambda d: d["z"], {"z": Y + 1}), mean_of(lambda d: d["y"] - d["z"], {"y": Y, "z": DOSE**2}):
        for pair in (small, large), (large, small):
            assert np.isnan(warned("different", jl.compare, *pair).pvalue).all()


def test_a_response_that_a_scan_does_not_read_is_not_read():
    def logpdf(response):
        return lambda p, d: jax.lax.scan(lambda c, row: (c, -0.5 * (row[response] - p.sum()) ** 2), 0.0, d)[1]

    data = {"y": Y, "z": Y + DOSE}
    small = jl.fit(logpdf("y"), np.zeros(1), data)
    large = jl.fit(lambda p, d: logpdf("z")(p[:1], d) - p[1] ** 2, np.zeros(2), data)
    assert np.isnan(warned("different", jl.compare, small, large).pvalue).all()


def test_a_design_in_the_span_of_a_larger_one_is_nested_in_it():
    levels = np.arange(40) % 3
    large = LINE.fit({"X": np.eye(3)[levels], "y": Y})

    def small(second):
        X = np.c_[np.ones(40), second]
        return jl.fit(lambda p, d: line({"beta": p}, d), np.zeros(2), {"X": X, "y": Y}), np.linalg.lstsq(X, Y)[1][0]

    trend, squares = small(levels)
    assert jl.compare(trend, large).statistic[1] == pytest.approx(squares - np.linalg.lstsq(np.eye(3)[levels], Y)[1][0])
    assert np.isnan(warned("different", jl.compare, small(np.arange(40))[0], large).pvalue).all()


def test_rows_that_only_the_larger_model_masks_are_other_data():
    def masking(p, d):
        return jax.numpy.where(d["x"] != d["x"], 0, -0.5 * (d["y"] - p[0] - p[1] * jax.numpy.nan_to_num(d["x"])) ** 2)

    data = {"y": Y, "x": np.where(np.arange(40) < 5, np.nan, DOSE)}
    with pytest.raises(ValueError, match="skips missing values"):
        jl.compare(mean_of(lambda d: d["y"], data), jl.fit(masking, np.zeros(2), data))


def test_data_is_known_by_its_numbers():
    data = regression(0, binary=True)
    large = LINE.fit(data)
    for small in (
        mean_of(lambda y: y, data["y"].astype(bool).reshape(8, 5), weights=np.ones((8, 5))),
        jl.fit(lambda p, d: -0.5 * (d["y"] - d["X"] @ p) ** 2, np.zeros(2), data | {"X": data["X"][:, :2]}),
    ):
        assert jl.compare(small, large).pvalue[1] > 0


def test_columns_of_one_matrix_are_told_apart():
    table = np.column_stack([DOSE, Y, Y + 1])
    large = jl.fit(lambda p, m: -0.5 * (m[:, 1] - p[0] - p[1] * m[:, 0]) ** 2, np.zeros(2), table)
    assert jl.compare(mean_of(lambda m: m[:, 1], table), large).statistic[1] == pytest.approx(
        restricted(DESIGNS["empty"], [1])[1]
    )
    assert np.isnan(warned("different", jl.compare, mean_of(lambda m: m[:, -1], table), large).pvalue).all()


def test_each_data_set_is_compared_by_itself():
    large = LINE.fit_batch({"X": np.stack([DESIGNS["full"]] * 4), "y": np.tile(Y, (4, 1))})
    small = LOCATION.fit_batch(np.stack([Y, Y[::-1], Y, -Y]))
    found = warned("different data in 2 of 4", jl.compare, small, large)
    assert np.isnan(found.pvalue[:, 1]).tolist() == [False, True, False, True]


def test_the_same_data_in_fewer_terms():
    rows, sites = LOCATION.fit(Y), np.arange(40) % 7

    def summed(p, d):
        return jax.ops.segment_sum(line({"beta": p}, d), sites, 7)

    table = jl.compare(rows, jl.fit(summed, np.zeros(3), regression(0)))
    assert table.statistic[1] == pytest.approx(restricted(DESIGNS["full"], [1, 2])[1])
    assert_allclose(table.bic, np.log(40) * np.array([1, 3]) - 2 * table.loglik)
    assert "BIC counts the most" in str(table)


def test_fewer_terms_that_are_not_sums_are_other_data():
    lagged = jl.fit(lambda p, y: -0.5 * (y[1:] - p[0] - p[1] * y[:-1]) ** 2, np.zeros(2), Y)
    with pytest.raises(ValueError, match="40 observations against 39"):
        jl.compare(LOCATION.fit(Y), lagged)


def test_sandwich_fits_have_no_likelihood_ratio():
    with pytest.raises(ValueError, match="`compare` relies on the model being right"):
        jl.compare(NORMAL.fit(X, fixed={"mu": 0}), NORMAL.fit(X).with_covariance("sandwich"))
