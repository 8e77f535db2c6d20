"""The maximum and the interval's ends of any family, by derivative-free searches from many starts.

Any point bounds the profile from below, so it proves that a value of the target is inside the region. Only "outside"
needs a global search. So the profile is traced outwards in small steps, each from its neighbours, and the first node
outside is searched from many starts; if that brings it inside, the tracing goes on.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from benchmarks.awkward.judge import CRITICAL, Truth
from benchmarks.awkward.likelihood import FREE, Request

STARTS, HARD_STARTS = 32, 400  # for the maximum and for each end
CANDIDATES = 8  # random points, of which a start is the best
IMPROVEMENT = 1e-3  # log-likelihood that counts as a new solution
ROUNDS = 300  # of tracing, after which the truth is unknown
BRACKET = 0.06  # in W, across which a crossing is interpolated
LEVEL = 2e-3  # in W, between the last two nodes of an open end
LOSS = 2e-4  # log-likelihood that a finite maximum loses when a parameter moves out
# In search coordinates:
FIRST_STEP, LARGEST_STEP, LARGEST_FAR_STEP, RESOLUTION = 0.005, 0.12, 0.7, 1e-7
JUMP = 1e-4  # how near an end must be to a jump in W, where no tolerance in W can be met
FAR = 0.45  # the share of the way from the plausible range to the end of the span, past which level means open


@dataclass
class Node:
    """The best point known with the target held at one value."""

    point: np.ndarray
    loglik: float
    starts: int = 0  # of the largest global search here
    tried: dict = field(default_factory=dict)  # the log-likelihood of each neighbour when it served as a start


@dataclass
class Profile:
    """All that is known of one data set; further searches only add to it."""

    nodes: dict = field(default_factory=dict)  # by the target's coordinate
    maxima: list = field(default_factory=list)  # the points of distinct local maxima
    starts: int = 0
    attained: bool | None = None

    @property
    def peak(self):
        return max(self.nodes, key=lambda u: self.nodes[u].loglik)

    def add(self, u, point, loglik):
        node = self.nodes.setdefault(u, Node(point, loglik))
        if loglik > node.loglik:
            node.point, node.loglik = point, loglik


class Search:
    """The searches on one data set. Methods that search are generators, for `Likelihood.run`."""

    def __init__(self, likelihood, profile, index, tolerance, hard=False):
        self.likelihood, self.profile, self.nodes = likelihood, profile, profile.nodes
        self.target, self.axis = likelihood.target, likelihood.axes[likelihood.target]
        self.tolerance, self.thresholds = tolerance, (CRITICAL - tolerance, CRITICAL + tolerance)
        self.starts = int((HARD_STARTS if hard else STARTS) * likelihood.family.effort)
        self.rng = np.random.default_rng([index, len(self.nodes)])
        self.claimed, self.finished = None, False

    def solve(self, claimed_point=None, claimed_ends=()):
        """A fitter's claims only add a start and nodes, and choose among maxima that tie."""
        if self.profile.starts < self.starts:
            yield from self._maximise([Request(self._random(), 0.3) for _ in range(self.starts)])
            yield from self._maximise(self._scattered(self.nodes[self.profile.peak].point, self.starts // 2))
            self.profile.starts = self.starts
        if claimed_point is not None:
            self.claimed = yield from self._maximise([Request(claimed_point[None], 0.01)])
        for u in map(float, claimed_ends):
            nearest = min(self.nodes, key=lambda other: abs(other - u))
            if abs(nearest - u) > RESOLUTION:
                yield from self._hold([self._from(nearest, u)])
                yield from self._hold(self._globally(u))
        for _ in range(ROUNDS):
            best = self.nodes[self.profile.peak].loglik
            requests = [request for side in (0, 1) for request in self._next(side)]
            if not requests:
                self.finished = True
                break
            yield from self._hold(requests)
            if self.nodes[self.profile.peak].loglik > best + IMPROVEMENT:
                yield from self._maximise([Request(self.nodes[self.profile.peak].point[None], 0.1)])
        if self.profile.attained is None:
            self.profile.attained = yield from self._is_attained()

    def truth(self):
        best = self.nodes[self.profile.peak].loglik
        ends = [[self._crossing(side, threshold) for threshold in self.thresholds] for side in (0, 1)]
        return Truth(best, *ends, self.profile.attained, known=self.finished)

    def statistic(self, value):
        """W at a value of the target, if there is a node there."""
        u = self.axis.coordinate(value)
        nearest = min(self.nodes, key=lambda other: abs(other - u))
        gap = self.nodes[self.profile.peak].loglik - self.nodes[nearest].loglik
        return 2 * gap if abs(nearest - u) <= RESOLUTION else np.nan

    def _maximise(self, requests):
        points, values = yield requests
        order = np.argsort(-values)
        distinct = order[np.append(True, np.diff(values[order]) < -IMPROVEMENT)]
        self.profile.maxima += [points[i] for i in distinct[:6]]
        point, loglik = points[order[0]], values[order[0]]
        if not self.nodes or loglik > self.nodes[self.profile.peak].loglik + IMPROVEMENT:
            self.profile.attained = None
        u = float(point[self.target])
        u = next((other for other in self.nodes if abs(other - u) <= RESOLUTION), u)
        self.profile.add(u, point, loglik)
        return u

    def _hold(self, requests):
        for point, loglik in zip(*(yield requests)):
            self.profile.add(float(point[self.target]), point, loglik)

    def _is_attained(self):
        """Whether the likelihood falls as each parameter goes towards infinity, or a `Log` one towards zero."""
        best, requests = self.nodes[self.profile.peak], []
        for k, axis in enumerate(self.likelihood.axes):
            for side, sign in enumerate((-1, 1)):
                if axis.closed[side]:
                    continue
                if _is_far(axis, side, best.point[k]):
                    return False
                moved = best.point.copy()
                moved[k] = np.clip(moved[k] + sign / 2, *axis.span)
                requests += [Request(moved[None], step, k) for step in (0.5, -0.5, 0.05)]
        return not requests or bool((yield requests)[1].max() < best.loglik - LOSS)

    def _random(self):
        low, high = np.transpose([axis.plausible for axis in self.likelihood.axes])
        return self.rng.uniform(low, high, (CANDIDATES, len(low)))

    def _scattered(self, point, count, held=FREE):
        """Starts that draw some coordinates afresh and keep the rest; a few draw from well beyond the plausible."""
        requests = []
        for number in range(count):
            fresh = self._random()[: 1 + number % 3]
            if number % 4 == 3:
                fresh = fresh + self.rng.normal(0, 1.5, fresh.shape)
            drawn = self.rng.random(len(point)) < self.rng.choice([0.2, 0.5, 1])
            drawn[self.rng.choice([k for k in range(len(point)) if k != held])] = True
            drawn &= np.arange(len(point)) != held
            requests.append(Request(np.where(drawn, fresh, point), self.rng.choice([-0.3, -0.05, 0.05, 0.3]), held))
        return requests

    def _moved(self, points, u, step):
        points = np.array(points)
        points[:, self.target] = u
        return Request(points, step, self.target)

    def _from(self, source, u, *others):
        """A search at `u` from a node, or from the line through it and another."""
        point = self.nodes[source].point
        lines = [point + (self.nodes[other].point - point) * (u - source) / (other - source) for other in others]
        return self._moved([point, *lines], u, np.clip(abs(u - source), 1e-3, 0.2))

    def _globally(self, u):
        node = self.nodes[u]
        node.starts = self.starts
        known = [self._moved([point], u, 0.1) for point in self.profile.maxima[:18]]
        fresh = [self._moved(self._random(), u, 0.3) for _ in range(self.starts // 4)]
        return known + fresh + self._scattered(node.point, self.starts, self.target)

    def _path(self, side):
        """The nodes from the estimate to the first one outside the region, and W at each."""
        centre = self.profile.peak
        best, sign = self.nodes[centre].loglik, 2 * side - 1
        if self.claimed is not None and 2 * (best - self.nodes[self.claimed].loglik) <= self.tolerance:
            centre = self.claimed
        path = sorted((u for u in self.nodes if sign * (u - centre) >= 0), reverse=not side)
        w = [2 * (best - self.nodes[u].loglik) for u in path]
        count = next((i + 1 for i, value in enumerate(w) if value > self.thresholds[1]), len(w))
        return path[:count], w[:count]

    def _largest_step(self, u):
        low, high = self.axis.plausible
        return min(LARGEST_FAR_STEP, LARGEST_STEP * max(1, (high - low) / 2) + max(low - u, u - high, 0) / 3)

    def _next(self, side):
        """The searches that this side needs next: none when its end is settled."""
        path, w = self._path(side)
        requests = self._retries(path, w) + self._refinements(path, w)
        if w[-1] > self.thresholds[1]:
            return requests or (self._globally(path[-1]) if self.nodes[path[-1]].starts < self.starts else [])
        last, step = path[-1], FIRST_STEP
        if len(path) > 1:
            rise = abs(np.sqrt(w[-1]) - np.sqrt(w[-2]))
            if _is_far(self.axis, side, last) and w[-1] - w[-2] < LEVEL * abs(last - path[-2]):
                return requests
            step = min(abs(last - path[-2]) * min(3, 0.4 / (rise + 1e-9)), self._largest_step(last))
        u = float(np.clip(last + (2 * side - 1) * max(step, 10 * RESOLUTION), *self.axis.span))
        return requests + ([self._from(last, u, *path[-2:-1])] if u != last else [])

    def _retries(self, path, w):
        """Nodes near the threshold are searched from each neighbour that has changed."""
        requests = []
        for i, u in enumerate(path):
            if w[i] > CRITICAL - 1:
                for j, behind in ((i - 1, i - 2), (i + 1, i + 2)):
                    if 0 <= j < len(path):
                        loglik, tried = self.nodes[path[j]].loglik, self.nodes[u].tried
                        if loglik > tried.get(path[j], -np.inf) + IMPROVEMENT:
                            tried[path[j]] = loglik
                            requests.append(self._from(path[j], u, *path[max(behind, 0) : behind + 1]))
        return requests

    def _refinements(self, path, w):
        """New nodes at a crossing, in a long gap, and beside a peak of W that might reach the threshold."""
        requests = []
        peaks = {i for i in range(1, len(w) - 1) if w[i] > max(w[i - 1], w[i + 1], CRITICAL / 2)}
        for i, (near, far) in enumerate(pairwise(path)):
            width, change = abs(far - near), abs(w[i + 1] - w[i])
            crossed = [threshold for threshold in self.thresholds if w[i] <= threshold < w[i + 1]]
            share = 0.5
            if crossed and change > BRACKET:
                aim = crossed[0] + (BRACKET if crossed[0] - w[i] < w[i + 1] - crossed[0] else -BRACKET) / 4
                share = np.clip((np.sqrt(aim) - np.sqrt(w[i])) / (np.sqrt(w[i + 1]) - np.sqrt(w[i])), 0.1, 0.9)
            elif not (
                width > 1.5 * max(self._largest_step(near), self._largest_step(far))
                or (peaks & {i, i + 1} and change > max(BRACKET, (CRITICAL - max(w[i : i + 2])) / 4))
            ):
                continue
            if width > RESOLUTION:
                requests.append(self._from(near, float(near + share * (far - near)), far))
        return requests

    def _crossing(self, side, threshold):
        path, w = self._path(side)
        i = next((i for i, value in enumerate(w) if value > threshold), None)
        if i is None:
            return self.likelihood.family.limits(self.likelihood.family.target)[side]
        u = path[i - 1] + (path[i] - path[i - 1]) * (threshold - w[i - 1]) / (w[i] - w[i - 1])
        if abs(path[i] - path[i - 1]) <= RESOLUTION and w[i] - w[i - 1] > BRACKET:
            u += (2 * side - 1) * np.sign(threshold - CRITICAL) * JUMP
        return float(self.axis.value(u))


def _is_far(axis, side, u):
    return not axis.closed[side] and (u - axis.plausible[side]) / (axis.span[side] - axis.plausible[side]) > FAR
