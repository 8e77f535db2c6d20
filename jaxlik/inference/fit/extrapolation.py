"""The careful search, also where the supremum is on a bound next to which the model is lost in rounding.

That is how a limiting model is usually written: an ex-Gaussian as τ → 0, or a negative binomial as 1/size → 0. A search
that fails on its way to a bound is repeated with that bound moved in by a gap s, which is narrowed only until the
least cost φ(s) = φ(0) + a·s + b·s² can be extrapolated to s = 0 from its slopes at two gaps (Richardson).
"""

from typing import NamedTuple

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.kinks import climb, not_climbed
from jaxlik.inference.fit.noise import rounding_error
from jaxlik.linalg.arrays import Array, choose, dot, every, some
from jaxlik.searches.maximise import Optimum, Stop, Task

NOISY = 1e-3  # rounding error in f; test_rounding_far_out_in_a_t_model_is_not_a_better_maximum
_NOISY_SHARE = 1e-9  # of f, in addition; test_nulls_absurdly_far_from_the_estimate
_APPROACHED = 0.1  # of the reference's distance from a bound: a search that ends nearer was on its way there
_NARROWING = 0.3  # of the gap
_SECOND_ORDER = 2e-3  # b·s², in f; test_a_limiting_model_that_is_lost_in_rounding
_AGREEMENT = 0.02  # in f, between two extrapolations in a row
_ERRORS = 10.0  # rounding errors, by which the search that failed may be too low
_MOST_GAPS = 10


class Climbed(NamedTuple):
    found: Optimum
    kinked: Array  # (p, lanes)
    noise: Array  # the rounding error in f

    @classmethod
    def blank(cls, lanes: Lanes, task: Task) -> "Climbed":
        return cls(*not_climbed(lanes, task), lanes.full(0.0))

    @property
    def noisy(self) -> Array:
        return ~(self.noise <= NOISY + _NOISY_SHARE * abs(self.found.f))


class _State(NamedTuple):
    result: Climbed
    gap: Array  # (p, lanes): from the bound, so negative for an upper one; or 0
    x: Array  # the minimum at the gap before
    gain: Array  # s·φ′(s) there
    limit: Array  # and φ(0) as extrapolated from it
    rounds: Array
    done: Array


def climb_to_limit(lanes: Lanes, task: Task, reference: Array) -> Climbed:
    """The first gap is about the distance of `reference`, a point where the model is sound, from the bound."""
    if lanes.matrix_free:  # the blank result below holds a whole matrix
        return _climbed(lanes, task)
    start, zero = lanes.full(task.start), lanes.full(0.0)
    state = _State(Climbed.blank(lanes, task), 0 * start, start, zero + lanes.xp.nan, zero, zero, zero > 0)
    return lanes.iterate(_round, (task, reference), state).result


def _climbed(lanes: Lanes, task: Task) -> Climbed:
    found, kinked = climb(lanes, task)
    return Climbed(found, kinked, rounding_error(lanes, found.x, found.f < lanes.xp.inf))


def _round(lanes: Lanes, task: Task, reference: Array, old: _State) -> _State:
    xp, gap, first = lanes.xp, old.gap, old.rounds == 0
    lower, upper = task.lower + xp.maximum(gap, 0.0), task.upper + xp.minimum(gap, 0.0)
    new = _climbed(lanes, task._replace(start=xp.clip(old.x, lower, upper), lower=lower, upper=upper))
    found = new.found
    failed = new.noisy | (found.stop == Stop.GAVE_UP)

    held = gap * found.side < 0
    gain = dot(xp.where(held, found.g, 0.0), gap)
    second_order = (_NARROWING * old.gain - gain) / (2 / _NARROWING - 2)
    limit = xp.clip(found.estimate + (found.estimate - old.x) * _NARROWING / (1 - _NARROWING), task.lower, task.upper)
    limit = found._replace(
        estimate=xp.where(held, xp.where(gap > 0, task.lower, task.upper), limit),
        f=found.f - gain + xp.nan_to_num(second_order),
    )
    agrees = (abs(second_order) < _SECOND_ORDER) & (abs(limit.f - old.limit) < _AGREEMENT)
    settled = ~failed & (found.stop <= Stop.SUSPECT) & (~some(held) | agrees)
    new = new._replace(found=choose(some(held), limit, found))
    # Moving a bound in can throw the search onto another branch.
    no_worse = ~(_total(task, new.found) > _total(task, old.result.found) + _AGREEMENT + _ERRORS * old.result.noise)
    result = choose(first | (settled & no_worse), new, old.result)
    evaluations = old.result.found.evaluations + found.evaluations
    result = result._replace(found=result.found._replace(evaluations=evaluations))

    gap = xp.where(first, _first_gap(lanes, task, reference, found.x), _NARROWING * gap)
    done = xp.where(first, ~failed | every(gap == 0), settled | failed | (old.rounds >= _MOST_GAPS))
    x, gain = xp.where(first, old.x, found.x), xp.where(first, xp.nan, gain)
    return _State(result, gap, x, gain, limit.f, old.rounds + 1, done)


def _total(task: Task, found: Optimum) -> Array:
    return found.f if task.penalty is None else found.f + task.penalty.value(found.t)


def _first_gap(lanes: Lanes, task: Task, reference: Array, x: Array) -> Array:
    xp, gap, half = lanes.xp, 0.0, 0.5 * (task.upper - task.lower)
    for bound in (task.lower, task.upper):
        distance = reference - bound
        approached = (abs(x - bound) < _APPROACHED * abs(distance)) & (x != bound)
        gap = xp.where(approached, xp.clip(distance / _NARROWING, -half, half), gap)
    return gap
