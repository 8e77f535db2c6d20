"""One result of every kind, single and batch, for the tests of views, frames and plots. Each is made once."""

import warnings
from functools import cache

import jax.numpy as jnp
import numpy as np

import jaxlik as jl

Z = 1.959963984540054
AWKWARD = "<b>$x_$</b>"  # markup in HTML, and mathtext that cannot be parsed
SITES = ["_north", AWKWARD, "south"]
X = np.array([2.0, 4.0, 6.0, 8.0])
TIMES = np.array([3.0, 1.0, 2.0])


def logpdf(params, data):
    """Two normal means with unit variance: everything has a closed form, and each standard error is 1/2."""
    return -0.5 * (data["x"] - params["mu"]) ** 2 - 0.5 * (data["y"] - params[AWKWARD]) ** 2


def expected_data(params, data):
    return {**data, "x": jnp.full(4, params["mu"]), "y": jnp.full(4, params[AWKWARD])}


def line(params):
    return params["mu"] * TIMES


MODEL = jl.Model(logpdf, {"mu": 1.0, AWKWARD: 0.0}, bounds={"mu": (0, None)}, expected_data=expected_data)
SINGLE = {"x": X, "y": -X}
# The means are 5, 6 and, for a data set that is INVALID, NaN.
TABLE = {"site": np.repeat(SITES, 4), "x": np.concatenate([X, X + 1, X * np.nan]), "y": np.tile(-X, 3)}


def _fit(batch, **options):
    if batch:
        return MODEL.fit_groups(TABLE, by="site", **options)
    return jl.fit(logpdf, MODEL.init, SINGLE, bounds=MODEL.bounds, expected_data=expected_data, **options)


_MAKERS = {
    "intervals": lambda fit: fit.confint(),
    "interval": lambda fit: result("intervals", fit.groups is not None)[AWKWARD],
    "band": lambda fit: fit.confint({AWKWARD: line}, method="wald")[AWKWARD],
    "profile": lambda fit: fit.profile(AWKWARD, [-4.0, -7.0, -5.0, -3.0, -6.0]),
    "test": lambda fit: fit.test({AWKWARD: -4.0}),
    "comparison": lambda fit: jl.compare(_fit(fit.groups is not None, fixed={AWKWARD: -4.0}), fit),
    "contour": lambda fit: fit.contour("mu", AWKWARD, points=16),
    "surface": lambda fit: fit.surface("mu", AWKWARD, [4.0, 5.0, 6.0, 7.0], [-6.0, -5.0, -3.0]),
    "limit": lambda fit: fit.upper_limit("mu"),
    "maxima": lambda fit: _fit(False, starts={"mu": np.array([1.0, 3.0, 9.0])}).maxima,
}
EVERY = [(kind, batch) for batch in (False, True) for kind in ("fit", *_MAKERS) if not (batch and kind == "maxima")]


@cache
def ungrouped():
    """A batch whose means are 5, 6, 7 and 8."""
    return MODEL.fit_batch({"x": X + np.arange(4)[:, None], "y": np.tile(-X, (4, 1))})


@cache
def result(kind, batch):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jl.FitWarning)
        return _fit(batch) if kind == "fit" else _MAKERS[kind](result("fit", batch))
