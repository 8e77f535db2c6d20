"""Trace a user's function of parameters and data, and explain what stops it."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.read import Form, Unusable
from jaxlik.tracing.program import Program

_CURES = {
    jax.errors.TracerArrayConversionError: (
        "hands a traced value to NumPy or SciPy. Use `jax.numpy` and `jax.scipy` (`jnp.log`, not `np.log`), "
        "and wrap a NumPy array in `jnp.asarray` before indexing it with data."
    ),
    jax.errors.TracerBoolConversionError: (
        "uses a Python `if`, `while`, `and`, `or`, `min` or `max` on a parameter or on data. "
        "Use `jnp.where`, `jnp.minimum` or `lax.cond`, or state the range in `bounds`."
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "selects rows with a boolean mask. Use `jnp.where(mask, terms, 0)`, or pass the mask as `weights`."
    ),
    jax.errors.TracerIntegerConversionError: (
        "uses data as a Python integer. Take sizes from `.shape`, or close over the number."
    ),
    jax.errors.ConcretizationTypeError: (
        "needs a plain Python number, as `float(...)` and the `math` module do. Use `jax.numpy`."
    ),
}


def read_function(
    role: str,
    function: Callable[[list[Any], Any], Any],
    pieces: Sequence[tuple[int, ...]],
    form: Form,
    signature: Sequence[tuple[tuple[int, ...], Any]],
    order: int = 2,
) -> Program:
    """Trace `function(pieces, data)`, which the user knows as `role`. `order` is as in `Program`."""
    shapes = [jax.ShapeDtypeStruct(*entry) for entry in signature]

    def attempt(as_float: set[int]) -> Program:
        def call(pieces: list[Any], arrays: list[Any]) -> Any:
            arrays = [array.astype(float) if i in as_float else array for i, array in enumerate(arrays)]
            return _real(role, function(pieces, None if form.structure is None else form.build(arrays)))

        program = Program(call, pieces, shapes, order)
        program.shown = tuple(np.dtype(float) if i in as_float else shape.dtype for i, shape in enumerate(shapes))
        return program

    exact = [position for position, (_, dtype) in enumerate(signature) if dtype != np.float64]
    try:
        program = _fewest_floats(attempt, exact)
    except tuple(_CURES) as error:
        cure = next(text for kind, text in _CURES.items() if isinstance(error, kind))
        raise TypeError(f"{role} {cure}") from error
    except (TypeError, AttributeError, LookupError) as error:
        if complaint := Unusable.complaint_behind(error):
            raise TypeError(complaint) from error
        explained = str(error).startswith(role)
        if not explained and (form.structure is not None or "missing 1 required" in str(error)):
            error.add_note(_what_it_was_given(role, form))
        raise
    if order and (narrow := program.narrow_floats()):
        raise TypeError(
            f"{role} computes {min(narrow)} values from the parameters, which is too coarse for a fit. "
            "Remove the cast or the `dtype=` argument, so that they stay float64."
        )
    return program


def _what_it_was_given(role: str, form: Form) -> str:
    if form.structure is None:
        return f"No data was given, so {role} is called with the parameters alone."
    names = ", ".join(form.names[:20]) + (", ..." if len(form.names) > 20 else "")
    return (
        f"{role} is given the data as JAX arrays: {names or 'there are none'}. A table becomes a dict of columns "
        "(for a matrix, pass `table.to_numpy()`), and a size must come from `.shape` or from a closure."
    )


def _fewest_floats(attempt: Callable[[set[int]], Program], exact: list[int]) -> Program:
    """Integers and booleans keep their types, as in plain JAX, unless the function can only have meant floats.

    That is so if it fails on them, as `-flag` does; or if floats rid it of a hazard, as in `full_like(y, mu)`.
    """
    best, refusal = None, None
    as_float: set[int] = set()
    try:
        best = attempt(as_float)
    except Exception as error:
        refusal = error
    if best is not None and not (exact and best.integer_hazards()):
        return best
    # An index rules out floats for all. Then each array is tried alone, and those that only lend their type together.
    read = set(exact if best is None else best.reads).intersection(exact)
    for trial in set(exact), *({position} for position in sorted(read)), set(exact) - read:
        if trial <= as_float:
            continue
        with contextlib.suppress(Exception):
            program = attempt(as_float | trial)
            if best is None or program.integer_hazards() < best.integer_hazards():
                best, as_float = program, as_float | trial
            elif len(trial) == len(exact):
                break
    if best is None:
        raise refusal  # type: ignore[misc]
    for position in sorted(as_float):
        if len(as_float) > 1 and position in best.reads:
            with contextlib.suppress(Exception):
                program = attempt(as_float - {position})
                if program.integer_hazards() <= best.integer_hazards():
                    best, as_float = program, as_float - {position}
    return best


def _real(role: str, value: Any) -> Any:
    try:
        # A tuple is refused: `(value, extras)` would be added up.
        array = None if value is None or isinstance(value, tuple) else jnp.asarray(value)
    except (TypeError, ValueError):
        array = None
    if array is None or array.dtype.kind == "c":
        kind = type(value).__name__ if array is None else "complex numbers"
        raise TypeError(f"{role} must return a real number or an array of them, but returned {kind}.")
    return array if array.dtype == np.float64 else array.astype(float)
