"""A pytree of lane arrays ⇄ one matrix, so that it crosses to the device, or is gathered, in one move."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.read import aligned_empty
from jaxlik.linalg.selection import join
from jaxlik.parameters.space import slices


@dataclass(frozen=True)
class Packing:
    """Hashable. The matrix has a column for each lane."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    kinds: tuple[str, ...]

    @classmethod
    def of(cls, tree: Any) -> "Packing":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(a.shape[:-1] for a in leaves), tuple(a.dtype.kind for a in leaves))

    @property
    def rows(self) -> int:
        return sum(map(math.prod, self.shapes))

    def unpack(self, matrix: Any) -> Any:
        leaves = []
        for rows, shape, dtype in self._places:
            leaf = matrix[rows] if shape is None else matrix[rows].reshape(shape)
            leaves.append(leaf if dtype is float else leaf.astype(dtype))
        return jax.tree.unflatten(self.structure, leaves)

    @cached_property
    def _places(self) -> list[tuple[Any, Any, type]]:
        """Of each leaf: its rows, its shape if they do not have it already, and its type."""
        return [
            (
                at if shape else at.start,
                (*shape, -1) if len(shape) > 1 else None,
                {"f": float, "b": bool}.get(kind, int),
            )
            for at, shape, kind in zip(slices(self.shapes), self.shapes, self.kinds)
        ]


@partial(jax.tree_util.register_dataclass, data_fields=["matrix"], meta_fields=["packing"])
@dataclass
class Packed:
    """The result of a compiled program, which remembers how to unpack it."""

    matrix: Any
    packing: Packing

    @classmethod
    def of(cls, tree: Any) -> "Packed":
        return cls(pack(tree), Packing.of(tree))


def unpacked(parts: list[Packed], lanes: int) -> Any:
    """On the host: the first `lanes` of these results, end to end."""
    return parts[0].packing.unpack(join([np.asarray(part.matrix) for part in parts])[:, :lanes])


def pack(tree: Any) -> Any:
    """On the device."""
    return jnp.concatenate([leaf.reshape(-1, leaf.shape[-1]).astype(float) for leaf in jax.tree.leaves(tree)])


def pack_lanes(tree: Any, lanes: slice, capacity: int) -> np.ndarray:
    """On the host: some lanes, in a matrix of `capacity` columns whose spare ones repeat the first."""
    leaves = [leaf.reshape(-1, leaf.shape[-1]) for leaf in jax.tree.leaves(tree)]
    matrix, start, count = aligned_empty((sum(map(len, leaves)), capacity)), 0, lanes.stop - lanes.start
    for leaf in leaves:
        matrix[start : start + len(leaf), :count] = leaf if leaf.shape[1] == 1 else leaf[:, lanes]
        start += len(leaf)
    matrix[:, count:] = matrix[:, :1]
    return matrix


def padded(rows: np.ndarray, count: int) -> np.ndarray:
    """`count` rows, the spare ones repeating the first."""
    if len(rows) == count:
        return rows
    whole = np.empty((count, *rows.shape[1:]), rows.dtype)
    whole[: len(rows)], whole[len(rows) :] = rows, rows[0]
    return whole
