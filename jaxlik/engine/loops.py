"""A search and its model in one `lax.while_loop`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxlik.engine.evaluate import Inputs, by_chunk, cost_derivatives, target_derivatives, unpack_derivatives
from jaxlik.engine.packing import Packed, Packing, pack
from jaxlik.linalg.arrays import choose
from jaxlik.objective.likelihood import Objective
from jaxlik.objective.targets import Functions
from jaxlik.searches.protocol import Derivatives, Search


def advance(
    search: Search, functions: Functions | None, inputs: Inputs, task: Any, state: Any, found: Derivatives
) -> Any:
    t, a, A = target_derivatives(functions, inputs.target_consts, state.trial, task.index, search.order)
    return search.step(task, state, found._replace(t=t, a=a, A=A))


def lockstep(
    search: Search, objective: Objective, functions: Functions | None, task: Any, inputs: Inputs, active: Any = None
) -> Any:
    """All lanes together, until the last is done."""

    def running(state: Any) -> Any:
        return ~state.done if active is None else active & ~state.done

    def body(state: Any) -> Any:
        found = cost_derivatives(objective, inputs, state.trial, search.order)
        new = advance(search, functions, inputs, task, state, found)
        return new if state.done.size == 1 else choose(running(state), new, state)

    return search.report(task, lax.while_loop(lambda state: running(state).any(), body, search.start(task)))


def queue(
    search: Search,
    objective: Objective,
    functions: Functions | None,
    shape: tuple[int, int],
    packing: Packing,
    tasks: Any,
    sets: Any,
    count: Any,
    inputs: Inputs,
) -> Packed:
    """The first `count` of the packed `tasks`; returns a column of results for each.

    A slot takes the next task the moment that its own is done, so a slow lane delays no other. The
    search steps all slots at once, while the model takes them a chunk at a time to stay in the cache:
    `shape` is (chunks, lanes in a chunk). `sets` says which row of the batched data each task reads.
    """
    (chunks, width), size = shape, objective.size
    tasks, capacity = tasks.T, tasks.shape[1]
    invariants = objective.invariants([array is not None for array in inputs.batched])
    known = []
    if invariants:
        known = jax.vmap(lambda own: objective.precompute(inputs.consts, inputs.arrays(own), invariants))(
            list(inputs.batched)
        )

    def evaluate(x: Any, slots: Any) -> Derivatives:
        rows = sets.at[slots].get(mode="clip")
        own, values = jax.tree.map(lambda a: a.at[rows].get(mode="clip"), (inputs.batched, known))
        working = (slots < count).reshape(shape).any(axis=1)  # as the queue drains, some chunks have no lane left
        found = by_chunk(objective, inputs._replace(batched=own), x, search.order, working, values)
        return unpack_derivatives(found, size, search.order)

    # Tasks and results cross the loop flat. Otherwise XLA would fuse the gather into everything that
    # reads a task, and give the whole state the gather's layout, which has no SIMD across lanes.
    def load(slots: Any) -> Any:
        return tasks.at[slots].get(mode="clip").T.ravel()

    def unpack(flat: Any) -> Any:
        return packing.unpack(flat.reshape(-1, chunks * width))

    def write(results: Any, slots: Any, flat: Any) -> Any:
        return results.at[slots].set(flat.reshape(-1, chunks * width).T, mode="drop")

    def body(carry: Any) -> Any:
        slots, loaded, state, (before, reported), results = carry
        task, results = unpack(loaded), write(results, before, reported)
        state = choose(slots != before, search.start(task), state)
        state = advance(search, functions, inputs, task, state, evaluate(state.trial, slots))
        free = state.done | (slots >= count)
        after = jnp.where(free, slots.max() + jnp.cumsum(free), slots)
        return after, load(after), state, (slots, pack(search.report(task, state)).ravel()), results

    slots = jnp.arange(chunks * width)
    task = unpack(load(slots))
    state = search.start(task)
    reported = Packing.of(search.report(task, state))
    rows = reported.rows
    carry = slots, load(slots), state, (slots + capacity, jnp.zeros(rows * slots.size)), jnp.zeros((capacity, rows))
    *_, last, results = lax.while_loop(lambda carry: carry[0].min() < count, body, carry)
    return Packed(write(results, *last).T, reported)
