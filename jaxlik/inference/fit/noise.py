"""Whether a likelihood is still more than rounding error at a point that a search has reached."""

from typing import Any

from jaxlik.engine.lanes import Lanes
from jaxlik.linalg.arrays import Array

TOO_NOISY = 1.0  # log-likelihood; with more rounding error than this, a value proves nothing: test_rounding_error_…


def rounding_error(lanes: Lanes, x: Array, wanted: Array) -> Array:
    """In f, at about the cost of a gradient; 0 where it is not `wanted`.

    It is measured everywhere, since no size of a parameter is safe: 30 is extreme for a logarithm.
    """
    objective = lanes.runner.objective

    def measure(lanes: Lanes, x: Array) -> Array:
        def error(consts: Any, x: Array, arrays: Any, *_: Any) -> Array:
            return objective.rounding(consts, x, arrays)

        return lanes.runner.map("rounding", error, x, None, lanes.sets, unoptimised=lanes.runner.small, light=True)

    return lanes.only(wanted, measure, (x,), lanes.full(0.0))
