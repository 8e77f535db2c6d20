"""Follow values through a jaxpr's calls, loops and branches: what is computed from what, and running them anew."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from jax import lax
from jax.extend.core import JaxprEqn, Literal

from jaxlik.tracing import jaxprs

ENTERED = jaxprs.CALLS | {"scan", "while", "cond"}
Run = Callable[[Any, list[Any], Any], tuple[list[Any], Any]]


class Flow:
    """Marks, which are bits, carried from a jaxpr's inputs to all that is computed from them.

    Only operands pass marks on: the test of a loop or a branch does not. Subclasses change `of_constant` and
    `through`. A jaxpr that is called from two places has a flow for each.
    """

    def __init__(self, closed: Any, inputs: Sequence[int], within: tuple[JaxprEqn, ...] = ()):
        self.closed, self.within, self.jaxpr = closed, within, getattr(closed, "jaxpr", closed)
        self._marks = {var: self.of_constant(var) for var in self.jaxpr.constvars}
        self._marks.update(zip(self.jaxpr.invars, inputs))
        self._inner: dict[int, list[Self]] = {}
        for eqn in self.jaxpr.eqns:
            marks = list(map(self.of, eqn.invars))
            outputs = self._enter(eqn, marks) if self.enters(eqn) else [self.through(eqn, marks)] * len(eqn.outvars)
            self._marks.update(zip(eqn.outvars, outputs))
        self.outputs = list(map(self.of, self.jaxpr.outvars))

    def of(self, atom: Any) -> int:
        return self.of_constant(atom) if isinstance(atom, Literal) else self._marks[atom]

    def of_constant(self, atom: Any) -> int:
        return 0

    def through(self, eqn: JaxprEqn, marks: list[int]) -> int:
        """The marks of the outputs of an equation that is not entered."""
        return union(marks)

    def enters(self, eqn: JaxprEqn) -> bool:
        return eqn.primitive.name in ENTERED

    def inside(self, eqn: JaxprEqn) -> list[Self]:
        """One for each of the equation's `bodies`; none if it is not entered."""
        return self._inner.get(id(eqn), [])

    def equations(self, only: JaxprEqn | None = None) -> Iterator[tuple[JaxprEqn, Self]]:
        """All, or `only` one and those inside it; at every depth, each with the flow that it is in."""
        for eqn in self.jaxpr.eqns if only is None else [only]:
            yield eqn, self
            for inner in self.inside(eqn):
                yield from inner.equations()

    def _enter(self, eqn: JaxprEqn, marks: list[int]) -> list[int]:
        name, inner = eqn.primitive.name, bodies(eqn)
        follow: Any = functools.partial(type(self), within=(*self.within, eqn))
        if name not in ("scan", "while"):
            flows = self._inner[id(eqn)] = [follow(body, marks[name == "cond" :]) for body in inner]
            return list(map(union, zip(*(flow.outputs for flow in flows))))
        tested, carry = _loop_inputs(eqn)
        while True:
            body = follow(inner[0], marks[tested:])
            carried = list(map(operator.or_, marks[carry], body.outputs))
            if carried == marks[carry]:
                break
            marks[carry] = carried
        self._inner[id(eqn)] = [body, *(follow(test, marks[:tested] + carried) for test in inner[1:])]
        return carried + body.outputs[len(carried) :]


def union(marks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, marks, 0)


def bodies(eqn: JaxprEqn) -> list[Any]:
    """A `while` has its body and then its test."""
    if eqn.primitive.name == "while":
        return [eqn.params["body_jaxpr"], eqn.params["cond_jaxpr"]]
    return list(jaxprs.inner_jaxprs(eqn))


def run_inside(
    eqn: JaxprEqn,
    inner: Sequence[Any],
    run: Run,
    inputs: list[Any],
    state: Any = None,
    as_test: Callable[[Any], Any] = lambda value: value,
) -> tuple[list[Any], Any]:
    """A call, loop or branch, with `run(one of inner, inputs, state)` → (outputs, state) in place of its `bodies`.

    Each input may be a pytree. `as_test` gives the array in one that decides a loop or a branch.
    """
    name = eqn.primitive.name
    if name == "cond":
        return lax.switch(as_test(inputs[0]), [functools.partial(run, each) for each in inner], inputs[1:], state)
    if name not in ("scan", "while"):
        return run(inner[0], inputs, state)
    tested, carry = _loop_inputs(eqn)

    def turn(both: tuple[list[Any], Any], sliced: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
        outputs, state = run(inner[0], [*inputs[tested : carry.start], *both[0], *sliced], both[1])
        return (outputs[: len(both[0])], state), outputs[len(both[0]) :]

    def goes_on(both: tuple[list[Any], Any]) -> Any:
        return as_test(run(inner[1], [*inputs[:tested], *both[0]], both[1])[0][0])

    if name == "while":
        return lax.while_loop(goes_on, lambda both: turn(both)[0], (inputs[carry], state))
    options = {"length": eqn.params["length"], "reverse": eqn.params["reverse"]}
    (last, state), stacked = lax.scan(turn, (inputs[carry], state), inputs[carry.stop :], **options)
    return [*last, *stacked], state


def _loop_inputs(eqn: JaxprEqn) -> tuple[int, slice]:
    """How many of the first inputs only the test reads, and where the carry is.

    They are told by count and by rank, since the parameters that say so differ between versions of JAX.
    """
    body = bodies(eqn)[0].jaxpr
    if eqn.primitive.name == "while":
        return len(eqn.invars) - len(body.invars), slice(len(eqn.invars) - len(eqn.outvars), len(eqn.invars))

    def unsliced(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(len(jaxprs.shape(a)) == len(jaxprs.shape(b)) for a, b in zip(outer, inner))

    stop = unsliced(eqn.invars, body.invars)
    return 0, slice(stop - unsliced(eqn.outvars, body.outvars), stop)
