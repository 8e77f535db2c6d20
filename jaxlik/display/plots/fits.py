"""Pictures of a whole fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxlik.arguments import require_choice
from jaxlik.display.plots import canvas, choosing, joint
from jaxlik.display.plots.profiles import draw_profile
from jaxlik.display.reading import DataSets
from jaxlik.results.fit import FitLike
from jaxlik.results.maxima import Maxima

_MOST_CORNER_TARGETS = 8


def plot_fit(fit: FitLike, ax: Any, *, kind: str | None = None, targets: Any = None, **options: Any) -> Any:
    sets = DataSets(fit)
    kind = kind or ("histograms" if sets.batch else "profiles")
    kinds = {"profiles": _plot_profiles, "corner": _plot_corner} | (
        {"histograms": _plot_histograms} if sets.batch else {}
    )
    require_choice("kind", kind, kinds)
    return kinds[kind](sets, ax, _named(sets, targets), **options)


def _named(sets: DataSets, targets: Any) -> dict[str, Any]:
    """`{name: target}`, from targets given as to `confint`."""
    if isinstance(targets, Mapping):
        return {str(name): target for name, target in targets.items()}
    free = {label: label for label in sets.fit._free_labels()}
    if targets is None:
        return free
    labels, named = sets.fit.labels, dict[str, Any]()
    for target in [targets] if isinstance(targets, str) or callable(targets) else targets:
        if callable(target):
            name = getattr(target, "__name__", "<lambda>")
            named[f"target {len(named) + 1}" if name == "<lambda>" or name in named else name] = target
        else:
            named |= {labels[j]: labels[j] for j in sets.fit._positions(target) if labels[j] in free}
    if not named:
        raise ValueError("There is nothing to plot. Name at least one label or function that is not fixed.")
    return named


def _require_few(named: dict[str, Any], limit: int) -> None:
    if len(named) > limit:
        raise ValueError(
            f"{len(named):,} parameters are too many for this plot. Choose at most {limit} with `targets=[...]`, "
            "or draw a forest plot with `fit.confint(labels).plot()`."
        )


def _plot_profiles(
    sets: DataSets,
    ax: Any,
    named: dict[str, Any],
    *,
    method: str = "profile",
    data_sets: Any = None,
    legend: bool = True,
    **options: Any,
) -> Any:
    _require_few(named, max(canvas.MOST_PANELS, np.size(ax)))
    rows = choosing.chosen(sets, data_sets)
    part, rows = sets.part(rows), np.arange(len(rows))
    profiles = [part.fit.profile(target, method=method) for target in named.values()]
    axes, returned = canvas.panels(ax, len(named))
    for panel, name, profile in zip(axes, named, profiles):
        draw_profile(profile, panel, part, rows, **options)
        canvas.name_axes(panel, name)
    choosing.say_chosen(axes[0], part, rows)
    if legend:
        canvas.shared_legend(axes, ax is None, sets.heading if len(rows) > 1 else None)
    return returned


def _plot_corner(
    sets: DataSets,
    ax: Any,
    named: dict[str, Any],
    *,
    levels: Sequence[float] = (0.68, 0.95),
    points: int = 64,
    data_sets: Any = None,
    legend: bool = True,
    **style: Any,
) -> Any:
    """Profiles on the diagonal, and below it the joint region of each pair."""
    _require_few(named, _MOST_CORNER_TARGETS)
    rows, only = choosing.chosen(sets, data_sets, 1), np.arange(1)
    if len(rows) > 1:
        raise ValueError("A corner plot shows one data set. Choose it with `data_sets=0`, or use `fit[0].plot(...)`.")
    part, names, targets, size = sets.part(rows), list(named), list(named.values()), len(named)
    levels = sorted(np.atleast_1d(levels).tolist())
    axes, returned = canvas.panels(ax, size**2, size, (2.3, 2.1))
    grid = np.array(axes, dtype=object).reshape(size, size)
    for (i, j), panel in np.ndenumerate(grid):
        if j > i:
            panel.set_axis_off()
            continue
        if i == j:
            draw_profile(part.fit.profile(targets[i]), panel, part, only, level=levels[-1], **style)
        own = dict(style)
        for position, level in enumerate(levels if j < i else ()):
            contour = part.fit.contour(targets[j], targets[i], level=level, points=points)
            look = {"linewidth": 1.5 * (position + 1) / len(levels), **own}
            own["color"] = joint.draw_contour(contour, panel, part, only, **look)
        canvas.name_axes(panel, names[j] if i == size - 1 else "", "" if j else names[i] if i else None)
    _line_up(grid)
    if size > 1:
        choosing.say_chosen(grid[0, -1], part, only)
    if legend and size > 1:
        canvas.legend(grid[0, 1], sources=axes, loc="center", frameon=False)
    return returned.reshape(size, size) if ax is None and size > 1 else returned


def _line_up(grid: np.ndarray) -> None:
    """A target has one range, wherever it appears."""
    for k in range(len(grid)):
        ranges = [panel.get_xlim() for panel in grid[k:, k]] + [panel.get_ylim() for panel in grid[k, :k]]
        for panel in grid[k:, k]:
            panel.set_xlim(np.min(ranges), np.max(ranges))
            panel.tick_params(labelbottom=panel is grid[-1, k])
        for panel in grid[k, :k]:
            panel.set_ylim(np.min(ranges), np.max(ranges))
            panel.tick_params(labelleft=panel is grid[k, 0])
        if k:
            grid[k, k].yaxis.tick_right()


def _plot_histograms(sets: DataSets, ax: Any, named: dict[str, Any], *, legend: bool = True, **style: Any) -> Any:
    """Of the estimates, over the data sets that have a maximum."""
    _require_few(named, max(canvas.MOST_PANELS, np.size(ax)))
    labels, converged = sets.fit.labels, sets.fit.converged
    if not all(isinstance(target, str) and target in labels for target in named.values()):
        raise ValueError("Histograms are of single labels. For a function of the parameters, use `kind='profiles'`.")
    estimates = sets.elements(sets.fit.params)
    axes, returned = canvas.panels(ax, len(named))
    for panel, (name, label) in zip(axes, named.items()):
        values = canvas.finite(estimates[converged, labels.index(label)])
        canvas.histogram(panel, values, name, style)
    if not converged.all():
        canvas.remark(axes[0], f"{(~converged).sum():,} with no maximum left out")
    return returned


def plot_maxima(maxima: Maxima, ax: Any, *, legend: bool = True, **style: Any) -> Any:
    """Starts from best to worst. A long first step says that the best maximum was found many times."""
    ax, loglik = canvas.one_axes(ax), np.repeat(maxima.loglik, maxima.count)
    ax.plot(1 + np.arange(len(loglik)), loglik, **{"marker": "o", "markersize": 4, "drawstyle": "steps-mid", **style})
    ax.locator_params(axis="x", integer=True)
    canvas.name_axes(ax, "start, from best to worst", "log-likelihood")
    if lost := maxima.failed + np.isinf(loglik).sum():
        canvas.remark(ax, f"{lost:,} with no maximum left out")
    return ax
