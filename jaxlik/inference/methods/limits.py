"""CLs upper limits from the statistic q̃ (Cowan, Cranmer, Gross and Vitells 2011, Eur. Phys. J. C 71, 1554).

q̃(μ) is W, but zero where the estimate exceeds μ, and measured from μ = 0 where the estimate is negative.
CLs is the chance of a q̃ this large with signal μ, over its chance with none.
"""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import scipy  # loads `scipy.special` on first use

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.fit.maximum import find_maximum
from jaxlik.inference.methods.calibration import held_cost, on_normal_scale, over_draws, refit, tail
from jaxlik.inference.methods.crossing import Path, Reading, find_crossing
from jaxlik.inference.methods.draws import Draws, generate, lanes_over
from jaxlik.inference.methods.inversion import Question, monte_carlo_error, pose, profile_at
from jaxlik.inference.methods.outermost import outermost
from jaxlik.inference.profile.better import best, best_of
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.linalg.arrays import Array, pick
from jaxlik.objective.generating import Generator
from jaxlik.searches.bounds import Box
from jaxlik.status import End

BANDS = np.arange(-2.0, 3.0)[:, None]
_LIMITS = 1 + len(BANDS)
_BAND_FACTOR = 1.4  # a first guess at the ratio of one expected limit to the next
_RESOLUTION = 3e-3  # of a simulated limit, as a share of its first guess
_PAST_LIMITS, _OPEN_GRID = 1.1, 10.0  # the grid's reach: times the furthest limit, or with none in standard errors
ASYMPTOTIC_POINTS, SIMULATED_POINTS = 41, 13


class Limits(NamedTuple):
    value: Array  # (6, lanes): observed, then expected for each of the `BANDS`
    status: Array
    grid: Array  # (points, lanes)
    cls: Array  # (points, 6, lanes)
    error: Array  # of the observed limit
    failed: Array
    better: Better


class _Setting(NamedTuple):
    question: Question
    floor: Array  # (1, lanes): the target without signal
    background: ProfilePoint  # the maximum there
    asimov: Estimate | None  # the fit to the data expected there
    row: Array  # of the Asimov data


class _Ratios(NamedTuple):
    cls: Array  # (6, lanes)
    better: Better
    error: Array
    failed: Array


def find_limits(
    source: Generator | Draws, target: int, quantile: float, lanes: Lanes, box: Box, fit: Estimate
) -> Limits:
    """Asymptotic, from the generator of expected data; or simulated, from draws. CLs is 2Φ(−`quantile`) at a limit."""
    question = pose(lanes, box, fit, np.full((1, 1), target))
    floor = np.clip(0.0, question.low, question.high)
    background, better = profile_at(lanes, question, floor)
    setting = _Setting(question, floor, background, None, np.arange(len(lanes)))
    if isinstance(source, Draws):
        ratios, points = partial(_simulated, source, 2 * scipy.special.ndtr(-quantile)), SIMULATED_POINTS
    else:
        objective, sample = generate(lanes, source, background.estimate)
        # As a single sample, the Asimov data runs on what the fit has already compiled.
        asimov = lanes_over(lanes, objective, sample.first() if lanes.runner.sample.count is None else sample)
        setting = setting._replace(asimov=find_maximum(asimov, box, background.x))
        ratios, points = partial(_asymptotic, asimov), ASYMPTOTIC_POINTS

    def excess(lanes: Lanes, inputs: tuple[_Setting, Array], value: Array) -> Reading:
        found = ratios(lanes, inputs[0], value[None], inputs[1] == 0)
        z, error = on_normal_scale(np.minimum(pick(found.cls, inputs[1]), 1.0), pick(found.error, inputs[1]))
        return Reading(z - quantile, found.better, error, found.failed)

    sound = question.sound & np.isfinite(background.estimate).all(axis=0)
    first = np.maximum(question.t - floor, 0.0) + quantile * question.scale
    step = np.vstack([first, question.scale * quantile * _BAND_FACTOR**BANDS])
    each, (settings, start) = lanes.fan_out(_LIMITS, (setting, np.where(sound, -quantile, np.nan)))
    step, inputs = lanes.unfold(step), (settings, np.tile(np.arange(_LIMITS), len(lanes)))
    noisy = isinstance(source, Draws)
    path = Path(settings.floor[0], np.ones(1), settings.question.high[0], step, start, _RESOLUTION * noisy * step)
    found = find_crossing(each, excess, inputs, path, settings.question.better)
    error = each.full(0.0)
    if noisy:
        observed = inputs[1] == 0
        centre = np.where(observed, np.maximum(settings.question.t[0], path.origin), path.origin)
        found, doubt = outermost(each, excess, inputs, path, found, centre, quantile)
        error = np.maximum(doubt, each.only(observed, partial(monte_carlo_error, excess), (inputs, path, found), error))
    found, error = lanes.fold(jax.tree.map(each.full, (found, error)))

    reach = np.where(found.status <= End.AT_BOUND, found.value - floor, 0.0).max(axis=0)
    reach = np.where(reach > 0, _PAST_LIMITS * reach, _OPEN_GRID * question.scale[0])
    grid = np.linspace(floor[0], np.minimum(floor[0] + reach, question.high[0]), points)
    each, (settings, wanted) = lanes.fan_out(points - 1, (setting, sound))
    along = settings, lanes.unfold(grid[1:])[None], np.ones(1, bool)
    cls = each.only(wanted, lambda *args: ratios(*args).cls, along, each.full(np.full((_LIMITS, 1), np.nan)))
    cls = np.concatenate([np.where(sound, np.ones((1, _LIMITS, 1)), np.nan), lanes.fold(cls)])
    better = best(better, best_of(lanes, found.last.better.x, found.last.better.f, True))
    return Limits(found.value, found.status, grid, cls, error[0], found.last.failed.max(axis=0), better)


