"""The careful search, carried past kinks such as those of |x − μ| or a broken-stick regression.

A Newton search stalls where the slope in a coordinate jumps across zero. Such a coordinate is at its
optimum for now, so it is held while the others finish, and then tested again.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.matrix_free import climb_without_matrix
from jaxlik.linalg.arrays import Array, diagonal, every, identity, some
from jaxlik.searches import maximise
from jaxlik.searches.maximise import Optimum, Stop, Task

_ROUNDS = 8  # of holding and releasing coordinates
_UP_TO = 64  # parameters; the test takes two gradients for each
_WIDTH = 1e-10  # of a coordinate's size: how far to either side the slopes are taken
_SHARP = 1e3  # the least jump in slope, over what the curvature explains
_LEAST_JUMP = 1e-9  # in log-likelihood per unit of the coordinate; a smaller one is rounding
_OBLIQUE = 1e-3  # jump in another slope over the coordinate's own, each times its size: test_an_oblique_kink_…


class _State(NamedTuple):
    found: Optimum
    held: Array  # (p, lanes)
    rounds: Array
    done: Array


def climb(lanes: Lanes, task: Task) -> tuple[Optimum, Array]:
    """The optimum, and which of its coordinates are on a kink."""
    if len(task.start) > _UP_TO or lanes.runner.matrix_free:
        found = climb_without_matrix(lanes, task) if lanes.runner.matrix_free else lanes.run(maximise.CAREFUL, task)
        return found, found.unsteady & False
    blank, none = not_climbed(lanes, task)
    state = lanes.iterate(_round, (task,), _State(blank, none, lanes.full(0), none[0]))
    return state.found, state.held


def not_climbed(lanes: Lanes, task: Task) -> tuple[Optimum, Array]:
    """A stand-in for the result of `climb`: at the start, with f = ∞."""
    state = maximise.CAREFUL.start(task._replace(start=lanes.full(task.start)))
    blank = jax.tree.map(lanes.full, maximise.CAREFUL.report(task, state))
    return blank._replace(stop=blank.stop + Stop.INVALID), lanes.xp.zeros(blank.x.shape, bool)


def _round(lanes: Lanes, task: Task, state: _State) -> _State:
    xp, x, held = lanes.xp, state.found.x, state.held
    narrowed = task._replace(start=x, lower=xp.where(held, x, task.lower), upper=xp.where(held, x, task.upper))
    found = lanes.run(maximise.CAREFUL, narrowed)
    stalled = found.stop == Stop.GAVE_UP
    kinked = lanes.only(stalled | some(held), _on_kinks, (task, found), held & False)
    settled = every(kinked == held)
    # After a steep descent, only the scales remembered from it may have stalled the search.
    if task.penalty is None:  # test_a_start_where_the_likelihood_is_astronomically_small
        settled = settled & ~(stalled & (found.f < state.found.f - 1) & (found.evaluations < maximise.MOST_EVALUATIONS))
    done = settled | (state.rounds >= _ROUNDS)
    found = found._replace(
        stop=xp.where(done & ~settled, Stop.GAVE_UP, found.stop),
        evaluations=found.evaluations + state.found.evaluations,
    )
    return _State(found, kinked, state.rounds + 1, done)


def _on_kinks(lanes: Lanes, task: Task, found: Optimum) -> Array:
    """Where f falls towards the point from both sides, more sharply than curvature can explain."""
    xp, size = lanes.xp, len(found.x)
    curvature = abs(diagonal(found.H))
    width = _WIDTH * xp.maximum(abs(found.x), xp.where(curvature > 0, xp.minimum(curvature**-0.5, 1.0), 1.0))
    each, (tasks, x, widths) = lanes.fan_out(2 * size, (task, found.x, width))
    way = lanes.unfold(np.concatenate([-1.0 * identity(size), 1.0 * identity(size)]))
    # On a bound the point's own slope stands for that outside.
    x = xp.clip(x + way * widths, tasks.lower, tasks.upper)
    f, g = each.slopes(x)[:2]
    if tasks.penalty is not None:
        t, a = each.targets(x, tasks.index)
        g = g + ((tasks.penalty.stiffness * (t - tasks.penalty.centre))[:, None] * a).sum(axis=0)
    rise = lanes.fold(xp.where(way != 0, way * g, 0.0).sum(axis=0)).reshape(2, size, -1)
    on_bound = xp.stack(xp.broadcast_arrays(found.x - width <= task.lower, found.x + width >= task.upper))
    jump, finite = rise[0] + rise[1], every(xp.isfinite(lanes.fold(f)).reshape(2, size, -1))
    kinked = finite & every((rise >= 0) | on_bound) & (jump > _SHARP * curvature * width) & (jump > _LEAST_JUMP)
    # If crossing a kink changes another slope too, the kink is oblique, and f may still fall along it.
    g = lanes.fold(g).reshape(2, size, size, -1)
    others = xp.where((task.lower < task.upper) & ~identity(size), abs(g[1] - g[0]) * width, 0.0).max(axis=1)
    return kinked & ~some(kinked & ~(others < _OBLIQUE * jump * width))
