"""Held-out regressions: curves from pharmacology, biology and physics."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import expit
from jax.scipy.stats import binom, norm, poisson

from benchmarks.awkward.axes import Linear, Log
from benchmarks.awkward.family import POSITIVE, Family, log_uniform

DECAY_TIMES = np.geomspace(0.1, 20, 16)
DETUNINGS = np.linspace(-5, 5, 25)
SUBSTRATE = np.repeat([0.5, 1, 2, 4, 8], 2)
DOSES = np.repeat([0, 5, 15, 50, 100.0], 4)
DAYS = np.arange(12.0)
HOURS = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24])
STIMULI, TRIALS = np.linspace(-2.5, 2.5, 10), 15
TIME_BINS = np.arange(0.5, 20)


def _least_squares(name, curve, truth, noise, *, init, bounds, search, **options):
    """A curve with normal errors of unknown size. `truth` and `noise` give the ranges that are drawn from."""

    def draw(rng):
        true = {label: rng.uniform(*limits) for label, limits in truth.items()}
        return {"y": rng.normal(curve(true, np), rng.uniform(*noise))}

    return Family(
        name,
        draw=draw,
        logpdf=lambda p, data: norm.logpdf(data["y"], curve(p, jnp), p["sd"]),
        init=init | {"sd": float(noise[1])},
        bounds=bounds | {"sd": POSITIVE},
        search=search | {"sd": Log(noise[0] / 2, noise[1] * 2)},
        **options,
    )


def _two_exponentials(p, xp):
    return p["a"] * xp.exp(-p["fast"] * DECAY_TIMES) + p["b"] * xp.exp(-p["slow"] * DECAY_TIMES)


def _lorentzian(p, xp):
    return p["baseline"] + p["height"] / (1 + ((DETUNINGS - p["centre"]) / p["width"]) ** 2)


def _gompertz(p, xp):
    return p["plateau"] * xp.exp(-xp.exp(-p["rate"] * (DAYS - p["inflection"])))


def _concentration(p, xp):
    """After an oral dose of 100. Swapping the two rates, with another volume, gives the same curve."""
    decays = xp.exp(-p["ke"] * HOURS) - xp.exp(-p["ka"] * HOURS)
    return 100 * p["ka"] / (p["volume"] * (p["ka"] - p["ke"])) * decays


def _draw_concentrations(rng):
    true = dict(zip(("ka", "ke", "volume"), log_uniform(rng, [0.4, 0.08, 10], [3, 0.3, 40])))
    return {"y": _concentration(true, np) * rng.lognormal(0, rng.uniform(0.1, 0.3), len(HOURS))}


def _stable_concentrations(p, data):
    """Keeps its digits where the two rates meet."""
    gap = jnp.abs(p["ka"] - p["ke"]) + 1e-100
    rise = 100 * p["ka"] / p["volume"] * -jnp.expm1(-gap * HOURS) / gap
    return norm.logpdf(jnp.log(data["y"]), jnp.log(rise) - jnp.minimum(p["ka"], p["ke"]) * HOURS, p["sd"])


def _draw_sinusoid(rng):
    t = np.sort(rng.uniform(0, 10, 24))
    amplitude, frequency, phase = rng.uniform([0.8, 0.25, 0], [2, 0.35, 2 * np.pi])
    return {"t": t, "y": rng.normal(amplitude * np.sin(2 * np.pi * frequency * t + phase), 1)}


def _sinusoid(p, data):
    angle = 2 * np.pi * p["frequency"] * data["t"]
    return norm.logpdf(data["y"], p["sine"] * jnp.sin(angle) + p["cosine"] * jnp.cos(angle), p["sd"])


def _cosinor(p, xp):
    return p["mesor"] + p["amplitude"] * xp.cos(2 * np.pi * (np.arange(0, 24, 2) - p["peak_hour"]) / 24)


def _correct(p):
    return 0.5 + (0.5 - p["lapse"]) * expit(p["slope"] * (STIMULI - p["threshold"]))


def _draw_responses(rng):
    threshold, slope, lapse = rng.uniform([-1, 1, 0], [1, 3, 0.06])
    return {"correct": rng.binomial(TRIALS, 0.5 + (0.5 - lapse) / (1 + np.exp(slope * (threshold - STIMULI))))}


def _decay_counts(p, xp):
    return p["background"] + p["initial"] * xp.exp(-TIME_BINS / p["lifetime"])


def _draw_decay_counts(rng):
    true = dict(zip(("background", "initial", "lifetime"), rng.uniform([0.5, 6, 1.5], [4, 25, 8])))
    return {"counts": rng.poisson(_decay_counts(true, np))}


def _draw_skewed_line(rng):
    x, power = rng.uniform(0, 1, 20), rng.uniform(0, 1)
    return {"x": x, "y": (1 + power * rng.normal(1.5 + x, 0.3)) ** (1 / power)}


def _box_cox(p, data):
    log_y = jnp.log(data["y"])
    transformed = jnp.expm1(p["power"] * log_y) / p["power"]
    return norm.logpdf(transformed, p["level"] + p["slope"] * data["x"], p["sd"]) + (p["power"] - 1) * log_y


FAMILIES = (
    _least_squares(
        "two_exponentials",
        _two_exponentials,
        {"a": (3, 8), "fast": (0.7, 2.5), "b": (2, 6), "slow": (0.08, 0.3)},
        (0.1, 0.3),
        init={"a": 5.0, "fast": 1.0, "b": 5.0, "slow": 0.1},
        bounds={"a": POSITIVE, "b": POSITIVE, "fast": (0.5, 20), "slow": (0, 0.5)},
        target="slow",
        search={"a": Linear(0, 12), "fast": Log(0.5, 20), "b": Linear(0, 12), "slow": Linear(0, 0.5)},
    ),
    _least_squares(
        "lorentzian_peak",
        _lorentzian,
        {"baseline": (0, 2), "height": (2, 6), "centre": (-1.5, 1.5), "width": (0.4, 1.5)},
        (0.5, 1),
        init={"baseline": 1.0, "height": 3.0, "centre": 0.0, "width": 1.0},
        bounds={"height": POSITIVE, "centre": (-5, 5), "width": (0.1, 5)},
        target="width",
        search={"baseline": Linear(-2, 4), "height": Linear(0, 10), "centre": Linear(-5, 5), "width": Log(0.1, 5)},
    ),
    _least_squares(
        "michaelis_menten",
        lambda p, xp: p["vmax"] * SUBSTRATE / (p["km"] + SUBSTRATE),
        {"vmax": (5, 15), "km": (1, 15)},
        (0.3, 1),
        init={"vmax": 10.0, "km": 2.0},
        bounds={"vmax": POSITIVE, "km": POSITIVE},
        target="km",
        search={"vmax": Log(2, 50), "km": Log(0.3, 50, decades=5)},
    ),
    _least_squares(
        "emax",
        lambda p, xp: p["placebo"] + p["emax"] * DOSES / (p["ed50"] + DOSES),
        {"placebo": (0, 3), "emax": (5, 12), "ed50": (5, 60)},
        (1.5, 3),
        init={"placebo": 0.0, "emax": 10.0, "ed50": 25.0},
        bounds={"ed50": (0.1, 1000)},
        target="emax",
        search={"placebo": Linear(-3, 6), "emax": Linear(-5, 30), "ed50": Log(0.1, 1000)},
    ),
    _least_squares(
        "gompertz_growth",
        _gompertz,
        {"plateau": (60, 120), "rate": (0.2, 0.6), "inflection": (4, 8)},
        (2, 6),
        init={"plateau": 100.0, "rate": 0.3, "inflection": 5.0},
        bounds={"plateau": (0, 1e4), "rate": POSITIVE},
        target="plateau",
        search={"plateau": Log(40, 300), "rate": Log(0.05, 1), "inflection": Linear(0, 15)},
    ),
    Family(
        "oral_dose",
        draw=_draw_concentrations,
        logpdf=lambda p, data: norm.logpdf(jnp.log(data["y"]), jnp.log(_concentration(p, jnp)), p["sd"]),
        stable_logpdf=_stable_concentrations,
        init={"ka": 1.0, "ke": 0.1, "volume": 20.0, "sd": 0.2},
        bounds=dict.fromkeys(("ka", "ke", "volume", "sd"), POSITIVE),
        target="ka",
        search={"ka": Log(0.05, 5), "ke": Log(0.05, 5), "volume": Log(1, 60), "sd": Log(0.05, 0.5)},
    ),
    Family(
        "sinusoid",
        draw=_draw_sinusoid,
        logpdf=_sinusoid,
        init={"sine": 0.5, "cosine": 0.5, "frequency": 0.3, "sd": 1.0},
        bounds={"frequency": (0.1, 0.6), "sd": POSITIVE},
        target="frequency",
        search={"sine": Linear(-2, 2), "cosine": Linear(-2, 2), "frequency": Linear(0.1, 0.6), "sd": Log(0.5, 2)},
    ),
    _least_squares(
        "cosinor",
        _cosinor,
        {"mesor": (8, 12), "amplitude": (0.5, 3), "peak_hour": (6, 20)},
        (1, 2),
        init={"mesor": 10.0, "amplitude": 1.0, "peak_hour": 12.0},
        bounds={"amplitude": POSITIVE},
        target="amplitude",
        search={"mesor": Linear(7, 13), "amplitude": Linear(0, 5), "peak_hour": Linear(0, 24, decades=3)},
    ),
    Family(
        "psychometric",
        draw=_draw_responses,
        logpdf=lambda p, data: binom.logpmf(data["correct"], TRIALS, _correct(p)),
        init={"threshold": 0.0, "slope": 1.0, "lapse": 0.02},
        bounds={"slope": (0.1, 20), "lapse": (0, 0.1)},
        target="threshold",
        search={"threshold": Linear(-2.5, 2.5), "slope": Log(0.1, 20), "lapse": Linear(0, 0.1)},
    ),
    Family(
        "lifetime",
        draw=_draw_decay_counts,
        logpdf=lambda p, data: poisson.logpmf(data["counts"], _decay_counts(p, jnp)),
        init={"background": 1.0, "initial": 10.0, "lifetime": 3.0},
        bounds=dict.fromkeys(("background", "initial", "lifetime"), POSITIVE),
        target="lifetime",
        search={"background": Linear(0, 6), "initial": Log(2, 50, decades=200), "lifetime": Log(0.5, 20, decades=2.5)},
    ),
    Family(
        "box_cox",
        draw=_draw_skewed_line,
        logpdf=_box_cox,
        init={"level": 1.0, "slope": 1.0, "power": 1.0, "sd": 1.0},
        bounds={"power": (-2, 3), "sd": POSITIVE},
        target="power",
        search={"level": Linear(0, 4), "slope": Linear(0, 4), "power": Linear(-2, 3), "sd": Log(0.02, 3)},
    ),
)
