"""Where searches begin: `init`, `fixed` and `starts`, checked and turned into coordinates."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.sample import Sample
from jaxlik.engine import policy
from jaxlik.engine.cache import compiled
from jaxlik.engine.packing import padded
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.parameters.layout import Layout, take_apart
from jaxlik.parameters.space import Space, split
from jaxlik.precision import is_traced, require_float64
from jaxlik.tracing.program import Program
from jaxlik.tracing.reading import read_function


class Init:
    """A pytree of starting values, or a function of the data, read once for data of one shape."""

    layout: Layout
    shapes: list[tuple[int, ...]]

    def __init__(self, init: Any, sample: Sample):
        self._function = init if is_function(init) else None
        self.program: Program | None = None
        if self._function is None:
            self._values = self._flatten(init)[:, None]
            require_float64(self._values)
            return
        try:
            self.program = read_function(
                "`init`",
                lambda _, data: self._flatten(init(data)),
                (),
                sample.form,
                sample.signature[: len(sample.data_arrays)],
            )
        except Exception:  # written with NumPy, which is fine here; a real fault is raised again
            self._flatten(init((sample if sample.count is None else sample.load(slice(1)).first()).data))

    @property
    def reads_data(self) -> bool:
        return self._function is not None

    @cached_property
    def traced_values(self) -> list[Any]:
        """What the start takes from a user's trace, on a lane axis, for a job to be traced with it."""
        values = [self._values] if self._function is None else self.program.consts if self.program else []
        return [value[..., None] for value in values if is_traced(value)]

    def elements(self, sample: Sample) -> Array:
        """(elements, data sets), or one column for all, from a loaded sample."""
        if self._function is None:
            return self._values
        program, arrays, batched = self.program, sample.data_arrays, sample.batched[: len(sample.data_arrays)]
        if program is None:
            rows = (
                [sample]
                if sample.count is None
                else (sample.load(slice(i, i + 1)).first() for i in range(sample.count))
            )
            return np.stack([self._flatten(self._function(row.data)) for row in rows], axis=1)

        def one(consts: Any, arrays: Any) -> Any:
            return program(consts, [], arrays)

        count, consts = sample.count, program.consts
        many = jax.vmap(one, in_axes=(None, tuple(0 if own else None for own in batched))) if any(batched) else None
        if is_traced(consts, arrays):
            return one(consts, arrays)[:, None] if many is None else many(consts, arrays).T
        if many is None or count is None:
            start = compiled(("init", program.key), lambda: one, (consts, arrays), unoptimised=program.work < 1e4)
            return np.asarray(start)[:, None]
        width, parts = policy.current().capacity(8 * int(program.work) + 1, 1), []
        for first in range(0, count, width):
            part = tuple(padded(a[first : first + width], width) if own else a for a, own in zip(arrays, batched))
            parts.append(compiled(("init", program.key, batched, width), lambda: many, (consts, part)))
        return np.concatenate(parts)[:count].T

    def _flatten(self, tree: Any) -> Array:
        self.layout, leaves = take_apart(tree)
        self.shapes = [leaf.shape for leaf in leaves]
        xp = jnp if is_traced(leaves) else np
        return xp.concatenate([np.zeros(0), *(leaf.ravel().astype(float) for leaf in leaves)])


def is_function(init: Any) -> bool:
    """A callable pytree, such as an Equinox module, is parameters."""
    return (
        callable(init)
        and not dataclasses.is_dataclass(init)
        and jax.tree_util.treedef_is_leaf(jax.tree.structure(init))
    )


def to_coordinates(space: Space, elements: Array, strict: bool) -> Array:
    """(..., elements, lanes) → (..., p, lanes). Unless `strict`, a broken constraint gives NaN or is mended."""
    if not space.constrained:
        return elements
    rows = elements.swapaxes(-1, -2)
    leaves = split(rows if strict else jnp.asarray(rows), space.shapes)
    x = space.coordinates(leaves, rows.shape[:-1]).swapaxes(-1, -2)
    return x if is_traced(x) else np.asarray(x)


