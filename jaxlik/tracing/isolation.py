"""Trace a user's function so that the trace and the user's own arrays and traces cannot affect each other.

JAX remembers the dtype that it gave a NumPy array for as long as any trace holds that array. So a
float32 trace of the user's can spoil ours, and ours can spoil theirs. The cure for both is to work on
copies, and to clear JAX's caches when they are seen to hold on to an original.
"""

import gc
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxlik.precision import caller_has_float64
from jaxlik.tracing import jaxprs
from jaxlik.tracing.arithmetic import without_accidents

_RULE_DEPTH = 3  # orders of a custom derivative that are traced at once

# A new value makes JAX retrace the user's own `jit` functions and `scan` bodies, and so reread their globals.
_freshness = jax.make_user_context()
_lock, _thread = threading.RLock(), threading.local()


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """For all that may run a user's function, a derivative rule included: it may keep state, as NumPyro does."""
    with _lock:
        before, _thread.tracing = is_tracing(), True
        try:
            yield
        finally:
            _thread.tracing = before


def is_tracing() -> bool:
    """Whether this thread is inside `one_at_a_time`, so that it must not wait for others."""
    return getattr(_thread, "tracing", False)


@contextmanager
def afresh() -> Iterator[None]:
    with one_at_a_time(), _freshness(object()):
        yield


