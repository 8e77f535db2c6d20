"""The starts that an `init` function gives the groups of a long table."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.grouping import LongTable
from jaxlik.data.sample import Sample
from jaxlik.engine.placement import run_once
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.parameters.layout import take_apart
from jaxlik.precision import is_traced
from jaxlik.problem.starts import Init
from jaxlik.tracing import uncompiled
from jaxlik.tracing.reading import read_function

# Groups of one size whose starts take as long as one compilation: by calling the function, and by replaying its trace.
_MOST_CALLED, _MOST_REPLAYED = 2000, 200


def group_starts(function: Callable[[Any], Any], init: Init, table: LongTable) -> Array:
    """`function` of each group's own rows, (elements, groups). Padding would shift a mean, or a sum."""

    def flat(data: Any) -> Array:
        leaves = take_apart(function(data))[1]
        if [leaf.shape for leaf in leaves] != init.shapes:
            raise _ShapesDiffer(
                "`init` gives parameters whose shapes differ between groups, but a batch has one shape."
            )
        return (jnp if is_traced(leaves) else np).concatenate([leaf.ravel().astype(float) for leaf in leaves])

    def in_numpy(sample: Sample) -> Array:
        return np.stack([flat(sample.form.build(list(arrays))) for arrays in zip(*sample.arrays)])

    def traced(sample: Sample) -> Array:
        count, size = sample.arrays[0].shape[:2]
        program = read_function("`init`", lambda _, data: flat(data), (), sample.form, sample.signature)
        if count < _MOST_REPLAYED and not is_traced(program.consts) and uncompiled.needs_no_compiling(program, size):
            return np.stack([uncompiled.evaluate(program, arrays) for arrays in zip(*sample.arrays)])
        each = jax.vmap(lambda consts, arrays: program(consts, [], arrays), in_axes=(None, 0))
        return run_once(each, program.consts, sample.arrays)

    classes, parts = table.by_size(), []
    uses_jax = _uses_jax(function, table.stack(classes[-1][1][:1], classes[-1][0])[0].first())
    for size, groups in classes:
        sample = table.stack(groups, size)[0]
        first, second = (traced, in_numpy) if uses_jax or len(groups) > _MOST_CALLED else (in_numpy, traced)
        try:
            parts.append(first(sample))
        except _ShapesDiffer:
            raise
        except Exception:  # written for only one of NumPy and JAX; a real fault is raised again
            parts.append(second(sample))
    order = np.argsort(np.concatenate([groups for _, groups in classes]))
    return namespace(*parts).concatenate(parts)[order].T


class _ShapesDiffer(ValueError):
    pass


def _uses_jax(function: Callable[[Any], Any], sample: Sample) -> bool:
    """If so, calling it would compile each of its operations for each size."""
    try:
        return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(function(sample.data)))
    except Exception:
        return True
