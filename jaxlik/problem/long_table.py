"""Fit the groups of a long table: padded to a few lengths if that changes no result, and else size by size."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxlik.data.grouping import LongTable, for_each_term
from jaxlik.linalg.arrays import namespace
from jaxlik.linalg.selection import take
from jaxlik.precision import is_traced
from jaxlik.problem import padding, posing
from jaxlik.problem.group_starts import group_starts
from jaxlik.problem.ragged import Ragged
from jaxlik.problem.setups import Readable
from jaxlik.problem.solving import Solution, solve
from jaxlik.problem.start_plan import StartPlan, read_override, read_starts
from jaxlik.problem.starts import overlay, read_fixed

Classes = Sequence[tuple[int, np.ndarray]]  # lengths, and the groups of each

_MANY_SIZES = 32  # beyond which compiling each is slow enough to warn of


def solve_groups(model: Readable, table: LongTable, options: posing.Options, warn: Callable[[str], None]) -> Solution:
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
        given = overlay(setup.space, "`init`", override, group_starts(options.init, override, table), blank, None)
    if setup.init.reads_data:
        own = group_starts(model.init, setup.init, table)
        given = own if given is None else namespace(given, own).where(given == given, given, own)
    plan = StartPlan(setup.space, None if setup.init.reads_data else setup.init, None, scattered, options.solver)
    plan = plan._replace(weighted=table.weights is not None)

    def pose(classes: Classes, repeat_first: bool = False) -> Ragged:
        parts = []
        for length, groups in classes:
            sample, weights = table.stack(groups, length, repeat_first)
            try:
                own = model._setup(sample)
                sample = sample.with_weights(for_each_term(weights, own.program.shape), own.program.shape)
            except Exception as error:
                error.add_note(f"This is for groups of {length} rows, such as {table.grouping.name(groups[0])}.")
                raise
            parts.append((posing.pose(model, own, sample, take(fixed, groups), pinned, options), groups))
        return Ragged(parts, table.grouping, fixed, table.weights is not None)

    if padded is not exact and not is_traced(fixed, given, listed):
        problem = pose(padded)
        check = padding.Check(problem, pose)
        if check.passes_near_start(plan, given):
            found = solve(problem, plan, given, listed)
            if check.passes_at(found.estimate):
                return found
    if len(exact) > _MANY_SIZES:
        warn(
            "Padding would change this model's results, because it mixes rows or returns a total. So each of the "
            f"{len(exact):,} sizes of group is compiled separately. For speed, return one term for each row, computed "
            "from that row and earlier ones; put group means and the like in columns of the table."
        )
    return solve(pose(exact), plan, given, listed)
