"""The starts of one call: the model's `init`, overlaid with the call's `init`, `starts` and `fixed`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlik.data.sample import Sample
from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.bad_cells import has_nan, is_spoilt
from jaxlik.linalg.arrays import Array, every, namespace
from jaxlik.parameters.space import Space
from jaxlik.precision import without_gradients
from jaxlik.problem import invalid, sizes
from jaxlik.problem.starts import Init, overlay, require_inside, to_coordinates
from jaxlik.searches.bounds import Box


class StartPlan(NamedTuple):
    """How each block of data sets finds its starts."""

    space: Space
    init: Init | None  # None if the starts are all given
    override: Init | None  # a function of the data given to this call
    scattered: int | None
    solver: Any
    repeated: bool = False  # whether many small fits are to come
    weighted: bool = False  # by the user, and not only by padding

    @property
    def needs_numpy(self) -> bool:
        """Whether a start comes from a function of the data that JAX cannot trace."""
        return any(init and init.reads_data and init.program is None for init in (self.init, self.override))


def find_starts(plan: StartPlan, lanes: Lanes, box: Box, given: Array, listed: Array) -> Array:
    """(p, lanes), after an axis of `listed` starts if there are any. NaN for a data set that cannot start."""
    sample, space, xp = lanes.runner.sample, plan.space, lanes.xp
    elements = start_elements(plan, sample, given)
    if listed is not None:
        elements = xp.where(listed == listed, listed, elements)
    elements = xp.asarray(without_gradients(elements))

    # In a batch, a start that came from the data is that data set's trouble alone.
    from_data = plan.init is None or plan.init.reads_data or plan.override is not None
    own = from_data or given is not None
    strict = not lanes.runner.traced and (sample.count is None or not own)
    start = to_coordinates(space, elements, strict and space.constrained and np.isfinite(elements).all())
    spoilt, gaps = None, has_nan(lanes)
    if lanes.runner.objective.index_check or not isinstance(gaps, np.ndarray) or np.count_nonzero(gaps):
        first = invalid.runnable(
            box, xp.where(box.lower == box.upper, box.lower, start if listed is None else start[0])
        )
        spoilt = is_spoilt(lanes, first)
        if strict and sample.count is None and spoilt.any():
            raise ValueError(invalid.why_spoilt(lanes, first))
    if strict:
        start = np.where(box.lower == box.upper, box.lower, start)
        require_inside(space, "The start", slice(None), start.swapaxes(0, -2).reshape(space.size, -1))
    else:
        start = in_box(*box, start)
    return start if spoilt is None else xp.where(spoilt, xp.nan, start)


def start_elements(plan: StartPlan, sample: Sample, given: Array) -> Array:
    """(elements, 1 or data sets), from a loaded sample."""
    elements = given if plan.init is None else plan.init.elements(sample)
    if plan.override is not None:
        elements = overlay(plan.space, "`init`", plan.override, plan.override.elements(sample), elements, None)
    return elements if given is None else namespace(given, elements).where(given == given, given, elements)


def in_box(lower: Array, upper: Array, start: Array) -> Array:
    """With the fixed values put in; and all NaN if it is outside the bounds."""
    xp = namespace(lower, start)
    start = xp.where(lower == upper, lower, start)
    return xp.where(every(((lower <= start) & (start <= upper)).swapaxes(0, -2))[..., None, :], start, xp.nan)


def read_override(space: Space, init: Any, sample: Sample, count: int | None) -> tuple[Init | None, Array]:
    """This call's `init`, as a function or as values that are NaN where the model's start stands."""
    if init is None:
        return None, None
    given = Init(init, sample)
    if given.reads_data:
        return given, None
    blank = np.full((space.leaf_of_element.size, 1), np.nan)
    return None, overlay(space, "`init`", given, given.elements(sample), blank, count)


def read_starts(space: Space, starts: Any, sample: Sample) -> tuple[int | None, Array]:
    """A number of starts to scatter, or the starts listed, (starts, elements, 1)."""
    if starts is None:
        return None, None
    if isinstance(starts, int | np.integer) and starts >= 1:
        return int(starts), None
    if isinstance(starts, list) and starts and all(isinstance(start, Mapping) for start in starts):
        if any(start.keys() != starts[0].keys() for start in starts):
            raise ValueError("The starts in the list `starts` name different parameters. Give each the same ones.")
        # A list of numbers is one array, as in `init`.
        starts = jax.tree.map(lambda *each: np.array(each, float), *starts, is_leaf=lambda node: type(node) is list)
    for shape in map(sizes.shape_of, jax.tree.leaves(starts)):  # a `range` or a broadcast array is yet to be made
        if shape and shape not in space.shapes:
            sizes.require_starts(shape[0], None, space.size)
    given = Init(starts, sample)
    lengths = {shape[0] for shape in given.shapes if shape}
    if given.reads_data or not lengths:
        raise ValueError(
            f"`starts` is {starts!r}. Give a positive number of starts, or a pytree of them with a leading axis."
        )
    shapes = dict(zip(space.layout.paths, space.shapes))
    stacked = [shape[0] for path, shape in zip(given.layout.paths, given.shapes) if shape and shape != shapes.get(path)]
    blank = np.full((space.leaf_of_element.size, 1), np.nan)
    listed = overlay(space, "`starts`", given, given.elements(sample), blank, max(stacked, default=None))
    return None, listed.T[..., None]
