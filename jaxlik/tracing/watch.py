"""Notice, in microseconds, that something which a function may read has changed.

It only decides whether the function must be traced again, so it errs towards yes. It remembers every reference
that can be reached from the function, and the contents of arrays. Installed libraries are taken not to change.
"""

import contextvars
import dis
import functools
import gc
import itertools
import operator
import os
import pickle
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxlik.data.read import TABLE_LIBRARIES

_MOST_REFERENCES = 200_000  # which take about as long to compare as a small model takes to trace
_SMALL_ARRAY = 2**16  # bytes, up to which comparing two strings is quicker than calling NumPy
_HAS_GC = 1 << 14  # Py_TPFLAGS_HAVE_GC: the collector can list what such an object refers to
_IMMUTABLE = (
    type(None), type(...), type(NotImplemented), np.dtype, np.number, np.bool_, np.ufunc, jax.Array, jax.core.Tracer,
    types.CodeType, types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType, range,
)  # fmt: skip
_SCALARS = {bool, int, float, complex, str, bytes, object}
_ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace", "copy"}
_ANY_GLOBAL = {"globals", "eval", "exec", "open", "import_module"}
_INSTALLED = (
    *(str(Path(sysconfig.get_path(name))) for name in ("stdlib", "platstdlib")),
    str(Path(__file__).parent.parent),
)


class _CannotTell(Exception):
    pass


class Watch:
    """Over all that `roots` may read. Instances of the `constant` types are known not to change.

    With arrays of more than `most_bytes`, or an object that it cannot see into, it is `blind`, and always says changed.
    """

    def __init__(self, roots: Sequence[Any], most_bytes: int, constant: tuple[type, ...] = ()):
        try:
            self._walk: _Walk | None = _Walk(roots, most_bytes, constant)
            self._references, self._lengths = self._walk.references(), self._walk.lengths()
        except _CannotTell:
            self._walk = None

    @property
    def blind(self) -> bool:
        return self._walk is None

    def changed(self) -> bool:
        walk = self._walk
        if walk is None or walk.lengths() != self._lengths:
            return True
        now = walk.references()
        if len(now) != len(self._references) or not all(map(operator.is_, now, self._references)):
            return True
        try:
            return not all(_same(_content(thing, copy=False), before) for thing, before in walk.contents)
        except _CannotTell:
            return True

    def __getstate__(self) -> dict[str, Any]:
        """Another process has other state."""
        return {"_walk": None}


