"""Pictures of tests and comparisons."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlik.display.plots import canvas, choosing
from jaxlik.display.reading import DataSets, excess_aic
from jaxlik.results.comparison import Comparison
from jaxlik.results.hypothesis import Test


def plot_test(test: Test, ax: Any, *, legend: bool = True, **style: Any) -> Axes:
    """The p-values of a batch, which are level where the null is true."""
    sets = DataSets(test.fit)
    if not sets.batch:
        raise TypeError("A single test has no plot. Print it, or plot the profile: `fit.profile(label).plot()`.")
    ax, pvalues = canvas.one_axes(ax), canvas.finite(test.pvalue)
    canvas.histogram(ax, pvalues, "p-value", {"bins": 20, "range": (0, 1), **style})
    if len(pvalues) < sets.count:
        canvas.remark(ax, f"{sets.count - len(pvalues):,} failed tests left out")
    return ax


def plot_comparison(
    comparison: Comparison, ax: Any, *, data_sets: Any = None, legend: bool = True, **style: Any
) -> Axes:
    sets, fits = DataSets(comparison.fits[0]), np.arange(len(comparison.fits))
    rows, excess = choosing.chosen(sets, data_sets), excess_aic(comparison, sets)
    ax = canvas.one_axes(ax, (6.0, max(1.3 + 0.3 * len(fits), 0.7 + 0.25 * len(rows))))
    for row in rows:
        ax.plot(excess[row], fits, **{"marker": "o", "linestyle": "none", **choosing.styled(sets, row, style)})
    failed = fits[np.isnan(excess[rows]).any(axis=0)]
    canvas.mark(ax, np.ones(len(failed)), failed, "no AIC", transform=ax.get_yaxis_transform(), **canvas.FAILED)
    ax.axvline(0, **canvas.GUIDE)
    canvas.name_rows(ax, [f"fit {position}" for position in fits])
    canvas.name_axes(ax, "AIC above the lowest")
    if sets.batch:
        choosing.say_chosen(ax, sets, rows)
    if legend:
        canvas.legend(ax, sets.heading if sets.batch else None)
    return ax
