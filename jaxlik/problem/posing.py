"""From a model, data and the options of a call to a problem and its starts."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxlik.data.sample import Sample
from jaxlik.linalg.arrays import Array
from jaxlik.precision import without_gradients
from jaxlik.problem.setups import Readable, Setup
from jaxlik.problem.solving import Solution, solve
from jaxlik.problem.start_plan import StartPlan, read_override, read_starts, start_elements
from jaxlik.problem.starts import read_fixed
from jaxlik.problem.uniform import Uniform


class Options(NamedTuple):
    init: Any = None
    fixed: Mapping[str, Any] | None = None
    weights: Any = None
    solver: Any = None
    starts: Any = None
    repeated: bool = False  # whether many small fits are to come
    progress: bool | None = None
    executor: Executor | None = None


def solve_sample(model: Readable, sample: Sample, options: Options) -> Solution:
    setup = model._setup(sample)
    fixed, pinned = read_fixed(setup.space, options.fixed, sample.count)
    problem = pose(model, setup, sample.with_weights(options.weights, setup.program.shape), fixed, pinned, options)
    override, given = read_override(setup.space, options.init, sample, sample.count)
    scattered, listed = read_starts(setup.space, options.starts, sample)
    plan = StartPlan(
        setup.space, setup.init, override, scattered, options.solver, options.repeated, problem.sample.weighted
    )
    if plan.needs_numpy and problem.is_live(given, listed, setup.init.traced_values):
        # A traced job would show `init` nothing but tracers.
        plain = replace(sample, arrays=without_gradients(sample.arrays)).load(slice(None))
        plan, given = plan._replace(init=None, override=None), start_elements(plan, plain, given)
    return solve(problem, plan, given, listed)


def pose(model: Readable, setup: Setup, sample: Sample, fixed: Array, pinned: np.ndarray, options: Options) -> Uniform:
    if not (options.executor is None or isinstance(options.executor, Executor)):
        raise TypeError(
            f"`executor` must be a `concurrent.futures.Executor`, not {type(options.executor).__name__}. "
            "With Dask, pass `client.get_executor()`."
        )
    known = model, setup.space, setup.objectives[sample.weighted], sample, fixed, pinned
    return Uniform(*known, options.progress, None, options.executor, setup.counted, setup.generators)
