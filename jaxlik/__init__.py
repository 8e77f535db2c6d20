"""Maximum likelihood, Fisher information and profile-likelihood intervals in JAX."""

from jaxlik import display, special, stats
from jaxlik.adapters import from_numpyro, from_pyhf
from jaxlik.interface.compare import compare
from jaxlik.interface.fit import Fit
from jaxlik.interface.model import Model, fit, fit_batch, fit_groups
from jaxlik.parameters.constraints import correlation, ordered, positive_definite, simplex
from jaxlik.results import base as _base
from jaxlik.results.comparison import Comparison
from jaxlik.results.hypothesis import Test
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.results.joint import Contour, Surface
from jaxlik.results.maxima import Maxima
from jaxlik.results.profile import Profile
from jaxlik.results.upper_limit import UpperLimit
from jaxlik.status import End, FitWarning, Status

_base.Result._display = display

__all__ = [
    "Comparison",
    "Contour",
    "End",
    "Fit",
    "FitWarning",
    "Interval",
    "Intervals",
    "Maxima",
    "Model",
    "Profile",
    "Status",
    "Surface",
    "Test",
    "UpperLimit",
    "compare",
    "correlation",
    "fit",
    "fit_batch",
    "fit_groups",
    "from_numpyro",
    "from_pyhf",
    "ordered",
    "positive_definite",
    "simplex",
    "special",
    "stats",
]
