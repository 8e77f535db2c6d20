"""The careful way round a joint region of any shape: roll a ball round it, then place points along its track.

The ball's centre steps along the tangent, and the region's nearest point to it is the next contact. So it
turns about a corner or a thin tip as readily as it follows a side, and it shrinks to enter a bay.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.regions.nearest import BETTER, Nearest, Region, nearest
from jaxlik.linalg.arrays import Array, choose, dot, norm, some
from jaxlik.searches.bounds import Box
from jaxlik.status import End

RADIUS = 0.25  # of the ball at its largest, in units of the region's size
_WARY_RADIUS = 0.06  # where there are rivals: a long step can take the nuisance parameters off their branch
_STRIDE = 0.4  # in radii
_NOTCH = 0.01  # a ball this small may bridge a notch instead of shrinking to enter it
_STEPS = 600
_SAME = 1e-8  # contacts this close together are one
_SHRINK, _GROW, _SMALLEST = 0.4, 1.6, 1e-7  # of the radius
_FIRST_SHIFT, _FIRST_SLACK = 0.05, 1e-4  # how far the first contact may be from its end: in radii, and in sizes
# A step is smooth within these. Turns are in radians, and moves in radii.
_CONCAVE_TURN, _STRAIGHT_TURN, _CONVEX_TURN = -0.25, -0.1, 1.2 * _STRIDE
_BACKWARD, _ASIDE = -0.01, 0.15
_CORNER_RADIUS = 1e-3  # a ball this small may pass from a bound to the edge without touching the corner
_BACK_ALONG, _BACK_ACROSS, _BACK_SLACK = 1.5, 0.3, 1e-6  # how near the first contact closes the track: in steps
_MOST_TURN = 5 * np.pi
_TIP_WEIGHT, _LEAST_WEIGHT = 0.08, 1e-9  # in sizes: for a radian of turn; and for any contact


class _Ball(NamedTuple):
    contact: Nearest
    normal: Array  # (2, lanes): from the contact to the centre
    radius: Array
    largest: Array
    turn: Array  # of the normal, since the first contact
    moved: Array  # whether the last step was taken
    closed: Array
    done: Array


def outline(
    lanes: Lanes, box: Box, region: Region, start: Nearest, normal: Array, rivals: Array, count: int
) -> Nearest:
    """`count` points, (count, ..., lanes), anticlockwise from near `start`, where the region faces `normal`.

    The status of `start` is `FOUND` if it is known to be on the edge.
    """
    zero, no = lanes.full(0.0), lanes.full(False)
    radius = zero + (_WARY_RADIUS if len(rivals) else RADIUS)
    start = start._replace(stiffness=start.stiffness * RADIUS / radius)
    track = [lanes.iterate(_touch, (box, region, rivals), _Ball(start, normal, radius, radius, zero, no, no, no))]
    first = ball = track[0]._replace(done=~track[0].moved)
    while not ball.done.all() and len(track) < _STEPS:
        ball = lanes.only(~ball.done, _roll, (box, region, rivals, first, ball), ball._replace(moved=no))
        track.append(ball)

    status = np.where(ball.contact.status == BETTER, BETTER, End.FAILED)
    lost = jax.tree.map(lambda a: np.repeat(a[None], count, axis=0), ball.contact._replace(status=status))
    stacked = jax.tree.map(lambda *steps: np.stack(steps), *track)

    def along_track(lanes: Lanes, box: Box, region: Region, rivals: Array, track: _Ball) -> Nearest:
        return _place(lanes, box, region, rivals, track, count)

    points = lanes.only(ball.closed, along_track, (box, region, rivals, stacked), lost)
    return points._replace(evaluations=np.where(ball.closed, points.evaluations, 0) + ball.contact.evaluations / count)


def _reach_for(lanes: Lanes, box: Box, region: Region, rivals: Array, ball: _Ball, way: Array) -> _Ball:
    """The ball with its centre moved to `way` radii from the contact."""
    centre = ball.contact.t + ball.radius * way * region.size
    contact = nearest(lanes, box, region, centre, ball.radius, ball.contact, rivals)
    normal = (centre - contact.t) / region.size
    normal = normal / norm(normal)
    return ball._replace(
        contact=contact._replace(evaluations=ball.contact.evaluations + contact.evaluations),
        normal=normal,
        turn=ball.turn + np.arctan2(dot(normal, _tangent(ball.normal)), dot(normal, ball.normal)),
        moved=contact.status <= End.AT_BOUND,
    )


def _keep_or_shrink(old: _Ball, new: _Ball, growth: Array) -> _Ball:
    better = new.contact.status == BETTER
    ball = choose(new.moved | better, new, old)
    radius = np.minimum(np.where(new.moved, growth, _SHRINK) * old.radius, old.largest)
    stiffness = ball.contact.stiffness * old.radius / radius
    contact = ball.contact._replace(stiffness=stiffness, evaluations=new.contact.evaluations)
    return ball._replace(contact=contact, radius=radius, moved=new.moved, done=better | (radius < _SMALLEST))


def _touch(lanes: Lanes, box: Box, region: Region, rivals: Array, old: _Ball) -> _Ball:
    new = _reach_for(lanes, box, region, rivals, old, old.normal)
    strayed = norm((new.contact.t - old.contact.t) / region.size) > _FIRST_SHIFT * old.radius + _FIRST_SLACK
    ball = _keep_or_shrink(old, new._replace(moved=new.moved & ~(strayed & (old.contact.status == End.FOUND))), 1.0)
    return ball._replace(turn=0 * ball.turn, done=ball.done | ball.moved)


def _roll(lanes: Lanes, box: Box, region: Region, rivals: Array, first: _Ball, old: _Ball) -> _Ball:
    new = _reach_for(lanes, box, region, rivals, old, old.normal + _STRIDE * _tangent(old.normal))
    turn, step = new.turn - old.turn, (new.contact.t - old.contact.t) / region.size
    ahead, aside = dot(step, _tangent(old.normal)) / old.radius, dot(step, old.normal) / old.radius
    smooth = (turn > _CONCAVE_TURN) & (turn < _CONVEX_TURN) & (ahead > _BACKWARD)
    smooth = smooth & (ahead < 2 * _STRIDE) & (abs(aside) < _ASIDE)
    notch = (old.radius < _NOTCH) & (turn < 0) & (norm(step) < 3 * old.radius)
    skipped_corner = (new.contact.status != old.contact.status) & ~new.contact.corner & ~old.contact.corner
    moved = new.moved & (smooth | notch) & ~(skipped_corner & (old.radius > _CORNER_RADIUS))
    ball = _keep_or_shrink(old, new._replace(moved=moved), np.where(turn > _STRAIGHT_TURN, _GROW, 1.0))

    gap, excess = (ball.contact.t - first.contact.t) / region.size, ball.turn - 2 * np.pi
    past = dot(gap, _tangent(first.normal)) + old.radius * excess >= 0
    back = norm(gap) <= _BACK_ALONG * norm(step) + _BACK_SLACK
    back = back & (abs(dot(gap, first.normal)) <= _BACK_ACROSS * norm(step) + _BACK_SLACK)
    closed = moved & past & back & (abs(excess) < 1)
    return ball._replace(moved=moved & ~closed, closed=closed, done=ball.done | closed | (abs(ball.turn) > _MOST_TURN))


def _tangent(normal: Array) -> Array:
    return np.stack([-normal[1], normal[0]])


def _place(lanes: Lanes, box: Box, region: Region, rivals: Array, track: _Ball, count: int) -> Nearest:
    """Points between the contacts, all found side by side."""
    size, beyond = lanes.full(region.size), outside_window(region, track.contact.t)
    plans = []
    for lane in range(len(lanes)):
        steps = np.flatnonzero(track.moved[:, lane])
        t, turn, corner, outside = (
            a[steps, ..., lane] for a in (track.contact.t, track.turn, track.contact.corner, beyond)
        )
        at, share = _spaced(t / size[:, lane], turn, corner, outside, count)
        plans.append((steps[at], steps[(at + 1) % len(steps)], share))
    earlier, later, share = (np.stack(column, axis=-1) for column in zip(*plans))

    def contacts(steps: Array) -> _Ball:
        return lanes.unfold(jax.tree.map(lambda a: np.moveaxis(a[steps, ..., np.arange(len(lanes))], 1, -1), track))

    each, (box, region, rivals) = lanes.fan_out(count, (box, region, rivals))
    before, after, share = contacts(earlier), contacts(later), lanes.unfold(share)
    chord = (after.contact.t - before.contact.t) / region.size
    radius = np.minimum(before.radius, after.radius)
    centre = before.contact.t + (share * chord - radius * _tangent(chord) / norm(chord)) * region.size
    known = before.contact._replace(evaluations=0 * share)
    found = each.only((share > 0) & (norm(chord) > _SAME), nearest, (box, region, centre, radius, known, rivals), known)
    # Across a notch there may be no edge between two contacts.
    return lanes.fold(choose(found.status == End.FAILED, known._replace(evaluations=found.evaluations), found))


def outside_window(region: Region, t: Array) -> Array:
    """−1, 0 or +1 for each target."""
    return (t > region.high) * 1 - (t < region.low)


def _spaced(t: Array, turn: Array, corner: Array, outside: Array, count: int) -> tuple[Array, Array]:
    """For each of `count` points, the contact before it and its share of the way to the next.

    Corners, and the places where the region leaves its window, get a point each. The rest go by length and by
    √(length × turn), which evens out the error of a polygon; a sharp tip gets one for its turn alone.
    """
    length, bend = norm((np.roll(t, -1, axis=0) - t).T), abs(np.diff(turn, append=2 * np.pi))
    hidden, distinct = some(outside.T != 0), length > _SAME
    weight = (length + np.sqrt(length * bend) + _TIP_WEIGHT * bend) * (distinct & ~(hidden & np.roll(hidden, -1)))
    distance = np.append(0.0, np.cumsum(weight + _LEAST_WEIGHT))

    changes = some((outside != np.roll(outside, 1, axis=0)).T) | some((outside != np.roll(outside, -1, axis=0)).T)
    anchors = np.flatnonzero(np.where(hidden, changes, corner & distinct))
    anchors = anchors[:: -(-2 * len(anchors) // count)] if len(anchors) else np.zeros(1, int)
    spare = np.arange(len(anchors))
    marks = np.append(distance[anchors] - distance[anchors[0]], distance[-1])
    slots = np.maximum.accumulate(np.round(count * marks[:-1] / marks[-1]).astype(int) - spare)
    slots = np.minimum(slots, count - len(anchors)) + spare
    wanted = (np.interp(np.arange(count), np.append(slots, count), marks) + distance[anchors[0]]) % distance[-1]
    position = np.interp(wanted, distance, np.arange(len(distance)))
    position[slots] = anchors
    return position.astype(int) % len(t), position % 1
