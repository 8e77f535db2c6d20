"""Limits on the size of a job, checked before anything is allocated."""

import os
from collections.abc import Iterable, Sized
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

MAX_STARTS = 10**6
MAX_DRAWS = 10**8  # enough for a p-value at five standard deviations
MAX_GRID_POINTS = 10**7  # of a profile, or cells of a surface
MAX_CONTOUR_POINTS = 10**5

_SHARE_OF_MEMORY = 0.5  # that a job's arrays may take, since they are copied once on the way out
_ASSUMED_MEMORY = 2**38  # bytes, on a system that does not say
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_starts(starts: int, sets: int | None = None, parameters: int = 0) -> None:
    cure = "Use fewer starts; `fit.maxima` shows how often each maximum was found."
    _require_at_most(MAX_STARTS, starts, "starts", cure)
    _require_room(starts, "starts", sets, 4 * parameters + 4, cure)


def require_draws(draws: int, numbers_per_draw: int, sets: int | None = None) -> None:
    cure = "Use fewer `draws`, and pool the results of several seeds if you need more."
    _require_at_most(MAX_DRAWS, draws, "draws", cure)
    _require_room(draws, "draws", sets, numbers_per_draw, cure)


def require_grid(points: int, sets: int | None, parameters: int, hessians: int = 0) -> None:
    """`hessians` are those that a method holds for every point at once."""
    cure = "Use a coarser grid; `confint`, `region` and `contour` solve for their ends exactly, and need no fine one."
    _require_at_most(MAX_GRID_POINTS, points, "grid points", cure)
    _require_room(points, "grid points", sets, _numbers_per_point(parameters) + hessians * parameters**2, cure)


def require_contour(points: int, sets: int | None, parameters: int) -> None:
    cure = "Use fewer `points`; a few hundred draw a smooth curve."
    _require_at_most(MAX_CONTOUR_POINTS, points, "contour points", cure)
    _require_room(points, "contour points", sets, _numbers_per_point(parameters), cure)


def shape_of(values: Any) -> tuple[int, ...]:
    """Without making an array, as `np.shape` would of a `range`."""
    if hasattr(values, "shape"):
        return tuple(values.shape)
    if isinstance(values, range):  # whose `len` overflows
        return ((values[-1] - values[0]) // values.step + 1 if values else 0,)
    if isinstance(values, Sized) and isinstance(values, Iterable) and not isinstance(values, str):
        return (len(values), *shape_of(next(iter(values), None)))
    return ()


@cache
def memory() -> int:
    """In bytes: the machine's, or its container's if that is less."""
    found = _ASSUMED_MEMORY
    with suppress(AttributeError, ValueError, OSError):
        found = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        found = min(found, int(_CONTAINER_LIMIT.read_text()))
    return found


def _numbers_per_point(parameters: int) -> int:
    return 2 * parameters + 8


def _require_at_most(limit: int, count: int, things: str, cure: str) -> None:
    if count > limit:
        raise ValueError(f"This asks for {count:,} {things}, but the limit is {limit:,}. {cure}")


def _require_room(count: int, things: str, sets: int | None, numbers_each: int, cure: str) -> None:
    needed, limit = 8 * count * (sets or 1) * numbers_each, _SHARE_OF_MEMORY * memory()
    if needed > limit:
        each, fewer = (f" for each of {sets:,} data sets", " Or take fewer data sets at a time.") if sets else ("", "")
        raise ValueError(
            f"This asks for {count:,} {things}{each}, at {numbers_each:,} numbers apiece: {needed / 1e9:,.1f} GB. "
            f"The limit is {_SHARE_OF_MEMORY:.0%} of this machine's memory, {limit / 1e9:,.1f} GB. {cure}{fewer}"
        )