def _observed(lanes: Lanes, setting: _Setting, goal: Array) -> tuple[Array, ProfilePoint, Better]:
    """q̃ of the data, and the maximum at `goal`."""
    question = setting.question
    point, better = profile_at(lanes, question, goal)
    least = np.where(question.t[0] < setting.floor[0], setting.background.f, question.fit.f)
    return np.where(question.t[0] > goal[0], 0.0, np.maximum(2 * (point.f - least), 0.0)), point, better


def _asymptotic(asimov: Lanes, lanes: Lanes, setting: _Setting, goal: Array, observed: Array) -> _Ratios:
    """The distribution of q̃ in Cowan et al., with μ²/σ² = q̃ of the Asimov data."""
    question, expected = setting.question, setting.asimov
    assert expected is not None
    asimov = Lanes(asimov.runner, lanes.full(setting.row))
    f = held_cost(asimov, question.box, expected, question.index, goal, expected.point)[0]
    asimov_z = np.sqrt(np.where(expected.usable, np.maximum(2 * (f - expected.f), 0.0), np.nan))
    q, better = lanes.only(
        observed, lambda *args: _observed(*args)[::2], (setting, goal), (lanes.full(np.nan), question.better)
    )
    z = np.vstack([np.where(q <= asimov_z**2, np.sqrt(q), (q + asimov_z**2) / (2 * asimov_z)), asimov_z - BANDS])
    cls = np.exp(scipy.special.log_ndtr(-z) - scipy.special.log_ndtr(asimov_z - z))
    cls = np.where(asimov_z == 0, 1.0, np.where(asimov_z == np.inf, 0.0, cls))
    return _Ratios(cls, better, np.zeros((_LIMITS, 1)), np.zeros(1, int))


def _simulated(draws: Draws, size: float, lanes: Lanes, setting: _Setting, goal: Array, _: Array) -> _Ratios:
    q, point, better = _observed(lanes, setting, goal)
    question = setting.question
    signal, background = (
        over_draws(lanes, draws, at.estimate, _toy, question.box, question.index, setting.floor, goal, point.x)
        for at in (point, setting.background)
    )
    ordered, valid = np.sort(background, axis=0), np.count_nonzero(~np.isnan(background), axis=0)
    bands = np.take_along_axis(ordered, (scipy.special.ndtr(-BANDS) * valid).astype(int), axis=0)
    above, below = (
        jax.tree.map(lambda *a: np.stack(a), *(tail(toys, each) for each in (q, *bands)))
        for toys in (signal, background)
    )
    cls = above.pvalue / below.pvalue
    error = cls * np.hypot(above.error / above.pvalue, below.error / below.pvalue)
    # With too few draws this far out, CLs could not fall to the size of the test whatever the signal.
    cls = np.where(below.pvalue * size * (draws.number + 1) < 1, np.nan, cls)
    cls = np.where(np.isfinite(point.estimate).all(axis=0), cls, np.nan)
    return _Ratios(cls, better, error, above.failed[0] + below.failed[0])


def _toy(toys: Lanes, box: Box, index: Array, floor: Array, goal: Array, start: Array) -> Array:
    fit, t, W = refit(toys, box, index, goal, start)
    least = toys.only(t < floor[0], lambda *args: held_cost(*args)[0], (box, fit, index, floor, fit.point), fit.f)
    return np.where(t > goal[0], 0.0 * W, np.maximum(W - 2 * (least - fit.f), 0.0))
