"""Work through a batch a block of data sets at a time: on all cores and devices, or on an executor."""

import math
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlik.engine import placement, policy, remote
from jaxlik.linalg.selection import put

_FEWEST = 512  # data sets that are worth a thread of their own
_REMOTE_BLOCKS = 256  # an executor does not say how many workers it has
_REMOTE_NUMBERS = 2**28  # of data and results, on their way at once


class Block(NamedTuple):
    """The work is `function(*common, *load(), cancelled)`; its arrays have the data sets on the last axis."""

    rows: Any  # where its results go
    sets: int
    numbers: int  # that it holds while it runs
    common: tuple[Any, ...]  # objects that other blocks share
    load: Callable[[], tuple[Any, ...]]


Finished = Generator[tuple[Block, Any], None, None]


def cut(count: int, numbers_per_set: int, work_per_set: float, is_remote: bool) -> list[slice]:
    """`work_per_set` is roughly the nanoseconds of one evaluation."""
    rules = policy.current()
    largest = max(1, min(rules.max_block, rules.block_numbers // numbers_per_set))
    workers = _REMOTE_BLOCKS if is_remote else placement.workers()
    # Whole rounds of equal blocks keep every core busy to the end.
    rounds = math.ceil(count / (largest * workers))
    fewest = max(1, min(_FEWEST, 2**18 // numbers_per_set, int(2**22 // (work_per_set + 1))))
    size = max(math.ceil(count / (rounds * workers)), min(largest, fewest))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_blocks(
    function: Callable[..., Any], blocks: Sequence[Block], executor: Executor | None, progress: bool | None, label: str
) -> Any:
    """The results of all the blocks, joined."""
    first, count = blocks[0], sum(block.sets for block in blocks)
    if len(blocks) == 1 and isinstance(first.rows, slice) and executor is None and not progress:
        return function(*first.common, *first.load(), None)

    from tqdm.auto import tqdm

    shown = progress if progress is not None else "ipykernel" in sys.modules or _in_terminal()
    bar = tqdm(total=count, desc=label, unit=" data sets", delay=0 if progress else 2, disable=not shown, leave=False)
    finished = _in_threads(function, blocks) if executor is None else _on_executor(function, blocks, executor)
    results = None
    with bar, closing(finished):
        for block, part in finished:
            if results is None:
                results = jax.tree.map(lambda a: np.empty((*a.shape[:-1], count), a.dtype), part)
            results = jax.tree.map(lambda whole, new, rows=block.rows: put(whole, rows, new), results, part)
            bar.update(block.sets)
    return results


def _in_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _in_threads(function: Callable[..., Any], blocks: Sequence[Block]) -> Finished:
    cancelled = threading.Event()

    def work(block: Block) -> Any:
        return function(*block.common, *block.load(), cancelled)

    with placement.threads() as submit:
        try:
            yield from _as_completed(lambda block: submit(work, block), deque(blocks), 2 * placement.workers())
        finally:
            cancelled.set()


def _on_executor(function: Callable[..., Any], blocks: Sequence[Block], executor: Executor) -> Finished:
    """One block takes the parcels to a worker that lacks them; the others that it turned away wait for that one."""
    courier, queue = remote.Courier(executor, function), deque(blocks)
    window = max(2, _REMOTE_NUMBERS // max(block.numbers for block in blocks))
    carriers: dict[int, str] = {}
    turned_away: dict[str, list[Block]] = {}

    def submit(block: Block) -> Future:
        return courier.submit(block.common, block.load(), insist=id(block) in carriers)

    with closing(_as_completed(submit, queue, window)) as answers:
        for block, answer in answers:
            if not isinstance(answer, remote.Unequipped):
                if id(block) in carriers:
                    queue.extend(turned_away.pop(carriers.pop(id(block))))
                yield block, answer
            elif answer.worker in turned_away:
                turned_away[answer.worker].append(block)
            else:
                carriers[id(block)], turned_away[answer.worker] = answer.worker, []
                queue.appendleft(block)


def _as_completed(submit: Callable[[Block], Future], queue: deque[Block], window: int) -> Finished:
    """With at most `window` blocks under way, so that memory does not grow with the batch. `queue` may grow."""
    pending: dict[Future, Block] = {}
    try:
        while queue or pending:
            while queue and len(pending) < window:
                block = queue.popleft()
                pending[submit(block)] = block
            # On Windows only a wait with a timeout lets Ctrl-C through.
            for future in wait(pending, timeout=0.5, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()
