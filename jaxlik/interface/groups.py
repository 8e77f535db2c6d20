"""`Model.fit_groups`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.grouping import LongTable, for_each_term
from jaxlik.data.sample import Sample
from jaxlik.engine.packing import take
from jaxlik.engine.placement import run_once
from jaxlik.interface import fitting, messages
from jaxlik.interface.fit import Fit
from jaxlik.interface.fitting import Options
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.parameters.layout import take_apart
from jaxlik.precision import is_traced
from jaxlik.problem import padding
from jaxlik.problem.grouped import Grouped
from jaxlik.problem.plan import Plan, read_override, read_starts
from jaxlik.problem.problem import Problem
from jaxlik.problem.starts import Init, overlay, read_fixed
from jaxlik.tracing import uncompiled
from jaxlik.tracing.reading import read_function

if TYPE_CHECKING:
    from jaxlik.interface.model import Model

Classes = Sequence[tuple[int, np.ndarray]]  # lengths, and the groups of each

_MANY_SIZES = 32
_WORTH_COMPILING = 2000  # groups of one size, whose starts take as long in NumPy as one compilation


def fit_groups(model: "Model", data: Any, by: Any, options: Options) -> Fit:
    table = LongTable.of(data, by, options.weights)
    padded, exact = table.by_padded_length(), table.by_size()
    size, groups = exact[-1]
    example = table.stack(groups[:1], padded[0][0] if len(exact) > len(padded) else size)[0]
    if len(exact) == len(padded) or not padding.is_possible(model, example):
        padded, example = exact, table.stack(groups[:1], size)[0]

    setup, count = model._setup(example), len(table.grouping.sizes)
    fixed, pinned = read_fixed(setup.space, options.fixed, count)
    override, given = read_override(setup.space, options.init, example, count)
    scattered, listed = read_starts(setup.space, options.starts, example)
    if override is not None:
        blank = np.full((setup.space.leaf_of_element.size, 1), np.nan)
        given = overlay(setup.space, "`init`", override, _starts(options.init, override, table), blank, None)
    if setup.init.reads_data:
        own = _starts(model.init, setup.init, table)
        given = own if given is None else namespace(given, own).where(given == given, given, own)
    plan = Plan(setup.space, None if setup.init.reads_data else setup.init, None, scattered, options.solver)
    plan, dtypes = plan._replace(weighted=table.weights is not None), tuple(array.dtype for array in table.arrays)

    def pose(classes: Classes, repeat_first: bool = False) -> Grouped:
        parts = []
        for length, groups in classes:
            sample, weights = table.stack(groups, length, repeat_first)
            try:
                own = model._setup(sample)
                sample = sample.with_weights(for_each_term(weights, own.program.shape), own.program.shape)
            except Exception as error:
                error.add_note(f"This is for groups of {length} rows, such as {table.grouping.name(groups[0])}.")
                raise
            parts.append((fitting.pose(model, own, sample, take(fixed, groups), pinned, options), groups))
        return Grouped(parts, table.grouping, fixed, table.weights is not None)

    if padded is not exact and not is_traced(fixed, given, listed):
        problem = pose(padded)
        check = padding.Check(problem, pose)
        if check.passes_near_start(plan, given):
            fit = fitting.maximise(cast(Problem, problem), plan, given, listed)
            if check.passes_at(fit._estimate):
                return fitting.announced(fit, dtypes)
    if len(exact) > _MANY_SIZES:
        messages.warn(
            "Padding would change this model's results, because it mixes rows or returns a total. So each of the "
            f"{len(exact):,} sizes of group is compiled separately. For speed, return one term for each row, computed "
            "from that row and earlier ones; put group means and the like in columns of the table."
        )
    return fitting.announced(fitting.maximise(cast(Problem, pose(exact)), plan, given, listed), dtypes)


def _starts(function: Callable[[Any], Any], init: Init, table: LongTable) -> Array:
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
        if (
            count < _WORTH_COMPILING / 10
            and not is_traced(program.consts)
            and uncompiled.needs_no_compiling(program, size)
        ):
            return np.stack([uncompiled.evaluate(program, arrays) for arrays in zip(*sample.arrays)])
        each = jax.vmap(lambda consts, arrays: program(consts, [], arrays), in_axes=(None, 0))
        return run_once(each, program.consts, sample.arrays)

    classes, parts = table.by_size(), []
    uses_jax = _uses_jax(function, table.stack(classes[-1][1][:1], classes[-1][0])[0].first())
    for size, groups in classes:
        sample = table.stack(groups, size)[0]
        first, second = (traced, in_numpy) if uses_jax or len(groups) > _WORTH_COMPILING else (in_numpy, traced)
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
