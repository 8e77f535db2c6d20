"""Keep the work of a job small inside a user's trace, where lanes cannot be packed away.

Careful paths sit behind branches that stay branches under `vmap`, and `vmap` takes a job a few data sets at a
time. So only the neighbours of a data set in trouble wait for it.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxlik.engine import policy
from jaxlik.linalg.arrays import Array, anywhere
from jaxlik.tracing import jaxprs


def if_needed(mask: Array, function: Callable[[], Any]) -> Any:
    """`function()`, or zeros if `mask` holds in no lane."""
    run, consts, shapes = jaxprs.opened(function)
    return lax.cond(anywhere(mask), run, lambda _: jax.tree.map(jnp.zeros_like, shapes), consts)


def in_chunks(function: Callable[[], Any]) -> Any:
    """`function()`, with no gradient. If what it closes over is mapped by `vmap`, it runs in a loop over chunks."""
    run, consts, _ = jaxprs.opened(function)
    largest = policy.current().traced_chunk if jax.device_count() == 1 else None  # a loop would undo a sharding
    whole = jax.custom_batching.custom_vmap(run)

    @whole.def_vmap
    def mapped(count: int, in_batched: list[list[bool]], consts: list[Any]) -> tuple[Any, Any]:
        (batched,) = in_batched
        each = jax.vmap(run, in_axes=([0 if own else None for own in batched],))
        if largest is None or not isinstance(count, int) or count <= largest:  # symbolic under `jax.export`
            results = each(consts)
        else:
            # The last chunk repeats a data set, since a shorter one would be compiled separately.
            chunks = -(-count // largest)
            rows = jnp.minimum(jnp.arange(chunks * -(-count // chunks)), count - 1).reshape(chunks, -1)
            results = lax.map(lambda at: each([a[at] if own else a for a, own in zip(consts, batched)]), rows)
            results = jax.tree.map(lambda a: a.reshape(rows.size, *a.shape[2:])[:count], results)
        return results, jax.tree.map(lambda _: True, results)

    return whole(lax.stop_gradient(consts))
