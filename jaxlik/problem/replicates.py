"""Simulate data sets at an estimate, and fit them."""

import math
from dataclasses import replace

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.engine.runner import Runner
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.maximum import find_maximum
from jaxlik.inference.methods.draws import Draws, generate
from jaxlik.linalg.selection import take
from jaxlik.problem import angles, sizes
from jaxlik.problem.elements import canonical
from jaxlik.problem.problem import Problem
from jaxlik.problem.solving import Solution


def solve_replicates(source: Problem, estimate: Estimate, draws: Draws) -> Solution:
    sizes.require_draws(draws.number, _numbers_per_replicate(source, estimate, draws), source.count)
    owners = np.repeat(np.arange(source.count or 1), draws.number)
    x, start = (np.where(estimate.usable, point, np.nan)[:, owners] for point in (estimate.x, estimate.point))
    whole = source if source.count is None else source.select(owners)
    parts = []
    for part, rows in whole.parts:
        # Every replicate has a key of its own, so those of different data sets are independent.
        draw, sample = np.arange(len(owners))[rows], part._load(slice(None))
        lanes = Lanes(Runner(part.objective, sample), np.arange(len(draw)) * (sample.count is not None))
        objective, sample = generate(lanes, draws.generator, take(x, draw), draws.seed, draw)
        parts.append(replace(part, objective=objective, sample=sample, checksums=None))
    problem = whole.with_parts(parts)
    found = problem.map(find_maximum, start, label="Fitting")
    found = canonical(problem.space, angles.from_both_sides(problem, found))
    # Angles stay beside the estimate, or their spread would be that of the seam.
    x = angles.nearest_turn(problem.space.circular, found.x, x)
    found = found._replace(x=x, point=angles.nearest_turn(problem.space.circular, found.point, x))
    return Solution(problem, found, start)


def _numbers_per_replicate(problem: Problem, fit: Estimate, draws: Draws) -> int:
    """Its estimate and its own data, on average over the data sets."""
    numbers = 0
    for part, _ in problem.parts:
        sample = part._load(slice(1))
        changed = draws.generator.recipe(part.objective, sample).changed
        own = (shape for at, (shape, _) in enumerate(sample.signature) if sample.batched[at] or at in changed)
        numbers += sum(map(math.prod, own)) * (part.count or 1)
    estimate = sum(math.prod(array.shape[:-1]) for array in jax.tree.leaves(fit))
    return estimate + numbers // (problem.count or 1)
