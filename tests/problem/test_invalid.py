"""Why a search could not start."""

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import LOGISTIC, NORMAL, X, regression
from numpy import nan

import jaxlik as jl


@pytest.mark.parametrize("data", [[2, nan, nan], [2, None, None], np.ma.array(X, mask=[0, 1, 1])])
def test_missing_values_are_named_by_row(data):
    with pytest.raises(ValueError, match=r"missing values \(NaN\): data in rows 1, 2\..*`weights`"):
        NORMAL.fit(data)


def test_a_missing_covariate_is_named_by_array_and_row():
    data = regression(0, binary=True)
    data["X"][17, 1] = nan
    with pytest.raises(ValueError, match=r"data\['X'\] in rows 17\."):
        LOGISTIC.fit(data)


def test_a_missing_value_is_named_when_a_density_passes_it_on():
    model = jl.Model(lambda p, d: jl.stats.poisson.logpmf(d["cases"], p["rate"]), {"rate": 1.0})
    data = {"cases": np.array([1.0, np.nan, 3.0, np.nan])}
    with pytest.raises(ValueError, match=r"missing values.*data\['cases'\] in rows 1, 3\."):
        model.fit(data)
    with pytest.raises(ValueError, match=r"missing values.*in rows 3\."):
        model.fit(data, weights=np.array([1.0, 0, 1, 1]))


def test_observations_that_are_impossible_at_the_start_are_named():
    with pytest.raises(ValueError, match=r"not finite at the start \(shift = 5\).* observations 0, 1 .*`init`"):
        jl.fit(lambda params, x: jnp.log(x - params["shift"]), {"shift": 5.0}, X)


@pytest.mark.quick
def test_the_where_trap_is_explained():
    def logpdf(params, x):
        return jnp.where(x > 3, jnp.sqrt((x - 3) * params["rate"]), 0.0) - params["rate"] - params["other"] ** 2

    with pytest.raises(ValueError, match=r"gradient in 'rate' is NaN.*`jnp\.where"):
        jl.fit(logpdf, {"other": 1.0, "rate": 1.0}, X)


def test_a_start_with_a_gradient_but_no_curvature():
    with pytest.raises(ValueError, match="second derivative in 'b' is NaN"):
        jl.fit(lambda p: -(p["a"] ** 2) - p["b"] ** 1.5, {"a": 1.0, "b": 0.0})


def test_a_bad_start_among_very_many_parameters_is_explained_without_a_hessian():
    with pytest.raises(ValueError, match=r"not finite at the start.* observations 7 "):
        jl.fit(lambda p: jnp.log(p) - p, np.where(np.arange(2000) == 7, -1.0, 1.0))
