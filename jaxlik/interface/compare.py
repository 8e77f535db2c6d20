"""`jaxlik.compare`."""

import numpy as np

from jaxlik.interface import asking
from jaxlik.interface.fit import Fit
from jaxlik.interface.hypothesis import p_value
from jaxlik.interface.methods import require_true_model
from jaxlik.precision import float64
from jaxlik.problem.overlap import ROUNDED_SUM, overlap
from jaxlik.problem.solving import Solution
from jaxlik.results.comparison import Comparison


def compare(*fits: Fit) -> Comparison:
    """Log-likelihoods, AIC and BIC, and a likelihood-ratio test of each fit against the one before it.

    The tests assume that, of each two neighbours, the one with fewer free parameters is a special
    case of the other. Every `logpdf` must keep the same constant terms. Where the smaller model reads
    data that the larger does not, such as another response, this warns and gives no test.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise TypeError("`compare` takes two or more fits, as in `jl.compare(small, large)`.")
    for fit in fits:
        require_true_model(fit, "`compare`")
    with float64():
        found = [Solution(fit._problem, fit._estimate, fit._start) for fit in fits]
        overlaps = [overlap(found[at - 1], found[at], at) for at in range(1, len(fits))]
        own_before, own_after, apart = (
            np.stack([fits[0]._outward(mask) for mask in masks], axis=-1) for masks in zip(*overlaps)
        )
        loglik, aic, size, status, observations = (
            np.stack([getattr(fit, name) for fit in fits], axis=-1)
            for name in ("loglik", "aic", "free_parameters", "status", "observations")
        )
        usable = np.stack([fit._outward(fit._estimate.usable) for fit in fits], axis=-1)
        extra, gain = np.diff(size), np.diff(np.where(usable, loglik, np.nan))
        different = apart | np.where(extra > 0, own_before, (extra < 0) & own_after)
        statistic = np.where((extra == 0) | different, np.nan, 2 * np.sign(extra) * gain)
        notes = _about_data(different)
        if (statistic < -1e-3).any():
            notes.append(
                "A model with more parameters has the lower likelihood, so it has no test. Either the models are "
                "not nested (use AIC), or its fit is a lesser maximum (start it from the smaller model's estimate)."
            )
        asking.report(notes)
        statistic = np.where(statistic < -1e-3, np.nan, np.maximum(statistic, 0.0))
        pvalue = p_value(statistic, abs(extra), 1.0, "two-sided")
        first = [(0, 0)] * (loglik.ndim - 1) + [(1, 0)]
        statistic, pvalue = (np.pad(array, first, constant_values=np.nan) for array in (statistic, pvalue))

        most = np.fmax.reduce(observations, axis=-1, keepdims=True)
        if (observations < most * (1 - ROUNDED_SUM)).any():
            notes.append("The models sum the data into different numbers of terms. BIC counts the most for them all.")
        bic = size * np.log(np.where(np.isnan(observations), np.nan, most)) - 2 * loglik
        df = np.pad(abs(extra), first)
        return Comparison(fits, loglik, aic, bic, size, status, statistic, df, pvalue, tuple(notes))


def _about_data(different: np.ndarray) -> list[str]:
    """From a mask for each pair of neighbours, after any axis of data sets."""
    if not different.any():
        return []
    pairs = ", ".join(f"{at} and {at + 1}" for at in np.unique(np.nonzero(different)[-1]))
    whose = "" if different.ndim == 1 else f" in {different.any(axis=1).sum():,} of {len(different):,} data sets"
    return [
        f"Fits {pairs} read different data{whose}: the smaller model reads numbers that the larger does not, so there "
        "is no test. If that is another response, AIC and BIC do not compare either. If the models are nested, fit "
        "the larger with `fixed=`, or compute the smaller's columns from the larger's inside `logpdf`."
    ]
