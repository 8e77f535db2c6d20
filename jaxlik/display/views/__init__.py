"""What each kind of result says about itself."""

from jaxlik.display.layout import View
from jaxlik.display.reading import for_kind, is_traced
from jaxlik.display.views import fits, hypotheses, intervals, regions
from jaxlik.results.base import Result
from jaxlik.results.comparison import Comparison
from jaxlik.results.fit import FitLike
from jaxlik.results.hypothesis import Test
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.results.joint import Contour, Surface
from jaxlik.results.maxima import Maxima
from jaxlik.results.profile import Profile
from jaxlik.results.upper_limit import UpperLimit

_VIEWS = {
    FitLike: fits.fit_view,
    Maxima: fits.maxima_view,
    Interval: intervals.intervals_view,
    Intervals: intervals.intervals_view,
    UpperLimit: intervals.limit_view,
    Test: hypotheses.test_view,
    Comparison: hypotheses.comparison_view,
    Profile: regions.profile_view,
    Contour: regions.contour_view,
    Surface: regions.surface_view,
}


def view_of(result: Result) -> View:
    if is_traced(result):
        return View(f"{type(result).__name__} (traced: inside jit, vmap or grad it has no numbers to show)")
    return for_kind(result, _VIEWS)(result)
