"""Axes, panels and words, as every plot needs them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from scipy.special import chdtri

from jaxlik.arguments import normal_quantile
from jaxlik.display.text import printable

TROUBLE = "#d62728"
GUIDE: dict[str, Any] = {"color": "0.5", "linewidth": 0.9}  # grey shows on light and on dark
FAILED: dict[str, Any] = {"color": TROUBLE, "marker": "x", "linestyle": "none", "clip_on": False, "zorder": 4}
RING: dict[str, Any] = {"color": TROUBLE, "marker": "o", "markersize": 11, "fillstyle": "none"}
MOST_PANELS = 25

_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def one_axes(ax: Any, size: tuple[float, float] | None = None) -> Axes:
    if ax is None:
        return _figure(size).add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(
            f"`ax` must be one Matplotlib Axes, not {type(ax).__name__}. Give every other option by its name."
        )
    return ax


def panels(
    ax: Any, count: int, columns: int | None = None, size: tuple[float, float] = (3.2, 2.6)
) -> tuple[list[Axes], Any]:
    """`count` axes, and what the plot returns: `ax` if it was given, and otherwise the new axes.

    One axes given for several panels is divided among them.
    """
    if count > MOST_PANELS and ax is None and columns is None:
        raise ValueError(
            f"That makes {count:,} panels. Choose at most {MOST_PANELS}, or pass an array of axes as `ax`."
        )
    if np.ndim(ax):
        given = [one_axes(each) for each in np.ravel(ax)]
        if len(given) < count:
            raise ValueError(
                f"This plot has {count} panels, but `ax` has {len(given)}. Pass more axes, or leave it out."
            )
        return given[:count], ax
    if count == 1:
        ax = one_axes(ax)
        return [ax], ax
    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    if ax is None:
        figure = _figure((size[0] * columns, size[1] * rows))
        grid = figure.add_gridspec(rows, columns)
    else:
        place, figure = one_axes(ax).get_subplotspec(), ax.figure
        if place is None:
            raise ValueError(f"This plot has {count} panels, and only a subplot can be divided. Pass {count} axes.")
        gaps = {} if ax.get_figure().get_constrained_layout() else {"wspace": 0.4, "hspace": 0.5}
        grid = place.subgridspec(rows, columns, **gaps)
        ax.set_axis_off()
    made = [figure.add_subplot(grid[at]) for at in range(count)]
    return made, np.array(made, dtype=object) if ax is None else ax


def _figure(size: tuple[float, float] | None) -> Any:
    # Those who bring their own axes, in a server or a GUI, never load pyplot.
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def name_axes(ax: Axes, x: str | None = None, y: str | None = None) -> None:
    if x is not None:
        ax.set_xlabel(printable(x), **_LITERAL)
    if y is not None:
        ax.set_ylabel(printable(y), **_LITERAL)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """From the top down; of very many, only some."""
    step = math.ceil(len(names) / 60)
    ax.set_yticks(range(0, len(names), step), [printable(name) for name in names[::step]], **_LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)


def remark(ax: Axes, words: str) -> None:
    """Above the axes on the right, which leaves the title free."""
    ax.set_title(printable(words), loc="right", fontsize="small", **_LITERAL)


def legend(ax: Any, title: str | None = None, sources: Sequence[Axes] = (), **options: Any) -> bool:
    """Of every labelled artist, once for each label, so that plots can be laid over each other. False if none is."""
    artists = [artist for each in sources or [ax] for artist in (*each.lines, *each.collections, *each.patches)]
    entries = {label: artist for artist in artists if (label := artist.get_label()) and not str(label).startswith("_")}
    if not entries:
        return False
    title = title and printable(title)
    box = ax.legend(list(entries.values()), list(map(str, entries)), title=title, fontsize="small", **options)
    for words in (*box.get_texts(), box.get_title()):
        words.set(**_LITERAL)
    return True


def shared_legend(axes: Sequence[Axes], own_figure: bool, title: str | None = None) -> None:
    """Above the panels, where it hides nothing, unless the figure is the user's."""
    if own_figure and len(axes) > 1:
        legend(axes[0].figure, title, axes, loc="outside upper center", ncols=5, frameon=False)
    else:
        legend(axes[0], title, axes)


def entry(words: str) -> str:
    """As a legend's label: Matplotlib would drop one that starts with an underscore."""
    return (" " if words.startswith("_") else "") + printable(words)


def mark_failed(ax: Axes, values: np.ndarray) -> None:
    """Along the foot of the axes."""
    mark(ax, values, np.zeros(len(values)), "failed", transform=ax.get_xaxis_transform(), **FAILED)


def ink() -> Any:
    return rcParams["text.color"]


def critical_value(level: float, df: int) -> float:
    normal_quantile(level)  # refuses what is not a probability
    return float(chdtri(df, 1 - level))


def mark(ax: Axes, x: np.ndarray, y: np.ndarray, label: str, **style: Any) -> None:
    """Adds to the legend only if there is something to mark."""
    if len(x) and np.any(x == x):
        ax.plot(x, y, label=label, **{"linestyle": "none", **style})


def histogram(ax: Axes, values: np.ndarray, name: str, style: dict[str, Any]) -> None:
    """Over data sets."""
    if values.size and np.ptp(values) < 1e-12 * abs(values[0]):
        values = np.full_like(values, values[0])  # there is no room for bins between them
    ax.hist(values, **{"bins": int(np.clip(np.sqrt(len(values)), 10, 50)), **style})
    name_axes(ax, name, "data sets")


def finite(values: Any) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    return values[np.isfinite(values)]