def overlay(space: Space, what: str, given: Init, values: Array, elements: Array, lead: int | None) -> Array:
    """`elements` (elements, lanes), with the leaves that `given` names replaced by its `values`.

    A leaf may have a leading axis of length `lead`, which becomes the lanes.
    """
    xp, shapes = namespace(values, elements), dict(zip(space.layout.paths, space.shapes))
    leaves = dict(zip(shapes, split(elements.T, space.shapes)))
    for path, leaf in zip(given.layout.paths, split(values.T, given.shapes)):
        if path not in shapes:
            raise ValueError(
                f"{what} has {repr(path) if path else 'a bare array'}, but the model's parameters are {list(shapes)}. "
                "Shape it like the model's `init`; another fit's `params` will do."
            )
        if leaf.shape[1:] == (lead, *shapes[path]) and len(leaf) == 1:
            leaf = leaf[0]
        elif leaf.shape[1:] != shapes[path]:
            stacked = "" if lead is None else f", or {(lead, *shapes[path])} with a leading axis"
            raise ValueError(f"{what} gives {path!r} the shape {leaf.shape[1:]}. It must be {shapes[path]}{stacked}.")
        leaves[path] = leaf
    lanes = max(map(len, leaves.values()))
    columns = [
        xp.broadcast_to(leaf.reshape(len(leaf), -1), (lanes, math.prod(leaf.shape[1:]))) for leaf in leaves.values()
    ]
    return xp.concatenate(columns, axis=1).T


def per_data_set(what: str, value: Any, shape: tuple[int, ...], count: int | None) -> Array:
    """A number or an array of `shape`, or one of those for each data set → (size, 1 or data sets)."""
    require_float64(value)
    xp, size = jnp if is_traced(value) else np, math.prod(shape)
    try:
        array = xp.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(f"{what} must be a number or an array of numbers, not {value!r}.") from None
    if array.shape in ((), shape, (size,)):
        return xp.broadcast_to(array.ravel(), (size,))[:, None]
    if count is not None and array.shape in ((count,), (count, *shape), (count, size)):
        return xp.broadcast_to(array.reshape(count, -1), (count, size)).T
    each = "" if count is None else f", or {(count, *shape)} for one per data set"
    raise ValueError(f"{what} has shape {array.shape}. It must have shape {shape}{each}.")


def read_fixed(space: Space, fixed: Mapping[str, Any] | None, count: int | None) -> tuple[Array, np.ndarray]:
    """The fixed values in coordinates, (p, 1 or data sets), and which coordinates are fixed."""
    if fixed is None:
        return _nothing_fixed(space.size)
    if not isinstance(fixed, Mapping):
        raise TypeError(f"`fixed` must be a dict of {{label: value}}, such as {{'mu': 0.0}}, not {fixed!r}.")
    values, pinned = map(np.copy, _nothing_fixed(space.size))
    # Wider labels first, so that "beta[2]" overrides "beta" whichever was written first.
    for label, given in sorted(fixed.items(), key=lambda item: -space.labels.find(item[0]).size):
        value = per_data_set(f"`fixed[{label!r}]`", given, space.labels.shape(label), count)
        at = space.coordinate_of[space.labels.find(label)]
        if (at < 0).any():
            if label not in space.layout.paths:
                raise ValueError(f"{label!r} is part of a constrained array. Fix the whole array, or use `fit.test`.")
            leaf = space.layout.paths.index(label)
            at = np.flatnonzero(space.leaf_of_coordinate == leaf)
            value = space.piece(leaf, value.T.reshape(-1, *space.shapes[leaf])).reshape(-1, at.size).T
        require_inside(space, "The fixed value", at, value)
        xp, chosen = namespace(values, value), np.zeros(space.size, int)
        chosen[at] = np.arange(at.size)
        values = xp.where(np.isin(np.arange(space.size), at)[:, None], value[chosen], values)
        pinned[at] = True
    return values, pinned


@lru_cache(maxsize=8)
def _nothing_fixed(size: int) -> tuple[Array, np.ndarray]:
    return np.broadcast_to(np.nan, (size, 1)), np.broadcast_to(False, size)


def require_inside(space: Space, what: str, at: Any, values: Array) -> None:
    """`values` (len(at), lanes) of the coordinates `at`."""
    if is_traced(values):
        return
    lower, upper = space.lower[at], space.upper[at]
    inside = (lower[:, None] <= values) & (values <= upper[:, None]) & np.isfinite(values)
    if not inside.all():
        row, lane = np.argwhere(~inside)[0]
        label, value = space.coordinate_label(np.arange(space.size)[at][row]), values[row, lane]
        if not np.isfinite(value):
            raise ValueError(f"{what} of {label!r} is {value}. Give a finite number.")
        raise ValueError(
            f"{what} of {label!r} is {value:g}, which is outside its bounds ({lower[row]:g}, {upper[row]:g}). "
            "Choose a value inside them, or widen the bounds."
        )
