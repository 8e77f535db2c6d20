"""A maximum found by a user's optimiser, with jaxlik's own verdict on it.

The optimiser moves a flat, unbounded vector that is folded into the bounds. From where it stops,
jaxlik's search adds the last digits and sets the status.
"""

import contextlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.maximum import careful, find_maximum
from jaxlik.linalg.arrays import Array, choose
from jaxlik.objective.likelihood import Objective
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

NEAR_ENOUGH = 0.5  # the most log-likelihood that a solver may leave to gain: about one standard error
_OPTAX_STEPS = 20_000  # at most
_PATIENCE = 1_000  # steps with no new best, after which a first-order method is only circling
_STILL = 10  # steps that change nothing, after which it has converged
_NEW_BEST = 1e-6  # the gain in log-likelihood that counts as one
_NO_CHANGE = 1e-10, 1e-15  # in log-likelihood: absolute, and relative to it
_MARGIN = 0.25  # inside a bound, where the fold is curved: this share of the box's width, or of 1 if that is less
_OFF_BOUND = 0.01  # share of the margin by which a start leaves a bound, where the fold has no slope
_OPTAX_KEYWORDS = ("value", "grad", "value_fn"), ("obj_fn",), (), ("grad_fn",)  # line searches; Sophia; SAM
_JAXOPT_DEFAULTS = {"maxiter": 2_000, "tol": 1e-6}

Cost = Callable[[Array], Array]


def maximum_by_solver(lanes: Lanes, box: Box, start: Array, solver: Any) -> Estimate:
    """`NOT_CONVERGED`, at the solver's own point, where that is not near a maximum."""
    xp, runner, minimise = lanes.xp, careful(lanes).runner, _driver(solver)
    one = partial(_solve, minimise, runner.objective)
    x, f = runner.map(("solver", solver), one, lanes.full(start), box, lanes.sets)
    fit = find_maximum(lanes, box, x)
    short = fit.usable & ~(f - fit.f <= NEAR_ENOUGH)
    status = xp.full(1, Status.NOT_CONVERGED.value)
    stopped = fit._replace(x=x, point=x, f=f, H=xp.nan * fit.H, side=0 * fit.side, recession=0 * x, status=status)
    return choose(short, stopped, fit)


def _driver(solver: Any) -> Callable[[Cost, Array], Array]:
    kind = solver.func if isinstance(solver, partial) else solver
    if not isinstance(kind, type) and hasattr(solver, "init") and hasattr(solver, "update"):
        return partial(_with_optax, solver)
    if isinstance(kind, type) and hasattr(kind, "init_state") and "fun" in inspect.signature(kind).parameters:
        return partial(_with_jaxopt, solver, kind)
    raise TypeError(
        f"`solver` is {solver!r}. Give an Optax optimiser, such as `optax.lbfgs()` or `optax.adam(0.05)`, or the class "
        "of an iterative jaxopt minimiser, such as `jaxopt.LBFGS` or `functools.partial(jaxopt.BFGS, maxiter=100)`."
    )


def _solve(minimise: Any, objective: Objective, consts: Any, start: Array, arrays: Any, box: Box, _: Any) -> Any:
    """One lane: the solver's point, and f there."""
    fold, origin = _folding(box, start)

    # A solver takes gradients in reverse mode, which the model may not allow.
    @jax.custom_jvp
    def cost(x: Array) -> Array:
        return _or_infinity(objective.derivatives(consts, x, arrays, 0)[0])

    @cost.defjvp
    def along(primals: Any, tangents: Any) -> Any:
        f, g, _ = objective.derivatives(consts, primals[0], arrays, 1)
        return _or_infinity(f), jnp.where(box.lower < box.upper, g, 0.0) @ tangents[0]

    x = fold(minimise(lambda z: cost(fold(z)), origin))
    costs = jax.vmap(cost)(jnp.stack([x, start]))
    return jnp.where(costs[0] < costs[1], x, start), costs.min()


def _or_infinity(f: Array) -> Array:
    """A line search backs off from ∞, but compares wrongly with NaN."""
    return jnp.where(jnp.isfinite(f), f, jnp.inf)


def _folding(box: Box, start: Array) -> tuple[Callable[[Array], Array], Array]:
    """A smooth map from all of space onto the box, and the point that it takes to `start`, or just inside.

    It is the identity away from the bounds, so that a learning rate keeps its meaning, and a parabola that
    turns back at each. Unlike a logarithm it reaches the bound, and has no plateau to be lost on.
    """
    free = box.lower < box.upper
    lower, upper = jnp.where(free, box.lower, -jnp.inf), jnp.where(free, box.upper, jnp.inf)
    margin = _MARGIN * jnp.minimum(upper - lower, 1.0)
    low, high = lower - margin, upper + margin
    period = 2 * (high - low)

    def fold(z: Array) -> Array:
        z = z - lax.stop_gradient(jnp.where(jnp.isfinite(period), period * jnp.floor((z - low) / period), 0.0))
        z = jnp.where(z < low, 2 * low - z, jnp.where(z > high, 2 * high - z, z))
        below, above = (jnp.minimum(gap, 2 * margin) ** 2 / (4 * margin) for gap in (z - low, high - z))
        x = jnp.where(z < lower + margin, lower + below, jnp.where(z > upper - margin, upper - above, z))
        return jnp.where(free, x, box.lower)

    below, above = (
        2 * jnp.sqrt(margin * jnp.where(gap > 0, gap, _OFF_BOUND * margin)) for gap in (start - lower, upper - start)
    )
    return fold, jnp.where(start < lower + margin, low + below, jnp.where(start > upper - margin, high - above, start))


