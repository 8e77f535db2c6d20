"""Whether a likelihood is still more than rounding error at a point that a search has reached."""

from typing import Any

from jaxlik.engine.lanes import Lanes
from jaxlik.linalg.arrays import Array, some
from jaxlik.searches.maximise import Optimum


def rounding_error(lanes: Lanes, found: Optimum) -> Array:
    """Measured only where it may matter, as it does near a limiting model; else 0."""
    objective = lanes.runner.objective

    def measure(lanes: Lanes, x: Array) -> Array:
        def error(consts: Any, x: Array, arrays: Any, *_: Any) -> Array:
            return objective.rounding(consts, x, arrays)

        return lanes.runner.map("rounding", error, x, None, lanes.sets, unoptimised=lanes.runner.small)

    # A parameter on the log scale is extreme already at 12.
    return lanes.only(
        (found.extreme | some(abs(found.x) > 12)) & (found.f < lanes.xp.inf), measure, (found.x,), lanes.full(0.0)
    )
