"""Run blocks in other processes, sending each process what the blocks share only once."""

import hashlib
import os
import pickle
import platform
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from jaxlik.engine.cache import Recent
from jaxlik.optional import require
from jaxlik.precision import float64

_SMALL = 2**16  # bytes that cost less to send with every block than to be asked for
_OFFERED = 4  # blocks that carry a large parcel unasked
_KEPT = 64  # parcels that a worker holds, and that the sender keeps count of

_parcels: WeakKeyDictionary[Any, tuple[bytes, bytes]] = WeakKeyDictionary()
_sent = Recent(_KEPT)
_received: dict[bytes, Any] = {}
_lock = threading.Lock()


class Unequipped(NamedTuple):
    """A worker's answer when it lacks a parcel."""

    worker: str


class Courier:
    """A *parcel* is a pickled object, which workers keep under its digest.

    An executor cannot address a worker. So a block names its large parcels, and is sent again with
    them if it reaches a worker that does not have them yet.
    """

    def __init__(self, executor: Executor, function: Callable[..., Any]):
        cloudpickle = require("cloudpickle", "`executor=`")
        self._executor, self._function, self._dumps = executor, function, cloudpickle.dumps

    def submit(self, common: tuple[Any, ...], own: tuple[Any, ...], insist: bool) -> Future:
        parcels = []
        for digest, content in map(self._parcel, common):
            enclosed = len(content) < _SMALL or _count_block(digest) <= _OFFERED or insist
            parcels.append((digest, content if enclosed else None))
        return self._executor.submit(_work, self._function, parcels, self._dumps(own))

    def _parcel(self, item: Any) -> tuple[bytes, bytes]:
        """Pickled once, because an object's pickle, and so its digest, can differ from one time to the next."""
        parcel = None if item is None else _parcels.get(item)
        if parcel is None:
            content = self._dumps(item)
            parcel = hashlib.sha256(content).digest(), content
            if item is not None:
                _parcels[item] = parcel
        return parcel


def _count_block(digest: bytes) -> int:
    """How many blocks have named this parcel, with this one."""
    return _sent.put(digest, _sent.get(digest, 0) + 1)


def _work(function: Callable[..., Any], parcels: list[tuple[bytes, bytes | None]], own: bytes) -> Any:
    with float64():
        common = []
        with _lock:
            for digest, content in parcels:
                if digest in _received:
                    _received[digest] = _received.pop(digest)
                elif content is None:
                    return Unequipped(f"{platform.node()}:{os.getpid()}")
                else:
                    _received[digest] = pickle.loads(content)
                common.append(_received[digest])
            for digest in list(_received)[:-_KEPT]:
                del _received[digest]
        return function(*common, *pickle.loads(own), None)
