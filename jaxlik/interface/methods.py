"""The choice of `method`, and a check that the model has what it needs."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from jaxlik.arguments import require_choice
from jaxlik.inference.methods.adjusted import CoxReid, Modified
from jaxlik.inference.methods.calibration import Simulation
from jaxlik.inference.methods.draws import Draws
from jaxlik.inference.methods.inversion import Statistic
from jaxlik.inference.methods.rstar import RStar
from jaxlik.inference.methods.score import Score
from jaxlik.interface.state import FitState
from jaxlik.objective.generating import Generator
from jaxlik.problem import sizes
from jaxlik.status import Status

METHODS = "profile", "wald", "score", "cox-reid", "modified", "rstar", "simulation"
REFITS, MOMENTS = 10_000, 1_000  # the default numbers of draws: for tail areas, and for covariances

_SIGNATURES = {
    "simulate": "`simulate(key, params, data)`, which returns a data set shaped like `data`",
    "expected_data": "`expected_data(params, data)`, which returns the data with every observation at its mean",
}


class Method(NamedTuple):
    name: str
    statistic: Statistic | None = None  # None for "profile" and "wald", which have searches of their own
    draws: Draws | None = None

    @property
    def refits(self) -> Draws | None:
        """The draws, if each is fitted to calibrate the answer."""
        return self.draws if self.name == "simulation" else None

    @property
    def lanes(self) -> int:
        """About how many lanes' worth of memory one reading takes, beyond the simulated block in hand."""
        return 1 if self.draws is None else 1 + self.draws.number // 16

    def require_room(self, readings: int, parameters: int) -> None:
        """For so many readings of one data set at once. A refit leaves its statistic, and a moment two scores."""
        if self.draws is not None:
            sizes.require_draws(self.draws.number, readings * (1 if self.refits else 2 * parameters + 1))


def choose(fit: FitState, name: str | None, draws: int | None, seed: int, *traced: Any) -> Method:
    """`traced` are the question's own arguments that may belong to a user's trace."""
    if name is None:
        name = "wald" if fit.covariance_kind == "sandwich" else "profile"
    require_choice("method", name, METHODS)
    if name != "wald":
        require_true_model(fit, f"method={name!r}")
    if name in ("profile", "wald"):
        return Method(name)
    require_untraced(fit, f"method={name!r}", *traced)
    if name == "cox-reid":
        return Method(name, CoxReid())
    if name == "simulation":
        found = refit_draws(fit, "method='simulation'", draws, seed)
        return Method(name, Simulation(found), found)
    if "simulate" in fit._problem.generators:
        moments = moment_draws(fit, f"method={name!r}", draws, seed)
    else:
        moments = None
        if name != "score":
            require_terms(fit, f"method={name!r}", f", or give the model {_SIGNATURES['simulate']}")
    return Method(name, {"score": Score, "modified": Modified, "rstar": RStar}[name](moments), moments)


def require_true_model(fit: FitState, what: str) -> None:
    if fit.covariance_kind == "sandwich":
        raise ValueError(
            f"{what} relies on the model being right, which a sandwich covariance says it may not be. Use "
            "method='wald' in `confint`, `test` or `profile`, or go back with `fit.with_covariance('observed')`."
        )


def require_untraced(fit: FitState, what: str, *more: Any) -> None:
    if fit._problem.is_live(fit._estimate.f, more):
        raise TypeError(f"{what} does not work inside jit, vmap or grad. For many data sets, use `fit_batch`.")


def require_terms(fit: FitState, what: str, or_else: str = "") -> None:
    if np.isnan(fit._problem.observations).any():
        raise ValueError(
            f"{what} needs the score of each observation, but `logpdf` returns only their total. "
            f"Return one term for each independent observation{or_else}."
        )


def generator(fit: FitState, name: str, what: str, or_else: str = "") -> Generator:
    """The model's `simulate` or `expected_data`."""
    found = fit._problem.generators.get(name)
    if found is None:
        raise ValueError(f"{what} needs `{name}=`. Give the model a function {_SIGNATURES[name]}{or_else}.")
    for part, _ in fit._problem.parts:  # here, so that no thread or worker reads the function for itself
        found.recipe(part.objective, part.sample)
    return found


