"""Compiled programs, shared by every model that computes the same thing."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from jaxlik.data.sample import is_sharded
from jaxlik.tracing.isolation import one_at_a_time


class Recent:
    """A mapping that keeps only the entries last used. Threads may share it."""

    def __init__(self, most: int):
        self._most, self._entries, self._lock = most, OrderedDict[Hashable, Any](), threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable, default: Any = None) -> Any:
        with self._lock:
            if key not in self._entries:
                return default
            self._entries.move_to_end(key)
            return self._entries[key]

    def put(self, key: Hashable, value: Any) -> Any:
        with self._lock:
            self._entries[key] = value
            if len(self._entries) > self._most:
                self._entries.popitem(last=False)
        return value


class _Lowered:
    """The first thread to call it compiles it. Only those that need this same program wait."""

    def __init__(self, lowered: Any, options: Any):
        self._lowered, self._options, self._lock = lowered, options, threading.Lock()
        self._compiled: Any = None

    def __call__(self, *args: Any) -> Any:
        if self._compiled is None:
            with self._lock:
                if self._compiled is None:
                    self._compiled, self._lowered = self._lowered.compile(self._options), None
        return self._compiled(*args)


_programs = Recent(256)


def compiled(key: Hashable, build: Callable[[], Callable[..., Any]], args: tuple, unoptimised: bool = False) -> Any:
    """Run `build()` on `args`, compiling it the first time that `key` is seen on this device.

    The key must determine the function and the shapes of its arguments. `unoptimised` compiles about
    2.5 times faster, for code that runs about 2.5 times slower.
    """
    leaves = jax.tree.leaves(args) if jax.device_count() > 1 else ()
    shardings = tuple([leaf.sharding for leaf in leaves if is_sharded(leaf)])
    key = key, jax.config.jax_default_device, shardings and tuple(map(is_sharded, leaves)), shardings
    if (program := _programs.get(key)) is None:
        with one_at_a_time():
            if (program := _programs.get(key)) is None:
                options = {"xla_backend_optimization_level": 0} if unoptimised and on_cpu() else None
                # Every process of a distributed run needs the whole result.
                whole = NamedSharding(shardings[0].mesh, PartitionSpec()) if shardings else None
                program = _programs.put(key, _Lowered(jax.jit(build(), out_shardings=whole).lower(*args), options))
    return program(*args)


def on_cpu() -> bool:
    device = jax.config.jax_default_device
    return getattr(device, "platform", device or jax.default_backend()) == "cpu"
