"""An upper limit."""

from dataclasses import dataclass
from typing import Any

from jaxlik.results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class UpperLimit(Result):
    """The value of a target above which CLs is less than 1 − level. Numbers have a leading axis in a batch.

    Attributes:
        observed: The limit from the data, and `status` its `End`.
        expected: The five limits expected without signal, at −2σ, −1σ, the median, +1σ and +2σ.
            `expected_status` has the `End` of each.
        grid: Values of the target, from no signal to past the largest limit.
        cls: The observed CLs at each of them; `cls_expected` has a row for each of the five bands.
        draws: The number of data sets simulated under each hypothesis; None for the asymptotic method.
        error: The Monte Carlo standard error of `observed`, or None.
        failed: The most refits that failed, and were left out, for any one limit; or None.
        fit: The fit that this answers for: a better one than was asked, if a search found one.
    """

    name: str
    level: float
    method: str
    observed: Any
    expected: Any
    status: Any
    expected_status: Any
    grid: Any
    cls: Any
    cls_expected: Any
    fit: Any
    draws: int | None = None
    error: Any = None
    failed: Any = None
