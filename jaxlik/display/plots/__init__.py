"""Matplotlib plots. Each takes the axes to draw on, and returns them."""

from typing import Any

from jaxlik.display.plots import fits, hypotheses, intervals, joint, profiles, upper_limit
from jaxlik.display.reading import for_kind
from jaxlik.results.base import Result
from jaxlik.results.comparison import Comparison
from jaxlik.results.fit import FitLike
from jaxlik.results.hypothesis import Test
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.results.joint import Contour, Surface
from jaxlik.results.maxima import Maxima
from jaxlik.results.profile import Profile
from jaxlik.results.upper_limit import UpperLimit

_PLOTS = {
    FitLike: fits.plot_fit,
    Maxima: fits.plot_maxima,
    Test: hypotheses.plot_test,
    Comparison: hypotheses.plot_comparison,
    Interval: intervals.plot_intervals,
    Intervals: intervals.plot_intervals,
    UpperLimit: upper_limit.plot_limit,
    Profile: profiles.plot_profile,
    Contour: joint.plot_contour,
    Surface: joint.plot_surface,
}


def draw(result: Result, ax: Any, **options: Any) -> Any:
    return for_kind(result, _PLOTS)(result, ax, **options)
