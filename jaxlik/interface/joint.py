"""`Fit.contour` and `Fit.surface`."""

import math
import numbers
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxlik.arguments import normal_quantile
from jaxlik.inference.profile.points import in_blocks
from jaxlik.inference.regions.contour import Edge, find_contour
from jaxlik.inference.regions.surface import GRID_POINTS, choose_grids, find_surface, pairs
from jaxlik.interface import asking
from jaxlik.interface.profile import grid_length, read_grid, settle
from jaxlik.interface.state import FitState
from jaxlik.linalg.arrays import namespace
from jaxlik.problem import sizes
from jaxlik.problem.targets import Targets, resolve_scalars
from jaxlik.results.fit import Target
from jaxlik.results.joint import Contour, Surface
from jaxlik.status import End


def contour(fit: FitState, target_a: Target, target_b: Target, level: float, points: int) -> Contour:
    normal_quantile(level)
    if not (isinstance(points, numbers.Integral) and points >= 4):
        raise ValueError(f"`points` is {points!r}, but must be a whole number, at least 4.")
    sizes.require_contour(int(points), fit._problem.count, fit._problem.space.size)
    named, names = _resolve_pair(fit, target_a, target_b)
    if fit._problem.is_live(fit._estimate.f, named.consts):
        raise TypeError("`contour` cannot run inside jit, vmap or grad. Use `fit_batch`, or `surface` with both grids.")
    critical = -2 * math.log1p(-level)  # the quantile of χ² with two degrees of freedom
    job = partial(find_contour, targets=named.flat, critical=critical, count=int(points))
    fit, edge, notes = asking.ask(fit, job, functions=named.functions, lanes_per_set=int(points), label="Contours")
    asking.report(notes + _trouble(fit, names, edge))
    return Contour(
        names=names,
        level=float(level),
        critical=critical,
        points=fit._outward(edge.t),
        status=fit._outward(edge.status),
        statistic=fit._outward(np.maximum(2 * (edge.f - fit._estimate.f), 0.0)),
        params=fit._tree(edge.x),
        estimate=fit._outward(edge.estimate),
        disconnected=fit._outward(edge.disconnected),
        fit=fit,
        evaluations=fit._outward(edge.evaluations.round().astype(int)),
    )


def surface(fit: FitState, target_a: Target, target_b: Target, grid_a: Any, grid_b: Any) -> Surface:
    named, names = _resolve_pair(fit, target_a, target_b)
    cells = math.prod(grid_length(fit, grid, GRID_POINTS) for grid in (grid_a, grid_b))
    sizes.require_grid(cells, fit._problem.count, fit._problem.space.size)
    grids = [read_grid(fit, index, grid) for index, grid in zip(named.flat, (grid_a, grid_b))]
    if grid_a is None or grid_b is None:
        if fit._problem.is_live(fit._estimate.f, named.consts):
            raise TypeError("Inside jit, vmap or grad, `surface` cannot choose its grids. Give `grid_a` and `grid_b`.")
        job = partial(choose_grids, targets=named.flat)
        chosen = fit._problem.map(job, fit._estimate, functions=named.functions, lanes_per_set=GRID_POINTS)
        grids = [default if grid is None else grid for grid, default in zip(grids, chosen)]
    goals = pairs(namespace(*grids), *grids)
    job = partial(in_blocks, partial(find_surface, targets=named.flat))
    fit, found, notes = asking.ask(
        fit, job, goals, functions=named.functions, lanes_per_set=len(goals), label="Surfaces"
    )
    point = settle(fit, named, goals, found, notes, "profile")
    point = jax.tree.map(lambda a: a.reshape(*map(len, grids), *a.shape[1:]), point)
    xp = namespace(point.f, fit._estimate.f)
    grid_a, grid_b = (fit._outward(xp.broadcast_to(grid, (len(grid), point.f.shape[-1]))) for grid in grids)
    return Surface(
        names=names,
        grid_a=grid_a,
        grid_b=grid_b,
        loglik=fit._outward(-point.f),
        statistic=fit._outward(xp.maximum(2 * (point.f - fit._estimate.f), 0.0)),
        params=fit._tree(point.estimate),
        status=fit._outward(point.status),
        estimate=fit._outward(found.estimate),
        fit=fit,
        evaluations=fit._outward(point.evaluations.sum(axis=(0, 1)).round().astype(int)),
    )


def _resolve_pair(fit: FitState, target_a: Target, target_b: Target) -> tuple[Targets, tuple[str, str]]:
    named = resolve_scalars(fit._problem, target_a, target_b)
    a, b = named.names
    if target_a is target_b or named.flat[0] == named.flat[1]:
        raise ValueError(f"Both targets are {a!r}. Give two different ones, or use `confint` or `profile` for one.")
    return named, ((a, b) if a != b else (f"{a} 1", f"{b} 2"))


def _trouble(fit: FitState, names: tuple[str, str], edge: Edge) -> list[str]:
    troubles = {
        "is OPEN: it reaches to infinity, so some of its points are infinite. The data does not bound it that way.": (
            edge.status == End.OPEN
        ).any(axis=0),
        "FAILED at some points, which are NaN. Check the fit's status, and look at `fit.surface(...).plot()`.": (
            edge.status == End.FAILED
        ).any(axis=0),
        "is disconnected, and the contour goes round one piece only. `fit.surface` shows the rest.": edge.disconnected,
    }
    notes = []
    for text, mask in troubles.items():
        where = "" if fit._problem.count is None else f", in {mask.sum():,} of {mask.size:,} data sets,"
        notes += [f"The joint region of {' and '.join(names)}{where} {text}"] if mask.any() else []
    return asking.why_unusable(fit) or notes
