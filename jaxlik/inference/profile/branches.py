"""The pool of branches: points spread over the likely region of one fit, from which every question starts again.

A profile that is followed from the maximum stays on one branch of the nuisance parameters, and another may be better
further out. So each parameter's own profile is traced coarsely, both ways. The nodes, and the maxima that they lead
to, are the pool. It is a function of the fit alone, so no answer depends on which questions came before.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.fit.extrapolation import NOISY
from jaxlik.inference.fit.maximum import careful
from jaxlik.inference.fit.noise import rounding_error
from jaxlik.inference.profile.better import no_better
from jaxlik.inference.profile.hold import Aim, ProfilePoint
from jaxlik.inference.profile.quadratic import natural_scale, target_range
from jaxlik.inference.profile.shape import misfit, once_for_each_fit
from jaxlik.linalg.arrays import Array, namespace, pick, some, total
from jaxlik.searches.bounds import Box
from jaxlik.searches.constrained import Multipliers
from jaxlik.searches.maximise import QUICK, Penalty, State, Stop, Task
from jaxlik.searches.protocol import Search

DISTINCT = 1e-3  # in f: a branch that is lower by this much is another one
# The rest were chosen on the development families of benchmarks/awkward.
_NODES = 6  # on each side
_NEAR_NODES = 3  # of them, those that are spaced by W even if that leaves long gaps on the way to a bound
_SPACING = 1.5  # in √W
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 3.0  # of the distance, from node to node
_PROMISING = 4.0  # in f: a start may be this much less likely than the point that it is to improve on
_HOPELESS = 8.0  # in f, above the maximum: a trace that has no two bounds stops here
_TRACED, _FEWEST_TRACED, _BUDGET = 12, 2, 300  # parameters that are traced: within these, the last over their number
_STARTS = 4  # that are kept for each of them, or for each of `_TRACED` in a small model
_ROUGH = 1e-4  # the decrement at which these searches stop
_SPIKE = 1e6  # times the fit's curvature: a collapsed component; test_a_component_that_collapses_is_no_better_branch


class _Limits(NamedTuple):
    curvature: Array  # (p, lanes): the most that a point may have
    f: Array  # a lower one is checked for rounding


class Pool(NamedTuple):
    x: Array  # (starts, p, lanes)
    f: Array  # (starts, lanes); ∞ where there is none
    curvature: Array  # (p, lanes): the most that a point may have
    concave: Array  # whether every trace was concave in ℓ
    better: Better


class _Rough(NamedTuple):
    x: Array
    f: Array
    t: Array
    curvature: Array  # the diagonal of H, without the penalty
    gave_up: Array
    evaluations: Array


def _report(task: Any, state: State) -> _Rough:
    at, xp = state.at, namespace(state.trial)
    curvature = abs(at.H.diagonal - total(task.penalty.stiffness[:, None] * at.a**2))
    f = xp.where((state.stop == Stop.UNBOUNDED) | (state.stop == Stop.INVALID), xp.inf, at.cost)
    return _Rough(at.x, f, at.t, curvature, state.stop > Stop.SUSPECT, state.evaluations)


_ROUGHLY = Search("rough maximum", 2, QUICK.start, QUICK.step, _report, routine=True)


def _roughly(lanes: Lanes, box: Box, index: Array, start: Array, penalty: Penalty, limits: _Limits) -> _Rough:
    """One inner search of `hold`, but quick and to a loose tolerance. Its f is the value at its x, or ∞ if in doubt."""
    found = lanes.run(_ROUGHLY, Task(start, *box, tolerance=np.full(1, _ROUGH), index=index, penalty=penalty))
    f = lanes.xp.where(some(found.curvature > limits.curvature), np.inf, found.f)
    suspect = (f < np.inf) & (found.gave_up | (f < limits.f))
    return found._replace(f=lanes.xp.where(rounding_error(lanes, found.x, suspect) < NOISY, f, np.inf))


def searches_in_pool(fit: Estimate) -> int:
    return 2 * min(len(fit.x), _most_traced(fit)) * _NODES


def _most_traced(fit: Estimate) -> int:
    """Fewer in a large model, whose every Hessian costs more."""
    return min(max(_BUDGET // len(fit.x), _FEWEST_TRACED), _TRACED)


def pool_of(lanes: Lanes, box: Box, fit: Estimate) -> Pool:
    if lanes.matrix_free:
        point, none = lanes.full(fit.point), lanes.full(np.inf)
        return Pool(point[None][:0], none[None][:0], point, none > 0, Better(point, none))
    return once_for_each_fit(_explore, lanes, box, fit)


class _Line(NamedTuple):
    """One side of one parameter."""

    index: Array
    side: Array
    origin: Array
    scale: Array
    room: Array  # the distance to its bound
    enclosed: Array  # whether it has both bounds


class _Trace(NamedTuple):
    x: Array  # (nodes, p, lanes)
    f: Array
    last: Array  # (p, lanes)
    distance: Array
    rise: Array
    slope: Array  # of f, outward
    concave: Array
    nodes: Array
    done: Array


def _explore(lanes: Lanes, box: Box, fit: Estimate) -> Pool:
    lanes, xp, size = careful(lanes), lanes.xp, len(fit.x)
    curvature = lanes.full(xp.where(fit.regular & (fit.side == 0), _SPIKE * fit.curvature, xp.inf))
    limits = _Limits(curvature, fit.beaten_below - DISTINCT)
    trace = _traces(lanes, box, fit, limits)
    x, f = trace.x.reshape(-1, size, len(lanes)), trace.f.reshape(-1, len(lanes))
    concave = trace.concave.all(axis=0)
    hills = _hills(lanes, box, fit, x, xp.where(concave, xp.inf, f), limits)
    rival = jax.tree.map(lanes.full, fit.rival or no_better(lanes, fit))
    x, f = (xp.concatenate([one[None], *rest]) for one, *rest in zip(rival, hills, (x, f)))
    concave = concave & (rival.f == xp.inf)
    order = xp.argsort(f, axis=0)[: _STARTS * _most_traced(fit)]
    x, f = xp.take_along_axis(x, order[:, None], axis=0), xp.take_along_axis(f, order, axis=0)
    return Pool(x, f, curvature, concave, Better(x[0], xp.where(f[0] < limits.f, f[0], xp.inf)))


def _traces(lanes: Lanes, box: Box, fit: Estimate, limits: _Limits) -> _Trace:
    """Arrays are (traces, ..., lanes)."""
    xp, coordinates = lanes.xp, np.arange(len(fit.x))[:, None]
    traced = coordinates if len(fit.x) <= _TRACED else xp.argsort(-misfit(lanes, box, fit), axis=0)[: _most_traced(fit)]
    each, (box, fit, limits) = lanes.fan_out(2 * len(traced), (box, fit, limits))
    index, side = lanes.unfold((xp.repeat(traced, 2, axis=0), np.tile([[-1.0], [1.0]], (len(traced), 1))))
    point, zero = each.full(fit.interior(box)), each.full(0.0)
    origin, (low, high) = pick(point, index), target_range(box, index)
    scale = natural_scale(each, fit, origin, (coordinates == index) * 1.0)
    scale = xp.maximum(scale, abs(origin - pick(each.full(fit.point), index)))
    line = _Line(index, side, origin, scale, xp.where(side > 0, high - origin, origin - low), high - low < xp.inf)
    nodes = xp.repeat(point[None], _NODES, axis=0), xp.full((_NODES, len(each)), xp.inf)
    first = _Trace(*nodes, point, zero, zero, zero, zero == 0, zero, ~(line.room > 0) | (low == high))
    return lanes.fold(each.iterate(_next_node, (box, line, fit.f, limits), first))


def _next_node(lanes: Lanes, box: Box, line: _Line, cost: Array, limits: _Limits, trace: _Trace) -> _Trace:
    """Nodes are evenly spaced in √W; but the last ones, or any that would be further apart, on the way to a bound."""
    xp, u, (index, side, origin, scale, room, enclosed) = lanes.xp, trace.distance, line
    growth = xp.clip(1 + _SPACING / xp.sqrt(2 * abs(trace.rise)), _LEAST_GROWTH, _MOST_GROWTH)
    by_rise, by_room = xp.where(u > 0, growth * u, _SPACING * scale), u + (room - u) / (_NODES - trace.nodes)
    goal = xp.where((room < xp.inf) & (trace.nodes >= _NEAR_NODES), by_room, xp.minimum(by_rise, by_room))
    stride = (side * (goal - u))[None]
    penalty = Multipliers.first(stride, 0 * stride, 0 * stride).penalty((origin + side * goal)[None])
    found = _roughly(lanes, box, index[None], trace.last, penalty, limits)

    rise, reached = found.f - cost, side * (found.t[0] - origin)
    slope = side * (penalty.stiffness * (penalty.centre - found.t))[0]
    chord = (rise - trace.rise) / (reached - u)
    lost, here = ~(rise < xp.inf), np.arange(_NODES)[:, None] == trace.nodes
    return _Trace(
        x=xp.where(here[:, None], found.x, trace.x),
        f=xp.where(here, found.f, trace.f),
        last=found.x,
        distance=reached,
        rise=rise,
        slope=slope,
        concave=trace.concave & (trace.slope < chord) & (chord < slope),
        nodes=trace.nodes + 1,
        done=lost | (trace.nodes + 1 >= _NODES) | ((rise > _HOPELESS) & ~enclosed),
    )


def _hills(lanes: Lanes, box: Box, fit: Estimate, x: Array, f: Array, limits: _Limits) -> Better:
    """The other maxima that the nodes lead to, each once; arrays are (nodes, ..., lanes)."""
    xp, wanted = lanes.xp, f < fit.f + _HOPELESS
    each, (box, limits) = lanes.fan_out(len(f), (box, limits))

    def release(lanes: Lanes, box: Box, start: Array, limits: _Limits) -> tuple[Array, Array]:
        none = np.zeros((1, 1))
        return _roughly(lanes, box, np.zeros((1, 1), int), start, Penalty(none, none, none), limits)[:2]

    start = lanes.unfold(x)
    x, f = lanes.fold(each.only(lanes.unfold(wanted), release, (box, start, limits), (start, each.full(xp.inf))))
    order = xp.argsort(f, axis=0)
    x, f = xp.take_along_axis(x, order[:, None], axis=0), xp.take_along_axis(f, order, axis=0)
    repeated = (xp.diff(f, axis=0, prepend=-xp.inf) < DISTINCT) | (abs(f - fit.f) < DISTINCT)
    return Better(x, xp.where(repeated, xp.inf, f))


def best_branch(lanes: Lanes, box: Box, pool: Pool, aim: Aim, known: ProfilePoint) -> tuple[ProfilePoint, Array]:
    """The best point near the goal that the pool or the point `known` leads to; and from it, f at the goal."""
    xp, size = lanes.xp, len(known.x)
    starts = xp.concatenate([lanes.full(known.x)[None], lanes.full(pool.x)])
    useful = lanes.full(~pool.concave | some(aim.index >= size) | ~known.solved)
    wanted = useful & xp.concatenate([useful[None], (pool.f < xp.inf) & ~(pool.f > known.f + _PROMISING)])
    slope = xp.where(known.solved, known.slope, 0.0)
    penalty = Multipliers.first(0 * slope, xp.minimum(aim.scale, 1 / abs(slope)), slope).penalty(aim.goal)
    each, inputs = lanes.fan_out(len(starts), (box, aim.index, penalty, _Limits(pool.curvature, known.f - DISTINCT)))

    def restart(lanes: Lanes, box: Box, index: Array, penalty: Penalty, limits: _Limits, start: Array) -> tuple:
        found = _roughly(lanes, box, index, start, penalty, limits)
        return found.x, found.t, found.f, found.evaluations

    start = lanes.unfold(starts)
    nothing = start, each.full(inputs[2].centre), each.full(xp.inf), each.full(0.0)
    x, t, f, evaluations = lanes.fold(each.only(lanes.unfold(wanted), restart, (*inputs, start), nothing))
    slope = penalty.stiffness * (penalty.centre - t)
    # To first order. A search that stopped short of the goal is charged accordingly.
    at_goal = xp.nan_to_num(f + (slope * (aim.goal - t)).sum(axis=1), nan=xp.inf, posinf=xp.inf)
    x, t, f, slope = jax.tree.map(lambda array: pick(array, at_goal.argmin(axis=0)), (x, t, f, slope))
    return ProfilePoint.at(lanes, x, t, f)._replace(slope=slope, evaluations=total(evaluations)), at_goal.min(axis=0)
