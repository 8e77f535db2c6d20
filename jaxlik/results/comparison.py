"""Several fits side by side."""

from dataclasses import dataclass
from typing import Any

from jaxlik.results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Arrays have an entry for each fit, after the axis of data sets in a batch.

    Attributes:
        statistic: W between each fit and the one before it, with `df` and `pvalue`. NaN for the first
            fit, between fits with equally many parameters, and where the two cannot be nested.
        bic: With the same n for every fit: the most observations that any of them counts.
        notes: Why a test is missing, and anything else to read with the table.
    """

    fits: tuple[Any, ...]
    loglik: Any
    aic: Any
    bic: Any
    free_parameters: Any
    status: Any
    statistic: Any
    df: Any
    pvalue: Any
    notes: tuple[str, ...] = ()
