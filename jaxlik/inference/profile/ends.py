"""Both ends of many profile-likelihood intervals at once: quickly where that is enough, else carefully."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.engine.packing import take
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.fit.matrix_free import ready_for, spread_in
from jaxlik.inference.profile.reach import FAR, Tangent, reach, tangent
from jaxlik.inference.profile.runaways import is_open
from jaxlik.inference.profile.scouts import with_scouts
from jaxlik.inference.profile.springs import at_maximum, natural_scale, target_range
from jaxlik.inference.profile.walk import BETTER, Course, Ending, walk
from jaxlik.inference.profile.witnesses import challenge, gather_witnesses, targets_at
from jaxlik.linalg.arrays import Array, least, pick, some, total
from jaxlik.searches import follow
from jaxlik.searches.bounds import Box
from jaxlik.status import End

SURVEYED_UP_TO = 20  # parameters


class Ends(NamedTuple):
    """For each of m targets, (m, lanes); or for each end, (m, 2, lanes)."""

    estimate: Array
    stderr: Array
    value: Array
    status: Array
    disconnected: Array
    x: Array  # (m, 2, p, lanes): the parameters at each end
    slope: Array
    evaluations: Array  # (lanes,)
    better: Better


class _Searched(NamedTuple):
    ending: Ending
    t: Array
    stderr: Array


def find_ends(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float) -> Ends:
    """For each data set in `lanes`, where √W = `quantile` on each side of each of the `targets` (indices)."""
    runner, size = lanes.runner, len(fit.x)
    others = np.array(sorted({*range(size if size <= SURVEYED_UP_TO else 0)} - {*targets.tolist()}), int)

    def checked(lanes: Lanes, box: Box, fit: Estimate, found: _Searched | None) -> Ends:
        """With the ends of the other parameters as witnesses too."""
        if found is None:
            found = _search(lanes, box, fit, np.concatenate([targets, others]), quantile)
        elif others.size:
            more = _search(lanes, box, fit, others, quantile)
            found = jax.tree.map(lambda *parts: np.concatenate(parts), found, more)
        asked = jax.tree.map(lambda a: a[: 2 * len(targets)], found)
        witnesses = gather_witnesses(lanes, fit, found.ending)
        if size <= SURVEYED_UP_TO:
            witnesses = with_scouts(lanes, box, fit, np.repeat(targets, 2), asked.ending, found.ending, witnesses)
        heard = lanes.xp.repeat(targets_at(lanes, witnesses.x, targets[:, None]).swapaxes(0, 1), 2, axis=0)
        each, index, side, (boxes, fits, witnesses) = _end_lanes(lanes, targets, (box, fit, witnesses))
        course = course_of(fits, index, side, lanes.xp.full(1, quantile))
        ending, disconnected = lanes.fold(
            challenge(each, boxes, course, *lanes.unfold((asked.t, asked.ending, heard)), witnesses)
        )
        return _gather(lanes, asked._replace(ending=ending), found.ending, disconnected)

    fit = ready_for(lanes, box, fit, 2 * len(targets))
    if not runner.matrix_free and (runner.small or runner.traced):
        return checked(lanes, box, fit, None)
    found = _search(lanes, box, fit, targets, quantile)
    ratio = abs(found.ending.value - found.t) / (quantile * found.stderr)
    rough = some(((ratio < 0.5) & (found.ending.status == End.FOUND)) | (ratio > 2))
    rough = rough | (fit.usable & some((np.repeat(targets, 2)[:, None] >= size) & (found.ending.status != End.FOUND)))
    rough = rough | (fit.rival is not None and fit.rival.f < np.inf)
    plain = _gather(lanes, found, found.ending, np.zeros(found.t.shape, bool))
    return plain if runner.matrix_free else lanes.only(rough, checked, (box, fit, found), plain)


def survey(lanes: Lanes, box: Box, fit: Estimate, quantile: float) -> Ending:
    """The ends of every parameter, (2p, lanes): far-flung points inside the threshold."""
    if lanes.runner.traced:
        return _search(lanes, box, fit, np.arange(len(fit.x)), quantile).ending
    # The lanes of one data set share its fit, and a root-finder comes back to it at every reading.
    sets, leader, group = np.unique(lanes.sets, return_index=True, return_inverse=True)
    box, fit = take((box, fit), leader)
    search = partial(_search, Lanes(lanes.runner, sets), box, fit, np.arange(len(fit.x)), quantile)
    found = lanes.runner.recall("survey", (sets, box, fit.point, np.array(quantile)), search)
    return Ending(*(array[..., group] for array in found.ending))


def no_better(lanes: Lanes, fit: Estimate) -> Better:
    return Better(lanes.full(fit.point), lanes.full(np.inf))


def best_of(lanes: Lanes, x: Array, f: Array, beats: Array) -> Better:
    """Of candidates on the first axis."""
    f = lanes.xp.where(beats, f, lanes.xp.inf)
    return Better(pick(x, f.argmin(axis=0)), least(f))


def course_of(fit: Estimate, index: Array, side: Array, quantile: Array) -> Course:
    return Course(index, side, quantile, fit.f, fit.beaten_below, fit.noise)


def _end_lanes(lanes: Lanes, targets: np.ndarray, tree: tuple) -> tuple[Lanes, Array, Array, tuple]:
    each, tree = lanes.fan_out(2 * len(targets), tree)
    index = each.full(np.tile(np.repeat(targets, 2), len(lanes)))
    return each, index, each.full(np.tile([-1.0, 1.0], len(each) // 2)), tree


def _search(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float) -> _Searched:
    """Each end on its own; arrays are (2m, ..., lanes)."""
    each, index, side, (box, fit) = _end_lanes(lanes, targets, (box, fit))
    xp, line = lanes.xp, tangent(each, fit, index[None])
    t, stderr = line.t[0], spread_in(each, fit, line.gradient[0], 1 / line.precision[0, 0]).stderr
    low, high = target_range(box, index)
    bound = xp.where(side > 0, high, low)

    status = xp.where(fit.usable & (t == bound), End.AT_BOUND, End.FAILED)
    status = xp.where((status == End.AT_BOUND) & xp.isinf(t), End.OPEN, status)
    ending = Ending(xp.where(status == End.FAILED, xp.nan, bound), status, fit.point, fit.f, 0 * side, 0 * side)
    ending = Ending(*map(each.full, ending))
    wanted = fit.usable & (t != bound) & xp.isfinite(t)

    def quickly(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, step: Array, bound: Array) -> Ending:
        t = line.t[0]
        ray = follow.Ray(step[None], xp.full(1, quantile), (bound - t) / step)
        end = reach(lanes, box, fit, line, line.t, ray)
        limited = end.along == ray.limit
        near = ((end.along < FAR) & (limited | (end.along > 1 / FAR))) | ~xp.isfinite(line.precision[0, 0])
        fits = near & (~limited | (quantile**2 > 2 * (end.f - fit.f)))
        good = end.success & fits & (end.slope[0] * step > 0) & (fit.noise < 1e-4)
        status = xp.where(good, xp.where(limited, End.AT_BOUND, End.FOUND), End.FAILED)
        value = xp.where(good, xp.where(limited, bound, t + end.along * step), xp.nan)
        return Ending(value, status, end.x, end.f, end.slope[0], end.evaluations)

    def carefully(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, side: Array, used: Array) -> Ending:
        course = course_of(fit, line.index[0], side, xp.full(1, quantile))
        step = quantile * natural_scale(lanes, fit, line.t[0], line.gradient[0])
        ending = walk(lanes, box, course, at_maximum(lanes, fit, line.t), step, lanes.full(xp.inf))
        return ending._replace(evaluations=ending.evaluations + used)

    simple, held = wanted & fit.regular & fit.dense, some(fit.side != 0) & xp.isnan(stderr)
    scale = each.only(simple & held, natural_scale, (fit, t, line.gradient[0]), stderr)
    ending = each.only(simple & (scale > 0), quickly, (box, fit, line, side * quantile * scale, bound), ending)
    adrift = wanted & some(fit.recession != 0) & xp.isnan(stderr) & xp.isinf(bound)
    endless = each.only(adrift, is_open, (fit, index, side), each.full(False))
    ending = ending._replace(
        value=xp.where(endless, bound, ending.value), status=xp.where(endless, End.OPEN, ending.status)
    )
    ending = each.only(
        wanted & (ending.status == End.FAILED), carefully, (box, fit, line, side, ending.evaluations), ending
    )
    return lanes.fold(_Searched(ending, t, each.full(stderr)))


def _gather(lanes: Lanes, found: _Searched, seen: Ending, disconnected: Array) -> Ends:
    xp, ending = lanes.xp, found.ending
    x, f, status = (
        xp.concatenate(pair) for pair in ((ending.x, seen.x), (ending.f, seen.f), (ending.status, seen.status))
    )
    better = best_of(lanes, x, f, status == BETTER)
    # Ends measured from a lesser maximum mean nothing.
    status = xp.where(better.f < xp.inf, End.FAILED, ending.status)
    value = xp.where(status == End.FAILED, xp.nan, ending.value)

    def paired(array: Array) -> Array:
        return array.reshape(-1, 2, *array.shape[1:])

    return Ends(
        found.t[::2], found.stderr[::2], paired(value), paired(status), some(paired(disconnected).swapaxes(0, 1)),
        paired(ending.x), paired(ending.slope), total(ending.evaluations), better,
    )  # fmt: skip
