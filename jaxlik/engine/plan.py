"""Which program runs a search: a function of shapes and of counted work, and never of a clock.

Stepping a search from Python compiles little and runs slowly. So it is stepped until that has cost as much as
compiling would, which is at worst twice the cost of the best choice. Costs are in nominal seconds of one core.
"""

from enum import Enum
from typing import NamedTuple

from jaxlik.searches.protocol import Search

_STEP = 2e-4  # one step of a search in NumPy, for each order of derivative
_CALL = 2e-5  # of a compiled program
_OPERATION = 1e-9
_LANE = 1e-4  # a whole search of one lane among many, by gradients; four times this by Hessians
_EVALUATIONS = 4  # in a typical search
_COMPILING_WIDE = 0.15  # the derivatives of many lanes at once
_COMPILING_FUSED = 3.0  # a routine search and its model; a careful one takes twice as long
_SAVED_BY_GRADIENTS = 0.15  # the share of stepping that a program for gradients alone would have saved


class Driver(Enum):
    LANE_BY_LANE = 0  # stepped, on the one program that a fit compiles
    WIDE = 1  # stepped, with all the lanes in each call
    FUSED = 2


class Shapes(NamedTuple):
    lanes: int
    batch: bool
    has_targets: bool
    fusable: bool
    hessian_work: float  # operations


def choose_driver(search: Search, shapes: Shapes, spent: float) -> Driver:
    """`spent` is the `cost_of_stepping` this search so far."""
    if shapes.batch and search.routine:
        return Driver.FUSED
    if not shapes.batch and shapes.lanes == 1 and not shapes.has_targets:
        return Driver.LANE_BY_LANE
    repaid = spent + _LANE * search.order**2 * shapes.lanes > _COMPILING_FUSED * (1 if search.routine else 2)
    if repaid and shapes.fusable:
        return Driver.FUSED
    saving = shapes.lanes * _EVALUATIONS * _evaluation(shapes) + _SAVED_BY_GRADIENTS * spent * (search.order == 1)
    wide = shapes.batch or (shapes.lanes > 1 and (repaid or saving > _COMPILING_WIDE))
    return Driver.WIDE if wide else Driver.LANE_BY_LANE


def wide_values(count: int, hessian_work: float) -> bool:
    """Whether so many values of one data set repay a program of their own, rather than the fit's."""
    return count * (_CALL + _OPERATION * hessian_work) > _COMPILING_WIDE * _SAVED_BY_GRADIENTS


def cost_of_stepping(search: Search, shapes: Shapes, steps: int, evaluations: int) -> float:
    return steps * search.order * _STEP + evaluations * _evaluation(shapes)


def _evaluation(shapes: Shapes) -> float:
    return _CALL + _OPERATION * shapes.hessian_work
