"""Read and replay jaxprs."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn, Literal, Var
from jax.interpreters.partial_eval import dce_jaxpr

Apply = Callable[[JaxprEqn, list[Any]], Sequence[Any]]

CUSTOM = frozenset({"custom_jvp_call", "custom_vjp_call"})
CALLS = CUSTOM | {"jit", "remat2", "closed_call"}  # each passes its inputs straight to one inner jaxpr
_ELEMENTWISE = """
    abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e bitcast_convert_type cbrt ceil
    clamp convert_element_type copy cos cosh digamma div eq erf erf_inv erfc exp exp2 expm1 floor ge gt igamma igammac
    integer_pow is_finite le lgamma log log1p logistic lt max min mul ne neg not one_minus_square or polygamma pow
    regularized_incomplete_beta rem round rsqrt select_n shift_left shift_right_arithmetic shift_right_logical sign sin
    sinh sqrt square stop_gradient sub tan tanh xor zeta
"""
_ALONG_AXES = """
    argmax argmin broadcast_in_dim concatenate dot_general reduce_and reduce_max reduce_min reduce_or reduce_prod
    reduce_sum slice split squeeze stack transpose unstack
"""
ELEMENTWISE, ALONG_AXES = frozenset(_ELEMENTWISE.split()), frozenset(_ALONG_AXES.split())
# These only rearrange the entries of their operands.
MOVES = frozenset(
    {"broadcast_in_dim", "concatenate", "pad", "reshape", "rev", "slice", "split", "squeeze", "stack", "transpose"}
    | {"tile", "unstack"}
)
# JAX's names for the `jit`s of functions that are recognised.
SEARCHSORTED, ONE_HOT, WHERE = "searchsorted", "_one_hot", "_where"


def bind(eqn: JaxprEqn, inputs: list[Any], params: Mapping[str, Any] | None = None) -> Sequence[Any]:
    """Run one equation."""
    primitive: Any = eqn.primitive
    with eqn.ctx.manager:
        out = primitive.bind(*inputs, **primitive.get_bind_params(eqn.params if params is None else params))
    return out if primitive.multiple_results else [out]


def replay(
    closed: Any,
    consts: Sequence[Any],
    args: Sequence[Any],
    *,
    apply: Apply = bind,
    known: Mapping[Var, Any] | None = None,
    wanted: Sequence[Any] | None = None,
) -> list[Any]:
    """Evaluate what `wanted` (by default the outputs) needs, taking the `known` values as given."""
    jaxpr = getattr(closed, "jaxpr", closed)
    wanted = jaxpr.outvars if wanted is None else wanted
    values = dict(zip(jaxpr.constvars, consts)) | dict(zip(jaxpr.invars, args)) | dict(known or {})

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for eqn in needed(jaxpr.eqns, wanted, known or {}):
        values.update(zip(eqn.outvars, apply(eqn, [read(atom) for atom in eqn.invars])))
    return [read(atom) for atom in wanted]


def opened(function: Callable[[], Any], apply: Apply = bind) -> tuple[Callable[[list[Any]], Any], list[Any], Any]:
    """Traced once: as a function of the arrays that it closes over, those arrays, and the shapes of its result."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()

    def run(consts: list[Any]) -> Any:
        return jax.tree.unflatten(jax.tree.structure(shapes), replay(closed, consts, [], apply=apply))

    return run, list(closed.consts), shapes


def needed(eqns: Sequence[JaxprEqn], wanted: Sequence[Any], known: Mapping[Var, Any]) -> list[JaxprEqn]:
    live, kept = set(variables(wanted)), []
    for eqn in reversed(eqns):
        if eqn.effects or any(var in live and var not in known for var in eqn.outvars):
            kept.append(eqn)
            live.update(variables(eqn.invars))
    return kept[::-1]


def pruned(closed: Any) -> tuple[Any, list[int]]:
    """The jaxpr without all that its output does not need, inside loops too; and the positions of the inputs left."""
    jaxpr, used = dce_jaxpr(closed.jaxpr, [True])
    return jaxpr, [position for position, is_used in enumerate(used) if is_used]


def variables(atoms: Iterable[Any]) -> Iterator[Var]:
    return (atom for atom in atoms if not isinstance(atom, Literal))


def dependents(eqns: Sequence[JaxprEqn], sources: Iterable[Var]) -> set[Var]:
    """The sources, and every variable computed from one of them."""
    found = set(sources)
    for eqn in eqns:
        if not found.isdisjoint(variables(eqn.invars)):
            found.update(eqn.outvars)
    return found


def among(atoms: Iterable[Any], found: set[Var]) -> list[bool]:
    return [not isinstance(atom, Literal) and atom in found for atom in atoms]


def inner_jaxprs(eqn: JaxprEqn) -> Iterator[Any]:
    for value in eqn.params.values():
        for entry in value if isinstance(value, tuple) else (value,):
            if hasattr(entry, "eqns"):
                yield entry


def all_equations(eqns: Iterable[JaxprEqn]) -> Iterator[JaxprEqn]:
    """Including those in loops, branches and calls."""
    for eqn in eqns:
        yield eqn
        for inner in inner_jaxprs(eqn):
            yield from all_equations(inner.eqns)


def inner_consts(eqns: Iterable[JaxprEqn]) -> Iterator[Any]:
    """The arrays that loops, branches and calls close over."""
    for eqn in all_equations(eqns):
        for inner in inner_jaxprs(eqn):
            yield from getattr(inner, "consts", ())


def shape(atom: Any) -> tuple[int, ...]:
    return getattr(atom.aval, "shape", ())


def size(atom: Any) -> int:
    return math.prod(shape(atom))


def dtype(atom: Any) -> Any:
    return getattr(atom.aval, "dtype", jax.dtypes.float0)


def is_float(atom: Any) -> bool:
    return jnp.issubdtype(dtype(atom), jnp.floating)


def is_integer(atom: Any) -> bool:
    return jnp.issubdtype(dtype(atom), jnp.integer)


def is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)


def is_integer_power(eqn: JaxprEqn) -> bool:
    """A step of one, which JAX gets wrong for a negative or large exponent. `>>` shifts signed integers otherwise."""
    return eqn.primitive.name == "shift_right_logical" and dtype(eqn.outvars[0]) == jnp.int64


def work(eqns: Iterable[JaxprEqn]) -> float:
    """A rough count of operations; about a nanosecond each."""
    total = 0.0
    for eqn in eqns:
        name, touched = eqn.primitive.name, max(map(size, [*eqn.invars, *eqn.outvars]), default=1)
        repeats = eqn.params["length"] if name == "scan" else 50 if name == "while" else 1
        inner = sum(work(jaxpr.eqns) for jaxpr in inner_jaxprs(eqn))
        total += repeats * inner if inner else touched
    return total
