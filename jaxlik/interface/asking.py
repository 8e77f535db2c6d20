"""What every question shares: refitting when it meets a better maximum, and one warning for each call."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxlik.inference.fit.estimate import Better
from jaxlik.inference.fit.maximum import find_maximum
from jaxlik.interface.messages import warn
from jaxlik.interface.state import FitState
from jaxlik.linalg.selection import put, take
from jaxlik.objective.targets import Functions
from jaxlik.problem.elements import canonical
from jaxlik.problem.problem import Problem

_REFITS = 5


def ask(
    fit: FitState,
    job: Callable[..., Any],
    *inputs: Any,
    functions: Functions | None = None,
    lanes_per_set: int = 1,
    label: str = "",
    fast: Callable[..., Any] | None = None,
) -> tuple[FitState, Any, list[str]]:
    """The answer of `job(lanes, box, estimate, *inputs)`, the fit that it is for, and anything to warn of.

    An answer has a field `better`. Data sets for which that holds a point are refitted from it, and if that
    gains anything, asked again.

    `fast` is the job's fast path, which also returns the data sets that it leaves. Careful steps cost much the same for
    one data set as for a hundred, so those of all the blocks of a batch then take them together.
    """
    options: dict[str, Any] = {"functions": functions, "lanes_per_set": lanes_per_set, "label": label}
    problem, estimate = fit._problem, fit._estimate
    if problem.is_live(estimate.f, inputs, functions and functions.program.consts):
        return fit, problem.map(job, estimate, *inputs, **options), []
    if fast is None or problem.count is None:
        answer = problem.map(job, estimate, *inputs, **options)
    else:
        answer, left = problem.map(fast, estimate, *inputs, **options)
        if (rows := np.flatnonzero(left)).size:
            rest = problem.select(rows).map(job, *take((estimate, *inputs), rows), **options)
            answer = jax.tree.map(lambda whole, new: put(whole, rows, new), answer, rest)
    tried = np.zeros(estimate.f.shape, bool)  # and gained nothing
    for _ in range(_REFITS):
        (rows,) = np.nonzero((answer.better.f < np.inf) & ~tried)
        if not rows.size:
            break
        better = canonical(problem.space, _some(problem, rows).map(find_maximum, answer.better.x[..., rows]))
        gained = better.f < estimate.beaten_below[rows]
        tried[rows[~gained]] = True
        if not gained.any():
            break
        rows, better = rows[gained], take(better, gained)
        # The old maximum may hold another piece of a region.
        better = better._replace(rival=Better(estimate.point[..., rows], estimate.f[rows]))
        if estimate.rival is None:
            estimate = estimate._replace(rival=Better(estimate.point, np.full_like(estimate.f, np.inf)))
        again = _some(problem, rows).map(job, better, *take(inputs, rows), **options)
        estimate, answer = jax.tree.map(
            lambda whole, new, rows=rows: put(whole.copy(), rows, new), (estimate, answer), (better, again)
        )
    notes, unsettled = [], answer.better.f < np.inf
    if estimate is not fit._estimate:
        gains = np.nan_to_num(fit._estimate.f - estimate.f, posinf=np.inf)
        gain = f"{'' if problem.count is None else 'up to '}{gains.max():.3g}"
        notes.append(
            f"{_the_search(problem, gains > 0)} found a better maximum (log-likelihood higher by {gain}). "
            "The answer is for that one, which is in the result's `.fit`. Use `starts=` to look for others."
        )
        fit = fit._with(estimate)
    if unsettled.any():
        notes.append(
            f"{_the_search(problem, unsettled)} met a point more likely than the maximum, and refitting did not settle "
            "on a maximum above it. Fit again with `starts=`, and add `bounds` where the density loses its precision."
        )
    return fit, answer, notes


def _some(problem: Problem, rows: np.ndarray) -> Problem:
    return problem if problem.count is None else problem.select(rows)


def _the_search(problem: Problem, sets: np.ndarray) -> str:
    return "The search" if problem.count is None else f"For {np.count_nonzero(sets):,} data sets the search"


def report(notes: list[str]) -> None:
    """One warning for a call, however much there is to say."""
    if notes:
        warn(" ".join(notes))


def why_unusable(fit: FitState) -> list[str]:
    if fit._problem.count is None and not fit._estimate.usable.all():
        return [f"The fit has no maximum to measure from. {fit.message}"]
    return []
