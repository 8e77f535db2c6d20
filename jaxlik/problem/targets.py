"""Labels and functions, as users name them → indices for lanes."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxlik.objective.targets import Functions
from jaxlik.parameters.layout import take_apart
from jaxlik.parameters.space import Space
from jaxlik.problem.problem import Problem
from jaxlik.results.fit import Target


class Targets(NamedTuple):
    """Each name has an array of indices: 0-d for a scalar target, and its own shape for an array."""

    names: tuple[str, ...]
    indices: tuple[np.ndarray, ...]
    functions: Functions | None

    @property
    def flat(self) -> np.ndarray:
        return np.concatenate([index.ravel() for index in self.indices])

    @property
    def consts(self) -> Any:
        return self.functions and self.functions.program.consts


def all_elements(params: Any) -> Any:
    return jnp.concatenate([jnp.ravel(leaf) for leaf in take_apart(params)[1]])


def resolve(problem: Problem, targets: Iterable[tuple[str | None, Target]], *, expand: bool = False) -> Targets:
    """From (name or None, target) pairs. With `expand`, an unnamed label gives one entry for each element."""
    space = problem.space
    entries: list[tuple[str, Any]] = []  # with a function's position, or an array of elements
    functions: list[Callable[[Any], Any]] = []
    fixed, constant = fixed_elements(problem), _constant_elements(space)
    for name, target in targets:
        if callable(target):
            default = getattr(target, "__name__", "target")
            entries.append((name or ("target" if default == "<lambda>" else default), len(functions)))
            functions.append(target)
            continue
        elements = space.labels.find(target)
        free = elements[~fixed[elements]]
        if not free.size or (free.size < elements.size and not (expand and name is None)):
            raise ValueError(f"{target!r} is fixed in this fit. Fit again without it in `fixed`, to ask about it.")
        if constant[elements].all():
            raise ValueError(f"The constraint leaves {target!r} only one value. Ask about another element.")
        if expand and name is None:
            entries += [(space.labels.all[element], np.array(element)) for element in free[~constant[free]]]
        else:
            entries.append((name or target, elements.reshape(space.labels.shape(target))))
    if not entries:
        raise ValueError("There is nothing to ask about. Name at least one label or function that is not fixed.")

    # An element of a constrained array is a function of the coordinates like any other.
    derived = any(isinstance(at, np.ndarray) and (space.coordinate_of[at] < 0).any() for _, at in entries)
    traced = Functions(space, [*functions, all_elements][: len(functions) + derived]) if functions or derived else None
    offsets = space.size + np.cumsum([0, *(math.prod(shape) for shape in (traced.shapes if traced else ()))])

    def index(at: Any) -> np.ndarray:
        if isinstance(at, np.ndarray):
            return np.where(space.coordinate_of[at] < 0, offsets[len(functions)] + at, space.coordinate_of[at])
        assert traced is not None
        return np.arange(offsets[at], offsets[at + 1]).reshape(traced.shapes[at])

    return Targets(tuple(name for name, _ in entries), tuple(index(at) for _, at in entries), traced)


def resolve_many(problem: Problem, targets: Any) -> Targets:
    """None for every free parameter, one target, a list of them, or `{name: target}`."""
    if targets is None:
        known = fixed_elements(problem) | _constant_elements(problem.space)
        targets = [label for label, skipped in zip(problem.space.labels.all, known) if not skipped]
    if isinstance(targets, Mapping):
        return resolve(problem, [(str(name), target) for name, target in targets.items()])
    several = isinstance(targets, Iterable) and not isinstance(targets, str)
    found = resolve(problem, [(None, target) for target in (targets if several else [targets])], expand=True)
    indices: dict[str, set[bytes]] = {name: set() for name in found.names}
    for name, index in zip(found.names, found.indices):
        indices[name].add(index.tobytes())
        if len(indices[name]) > 1:
            raise ValueError(f"Two targets have the name {name!r}. Name them in a dict: {{'name': function}}.")
    return found


def resolve_scalars(problem: Problem, *targets: Target) -> Targets:
    """Targets that must each be one number."""
    found = resolve(problem, [(None, target) for target in targets])
    for name, index, target in zip(found.names, found.indices, targets):
        if index.size != 1:
            example = (
                ""
                if callable(target)
                else f", such as {problem.space.labels.all[problem.space.labels.find(target)[0]]!r}"
            )
            raise ValueError(
                f"{name!r} has {index.size} elements, but this needs a single number. Choose one{example}."
            )
    return found


def fixed_elements(problem: Problem) -> np.ndarray:
    space, pinned = problem.space, problem.pinned
    if not space.constrained:
        return pinned
    free_leaves = np.bincount(space.leaf_of_coordinate, ~pinned, len(space.shapes)) > 0
    return np.where(space.coordinate_of < 0, ~free_leaves[space.leaf_of_element], pinned[space.coordinate_of])


def _constant_elements(space: Space) -> np.ndarray:
    """Such as the diagonal of a correlation matrix."""
    masks = [
        np.broadcast_to(rule is not None and rule.constant(shape[-1]), shape).ravel()
        for rule, shape in zip(space.constraints, space.shapes)
    ]
    return np.concatenate(masks)