@one_at_a_time()
def trace(function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """A jaxpr of the function, with its `jit`s opened up."""
    narrowed: list[weakref.ref] | None
    try:
        flat, held = _attempt(function, inputs)
        narrowed = [weakref.ref(a) for a in held.originals() if a.itemsize == 4 and not _is_shared(a)] or None
    except (TypeError, ValueError) as error:
        if not ("float32" in str(error) or "int32" in str(error)):
            raise
        narrowed = []
    if narrowed is not None:
        flat = None
        jax.clear_caches()
        gc.collect()
        if any(array is not None and array.dtype.kind == "f" for array in (ref() for ref in narrowed)):
            raise TypeError(
                "The function closes over a NumPy array that a float32 jaxpr of yours still holds, so JAX would "
                "cut it to float32 here too. Close over `array.copy()`, or pass the array as data."
            )
        flat, held = _attempt(function, inputs)
    if not caller_has_float64() and any(a.itemsize >= 8 and _is_shared(a) for a in held.originals()):
        jax.clear_caches()
    return flat


def _owners(view: np.ndarray) -> int:
    return sys.getrefcount(view.base)


_ONE_OWNER = _owners(np.empty(1)[:])


def _is_shared(value: Any) -> bool:
    """JAX holds a NumPy array as a view. Whether that is of an array that lives on, rather than of a temporary."""
    return isinstance(value, np.ndarray) and value.base is not None and _owners(value) > _ONE_OWNER


class _Copier:
    """Copies each NumPy array once, and watches the originals."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[weakref.ref, np.ndarray]] = {}

    def __call__(self, const: Any) -> Any:
        if not isinstance(const, np.ndarray):
            return const
        known = self._copies.get(id(const))
        if known is None or known[0]() is not const:
            known = self._copies[id(const)] = weakref.ref(const), np.array(const)
        return known[1]

    def originals(self) -> list[np.ndarray]:
        """Those that some trace still holds."""
        return [array for array in (ref() for ref, _ in self._copies.values()) if array is not None]


def _attempt(function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[Any, _Copier]:
    own = _Copier()
    with afresh():
        first = jax.make_jaxpr(lambda *args: function(*args))(*inputs)
        return without_accidents(jax.make_jaxpr(lambda *args: _inline(first, args, own, _RULE_DEPTH))(*inputs)), own


def _inline(closed: Any, args: Sequence[Any], own: _Copier, depth: int) -> list[Any]:
    """Run a jaxpr on copies of its arrays, with its `jit`s opened up."""
    arrays = {var for var, const in zip(closed.jaxpr.constvars, closed.consts) if isinstance(const, np.ndarray)}

    def apply(eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        name = eqn.primitive.name
        inputs = [own(value) if _is_shared_scalar(atom) else value for atom, value in zip(eqn.invars, inputs)]
        if name == "jit" and eqn.params["name"] not in (jaxprs.SEARCHSORTED, jaxprs.ONE_HOT):
            return _inline(eqn.params["jaxpr"], inputs, own, depth)
        if name in jaxprs.CUSTOM and depth and not eqn.params["symbolic_zeros"]:
            closure = jaxprs.variables(eqn.invars[: eqn.params["num_consts"]])
            if not arrays.isdisjoint(closure) and all(map(jaxprs.is_float, eqn.outvars)):
                return _with_rule_read(eqn, own, depth - 1)(*inputs)
        return jaxprs.bind(eqn, inputs, _owned_params(eqn, own))

    return jaxprs.replay(closed, list(map(own, closed.consts)), args, apply=apply)


def _with_rule_read(eqn: JaxprEqn, own: _Copier, depth: int) -> Callable[..., Any]:
    """JAX runs the rule of a custom derivative only when it is needed, which is too late to copy its arrays."""
    count, inputs = len(eqn.invars), _shapes(eqn.invars)
    moving = [i for i in range(eqn.params["num_consts"], count) if jaxprs.is_float(eqn.invars[i])]

    def read(function: Callable[..., Any], more: list[Any]) -> Callable[..., Any]:
        with afresh():
            first = jax.make_jaxpr(lambda *args: function(args[:count], list(args[count:])))(*inputs, *more)
        flat = jax.make_jaxpr(lambda *args: _inline(first, args, own, depth))(*inputs, *more)
        return lambda *args: jaxprs.replay(flat, flat.consts, args)

    def call(args: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        """As a function of the inputs that have derivatives, and those inputs."""

        def of(*moved: Any) -> Sequence[Any]:
            return jaxprs.bind(eqn, [dict(zip(moving, moved)).get(i, arg) for i, arg in enumerate(args)])

        return of, [args[i] for i in moving]

    body = eqn.params["call_jaxpr"]
    value = read(lambda args, _: jaxprs.replay(body, body.consts, args), [])
    if eqn.primitive.name == "custom_jvp_call":
        push = read(lambda args, tangents: jax.jvp(*call(args), tangents)[1], [inputs[i] for i in moving])
        forward: Any = jax.custom_jvp(value)
        forward.defjvp(lambda args, tangents: (forward(*args), push(*args, *(tangents[i] for i in moving))))
        return forward

    def pulled(args: Sequence[Any], cotangents: list[Any]) -> Any:
        of, moved = call(args)
        return jax.vjp(of, *moved)[1](cotangents)

    pull = read(pulled, _shapes(eqn.outvars))
    reverse: Any = jax.custom_vjp(value)
    reverse.defvjp(
        lambda *args: (reverse(*args), args),
        lambda args, cotangents: tuple(map(dict(zip(moving, pull(*args, *cotangents))).get, range(count))),
    )
    return reverse


def _is_shared_scalar(atom: Any) -> bool:
    """An array of shape () is written into the equation itself."""
    return isinstance(atom, Literal) and _is_shared(atom.val)


def _shapes(atoms: Sequence[Any]) -> list[Any]:
    return [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in atoms]


def _owned_params(eqn: JaxprEqn, own: _Copier) -> dict[str, Any]:
    """The equation's parameters, with copies of the arrays that its inner jaxprs close over."""

    def holds_arrays(jaxpr: Any) -> bool:
        deeper = (inner for each in jaxpr.eqns for inner in jaxprs.inner_jaxprs(each))
        scalars = (_is_shared_scalar(atom) for each in jaxpr.eqns for atom in each.invars)
        return bool(getattr(jaxpr, "consts", ())) or any(scalars) or any(map(holds_arrays, deeper))

    def with_copies(each: JaxprEqn) -> JaxprEqn:
        atoms: list[Any] = each.invars
        atoms = [Literal(own(atom.val), atom.aval) if _is_shared_scalar(atom) else atom for atom in atoms]
        return each.replace(invars=atoms, params=_owned_params(each, own))

    def owned(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(owned, value))
        if not (hasattr(value, "eqns") and holds_arrays(value)):
            return value
        eqns = list(map(with_copies, value.eqns))
        if not hasattr(value, "consts"):
            return value.replace(eqns=eqns)
        return ClosedJaxpr(value.jaxpr.replace(eqns=eqns), [own(const) for const in value.consts])

    return {name: owned(value) for name, value in eqn.params.items()}
