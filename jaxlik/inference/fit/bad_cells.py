"""Which data sets have a bad cell that reaches a term which counts. Clean data costs next to nothing."""

from functools import partial
from typing import Any

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.linalg.arrays import Array
from jaxlik.parameters.space import split
from jaxlik.precision import is_traced
from jaxlik.tracing.screening import spoilt_terms


def is_spoilt(lanes: Lanes, x: Array) -> Array:
    """For each lane. `x` is any point at which the model can be run."""
    suspect = has_nan(lanes) | has_bad_index(lanes, x)
    return lanes.only(suspect, partial(spoilt, whole=True), (x,), lanes.full(False))


def has_bad_index(lanes: Lanes, x: Array) -> Array:
    """Harmless or not."""
    runner = lanes.runner
    program, check = runner.objective.program, runner.objective.index_check
    if check is None or check.passed:
        return np.zeros(1, bool)

    def run(consts: Any, x: Array, arrays: Any, *_: Any) -> Array:
        return check(consts, split(x, program.pieces), arrays[: len(program.array_vars)])

    # Data sets that share their codes need one look.
    some = slice(None if any(runner.sample.batched[position] for position in check.reads) else 1)
    found = runner.map(
        ("indices", program.checks_key), run, x[:, some], None, lanes.sets[some], unoptimised=True, light=True
    )
    check.passed = check.constant and not (is_traced(found) or found.any())
    return found


def has_nan(lanes: Lanes) -> Array:
    """In the arrays that the model reads, or closes over."""
    found: Array = np.array([bool(lanes.runner.objective.program.consts_with_nan)])
    for gaps in _gaps(lanes).values():
        found = found | gaps
    return found


def _gaps(lanes: Lanes) -> dict[int, Array]:
    """By position, the arrays that may hold NaN, and the lanes in which they do."""
    sample, found = lanes.runner.sample, {}
    for position in lanes.runner.objective.program.reads:
        if (gaps := sample.with_nan(position)) is not None:
            found[position] = gaps[lanes.sets] if sample.batched[position] else gaps
    return found


def spoilt(lanes: Lanes, x: Array, kinds: Array = None, whole: bool = False) -> Array:
    """The terms that count and that those `kinds` of bad cell reach, (..., lanes); or whether there are any."""
    objective = lanes.runner.objective
    program, gaps = objective.program, tuple(_gaps(lanes))

    def check(consts: Any, x: Array, arrays: Any, kinds: Array, _: Any) -> Array:
        mask = spoilt_terms(program, consts, split(x, program.pieces), arrays[: len(program.array_vars)], gaps, kinds)
        mask = mask & (arrays[-1] != 0) if objective.weighted else mask
        return mask.any() if whole else mask

    return lanes.runner.map(
        ("spoilt", program.checks_key, program.consts_with_nan, gaps, whole),
        check,
        x,
        kinds,
        lanes.sets,
        unoptimised=True,
    )
