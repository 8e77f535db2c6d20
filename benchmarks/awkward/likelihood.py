"""A family's log-likelihood in search coordinates, and a way to run many searching programs on it at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.awkward import simplex
from benchmarks.awkward.axes import make_axis

CHUNKS = (32, 256, 1024)  # points in one call; each size is compiled once
FREE = -1


class Request(NamedTuple):
    """One local search, from whichever of the `candidates` is highest."""

    candidates: np.ndarray
    step: float
    held: int = FREE


class Likelihood:
    def __init__(self, family, count):
        self.family, self.labels = family, list(family.search)
        self.axes = [make_axis(scale, *family.limits(label)) for label, scale in family.search.items()]
        self.target = self.labels.index(family.target)
        batch, logpdf = family.batch(count), family.stable_logpdf or family.logpdf

        def one(index, point):
            params = {label: axis.value(u, jnp) for label, axis, u in zip(self.labels, self.axes, point)}
            total = logpdf(params, {name: jnp.asarray(rows)[index] for name, rows in batch.items()}).sum()
            return jnp.where(jnp.isfinite(total), total, -jnp.inf)

        self._compiled = jax.jit(jax.vmap(one))

    def __call__(self, sets, points):
        count = len(sets)
        size = next((size for size in CHUNKS if size >= count), CHUNKS[-1])
        padded = -(-count // size) * size
        all_sets, all_points = np.zeros(padded, int), np.zeros((padded, points.shape[1]))
        all_sets[:count], all_points[:count] = sets, points
        with jax.enable_x64(True):
            parts = [self._compiled(all_sets[i : i + size], all_points[i : i + size]) for i in range(0, count, size)]
        return np.concatenate([np.asarray(part) for part in parts])[:count]

    def point(self, params):
        return np.array([axis.coordinate(params[label]) for label, axis in zip(self.labels, self.axes)])

    def params(self, point):
        return {label: float(axis.value(u)) for label, axis, u in zip(self.labels, self.axes, point)}

    def run(self, programs):
        """Run a generator for each data set. It yields a list of `Request`s, and is sent their points and values."""
        replies = dict.fromkeys(programs)
        while True:
            asked = {}
            for index, reply in replies.items():
                try:
                    asked[index] = programs[index].send(reply)
                except StopIteration:
                    continue
            if not asked:
                return
            counts = [len(requests) for requests in asked.values()]
            found = self._search(np.repeat(list(asked), counts), [each for group in asked.values() for each in group])
            replies = dict(zip(asked, zip(*(np.split(column, np.cumsum(counts)[:-1]) for column in found))))

    def _search(self, sets, requests):
        candidates, steps, held = zip(*requests)
        counts = [len(each) for each in candidates]
        points, owners = np.concatenate(candidates), np.repeat(np.arange(len(sets)), counts)
        starts = points[np.lexsort((self(sets[owners], points), owners))[np.cumsum(counts) - 1]]
        held = np.array(held)
        points, values = simplex.maximise(self, sets, starts, np.array(steps, float), held)
        folded = np.stack([axis.fold(column) for axis, column in zip(self.axes, points.T)], axis=1)
        return np.where(held[:, None] == np.arange(len(self.axes)), points, folded), values
