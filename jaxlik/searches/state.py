"""The records of the maximiser: what it is asked, what it carries from step to step, and what it answers."""

from enum import IntEnum
from typing import NamedTuple

from jaxlik.linalg.arrays import Array, some, total
from jaxlik.linalg.curvature import Curvature
from jaxlik.searches.bounds import ActiveSet, Box
from jaxlik.searches.convergence import Progress


class Stop(IntEnum):
    RUNNING = 0
    REGULAR = 1  # a strict minimum
    SUSPECT = 2  # nothing more to gain here, but the curvature is tiny, still changing or unchecked
    UNBOUNDED = 3
    GAVE_UP = 4
    INVALID = 5  # not finite at the start


class Penalty(NamedTuple):
    """½ Σ stiffness·(t − centre)² on the targets t.

    Whatever its stiffness, the minimum of f plus the penalty is exactly a point of the targets' profile,
    and the profile's slope there is stiffness·(centre − t).
    """

    centre: Array  # (k, lanes)
    stiffness: Array
    anchor: Array = None  # the targets at the start

    def value(self, t: Array) -> Array:
        """The penalty, less its value at the anchor, which may be so large that f would be lost in it."""
        anchor = self.centre if self.anchor is None else self.anchor
        return total(self.stiffness * (t - anchor) * (0.5 * (t + anchor) - self.centre))


class Task(NamedTuple):
    start: Array  # (p, lanes)
    lower: Array = None  # None if there are no bounds at all; a coordinate is fixed where lower == upper
    upper: Array = None
    enough: Array = None  # stop as soon as f is this low
    follow_recession: Array = None  # to its end, instead of stopping once it gains little
    initial_radius: Array = None  # as a share of ‖Dx‖; by default it follows the gradient
    scale_floor: Array = None  # the least scaled length of a step that doubles a coordinate
    tolerance: Array = None  # stop as soon as the decrement is this small, with the point unverified
    index: Array = None
    penalty: Penalty | None = None

    @property
    def box(self) -> Box | None:
        return None if self.lower is None else Box(self.lower, self.upper)


class Method(NamedTuple):
    """All that differs between the uses of the maximiser. It is fixed when a program is compiled."""

    careful: bool  # solve each subproblem exactly and persist; otherwise give up early, for a careful search to redo
    most_evaluations: int
    most_with_penalty: int
    memory: float  # the share of D that outlasts a step: D ← max(memory·D, √|diag H|)
    first_radius: float = 1.0  # in units of ‖D⁻¹g‖
    growth: float = 2.0  # of the radius after a good step, in units of that step
    longest_move: float | None = None  # of one coordinate in one step, in units of max(|x|, 1); needs a box


class Point(NamedTuple):
    x: Array
    f: Array  # penalty included, here and in g and H
    g: Array
    H: Curvature
    t: Array
    a: Array
    cost: Array  # f without the penalty, if there is one


class State(NamedTuple):
    trial: Array
    at: Point  # the best point so far
    progress: Progress
    active: ActiveSet | None
    inverse: Curvature | None  # of H, in the free coordinates
    scale: Array  # D
    radius: Array
    length: Array  # of the step to the trial, scaled as the radius is
    predicted: Array  # the gain expected at the trial
    full: Array  # whether the trial is a whole Newton step away
    shortened: Array  # how many steps the trust region cut short
    evaluations: Array
    products: Array  # with the Hessian, where they are worth counting
    stop: Array

    @property
    def done(self) -> Array:
        return self.stop != Stop.RUNNING.value

    @property
    def approaching(self) -> Array:
        """Whether a bound cut the step to the trial short."""
        return self.full & False if self.active is None else some(self.active.limited != 0)


class Optimum(NamedTuple):
    x: Array  # the last point evaluated, a hair inside any bound on which the density is NaN
    estimate: Array  # after one last Newton step, and exactly on its bounds
    f: Array  # at the estimate, penalty excluded
    t: Array
    g: Array
    H: Array  # `Curvature.array`
    inverse: Array  # of the same shape; zero if that is not a whole matrix
    side: Array
    unsteady: Array
    recession: Array
    extreme: Array  # whether rounding may matter: the end was not clean, or a coordinate is huge, tiny or sharp
    evaluations: Array  # and Hessian-vector products
    stop: Array
