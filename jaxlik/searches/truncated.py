"""The trust-region search for very many parameters: Newton steps by conjugate gradients, with no matrix.

Its inner loop needs the Hessian's products at every turn, so unlike the other searches it is handed
the cost as a function, runs only in JAX, and takes one lane at a time.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxlik.linalg import conjugate
from jaxlik.linalg.arrays import EPS, Array, choose
from jaxlik.searches import steps
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum, Stop

Slope = Callable[[Array], tuple[Array, Array]]  # x → f and g

_MOST_STEPS = 500


class _State(NamedTuple):
    x: Array
    f: Array
    g: Array
    diagonal: Array
    side: Array
    pressed: Array
    closed: Array
    step: Array
    radius: Array
    decrement: Array
    stagnant: Array
    slow: Array  # consecutive steps that did not shrink while the gain fell only linearly
    steps: Array
    evaluations: Array
    stop: Array


def minimise(slope: Slope, start: Array, box: Box, sizes: Sequence[int], tolerance: float) -> Optimum:
    """Stops when the Newton decrement is below `tolerance`. `H` in the result is one row: about its diagonal,
    with 0 for the coordinates that are fixed, held, or `unsteady` because they have next to no curvature."""
    moving = box.lower < box.upper

    def masked(x: Array) -> tuple[Array, Array]:
        f, g = slope(x)
        return f, jnp.where(moving, g, 0.0)

    def evaluate(x: Array) -> tuple[Array, Array, Array]:
        f, g = masked(x)
        return f, g, jnp.isfinite(f + g.sum())

    f, g, finite = evaluate(start)
    # On a bound the density may be NaN; or f may have no slope, even if it falls further in.
    level = abs(g) * jnp.maximum(abs(start), 1.0) < 1e-4
    moved = jnp.where(finite, jnp.where(level, box.just_inside(start, within=1e-6), start), box.just_inside(start))
    start, f, g, finite = lax.cond(
        (moved == start).all(), lambda: (start, f, g, finite), lambda: (moved, *evaluate(moved))
    )
    zeros, stop = jnp.zeros_like(start), jnp.where(finite, Stop.RUNNING, Stop.INVALID).astype(float)
    state = _State(start, f, g, zeros, zeros, zeros, zeros, zeros, jnp.inf, jnp.inf, 0.0, 0.0, 0.0, 1.0, stop)

    def advance(state: _State) -> _State:
        product = jax.linearize(lambda x: masked(x)[1], state.x)[1]
        return _advance(evaluate, product, box, sizes, tolerance, state)

    state = lax.while_loop(lambda state: state.stop == Stop.RUNNING, advance, state)
    x, weak = state.x, _weak(state.x, state.diagonal) & moving & (state.side == 0)
    step = jnp.where(state.stop == Stop.REGULAR, state.step, 0.0)
    estimate, side = box.snap(x + step, state.side, jnp.sqrt(state.diagonal), ~weak & (state.stop <= Stop.SUSPECT))
    # Curvature that is exactly 0 was never there; curvature that has faded belongs to a runaway.
    recession = jnp.where(state.slow >= 5, state.step, 0.0)
    recession = jnp.where(weak & (state.diagonal > 0) & (state.g * x < 0), jnp.sign(x), recession)
    H = jnp.where(moving & (side == 0) & ~weak, state.diagonal, 0.0)[None]
    f = state.f + 0.5 * state.g @ step
    return Optimum(
        x, estimate, f, None, state.g, H, 0 * H, side, weak, recession, f != f, state.evaluations, state.stop
    )


def _weak(x: Array, diagonal: Array) -> Array:
    return diagonal * jnp.maximum(abs(x), 1.0) ** 2 < 1e-10


def _advance(
    evaluate: Callable, product: conjugate.Product, box: Box, sizes: Sequence[int], tolerance: float, state: _State
) -> _State:
    x, g = state.x, state.g
    diagonal, probes = conjugate.estimate_diagonal(product, state.diagonal, sizes)
    side = box.held(x, g, diagonal, state.closed)
    parked = _weak(x, diagonal) & (g * x <= 0) & (abs(g) * jnp.maximum(abs(x), 1.0) < 1e-9)
    metric = jnp.where((box.lower < box.upper) & (side == 0) & ~parked, jnp.where(diagonal > 0, diagonal, g * g), 0.0)
    steepness = jnp.sqrt(jnp.where(metric > 0, g * g / metric, 0.0).sum())
    radius = jnp.where(state.steps == 0, jnp.maximum(3 * steepness, 1.0), state.radius)
    low, high = box.reach(x, state.pressed, state.closed)
    step, whole, products = _boxed_step(product, g, metric, radius, jnp.clip(steepness, 1e-6, 0.1), x, low, high)
    limited = ((step == high) & (high > 0)) * 1.0 - ((step == low) & (low < 0))
    predicted, decrement = -step @ (g + 0.5 * product(step)), -g @ step

    trial = box.move(x, step)
    f, trial_g, finite = evaluate(trial)
    resolution = EPS * jnp.sqrt(metric @ x**2)
    noise, trapezoid = 80 * (EPS * abs(f) + resolution), -0.5 * (g + trial_g) @ step
    ratio = jnp.where(finite, steps.judge(state.f - f, trapezoid, predicted, noise, trusting=True), -1.0)
    crashed = ~finite & (limited != 0) & ((trial == box.lower) | (trial == box.upper))

    fall, approaching = decrement / state.decrement, (limited != 0).any()
    stagnant = jnp.where(decrement < 1e-7, state.stagnant + (fall > 0.9), 0.0)
    converged = whole & ~approaching & ((decrement < tolerance + 4 * resolution**2) | (stagnant >= 3))
    stalled = ~whole & ~approaching & (abs(predicted) < 0.1 * steps.NEGLIGIBLE)
    linear = (fall > 0.1) & (fall < 0.98) & (step @ state.step > 0.8 * state.step @ state.step)
    slow = jnp.where(linear, state.slow + 1, jnp.where(decrement < 1e-6, state.slow, 0.0))
    stop = jnp.where(stalled | (state.steps >= _MOST_STEPS), Stop.GAVE_UP, Stop.RUNNING)
    stop = jnp.where(stalled & (steepness < 1e-4), Stop.SUSPECT, stop)
    stop = jnp.where(converged, Stop.REGULAR, stop)
    exact_fit = (resolution > 0.5) & (steepness**2 < 40 * resolution**2)
    stop = jnp.where(exact_fit | box.cornered(x, g, state.closed) | (abs(x).max() > 1e60), Stop.UNBOUNDED, stop)

    accept = (ratio > steps.ACCEPTED) & (stop == Stop.RUNNING)
    return _State(
        *choose(accept, (trial, f, trial_g), (x, state.f, g)),
        diagonal=diagonal,
        side=side,
        pressed=jnp.where(accept, limited, 0.0),
        closed=jnp.where(crashed, limited, state.closed),
        step=step,
        radius=jnp.where(crashed.any(), radius, steps.next_radius(ratio, radius, jnp.sqrt(metric @ step**2), growth=3)),
        decrement=jnp.where(accept, decrement, state.decrement),
        stagnant=stagnant,
        slow=slow,
        steps=state.steps + 1,
        evaluations=state.evaluations + probes + products + 2,
        stop=stop.astype(float),
    )


def _boxed_step(
    product: conjugate.Product,
    g: Array,
    metric: Array,
    radius: Array,
    forcing: Array,
    x: Array,
    low: Array,
    high: Array,
) -> tuple[Array, Array, Array]:
    """Coordinates that would leave the box stop at its edge, and the rest are solved for again.

    Returns the step, whether it solves the Newton equations, and the products used. A ball in many
    dimensions hardly restrains one coordinate, so none may grow more than tenfold either.
    """
    cap = 10 * jnp.maximum(abs(x), 1.0)
    low, high = jnp.maximum(low, -cap), jnp.minimum(high, cap)

    def attempt(state: tuple) -> tuple:
        before, stopped, _, products, turn, _ = state
        moved = jnp.where(stopped, before, 0.0)
        b = -g - lax.cond(turn > 0, product, jnp.zeros_like, moved)
        found = conjugate.solve(product, jnp.where(stopped, 0.0, b), jnp.where(stopped, 0.0, metric), forcing, radius)
        step = jnp.clip(moved + found.x, low, high)
        over = step != moved + found.x
        return step, stopped | over, found.converged, products + found.products, turn + 1, over.any()

    first = 0 * g, g != g, False, 0.0, 0, True
    step, _, whole, products, *_ = lax.while_loop(lambda state: state[5] & (state[4] < 4), attempt, first)
    return step, whole, products
