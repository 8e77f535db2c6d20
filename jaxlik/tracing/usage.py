"""What a program does with its data: which elements it reads, and whether it sums their terms."""

from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxlik.tracing import jaxprs
from jaxlik.tracing.program import Program

_CASTS = {"convert_element_type", "copy"}
_SELECTIONS = _CASTS | {
    "dynamic_slice",
    "gather",
    "reshape",
    "rev",
    "slice",
    "split",
    "squeeze",
    "transpose",
    "unstack",
}
_SUMS = jaxprs.CUSTOM | {"dot_general", "reduce_prod", "reduce_sum", "scatter-add", "scatter-mul", "scan", "while"}


def elements_read(program: Program) -> list[np.ndarray]:
    """A mask for each array of the data. An element is read unless constant indices leave it out.

    The selections are replayed on each element's position, and the positions that reach anything else are marked.
    """
    jaxpr = program.closed.jaxpr
    eqns, output = jaxprs.needed(program.eqns, jaxpr.outvars, {}), jaxpr.outvars
    unknown = jaxprs.dependents(eqns, jaxpr.invars)
    source = {var: position for position, var in enumerate(program.array_vars)}
    replayable, used = not any(eqn.effects for eqn in eqns), list(output)
    for eqn in eqns:
        selects = eqn.primitive.name in _SELECTIONS and not any(jaxprs.among(eqn.invars[1:], unknown))
        if replayable and selects and any(jaxprs.among(eqn.invars[:1], set(source))):
            source.update(dict.fromkeys(eqn.outvars, source[eqn.invars[0]]))
        else:
            used += eqn.invars
    reached = [var for var in dict.fromkeys(jaxprs.variables(used)) if source.get(var) in program.reads]
    masks = [np.full(var.aval.shape, var in reached) for var in program.array_vars]
    wanted = [var for var in reached if not masks[source[var]].all()]
    if wanted:

        def apply(eqn: JaxprEqn, inputs: list[Any]) -> Any:
            return inputs if eqn.primitive.name in _CASTS and eqn.outvars[0] in source else jaxprs.bind(eqn, inputs)

        sources = {source[var] for var in wanted}
        positions = [np.arange(m.size).reshape(m.shape) if at in sources else None for at, m in enumerate(masks)]
        found = jaxprs.replay(
            program.closed, program.consts, [*[None] * len(program.pieces), *positions], apply=apply, wanted=wanted
        )
        for var, taken in zip(wanted, map(np.asarray, found)):
            masks[source[var]].flat[taken[taken >= 0]] = True
    return masks


def sums_terms(program: Program, count: int, reads_all: bool) -> bool:
    """Whether the program's terms are sums of `count` others, and not just fewer, as with one more lag.

    Either one operation sums that many; or it `reads_all` the data of those, and makes each term of several.
    """
    output = program.closed.jaxpr.outvars[0]
    eqns, terms = jaxprs.needed(program.eqns, [output], {}), jaxprs.size(output)

    def sums(eqn: JaxprEqn) -> bool:
        summed = [var for var in jaxprs.variables(eqn.invars) if var in program.varying or eqn in program.loops]
        return (
            eqn.primitive.name in _SUMS
            and any(jaxprs.size(var) % count == 0 for var in summed)
            and any(jaxprs.size(var) % terms == 0 and jaxprs.size(var) % count for var in eqn.outvars)
        )

    def drops(eqn: JaxprEqn) -> bool:
        moves = eqn.primitive.name in _SELECTIONS and any(jaxprs.among(eqn.invars[:1], program.varying))
        return moves and jaxprs.size(eqn.invars[0]) == count and sum(map(jaxprs.size, eqn.outvars)) == terms

    return any(map(sums, eqns)) or (reads_all and 2 * terms <= count and not any(map(drops, eqns)))


def is_design(program: Program, position: int) -> bool:
    """Whether the array is a matrix that is only ever multiplied into the parameters, as in `X @ beta`."""
    same = {program.array_vars[position]}
    for eqn in jaxprs.needed(program.eqns, program.closed.jaxpr.outvars, {}):
        if any(jaxprs.among(eqn.invars, same)):
            if eqn.primitive.name in _CASTS:
                same.update(eqn.outvars)
            elif eqn.primitive.name != "dot_general" or not any(jaxprs.among(eqn.invars, program.varying)):
                return False
    return len(jaxprs.shape(program.array_vars[position])) == 2
