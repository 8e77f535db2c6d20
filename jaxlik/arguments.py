"""Checks of the arguments that questions and their plots have in common."""

import numbers
from collections.abc import Collection
from statistics import NormalDist

import jax
import numpy as np


def normal_quantile(level: float) -> float:
    """The √W at which a one-parameter interval ends: Φ⁻¹((1 + level)/2), by Wilks's theorem."""
    if isinstance(level, jax.Array | np.ndarray) and level.shape == ():
        level = float(level)
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"`level` is {level!r}, but must be a probability between 0 and 1, such as 0.95.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` is {value!r}. Here it must be one of {', '.join(map(repr, choices))}.")
