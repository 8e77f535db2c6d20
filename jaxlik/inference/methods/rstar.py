"""Barndorff-Nielsen's r* = r + log(u/r)/r, with Skovgaard's u (1996, Bernoulli 2, 145).

    u = |ĵ|^½ |î|⁻¹ |j̃_λλ|^−½ |S| [S⁻¹q]_ψ

A hat marks the maximum and a tilde the maximum under the null; i, S and q are the `Covariances`.
"""

from dataclasses import dataclass

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better
from jaxlik.inference.methods.adjusted import at_maximum, check_scores
from jaxlik.inference.methods.bordered import bordered, local, log_determinant
from jaxlik.inference.methods.crossing import Reading
from jaxlik.inference.methods.draws import Draws
from jaxlik.inference.methods.inversion import Question, Statistic, find_zero, read
from jaxlik.inference.methods.moments import score_covariances
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.linalg.arrays import Array, some

_ROUNDINGS, _MOST_ERROR = 10.0, 1e-3  # of f; and in r*
_WALD = 1e-3  # of the next: so near the maximum, r is the Wald statistic
_NEAR = 0.05  # in standard errors: closer to the maximum than this, log(u/r)/r is 0/0 to within rounding


@dataclass(frozen=True)
class RStar(Statistic):
    draws: Draws | None

    def prepare(self, lanes: Lanes, question: Question) -> Question:
        # On a bound the score is not zero, and the expansion behind r* does not hold.
        on_bound = some(at_maximum(lanes, question)[1] & (question.fit.side != 0))
        question = question._replace(sound=question.sound & question.fit.regular & ~on_bound)
        return check_scores(lanes, question, self.draws, nuisance_only=False)

    def estimate(self, lanes: Lanes, question: Question) -> Question:
        """Where r* = 0: an estimate that is as likely to be too high as too low."""

        def measure(lanes: Lanes, question: Question, _: tuple, value: Array) -> Reading:
            return read(self, lanes, question, value[None])[0]

        return find_zero(lanes, measure, question)

    def read(self, lanes: Lanes, question: Question, goal: Array) -> tuple[Reading, ProfilePoint]:
        top = lanes.targets(question.point, question.index)[0]
        r, correction, point, better = self._parts(lanes, question, top, goal)
        distance = (goal - top)[0] / (_NEAR * question.scale[0])
        near = abs(distance) < 1
        correction = lanes.only(near, self._interpolated, (question, top, distance), correction)
        # Closer still, r too is lost in rounding, and equals the Wald statistic.
        r = np.where(abs(distance) < _WALD, -_NEAR * distance, r)
        # Rounding in f moves r by noise/r, and so the correction by noise/r³. A root-finder can do no better.
        error = np.minimum(_ROUNDINGS * question.fit.noise / np.fmax(abs(r), _NEAR) ** 3, _MOST_ERROR)
        return Reading(np.where(np.isinf(r), r, r + correction), better, error), point

    def _parts(
        self, lanes: Lanes, question: Question, top: Array, goal: Array
    ) -> tuple[Array, Array, ProfilePoint, Better]:
        """r and log(u/r)/r."""
        (at, better), free = local(lanes, question, goal), at_maximum(lanes, question)[1]
        r = np.sign(top - goal)[0] * np.sqrt(np.maximum(2 * (at.point.f - question.fit.f), 0.0))
        information, cross, gain = score_covariances(lanes, self.draws, question.point, at.point.x)
        none = at.gradient[:0]
        log_u = (
            0.5 * log_determinant(bordered(question.fit.H, none, none, free), 0)
            - log_determinant(bordered(information, none, none, free), 0)
            - 0.5 * log_determinant(bordered(at.lagrangian, at.gradient, at.gradient, free), 1)
            + log_determinant(bordered(cross, (np.sign(r) * gain)[None], at.gradient, free), 1)
        )
        return r, (log_u - np.log(abs(r))) / r, at.point, better

    def _interpolated(self, lanes: Lanes, question: Question, top: Array, distance: Array) -> Array:
        """A cubic through two points on each side, or through four on one where a bound is in the way."""
        unit = _NEAR * question.scale
        low, high = (top - 3 * unit < question.low), (top + 3 * unit > question.high)
        nodes = np.where(low | high, np.where(low, 1.0, -1.0) * np.arange(1, 5)[:, None], [[-2], [-1], [1], [2]])
        each, inputs = lanes.fan_out(len(nodes), (question, top))
        values = lanes.fold(self._parts(each, *inputs, lanes.unfold(top + nodes * unit)[None])[1])
        others = ~np.eye(len(nodes), dtype=bool)[..., None]
        weights = np.where(others, (distance - nodes) / (nodes[:, None] - nodes), 1.0).prod(axis=1)
        return (weights * values).sum(axis=0)
