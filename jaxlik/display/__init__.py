"""Results as text, HTML, data frames and plots.

This reads their public attributes, and of a fit what `FitLike` declares. Matplotlib and the libraries of
data frames load on first use.
"""

from typing import Any

from jaxlik.display import frames, html, text
from jaxlik.display.reading import is_traced
from jaxlik.display.views import view_of
from jaxlik.optional import require
from jaxlik.results.base import Result


def as_text(result: Result) -> str:
    return text.render(view_of(result))


def as_html(result: Result) -> str:
    return html.render(view_of(result))


def as_frame(result: Result, backend: str) -> Any:
    _require_numbers(result, "to_frame")
    return frames.frame_of(result, backend)


def plot(result: Result, ax: Any, **options: Any) -> Any:
    _require_numbers(result, "plot")
    require("matplotlib", "Plotting")
    from jaxlik.display.plots import draw

    return draw(result, ax, **options)


def _require_numbers(result: Result, method: str) -> None:
    if is_traced(result):
        raise TypeError(
            f"Inside jit, vmap or grad this {type(result).__name__} holds no numbers yet, so `{method}` cannot work. "
            "Return the arrays that you need, or call it outside."
        )
