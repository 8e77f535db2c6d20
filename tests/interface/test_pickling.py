"""Models and results pickle, and refuse to load as another model."""

import pickle

import cloudpickle
import numpy as np
import pytest
from scipy.stats import norm

import jaxlik as jl

pytestmark = pytest.mark.quick

Z = norm.ppf(0.975)
BATCH = np.random.default_rng(0).normal(size=(4096, 4))


def shifted_gaussian(shift):
    """Its estimate is the mean less `shift[0]`."""
    return jl.Model(lambda p, y: -0.5 * (y - p["mu"] - shift[0]) ** 2, {"mu": 0.0})


def round_trip(value):
    return pickle.loads(cloudpickle.dumps(value))


def test_a_model_pickles_with_its_closure():
    model = shifted_gaussian(np.array([2.0]))
    model.fit(BATCH[0])
    assert round_trip(model).fit(BATCH[0]).params["mu"] == pytest.approx(BATCH[0].mean() - 2)


def test_results_pickle_and_still_answer():
    fit = shifted_gaussian(np.array([2.0])).fit(BATCH[0])
    again, intervals, curve = round_trip((fit, fit.confint(), fit.profile(lambda p: 2 * p["mu"], [-4.0, -3.0])))
    mu = BATCH[0].mean() - 2
    assert intervals.fit is again
    assert round_trip(again).confint()["mu"].upper == pytest.approx(mu + Z / 2)
    np.testing.assert_allclose(curve.region(), [(2 * mu - Z, 2 * mu + Z)], rtol=1e-6)


def test_parameters_in_any_container_pickle():
    fit = jl.fit(lambda p, y: -0.5 * (y - p[0]["mu"]) ** 2, ({"mu": 0.0},), BATCH[0])
    assert round_trip(fit).params[0]["mu"] == pytest.approx(BATCH[0].mean())


def test_a_selection_pickles_only_its_own_data():
    fit = shifted_gaussian(np.zeros(1)).fit_batch(BATCH)
    content = cloudpickle.dumps(fit[[7, 3]])
    assert len(content) < BATCH.nbytes / 4
    np.testing.assert_allclose(pickle.loads(content).test({"mu": 0}).statistic, 4 * BATCH[[7, 3]].mean(1) ** 2)


def test_unpickling_refuses_a_closure_that_changed_after_the_fit():
    shift = np.array([2.0])
    fit = shifted_gaussian(shift).fit(BATCH[0])
    shift += 1e-3
    with pytest.raises(RuntimeError, match="has changed since"):
        round_trip(fit)


def test_unpickling_refuses_a_model_that_reads_other_columns():
    columns = ["a", "b"]
    data = {"a": BATCH[0], "b": BATCH[1]}
    fit = jl.fit(lambda p, d: -0.5 * (d[columns[0]] - p["mu"] * d[columns[1]]) ** 2, {"mu": 0.0}, data)
    columns.reverse()
    with pytest.raises(RuntimeError, match="has changed since"):
        round_trip(fit)
