"""One data set, or a batch of them, as the arrays that an objective reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding

from jaxlik.data.read import Form, own_copy, read, wide_dtype
from jaxlik.precision import is_traced, require_float64


@dataclass(frozen=True, eq=False)
class Sample:
    """`arrays` are the data's leaves, then the weights if there are any.

    Arrays that every data set shares are copies, or lie sharded over devices. Those marked `batched`
    have a data set in each row, and are the user's own until `load` reads some rows of them.
    """

    form: Form
    arrays: tuple[Any, ...]
    batched: tuple[bool, ...]
    weighted: bool = False
    rows: np.ndarray | None = None  # the selection from the batched arrays; None is all
    given: tuple[Any, ...] = ()  # the dtypes of the data's arrays before they were widened

    @classmethod
    def single(cls, data: Any) -> "Sample":
        form, arrays = read(data)
        require_float64(arrays)
        return cls(form, tuple(map(_kept, arrays)), (False,) * len(arrays), given=tuple(a.dtype for a in arrays))

    @classmethod
    def batch(cls, data: Any, in_axes: Any) -> "Sample":
        form, arrays = read(data)
        require_float64(arrays)
        axes, given = _axes(form, in_axes), tuple(array.dtype for array in arrays)
        for name, array, axis in zip(form.names, arrays, axes):
            if axis is not None and not -array.ndim <= axis < array.ndim:
                raise ValueError(
                    f"{name} has shape {array.shape}, so it has no axis {axis} of data sets. "
                    "If every data set shares it, give it None in `in_axes`."
                )
        arrays = [own_copy(a) if axis is None else _rows_first(a, axis) for a, axis in zip(arrays, axes)]
        counts = {name: len(a) for name, a, axis in zip(form.names, arrays, axes) if axis is not None}
        if set(counts.values()) == {0}:
            raise ValueError(
                "The batch is empty. Give at least one data set; if a mask chose them, check `mask.any()`."
            )
        if len(set(counts.values())) != 1:
            raise ValueError(
                f"A batch needs the same number of data sets in each batched array, but has "
                f"{counts or 'no such array'}. Mark shared arrays with None in `in_axes`, as in "
                "{'X': None, 'y': 0}."
            )
        return cls(form, tuple(arrays), tuple(axis is not None for axis in axes), given=given)

    @cached_property
    def count(self) -> int | None:
        """The number of data sets in a batch, or None."""
        if self.rows is not None:
            return len(self.rows)
        return next((len(array) for array, batched in zip(self.arrays, self.batched) if batched), None)

    @cached_property
    def sharded(self) -> bool:
        """Whether any array is spread over several devices."""
        return any(map(is_sharded, self.arrays))

    @property
    def data_arrays(self) -> tuple[Any, ...]:
        return self.arrays[: len(self.arrays) - self.weighted]

    @property
    def batched_arrays(self) -> list[Any]:
        return [array for array, batched in zip(self.arrays, self.batched) if batched]

    @property
    def signature(self) -> tuple[tuple[tuple[int, ...], Any], ...]:
        """The shape and widened dtype of each array of one data set."""
        dtypes = [*map(wide_dtype, self.data_arrays), np.dtype(float)]
        return tuple((a.shape[batched:], dtype) for a, batched, dtype in zip(self.arrays, self.batched, dtypes))

    @property
    def data(self) -> Any:
        """The user's pytree."""
        return None if self.form.structure is None else self.form.build(list(self.data_arrays))

    def with_weights(self, weights: Any, terms: tuple[int, ...]) -> "Sample":
        if weights is None:
            return self
        if not terms:
            raise ValueError("`weights` need one term of `logpdf` for each observation, but it returns a total.")
        arrays = read(weights)[1]
        allowed = [terms] if self.count is None else [terms, (self.count, *terms)]
        if len(arrays) != 1 or arrays[0].shape not in allowed:
            got = f"has shape {arrays[0].shape}" if len(arrays) == 1 else "is not one array of numbers"
            raise ValueError(
                f"`weights` {got}, but `logpdf` returns terms of shape {terms}. "
                f"Give one weight for each term: shape {' or '.join(map(str, allowed))}."
            )
        require_float64(arrays)
        (weights,), batched = arrays, arrays[0].shape != terms
        require_frequencies(weights)
        if batched:
            weights = _rows_first(weights, 0)
        elif is_traced(weights) or weights.any():
            weights = (_kept if self.count is None else own_copy)(weights.astype(float))
        else:
            raise ValueError("Every weight is zero, so the data is empty. Give at least one observation some weight.")
        return replace(self, arrays=(*self.arrays, weights), batched=(*self.batched, batched), weighted=True)

    def select(self, rows: np.ndarray) -> "Sample":
        """Some data sets of a batch, with nothing read."""
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def load(self, block: slice) -> "Sample":
        """A block of data sets, read into memory and widened."""
        if self.count is None:
            return self
        rows = block if self.rows is None else self.rows[block]
        entries = zip(self.arrays, self.batched, self.signature)
        arrays = [a[rows].astype(dtype, copy=False) if batched else a for a, batched, (_, dtype) in entries]
        return replace(self, arrays=tuple(arrays), rows=None)

    def outline(self) -> "Sample":
        """The shapes of one data set and none of its numbers: all that a trace needs, or should hold on to."""
        arrays = tuple(jax.ShapeDtypeStruct(*entry) for entry in self.signature)
        return Sample(self.form, arrays, (False,) * len(arrays), self.weighted)

    def with_batched(self, arrays: Sequence[Any]) -> "Sample":
        """The same shared arrays, with others in place of the batched ones."""
        own = iter(arrays)
        merged = tuple(next(own) if batched else array for array, batched in zip(self.arrays, self.batched))
        return Sample(self.form, merged, self.batched, self.weighted)

    def first(self) -> "Sample":
        """The first data set of a loaded block, as a single sample with its own copy."""
        arrays = [own_copy(a[0]) if batched else a for a, batched in zip(self.arrays, self.batched)]
        return replace(self, arrays=tuple(arrays), batched=(False,) * len(arrays))

    def with_nan(self, position: int) -> Any:
        """Which data sets have a NaN in that array, or None if surely none has. It is scanned only once."""
        if position in self._scanned:
            return self._scanned[position]
        array, found = self.arrays[position], None
        # NumPy's `min` finds a NaN without a copy, but on a device it may be lost.
        clean = isinstance(array, np.ndarray) and array.dtype.kind == "f" and not math.isnan(array.min(initial=0.0))
        if not (clean or array.dtype.kind in "iub"):
            found = (array != array).any(axis=tuple(range(self.batched[position], array.ndim)))
        if is_traced(found):  # which must not outlive its trace
            return found
        return self._scanned.setdefault(position, None if found is None else np.asarray(found))

    @cached_property
    def _scanned(self) -> dict[int, Any]:
        return {}

    def checksums(self) -> np.ndarray:
        """One for each data set of a loaded block, to notice data that changes under a batch."""
        total = np.zeros(self.count or 1, np.uint64)
        for position, (array, batched) in enumerate(zip(self.arrays, self.batched)):
            if batched and not is_traced(array):
                flat = np.ascontiguousarray(array).reshape(len(array), -1)
                words: Any = flat.view(np.uint8 if flat.dtype == bool else np.uint32)
                factors = np.random.default_rng(position).integers(2**64, size=words.shape[1], dtype=np.uint64)
                total += np.einsum("ij,j->i", words, factors)
        return total


