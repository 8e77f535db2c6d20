"""Pickle traced functions. A jaxpr does not pickle, so the function travels and is traced again."""

import copyreg
from functools import cached_property
from typing import Any

import jax

from jaxlik.objective.likelihood import Objective
from jaxlik.precision import float64
from jaxlik.tracing.identity import CHANGED, Identity
from jaxlik.tracing.isolation import one_at_a_time
from jaxlik.tracing.program import Program


class Retraced(Program):
    """An unpickled program. It is traced on first use, when all that its function refers to has been loaded."""

    def __init__(self) -> None:
        pass

    def __setstate__(self, state: tuple[Any, Identity]) -> None:
        self._pending = state

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__"):
            self.trace()
        return object.__getattribute__(self, name)

    def trace(self) -> None:
        with one_at_a_time(), float64():
            if "_pending" not in vars(self):
                return
            source, expected = self._pending
            if expected.version != jax.__version__:
                raise RuntimeError(
                    f"This model was traced with JAX {expected.version}, so with JAX {jax.__version__} it cannot be "
                    "shown to be the same model. Install the same version on both sides, or fit again."
                )
            program = Program(*source)
            if not program.has_identity(expected):
                raise RuntimeError(CHANGED)
            vars(self).update(vars(program))
            del self._pending


def _reduce_program(program: Program) -> tuple[Any, ...]:
    with float64():
        return Retraced, (), vars(program).get("_pending") or (program.source, program.identity)


def _reduce_objective(objective: Objective) -> tuple[Any, ...]:
    """What is cached may hold pieces of the jaxpr."""
    kind = type(objective)
    state = {
        name: v for name, v in vars(objective).items() if not isinstance(getattr(kind, name, None), cached_property)
    }
    return object.__new__, (kind,), state


copyreg.pickle(Program, _reduce_program)
copyreg.pickle(Retraced, _reduce_program)
copyreg.pickle(Objective, _reduce_objective)
