"""The box of coordinates that searches move in, and its map to the user's parameters."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxlik.parameters.constraints import Constraint, Shape
from jaxlik.parameters.labels import Labels
from jaxlik.parameters.layout import Layout


class Space:
    """An *element* is one scalar of the user's parameters; a *coordinate* is one scalar of the search.

    They are the same thing except in a constrained leaf, whose elements are functions of its
    coordinates. A *piece* is the coordinates of one leaf. The leaves named in `angles` are unbounded, and the
    likelihood has a period of 2π in them.
    """

    def __init__(
        self,
        layout: Layout,
        shapes: Sequence[Shape],
        bounds: Mapping[str, Any],
        constraints: Mapping[str, Constraint],
        names: Mapping[str, Any],
        angles: Collection[str] = (),
    ):
        if not sum(map(math.prod, shapes)):
            raise ValueError("`init` holds no numbers. Give a start for each parameter, as in {'mu': 0.0}.")
        self.layout, self.shapes = layout, tuple(shapes)
        self.labels = Labels(layout.paths, shapes, names)
        self.constraints = self._by_leaf(constraints)
        boxes = [_box(rule, shape) for rule, shape in zip(self.constraints, shapes)]
        self.pieces = tuple(lower.shape for lower, _ in boxes)
        self.lower, self.upper = (np.concatenate([side.ravel() for side in sides]) for sides in zip(*boxes))
        self.size = self.lower.size
        self.constrained = bool(constraints)
        self.leaf_of_coordinate = np.repeat(np.arange(len(shapes)), [math.prod(s) for s in self.pieces])
        self.leaf_of_element = np.repeat(np.arange(len(shapes)), [math.prod(s) for s in shapes])
        plain = np.array([rule is None for rule in self.constraints])
        self.coordinate_of = np.full(self.leaf_of_element.size, -1)  # −1: in a constrained leaf
        self.coordinate_of[plain[self.leaf_of_element]] = np.flatnonzero(plain[self.leaf_of_coordinate])
        self.circular = np.array([path in angles for path in layout.paths])[self.leaf_of_coordinate]
        # Wider labels first, so that "beta[2]" overrides "beta" whichever was written first.
        for label in sorted(bounds, key=lambda label: -self.labels.find(label).size):
            self._bound(label, bounds[label])

    def params(self, pieces: Sequence[Any]) -> Any:
        """The user's pytree at one point."""
        return self.layout.build(self.leaves(pieces))

    def leaves(self, pieces: Sequence[Any]) -> list[Any]:
        return [
            piece if rule is None else constrained_value(rule, piece, shape[-1])
            for piece, rule, shape in zip(pieces, self.constraints, self.shapes)
        ]

    def tree(self, elements: Any) -> Any:
        """The user's pytree from elements on the last axis; leading axes lead in every leaf."""
        if elements.ndim == 1:
            return self.layout.build(
                [elements[at].reshape(shape) if shape else elements[at] for at, shape in self._places]
            )
        return self.layout.build(split(elements, self.shapes))

    @cached_property
    def _places(self) -> list[tuple[Any, Shape]]:
        """Where each leaf is among the elements."""
        return [(at if shape else at.start, shape) for at, shape in zip(slices(self.shapes), self.shapes)]

    def coordinates(self, leaves: Sequence[Any], lead: Shape = ()) -> Any:
        """Coordinates on the last axis, from leaves that have the leading axes `lead`."""
        pieces = [
            leaf if rule is None else self.piece(position, leaf)
            for position, (leaf, rule) in enumerate(zip(leaves, self.constraints))
        ]
        xp = np if all(isinstance(piece, np.ndarray) for piece in pieces) else jnp
        sizes = map(math.prod, self.pieces)
        return xp.concatenate([piece.reshape(*lead, size) for piece, size in zip(pieces, sizes)], axis=-1)

    def piece(self, position: int, leaf: Any) -> Any:
        """The coordinates of a constrained leaf, which must satisfy its constraint."""
        rule = self.constraints[position]
        assert rule is not None
        piece = jnp.vectorize(rule.coordinates, signature=f"{_core(rule)}->(m)")(leaf)
        if not isinstance(leaf, np.ndarray):
            return piece
        lower, upper = rule.box(leaf.shape[-1])
        again = np.asarray(constrained_value(rule, piece, leaf.shape[-1]))
        inside = np.all((lower <= piece) & (piece <= upper))
        if not (inside and np.allclose(again, leaf, rtol=1e-6, atol=1e-6 * np.abs(leaf).max())):
            raise ValueError(f"{self.layout.paths[position]!r} is {rule!r}, so give it {rule.needs}.")
        return np.asarray(piece)

    def coordinate_label(self, coordinate: int | np.integer) -> str:
        """The element's label, or the leaf's where the coordinate is internal to a constraint."""
        return self._coordinate_labels[coordinate]

    @cached_property
    def _coordinate_labels(self) -> list[str]:
        own = dict(zip(self.coordinate_of.tolist(), self.labels.all))
        return [own.get(at, self.layout.paths[leaf]) for at, leaf in enumerate(self.leaf_of_coordinate.tolist())]

    def _by_leaf(self, constraints: Mapping[str, Constraint]) -> tuple[Constraint | None, ...]:
        shapes = dict(zip(self.layout.paths, self.shapes))
        for path, rule in constraints.items():
            if path not in shapes:
                self.labels.find(path)
                raise ValueError(f"A constraint covers one whole array, which {path!r} is not.")
            if not isinstance(rule, Constraint):
                raise TypeError(
                    f"`constraints[{path!r}]` is {rule!r}. "
                    "Use jl.simplex, jl.ordered, jl.positive_definite or jl.correlation."
                )
            if len(shapes[path]) < rule.rank or len(set(shapes[path][-rule.rank :])) > 1:
                raise ValueError(f"{path!r} has shape {shapes[path]}, but {rule!r} needs {rule.needs}.")
        return tuple(constraints.get(path) for path in self.layout.paths)

    def _bound(self, label: str, pair: Any) -> None:
        at = self.coordinate_of[self.labels.find(label)]
        if (at < 0).any():
            raise ValueError(f"{label!r} has a constraint, so it cannot have bounds too. Drop one of them.")
        try:
            low, high = pair
            low, high = _side(low, -np.inf, at.size), _side(high, np.inf, at.size)
        except (TypeError, ValueError):
            raise ValueError(
                f"`bounds[{label!r}]` is {pair!r}. Give (low, high), each a number, "
                "one number for each element, or None for an open side."
            ) from None
        if not (low < high).all():
            raise ValueError(
                f"The bounds {pair!r} of {label!r} are crossed or leave no room. Give (low, high) with "
                "low < high; to hold a parameter at one value, use `fixed=`."
            )
        self.lower[at], self.upper[at] = low, high


