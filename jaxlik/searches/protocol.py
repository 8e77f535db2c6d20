"""What a search and the engine that drives it expect of each other."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxlik.linalg.arrays import Array


class Derivatives(NamedTuple):
    """At each lane's trial point: of the cost f, and of the k targets t that the lane names."""

    f: Array  # (lanes,)
    g: Array  # (p, lanes)
    H: Array  # (p, p, lanes), or any `Curvature`; None for a search of order 1
    t: Array = None  # (k, lanes); None when the lanes name no target
    a: Array = None  # (k, p, lanes)
    A: Array = None  # (k, p, p, lanes); None when it is zero or not needed


class Search(NamedTuple):
    """A task is a named tuple of arrays, in which `index` (k, lanes) names targets, or is None.

    A state has `trial`, the point at which it wants derivatives, and `done`. A task's array may have
    one lane, which all lanes then share.
    """

    name: str
    order: int
    start: Callable[..., Any]  # task → state
    step: Callable[[Any, Any, Derivatives], Any]  # task, state, derivatives at the trial → state
    report: Callable[[Any, Any], Any]  # task, finished state → result
    routine: bool  # whether most lanes of a batch need it, so that compiling it always pays
