"""Held-out distributions: extremes, censoring, counts, mixtures and volatility."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from jax.scipy.stats import betabinom, binom, norm, t
from scipy import stats

from benchmarks.awkward.axes import Linear, Log
from benchmarks.awkward.family import POSITIVE, UNIT, Family, log_uniform

VISITS, LITTER = 4, 10


def _reduced(z, shape):
    """log(1 + shape z) / shape; NaN outside the support."""
    return jnp.log1p(shape * z) / shape


def _gev(p, data):
    y = _reduced((data["x"] - p["loc"]) / p["scale"], p["shape"])
    return -jnp.log(p["scale"]) - (1 + p["shape"]) * y - jnp.exp(-y)


def _pareto(p, data):
    return -jnp.log(p["scale"]) - (1 + p["shape"]) * _reduced(data["x"] / p["scale"], p["shape"])


def _censor(times, limits):
    return {"time": np.minimum(times, limits), "event": times <= limits}


def _draw_until(enough, draw):
    """Nobody fits a data set with next to no events, and its likelihood may be unbounded."""

    def conditioned(rng):
        while not enough(data := draw(rng)):
            pass
        return data

    return conditioned


def _draw_failures(rng):
    return _censor(log_uniform(rng, 5, 20) * rng.weibull(rng.uniform(0.7, 3), 15), rng.uniform(2, 12, 15))


def _weibull_hazards(p, time):
    """The log hazard and the cumulative one."""
    power = p["shape"] * jnp.log(time / p["scale"])
    return jnp.log(p["shape"] / time) + power, jnp.exp(power)


def _censored_weibull(p, data):
    log_hazard, cumulative = _weibull_hazards(p, data["time"])
    return data["event"] * log_hazard - cumulative


def _draw_cure(rng):
    times = rng.uniform(1, 3) * rng.weibull(rng.uniform(0.8, 2), 40)
    return _censor(np.where(rng.random(40) < rng.uniform(0.1, 0.5), np.inf, times), rng.uniform(2, 7, 40))


def _cure(p, data):
    log_hazard, cumulative = _weibull_hazards(p, data["time"])
    survival = (1 - p["cured"]) * jnp.exp(-cumulative)
    return data["event"] * log_hazard + jnp.log(survival + (1 - data["event"]) * p["cured"])


def _draw_tobit(rng):
    x = rng.normal(size=15)
    return {"x": x, "y": np.maximum(rng.normal(rng.uniform(-1, 0.5) + rng.uniform(0.3, 1.5) * x), 0)}


def _tobit(p, data):
    mean = p["level"] + p["slope"] * data["x"]
    return jnp.where(data["y"] > 0, norm.logpdf(data["y"], mean, p["sd"]), norm.logcdf(-mean / p["sd"]))


def _draw_inspections(rng):
    """Each unit is inspected twice; its failure came before, between or after."""
    first, times = rng.uniform(1, 5, 20), log_uniform(rng, 3, 10) * rng.weibull(rng.uniform(0.8, 3), 20)
    second = first + rng.uniform(1, 4, 20)
    return {"first": first, "second": second, "period": (times > first) * 1 + (times > second)}


def _interval_censored(p, data):
    first, second = (jnp.exp(-((data[name] / p["scale"]) ** p["shape"])) for name in ("first", "second"))
    return jnp.log(jnp.where(data["period"] == 0, 1 - first, jnp.where(data["period"] == 1, first - second, second)))


def _draw_inflated_counts(rng):
    mean, size, inflation = rng.uniform([2, 0.8, 0.05], [8, 5, 0.4])
    return {"counts": rng.negative_binomial(size, size / (size + mean), 30) * (rng.random(30) > inflation)}


def _inflated_negative_binomial(p, data):
    counts, size = data["counts"], 1 / p["dispersion"]
    coefficient = special.gammaln(counts + size) - special.gammaln(size) - special.gammaln(counts + 1)
    logpmf = coefficient - size * jnp.log1p(p["mean"] / size) - counts * jnp.log1p(size / p["mean"])
    return jnp.log(p["inflation"] * (counts == 0) + (1 - p["inflation"]) * jnp.exp(logpmf))


def _draw_detections(rng):
    occupied, detection = rng.uniform([0.3, 0.1], [0.9, 0.5])
    return {"detections": rng.binomial(VISITS, detection, 25) * (rng.random(25) < occupied)}


def _occupancy(p, data):
    seen = binom.pmf(data["detections"], VISITS, p["detection"])
    return jnp.log(p["occupied"] * seen + (1 - p["occupied"]) * (data["detections"] == 0))


def _draw_litters(rng):
    mean, precision = rng.uniform(0.1, 0.5), log_uniform(rng, 2, 50)
    return {"affected": rng.binomial(LITTER, rng.beta(mean * precision, (1 - mean) * precision, 12))}


def _beta_binomial(p, data):
    return betabinom.logpmf(data["affected"], LITTER, p["mean"] * p["precision"], (1 - p["mean"]) * p["precision"])


def _stable_beta_binomial(p, data):
    """As products, which stay exact in the binomial limit."""
    k, j = data["affected"], np.arange(LITTER)
    steps = j / p["precision"]
    affected = jnp.where(j < k[:, None], jnp.log(p["mean"] + steps), 0).sum(1)
    spared = jnp.where(j < LITTER - k[:, None], jnp.log(1 - p["mean"] + steps), 0).sum(1)
    orderings = np.log([math.comb(LITTER, i) for i in range(LITTER + 1)])
    return jnp.asarray(orderings)[k.astype(int)] + affected + spared - jnp.log1p(steps).sum()


def _draw_mixture(rng):
    return {"x": rng.normal(rng.uniform(2, 4) * (rng.random(40) < rng.uniform(0.25, 0.6)))}


def _mixture(p, data):
    first, second = (norm.pdf(data["x"], p["mean"] + shift, p["sd"]) for shift in (0, p["gap"]))
    return jnp.log((1 - p["weight"]) * first + p["weight"] * second)


def _von_mises(p, data):
    return p["kappa"] * (jnp.cos(data["angle"] - p["direction"]) - 1) - jnp.log(2 * np.pi * special.i0e(p["kappa"]))


def _draw_returns(rng):
    alpha, beta = rng.uniform([0.1, 0.3], [0.35, 0.6])
    variance, returns = 1.0, []
    for shock in rng.normal(size=110):
        returns.append(shock * np.sqrt(variance))
        variance = 1 - alpha - beta + alpha * returns[-1] ** 2 + beta * variance
    return {"y": returns[-60:]}


def _garch(p, data):
    def step(variance, y):
        return p["omega"] + p["alpha"] * y**2 + p["beta"] * variance, variance

    return norm.logpdf(data["y"], 0, jnp.sqrt(jax.lax.scan(step, jnp.mean(data["y"] ** 2), data["y"])[1]))


FAMILIES = (
    Family(
        "gev",
        draw=lambda rng: {"x": stats.genextreme.rvs(*rng.uniform([-0.3, 25, 4], [0.2, 35, 9]), 25, random_state=rng)},
        logpdf=_gev,
        init=lambda data: {"loc": data["x"].mean(), "scale": data["x"].std(), "shape": 0.1},
        bounds={"scale": POSITIVE, "shape": (-0.9, 1.5)},  # unbounded below -1, and at a large shape
        target="shape",
        search={"loc": Linear(20, 40), "scale": Log(2, 25), "shape": Linear(-0.9, 1.5)},
    ),
    Family(
        "generalised_pareto",
        draw=lambda rng: {"x": stats.genpareto.rvs(rng.uniform(-0.3, 0.5), 0, rng.uniform(1, 4), 20, random_state=rng)},
        logpdf=_pareto,
        init={"scale": 1.0, "shape": 0.1},
        bounds={"scale": POSITIVE, "shape": (-0.9, 3)},
        target="scale",
        search={"scale": Log(0.3, 15), "shape": Linear(-0.9, 3)},
    ),
    Family(
        "censored_weibull",
        draw=_draw_until(lambda data: data["event"].sum() >= 2, _draw_failures),
        logpdf=_censored_weibull,
        init={"shape": 1.0, "scale": 10.0},
        bounds={"shape": POSITIVE, "scale": POSITIVE},
        target="scale",
        search={"shape": Log(0.3, 6), "scale": Log(3, 50, decades=14)},
    ),
    Family(
        "cure",
        draw=_draw_cure,
        logpdf=_cure,
        init={"cured": 0.3, "shape": 1.0, "scale": 2.0},
        bounds={"cured": UNIT, "shape": POSITIVE, "scale": POSITIVE},
        target="cured",
        search={"cured": Linear(0, 1), "shape": Log(0.4, 3), "scale": Log(0.5, 10)},
    ),
    Family(
        "tobit",
        draw=_draw_until(lambda data: (data["y"] > 0).sum() >= 3, _draw_tobit),
        logpdf=_tobit,
        init={"level": 0.0, "slope": 0.0, "sd": 1.0},
        bounds={"sd": POSITIVE},
        target="slope",
        search={"level": Linear(-3, 2), "slope": Linear(-1, 4), "sd": Log(0.2, 3)},
    ),
    Family(
        "interval_censored",
        draw=_draw_until(lambda data: len(set(data["period"])) == 3, _draw_inspections),
        logpdf=_interval_censored,
        init={"shape": 1.0, "scale": 5.0},
        bounds={"shape": POSITIVE, "scale": POSITIVE},
        target="shape",
        search={"shape": Log(0.3, 6), "scale": Log(2, 30, decades=14)},
    ),
    Family(
        "inflated_negative_binomial",
        draw=_draw_inflated_counts,
        logpdf=_inflated_negative_binomial,
        init={"mean": 3.0, "dispersion": 0.5, "inflation": 0.2},
        bounds={"mean": POSITIVE, "dispersion": (1e-4, 100), "inflation": UNIT},
        target="inflation",
        search={"mean": Log(1, 12), "dispersion": Log(0.02, 5), "inflation": Linear(0, 0.7)},
    ),
    Family(
        "occupancy",
        draw=_draw_until(lambda data: data["detections"].any(), _draw_detections),
        logpdf=_occupancy,
        init={"occupied": 0.5, "detection": 0.5},
        bounds={"occupied": UNIT, "detection": UNIT},
        target="occupied",
        search={"occupied": Linear(0, 1), "detection": Linear(0, 1)},
    ),
    Family(
        "beta_binomial",
        draw=_draw_until(lambda data: (data["affected"] % LITTER).any(), _draw_litters),
        logpdf=_beta_binomial,
        stable_logpdf=_stable_beta_binomial,
        init={"mean": 0.3, "precision": 5.0},
        bounds={"mean": UNIT, "precision": POSITIVE},
        target="precision",
        search={"mean": Linear(0, 1), "precision": Log(0.5, 100)},
    ),
    Family(
        "student_t",
        draw=lambda rng: {"x": rng.normal() + log_uniform(rng, 0.5, 2) * rng.standard_t(log_uniform(rng, 2, 10), 20)},
        logpdf=lambda p, data: t.logpdf(data["x"], p["df"], p["loc"], p["scale"]),
        init={"loc": 0.0, "scale": 1.0, "df": 5.0},
        bounds={"scale": POSITIVE, "df": (0.5, None)},  # unbounded as both go to zero
        target="scale",
        search={"loc": Linear(-3, 3), "scale": Log(0.2, 4), "df": Log(0.5, 50)},
    ),
    Family(
        "normal_mixture",
        draw=_draw_mixture,
        logpdf=_mixture,
        init={"weight": 0.5, "mean": 0.0, "gap": 2.0, "sd": 1.0},
        bounds={"weight": UNIT, "gap": POSITIVE, "sd": POSITIVE},
        target="weight",
        search={"weight": Linear(0, 1), "mean": Linear(-3, 3), "gap": Linear(0, 6), "sd": Log(0.5, 2.5)},
    ),
    Family(
        "von_mises",
        draw=lambda rng: {"angle": rng.vonmises(rng.uniform(-np.pi, np.pi), log_uniform(rng, 0.3, 5), 12)},
        logpdf=_von_mises,
        init={"direction": 0.0, "kappa": 1.0},
        bounds={"kappa": POSITIVE},
        target="kappa",
        search={"direction": Linear(-np.pi, np.pi, decades=3), "kappa": Linear(0, 8)},
    ),
    Family(
        "garch",
        draw=_draw_returns,
        logpdf=_garch,
        init={"omega": 0.1, "alpha": 0.1, "beta": 0.8},
        bounds={"omega": POSITIVE, "alpha": UNIT, "beta": UNIT},
        target="alpha",
        search={"omega": Linear(0, 1.5), "alpha": Linear(0, 1), "beta": Linear(0, 1)},
    ),
)
