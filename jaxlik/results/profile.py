"""A profile-likelihood curve."""

from dataclasses import dataclass
from typing import Any, Protocol

from jaxlik.results.base import Result


class SolvedPoints(Protocol):
    """The searches behind a profile, from which the ends of a region start."""

    def region(self, fit: Any, level: float) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result):
    """The log-likelihood at each value of a target, maximised over the other parameters.

    Arrays have an axis of grid points, after the axis of data sets in a batch.

    Attributes:
        statistic: W, twice the fall in log-likelihood from the maximum. With another `method` it is that method's
            statistic on the same χ² scale, and `loglik` is the adjusted likelihood or else the plain profile.
        params: The optimum at each point, shaped like `init` after the leading axes.
        status: A `Status` code for each point. Where the search failed, the numbers are NaN.
        estimate: The target where the statistic is zero; `stderr` is the fit's standard error for it.
        fit: The fit that this answers for: a better one than was asked, if a search found one.
        evaluations: How many times the model was evaluated.
    """

    name: str
    method: str
    grid: Any
    loglik: Any
    statistic: Any
    params: Any
    status: Any
    estimate: Any
    stderr: Any
    fit: Any
    evaluations: Any
    _solved: SolvedPoints

    def region(self, level: float = 0.95) -> Any:
        """The confidence region as a list of `(low, high)` pieces; in a batch, a list for each data set.

        It has the piece that holds the estimate and every piece that holds a grid point. Ends are
        solved exactly, beyond the grid if need be, and are infinite where the region is open.
        """
        return self._solved.region(self.fit, level)
