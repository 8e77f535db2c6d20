"""Turn a user's function into a program that is never stale and shares nothing with the user's arrays."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.precision import is_traced, require_float64
from jaxlik.tracing import jaxprs
from jaxlik.tracing.derivatives import Mode, working_mode
from jaxlik.tracing.flow import Flow
from jaxlik.tracing.identity import Identity, digest_of_arrays, lowered_digest
from jaxlik.tracing.indices import COLUMN, COMPUTED, VARYING, Origins
from jaxlik.tracing.isolation import afresh, trace


class Program:
    """A traced function of `pieces` (the parameters) and `arrays` (the data), with nested `jit`s inlined.

    Its closure is in `consts`, which are passed as arguments and so never compiled in. `order` is that of the
    highest derivative in the parameters that will be taken.
    """

    shown: tuple[Any, ...] = ()  # the dtypes in which the user's function saw the arrays

    def __init__(
        self, function: Callable[[list, list], Any], pieces: Sequence[Any], arrays: Sequence[Any], order: int = 2
    ):
        self.pieces, self.order = tuple(pieces), order if pieces else 0
        self.source = function, self.pieces, tuple(arrays), order  # to trace it again after pickling
        inputs = [jax.ShapeDtypeStruct(shape, np.float64) for shape in pieces] + list(arrays)
        count = len(self.pieces)
        self.closed = trace(lambda *args: function(list(args[:count]), list(args[count:])), inputs)
        self.consts = [c if is_traced(c) or jaxprs.is_key(c) else np.asarray(c) for c in self.closed.consts]
        require_float64(self.consts)
        jaxpr = self.closed.jaxpr
        self.eqns, self.array_vars = jaxpr.eqns, jaxpr.invars[count:]
        self.shape: tuple[int, ...] = jaxpr.outvars[0].aval.shape
        self.varying = jaxprs.dependents(self.eqns, jaxpr.invars[:count])
        self.varying_eqns = [eqn for eqn in self.eqns if not self.varying.isdisjoint(eqn.outvars)]

    def __call__(self, consts: Sequence[Any], pieces: Sequence[Any], arrays: Sequence[Any], **options: Any) -> Any:
        """`options` are `replay`'s."""
        return jaxprs.replay(self.closed, consts, [*pieces, *arrays], **options)[0]

    @cached_property
    def primitives(self) -> frozenset[str]:
        return frozenset(eqn.primitive.name for eqn in jaxprs.all_equations(self.eqns))

    @cached_property
    def work(self) -> float:
        return jaxprs.work(self.eqns)

    @cached_property
    def footprint(self) -> int:
        """How many numbers one evaluation computes from the parameters: a bound on its memory."""
        return max(1, sum(map(jaxprs.size, self.varying)) + int(jaxprs.work(self.loops)))

    @cached_property
    def loops(self) -> list[Any]:
        """The scans that depend on the parameters. A gradient keeps the values of every turn."""
        return [eqn for eqn in self.varying_eqns if eqn.primitive.name == "scan"]

    @cached_property
    def reads(self) -> list[int]:
        """Positions of the arrays that its value depends on."""
        return [at - len(self.pieces) for at in jaxprs.pruned(self.closed)[1] if at >= len(self.pieces)]

    @cached_property
    def dependence(self) -> Flow:
        """Marks what is computed from the parameters."""
        return Flow(self.closed, [1] * len(self.pieces) + [0] * len(self.array_vars))

    @cached_property
    def origins(self) -> Origins:
        columns = [COLUMN if jaxprs.shape(var) else COLUMN | COMPUTED for var in self.array_vars]
        return Origins(self.closed, [VARYING] * len(self.pieces) + columns)

    @cached_property
    def checks_indices(self) -> bool:
        return self.origins.has_checks()

    @cached_property
    def checks_key(self) -> Any:
        """`key`, for screening: the text does not say which indices were left to JAX, nor which are codes."""
        return self.key, self.origins.summary()

    @cached_property
    def consts_with_nan(self) -> tuple[int, ...]:
        """The positions of those that may hold one."""
        floats = ((at, const) for at, const in enumerate(self.consts) if jnp.issubdtype(const.dtype, jnp.floating))
        return tuple(at for at, const in floats if is_traced(const) or np.isnan(const).any())

    @cached_property
    def mode(self) -> Mode:
        if not self.order or self.primitives.isdisjoint({"while", "custom_vjp_call"}):
            return Mode.FORWARD_OVER_REVERSE
        with afresh():
            return working_mode(self._total, *self.argument_shapes)

    @cached_property
    def key(self) -> Any:
        """Equal for programs that, given the same `consts`, compute the same values and derivatives."""
        return object() if self._text is None or self._calls_python else (self._text, self.pieces)

    @cached_property
    def key_for_gradients(self) -> Any:
        """`key`, for a user's gradient of a result: one order higher, and in the data and the closure too."""
        if self.primitives.isdisjoint({*jaxprs.CUSTOM, "stop_gradient"}):
            return self.key
        flat, structure = jax.tree.flatten(self.argument_shapes)
        moving = [position for position, shape in enumerate(flat) if jnp.issubdtype(shape.dtype, jnp.floating)]

        def value(moved: list[Any], *given: Any) -> Any:
            leaves = (dict(enumerate(given)) | dict(zip(moving, moved))).values()
            return self._total(*jax.tree.unflatten(structure, leaves))

        try:
            text = lowered_digest(value, [[flat[at] for at in moving], *flat], self.order + 1, self.mode)
        except Exception:  # there is no such derivative in some input, which the user may not be asking for
            text = None
        return self.key, text or object()

    @cached_property
    def identity(self) -> Identity:
        return Identity(jax.__version__, jax.default_backend(), self._text, digest_of_arrays(self.consts))

    def has_identity(self, other: Identity) -> bool:
        """Exact, except that the Python behind a callback is not seen."""
        own = self.identity
        if own.platform != other.platform:
            own = own._replace(platform=other.platform, text=self._digest(other.platform))
        return own == other

    def narrow_floats(self) -> set[str]:
        """The types narrower than float64 among the values that depend on the parameters."""
        results = (var for eqn in self._dependent_equations() for var in eqn.outvars if jaxprs.is_float(var))
        return {str(dtype) for dtype in map(jaxprs.dtype, results) if dtype.itemsize < 8}

    def integer_hazards(self) -> int:
        """How many operations cut a function of the parameters to an integer, or raise one integer to another."""
        casts = (eqn for eqn in self._dependent_equations() if eqn.primitive.name == "convert_element_type")
        cuts = sum(jaxprs.is_float(eqn.invars[0]) and not jaxprs.is_float(eqn.outvars[0]) for eqn in casts)
        return cuts + sum(map(jaxprs.is_integer_power, jaxprs.all_equations(self.eqns)))

    def _dependent_equations(self) -> Iterator[Any]:
        for eqn, flow in self.dependence.equations():
            if not flow.inside(eqn) and any(map(flow.of, eqn.invars)):
                yield from jaxprs.all_equations([eqn])

    @cached_property
    def _text(self) -> bytes | None:
        return self._digest(None)

    def _digest(self, platform: str | None) -> bytes | None:
        def value(pieces: list, consts: list, arrays: list) -> Any:
            return self(consts, pieces, arrays)

        try:
            return lowered_digest(value, self.argument_shapes, self.order, self.mode, platform)
        except NotImplementedError:  # then no compiled program has second derivatives either
            return lowered_digest(value, self.argument_shapes, min(self.order, 1), self.mode, platform)

    @property
    def _calls_python(self) -> bool:
        """The function called is not in the text. Equinox's, which every Diffrax model has, only raises errors."""
        calls = (eqn for eqn in jaxprs.all_equations(self.eqns) if "callback" in eqn.primitive.name)
        called = (getattr(eqn.params.get("callback"), "callback_func", None) for eqn in calls)
        return any(getattr(function, "__module__", None) != "equinox._errors" for function in called)

    def _total(self, pieces: list, consts: list, arrays: list) -> Any:
        return jnp.sum(self(consts, pieces, arrays))

    @property
    def argument_shapes(self) -> tuple[list, list, list]:
        """Of the pieces, the consts and the arrays."""
        jaxpr, count = self.closed.jaxpr, len(self.pieces)
        groups = jaxpr.invars[:count], jaxpr.constvars, jaxpr.invars[count:]
        pieces, consts, arrays = ([jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in g] for g in groups)
        return pieces, consts, arrays
