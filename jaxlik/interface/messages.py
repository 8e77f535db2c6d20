"""Statuses in words, with the parameters concerned and what to try."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxlik.inference.fit.estimate import coordinate_stderr
from jaxlik.interface.state import FitState
from jaxlik.problem.invalid import listing, point_in_words, why_invalid
from jaxlik.status import FitWarning, Status

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_SETTLING = 1e-3  # of the fastest relative rate of recession; a slower parameter is not named
_OFF_RIDGE = 1e-6  # of the largest move along a ridge, in standard errors; likewise


def warn(message: str) -> None:
    """Points at the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def warn_about_fit(fit: FitState, notes: Sequence[str] = ()) -> None:
    if np.count_nonzero(fit._estimate.status > Status.AT_BOUND.value):
        notes = [*notes, fit.message]
    if notes:
        warn(" ".join(notes))


def describe(fit: FitState) -> str:
    if fit._problem.count is None:
        return f"{Status(fit.status).name}: {_describe_one(fit)}"
    status = fit._estimate.status
    counts = ", ".join(f"{n:,} {Status(code).name}" for code, n in enumerate(np.bincount(status)) if n)
    text = f"{len(status):,} data sets: {counts}."
    trouble = np.flatnonzero(status > Status.AT_BOUND)
    if trouble.size:
        text += (
            " Select those in trouble with `fit[fit.status > jl.Status.AT_BOUND]`, and read `fit[i].message`. "
            f"The first is data set {trouble[0]}. {_first_trouble(fit, int(trouble[0]))}"
        )
    return text


def _first_trouble(fit: FitState, row: int) -> str:
    # Explaining an invalid start compiles, which one bad data set should not cost a good batch.
    if fit._estimate.status[row] == Status.INVALID and (fit._estimate.status != Status.INVALID).any():
        return "INVALID: its data has NaN or a bad code, or its log-density is not finite at the start."
    return fit[row].message


def _describe_one(fit: FitState) -> str:
    space, estimate, status = fit._problem.space, fit._estimate, fit.status
    x, side, recession, flat = (array[:, 0] for array in (estimate.x, estimate.side, estimate.recession, estimate.flat))

    def named(mask: np.ndarray, suffix: np.ndarray | None = None) -> str:
        labels = (space.coordinate_label(i) + ("" if suffix is None else suffix[i]) for i in np.flatnonzero(mask))
        return listing(dict.fromkeys(labels))

    if status == Status.INVALID:
        return why_invalid(fit._problem, fit._start)
    if status == Status.NOT_CONVERGED:
        return (
            f"the search gave up after {int(estimate.evaluations[0])} evaluations, at {point_in_words(space, x)}. "
            "Try another `init` or `starts=20`. If the maximum is at the edge of the support, state that edge in "
            "`bounds`. If the log-density has a jump, or a kink that involves several parameters, smooth it. "
            "With `solver=`, give it more steps or another rate, or leave it out."
        )
    if status <= Status.AT_BOUND:
        bound = f"on a bound of {named(side != 0, np.where(side < 0, ' (lower)', ' (upper)'))}"
        if flat.any():
            return (
                f"a maximum on a kink in {named(flat)}{f', and {bound}' if side.any() else ''}. A kink has no "
                "curvature, so there are no standard errors; use `confint` for intervals."
            )
        if status == Status.OK:
            return "a strict maximum, verified by gradient and curvature."
        return (
            f"a maximum {bound}. What is on a bound has no standard error, and the others are computed with it "
            "held there; use `confint` for intervals."
        )
    unidentified = np.isnan(coordinate_stderr(estimate)[:, 0]) & (side == 0) if estimate.dense else flat
    if status == Status.SINGULAR:
        ridges = _ridges(fit, unidentified) if estimate.dense else ""
        return (
            f"the maximum is not unique, or has no curvature: {named(unidentified)} "
            f"{'is' if unidentified.sum() == 1 else 'are'} not identified. "
            f"{ridges}Hold a parameter with `fixed=`, remove it, or ask only "
            "about combinations that are identified; those keep their standard errors and intervals."
        )
    if np.isinf(estimate.f[0]):
        moves = named(recession != 0, np.where(recession < 0, " falls", " grows"))
        return (
            f"the likelihood is unbounded: it grows without limit{f' as {moves}' if moves else ''}. "
            "The model can fit some data exactly, to within rounding (tied values, or too few observations). "
            "Bound that parameter, simplify the model, or check the sign and normalisation of `logpdf`."
        )
    # A parameter that settles while others run off still drifts, but by little for its size.
    rate = abs(recession) / np.maximum(abs(x), np.finfo(float).tiny ** 0.5)
    running = unidentified & (rate > _SETTLING * rate[flat].max(initial=0.0))
    ahead = np.where(recession < 0, space.lower, space.upper)
    ways = np.where(recession < 0, " falls", " grows")
    ways = np.where(np.isinf(ahead) & (recession * x > 0), np.where(recession < 0, " → −∞", " → +∞"), ways)
    return (
        f"there is no maximum: the likelihood keeps rising as {named(running, ways)} "
        "(separation, or a limiting model that fits best). `loglik` is the supremum, and `confint` still gives "
        "one-sided intervals. For a finite estimate, add a bound or a penalty, or fit the limiting model."
    )


def _ridges(fit: FitState, unidentified: np.ndarray) -> str:
    space, estimate, sentences = fit._problem.space, fit._estimate, []
    for j in np.flatnonzero(estimate.flat[:, 0])[:3]:
        ridge = estimate.inverse[:, j, 0] / estimate.inverse[j, j, 0]
        sizes = abs(ridge) * np.sqrt(estimate.curvature[:, 0])
        members = np.flatnonzero(unidentified & (sizes > _OFF_RIDGE * sizes.max()))
        if members.size < 2:
            sentences.append(f"The likelihood is level in {space.coordinate_label(j)} here.")
        else:
            moves = listing(f"{space.coordinate_label(i)} by {ridge[i]:+.3g}" for i in members)
            sentences.append(f"The likelihood is level along the combination that moves {moves}.")
    return "".join(f"{sentence} " for sentence in sentences)
