"""The CLs curve with its expected bands."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlik.display.formats import percent, rounded
from jaxlik.display.plots import canvas, choosing
from jaxlik.display.reading import DataSets
from jaxlik.results.upper_limit import UpperLimit

_BANDS = ((0, 4, "#f5d020", "expected ± 2σ"), (1, 3, "#3cb44b", "expected ± 1σ"))  # the field's yellow and green


def plot_limit(limit: UpperLimit, ax: Any, *, data_sets: Any = None, legend: bool = True, **style: Any) -> Any:
    sets = DataSets(limit.fit)
    rows = choosing.chosen(sets, data_sets, 6)
    axes, returned = canvas.panels(ax, len(rows), size=(4.0, 3.0))
    for panel, row in zip(axes, rows):
        fields = (sets.first(field)[row] for field in (limit.grid, limit.cls, limit.cls_expected, limit.observed))
        _draw_limit(panel, limit.level, style, *fields)
        canvas.name_axes(panel, limit.name, "CLs")
        choosing.say_chosen(panel, sets, np.array([row]))
    if legend:
        canvas.legend(axes[0], loc="upper right")
    return returned


def _draw_limit(ax: Axes, level: float, style: dict[str, Any], *fields: Any) -> None:
    grid, cls, expected, observed = fields
    ax.plot(grid, cls, **{"color": canvas.ink(), "label": "observed", **style})
    ax.plot(grid, expected[2], color=canvas.ink(), linestyle="--", linewidth=1, label="expected median")
    for low, high, colour, label in _BANDS:
        ax.fill_between(grid, expected[low], expected[high], color=colour, alpha=0.8, linewidth=0, label=label)
    ax.axhline(1 - level, color=canvas.TROUBLE, linewidth=1, label=f"{percent(level)} level")
    if np.isfinite(observed):
        ax.plot(observed, 1 - level, marker="o", color=canvas.TROUBLE)
        ax.annotate(rounded(observed, digits=3), (observed, 1 - level), (5, 5), textcoords="offset points")
    canvas.mark_failed(ax, grid[np.isnan(cls)])
    ax.set_ylim(0, 1.02)
    ax.margins(x=0)
