"""How wide, and how much at a time, for the device in use."""

import os
from dataclasses import dataclass

from jaxlik.engine.cache import on_cpu


@dataclass(frozen=True)
class Policy:
    """Sizes are counted in float64 numbers."""

    chunk_numbers: int  # the intermediate values of the lanes that are evaluated together
    max_width: int
    call_numbers: int  # the data and tasks handed to one compiled call
    max_capacity: int
    block_numbers: int  # the data and results of the data sets that one thread holds
    max_block: int
    threads: int | None  # None: one for each core
    traced_chunk: int | None  # data sets taken together under a user's `vmap`; None: all
    dense_up_to: int = 500  # parameters; with more, searches use Hessian-vector products
    slot_numbers: int = 2**13  # the Hessians of the lanes that a search steps together

    def width(self, footprint: int, wanted: int = 8) -> int:
        """Lanes evaluated together: memory allowing, at least those `wanted`, which share each read of data."""
        fewest = min(wanted, self.max_width, _floor_power_of_two(2**25 // footprint))
        return max(fewest, min(self.max_width, _floor_power_of_two(self.chunk_numbers // footprint)))

    def capacity(self, numbers_per_lane: int, width: int) -> int:
        """Lanes that one compiled call can take."""
        lanes = min(self.max_capacity, _floor_power_of_two(self.call_numbers // numbers_per_lane))
        return max(width, lanes + 8 * (lanes // 1024))  # a stride of a power of two would thrash the cache

    def chunks(self, width: int, capacity: int, parameters: int) -> int:
        """How many chunks a search steps together, to spread the cost of its many small operations."""
        lanes = min(capacity // 32, _floor_power_of_two(self.slot_numbers // parameters**2), 512)
        return max(1, lanes // width - 1)  # a stride of a power of two would thrash the cache

    def workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or cores or 1


# A CPU wants a chunk that stays in its cache; an accelerator wants wide chunks and few trips to the host.
CPU = Policy(2**17, 64, 2**21, 8192, 2**24, 24576, threads=None, traced_chunk=32)
ACCELERATOR = Policy(2**28, 2**16, 2**27, 2**18, 2**28, 2**18, threads=2, traced_chunk=None)


def numbers_per_search(size: int) -> int:
    """That one lane holds, with so many parameters: a few matrices and vectors."""
    return 4 * size**2 + 16 * size


def numbers_per_start(size: int) -> int:
    """That a lane holds if it keeps no matrix."""
    return 6 * size + 12


def current() -> Policy:
    return CPU if on_cpu() else ACCELERATOR


def _floor_power_of_two(number: int) -> int:
    return 1 << max(0, int(number).bit_length() - 1)
