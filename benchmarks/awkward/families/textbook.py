"""Families of one or two parameters whose profile is known exactly, each with a careless start."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special, stats
from scipy.special import expit

from benchmarks.awkward import profiles
from benchmarks.awkward.family import POSITIVE, UNIT, Family, log_uniform

_MAGNITUDES = np.geomspace(1e-2, 1e5, 29)
REAL_GRID = np.concatenate([-_MAGNITUDES[::-1], [0], _MAGNITUDES])
POSITIVE_GRID = np.append(0, np.geomspace(1e-9, 1e12, 169))
UNIT_GRID = np.concatenate([[0], expit(np.linspace(-20, 20, 161)), [1]])


def _not_all_zero(draw):
    while not (counts := draw()).any():
        pass
    return {"counts": counts}


def _draw_binary(rng):
    x = rng.normal(size=10).round(1)  # ties make quasi-complete separation possible
    return {
        "x": x,
        "successes": rng.binomial(1, expit(rng.normal() + rng.uniform(0, 4) * x)),
        "trials": np.ones(10),
    }


def _draw_two_by_two(rng):
    trials = rng.integers(2, 15, 2)
    return {"x": [0, 1], "successes": rng.binomial(trials, rng.uniform(0.02, 0.6, 2)), "trials": trials}


def _draw_on_off(rng):
    signal, background, exposure = rng.uniform([0, 0.1, 0.5], [2, 4, 5])
    return {
        "on": rng.poisson(signal + background),
        "off": rng.poisson(exposure * background),
        "exposure": exposure,
    }


def _draw_studies(rng):
    within = log_uniform(rng, 0.05, 1, 5)
    return {"effect": rng.normal(0.3, np.sqrt(within + rng.uniform(0, 0.3))), "within": within}


def _draw_binomial(rng):
    trials, rare = rng.integers(1, 60), log_uniform(rng, 0.003, 0.3)
    return {"successes": rng.binomial(trials, rng.choice([rare, 1 - rare])), "trials": trials}


def _draw_near_poisson(rng):
    mean, size = log_uniform(rng, 1, 10), log_uniform(rng, 2, 100)
    return _not_all_zero(lambda: rng.negative_binomial(size, size / (size + mean), 12))


def _draw_zero_inflated(rng):
    rate, inflation = rng.uniform([0.4, 0], [3, 0.4])
    return _not_all_zero(lambda: rng.poisson(rate, 15) * (rng.random(15) > inflation))


def _weibull(params, data):
    shape, ratio = params["shape"], data["x"] / params["scale"]
    return jnp.log(shape / params["scale"]) + (shape - 1) * jnp.log(ratio) - ratio**shape


def _logistic(params, data):
    logit = params["intercept"] + params["slope"] * data["x"]
    return data["successes"] * logit - data["trials"] * jax.nn.softplus(logit)


def _on_off(params, data):
    on = stats.poisson.logpmf(data["on"], params["signal"] + params["background"])
    return on + stats.poisson.logpmf(data["off"], data["exposure"] * params["background"])


def _random_effects(params, data):
    return stats.norm.logpdf(data["effect"], params["mean"], jnp.sqrt(data["within"] + params["between"]))


def _binomial(params, data):
    failures = data["trials"] - data["successes"]
    return special.xlogy(data["successes"], params["p"]) + special.xlog1py(failures, -params["p"])


def _negative_binomial(params, data):
    counts, mean, size = data["counts"], params["mean"], params["size"]
    coefficient = special.gammaln(counts + size) - special.gammaln(size) - special.gammaln(counts + 1)
    return coefficient + size * jnp.log(size / (size + mean)) + counts * jnp.log(mean / (size + mean))


def _zero_inflated(params, data):
    poisson = jnp.exp(stats.poisson.logpmf(data["counts"], params["rate"]))
    return jnp.log(params["inflation"] * (data["counts"] == 0) + (1 - params["inflation"]) * poisson)


_LOGISTIC = {
    "logpdf": _logistic,
    "init": {"intercept": 0.0, "slope": 0.0},
    "target": "slope",
    "profile": profiles.logistic,
    "grid": REAL_GRID,
    "diverges": profiles.separated,
}
_RANDOM_EFFECTS = {
    "draw": _draw_studies,
    "logpdf": _random_effects,
    "init": {"mean": 0.0, "between": 0.1},
    "bounds": {"between": POSITIVE},
}

FAMILIES = (
    Family(
        "normal",
        draw=lambda rng: {"x": rng.normal(rng.normal(0, 10), log_uniform(rng, 0.01, 100), 2)},
        logpdf=lambda params, data: stats.norm.logpdf(data["x"], params["mean"], params["sd"]),
        init={"mean": 0.0, "sd": 1.0},
        bounds={"sd": POSITIVE},
        target="mean",
        profile=profiles.normal,
        grid=REAL_GRID,
    ),
    Family(
        "gamma",
        draw=lambda rng: {"x": rng.gamma(log_uniform(rng, 0.3, 10), log_uniform(rng, 0.01, 100), 3)},
        logpdf=lambda params, data: stats.gamma.logpdf(data["x"], params["shape"], scale=params["scale"]),
        init={"shape": 1.0, "scale": 1.0},
        bounds={"shape": POSITIVE, "scale": POSITIVE},
        target="shape",
        profile=profiles.gamma,
        grid=POSITIVE_GRID[POSITIVE_GRID < 1e9],  # rounding takes over beyond
    ),
    Family(
        "weibull",
        draw=lambda rng: {"x": log_uniform(rng, 0.1, 100) * rng.weibull(log_uniform(rng, 0.5, 5), 3)},
        logpdf=_weibull,
        init={"shape": 1.0, "scale": 1.0},
        bounds={"shape": POSITIVE, "scale": POSITIVE},
        target="scale",
        profile=profiles.weibull,
        grid=POSITIVE_GRID,
    ),
    Family(
        "cauchy",
        draw=lambda rng: {"x": rng.normal(0, 3) + rng.standard_cauchy(5)},
        logpdf=lambda params, data: stats.cauchy.logpdf(data["x"], params["location"], params["scale"]),
        init={"location": 0.0, "scale": 1.0},
        bounds={"scale": POSITIVE},
        target="location",
        profile=profiles.cauchy,
        grid=REAL_GRID,
    ),
    Family("logistic", draw=_draw_binary, **_LOGISTIC),
    Family("two_by_two", draw=_draw_two_by_two, **_LOGISTIC),
    Family(
        "on_off",
        draw=_draw_on_off,
        logpdf=_on_off,
        init={"signal": 1.0, "background": 1.0},
        bounds={"signal": POSITIVE, "background": POSITIVE},
        target="signal",
        profile=profiles.on_off,
        grid=POSITIVE_GRID[POSITIVE_GRID < 1e4],
    ),
    Family(
        "between_variance",
        target="between",
        profile=profiles.between_variance,
        grid=POSITIVE_GRID,
        **_RANDOM_EFFECTS,
    ),
    Family(
        "pooled_mean",
        target="mean",
        profile=profiles.pooled_mean,
        grid=np.union1d(REAL_GRID[np.abs(REAL_GRID) > 4], np.linspace(-3, 3, 241)),
        **_RANDOM_EFFECTS,
    ),
    Family(
        "binomial",
        draw=_draw_binomial,
        logpdf=_binomial,
        init={"p": 0.5},
        bounds={"p": UNIT},
        target="p",
        profile=profiles.binomial,
        grid=UNIT_GRID,
    ),
    Family(
        "negative_binomial",
        draw=_draw_near_poisson,
        logpdf=_negative_binomial,
        init={"mean": 1.0, "size": 1.0},
        bounds={"mean": POSITIVE, "size": POSITIVE},
        target="size",
        profile=profiles.negative_binomial,
        grid=POSITIVE_GRID,
        diverges=profiles.underdispersed,
    ),
    Family(
        "zero_inflated",
        draw=_draw_zero_inflated,
        logpdf=_zero_inflated,
        init={"rate": 1.0, "inflation": 0.5},
        bounds={"rate": POSITIVE, "inflation": UNIT},
        target="rate",
        profile=profiles.zero_inflated,
        grid=POSITIVE_GRID,
    ),
)
