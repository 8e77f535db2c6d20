"""`Fit.profile`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxlik.arguments import normal_quantile
from jaxlik.inference import implicit
from jaxlik.inference.methods.inversion import Curve, statistic_curve, statistic_pieces
from jaxlik.inference.methods.wald import linearise, wald_curve, wald_points
from jaxlik.inference.profile.curve import GRID_POINTS, find_pieces, profile_curve
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.inference.profile.points import Points
from jaxlik.interface import asking, methods
from jaxlik.interface.confint import intervals
from jaxlik.interface.state import FitState
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.precision import float64, is_traced, require_float64
from jaxlik.problem import angles, sizes
from jaxlik.problem.starts import require_inside
from jaxlik.problem.targets import Targets, resolve_scalars
from jaxlik.results.fit import Target
from jaxlik.results.profile import Profile
from jaxlik.status import Status


@dataclass(frozen=True, eq=False)
class _Solved:
    named: Targets
    points: Points | Curve
    method: methods.Method

    def region(self, fit: FitState, level: float) -> Any:
        with float64():
            return _region(fit, self.named, self.points, level, self.method)


def profile(fit: FitState, target: Target, grid: Any, name: str, draws: int | None, seed: int) -> Profile:
    named = resolve_scalars(fit._problem, target)
    count = grid_length(fit, grid, GRID_POINTS)
    sizes.require_grid(count, fit._problem.count, fit._problem.space.size)
    index, grid = int(named.flat[0]), read_grid(fit, named.flat[0], grid)
    method = methods.choose(fit, name, draws, seed, grid, named.consts)
    if method.statistic is None:
        notes: list[str] = []
        if method.name == "wald":
            found = fit._compute(partial(wald_curve, index), grid, functions=named.functions, lanes_per_set=count)
        else:
            options: dict[str, Any] = {"functions": named.functions, "lanes_per_set": count, "label": "Profiles"}
            fit, found, notes = asking.ask(fit, partial(profile_curve, index), grid, **options)
        grid = found.point.t[:, 0] if grid is None else grid
        point = settle(fit, named, grid[:, None], found, notes, method.name)
        statistic = namespace(point.f, fit._estimate.f).maximum(2 * (point.f - fit._estimate.f), 0.0)
    else:
        if method.refits and grid is None:
            methods.require_resolution(method.refits, 0.01, "the default grid")
        fit, found, point = ask_curve(fit, named, method, statistic_curve, None if grid is None else grid[:, None])
        grid, statistic = found.goals[:, 0], found.z**2
    linear = fit._compute(partial(linearise, targets=named.flat), functions=named.functions)
    return Profile(
        name=named.names[0],
        method=method.name,
        grid=fit._outward(namespace(point.f, grid).broadcast_to(grid, point.f.shape)),
        loglik=fit._outward(-point.f),
        statistic=fit._outward(statistic),
        params=fit._tree(point.estimate),
        status=fit._outward(point.status),
        estimate=fit._outward(linear.t[0] if method.statistic is None else found.estimate[0]),
        stderr=fit._outward(linear.stderr[0]),
        fit=fit,
        evaluations=fit._outward(point.evaluations.sum(axis=0).round().astype(int)),
        _solved=_Solved(named, found, method),
    )


def ask_curve(
    fit: FitState, named: Targets, method: methods.Method, job: Callable[..., Curve], goals: Array
) -> tuple[FitState, Curve, ProfilePoint]:
    """A method's statistic at `goals` (points, k, 1 or data sets), after one warning of any trouble."""
    job = partial(job, method.statistic, named.flat[:, None])
    count = GRID_POINTS if goals is None else len(goals)
    method.require_room(count, fit._problem.space.size)
    sizes.require_grid(count, None, fit._problem.space.size, hessians=2)
    lanes = 2 * method.lanes * count
    fit, curve, notes = asking.ask(fit, job, goals, functions=named.functions, lanes_per_set=lanes, label="Profiles")
    notes += methods.why_unsound(fit, method, curve.singular, np.isnan(curve.z).any(axis=0))
    if method.refits:
        notes += methods.failed_refits(curve.failed, method.refits)
    return fit, curve, settle(fit, named, curve.goals, Points(curve.point, None, curve.better), notes, method.name)


