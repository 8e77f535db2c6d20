"""Contours and surfaces of two targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlik.display.formats import percent
from jaxlik.display.plots import canvas, choosing
from jaxlik.display.reading import DataSets
from jaxlik.results.joint import Contour, Surface
from jaxlik.status import End, Status


def plot_contour(contour: Contour, ax: Any, *, data_sets: Any = None, legend: bool = True, **style: Any) -> Axes:
    sets = DataSets(contour.fit)
    rows = choosing.chosen(sets, data_sets)
    ax = canvas.one_axes(ax)
    draw_contour(contour, ax, sets, rows, **style)
    canvas.name_axes(ax, *contour.names)
    choosing.say_chosen(ax, sets, rows)
    if legend:
        canvas.legend(ax, f"{sets.heading} ({percent(contour.level)} regions)" if len(rows) > 1 else None)
    return ax


def draw_contour(contour: Contour, ax: Axes, sets: DataSets, rows: np.ndarray, **style: Any) -> Any:
    """Solid where W is critical, dashed along a bound, and with no edge where open or failed. Returns its colour."""
    for row in rows:
        points, status, estimate = (sets.first(a)[row] for a in (contour.points, contour.status, contour.estimate))
        # Each side of the polygon in turn, with a gap after it.
        sides = np.stack([points, np.roll(points, -1, axis=0), np.full_like(points, np.nan)], axis=1)
        known = np.isfinite(sides[:, :2]).all(axis=(1, 2))
        on_bound = known & ((status == End.AT_BOUND) | (np.roll(status, -1) == End.AT_BOUND))
        label = {"label": f"{percent(contour.level)} joint region", **style}
        look = label if len(rows) == 1 else choosing.styled(sets, row, style)
        (line,) = ax.plot(*_path(sides, known & ~on_bound).T, **look)
        colour = line.get_color()
        if on_bound.any():
            ax.plot(*_path(sides, on_bound).T, color=colour, linestyle="--", label="at a bound")
        ax.plot(*estimate, marker="+", markersize=8, color=colour)
        _fill(ax, points, status, colour)
        if trouble := _trouble(status, sets.each(contour.disconnected)[row]):
            canvas.mark(ax, estimate[:1], estimate[1:], trouble, **canvas.RING)
    return colour


def _path(sides: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Neighbouring sides are joined, so that a dash pattern runs on round corners."""
    last = drawn & ~np.append(drawn[1:], False)
    return sides[np.column_stack([drawn, last, last])]


def _trouble(status: np.ndarray, disconnected: bool) -> str:
    return ", ".join(
        ["incomplete: points failed"] * bool((status == End.FAILED).any()) + ["disconnected"] * int(disconnected)
    )


def _fill(ax: Axes, points: np.ndarray, status: np.ndarray, colour: Any) -> None:
    """An open region is filled to the edge of the axes."""
    if (status == End.FAILED).any():
        return
    if (status == End.OPEN).any():
        limits = np.array([ax.set_xlim(ax.get_xlim()), ax.set_ylim(ax.get_ylim())])
        points = np.clip(points, limits.min(axis=1), limits.max(axis=1))
        open_at = points[status == End.OPEN]
        canvas.mark(ax, open_at[:, 0], open_at[:, 1], "open", marker=".", markersize=4, color=colour, clip_on=False)
    ax.fill(*points.T, color=colour, alpha=0.15, linewidth=0)


def plot_surface(
    surface: Surface,
    ax: Any,
    *,
    levels: Sequence[float] = (0.68, 0.95),
    data_sets: Any = None,
    colorbar: bool = True,
    legend: bool = True,
    **style: Any,
) -> Any:
    sets = DataSets(surface.fit)
    rows = choosing.chosen(sets, data_sets, 4)
    lines = {canvas.critical_value(level, 2): percent(level) for level in sorted(np.atleast_1d(levels))}
    axes, returned = canvas.panels(ax, len(rows), size=(4.2, 3.2))
    for panel, row in zip(axes, rows):
        (a, across), (b, up) = (
            np.unique(sets.first(g)[row], return_index=True) for g in (surface.grid_a, surface.grid_b)
        )
        across, up, a, b = across[np.isfinite(a)], up[np.isfinite(b)], canvas.finite(a), canvas.finite(b)
        statistic, status = (
            sets.first(each)[row][np.ix_(across, up)].T for each in (surface.statistic, surface.status)
        )
        top = style.get("vmax", 2.5 * max(lines, default=6.0))
        if statistic.size:
            look = {"cmap": "viridis_r", "vmin": 0, "vmax": top, "rasterized": True, **style}
            mesh = panel.pcolormesh(a, b, np.minimum(statistic, 2 * top), shading="nearest", **look)
            if colorbar:
                panel.figure.colorbar(mesh, ax=panel, label="W", extend="max")
        crossed = [value for value in lines if (statistic < value).any() and (statistic > value).any()]
        if crossed and min(statistic.shape) > 1:
            drawn = panel.contour(a, b, np.minimum(statistic, 1e3 * top), crossed, colors="black", linewidths=0.9)
            for words in panel.clabel(drawn, fmt=lines, fontsize="small"):
                words.set_usetex(False)
        panel.plot(*sets.first(surface.estimate)[row], marker="+", markersize=8, color="black")
        j, i = np.nonzero(np.isnan(statistic) & (status >= Status.NOT_CONVERGED))
        canvas.mark(panel, a[i], b[j], "failed", markersize=3, **canvas.FAILED)
        if legend:
            canvas.legend(panel)
        canvas.name_axes(panel, *surface.names)
        choosing.say_chosen(panel, sets, np.array([row]))
    return returned
