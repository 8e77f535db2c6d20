"""The warning about a scale whose random effects are ordinary parameters."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import jaxlik as jl

rng = np.random.default_rng(0)
GROUP = np.arange(12) % 3
DATA = {"x": rng.normal(size=12), "y": np.array([3.0, -2, 5])[GROUP] + rng.normal(size=12), "group": GROUP}


def model(effects, priors):
    def regression(x, y, group):
        sample("y", dist.Normal(effects(sample("tau", dist.HalfNormal(1.0)), x, group), 1), obs=y)

    return jl.from_numpyro(regression, priors=priors)


def centred(tau, x, group):
    return sample("u", dist.Normal(0, tau).expand([3]))[group]


def non_centred(tau, x, group):
    return tau * sample("u", dist.Normal(0, 1).expand([3]))[group]


def decay(tau, x, group):
    return jnp.exp(-tau * x) * sample("u", dist.Normal(0, 1).expand([3]))[group]


def flagged():
    return pytest.warns(jl.FitWarning, match="'tau' sets the spread of 'u'.*`fixed=`")


@pytest.mark.filterwarnings("ignore:SINGULAR")
@pytest.mark.parametrize(("effects", "priors"), [(centred, False), (centred, ["u"]), (non_centred, True)])
def test_a_scale_with_its_effects_is_flagged(effects, priors):
    with flagged():
        model(effects, priors).fit(DATA)


def test_batches_and_groups_are_flagged():
    twice = {name: np.stack([column, column]) for name, column in DATA.items()}
    with flagged():
        model(non_centred, True).fit_batch(twice)
    with flagged():
        table = {name: column.ravel() for name, column in twice.items()} | {"set": np.repeat([0, 1], 12)}
        model(non_centred, True).fit_groups(table, by="set")


@pytest.mark.filterwarnings("error::jaxlik.FitWarning")
def test_a_fixed_scale_and_an_ordinary_factor_are_not_flagged():
    assert model(non_centred, True).fit(DATA, fixed={"tau": 2.0}).converged
    assert model(decay, True).fit(DATA).converged


def test_a_scale_that_has_collapsed_to_zero_is_flagged():
    with flagged():
        fit = model(non_centred, True).fit(DATA | {"y": 0.01 * DATA["y"]})
    assert fit.params["tau"] == 0
