"""Profile curves, and the other parameters along them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlik.display.formats import percent
from jaxlik.display.plots import canvas, choosing
from jaxlik.display.reading import MANY_LABELS, DataSets, method_name
from jaxlik.results.profile import Profile
from jaxlik.status import Status

_MOST_PATHS = 9
_STATISTICS = {
    "profile": "W",
    "wald": "Wald statistic",
    "score": "score statistic",
    "rstar": "r*²",
    "simulation": "calibrated W",
}
_CENTRED_ON_THE_MAXIMUM = ("profile", "score", "simulation")  # as the Wald parabola is


def plot_profile(
    profile: Profile,
    ax: Any,
    *,
    nuisance: bool | str | Sequence[str] = False,
    data_sets: Any = None,
    legend: bool = True,
    **options: Any,
) -> Any:
    sets = DataSets(profile.fit)
    rows = choosing.chosen(sets, data_sets)
    if nuisance is not False:
        return _plot_paths(profile, ax, sets, rows, nuisance, legend, options)
    ax = draw_profile(profile, ax, sets, rows, **options)
    choosing.say_chosen(ax, sets, rows)
    if legend:
        canvas.legend(ax, sets.heading if len(rows) > 1 else None)
    return ax


def draw_profile(
    profile: Profile,
    ax: Any,
    sets: DataSets,
    rows: np.ndarray,
    *,
    level: float = 0.95,
    wald: bool = True,
    **style: Any,
) -> Axes:
    """The region and the Wald parabola are drawn only for a curve on its own."""
    threshold, alone = canvas.critical_value(level, 1), len(rows) == 1
    ax = canvas.one_axes(ax)
    highest = ax.get_ylim()[1] if ax.has_data() else 0.0
    for row in rows:
        grid, statistic, status = _in_order(row, *map(sets.first, (profile.grid, profile.statistic, profile.status)))
        line_style = {"label": method_name(profile.method), **style} if alone else choosing.styled(sets, row, style)
        (line,) = ax.plot(grid, statistic, **{"marker": "." if len(grid) < 20 else "", **line_style})
        canvas.mark_failed(ax, grid[status >= Status.NOT_CONVERGED])
        if alone:
            _shade_region(ax, profile, sets, row, level, line.get_color())
        if alone and wald and profile.method in _CENTRED_ON_THE_MAXIMUM:
            _draw_parabola(ax, grid, sets.first(profile.estimate)[row], sets.first(profile.stderr)[row])
        highest = max(highest, _height(statistic, threshold))
    ax.axhline(threshold, linestyle=":", label=f"{percent(level)} threshold", **canvas.GUIDE)
    ax.set_ylim(-0.02 * highest, highest)
    canvas.name_axes(ax, profile.name, _STATISTICS.get(profile.method, "adjusted W"))
    return ax


def _in_order(row: int, grid: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """One data set's arrays, sorted by the grid, which users may give in any order."""
    order = np.argsort(grid[row])
    return [array[row, order] for array in (grid, *others)]


def _height(statistic: np.ndarray, threshold: float) -> float:
    """A steep wall at one end must not flatten the part near the threshold."""
    known = canvas.finite(statistic)
    if not known.size:
        return 1.5 * threshold
    return max(1.3 * threshold, 1.05 * min(known.max(), max(3 * threshold, np.quantile(known, 0.75))))


def _shade_region(ax: Axes, profile: Profile, sets: DataSets, row: int, level: float, colour: Any) -> None:
    grid = canvas.finite(sets.first(profile.grid)[row])
    if not grid.size or np.isnan(sets.first(profile.statistic)[row]).all():
        return
    pieces = profile.region(level)[row] if sets.batch else profile.region(level)
    for ends in np.reshape(pieces, (-1, 2)):
        # Where an end FAILED, only the side of the estimate that is known is shaded.
        low, high = np.clip(np.where(np.isnan(ends), sets.first(profile.estimate)[row], ends), grid.min(), grid.max())
        if low < high:
            ax.axvspan(low, high, color=colour, alpha=0.15, linewidth=0, label=f"{percent(level)} region")


def _draw_parabola(ax: Axes, grid: np.ndarray, estimate: float, stderr: float) -> None:
    if stderr > 0:
        values = np.linspace(grid[0], grid[-1], 201)
        ax.plot(values, ((values - estimate) / stderr) ** 2, linestyle="--", label="Wald", zorder=1.5, **canvas.GUIDE)


def _plot_paths(
    profile: Profile, ax: Any, sets: DataSets, rows: np.ndarray, nuisance: Any, legend: bool, style: dict[str, Any]
) -> Any:
    labels, paths = sets.fit.labels, sets.elements(profile.params, 1)
    shown = _most_moved(profile, sets, paths, rows) if nuisance is True else _named_paths(sets, nuisance)
    axes, returned = canvas.panels(ax, len(shown))
    estimate = sets.first(profile.estimate)
    for panel, j in zip(axes, shown):
        for row in rows:
            grid, status, path = _in_order(row, sets.first(profile.grid), sets.first(profile.status), paths[..., j])
            (line,) = panel.plot(grid, path, **choosing.styled(sets, row, style))
            at_estimate = np.interp(estimate[row], grid, path, left=np.nan, right=np.nan)
            panel.plot(estimate[row], at_estimate, marker="o", color=line.get_color())
            canvas.mark_failed(panel, grid[status >= Status.NOT_CONVERGED])
        _hide_rounding_error(panel)
        canvas.name_axes(panel, profile.name, labels[j])
    choosing.say_chosen(axes[0], sets, rows)
    others = len(labels) - len(sets.fit.fixed) - (profile.name in labels)
    if nuisance is True and len(shown) < others:
        canvas.remark(axes[-1], f"the {len(shown)} of {others:,} that move most")
    if legend and len(rows) > 1:
        canvas.shared_legend(axes, ax is None, sets.heading)
    return returned


def _hide_rounding_error(ax: Axes) -> None:
    """A parameter that stays put must look level."""
    low, high = ax.get_ylim()
    if high - low < 1e-6 * abs(high):
        ax.set_ylim(low - 0.05 * abs(low), high + 0.05 * abs(high))


def _most_moved(profile: Profile, sets: DataSets, paths: np.ndarray, rows: np.ndarray) -> list[int]:
    """In standard errors; one that moves and has no standard error comes first."""
    labels, left_out = sets.fit.labels, {profile.name, *sets.fit.fixed}
    others = np.flatnonzero([label not in left_out for label in labels])
    if not others.size:
        raise ValueError(f"There is no free parameter but {profile.name!r}, so there is no nuisance parameter to plot.")
    with np.errstate(all="ignore"):
        moves = np.fmax.reduce(paths[rows], axis=1) - np.fmin.reduce(paths[rows], axis=1)
        if len(labels) <= MANY_LABELS:
            moves = moves / np.nan_to_num(sets.elements(sets.fit.stderr)[rows])
    order = np.argsort(-np.fmax.reduce(moves, axis=0)[others], kind="stable")
    return sorted(others[order[:_MOST_PATHS]].tolist())


def _named_paths(sets: DataSets, labels: str | Sequence[str]) -> list[int]:
    labels = [labels] if isinstance(labels, str) else labels
    positions = [j for label in labels for j in sets.fit._positions(label)]
    if not positions:
        raise ValueError("There is nothing to plot. Name at least one label.")
    return positions