class _Descent(NamedTuple):
    params: Any  # the vector; for lookahead, its fast and slow copies
    state: Any
    f: Array  # at the point before this
    best: Array
    lowest: Array
    steps: Array
    waited: Array  # steps since a new best
    still: Array  # consecutive steps that changed nothing
    stride: Array  # the updates that make one step, as when gradients are accumulated; 0 until the first move


def _with_optax(solver: Any, cost: Cost, origin: Array) -> Array:
    """Optax has no rule for stopping. This returns the best point met, once f has stopped falling."""
    update, params, state = _optax_protocol(solver, cost, origin)

    def step(old: _Descent) -> _Descent:
        z = getattr(old.params, "fast", old.params)
        f, g = jax.value_and_grad(cost)(z)
        finite, back = jnp.isfinite(f + g.sum()), jax.tree.map(lambda z: 0.5 * (z + old.best), old.params)
        params, state = choose(finite, update(old.params, old.state, f, g), (back, old.state))
        best, lowest = choose(finite & (f < old.lowest), (z, f), (old.best, old.lowest))
        waited = jnp.where(lowest < old.lowest - _NEW_BEST, 0, old.waited + 1)
        changed = abs(f - old.f) > _NO_CHANGE[0] + _NO_CHANGE[1] * abs(f)
        still = jnp.where(changed | (finite != (old.f < jnp.inf)), 0, old.still + 1)
        first_move = (old.stride == 0) & (getattr(params, "fast", params) != z).any()
        stride = jnp.where(first_move, old.steps + 1, old.stride)
        return _Descent(params, state, f, best, lowest, old.steps + 1, waited, still, stride)

    def running(descent: _Descent) -> Array:
        stride = jnp.maximum(descent.stride, 1)
        settled = (descent.stride > 0) & (descent.still >= _STILL * stride)
        return (descent.steps < _OPTAX_STEPS * stride) & (descent.waited < _PATIENCE * stride) & ~settled

    first = _Descent(params, state, jnp.inf, origin, jnp.inf, 0, 0, 0, 0)
    return lax.while_loop(running, step, first).best


def _optax_protocol(solver: Any, cost: Cost, origin: Array) -> tuple[Callable[..., Any], Any, Any]:
    """`update(params, state, f, g)`, with its first `params` and `state`.

    Optimisers do not declare the keywords that they need or refuse, so each set of them is rehearsed in turn.
    """
    import optax

    def update(names: tuple[str, ...], params: Any, state: Any, f: Array, g: Array) -> tuple[Any, Any]:
        known = {"value": f, "grad": g, "value_fn": cost, "obj_fn": cost, "grad_fn": lambda z, _: jax.grad(cost)(z)}
        move, state = optax.with_extra_args_support(solver).update(g, state, params, **{n: known[n] for n in names})
        if jax.tree.map(jnp.shape, move) != jax.tree.map(jnp.shape, params):
            raise ValueError("the update is not shaped like the parameters")
        return optax.apply_updates(params, move), state

    def looks_ahead(part: Any) -> bool:
        return isinstance(part, optax.LookaheadState)

    params, pair = origin, optax.LookaheadParams.init_synced(origin)
    with contextlib.suppress(Exception):  # then it wants a plain vector
        if any(map(looks_ahead, jax.tree.leaves(jax.eval_shape(solver.init, pair), looks_ahead))):
            params = pair
    errors = []
    for names in _OPTAX_KEYWORDS:
        try:
            state = solver.init(params)
            _, later = jax.eval_shape(partial(update, names), params, state, 0.0, origin)
            state = jax.tree.map(lambda now, then: jnp.asarray(now).astype(then.dtype), state, later)
            return partial(update, names), params, state
        except Exception as error:
            errors.append(error)
    raise TypeError(
        "This `solver` cannot take a step from the value and gradient of one flat vector. Use one that needs no "
        "batches or arguments of its own. Put no line search inside `MultiSteps` or `lookahead`, and no `lookahead` "
        f"inside `MultiSteps`. The cause: {errors[0]}"
    ) from errors[0]


def _with_jaxopt(solver: Any, kind: Any, cost: Cost, origin: Array) -> Array:
    """A step that gains nothing starts the method afresh: where f is concave, BFGS can lose its way for good."""
    accepted, given = inspect.signature(kind).parameters, getattr(solver, "keywords", {})
    options = {name: value for name, value in _JAXOPT_DEFAULTS.items() if name in accepted and name not in given}
    endless = jnp.full_like(origin, jnp.inf)
    bounds = {"bounds": (-endless, endless)} if "bounds" in inspect.signature(kind.init_state).parameters else {}
    method = solver(fun=cost, **options)

    def step(carry: tuple[Array, Any, Array, Array, Array]) -> tuple[Array, Any, Array, Array, Array]:
        z, state, f, steps, stalls = carry
        trial, state = method.update(z, state, **bounds)
        value = cost(trial)
        stalls = jnp.where(value < f, 0, stalls + 1)
        z, f = choose(value < f, (trial, value), (z, f))
        state = lax.cond(stalls > 0, lambda: method.init_state(z, **bounds), lambda: state)
        return z, state, f, steps + 1, stalls

    def running(carry: tuple[Array, Any, Array, Array, Array]) -> Array:
        _, state, _, steps, stalls = carry
        return (state.error > method.tol) & (steps < method.maxiter) & (stalls < 2)

    return lax.while_loop(running, step, (origin, method.init_state(origin, **bounds), jnp.inf, 0, 0))[0]
