"""Name the float32 data that has lost digits which matter to a fit."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxlik.inference.fit.data_rounding import shift_by_rounding
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.selection import take
from jaxlik.problem.invalid import listing
from jaxlik.problem.problem import Problem

_MATTERS = 0.01  # standard errors


def lost_digits(problem: Problem, fit: Estimate, dtypes: Sequence[Any]) -> list[str]:
    """A sentence to warn with, or none. `dtypes` are those in which the user gave the data's arrays."""
    names: dict[str, Any] = {}
    affected = 0
    for part, rows in problem.parts:
        program = part.objective.program
        given = [*(const.dtype for const in program.consts), *dtypes]
        read = [*range(len(program.consts)), *(len(program.consts) + position for position in program.reads)]
        narrow = [(at, given[at]) for at in read if given[at].itemsize < 8 and jnp.issubdtype(given[at], jnp.floating)]
        if not narrow:
            continue
        job, estimate = partial(shift_by_rounding, narrow), take(fit, rows)
        moved = part.map(job, estimate, np.ones((len(narrow), 1), bool), label="Checking") > _MATTERS
        if not moved.any():
            continue
        affected += moved.sum()
        alone = [part.map(job, estimate, np.eye(len(narrow), dtype=bool)[:, [k]]).max() for k in range(len(narrow))]
        labels = ["an array that the model closes over"] * len(program.consts) + part.sample.form.names
        names |= {labels[at]: dtype for (at, dtype), shift in zip(narrow, alone) if shift >= min(_MATTERS, max(alone))}
    if not affected:
        return []
    where = "" if problem.count is None else f" in {affected:,} of {problem.count:,} data sets"
    which = listing(f"{name} is {dtype}" for name, dtype in names.items())
    return [
        f"The data has lost digits that matter{where}: {which}, whose rounding changes the fit. "
        "Read it from its source as float64, in NumPy (by default `jnp.array` "
        "makes float32), or subtract an offset before narrowing it. If its values are exact, convert them to float64."
    ]
