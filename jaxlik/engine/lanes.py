"""A set of lanes, and control flow over it that works both in NumPy and inside a user's trace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlik.engine import traced
from jaxlik.engine.policy import numbers_per_search, numbers_per_start
from jaxlik.engine.runner import Runner
from jaxlik.linalg.arrays import Array, choose, generic_direction, total
from jaxlik.linalg.selection import put, take
from jaxlik.searches.protocol import Derivatives, Search

Tree = TypeVar("Tree")


@dataclass(frozen=True)
class Lanes:
    """Arrays that go with these lanes have them on the last axis, or one lane that all share.

    In NumPy, lanes that are left out are packed away and cost nothing. A trace masks them instead.
    """

    runner: Runner
    sets: np.ndarray  # the data set that each lane reads
    active: Array = None

    @classmethod
    def of(cls, runner: Runner) -> "Lanes":
        """One lane for each data set."""
        return cls(runner, np.arange(runner.sample.count or 1))

    def __len__(self) -> int:
        return len(self.sets)

    @property
    def xp(self) -> Any:
        return jnp if self.runner.traced else np

    @property
    def has_functions(self) -> bool:
        """Whether any target is a function, and not a coordinate."""
        return self.runner.functions is not None

    @property
    def has_joints(self) -> bool:
        """Whether rows of the model change formula as a parameter passes them."""
        return self.runner.objective.has_joints

    @property
    def matrix_free(self) -> bool:
        """Whether there are too many parameters for a search to hold a Hessian."""
        return self.runner.matrix_free

    @property
    def precise(self) -> bool:
        """Whether digits far below any statistical meaning cost next to nothing. It decides no check."""
        return self.runner.small or self.runner.traced

    def full(self, value: Any) -> Array:
        """A number, or an array with one shared lane, with every lane spelt out."""
        value = self.xp.asarray(value)
        if value.shape[-1:] == self.sets.shape:
            return value
        return self.xp.broadcast_to(value, value.shape[:-1] + self.sets.shape)

    def run(self, search: Search, task: Any) -> Any:
        return self.runner.run(search, task._replace(start=self.full(task.start)), self.sets, self.active)

    def slopes(self, x: Array) -> Derivatives:
        """f and g outside a search, from a program that is compiled already if there is one."""
        runner = self.runner
        if runner.traced or runner.matrix_free:
            return runner.derivatives(self.full(x), self.sets, 1)
        return runner.derivatives(self.full(x), self.sets, 2, wide=runner.sample.count is not None)

    def hessians(self, x: Array) -> Array:
        """(p, p, lanes) outside a search, from the same program as `slopes` where that has them."""
        return self.runner.derivatives(self.full(x), self.sets, 2, wide=self.runner.sample.count is not None).H

    def values_either_side(self, x: Array, moves: Array) -> Array:
        """f at x ± each of `moves` (m, p, lanes), as (2, m, lanes)."""
        return self.runner.values_either_side(self.full(x), self.full(moves), self.sets)

    def blocks(self, count: int, fewest: int) -> int:
        """Into how many blocks to cut `count` searches of one data set, so that memory does not grow with it."""
        size = self.runner.objective.size
        each = max(fewest, self.runner.policy.block_numbers // numbers_per_search(size))
        return 1 if self.runner.traced else -(-count // each)

    def targets(self, x: Array, index: Array, order: int = 1) -> tuple[Array, Array]:
        """Values (k, lanes) and gradients (k, p, lanes) of the targets in `index` (k, lanes)."""
        return self.runner.targets(self.full(x), self.full(index), order)[:2]

    def targets_at(self, points: Array, index: Array) -> Array:
        """The targets `index` (k, lanes) at each of `points` (n, p, lanes), as (n, k, lanes)."""
        each, index = self.fan_out(len(points), index)
        return self.fold(each.targets(self.unfold(points), index, order=0)[0])

    def once(self, function: Callable[..., Tree], inputs: tuple, key: tuple) -> Tree:
        """`function(lanes, *inputs)`, which the data set and the arrays in `key` determine. It is kept."""
        if self.runner.traced:
            return function(self, *inputs)

        def compute(chosen: np.ndarray) -> Tree:
            lanes = replace(self, sets=self.sets[chosen])
            return jax.tree.map(
                lanes.full, function(lanes, *(inputs if len(chosen) == len(self) else take(inputs, chosen)))
            )

        numbers = np.vstack([self.full(np.nan_to_num(array, posinf=0.0, neginf=0.0)) for array in key])
        return self.runner.memo.get(function, self.sets, total(generic_direction(len(numbers)) * numbers), compute)

    def fan_out(self, count: int, tree: Tree) -> tuple["Lanes", Tree]:
        """Turn each lane into `count` neighbours. `fold` and `unfold` change results between the two views."""
        active = None if self.active is None else jnp.repeat(self.active, count)
        spread = jax.tree.map(lambda a: a if a.shape[-1] == 1 else self.xp.repeat(a, count, axis=-1), tree)
        return Lanes(self.runner, np.repeat(self.sets, count), active), spread

    def fold(self, tree: Tree) -> Tree:
        """Arrays of a fan-out of these lanes, (..., lanes × count) → (count, ..., lanes)."""
        return jax.tree.map(lambda a: a.reshape(*a.shape[:-1], len(self), -1).transpose(-1, *range(a.ndim)), tree)

    def unfold(self, tree: Tree) -> Tree:
        """(count, ..., lanes) → (..., lanes × count)."""
        return jax.tree.map(lambda a: self.full(a).transpose(*range(1, a.ndim), 0).reshape(*a.shape[1:-1], -1), tree)

    def only(
        self, mask: Array, function: Callable[..., Tree], inputs: tuple, otherwise: Tree, searches: int = 0
    ) -> Tree:
        """`function(lanes, *inputs)` where `mask` holds, and `otherwise` in the other lanes.

        If it turns each lane into many `searches`, it is given few enough lanes at a time for memory to stay bounded.
        """
        mask = self.full(mask)
        if self.runner.traced:
            lanes = self._masked(mask)
            return choose(mask, traced.if_needed(lanes.active, lambda: function(lanes, *inputs)), otherwise)
        if not np.count_nonzero(mask):
            return otherwise
        chosen = np.flatnonzero(mask)
        parts = [chosen]
        if searches:
            numbers = len(chosen) * searches * numbers_per_start(self.runner.objective.size)
            parts = np.array_split(chosen, min(len(chosen), -(-numbers // self.runner.policy.block_numbers)))
        if len(parts[0]) == len(self):
            return jax.tree.map(self.full, function(self, *inputs))
        results = jax.tree.map(lambda whole: np.array(self.full(whole)), otherwise)
        for part in parts:
            found = function(replace(self, sets=self.sets[part]), *take(inputs, part))
            results = jax.tree.map(lambda new, whole, part=part: put(whole, part, new), found, results)
        return results

    def iterate(self, function: Callable[..., Any], inputs: tuple, state: Any) -> Any:
        """Repeat `state = function(lanes, *inputs, state)` in each lane until its `state.done`."""
        state = jax.tree.map(self.full, state)
        if not self.runner.traced:
            while not state.done.all():
                state = self.only(~state.done, function, (*inputs, state), state)
            return state

        def once(state: Any) -> Any:
            return choose(state.done, state, function(self._masked(~state.done), *inputs, state))

        return lax.while_loop(lambda state: self._masked(~state.done).active.any(), once, state)

    def _masked(self, mask: Array) -> "Lanes":
        return replace(self, active=mask if self.active is None else mask & self.active)
