"""Which devices work runs on."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from jaxlik.engine import policy
from jaxlik.engine.cache import on_cpu
from jaxlik.precision import float64, is_traced
from jaxlik.tracing.isolation import is_tracing, one_at_a_time
from jaxlik.tracing.program import Program

_resident: WeakKeyDictionary[Program, dict[Any, list[Any]]] = WeakKeyDictionary()


def devices() -> list[Any]:
    """All of this process's devices, unless `jax.default_device` has chosen one."""
    chosen, local = jax.config.jax_default_device, jax.local_devices()
    return [chosen] if chosen is not None or len(local) == 1 else local


def workers() -> int:
    """Threads that keep every device busy. CPU devices share the cores."""
    each, count = policy.current().workers(), len(devices())
    return max(each, count) if on_cpu() else each * count


@contextmanager
def threads() -> Iterator[Callable[..., Future]]:
    """Gives `submit(function, *args)`, which runs on whichever device has a thread free."""
    count, free, chosen = workers(), queue.SimpleQueue[Any](), devices()
    for slot in range(count):
        free.put(chosen[slot % len(chosen)])

    def work(function: Callable[..., Any], *args: Any) -> Any:
        device = free.get()
        try:
            with float64(), jax.default_device(device):
                return function(*args)
        finally:
            free.put(device)

    def at_once(*call: Any) -> Future:
        future = Future[Any]()
        future.set_result(work(*call))
        return future

    if is_tracing():  # a fit inside a model: other threads would wait for this one's turn to end
        yield at_once
        return
    pool = ThreadPoolExecutor(count, thread_name_prefix="jaxlik")
    try:
        yield lambda *call: pool.submit(work, *call)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_parallel(function: Callable[..., Any], calls: Sequence[tuple]) -> list[np.ndarray]:
    """The array `function(*arguments)` for each of `calls`, on all cores and devices."""
    if len(calls) == 1:
        return [function(*calls[0])]
    with threads() as submit:
        futures = [submit(lambda *arguments: np.asarray(function(*arguments)), *call) for call in calls]
        return [future.result() for future in futures]


def on_device(tree: Any) -> Any:
    """At once, even inside a user's `jit`."""
    with jax.ensure_compile_time_eval():
        return jax.device_put(tree)


def resident_consts(program: Program) -> list[Any]:
    """The program's closure on the device in use, so that no call has to copy it there."""
    copies, device = _resident.setdefault(program, {}), jax.config.jax_default_device
    if device not in copies:
        copies[device] = on_device(program.consts)
    return copies[device]


def run_once(function: Callable[..., Any], *args: Any) -> Any:
    """Compiled in haste, and not kept."""
    if is_traced(args):
        return function(*args)
    options = {"xla_backend_optimization_level": 0} if on_cpu() else None
    with one_at_a_time():
        lowered = jax.jit(function).lower(*args)
    return np.asarray(lowered.compile(options)(*args))
