"""Profile likelihoods adjusted for the estimation of the nuisance parameters λ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better
from jaxlik.inference.methods.bordered import Local, bordered, free_at, local, log_determinant
from jaxlik.inference.methods.crossing import Reading
from jaxlik.inference.methods.draws import Draws
from jaxlik.inference.methods.inversion import Question, Statistic, find_zero, signed_root
from jaxlik.inference.methods.moments import score_covariances
from jaxlik.inference.profile.better import best, best_of
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.inference.profile.quadratic import tangent
from jaxlik.linalg.arrays import Array, both, diagonal, identity, least, most, outer
from jaxlik.linalg.dense import eigen

_SPACING = 1e-3  # of the differences that give the adjusted likelihood's slope, in standard errors
_WIDEST, _CLEARANCE = 0.25, 1.01  # of those differences: as a share of the range; and from a bound, in spacings
_ROUNDINGS = 10.0  # of f, in a difference
_SINGULAR = 1e-14  # the least eigenvalue of the scores' covariance, over the greatest
_HIGHER, _SETTLED = 1e-4, 1e-10  # gains in the adjusted log-likelihood: that refute its maximum; that end the ascent
_TURNED = 1e-6  # in a projector on the targets' gradients
_CONDITION = 1e12  # a scaled precision beyond this, or its inverse, gives no length
_SWEEPS = 30


def at_maximum(lanes: Lanes, question: Question) -> tuple[Array, Array]:
    """The targets' gradients, and the coordinates that count as estimated: the same at every point of a curve."""
    gradient = lanes.targets(question.point, question.index)[1]
    return gradient, free_at(question.box, question.fit.x, gradient)


def check_scores(lanes: Lanes, question: Question, draws: Draws | None, nuisance_only: bool) -> Question:
    """Mark the lanes in which the covariance of the scores is singular, measured against the Hessian's diagonal."""

    def singular(lanes: Lanes, question: Question) -> Array:
        gradient, free = at_maximum(lanes, question)
        unit = np.where(free, abs(diagonal(question.fit.H)) ** -0.5, 0.0)
        matrix = score_covariances(lanes, draws, question.point, question.point).information * outer(unit, unit)
        for row in np.where(free, gradient * unit, 0.0) if nuisance_only else ():
            matrix = matrix + outer(row, row) / (row**2).sum(axis=0)
        values = eigen(np.where(both(free), matrix, identity(len(free))))[0]
        return least(values) < _SINGULAR * np.maximum(most(values), 1.0)

    found = lanes.only(question.sound, singular, (question,), lanes.full(False))
    return question._replace(sound=question.sound & ~found, singular=found)


class _Ascent(NamedTuple):
    question: Question
    rounds: Array
    done: Array


class Adjusted(Statistic):
    """The signed root of twice the fall in an adjusted profile log-likelihood, from its own maximum."""

    def adjustment(self, lanes: Lanes, question: Question, at: Local) -> Array:
        """What to add to the cost −ℓ."""
        raise NotImplementedError

    def prepare(self, lanes: Lanes, question: Question) -> Question:
        sound = question.sound & question.fit.regular
        question = question._replace(sound=sound, f=np.full(1, np.inf))
        question = lanes.iterate(self._sweep, (), _Ascent(question, lanes.full(0), ~sound)).question
        return question._replace(t=np.where(question.sound, question.t, np.nan))

    def read(self, lanes: Lanes, question: Question, goal: Array) -> tuple[Reading, ProfilePoint]:
        point, better = self._point(lanes, question, goal)
        fall = point.f - question.f
        # Above its supposed maximum, the adjusted likelihood has another one, and there is no telling.
        fall = np.where(fall < -_HIGHER, np.nan, fall)
        return Reading(signed_root(question, goal, 2 * fall), better), point

    def _point(self, lanes: Lanes, question: Question, goal: Array) -> tuple[ProfilePoint, Better]:
        at, better = local(lanes, question, goal)
        extra = lanes.only(np.isfinite(at.point.f), self.adjustment, (question, at), lanes.full(0.0))
        return at.point._replace(f=at.point.f + extra), better

    def _sweep(self, lanes: Lanes, state: _Ascent) -> _Ascent:
        """Maximise along one line after another. One target needs one line, once."""
        question, count = state.question, len(state.question.index)
        for direction in _directions(lanes, question):
            ends = [(bound - question.t) / direction for bound in (question.low, question.high)]
            low = most(np.where(direction == 0, -np.inf, np.minimum(*ends)))
            high = least(np.where(direction == 0, np.inf, np.maximum(*ends)))
            line = question._replace(t=0 * question.t[:1], scale=np.ones((1, 1)), low=low[None], high=high[None])
            found = find_zero(lanes, self._slope, line, (question, direction))
            t = np.clip(question.t + found.t * direction, question.low, question.high)
            question = question._replace(t=t, sound=found.sound, better=found.better)
        point, better = self._point(lanes, question, question.t)
        settled = (count == 1) | (point.f > question.f - _SETTLED)
        sound = question.sound & np.isfinite(point.f) & (settled | (state.rounds < _SWEEPS))
        question = question._replace(f=point.f, sound=sound, better=best(question.better, better))
        return _Ascent(question, state.rounds + 1, settled | ~sound)

    def _slope(self, lanes: Lanes, line: Question, inputs: tuple[Question, Array], distance: Array) -> Reading:
        """Of the adjusted log-likelihood along a line, by a central difference that stays inside the bounds."""
        spacing = np.minimum(_SPACING, _WIDEST * (line.high[0] - line.low[0]))
        centre = np.clip(distance, line.low[0] + _CLEARANCE * spacing, line.high[0] - _CLEARANCE * spacing)
        each, (question, direction) = lanes.fan_out(2, inputs)
        goal = question.t + direction * lanes.unfold(np.stack([centre - spacing, centre + spacing]))
        point, better = lanes.fold(self._point(each, question, goal))
        slope = np.where(spacing > 0, (point.f[0] - point.f[1]) / (2 * spacing), 0.0)
        # The difference is only as good as the rounding in f allows.
        return Reading(slope, best_of(lanes, *better, True), _ROUNDINGS * inputs[0].fit.noise / _SPACING)


