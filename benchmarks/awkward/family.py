"""What defines a family: how its data is drawn, the model as a user would write it, and how to find the truth."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np

POSITIVE, UNIT = (0, None), (0, 1)


@dataclass(frozen=True)
class Family:
    name: str
    draw: Callable  # draw(rng) returns one data set, a dictionary of vectors
    logpdf: Callable  # uses nothing of jaxlik's, as the brute force evaluates it too
    init: dict | Callable  # a number for each parameter, or a function of the data that gives them
    target: str
    bounds: dict = field(default_factory=dict)

    # For the multi-start search of `brute`:
    search: dict | None = None  # a `Linear` or `Log` range for each parameter
    stable_logpdf: Callable | None = None  # the same density, where rounding spoils `logpdf` far out
    effort: float = 1  # multiplies the number of starts

    # Or, for the exhaustive search of `grid`:
    profile: Callable | None = None  # from `profiles`
    grid: np.ndarray | None = None  # the target's whole range, fine enough to resolve every peak of the profile
    diverges: Callable = lambda **data: False

    def data(self, index):
        """Data set `index`, which does not depend on how many are drawn."""
        drawn = self.draw(np.random.default_rng([zlib.crc32(self.name.encode()), index]))
        return {name: np.atleast_1d(values).astype(float) for name, values in drawn.items()}

    def batch(self, count):
        return jax.tree.map(lambda *rows: np.stack(rows), *map(self.data, range(count)))

    def start(self, data):
        return self.init(data) if callable(self.init) else self.init

    def limits(self, label):
        low, high = self.bounds.get(label, (None, None))
        return -np.inf if low is None else low, np.inf if high is None else high


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))
