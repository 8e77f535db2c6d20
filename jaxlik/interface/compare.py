"""`jaxlik.compare`."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxlik.interface.fit import Fit
from jaxlik.interface.hypothesis import p_value
from jaxlik.interface.messages import warn
from jaxlik.interface.methods import require_true_model
from jaxlik.objective.precision import float64
from jaxlik.objective.sample import is_sharded
from jaxlik.results.comparison import Comparison


def compare(*fits: Fit) -> Comparison:
    """Log-likelihoods, AIC and BIC, and a likelihood-ratio test of each fit against the one before it.

    The tests assume that, of each two neighbours, the one with fewer free parameters is a special
    case of the other. Every `logpdf` must keep the same constant terms.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise TypeError("`compare` takes two or more fits, as in `jl.compare(small, large)`.")
    for fit in fits:
        require_true_model(fit, "`compare`")
    with float64():
        for position, fit in enumerate(fits[1:], start=1):
            if not _same_data(fits[position - 1]._problem, fit._problem):
                raise ValueError(
                    f"Fits {position - 1} and {position} are to different data or weights, so their likelihoods "
                    "cannot be compared. Fit every model to the same observations."
                )
        loglik, aic, bic, size, status = (
            np.stack([getattr(fit, name) for fit in fits], axis=-1)
            for name in ("loglik", "aic", "bic", "free_parameters", "status")
        )
        usable = np.stack([fit._outward(fit._estimate.usable) for fit in fits], axis=-1)
        extra, gain = np.diff(size), np.diff(np.where(usable, loglik, np.nan))
        statistic = np.where(extra == 0, np.nan, 2 * np.sign(extra) * gain)
        if (statistic < -1e-3).any():
            warn(
                "A model with more parameters has the lower likelihood, so it has no test. Either the models are "
                "not nested (use AIC), or its fit is a lesser maximum (start it from the smaller model's estimate)."
            )
        statistic = np.where(statistic < -1e-3, np.nan, np.maximum(statistic, 0.0))
        pvalue = p_value(statistic, abs(extra), 1.0, "two-sided")
        first = [(0, 0)] * (loglik.ndim - 1) + [(1, 0)]
        statistic, pvalue = (np.pad(array, first, constant_values=np.nan) for array in (statistic, pvalue))
        return Comparison(fits, loglik, aic, bic, size, status, statistic, np.pad(abs(extra), first), pvalue)


def _same_data(one: Any, other: Any) -> bool:
    """Whether two models were fitted to the same observations, with the same weights.

    Covariates may differ, as nested regressions' do. So it is enough that some array which both
    models read is equal, and that no two of the same name and shape differ.
    """
    if one.count != other.count:
        return False
    known = ~np.isnan(one.observations + other.observations)
    if (one.observations != other.observations)[known].any():
        return False
    mine, theirs = (problem.arrays_read() for problem in (one, other))

    def equal(a: Any, b: Any) -> bool:
        xp = jnp if is_sharded(a) or is_sharded(b) else np
        return a.shape == b.shape and bool(xp.array_equal(a, b, equal_nan=True))

    alike = [name for name in mine.keys() & theirs.keys() if mine[name].shape == theirs[name].shape]
    if not all(equal(mine[name], theirs[name]) for name in alike):
        return False
    return not (mine and theirs) or any(equal(a, b) for a in mine.values() for b in theirs.values())
