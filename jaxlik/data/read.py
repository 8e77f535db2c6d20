"""Data as users hold it → named NumPy arrays."""

import itertools
import math
import numbers
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlik.data.cells import EXACT_BELOW
from jaxlik.precision import is_traced

TABLE_LIBRARIES = {"pandas", "polars", "pyarrow"}
_ROWS_READ = 100_000  # of a column of text, to say what is wrong with it


@dataclass(frozen=True)
class NotNumbers:
    """Marks a leaf that is not numeric. All are equal, since a model that works never looks at one."""

    why: str = field(compare=False)


class Unusable:
    """Stands in for such a leaf, and objects only if the model uses it."""

    def __init__(self, complaint: str):
        self._complaint = complaint

    def __repr__(self) -> str:
        return f"<{self._complaint}>"

    @staticmethod
    def complaint_behind(error: BaseException | None) -> str | None:
        """JAX puts a refusal in its own words, but keeps it as the cause or quotes the object."""
        if error is None:
            return None
        found = re.search(r"The model uses .*?, which .*\.(?=>|$)", str(error))
        return found.group() if found else Unusable.complaint_behind(error.__cause__ or error.__context__)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError(self._complaint)

    __jax_array__ = property(_refuse)  # JAX looks for this before it complains of a type in its own words
    __array__ = __getitem__ = __iter__ = __len__ = __neg__ = __invert__ = __abs__ = __call__ = astype = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __hash__ = object.__hash__


# With no leaves, it passes through a user's `jit` or `scan` along with the columns that are used.
jax.tree_util.register_pytree_node(Unusable, lambda it: ((), it._complaint), lambda complaint, _: Unusable(complaint))


class Form(NamedTuple):
    """Everything about the data but its numbers. Hashable."""

    structure: Any  # None when there is no data
    statics: tuple[Any, ...]  # for each leaf: None if it is an array, else a string or `NotNumbers`

    def build(self, arrays: list[Any]) -> Any:
        values = iter(arrays)

        def leaf(static: Any, name: str) -> Any:
            if isinstance(static, NotNumbers):
                return Unusable(f"The model uses {name}, which {static.why}")
            return next(values) if static is None else static

        leaves = list(map(leaf, self.statics, self._leaf_names()))
        return jax.tree.unflatten(self.structure, leaves)

    @property
    def names(self) -> list[str]:
        """Of the arrays, as in `data['x']`."""
        return [name for name, static in zip(self._leaf_names(), self.statics) if static is None]

    def _leaf_names(self) -> list[str]:
        if self.structure is None:
            return []
        pairs = jax.tree.leaves_with_path(jax.tree.unflatten(self.structure, range(len(self.statics))))
        return [f"data{jax.tree_util.keystr(path)}" for path, _ in pairs]


def read(data: Any) -> tuple[Form, list[Any]]:
    """The arrays are not copied or widened, so that a memory map stays on disk."""
    if data is None:
        return Form(None, ()), []
    leaves, structure = jax.tree.flatten(data, is_leaf=_is_sequence_of_scalars)
    if not all(type(leaf) is np.ndarray and leaf.dtype.kind in "fib" for leaf in leaves):
        leaves, structure = jax.tree.flatten(jax.tree.unflatten(structure, map(_convert, leaves)))
    statics = tuple(leaf if isinstance(leaf, str | NotNumbers) else None for leaf in leaves)
    return Form(structure, statics), [leaf for leaf, static in zip(leaves, statics) if static is None]


def wide_dtype(array: Any) -> Any:
    """Narrow integers would wrap in sums, and turn into float32 in `log`.

    `read` leaves an array as uint64 only if int64 cannot hold it, or if it is traced.
    """
    kind = array.dtype.kind
    if _is_uint64(array):
        return np.dtype(np.uint64)
    return np.dtype(bool if kind == "b" else np.int64 if kind in "iu" else np.float64)


def own_copy(array: Any) -> Any:
    """Widened, and if large then aligned, so that JAX reads it on the CPU without copying it again."""
    dtype = wide_dtype(array)
    if type(array) is not np.ndarray and is_traced(array):
        return array.astype(dtype)
    if array.size < 1024:
        return np.array(array, dtype, order="C")
    copy = aligned_empty(array.shape, dtype)
    copy[...] = array
    return copy


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(nbytes + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + nbytes].view(dtype).reshape(shape)


def is_from_table_library(value: Any) -> bool:
    return any(kind.__module__.partition(".")[0] in TABLE_LIBRARIES for kind in type(value).__mro__)


def _is_uint64(array: Any) -> bool:
    return array.dtype.kind == "u" and array.dtype.itemsize == 8


def _is_sequence_of_scalars(node: Any) -> bool:
    """A list of numbers is one array, not a pytree of many."""
    if type(node) not in (list, tuple):
        return False
    scalar = (numbers.Number, np.generic, str, type(None))
    if all(isinstance(entry, scalar) for entry in node):
        return True
    if type(node) is list and all(getattr(x, "shape", None) == () and not is_traced(x) for x in node):
        return True
    return type(node) is list and all(map(_is_sequence_of_scalars, node)) and len(set(map(len, node))) == 1


