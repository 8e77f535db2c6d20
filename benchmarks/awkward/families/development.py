"""Families whose profiles switch between branches, level off, or end on a bound."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, expit
from jax.scipy.stats import cauchy, norm, poisson
from scipy import signal, stats

from benchmarks.awkward.axes import Linear, Log
from benchmarks.awkward.family import POSITIVE, Family, log_uniform

STICK_X = np.arange(1.0, 16)
B_VALUES = np.array([0, 10, 20, 30, 50, 80, 100, 150, 200, 400, 600, 800.0])  # s/mm²
VOXEL_NOISE = 25
CHANNELS = np.arange(30.0)
LOG_DOSES = np.repeat(np.arange(-3.0, 4), 2)


def _stick(p, xp):
    return p["level"] + p["slope"] * STICK_X + p["change"] * xp.maximum(STICK_X - p["knot"], 0)


def _draw_stick(rng):
    true = dict(zip(("level", "slope", "change", "knot"), rng.uniform([1, 0, 0.4, 5], [3, 0.4, 1.5, 11])))
    return {"y": rng.normal(_stick(true, np), rng.uniform(0.6, 1.2))}


def _decays(p, xp):
    return p["s0"] * (p["f"] * xp.exp(-B_VALUES * p["fast"]) + (1 - p["f"]) * xp.exp(-B_VALUES * p["slow"]))


def _draw_voxel(rng):
    true = dict(zip(("s0", "f", "slow"), rng.uniform([900, 0.02, 5e-4], [1100, 0.3, 1.8e-3])))
    return {"y": rng.normal(_decays(true | {"fast": log_uniform(rng, 0.008, 0.08)}, np), VOXEL_NOISE)}


def _spectrum(p, xp):
    return p["background"] + p["height"] * xp.exp(-0.5 * ((CHANNELS - p["centre"]) / p["width"]) ** 2)


def _draw_spectrum(rng):
    true = dict(zip(("background", "height", "centre", "width"), rng.uniform([2, 4, 11, 1.2], [8, 14, 19, 3])))
    return {"counts": rng.poisson(_spectrum(true, np))}


def _draw_arma(rng):
    ar, ma = rng.uniform([-0.3, -0.4], [0.9, 0.7])
    return {"y": signal.lfilter([1, ma], [1, -ar], rng.normal(0, log_uniform(rng, 0.5, 2), 150))[-50:]}


def _arma(p, data):
    """Conditional on a first value and error of zero."""

    def step(prediction, y):
        error = y - prediction
        return p["ar"] * y + p["ma"] * error, error

    return norm.logpdf(jax.lax.scan(step, jnp.zeros(()), data["y"])[1], 0, p["sd"])


def _skew_normal(p, data):
    z = (data["x"] - p["loc"]) / p["scale"]
    return jnp.log(2 / p["scale"]) + norm.logpdf(z) + norm.logcdf(p["slant"] * z)


def _draw_reaction_times(rng):
    mu, sigma, tau = rng.uniform([0.35, 0.03, 0.04], [0.5, 0.07, 0.2])
    return {"x": rng.normal(mu, sigma, 25) + rng.exponential(tau, 25)}


def _ex_gaussian(p, data):
    z, ratio = (data["x"] - p["mu"]) / p["sigma"], p["sigma"] / p["tau"]
    return -jnp.log(p["tau"]) + ratio**2 / 2 - z * ratio + norm.logcdf(z - ratio)


def _stable_ex_gaussian(p, data):
    """Far in the tail, the series for Mills' ratio lets the large squares cancel exactly."""
    z, ratio = (data["x"] - p["mu"]) / p["sigma"], p["sigma"] / p["tau"]
    t = ratio - z
    exponent = jnp.where(t > 30, -(z**2) / 2, ratio * (ratio / 2 - z))
    factor = jnp.where(t > 30, (1 - 1 / t**2 + 3 / t**4) / (t * np.sqrt(2 * np.pi)), erfc(t / np.sqrt(2)) / 2)
    return exponent + jnp.log(factor / p["tau"])


def _dose_response(p, xp):
    return p["bottom"] + (p["top"] - p["bottom"]) / (1 + xp.exp(p["hill"] * (p["log_ec50"] - LOG_DOSES)))


def _stable_dose_response(p, data):
    logit = p["hill"] * (LOG_DOSES - p["log_ec50"])
    return norm.logpdf(data["y"], p["bottom"] * expit(-logit) + p["top"] * expit(logit), p["sd"])


def _draw_dose_response(rng):
    true = dict(zip(("bottom", "top", "log_ec50", "hill"), rng.uniform([-5, 80, -1.5, 0.7], [10, 110, 2, 2.5])))
    return {"y": rng.normal(_dose_response(true, np), rng.uniform(4, 12))}


