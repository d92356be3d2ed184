"""The point of a box that is nearest in a metric."""

import numpy as np

from twinstep.loops.cache import cached_jit
from twinstep.loops.chunk import Array

_JITTER = 1e-14  # keeps the pivots above 0 where two bounded coefficients can only move together


@cached_jit(error_model="numpy")
def project(point: Array, root: Array, low: Array, high: Array) -> Array:
    """The θ within the bounds that minimises (θ − point)ᵀ P⁻¹ (θ − point), for P = root · rootᵀ.

    Murty's principal pivoting: hold some entries at their bounds, and mend the first entry that is
    outside them, or that is held although it would move inward.
    """
    size = len(point)
    side, columns = np.zeros(size), np.zeros((size, size))  # P's columns are found when needed
    nearest, force, held = point.copy(), np.zeros(size), np.zeros(size, np.intp)
    for _ in range(10 * size + 50):
        for j in range(size):
            if side[j] == 0.0 and not low[j] <= nearest[j] <= high[j]:
                side[j] = 1.0 if nearest[j] > high[j] else -1.0
                for i in range(size):
                    columns[j, i] = 0.0
                    for k in range(root.shape[1]):
                        columns[j, i] += root[i, k] * root[j, k]
                break
            if side[j] * force[j] > 0.0 and low[j] < high[j]:
                side[j] = force[j] = 0.0
                break
        else:
            break
        count = 0
        for j in range(size):
            nearest[j] = point[j]
            if side[j] != 0.0 and columns[j, j] > 0.0:
                held[count], count = j, count + 1
        system = np.empty((count, count + 1))
        for a in range(count):
            j = held[a]
            for b in range(count):
                system[a, b] = columns[j, held[b]] * (1.0 + _JITTER * (a == b))
            system[a, count] = (high[j] if side[j] > 0.0 else low[j]) - point[j]
        for a in range(count):  # Gauss-Jordan elimination
            for b in range(count):
                factor = system[b, a] / system[a, a] * (a != b)
                for k in range(a, count + 1):
                    system[b, k] -= factor * system[a, k]
        for a in range(count):
            j = held[a]
            force[j] = system[a, count] / system[a, a]
            for i in range(size):
                nearest[i] += force[j] * columns[j, i]
    for j in range(size):
        nearest[j] = min(max(nearest[j], low[j]), high[j])
    return nearest