def _convert(leaf: Any) -> Any:
    if isinstance(leaf, str | NotNumbers):
        return leaf
    if isinstance(leaf, jax.Array):
        if _is_uint64(leaf) and not is_traced(leaf) and not (leaf >> 63).any():
            return leaf.astype(np.int64)
        return _not_numbers(leaf) if jax.numpy.iscomplexobj(leaf) else leaf
    if is_from_table_library(leaf):
        from jaxlik.data.tables import from_table

        leaf = from_table(leaf)
        if isinstance(leaf, dict):
            return type(leaf)((name, _numbers(column)) for name, column in leaf.items())
    return _numbers(leaf)


def _numbers(values: Any) -> Any:
    """An array of numbers with NaN for missing entries, or `NotNumbers`."""
    array = np.asarray(values)
    if array.dtype.names:
        return {name: _numbers(values[name]) for name in array.dtype.names}
    if np.ma.is_masked(values) and array.dtype.kind in "fiubO":
        small = array.dtype.kind in "fb" or (array.dtype.kind != "O" and not _is_large(array).any())
        array = np.where(values.mask, np.nan, array.astype(float if small else object))
    elif isinstance(values, list | tuple) and array.dtype.kind == "f" and _is_large(array).any():
        array = np.array(values, object)  # NumPy rounds a list's integers if any entry is a float, or beyond int64
    if array.dtype.kind == "O" and all(map(_is_real_or_missing, array.flat)):
        return _from_objects(array)
    if _is_uint64(array) and not array.max(initial=0) >> 63:
        return array.view(array.dtype.str.replace("u", "i"))
    return array if array.dtype.kind in "fiubV" else _not_numbers(array)


def _from_objects(array: np.ndarray) -> Any:
    """Integers stay integers where a type holds them all, and are never merged."""
    try:
        floats = array.astype(float)
    except OverflowError:
        return NotNumbers("holds integers too large for float64. Rescale them, or pass their logarithms.")
    if array.size and all(isinstance(entry, bool | np.bool_) for entry in array.flat):
        return array.astype(bool)
    large = _is_large(floats)
    if np.isfinite(floats).all() and all(map(_is_integer, array.flat, itertools.repeat(bool(large.any())))):
        whole = list(map(int, array.flat))
        for limits in (np.iinfo(np.int64), np.iinfo(np.uint64)):
            if whole and limits.min <= min(whole) and max(whole) <= limits.max:
                return np.array(whole, limits.dtype).reshape(array.shape)
    first_with: dict[float, int] = {}
    for entry, rounded in zip(map(int, array[large]), floats[large].tolist()):
        if first_with.setdefault(rounded, entry) != entry:
            return NotNumbers(
                f"holds integers that float64 cannot tell apart, such as {first_with[rounded]} and {entry}, and cannot "
                "be an array of integers, because some cells are missing, not integers, or beyond 64 bits. Fill or "
                "drop those cells, subtract an offset, or replace identifiers by codes from 0."
            )
    return floats


def _is_large(array: np.ndarray) -> np.ndarray:
    return np.isfinite(array) & ((array >= EXACT_BELOW) | (array <= -EXACT_BELOW))


def _is_integer(entry: Any, floats_would_round: bool) -> bool:
    """A decimal with places, such as 2.00, is a real number for as long as float64 holds it."""
    if isinstance(entry, Decimal):
        return entry == int(entry) and (floats_would_round or int(entry.as_tuple().exponent) >= 0)
    return isinstance(entry, int | np.integer | np.bool_)


def _is_real_or_missing(entry: Any) -> bool:
    return entry is None or (isinstance(entry, numbers.Number | np.bool_) and not isinstance(entry, complex))


def _not_numbers(array: Any) -> NotNumbers:
    if array.dtype.kind == "c":
        return NotNumbers("is complex. Pass its real and imaginary parts as separate arrays.")
    if array.dtype.kind in "mM":
        return NotNumbers("holds dates or durations. Turn it into elapsed time first, such as a number of days.")
    if not array.ndim:
        return NotNumbers(f"is a {type(array.item()).__name__}. Make it a NumPy array, or close over it.")
    entries = itertools.islice(enumerate(array.flat), _ROWS_READ)
    strays = dict(itertools.islice(((at, entry) for at, entry in entries if not _spells_a_number(entry)), 5))
    if not strays:
        return NotNumbers("holds numbers stored as text. Convert it first, as with `pandas.to_numeric`.")
    rows = ", ".join(map(str, dict.fromkeys(at // (array.size // len(array)) for at in strays)))
    return NotNumbers(
        f"holds text or dates, first in rows {rows} (counting from 0), such as {str(strays[min(strays)])[:40]!r}. "
        "Turn it into numbers first: indicator columns, integer codes from 0, or elapsed time."
    )


def _spells_a_number(entry: Any) -> bool:
    if isinstance(entry, np.ndarray):  # a cell of a column of lists; older NumPy converts one of size 1, with a warning
        return False
    try:
        float(0 if entry is None else entry)
    except (TypeError, ValueError):
        return False
    return True
