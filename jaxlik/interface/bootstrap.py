"""`Fit.bootstrap`."""

from typing import TypeVar

from jaxlik.interface import asking, messages, methods
from jaxlik.interface.state import FitState
from jaxlik.problem.replicates import solve_replicates

_Fit = TypeVar("_Fit", bound=FitState)


def bootstrap(fit: _Fit, number: int, seed: int) -> _Fit:
    methods.require_untraced(fit, "`bootstrap`")
    draws = methods.refit_draws(fit, "`bootstrap`", number, seed)
    for reason in asking.why_unusable(fit):
        raise ValueError(reason)
    replicates = type(fit)(*solve_replicates(fit._problem, fit._estimate, draws))
    messages.warn_about_fit(replicates)
    return replicates
