"""Many Nelder–Mead searches side by side, each restarted until that gains nothing.

Each search is a state machine that asks for one value at a time, so that a single vectorised call serves them all.
"""

import numba
import numpy as np

SPREAD = 1e-6  # log-likelihood across a simplex that has converged
GAIN = 1e-4  # log-likelihood that a run must gain to earn a restart
RESTART_STEP = 0.03
EVALUATIONS = 600  # for each search and free coordinate
REFLECT, EXPAND, CONTRACT = -1, -2, -3  # any other phase is the index of the vertex being evaluated


def maximise(function, sets, starts, steps, held):
    """The best points and values. `function(sets, points)` gives values; coordinate `held`, unless -1, stays put."""
    count, size = starts.shape
    vertices, values = np.zeros((count, size + 1, size)), np.full((count, size + 1), -np.inf)
    phases, last = np.zeros(count, np.int64), np.full(count, -np.inf)
    _begin(vertices, starts, steps, held)
    active, trials = np.arange(count), starts.copy()
    for _ in range(EVALUATIONS * size):
        found = function(sets[active], trials)
        remaining = _advance(active, trials, found, vertices, values, phases, last, held)
        active, trials = active[:remaining], trials[:remaining]
        if not remaining:
            break
    best = np.arange(count), values.argmax(axis=1)
    return vertices[best], values[best]


@numba.njit
def _begin(vertices, starts, steps, held):
    for lane in range(len(starts)):
        for k in range(starts.shape[1]):
            vertices[lane, 0, k] = starts[lane, k]
        _surround(vertices, lane, steps[lane], held[lane])


@numba.njit(inline="always")
def _surround(vertices, lane, step, held):
    size, vertex = vertices.shape[2], 0
    for moved in range(size):
        if moved != held:
            vertex += 1
            for k in range(size):
                vertices[lane, vertex, k] = vertices[lane, 0, k]
            vertices[lane, vertex, moved] += step


@numba.njit
def _advance(active, trials, found, vertices, values, phases, last, held):
    """Take in each search's value, and move the next trials of those that go on to the front."""
    size, remaining = trials.shape[1], 0
    for slot in range(len(active)):
        lane, value = active[slot], found[slot]
        worst, phase = size - (held[lane] >= 0), phases[lane]
        if phase >= 0:
            values[lane, phase] = value
            phase = phase + 1 if phase < worst else REFLECT
        else:
            better = value > values[lane, worst]
            if better:
                values[lane, worst] = value
                for k in range(size):
                    vertices[lane, worst, k] = trials[slot, k]
            if phase == REFLECT and value > values[lane, 0]:
                phase = EXPAND
            elif phase == REFLECT and value <= values[lane, worst - 1]:
                phase = CONTRACT
            elif phase == CONTRACT and not better:
                phase = 1
                for vertex in range(1, worst + 1):
                    values[lane, vertex] = -np.inf
                    for k in range(size):
                        vertices[lane, vertex, k] = (vertices[lane, vertex, k] + vertices[lane, 0, k]) / 2
            else:
                phase = REFLECT

        if phase == REFLECT:
            for vertex in range(1, worst + 1):  # insertion sort, best first
                j = vertex
                while j and values[lane, j] > values[lane, j - 1]:
                    values[lane, j], values[lane, j - 1] = values[lane, j - 1], values[lane, j]
                    for k in range(size):
                        vertices[lane, j, k], vertices[lane, j - 1, k] = vertices[lane, j - 1, k], vertices[lane, j, k]
                    j -= 1
            if not values[lane, 0] - values[lane, worst] > SPREAD:
                if not values[lane, 0] - last[lane] > GAIN:
                    continue
                last[lane], phase = values[lane, 0], 1
                for vertex in range(1, worst + 1):
                    values[lane, vertex] = -np.inf
                _surround(vertices, lane, RESTART_STEP, held[lane])

        factor = -1.0 if phase == REFLECT else 2.0 if phase == EXPAND else 0.5
        for k in range(size):
            if phase >= 0 or k == held[lane]:
                trials[remaining, k] = vertices[lane, max(phase, 0), k]
            else:
                centre = 0.0
                for vertex in range(worst):
                    centre += vertices[lane, vertex, k]
                centre /= worst
                trials[remaining, k] = centre + factor * (vertices[lane, worst, k] - centre)
        phases[lane], active[remaining] = phase, lane
        remaining += 1
    return remaining