FAMILIES = (
    Family(
        "broken_stick",
        draw=_draw_stick,
        logpdf=lambda p, data: norm.logpdf(data["y"], _stick(p, jnp), p["sd"]),
        init={"level": 2.0, "slope": 0.2, "change": 1.0, "knot": 8.3, "sd": 1.0},
        bounds={"knot": (1, 15), "sd": POSITIVE},
        target="change",
        search={
            "level": Linear(-3, 7),
            "slope": Linear(-2, 2),
            "change": Linear(-2, 3),
            "knot": Linear(1, 15),
            "sd": Log(0.5, 2),
        },
    ),
    Family(
        "two_decays",
        draw=_draw_voxel,
        logpdf=lambda p, data: norm.logpdf(data["y"], _decays(p, jnp), VOXEL_NOISE),
        init=lambda data: {"s0": data["y"][0], "f": 0.1, "slow": 1e-3, "fast": 0.02},
        bounds={"s0": POSITIVE, "f": (0, 0.6), "slow": (1e-5, 3e-3), "fast": (3e-3, 0.3)},
        target="f",
        search={"s0": Log(850, 1150), "f": Linear(0, 0.6), "slow": Linear(1e-5, 3e-3), "fast": Log(3e-3, 0.3)},
    ),
    Family(
        "poisson_peak",
        draw=_draw_spectrum,
        logpdf=lambda p, data: poisson.logpmf(data["counts"], _spectrum(p, jnp)),
        init={"background": 5.0, "height": 8.0, "centre": 15.0, "width": 2.0},
        bounds={"background": POSITIVE, "height": POSITIVE, "centre": (0, 29), "width": (0.5, 10)},
        target="height",
        search={"background": Linear(0, 10), "height": Linear(0, 25), "centre": Linear(0, 29), "width": Log(0.5, 10)},
    ),
    Family(
        "arma",
        draw=_draw_arma,
        logpdf=_arma,
        init={"ar": 0.3, "ma": 0.1, "sd": 1.0},
        bounds={"ar": (-0.99, 0.99), "ma": (-0.99, 0.99), "sd": POSITIVE},
        target="ar",
        search={"ar": Linear(-0.99, 0.99), "ma": Linear(-0.99, 0.99), "sd": Log(0.4, 2.5)},
    ),
    Family(
        "skew_normal",
        draw=lambda rng: {"x": stats.skewnorm.rvs(*rng.uniform([0, 9, 1.5], [5, 11, 2.5]), 30, random_state=rng)},
        logpdf=_skew_normal,
        init={"loc": 10.0, "scale": 2.0, "slant": 1.0},
        bounds={"scale": POSITIVE},
        target="loc",
        search={"loc": Linear(6, 16), "scale": Log(0.8, 5), "slant": Linear(-5, 5)},
    ),
    Family(
        "ex_gaussian",
        draw=_draw_reaction_times,
        logpdf=_ex_gaussian,
        init={"mu": 0.4, "sigma": 0.05, "tau": 0.1},
        bounds={"sigma": POSITIVE, "tau": POSITIVE},
        target="mu",
        stable_logpdf=_stable_ex_gaussian,
        search={"mu": Linear(0.25, 0.7), "sigma": Log(0.005, 0.15), "tau": Log(0.01, 0.3)},
    ),
    Family(
        "cauchy_scale",
        draw=lambda rng: {"x": rng.normal(0, 3) + log_uniform(rng, 0.5, 10) * rng.standard_cauchy(5)},
        logpdf=lambda p, data: cauchy.logpdf(data["x"], p["centre"], p["scale"]),
        init={"centre": 0.0, "scale": 1.0},
        bounds={"scale": POSITIVE},
        target="scale",
        search={"centre": Linear(-20, 20), "scale": Log(0.05, 30)},
    ),
    Family(
        "four_logistic",
        draw=_draw_dose_response,
        logpdf=lambda p, data: norm.logpdf(data["y"], _dose_response(p, jnp), p["sd"]),
        init=lambda data: {"bottom": data["y"].min(), "top": data["y"].max(), "log_ec50": 0.0, "hill": 1.0, "sd": 10.0},
        bounds={"hill": POSITIVE, "sd": POSITIVE},
        target="log_ec50",
        stable_logpdf=_stable_dose_response,
        # Where the curve tends to an exponential, an asymptote grows as exp(hill * log_ec50).
        search={
            "bottom": Linear(-30, 30, decades=250),
            "top": Linear(50, 150, decades=250),
            "log_ec50": Linear(-3, 3, decades=1.5),
            "hill": Log(0.3, 8),
            "sd": Log(3, 15),
        },
    ),
)
