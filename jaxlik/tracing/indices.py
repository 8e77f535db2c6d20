"""Which operations of a program take a code, an index or an integer that JAX would clamp, wrap or drop without a word.

Indices that follow from the data and the closure are checked. Those that depend on the parameters or on a running
count come from algorithms (`interp`, `repeat`, `nonzero`, an ODE solver), which overshoot on purpose.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal

from jaxlik.tracing import jaxprs
from jaxlik.tracing.arithmetic import GUARD, overflowed
from jaxlik.tracing.flow import Flow, union

# Where a value comes from. A *code* is COLUMN and not COMPUTED: entries of the data, only moved about.
VARYING, COUNTED, COLUMN, COMPUTED = 1, 2, 4, 8
_DEFAULT_FILLS = {"i": np.iinfo(np.int64).min, "b": True}
_LOOKUPS = {"gather", "dynamic_slice"}
_CASTS = jaxprs.MOVES | {"convert_element_type", "copy", "stop_gradient"}
_KEEP_CODES = _CASTS | {"round", "floor", "min"}  # a code of −1 stays −1

# Kinds of bad cell. After these comes NaN in each array of the data.
NEGATIVE_CODE, OUT_OF_RANGE, OVERFLOW, NAN_IN_CLOSURE, NAN_IN_DATA = range(5)

# From an equation's inputs: which of them to mark, and for each kind of bad cell its entries that are.
Check = Callable[[Sequence[Any]], tuple[int, dict[int, Any]]]


class Origins(Flow):
    """Of a program whose inputs are marked `VARYING` or `COLUMN`."""

    def of_constant(self, atom: Any) -> int:
        if isinstance(atom, Literal):  # `where(keep, code, -1)` is negative on purpose
            return COMPUTED if jnp.issubdtype(jaxprs.dtype(atom), jnp.number) and np.any(np.real(atom.val) < 0) else 0
        return COMPUTED | (COLUMN if jaxprs.is_integer(atom) else 0)

    def enters(self, eqn: JaxprEqn) -> bool:
        return super().enters(eqn) and eqn.params.get("name") != jaxprs.SEARCHSORTED

    def through(self, eqn: JaxprEqn, marks: list[int]) -> int:
        name = eqn.primitive.name
        if is_test_for_gaps(eqn):
            return COMPUTED | union(marks) & COLUMN
        if name in _LOOKUPS and marks[0] & COLUMN and (jaxprs.is_integer(eqn.invars[0]) or _is_code(marks[0])):
            return marks[0]  # a column of codes, whichever rows of it are taken
        if name == "select_n":
            return union(marks[1:]) | marks[0] & (VARYING | COUNTED)
        if name in _KEEP_CODES:
            return union(marks)
        return union(marks) | COMPUTED | (COUNTED if name in ("cumsum", "jit") else 0)

    @cached_property
    def checks(self) -> dict[int, Check]:
        """By the `id` of the equation, at this depth."""
        makers = {var: eqn for eqn in self.jaxpr.eqns for var in eqn.outvars}
        return {id(eqn): check for eqn in self.jaxpr.eqns if (check := self._check(eqn, makers))}

    def has_checks(self, eqn: JaxprEqn | None = None) -> bool:
        return any(id(each) in flow.checks for each, flow in self.equations(eqn))

    def summary(self) -> tuple[int, ...]:
        """Which equations are checked."""
        return tuple(at for at, (eqn, flow) in enumerate(self.equations()) if id(eqn) in flow.checks)

    def _check(self, eqn: JaxprEqn, makers: dict[Any, JaxprEqn]) -> Check | None:
        name, params, atoms = eqn.primitive.name, eqn.params, eqn.invars
        if params.get("name") == GUARD:
            return lambda values: (0, {OVERFLOW: overflowed(*values)})
        if self._wraps_a_code(eqn, makers):
            return lambda values: (0, {NEGATIVE_CODE: values[0]})
        if name == "clamp" and eqn.outvars[0] in self._indices and _is_code(self.of(atoms[1])):  # from `lax.switch`
            return lambda values: (1, {NEGATIVE_CODE: values[1] < values[0], OUT_OF_RANGE: values[1] > values[2]})
        if name == "eq" and self.within and self.within[-1].params.get("name") == jaxprs.ONE_HOT:
            return self._up_to(eqn, 0, jaxprs.size(atoms[1]) - 1, drops_negatives=True)
        if name == "dynamic_slice":
            return self._slice_check(eqn)
        if name == "gather" and _is_left_to_jax(eqn):
            axes = params["dimension_numbers"].start_index_map
            return self._up_to(eqn, 1, [jaxprs.shape(atoms[0])[axis] - params["slice_sizes"][axis] for axis in axes])
        if name.startswith("scatter") and params["mode"] != lax.GatherScatterMode.CLIP:
            axes = params["dimension_numbers"].scatter_dims_to_operand_dims
            if name != "scatter" or self.of(atoms[1]) & COLUMN:
                return self._up_to(eqn, 1, [jaxprs.shape(atoms[0])[axis] - 1 for axis in axes], drops_negatives=True)
        return None

    def _up_to(self, eqn: JaxprEqn, position: int, last: Any, drops_negatives: bool = False) -> Check | None:
        """A negative index that the model computes is the documented way out of `segment_sum` and `one_hot`."""
        marks = self.of(eqn.invars[position])
        if not self._is_checked(marks):
            return None

        def check(values: Sequence[Any]) -> tuple[int, dict[int, Any]]:
            index = values[position]
            beyond = (index > np.array(last, int)) | (not drops_negatives) & (index < 0)
            return position, {NEGATIVE_CODE: _is_code(marks) & (index < 0), OUT_OF_RANGE: beyond}

        return check

    def _slice_check(self, eqn: JaxprEqn) -> Check | None:
        lasts = np.subtract(jaxprs.shape(eqn.invars[0]), eqn.params["slice_sizes"])
        doubtful = [
            (position, last)
            for position, (atom, last) in enumerate(zip(eqn.invars[1:], lasts), start=1)
            if (not 0 <= atom.val <= last if isinstance(atom, Literal) else self._is_checked(self.of(atom)))
        ]

        def check(values: Sequence[Any]) -> tuple[int, dict[int, Any]]:
            beyond = [(values[at] < 0) | (values[at] > last) for at, last in doubtful]
            return 1, {OUT_OF_RANGE: jnp.any(jnp.array(beyond))}

        return check if doubtful else None

    def _is_checked(self, marks: int) -> bool:
        """The counter of a `while_loop` may depend on the parameters through the loop's test alone."""
        in_while = any(eqn.primitive.name == "while" for eqn in self.within)
        return not marks & (VARYING | COUNTED) and bool(marks & COLUMN or not in_while)

    def _wraps_a_code(self, eqn: JaxprEqn, makers: dict[Any, JaxprEqn]) -> bool:
        """Indexing begins with `where(i < 0, i + n, i)`."""
        is_where = eqn.params.get("name") == jaxprs.WHERE
        if not ((is_where or eqn.primitive.name == "select_n") and len(eqn.invars) == 3):
            return False
        test, code, wrapped = (eqn.invars[at] for at in ((0, 2, 1) if is_where else (0, 1, 2)))
        steps = [makers.get(var) for var in jaxprs.variables([test, wrapped])]
        on_it = [step.primitive.name for step in steps if step and step.invars[0] is code]
        return on_it == ["lt", "add"] and eqn.outvars[0] in self._indices and _is_code(self.of(code))

    @cached_property
    def _indices(self) -> set[Any]:
        """The integers that go on to choose entries or a branch."""
        found: set[Any] = set()
        for eqn in reversed(self.jaxpr.eqns):
            name = eqn.primitive.name
            if name in _LOOKUPS or name.startswith("scatter") or name == "dynamic_update_slice":
                places = {"dynamic_slice": slice(1, None), "dynamic_update_slice": slice(2, None)}.get(
                    name, slice(1, 2)
                )
                found.update(jaxprs.variables(eqn.invars[places]))
            elif name in ("cond", "select_n"):
                found.update(filter(jaxprs.is_integer, jaxprs.variables(eqn.invars[:1])))
            elif name in _CASTS and not found.isdisjoint(eqn.outvars):
                found.update(jaxprs.variables(eqn.invars))
        return found


def is_test_for_gaps(eqn: JaxprEqn) -> bool:
    """`isnan`, `isfinite` or `isinf`."""
    if eqn.primitive.name not in ("eq", "ne"):
        return eqn.primitive.name == "is_finite"
    first, second = eqn.invars
    return first is second or (isinstance(second, Literal) and bool(np.all(np.isinf(second.val))))


def _is_code(marks: int) -> bool:
    return marks == COLUMN


def _is_left_to_jax(gather: JaxprEqn) -> bool:
    """Whether the caller did not choose what an index out of range gives."""
    params, fill = gather.params, gather.params["fill_value"]
    # `jnp.take` fills in NaN, or for integers and booleans a value of its own.
    if fill is not None and fill == fill and fill != _DEFAULT_FILLS.get(jaxprs.dtype(gather.outvars[0]).kind):
        return False
    if not params["dimension_numbers"].collapsed_slice_dims:
        return True  # `vmap` makes this of x[i], and marks it as clipped on its own account
    return params["mode"] != lax.GatherScatterMode.CLIP
