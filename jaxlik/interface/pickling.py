"""Pickle fits. Unpickling traces the model again, and checks that it is the same model."""

import copyreg
import dataclasses
from typing import Any

import numpy as np

from jaxlik.interface.fit import Fit
from jaxlik.objective.portable import Retraced
from jaxlik.precision import float64
from jaxlik.problem.uniform import Uniform


def _reduce_fit(fit: Fit) -> tuple[Any, ...]:
    return _restore_fit, (_fields(fit),)


def _restore_fit(fields: dict[str, Any]) -> Fit:
    fit = Fit(**fields)
    for part, _ in fit._problem.parts:
        if isinstance(part.objective.program, Retraced):
            part.objective.program.trace()
    return fit


def _reduce_problem(problem: Uniform) -> tuple[Any, ...]:
    """A selection takes only its own data sets along, and executors and devices stay behind."""
    with float64():
        sample = problem.sample if problem.sample.rows is None else problem._load(slice(None))
    if sample.sharded:
        sample = dataclasses.replace(sample, arrays=tuple(map(np.asarray, sample.arrays)))
    return object.__new__, (Uniform,), _fields(problem) | {"sample": sample, "executor": None}


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


copyreg.pickle(Fit, _reduce_fit)
copyreg.pickle(Uniform, _reduce_problem)
