"""Covariances of scores and expected information, from the terms of the likelihood or by simulation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.methods.draws import Draws, add_by_lane, lanes_over, simulated
from jaxlik.linalg.arrays import Array
from jaxlik.linalg.selection import join, take
from jaxlik.objective.likelihood import Objective

_DEPENDENT = 1e-10  # a relative singular value of the scores


class Covariances(NamedTuple):
    """Of the score U at the maximum θ̂, for data from θ̂, with what belongs to another point θ."""

    information: Array  # (p, p, lanes): cov(U(θ̂), U(θ̂))
    cross: Array  # (p, p, lanes): cov(U(θ̂), U(θ))
    gain: Array  # (p, lanes): cov(U(θ̂), ℓ(θ̂) − ℓ(θ))


def score_covariances(lanes: Lanes, draws: Draws | None, top: Array, x: Array) -> Covariances:
    """By simulation, or without `draws` as sums over the terms (Severini 1999, Biometrika 86, 235)."""
    size = len(top)
    if draws is None:
        runner, function = lanes.runner, partial(_term_products, lanes.runner.objective)
        # A large model gains nothing from wide chunks, and would pay for their padding.
        singly = runner.sample.count is None and not runner.small
        parts = [slice(lane, lane + 1) for lane in range(len(lanes))] if singly else [slice(None)]
        products = join(
            [runner.map("score products", function, take(top, at), take(x, at), lanes.sets[at]) for at in parts]
        )
    else:
        top, x = lanes.full(top), lanes.full(x)
        rows = np.empty((len(lanes), draws.number, 2 * size + 1))
        # Lanes of one data set have the same maximum, and so share its draws.
        sets, leader, group = np.unique(lanes.sets, return_index=True, return_inverse=True)
        for toys, owner, draw in simulated(Lanes(lanes.runner, sets), draws, top[:, leader]):
            toys = _as_frequencies(toys)
            first = toys.runner.derivatives(top[:, leader[owner]], toys.sets, 1)
            begin, end = np.searchsorted(owner, [group, group + 1])
            lane, toy = np.repeat(np.arange(len(lanes)), end - begin), np.concatenate([*map(np.arange, begin, end)])
            second = toys.runner.derivatives(x[:, lane], toys.sets[toy], 1)
            rows[lane, draw[toy]] = np.vstack([first.g[:, toy], second.g, first.f[toy] - second.f]).T
        rows -= rows.mean(axis=1, keepdims=True)
        products = np.moveaxis(rows[..., :size].swapaxes(1, 2) @ rows, 0, -1) / (draws.number - 1)
    return Covariances(products[:, :size], products[:, size:-1], products[:, -1])


def expected_information(lanes: Lanes, draws: Draws, x: Array, free: Array) -> Array:
    """The mean Hessian of data simulated at `x`, with the score in the `free` coordinates as a control variate.

    The score has mean zero, and explains all of the Hessian's variation in a full exponential family.
    There the result is exact; elsewhere its error is about the model's statistical curvature over √draws.
    """
    x, size = lanes.full(x), len(x)
    scores = np.empty((len(lanes), draws.number, size))
    for toys, owner, draw in simulated(lanes, draws, x):
        scores[owner, draw] = toys.runner.derivatives(x[:, owner], toys.sets, 2).g.T
    scores = np.where(lanes.full(free).T[:, None], scores, 0.0)
    scores = np.nan_to_num(scores / np.linalg.norm(scores, axis=1, keepdims=True), posinf=0.0, neginf=0.0)
    mean = scores.mean(axis=1, keepdims=True)
    shares = 1 / draws.number - (mean @ np.linalg.pinv(scores - mean, rcond=_DEPENDENT))[:, 0]
    information = np.zeros((size, size, len(lanes)))
    for toys, owner, draw in simulated(lanes, draws, x):
        add_by_lane(information, owner, shares[owner, draw] * toys.runner.derivatives(x[:, owner], toys.sets, 2).H)
    return information


def score_variance(lanes: Lanes, x: Array, clusters: Array) -> Array:
    """Σ w·ssᵀ over the terms' scores s, or Σ ttᵀ over the totals t of w·s in `clusters` (terms, lanes), from 0."""
    return lanes.runner.map("score variance", partial(_score_variance, lanes.runner.objective), x, clusters, lanes.sets)


def _as_frequencies(toys: Lanes) -> Lanes:
    """A term of weight w stands for w independent draws. One draw has their variance when scaled by √w."""
    sample = toys.runner.sample
    if not sample.weighted:
        return toys
    arrays = *sample.data_arrays, np.sqrt(sample.arrays[-1])
    return lanes_over(toys, toys.runner.objective, replace(sample, arrays=arrays))


def _terms(objective: Objective, consts: Sequence[Any], x: Any, arrays: Sequence[Any]) -> tuple[Any, Any, Any]:
    """The terms (n,), their scores (n, p) and their weights; all zero for a dropped term."""

    def flat(x: Any) -> tuple[Any, Any]:
        terms = objective.terms(consts, x, arrays).ravel()
        return terms, terms

    jacobian = jax.jacrev if "custom_vjp_call" in objective.program.primitives else jax.jacfwd
    scores, terms = jacobian(flat, has_aux=True)(x)
    weights = arrays[-1].ravel().astype(float) if objective.weighted else jnp.ones(terms.shape)
    return jnp.where(weights != 0, terms, 0.0), jnp.where(weights[:, None] != 0, scores, 0.0), weights


def _term_products(objective: Objective, consts: Sequence[Any], top: Any, arrays: Sequence[Any], x: Any, _: Any) -> Any:
    terms, scores, weights = jax.vmap(lambda point: _terms(objective, consts, point, arrays))(jnp.stack([top, x]))
    return (weights[0, :, None] * scores[0]).T @ jnp.column_stack([scores[0], scores[1], terms[0] - terms[1]])


def _score_variance(
    objective: Objective, consts: Sequence[Any], x: Any, arrays: Sequence[Any], clusters: Any, _: Any
) -> Any:
    _, scores, weights = _terms(objective, consts, x, arrays)
    weighted = weights[:, None] * scores
    if clusters is None:
        return weighted.T @ scores
    totals = jax.ops.segment_sum(weighted, clusters, len(clusters))
    return totals.T @ totals
