"""Small models whose profiles switch branches, each with its exact profile from NumPy alone."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import jaxlik as jl


class Problem(NamedTuple):
    definition: tuple  # logpdf, init and bounds
    target: str
    draw: Callable  # a generator → a data set
    profile: Callable  # a data set and a value of the target → the greatest log-likelihood

    @property
    def model(self):
        logpdf, init, bounds = self.definition
        return jl.Model(logpdf, init, bounds=bounds)

    def data(self, *seeds):
        return np.array([self.draw(np.random.default_rng(seed)) for seed in seeds])


def _cauchy_profile(x, scale):
    centres = (x + np.linspace(-1, 1, 2001)[:, None] ** 3 * np.ptp(x)).reshape(-1, 1)
    return (-np.log(scale) - np.log1p(((x - centres) / scale) ** 2)).sum(axis=1).max()


CAUCHY = Problem(
    (
        lambda p, x: -jnp.log(p["scale"]) - jnp.log1p(((x - p["centre"]) / p["scale"]) ** 2),
        {"centre": 0.0, "scale": 1.0},
        {"scale": (0, None)},
    ),
    "scale",
    lambda rng: 10 * rng.standard_cauchy(4),
    _cauchy_profile,
)

TIMES = np.arange(12.0)


def _stick_profile(y, bend):
    rest = y - bend * np.maximum(TIMES - np.linspace(1, 10, 9001)[:, None], 0)
    line = np.linalg.qr(np.c_[np.ones(12), TIMES])[0]
    return -0.5 * ((rest - rest @ line @ line.T) ** 2).sum(axis=1).min()


STICK = Problem(
    (
        lambda p, y: -0.5 * (y - p["level"] - p["slope"] * TIMES - p["bend"] * jnp.maximum(TIMES - p["at"], 0)) ** 2,
        {"level": 0.0, "slope": 0.0, "bend": 1.0, "at": 5.4},
        {"at": (1, 10)},
    ),
    "bend",
    lambda rng: 0.8 * np.maximum(TIMES - 6, 0) + rng.normal(size=12),
    _stick_profile,
)

DELAYS = np.geomspace(0.02, 2, 10)


def _decays(share, fast, slow, xp):
    return 40 * (share * xp.exp(-fast * DELAYS) + (1 - share) * xp.exp(-slow * DELAYS))


def _decays_profile(y, share):
    fast, slow = np.geomspace(1, 50, 500)[:, None, None], np.linspace(0.01, 1, 1000)[:, None]
    return -0.5 * ((y - _decays(share, fast, slow, np)) ** 2).sum(axis=2).min()


DECAYS = Problem(
    (
        lambda p, y: -0.5 * (y - _decays(p["share"], p["fast"], p["slow"], jnp)) ** 2,
        {"share": 0.1, "fast": 10.0, "slow": 0.3},
        {"share": (0, 0.6), "fast": (1, 50), "slow": (0.01, 1)},
    ),
    "share",
    lambda rng: _decays(0.06, 15, 0.3, np) + rng.normal(size=10),
    _decays_profile,
)

PROBLEMS = {"cauchy": CAUCHY, "stick": STICK, "decays": DECAYS}
