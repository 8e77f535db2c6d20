"""Simulated data sets as lanes.

Draw d has the same key for every data set and at every parameter value. So no answer depends on how
the work is chunked, and a simulated p-value changes little between neighbouring nulls.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxlik.data.sample import Sample
from jaxlik.engine.lanes import Lanes
from jaxlik.engine.policy import numbers_per_search
from jaxlik.engine.runner import Runner
from jaxlik.inference.fit.bad_cells import has_bad_index, is_spoilt
from jaxlik.linalg.arrays import Array
from jaxlik.objective.generating import Generator
from jaxlik.objective.likelihood import Objective


class Draws(NamedTuple):
    generator: Generator
    number: int
    seed: int


def generate(lanes: Lanes, generator: Generator, x: Array, seed: int = 0, draw: Array = 0) -> tuple[Objective, Sample]:
    """A batch with a data set for each lane, made at its parameters `x`; and the likelihood that reads it."""
    runner = lanes.runner
    recipe = generator.recipe(runner.objective, runner.sample)
    words = np.stack(np.broadcast_arrays(seed, lanes.full(draw))).astype(float)
    made = runner.map(("generate", recipe.program.key), recipe, x, words, lanes.sets, recipe.program.consts)
    objective, sample = recipe.objective, recipe.sample(runner.sample, lanes.sets, made.T)
    if objective.index_check and not set(recipe.changed).isdisjoint(objective.index_check.reads):
        toys, x = lanes_over(lanes, objective, sample), lanes.full(x)
        if toys.only(has_bad_index(toys, x) & np.isfinite(x).all(axis=0), is_spoilt, (x,), np.zeros(1, bool)).any():
            raise ValueError(
                f"{generator.role} made a code that is negative or out of range for `logpdf`. Codes count from 0."
            )
    return objective, sample


def lanes_over(like: Lanes, objective: Objective, sample: Sample) -> Lanes:
    """Lanes over other data, with the same targets."""
    return Lanes.of(Runner(objective, sample, like.runner.functions, cancelled=like.runner.cancelled))


def simulated(lanes: Lanes, draws: Draws, x: Array) -> Iterator[tuple[Lanes, np.ndarray, np.ndarray]]:
    """Every draw of every lane, a block at a time: lanes over the block, and the lane and draw that each is for."""
    runner, x, size = lanes.runner, lanes.full(x), len(x)
    sample, rules = runner.sample, runner.policy
    changed = draws.generator.recipe(runner.objective, sample).changed
    row = sum(math.prod(shape) for i, (shape, _) in enumerate(sample.signature) if sample.batched[i] or i in changed)
    block = max(1, min(rules.max_block, rules.block_numbers // (row + numbers_per_search(size))))
    total = len(lanes) * draws.number
    for start in range(0, total, block):
        owner, draw = np.divmod(np.arange(start, min(start + block, total)), draws.number)
        make = partial(generate, Lanes(runner, lanes.sets[owner]), draws.generator, x[:, owner], draws.seed, draw)
        # Each reading of some statistics needs the same draws again.
        made = runner.recall("draws", (lanes.sets, x, np.array([start, draws.number, draws.seed])), make)
        yield lanes_over(lanes, *made), owner, draw


def add_by_lane(sums: np.ndarray, owner: np.ndarray, values: np.ndarray) -> None:
    """Add a block's `values` (..., draws) to the `sums` (..., lanes) of the lanes that own them."""
    owners, firsts = np.unique(owner, return_index=True)
    sums[..., owners] += np.add.reduceat(values, firsts, axis=-1)
