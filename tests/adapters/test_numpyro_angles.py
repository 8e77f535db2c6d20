"""A circular support, against the closed form of the von Mises profile."""

import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import optimize, special, stats

import jaxlik as jl

Y = np.random.default_rng(1).vonmises(3.1, 4, 20)
DIRECTION = np.angle(np.exp(1j * Y).sum())


def directions(y):
    sample("y", dist.VonMises(sample("mu", dist.VonMises(0.0, 1.0)), sample("kappa", dist.Exponential(1.0))), obs=y)


MODEL = jl.from_numpyro(directions)


def statistic(mu):
    def least_cost(mu):
        def cost(kappa):
            return (np.log(special.i0(kappa)) - kappa * np.cos(Y - mu)).sum()

        return optimize.minimize_scalar(cost, bounds=(0, 50)).fun

    return 2 * (least_cost(mu) - least_cost(DIRECTION))


@pytest.mark.parametrize("start", [0.0, -3.0, DIRECTION - np.pi, 9.0])
def test_the_mean_direction_is_found_from_any_start(start):
    fit = MODEL.fit({"y": Y}, init={"mu": start})
    assert (fit.status, fit.params["mu"]) == (jl.Status.OK, pytest.approx(DIRECTION))


def test_a_prior_does_not_hold_the_direction_on_the_far_side():
    fit = jl.from_numpyro(directions, priors=True).fit({"y": Y})
    assert (fit.status, fit.params["mu"]) == (jl.Status.OK, pytest.approx(DIRECTION, abs=0.01))


def test_intervals_and_tests_cross_the_seam():
    fit = MODEL.fit({"y": Y})
    interval = fit.confint("mu")["mu"]
    assert interval.lower < np.pi < interval.upper < 4
    np.testing.assert_allclose([statistic(interval.lower), statistic(interval.upper)], stats.chi2.ppf(0.95, 1), 1e-5)
    wald = ((2 * np.pi - 3.1 - DIRECTION) / fit.stderr["mu"]) ** 2
    assert fit.test({"mu": -3.1}, method="wald").statistic == pytest.approx(wald)
    arc = np.array([interval.lower, interval.upper])
    np.testing.assert_allclose(fit.profile("mu", np.linspace(-np.pi, np.pi, 41)).region(), [arc - 2 * np.pi, arc], 1e-5)


def test_scattered_directions_leave_the_whole_circle():
    interval = MODEL.fit({"y": np.random.default_rng(4).vonmises(3.1, 0.3, 20)}).confint("mu")["mu"]
    assert interval.lower_status == interval.upper_status == jl.End.AT_BOUND
    assert interval.upper - interval.lower == pytest.approx(2 * np.pi)


def test_replicates_stay_beside_the_estimate():
    angles = MODEL.fit({"y": Y}).bootstrap(50, seed=0).params["mu"]
    assert angles.max() > np.pi and abs(angles - DIRECTION).max() < 1
