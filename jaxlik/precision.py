"""float64 for the length of a call, with no global setting changed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import jax
import numpy as np

_caller = threading.local()


@contextmanager
def float64() -> Iterator[None]:
    """Also silences NumPy: searches meet infinities and NaNs on purpose. Both settings are per thread."""
    before = getattr(_caller, "x64", None)
    _caller.x64 = jax.config.jax_enable_x64 if before is None else before
    try:
        with jax.enable_x64(True), np.errstate(all="ignore"), _without_mesh():
            yield
    finally:
        _caller.x64 = before


def _without_mesh() -> Any:
    """Under `jax.set_mesh` every operation of the model would have to say how its result is sharded."""
    if not jax.sharding.get_abstract_mesh().empty:
        try:
            return jax.set_mesh(None)
        except ValueError:  # inside a user's `jit`, whose mesh stands
            pass
    return nullcontext()


def caller_has_float64() -> bool:
    """Whether x64 was on before the outermost `float64()` block of this thread."""
    return bool(_caller.x64)


def is_traced(*trees: Any) -> bool:
    """Whether any leaf belongs to a user's `jit`, `vmap` or `grad`."""
    kinds = set(map(type, jax.tree_util.tree_leaves(trees))) - {np.ndarray}
    return bool(kinds) and any(issubclass(kind, jax.core.Tracer) for kind in kinds)


def require_float64(*trees: Any) -> None:
    if not caller_has_float64() and is_traced(trees):
        raise TypeError(
            "Inside jit, vmap or grad, jaxlik needs JAX's x64 mode (float64). Call the outer function inside "
            "`with jax.enable_x64(True):`, or set `jax.config.update('jax_enable_x64', True)`."
        )


def without_gradients(tree: Any) -> Any:
    """Under a plain `grad` this leaves NumPy arrays, so the search can run outside the trace."""
    if not is_traced(tree):
        return tree
    require_float64(tree)

    def stop(leaf: Any) -> Any:
        leaf = jax.lax.stop_gradient(leaf) if isinstance(leaf, jax.core.Tracer) else leaf
        return np.asarray(leaf) if isinstance(leaf, jax.Array) and not is_traced(leaf) else leaf

    return jax.tree.map(stop, tree)