class _Walk:
    """Modules, and the user's own plain classes and their instances, are read only by the names in the user's code.

    So a loop that appends to `self.results`, or counts in a global, changes nothing for a function that never says so.
    """

    def __init__(self, roots: Sequence[Any], most_bytes: int, constant: tuple[type, ...]):
        self.contents: list[tuple[Any, Any]] = []
        self._holders: list[Any] = []
        self._sized: list[Any] = []
        self._mappings: list[Any] = []
        self._entries: dict[tuple[int, str], tuple[Any, str]] = {}
        self._namespaces: list[Any] = []
        self._instances: list[Any] = []
        self._names: set[str] = set()
        self._bytes_left, self._constant = most_bytes, (*_IMMUTABLE, *constant)
        # A model may itself be installed.
        self._own = {_package(root) for root in roots if isinstance(root, types.FunctionType)} - {"jax", "jaxlik"}
        seen: dict[int, Any] = {}
        pending, count = list(roots), 0
        while pending:
            thing = pending.pop()
            if type(thing) not in _SCALARS and id(thing) not in seen:
                seen[id(thing)] = thing
                found = list(self._visit(thing))
                count += len(found)
                if count > _MOST_REFERENCES:
                    raise _CannotTell
                pending += found
            if not pending:
                pending = [value for owner in self._namespaces for value in self._named(owner)]
        if self._names & _ANY_ATTRIBUTE:  # which may ask for one that is yet to be set
            self._sized += [
                vars(owner) for owner in self._namespaces if not self._is_installed(vars(owner).get("__name__"))
            ]

    def references(self) -> list[Any]:
        found = gc.get_referents(*self._holders)
        found += [namespace.get(name) for namespace, name in self._entries.values()]
        found += map(vars, self._instances)
        found += itertools.chain.from_iterable(self._mappings)  # the collector skips keys that are text
        return found

    def lengths(self) -> list[int]:
        return list(map(len, self._sized))

    def _visit(self, thing: Any) -> Iterable[Any]:
        """Watch it, and give what it leads to."""
        kind = type(thing)
        if isinstance(thing, self._constant) or self._is_in_library(thing):
            return ()
        if kind is types.FunctionType:
            return self._function(thing)
        if isinstance(thing, types.ModuleType | type):
            self._namespaces.append(thing)
            return getattr(thing, "__bases__", ())
        if self._is_plain_instance(thing):
            self._namespaces.append(thing)
            self._instances.append(thing)
            return [kind]
        if kind is contextvars.ContextVar:
            raise _CannotTell
        if kind in (operator.attrgetter, operator.methodcaller):
            self._names.add("getattr")
        if _package(kind) == "jaxlib":  # a jitted function's caches change as it is called
            return [getattr(thing, "__wrapped__", None)]
        # A table keeps caches and counts that change whenever it is read.
        if isinstance(thing, np.ndarray) or _package(kind) in TABLE_LIBRARIES or not kind.__flags__ & _HAS_GC:
            return self._by_content(thing)
        self._holders.append(thing)
        if isinstance(thing, list | dict | set):
            self._sized.append(thing)
        if isinstance(thing, dict):
            self._mappings.append(thing)
        # A library may call any method of a class that is made for it.
        own = [base for base in kind.__mro__ if not self._is_in_library(base)]
        return [*gc.get_referents(thing), *(value for base in own for value in self._watched(base, vars(base)))]

    def _function(self, function: Any) -> Iterator[Any]:
        yield from (function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function))
        self._holders.append(function)
        if self._is_installed(function.__globals__.get("__name__")):
            return
        names, global_names = _names_in(function.__code__)
        if not global_names.isdisjoint(_ANY_GLOBAL):
            raise _CannotTell
        self._names |= names
        if "getenv" in names:
            yield os.environ
        yield from self._new_entries(function.__globals__, function.__globals__, global_names)
        yield from (sys.modules[name] for name in _imports_in(function.__code__) if name in sys.modules)

    def _named(self, owner: Any) -> list[Any]:
        """The attributes, not yet watched, that the code met so far may ask for."""
        inherited = (
            () if isinstance(owner, types.ModuleType) else dir(owner if isinstance(owner, type) else type(owner))
        )
        present = {*vars(owner), *inherited}
        if isinstance(owner, types.ModuleType) and self._is_installed(owner.__name__):
            return self._watched(owner, [name for name in present & self._names if not callable(vars(owner)[name])])
        special = {name for name in present if str(name).startswith("__")}
        wanted = present if self._names & _ANY_ATTRIBUTE else present & self._names
        return self._watched(owner, wanted | special if isinstance(owner, type) else wanted - special)

    def _watched(self, owner: Any, names: Iterable[str]) -> list[Any]:
        if isinstance(owner, type):  # of its special attributes, only methods say anything about its behaviour
            names = [name for name in names if not name.startswith("__") or callable(vars(owner).get(name))]
        return self._new_entries(owner, vars(owner), names)

    def _new_entries(self, owner: Any, namespace: Any, names: Iterable[str]) -> list[Any]:
        new = [name for name in names if (id(owner), name) not in self._entries]
        self._entries.update({(id(owner), name): (namespace, name) for name in new})
        return [namespace.get(name) for name in new]

    def _by_content(self, thing: Any) -> Iterable[Any]:
        if getattr(thing, "nbytes", 0) > self._bytes_left:
            raise _CannotTell
        content = _content(thing, copy=True)
        self._bytes_left -= len(content[-1])
        if self._bytes_left < 0:
            raise _CannotTell
        self.contents.append((thing, content))
        if not isinstance(thing, np.ndarray):
            return ()
        return [getattr(thing, "__dict__", None), *(thing.flat if thing.dtype == object else ())]

    def _is_plain_instance(self, thing: Any) -> bool:
        bases = type(thing).__mro__[:-1]
        own = not any(self._is_in_library(base) or "__slots__" in vars(base) for base in bases)
        return own and hasattr(thing, "__dict__") and jax.tree_util.all_leaves([thing])

    def _is_in_library(self, thing: Any) -> bool:
        """Whether it is a class or function that an installed library defines at its top level."""
        if not callable(thing):
            return False
        module = getattr(thing, "__module__", None)
        if not (isinstance(module, str) and self._is_installed(module)):
            return False
        return isinstance(thing, type) or vars(sys.modules[module]).get(str(getattr(thing, "__name__", ""))) is thing

    def _is_installed(self, module: Any) -> bool:
        return module in sys.modules and module.partition(".")[0] not in self._own and _lies_with_libraries(module)


@functools.lru_cache(maxsize=4096)
def _lies_with_libraries(module: str) -> bool:
    package = module.partition(".")[0]
    file = str(getattr(sys.modules.get(package), "__file__", ""))
    installed = package in sys.stdlib_module_names or file.startswith(_INSTALLED) or "-packages" in file
    return installed and package != "__main__"


def _package(thing: Any) -> str:
    return str(thing.__module__).partition(".")[0]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions that it defines."""
    yield from dis.get_instructions(code)
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            yield from _instructions(const)


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> tuple[set[str], set[str]]:
    """All the names that it reads, and those that are globals."""
    named = [each for each in _instructions(code) if each.opcode in dis.hasname and each.opname != "STORE_ATTR"]
    return {each.argval for each in named}, {e.argval for e in named if e.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _imports_in(code: types.CodeType) -> set[str]:
    return {each.argval for each in _instructions(code) if each.opname == "IMPORT_NAME"}


def _content(thing: Any, copy: bool) -> tuple[Any, ...]:
    """What is compared by value, with its bytes last."""
    if not isinstance(thing, np.ndarray):
        try:
            return (pickle.dumps(thing, pickle.HIGHEST_PROTOCOL),)
        except Exception:
            raise _CannotTell from None
    if thing.nbytes <= _SMALL_ARRAY or thing.dtype.hasobject:
        return thing.shape, thing.dtype, np.ndarray.tobytes(thing)
    flat = np.asarray(thing).ravel("K").view(np.uint8)
    return thing.shape, thing.strides, thing.dtype, flat.copy() if copy else flat


def _same(now: tuple[Any, ...], before: tuple[Any, ...]) -> bool:
    if isinstance(now[-1], bytes):
        return isinstance(before[-1], bytes) and now == before
    words = np.uint8 if len(now[-1]) % 8 else np.uint64
    return now[:-1] == before[:-1] and np.array_equal(now[-1].view(words), before[-1].view(words))
