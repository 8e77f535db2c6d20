"""A hypothesis test."""

from dataclasses import dataclass
from typing import Any

from jaxlik.results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Test(Result):
    """The evidence against a null hypothesis. Numbers have a leading axis in a batch.

    Attributes:
        null: `{name: value}`.
        statistic: On the χ² scale: W for the likelihood-ratio test.
        df: How many of the `restrictions` are independent and identified: an int, or in a batch one for each data
            set. With none there is no test, and `pvalue` is NaN.
        params: The best parameters under the null, and `status` the `Status` of that search.
        fit: The fit that this answers for: a better one than was asked, if a search found one.
        note: A caution to read with the p-value, such as that the null lies on a bound; or "".
        draws: For a simulated test the number of data sets, of whose refits `failed` were left out; `error`
            is the Monte Carlo standard error of the p-value. All three are None for other methods.
    """

    __test__ = False  # not for pytest to collect

    null: dict[str, Any]
    method: str
    alternative: str
    statistic: Any
    df: Any
    pvalue: Any
    params: Any
    status: Any
    fit: Any
    restrictions: int
    note: str = ""
    draws: int | None = None
    error: Any = None
    failed: Any = None