def require_frequencies(weights: Any) -> None:
    if not is_traced(weights) and not 0 <= weights.min() <= weights.max() < np.inf:
        raise ValueError("`weights` are frequencies, so they must be finite and not negative.")


def is_sharded(array: Any) -> bool:
    if type(array) is np.ndarray or not isinstance(array, jax.Array) or is_traced(array):
        return False
    return isinstance(array.sharding, NamedSharding) and array.sharding.num_devices > 1


def _kept(array: Any) -> Any:
    """A sharded array cannot change, so it stays where it lies."""
    if not is_sharded(array):
        return own_copy(array)
    # With explicit axes the model would have to say how each of its results is sharded.
    mesh, shards = array.sharding.mesh, [shard.data for shard in array.addressable_shards]
    automatic = Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))
    array = jax.make_array_from_single_device_arrays(array.shape, NamedSharding(automatic, array.sharding.spec), shards)
    return array.astype(wide_dtype(array))


def _rows_first(array: Any, axis: int) -> Any:
    if is_sharded(array) and not (array.is_fully_addressable or array.is_fully_replicated):
        raise ValueError(
            "This batch is spread over several processes. Its data sets are independent, so let each process "
            "fit its own: pass `fit_batch` the local rows, as a NumPy array."
        )
    return jax.numpy.moveaxis(array, axis, 0) if is_traced(array) else np.moveaxis(np.asarray(array), axis, 0)


def _axes(form: Form, in_axes: Any) -> list[int | None]:
    """The axis of each array, from a prefix of the data's tree as in `jax.vmap`."""
    if form.structure is None:
        return []
    axes: list[int | None] = []
    try:
        jax.tree.map(
            lambda axis, part: axes.extend([axis] * len(jax.tree.leaves(part))),
            in_axes,
            form.structure.unflatten(range(len(form.statics))),
            is_leaf=lambda node: node is None,
        )
    except ValueError as error:
        raise ValueError(
            f"`in_axes` is {in_axes!r}, which does not match the data ({', '.join(form.names)}). "
            "Give one integer, or an integer or None for each entry."
        ) from error
    return [axis for axis, static in zip(axes, form.statics) if static is None]
