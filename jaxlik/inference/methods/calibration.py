"""The distribution of the likelihood ratio, from refits of data simulated under the null."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import NamedTuple

import jax
import numpy as np
import scipy  # loads `scipy.special` on first use

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.fit.maximum import find_maximum
from jaxlik.inference.methods.crossing import Reading
from jaxlik.inference.methods.draws import Draws, simulated
from jaxlik.inference.methods.inversion import Question, Statistic, pose, profile_at, signed_root
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.inference.profile.points import find_points
from jaxlik.inference.profile.quadratic import named_coordinates
from jaxlik.linalg.arrays import Array, choose, every, pick
from jaxlik.linalg.selection import take
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

TIE = 1e-6  # values of W this close count as equal: discrete data repeats, but its refits differ by rounding
_ROUNDS = 16  # of `draws` each: the most that one reading takes
_DECISIVE = 3.0  # Monte Carlo errors between a p-value and the size of the test
_SEED_STRIDE = 0x9E3779B97F4A7  # keeps the later rounds of one seed apart from those of its neighbours


class Tail(NamedTuple):
    """A simulated p-value."""

    pvalue: Array
    error: Array
    failed: Array


class Calibrated(NamedTuple):
    point: ProfilePoint
    tail: Tail
    better: Better


class _Tally(NamedTuple):
    extreme: Array
    valid: Array
    rounds: Array
    refits: Array
    done: Array


def tail(simulated: Array, observed: Array) -> Tail:
    """The share of the values (draws, lanes) that are not NaN which are at least the one `observed`."""
    extreme, valid = _count(simulated, observed)
    pvalue, error = _share(np.where((2 * valid >= len(simulated)) & ~np.isnan(observed), extreme, np.nan), valid)
    return Tail(pvalue, error, len(simulated) - valid)


def _count(simulated: Array, observed: Array) -> tuple[Array, Array]:
    return np.count_nonzero(simulated >= observed - TIE, axis=0), np.count_nonzero(~np.isnan(simulated), axis=0)


def _share(extreme: Array, valid: Array) -> tuple[Array, Array]:
    """(1 + k)/(1 + n) and its error. Counting the data as one more draw keeps a test from rejecting too often."""
    pvalue = (1 + extreme) / (1 + valid)
    return pvalue, np.sqrt(pvalue * (1 - pvalue) / valid)


def on_normal_scale(pvalue: Array, error: Array) -> tuple[Array, Array]:
    """The |z| that has this two-sided p-value, and its error."""
    z = -scipy.special.ndtri(0.5 * pvalue)
    return z, error * np.sqrt(0.5 * np.pi) * np.exp(0.5 * z**2)


def over_draws(lanes: Lanes, draws: Draws, x: Array, job: Callable[..., Array], *inputs: object) -> Array:
    """(draws, lanes): `job(lanes, *inputs)` of each data set simulated at `x`."""
    values = np.empty((draws.number, len(lanes)))
    for toys, owner, draw in simulated(lanes, draws, x):
        values[draw, owner] = job(toys, *take(inputs, owner))
    return values


def _over_distinct(
    lanes: Lanes, draws: Draws, x: Array, job: Callable[..., Array], *inputs: object
) -> tuple[Array, Array]:
    """`over_draws`, with one job for each different data set; and how many those were in each lane."""
    values, seen = np.empty((draws.number, len(lanes))), [set[bytes]() for _ in range(len(lanes))]
    for toys, owner, draw in simulated(lanes, draws, x):
        rows = np.column_stack([np.reshape(array, (len(toys), -1)) for array in toys.runner.sample.batched_arrays])
        keyed = np.ascontiguousarray(np.column_stack([owner, rows]))
        _, first, copy = np.unique(keyed.view(f"V{keyed[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
        values[draw, owner] = job(Lanes(toys.runner, toys.sets[first]), *take(inputs, owner[first]))[copy]
        for toy in first:  # a count by block would depend on how the work is divided
            seen[owner[toy]].add(blake2b(rows[toy].tobytes(), digest_size=16).digest())
    return values, np.array(list(map(len, seen)))


def held_cost(lanes: Lanes, box: Box, fit: Estimate, index: Array, goal: Array, start: Array) -> tuple[Array, Array]:
    """The least cost with the targets held at `goal`, NaN on failure; and where that is.

    A label is pinned, which makes this one more fast fit.
    """

    def along_profile(lanes: Lanes, box: Box, fit: Estimate, index: Array, goal: Array) -> tuple[Array, Array]:
        point = find_points(lanes, box, fit, index, lanes.full(goal)[None]).point
        return point.f[0], point.x[0]

    f, x = lanes.full(np.nan), start
    if (index < len(start)).all():
        pinned = named_coordinates(index, start)
        values = np.where(index[:, None] == np.arange(len(start))[:, None], goal[:, None], 0.0).sum(axis=0)
        lower, upper, start = (np.where(pinned, values, array) for array in (*box, start))
        held = find_maximum(lanes, Box(lower, upper), lanes.full(start))
        f, x = np.where(held.usable, held.f, np.nan), held.point
    return lanes.only(np.isnan(f) & fit.usable, along_profile, (box, fit, index, goal), (f, x))


def refit(lanes: Lanes, box: Box, index: Array, goal: Array, start: Array) -> tuple[Estimate, Array, Array]:
    """The maximum, the first target there, and W for `goal`; NaN where either search failed."""
    fit = find_maximum(lanes, box, lanes.full(start))
    f, x = held_cost(lanes, box, fit, index, goal, start)
    fit = lanes.only(np.isfinite(f) & ~(fit.usable & (f > fit.beaten_below)), find_maximum, (box, x), fit)
    t = pick(fit.x, index[0]) if (index[0] < len(start)).all() else lanes.targets(fit.x, index[:1])[0][0]
    return fit, t, np.where(fit.usable, np.maximum(2 * (f - fit.f), 0.0), np.nan)


@dataclass(frozen=True)
class Simulation(Statistic):
    """Ranks data sets by W, so its intervals are those of Feldman and Cousins (1998, Phys. Rev. D 57, 3873).

    Nuisance parameters are simulated at their best values under each null.
    """

    draws: Draws
    alternative: str = "two-sided"
    size: float = np.nan  # of the test, if a reading is to tell which side of that the p-value is on
    noisy = True

    def deciding(self, quantile: float) -> "Simulation":
        return replace(self, size=2 * scipy.special.ndtr(-quantile))

    def ready(self, lanes: Lanes, box: Box, fit: Estimate) -> Estimate:
        return fit

    def read(self, lanes: Lanes, question: Question, goal: Array) -> tuple[Reading, ProfilePoint]:
        point, found, better = self.calibrate(lanes, question, goal)
        z, error = on_normal_scale(found.pvalue, found.error)
        return Reading(signed_root(question, goal, z**2), better, error, found.failed), point

    def test(self, index: Array, lanes: Lanes, box: Box, fit: Estimate, goal: Array) -> Calibrated:
        return self.calibrate(lanes, pose(lanes, box, fit, index), goal)

    def calibrate(self, lanes: Lanes, question: Question, goal: Array) -> Calibrated:
        point, better = profile_at(lanes, question, goal)
        W = np.maximum(2 * (point.f - question.fit.f), 0.0)
        observed = self._ranked(W, question.t[0] - goal[0])

        def simulate(lanes: Lanes, question: Question, goal: Array, point: ProfilePoint, observed: Array) -> Tail:
            inputs = question.box, question.index, goal, point.x
            values = over_draws(lanes, self.draws, point.estimate, self._one, *inputs)
            found = tail(values, observed)
            # With discrete data the p-value is nearly level between its jumps, so a small error moves an end far.
            discrete = (abs(values - observed) <= TIE).mean(axis=0) > found.error
            again = discrete & self._undecided(found.pvalue, found.error)
            start = _Tally(*_count(values, observed), lanes.full(1), lanes.full(0), ~again)
            tally = lanes.iterate(self._another_round, (point.estimate, inputs, observed), start)
            return choose(again, Tail(*_share(tally.extreme, tally.valid), found.failed), found)

        # Data that is impossible under the null needs no simulation.
        known = Tail(np.where(np.inf == W, observed < 0, np.nan), np.where(np.inf == W, 0.0, np.nan), lanes.full(0))
        wanted = np.isfinite(W) & (point.status <= Status.DIVERGED) & every(np.isfinite(point.estimate))
        found = lanes.only(wanted & (better.f == np.inf), simulate, (question, goal, point, observed), known)
        return jax.tree.map(lanes.full, Calibrated(point, found, better))

    def _undecided(self, pvalue: Array, error: Array) -> Array:
        return abs(pvalue - self.size) < _DECISIVE * error

    def _another_round(self, lanes: Lanes, x: Array, inputs: tuple, observed: Array, tally: _Tally) -> _Tally:
        """Discrete data sets repeat, so that many more draws need few more refits. It stops if they do not."""
        seed = (self.draws.seed + int(tally.rounds[0]) * _SEED_STRIDE) % 2**53
        values, refits = _over_distinct(lanes, self.draws._replace(seed=seed), x, self._one, *inputs)
        extreme, valid = np.add((tally.extreme, tally.valid), _count(values, observed))
        rounds, refits = tally.rounds + 1, tally.refits + refits
        more = self._undecided(*_share(extreme, valid)) & (rounds < _ROUNDS) & (refits < self.draws.number / 2)
        return _Tally(extreme, valid, rounds, refits, ~more)

    def _one(self, toys: Lanes, box: Box, index: Array, goal: Array, start: Array) -> Array:
        _, t, W = refit(toys, box, index, goal, start)
        return self._ranked(W, t - goal[0])

    def _ranked(self, W: Array, excess: Array) -> Array:
        """Larger for stronger evidence in the direction of the alternative."""
        if self.alternative == "two-sided":
            return W
        return np.where((excess > 0) == (self.alternative == "greater"), W, -W)
