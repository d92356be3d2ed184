"""Random numbers addressed by their position, so that no generator state needs saving.

Each stream is SplitMix64 (Steele, Lea and Flood 2014) under its own key.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from twinstep.loops.cache import cached_jit
from twinstep.loops.chunk import Array

Keys = NDArray[np.uint64]


def keys(seed: int, purpose: str, count: int = 1) -> Keys:
    """The keys of `count` independent streams. The first ones do not depend on `count`."""
    digests = (hashlib.sha256(f"{seed}/{purpose}/{i}".encode()).digest()[:8] for i in range(count))
    return np.frombuffer(b"".join(digests), "<u8").copy()


@cached_jit(inline="always")
def uniform_at(key: np.uint64, position: int) -> float:
    """One number in the open interval (0, 1)."""
    z = key + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12))) + 0.5) * 2.0**-52


@cached_jit()
def uniform(streams: Keys, start: int, stop: int) -> Array:
    """Positions `start` to `stop` of each stream, as (streams, positions)."""
    out = np.empty((len(streams), stop - start))
    for i, key in enumerate(streams):
        for t in range(stop - start):
            out[i, t] = uniform_at(key, start + t)
    return out


@cached_jit()
def discrete(streams: Keys, start: int, stop: int, values: Array, cumulative: Array) -> Array:
    """Draws from `values`, as (positions, streams); `cumulative` sums their probabilities."""
    out = np.empty((stop - start, len(streams)))
    for i in range(len(streams)):
        key, column = streams[i], out[:, i]
        if len(values) == 2:
            first, second, chance = values[0], values[1], cumulative[0]
            for t in range(stop - start):
                column[t] = second if chance < uniform_at(key, start + t) else first
        else:
            for t in range(stop - start):
                column[t] = values[np.searchsorted(cumulative[:-1], uniform_at(key, start + t))]
    return out


def normal(streams: Keys, start: int, stop: int) -> Array:
    return np.asarray(ndtri(uniform(streams, start, stop)))


def student(streams: Keys, start: int, stop: int, freedom: float) -> Array:
    """Student's t with unit variance, by Bailey's polar method."""
    pairs = uniform(streams, 2 * start, 2 * stop)
    radius = np.sqrt((freedom - 2) * (pairs[:, ::2] ** (-2 / freedom) - 1))
    return np.asarray(radius * np.cos(2 * np.pi * pairs[:, 1::2]))