def grid_length(fit: FitState, grid: Any, default: int) -> int:
    """From its shape alone."""
    if grid is None:
        return default
    shape, count = sizes.shape_of(grid), fit._problem.count
    if 0 in shape or not (len(shape) == 1 or (len(shape) == 2 and shape[0] == count)):
        each = "" if count is None else f", or ({count}, points) for a grid per data set"
        raise ValueError(f"`grid` has shape {shape}. Give the values to profile at, shape (points,){each}.")
    return shape[-1]


def read_grid(fit: FitState, index: int, grid: Any) -> Array:
    """(points, 1 or data sets), or None. `grid_length` has checked its shape."""
    if grid is None:
        return None
    require_float64(grid)
    grid = (jnp if is_traced(grid) else np).array(grid, dtype=float)
    grid = grid[:, None] if grid.ndim == 1 else grid.T
    require_valid(fit, "A grid value", index, grid)
    return grid


def require_valid(fit: FitState, what: str, index: int, values: Array) -> None:
    """Values (..., 1 or data sets) for one target. Those given by data set may be out of range, and fail alone."""
    space = fit._problem.space
    if is_traced(values) or values.shape[-1] > 1:
        return
    if index < space.size:
        require_inside(space, what, [index], values.reshape(1, -1))
    elif not np.isfinite(values).all():
        raise ValueError(f"{what} is not finite. Give finite numbers.")


def settle(fit: FitState, named: Targets, goals: Array, points: Points, notes: list[str], method: str) -> Any:
    """The points of an answer: live under a trace, and otherwise after one warning of any trouble."""
    point, problem, index = points.point, fit._problem, named.flat[:, None]
    live = problem.is_live(fit._estimate.f, goals, named.consts)
    if live and method == "wald":
        return fit._compute(wald_points, index, goals, functions=named.functions).point
    # A statistic cannot be measured from a maximum that is known not to be one.
    beaten = points.better.f < np.inf
    if live or beaten.any():
        xp = jnp if live else np
        status = xp.where(beaten, Status.NOT_CONVERGED, point.status)
        point = point._replace(f=xp.where(beaten, np.nan, point.f), status=status)
    if live:
        return problem.live(implicit.live_points, index, goals, point, functions=named.functions)
    failed = point.status >= Status.NOT_CONVERGED
    if failed.any():
        cure = (
            "use method='profile'" if method == "wald" else "check the fit's status, and that the values are possible"
        )
        where = f"At {failed.sum():,} of {failed.size:,} values of {', '.join(named.names)}"
        notes = notes + (asking.why_unusable(fit) or [f"{where} the search failed, and the result is NaN; {cure}."])
    asking.report(notes)
    return point


def _region(fit: FitState, named: Targets, points: Points | Curve, level: float, method: methods.Method) -> Any:
    quantile = normal_quantile(level)
    if is_traced(points.point.f, fit._estimate.f):
        raise TypeError("A region has any number of pieces, so it cannot be traced. Use `fit.confint` instead.")
    if method.name == "wald":
        (interval,) = intervals(fit, named, level, method).values()
        pieces = [[pair] for pair in zip(np.ravel(interval.lower).tolist(), np.ravel(interval.upper).tolist())]
    else:
        index, lanes = int(named.flat[0]), len(points.point.f) * method.lanes
        job = partial(find_pieces, target=index, quantile=quantile)
        inputs: tuple[Any, ...] = (points.point,)
        if method.statistic is not None and isinstance(points, Curve):
            if method.refits:
                methods.require_resolution(method.refits, 1 - level, "this level")
            job, inputs = partial(statistic_pieces, method.statistic, index, quantile), (points.goals[:, 0], points.z)
        job = angles.within_turns(fit._problem.space, job, 3)  # a grid may cover a turn on either side
        _, found, notes = asking.ask(fit, job, *inputs, functions=named.functions, lanes_per_set=lanes)
        pieces = found.pieces.tolist()
        if any(np.isnan(each).any() for each in pieces):
            notes.append(f"An end of the region of {named.names[0]} FAILED, and is NaN. Check the fit's status.")
        asking.report(notes)
    return pieces[0] if fit._problem.count is None else pieces
