"""The truth for a family's data sets: found once, kept on disk, and searched much harder where it is disputed."""

import hashlib
import math
import os
import pickle
from pathlib import Path

import jax
import numpy as np

from benchmarks.awkward import grid

VERSION = 1  # of the searches; raising it discards every cache


def reference(family, count, tolerance, cache=None):
    return (Exact if family.profile else Searched)(family, count, tolerance, cache)


class Exact:
    def __init__(self, family, count, tolerance, cache):
        path = _path(cache, family, tolerance, family.grid.tolist())
        self.truths = _load(path, [])[:count]
        if len(self.truths) < count:
            self.truths = grid.solve(family, family.batch(count), tolerance)
            _save(path, self.truths)

    def reexamine(self, answers):
        """An exact profile needs no second look."""

    def statistic(self, index, value):
        return math.nan


class Searched:
    def __init__(self, family, count, tolerance, cache):
        from benchmarks.awkward import brute, likelihood  # these need Numba

        self._likelihood, self._path = likelihood.Likelihood(family, count), _path(cache, family, tolerance)
        self._profiles = _load(self._path, {})
        self._searches, self.truths = {}, [None] * count

        def search(index, hard):
            profile = self._profiles.setdefault(index, brute.Profile())
            self._searches[index] = brute.Search(self._likelihood, profile, index, tolerance, hard)
            return self._searches[index]

        self._search = search
        self._run({index: search(index, hard=False).solve() for index in range(count)})

    def reexamine(self, answers):
        """Search again with many more starts, from the fitter's maximum too, and at each end that it claims."""
        programs = {}
        for index, answer in answers.items():
            search = self._search(index, hard=True)
            point = self._likelihood.point(answer.params) if answer.params else np.array(np.nan)
            ends = [search.axis.coordinate(end) for end in (answer.lower, answer.upper) if math.isfinite(end)]
            programs[index] = search.solve(point if np.isfinite(point).all() else None, filter(math.isfinite, ends))
        self._run(programs)

    def statistic(self, index, value):
        return self._searches[index].statistic(value) if math.isfinite(value) else math.nan

    def _run(self, programs):
        with np.errstate(invalid="ignore"):
            self._likelihood.run(programs)
        for index in programs:
            self.truths[index] = self._searches[index].truth()
        _save(self._path, self._profiles)


def _path(cache, family, *settings):
    """The name depends on the family's settings, its first data sets, and its log-likelihood near the start."""
    if cache is None:
        return None
    numbers, rng = [], np.random.default_rng(0)
    with jax.enable_x64(True):
        logpdf = jax.jit(family.stable_logpdf or family.logpdf)
        for data in map(family.data, range(8)):
            params = {label: rng.uniform(0.8, 1) * (x + 0.01) for label, x in sorted(family.start(data).items())}
            numbers += [float(logpdf(params, data).sum()), *(column.sum() for column in data.values())]
    described = VERSION, family.target, family.bounds, family.search, family.effort, settings
    digest = hashlib.sha256((repr(described) + " ".join(f"{x:.7g}" for x in numbers)).encode()).hexdigest()
    return Path(cache) / f"{family.name}-{digest[:12]}.pickle"


def _load(path, default):
    return pickle.loads(path.read_bytes()) if path and path.exists() else default


def _save(path, contents):
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(contents))
        partial.replace(path)
