"""A model as read for data of one shape, kept for as long as nothing that its functions read has changed."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from jaxlik.data.sample import Sample
from jaxlik.engine.cache import Recent
from jaxlik.objective.generating import Generator
from jaxlik.objective.likelihood import Objective
from jaxlik.parameters.space import Space
from jaxlik.precision import is_traced
from jaxlik.problem.starts import Init
from jaxlik.results.base import Result
from jaxlik.tracing.program import Program
from jaxlik.tracing.watch import Watch

_SHAPES_KEPT = 128  # each holds a copy of the model's closure
_WATCHED_BYTES = 2**25  # of arrays that the model does not hold itself: comparing more is slower than tracing


class Setup(NamedTuple):
    init: Init
    space: Space
    program: Program
    objectives: tuple[Objective, Objective]  # without and with weights
    counted: Program | None
    generators: dict[str, Generator]


class Readable(Protocol):
    """What a problem needs of a `Model`: to read it for data of other shapes."""

    logpdf: Callable[..., Any]
    init: Any

    def _setup(self, sample: Sample) -> Setup: ...
    def _counted(self, space: Space, sample: Sample) -> Program | None: ...


class Setups:
    """Unless it is `watching`, it serves one call."""

    def __init__(self, watching: bool = True):
        self._watching, self._known = watching, Recent(_SHAPES_KEPT)
        self._watch: Watch | None = None
        self._parts: Sequence[Any] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """An unpickled model reads its functions afresh."""
        return Setups, ()

    def forget_if_stale(self, parts: Sequence[Any]) -> None:
        """`parts` are all that the model is made of."""
        same = len(parts) == len(self._parts) and all(new is old for new, old in zip(parts, self._parts))
        if not same or self._watch is None or self._watch.changed():
            self._known, self._parts = Recent(_SHAPES_KEPT), parts

    def get(self, key: Hashable, read: Callable[[], Setup]) -> Setup:
        if (setup := self._known.get(key)) is not None:
            return setup
        setup = read()
        if is_traced(setup.program.consts, setup.init.traced_values):
            return setup
        # Only now, since a function may change its own state as it runs.
        if self._watching and not (self._watch and self._watch.blind):
            held = sum(const.nbytes for const in setup.program.consts)
            self._watch = Watch(self._parts, _WATCHED_BYTES + 2 * held, UNCHANGING)
        return self._known.put(key, setup)


UNCHANGING = Result, Program, Setups  # what a watch need not look into
