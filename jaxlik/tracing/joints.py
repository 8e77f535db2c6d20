"""Whether a model has joints: rows that change formula as a parameter passes them, as at the knot of a broken stick.

Each joint is a kink in the likelihood, and may have a branch of its own. This only decides how strict the shape test
is, so an unknown operation counts as smooth.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn, Literal

from jaxlik.tracing import jaxprs

_SELECTING = {"max", "min"}
_COMPARING = {"lt", "le", "gt", "ge"}


def has_joints(eqns: Sequence[JaxprEqn], varying: Collection[Any], zeros: Collection[Any] = ()) -> bool:
    """`varying` are the variables that depend on the parameters, and `zeros` those known to be 0."""
    varying, zeros, differences = set(varying), set(zeros), set[Any]()
    for eqn in eqns:
        name = eqn.primitive.name
        moves = [not isinstance(atom, Literal) and atom in varying for atom in eqn.invars]
        zero = [_is_zero(atom, zeros) for atom in eqn.invars]
        if not any(moves):
            zeros.update(eqn.outvars if name in ("convert_element_type", "broadcast_in_dim") and all(zero) else ())
            continue
        varying.update(eqn.outvars)
        differences.update(eqn.outvars if name == "sub" else ())
        rows = [not move and jaxprs.size(atom) > 1 for atom, move in zip(eqn.invars, moves)]
        # A maximum with any number but 0 is taken for a guard, and a comparison with one for a check of the domain.
        hinge = name in _SELECTING and (any(zero) or any(rows) or all(moves))
        if (hinge or (name in _COMPARING and any(rows))) and jaxprs.size(eqn.outvars[0]) > 1:
            return True
        if name == "abs" and eqn.invars[0] in differences and jaxprs.size(eqn.outvars[0]) > 1:
            return True
        if name == "jit" or (name == "custom_jvp_call" and _is_rectifier(eqn)):
            inner = next(jaxprs.inner_jaxprs(eqn)).jaxpr
            own = ([var for var, flag in zip(inner.invars, flags) if flag] for flags in (moves, zero))
            if has_joints(inner.eqns, *own):
                return True
    return False


def _is_zero(atom: Any, zeros: Collection[Any]) -> bool:
    return not np.any(atom.val) if isinstance(atom, Literal) else atom in zeros


def _is_rectifier(eqn: JaxprEqn) -> bool:
    """Any other function with a derivative rule of its own, such as softplus, selects only for precision."""
    return {inner.primitive.name for inner in jaxprs.all_equations([eqn])} <= {"custom_jvp_call", "jit", "max"}