class CoxReid(Adjusted):
    """ℓ_p − ½ log|j_λλ|, for λ orthogonal to the target (Cox and Reid 1987, J. R. Statist. Soc. B 49, 1)."""

    def adjustment(self, lanes: Lanes, question: Question, at: Local) -> Array:
        top, free = at_maximum(lanes, question)
        before, now = (_span(np.where(free, gradient, 0.0)) for gradient in (top, at.gradient))
        if (abs(before - now) > _TURNED).any():
            raise ValueError(
                "'cox-reid' depends on how the nuisance parameters are written, and a target that is not linear in "
                "them leaves that open. Use method='modified', or make the target a parameter of the model."
            )
        rows = np.moveaxis(np.where(free, at.gradient, 0.0), -1, 0)
        curvature = log_determinant(bordered(at.lagrangian, at.gradient, at.gradient, free), len(top))
        return 0.5 * (curvature - np.linalg.slogdet(rows @ rows.swapaxes(1, 2))[1])


@dataclass(frozen=True)
class Modified(Adjusted):
    """ℓ_p + ½ log|j_λλ| − log|cov(U_λ(θ̂), U_λ(θ))|, up to a constant.

    Severini's approximation (1998, Biometrika 85) to Barndorff-Nielsen's modified profile likelihood.
    """

    draws: Draws | None

    def prepare(self, lanes: Lanes, question: Question) -> Question:
        question = question._replace(sound=question.sound & question.fit.regular)
        return super().prepare(lanes, check_scores(lanes, question, self.draws, nuisance_only=True))

    def adjustment(self, lanes: Lanes, question: Question, at: Local) -> Array:
        top, free = at_maximum(lanes, question)
        cross = score_covariances(lanes, self.draws, question.point, at.point.x).cross
        curvature = log_determinant(bordered(at.lagrangian, at.gradient, at.gradient, free), len(top))
        return log_determinant(bordered(cross, top, at.gradient, free), len(top)) - 0.5 * curvature


def _span(gradient: Array) -> Array:
    """Each target's gradient as a unit vector."""
    return gradient / np.linalg.norm(gradient, axis=1, keepdims=True)


def _directions(lanes: Lanes, question: Question) -> list[Array]:
    """Moves of about a standard error: along each target and, first, along lines that the fit makes independent."""
    axes = [question.scale * row[:, None] for row in np.eye(len(question.scale))]
    if len(axes) == 1:
        return axes
    values, vectors = eigen(
        tangent(lanes, question.fit, question.index).precision * outer(question.scale, question.scale)
    )
    lengths = np.where((values > 1 / _CONDITION) & (values < _CONDITION), values, 1.0) ** -0.5
    return [question.scale * vector * length for vector, length in zip(vectors.swapaxes(0, 1), lengths)] + axes
