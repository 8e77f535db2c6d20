"""Rao's score statistic UᵀI⁻¹U, at the maximum under the null."""

from dataclasses import dataclass

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.methods.bordered import Local, bordered, free_at, local, solve
from jaxlik.inference.methods.crossing import Reading
from jaxlik.inference.methods.draws import Draws
from jaxlik.inference.methods.inversion import Question, Statistic, signed_root
from jaxlik.inference.methods.moments import expected_information
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.linalg.arrays import Array, both, diagonal, dot, every, identity, least, times
from jaxlik.linalg.dense import eigen, sweep
from jaxlik.status import Status

_REDUNDANT = 1e-11  # a pivot of the information, as a share of its diagonal entry


@dataclass(frozen=True)
class Score(Statistic):
    """I is the expected information if there are `draws`, and otherwise the observed."""

    draws: Draws | None

    def read(self, lanes: Lanes, question: Question, goal: Array) -> tuple[Reading, ProfilePoint]:
        at, better = local(lanes, question, goal)
        # An estimate on a bound has a score, but it points out of the range and is no evidence against that value.
        same = every(goal == question.t)
        statistic = np.where(same, 0.0, at.point.f)
        statistic = lanes.only(np.isfinite(at.point.f) & ~same, self._statistic, (question, at), statistic)
        return Reading(signed_root(question, goal, statistic), better), at.point

    def _statistic(self, lanes: Lanes, question: Question, at: Local) -> Array:
        """Under the null U = −aᵀ·slope, so the statistic is slopeᵀ(aI⁻¹aᵀ)slope."""
        fit, point = question.fit, at.point
        free = free_at(question.box, point.estimate, at.gradient) & ~(fit.flat & (fit.status == Status.SINGULAR))
        information = at.H if self.draws is None else expected_information(lanes, self.draws, point.x, free)
        # A fit that diverges does not say which of its flat coordinates are redundant. The information here does.
        floor = _REDUNDANT * abs(diagonal(information))
        free = free & ~((fit.status == Status.DIVERGED) & (abs(sweep(information, free, floor).pivots) <= floor))
        gradient = np.where(free, at.gradient, 0.0)
        rows = np.moveaxis(gradient, -1, 0)
        none = at.gradient[:0]
        variance = np.moveaxis(rows @ solve(bordered(information, none, none, free), rows.swapaxes(1, 2)), 0, -1)
        needed = (np.where(fit.status >= Status.SINGULAR, gradient, at.gradient) != 0).any(axis=1)
        definite = np.where(both(needed), variance, identity(len(variance)))
        return np.where(least(eigen(definite)[0]) > 0, dot(point.slope, times(variance, point.slope)), np.nan)
