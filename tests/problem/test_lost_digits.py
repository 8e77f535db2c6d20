"""Narrow floats whose rounding changes a fit are named, and others pass."""

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import location, normal
from jax.scipy.stats import poisson

import jaxlik as jl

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
