"""Maxima and interval ends by exhaustive search of an exact profile, for many data sets at once.

Arrays have a row per data set and a column per point. Nothing here uses a derivative, a start or JAX.
"""

import numpy as np

from benchmarks.awkward.judge import CRITICAL, Truth

GOLDEN = (np.sqrt(5) - 1) / 2
STEPS = 60


def golden_section(function, low, high):
    """Where a unimodal function is greatest between `low` and `high`, and its value there."""
    near, far = low, high
    best = near + GOLDEN * (far - near)
    value = function(best)
    for _ in range(STEPS):
        trial = far + GOLDEN * (near - far)  # always between `near` and `best`
        trial_value = function(trial)
        better = trial_value > value
        near, far = np.where(better, near, far), np.where(better, best, trial)
        best, value = np.where(better, trial, best), np.where(better, trial_value, value)
    return best, value


def polish(function, grid, values):
    """Refine the two highest peaks of `values`, whose last axis runs over `grid`."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(1, 1)], constant_values=-np.inf)
    peaks = np.where((values > padded[..., :-2]) & (values >= padded[..., 2:]), values, -np.inf)
    # The ends of the grid go first and win ties, so that a maximum on a bound lies exactly there.
    candidates = [(grid[edge], values[..., edge]) for edge in (0, -1)]
    for index in np.moveaxis(np.argsort(-peaks, axis=-1)[..., :2], -1, 0):
        low, high = grid[np.maximum(index - 1, 0)], grid[np.minimum(index + 1, len(grid) - 1)]
        candidates.append(golden_section(function, low, high))
    best, value = candidates[0]
    for rival, rival_value in candidates[1:]:
        better = rival_value > value + 1e-11
        best, value = np.where(better, rival, best), np.where(better, rival_value, value)
    return best, value


def maximise(function, grid):
    """Where any function is greatest, given a grid that resolves its peaks, and its value there."""
    return polish(function, grid, np.stack([function(point) for point in grid], axis=-1))


def interval_end(loglik, grid, values, estimate, thresholds, limit):
    """The first crossing of each threshold on the way from `estimate` to `limit`, else `limit`."""
    side = np.sign(limit - grid[len(grid) // 2])
    if side < 0:
        grid, values = grid[::-1], values[:, ::-1]
    beyond = side * (grid - estimate) > 0
    crossed = beyond[:, None, :] & (values[:, None, :] < thresholds[:, :, None])
    index = crossed.argmax(axis=-1)
    outside, inside = grid[index], grid[np.maximum(index - 1, 0)]
    inside = np.where(side * (inside - estimate) > 0, inside, estimate)
    for _ in range(STEPS):
        middle = (inside + outside) / 2
        within = loglik(middle) >= thresholds
        inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
    return np.where(crossed.any(axis=-1), inside, limit)


@np.errstate(all="ignore")
def solve(family, data, tolerance):
    """The true answers for a batch. A family's grid reaches so far that W is level beyond it."""
    columns = {name: array[:, None, :] for name, array in data.items()}

    def profile(target):
        loglik, nuisance_on_bound = family.profile(target[..., None], **columns)
        return np.where(np.isnan(loglik), -np.inf, loglik)[..., 0], nuisance_on_bound

    def loglik(target):
        return profile(target)[0]

    count = len(next(iter(data.values())))
    values = loglik(np.tile(family.grid, (count, 1)))
    estimate, supremum = polish(loglik, family.grid, values[:, None, :])

    limits = family.limits(family.target)
    on_bound = np.isin(estimate, limits) | np.reshape(profile(estimate)[1], (-1, 1))
    status = np.where(family.diverges(**data), "DIVERGED", np.where(on_bound[:, 0], "AT_BOUND", "OK"))
    thresholds = supremum - (CRITICAL + np.array([-tolerance, tolerance])) / 2
    ends = (interval_end(loglik, family.grid, values, estimate, thresholds, limit) for limit in limits)
    return [Truth(*row) for row in zip(supremum[:, 0], *ends, status != "DIVERGED", status.tolist())]
