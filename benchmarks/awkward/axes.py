"""The coordinates in which the brute force searches: unconstrained, and of order 1 over a plausible range."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Linear:
    """Starts are spread evenly from `low` to `high`. Where no bound stops it, a search goes `decades` further."""

    low: float
    high: float
    decades: float = 6


@dataclass(frozen=True)
class Log(Linear):
    """The same for the logarithm of a positive parameter."""


@dataclass(frozen=True)
class Axis:
    value: Callable  # value(u, xp) is the parameter at any real u
    coordinate: Callable  # its inverse, with values within `span`
    plausible: tuple  # where starts are drawn
    span: tuple
    closed: tuple  # whether each end of the span is a bound, and not just as far as the search goes

    def fold(self, u):
        return self.coordinate(self.value(u, np))


def make_axis(scale, lower, upper):
    """A bound is a turning point of the map, so that a search can reach it and leave it again."""
    logarithmic, reach = isinstance(scale, Log), scale.decades * np.log(10)
    with np.errstate(divide="ignore"):
        numbers = np.array([scale.low, scale.high, lower, upper], float)
        low, high, lower, upper = np.log(numbers) if logarithmic else numbers
    closed = bool(np.isfinite(lower)), bool(np.isfinite(upper))
    if logarithmic and not any(closed):
        span, forward, back = (low - reach, high + reach), lambda u, xp: u, lambda x: x
    elif logarithmic or all(closed):
        lower, upper = lower if closed[0] else low - reach, upper if closed[1] else high + reach
        middle, half = (lower + upper) / 2, (upper - lower) / 2
        stretch = max(1, half / 2) if logarithmic else 1
        span = -stretch * np.pi / 2, stretch * np.pi / 2
        forward, back = (
            lambda u, xp: xp.clip(middle + half * xp.sin(u / stretch), lower, upper),
            lambda x: stretch * np.arcsin(np.clip((x - middle) / half, -1, 1)),
        )
    elif closed[0]:
        span, size = (0, reach / 2 + 1), high - lower
        forward, back = lambda u, xp: lower + size * xp.sinh(u) ** 2, lambda x: np.arcsinh(np.sqrt((x - lower) / size))
    elif closed[1]:
        raise ValueError("A `Linear` parameter with an upper bound needs a lower one.")
    else:
        span, middle, half = (-reach - 1, reach + 1), (low + high) / 2, (high - low) / 2
        forward, back = lambda u, xp: middle + half * xp.sinh(u), lambda x: np.arcsinh((x - middle) / half)
    periodic = all(closed) or (logarithmic and any(closed))
    domain = (-np.inf, np.inf) if periodic else (-span[1], span[1]) if closed[0] else span

    def value(u, xp=np):
        x = forward(xp.clip(u, *domain), xp)
        return xp.exp(x) if logarithmic else x

    @np.errstate(all="ignore")
    def coordinate(x):
        return np.clip(back(np.log(x) if logarithmic else x), *span)

    return Axis(value, coordinate, (coordinate(scale.low), coordinate(scale.high)), span, closed)