def refit_draws(fit: FitState, what: str, draws: int | None, seed: int) -> Draws:
    """For data sets that are to be fitted."""
    found = _draws(fit, what, REFITS if draws is None else draws, seed, 1, 1)
    for part, _ in fit._problem.parts:
        if part.sample.weighted and not np.isin(part._load(slice(None)).arrays[-1], (0, 1)).all():
            raise ValueError(
                f"{what} cannot use `weights` other than 0 and 1: a row of weight 3 stands for three independent "
                "observations, but `simulate` draws one. Repeat the rows, or model the counts themselves."
            )
    return found


def moment_draws(fit: FitState, what: str, draws: int | None, seed: int) -> Draws:
    """For covariances, which are singular unless there are more draws than parameters."""
    size = fit._problem.space.size
    return _draws(fit, what, max(MOMENTS, 4 * size) if draws is None else draws, seed, size + 2, 2 * size + 1)


def require_resolution(draws: Draws, share: float, what: str) -> None:
    """A simulated p-value is never below 1/(draws + 1)."""
    if (draws.number + 1) * share <= 1:
        raise ValueError(
            f"{draws.number:,} draws cannot resolve a tail of {share:.3g}, which {what} needs. "
            f"Use `draws={int(20 / share):_}` or more."
        )


def why_unsound(fit: FitState, method: Method, singular: np.ndarray, failed: np.ndarray) -> list[str]:
    """What to say when the method's result is NaN for the data sets marked `failed`. Raises for a misused model."""
    if singular.any():
        cure = (
            "Return one term for each observation and not for each group, or give the model `simulate=`."
            if method.draws is None
            else "Check that `simulate` draws from the model in `logpdf`, or raise `draws`."
        )
        whose = "" if fit._problem.count is None else f" in {singular.sum():,} of {singular.size:,} data sets"
        text = f"method={method.name!r} needs the covariance of the scores, which is singular{whose}. {cure}"
        if fit._problem.count is None:
            raise ValueError(text)
        return [text]
    status, notes = fit._estimate.status, []
    if method.name in ("cox-reid", "modified", "rstar"):
        if (status == Status.AT_BOUND).any() and (method.name == "rstar" or len(fit._estimate.x) > 1):
            notes.append(
                f"method={method.name!r} assumes a maximum inside the bounds, and an estimate is on one. A nuisance "
                "parameter there is left out of the adjustment, and r* of a target there is NaN. "
                "method='simulation' assumes no such thing."
            )
        if (failed & (status > Status.AT_BOUND)).any():
            notes.append(f"method={method.name!r} needs a unique, finite maximum; check the fit's status.")
        elif failed.any() and method.draws is None and method.name != "cox-reid":
            notes.append("Covariances from few terms can break down; give the model `simulate=` for exact ones.")
    if method.name == "score" and method.draws is None and failed.any():
        notes.append(
            "The observed information may not be positive far from the estimate. Give the model `simulate=`, "
            "and the score test uses the expected information."
        )
    if method.name == "simulation" and failed.any():
        notes.append("A simulated p-value is NaN when most refits fail; check `fit.bootstrap(100, seed=0).message`.")
    return notes


def failed_refits(failed: np.ndarray, draws: Draws) -> list[str]:
    """They are always counted in the result; this warns of enough to matter beside the Monte Carlo error."""
    if failed.max() <= 0.01 * draws.number:
        return []
    return [
        f"Up to {failed.max():,} refits of {draws.number:,} simulated data sets failed and were left out, which may "
        "bias the result. `fit.bootstrap(100, seed=0).message` shows why."
    ]


def _draws(fit: FitState, what: str, number: Any, seed: Any, least: int, numbers_per_draw: int) -> Draws:
    made = generator(fit, "simulate", what)
    if not (isinstance(number, numbers.Integral) and not isinstance(number, bool) and int(number) >= least):
        raise ValueError(f"`draws` is {number!r}, but {what} needs a whole number here, at least {least}.")
    if not (isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**53):
        raise ValueError(f"`seed` is {seed!r}. Give a whole number from 0 to 2**53 - 1.")
    sizes.require_draws(int(number), numbers_per_draw)
    return Draws(made, int(number), int(seed))