def split(vector: Any, shapes: Sequence[Shape]) -> list[Any]:
    """Cut the last axis into arrays of these shapes."""
    return [vector[..., at].reshape((*vector.shape[:-1], *shape)) for at, shape in zip(slices(shapes), shapes)]


def slices(shapes: Sequence[Shape]) -> list[slice]:
    """Where arrays of these shapes lie when they are put end to end."""
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(map(math.prod, shapes))])]


def constrained_value(rule: Constraint, piece: Any, size: int) -> Any:
    return jnp.vectorize(partial(rule.value, size=size), signature=f"(m)->{_core(rule)}")(piece)


def _core(rule: Constraint) -> str:
    return "(n)" if rule.rank == 1 else "(n,n)"


def _box(rule: Constraint | None, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    if rule is None:
        return np.full(shape, -np.inf), np.full(shape, np.inf)
    lower, upper = rule.box(shape[-1])
    piece = (*shape[: -rule.rank], lower.size)
    return np.broadcast_to(lower, piece), np.broadcast_to(upper, piece)


def _side(value: Any, default: float, size: int) -> np.ndarray:
    entries = [default if entry is None else entry for entry in np.ravel(np.asarray(value, dtype=object))]
    return np.broadcast_to(np.array(entries, dtype=float), size)
