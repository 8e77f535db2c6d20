"""Phrases that several views use."""

from typing import Any

import numpy as np

from jaxlik.display.formats import counted
from jaxlik.display.layout import in_which, tally
from jaxlik.display.reading import DataSets
from jaxlik.status import Status


def titled(title: str, sets: DataSets) -> str:
    return f"{title}, for {counted(sets.count, 'data set')}" if sets.batch else title


def fit_alerts(sets: DataSets) -> list[str]:
    """For an answer that rests on a fit in trouble."""
    return trouble_alerts("The fit", sets, sets.first(sets.fit.status))


def trouble_alerts(subject: str, sets: DataSets, status: np.ndarray) -> list[str]:
    trouble = status > Status.AT_BOUND
    if not trouble.any():
        return []
    if sets.batch:
        return [f"{subject} is in trouble{in_which(sets, trouble)}: {tally(status[trouble], Status)}."]
    return [f"{subject} is {Status(status[0]).name}; its `message` says why."]


def search_alerts(sets: DataSets, status: np.ndarray) -> list[str]:
    """For the searches that an answer is made of, one for each point."""
    failed = status >= Status.NOT_CONVERGED
    alert = f"The search failed at {failed.sum():,} of {counted(failed.size, 'point')}{in_which(sets, failed)}."
    return fit_alerts(sets) + [alert] * bool(failed.any())


def status_note(code: int) -> tuple[str, bool]:
    """A row's note, and whether it is trouble."""
    return "" if code == Status.OK else Status(code).name, bool(code > Status.AT_BOUND)


def simulation_facts(draws: int | None) -> list[str]:
    return [] if draws is None else [f"{counted(draws, 'draw')}; errors are Monte Carlo standard errors"]


def refit_alerts(failed: Any) -> list[str]:
    most = 0 if failed is None else int(np.max(failed))
    if not most:
        return []
    return [
        f"{'Up to ' if np.size(failed) > 1 else ''}{counted(most, 'simulated refit')} failed, and had to be left out."
    ]
