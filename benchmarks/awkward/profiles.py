"""Each family's profile log-likelihood in NumPy and SciPy, written apart from the JAX models.

Observations run along the last axis. Each function returns the log-likelihood at the target's value with the
nuisance parameter at its best, and whether that is on a bound.
"""

import numpy as np
from scipy import special

from benchmarks.awkward.grid import golden_section, maximise

VARIANCES = np.append(0, np.geomspace(1e-6, 1e8, 85))


def total(terms):
    return terms.sum(axis=-1, keepdims=True)


def average(terms):
    return terms.mean(axis=-1, keepdims=True)


def _normal(residual, variance):
    return -0.5 * total(np.log(2 * np.pi * variance) + residual**2 / variance)


def _poisson(count, rate):
    return total(special.xlogy(count, rate) - rate - special.gammaln(count + 1))


def normal(mean, x):
    return _normal(x - mean, average((x - mean) ** 2)), False


def gamma(shape, x):
    scale = average(x) / shape
    return total(shape * np.log(x / scale) - np.log(x) - x / scale - special.gammaln(shape)), False


def weibull(scale, x):
    log_ratio, log_x = np.log(x / scale), np.log(x)

    def loglik(log_shape):
        power = np.exp(log_shape) * log_ratio
        return total(log_shape - log_x + power - np.exp(power))

    # Given the scale, the log-likelihood is concave in the shape, with its peak in this range.
    spread = np.log(np.abs(log_ratio).max(axis=-1, keepdims=True))
    return golden_section(loglik, -spread - 5, -spread + 5)[1], False


def cauchy(location, x):
    squares = (x - location) ** 2

    def loglik(log_scale):
        return total(log_scale - np.log(np.pi * (np.exp(2 * log_scale) + squares)))

    return golden_section(loglik, np.full_like(location, -30), np.full_like(location, 30))[1], False


def logistic(slope, x, successes, trials):
    def loglik(intercept):
        logit = intercept + slope * x
        tail = np.log1p(np.exp(-np.abs(logit)))
        return -total(successes * np.maximum(-logit, 0) + (trials - successes) * np.maximum(logit, 0) + trials * tail)

    reach = np.abs(slope * x).max(axis=-1, keepdims=True) + 50
    return golden_section(loglik, -reach, reach)[1], False


def separated(x, successes, trials):
    """No maximum exists if a threshold on x splits successes from failures, ties allowed."""

    def all_below(first, second):
        return np.where(first, x, -np.inf).max(axis=-1) <= np.where(second, x, np.inf).min(axis=-1)

    return all_below(successes > 0, successes < trials) | all_below(successes < trials, successes > 0)


def on_off(signal, on, off, exposure):
    # The score for the background is a quadratic in it; this is its root that is not negative.
    linear = on + off - (1 + exposure) * signal
    background = (linear + np.sqrt(linear**2 + 4 * (1 + exposure) * off * signal)) / (2 * (1 + exposure))
    return _poisson(on, signal + background) + _poisson(off, exposure * background), background == 0


def between_variance(between, effect, within):
    variance = within + between
    return _normal(effect - total(effect / variance) / total(1 / variance), variance), False


def pooled_mean(mean, effect, within):
    between, loglik = maximise(lambda between: _normal(effect - mean, within + between), VARIANCES)
    return loglik, between == 0


def binomial(p, successes, trials):
    return total(special.xlogy(successes, p) + special.xlog1py(trials - successes, -p)), False


def negative_binomial(size, counts):
    # Γ(y + r) / (Γ(r) rʸ) as the product of (1 + j / r) for j < y, which stays exact at the Poisson limit.
    steps = np.arange(counts.max())
    above = (counts[..., None] > steps).sum(axis=-2)
    mean = average(counts)
    terms = counts * np.log(mean) - (counts + size) * np.log1p(mean / size) - special.gammaln(counts + 1)
    return total(above * np.log1p(steps / size)) + total(terms), False


def underdispersed(counts):
    """The size has a finite estimate only if the variance exceeds the mean (compared in whole numbers)."""
    n, first, second = counts.shape[-1], counts.sum(axis=-1), (counts**2).sum(axis=-1)
    return n * second - first**2 <= n * first


def zero_inflated(rate, counts):
    inflation = np.maximum((average(counts == 0) - np.exp(-rate)) / -np.expm1(-rate), 0)
    poisson = np.log1p(-inflation) + special.xlogy(counts, rate) - rate - special.gammaln(counts + 1)
    return total(np.where(counts == 0, np.logaddexp(np.log(inflation), poisson), poisson)), inflation == 0
