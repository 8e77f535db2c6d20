"""Verify that padding groups to a common length changes none of their results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxlik.data.sample import Sample
from jaxlik.engine.lanes import Lanes
from jaxlik.engine.placement import run_once
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.arrays import Array
from jaxlik.objective.generating import Generator
from jaxlik.parameters.space import split
from jaxlik.precision import is_traced
from jaxlik.problem.ragged import Ragged
from jaxlik.problem.setups import Readable
from jaxlik.problem.start_plan import StartPlan, find_starts
from jaxlik.problem.uniform import Uniform, cost_at, map_parts
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

_LONGER_BY = 3
_SIMULATED = 16  # groups on which the model's other functions are tried


def is_possible(model: Readable, padded: Sample) -> bool:
    """Whether the model can be read at this length, and gives terms row by row, which weights can drop."""
    try:
        setup = model._setup(padded)
    except Exception:  # a real fault is raised again at the groups' own sizes
        return False
    by_row = setup.program.shape[:1] == padded.arrays[0].shape[1:2]
    return by_row and not is_traced(setup.program.consts, setup.init.traced_values)


class Check:
    """Compares padded groups with the same groups padded with another row to another length.

    At each length, groups of the commonest size are also compared with no padding. That catches what
    every padding gets wrong alike, such as a model that treats its last row specially.
    """

    def __init__(self, problem: Ragged, pose: Callable[..., Ragged]):
        self._problem, sizes = problem, problem.grouping.sizes
        lengths = [(part.sample.arrays[0].shape[1], groups) for part, groups in problem.parts]
        padded = [(length, groups) for length, groups in lengths if (sizes[groups] < length).any()]
        commonest = [int(np.bincount(sizes[groups][sizes[groups] < length]).argmax()) for length, groups in padded]
        try:
            self._others = [
                pose([(length + _LONGER_BY, groups) for length, groups in padded], repeat_first=True),
                pose([(size, np.flatnonzero(sizes == size)) for size in commonest]),
            ]
        except Exception:  # a model that cannot take every length cannot be padded
            self._others = []

    def passes_near_start(self, plan: StartPlan, given: Array) -> bool:
        """Not at the start itself, where a coefficient of zero may hide that rows are mixed."""
        if not self._others:
            return False
        x = self._problem.map(partial(_near_start, plan), given, label="Starts")
        return self._agrees(x, np.zeros(x.shape[-1]))

    def passes_at(self, estimate: Estimate) -> bool:
        x = np.where(estimate.status <= Status.SINGULAR, estimate.point, np.nan)
        same_data = (self._data_agrees(name, x) for name in ("simulate", "expected_data"))
        return self._agrees(x, np.nan_to_num(estimate.noise)) and all(same_data)

    def _agrees(self, x: np.ndarray, noise: np.ndarray) -> bool:
        cost = self._problem.map(cost_at, x, label="Checking")
        for other in self._others:
            rows = np.concatenate([groups for _, groups in other.parts])
            places = np.split(np.arange(len(rows)), np.cumsum([len(groups) for _, groups in other.parts])[:-1])
            some = replace(other, parts=[(part, at) for (part, _), at in zip(other.parts, places)])
            again = map_parts(some, cost_at, (x[:, rows],), None, 1, "Checking")
            same = np.isclose(again, cost[rows], rtol=1e-11, atol=1e-9 + 10 * noise[rows])
            if not (same | ~(np.isfinite(again) | np.isfinite(cost[rows]))).all():
                return False
        return True

    def _data_agrees(self, name: str, x: np.ndarray) -> bool:
        """Whether `simulate` or `expected_data` gives a group's real rows the same values however it is padded."""
        generator, sizes = self._problem.generators.get(name), self._problem.grouping.sizes
        if generator is None:
            return True
        unpadded, _ = self._others[-1].parts[0]
        try:
            generator.recipe(unpadded.objective, unpadded.sample)
        except Exception:  # padding is not to blame, and whatever uses the function will raise this
            return True
        for other in self._others:
            part, groups = max(other.parts, key=lambda pair: np.isfinite(x[0, pair[1]]).sum())
            (places,) = np.nonzero(np.isfinite(x[0, groups]))
            if not places.size:
                continue
            places = places[np.linspace(0, places.size - 1, _SIMULATED).astype(int)]
            rows = groups[places]
            ((mine, _),) = self._problem.select(rows).parts
            try:
                made = [_made_data(generator, problem, x[:, rows]) for problem in (mine, part.select(places))]
            except Exception:
                return False
            for a, b in zip(*made):
                for first, second, size in zip(a, b, sizes[rows]):
                    if not np.allclose(first[:size], second[:size], rtol=1e-9, atol=0, equal_nan=True):
                        return False
        return True


def _near_start(plan: StartPlan, lanes: Lanes, box: Box, given: Array) -> np.ndarray:
    start = lanes.full(find_starts(plan, lanes, box, given, None))
    share = np.random.default_rng(0).uniform(0.01, 0.05, (len(start), 1))
    step = share * np.minimum(np.where(start == 0, 1.0, abs(start)), box.upper - box.lower)
    return np.where(start + step < box.upper, start + step, np.maximum(start - step, box.lower))


def _made_data(generator: Generator, problem: Uniform, x: np.ndarray) -> list[np.ndarray]:
    """Every array that the generator makes, (groups, rows, ...), always from the same random key."""
    sample = problem.sample.load(slice(None))
    recipe = generator.recipe(problem.objective, sample)

    def one(x: Any, arrays: Any, consts: Any) -> Any:
        return recipe(None, x, arrays, np.zeros(2), consts)

    made = run_once(jax.vmap(one, in_axes=(1, 0, None)), x, sample.data_arrays, recipe.program.consts)
    return split(made, [recipe.signature[position][0] for position in recipe.changed])
