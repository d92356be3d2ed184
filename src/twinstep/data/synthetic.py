"""Seeded regression streams, made chunk by chunk."""

import math
from functools import lru_cache

import numpy as np

from twinstep.checks import finite, in_range, one_of, positive, require_memory, whole
from twinstep.data import randomness
from twinstep.data.source import Source
from twinstep.loops.cache import cached_jit
from twinstep.loops.chunk import Array

REGRESSORS = ("constant", "white", "correlated", "jumping", "fading")
NOISES = ("gaussian", "biased", "heavy_tailed")

_BLOCK = 8192  # samples of the correlated signal that share one run-in
_FREEDOM = 3.0  # of the heavy-tailed noise: the least whole number with a finite variance


class SyntheticStream(Source):
    """y = φᵀθ* + η. The replicas share θ*, whose entries have a root mean square of 1.

    Args:
        seed: Fixes θ* and every replica's stream.
        dim: The number of regressors.
        regressors: "white" is the last `dim` values of a white Gaussian signal, and "correlated"
            those of an AR(1) signal. "jumping" is white, and `jump` times larger in every other
            `period`. "constant" is one unit vector. "fading" is that vector times k^(−1/4); like
            "constant", it does not excite the other directions.
        scale: Multiplies the regressors.
        noise: "gaussian", "biased" (Gaussian with mean `bias`) or "heavy_tailed" (Student's t).
        noise_std: The noise's standard deviation.
    """

    def __init__(
        self,
        seed: int = 0,
        dim: int = 16,
        regressors: str = "white",
        scale: float = 1.0,
        correlation: float = 0.95,
        jump: float = 100.0,
        period: int = 1000,
        noise: str = "gaussian",
        noise_std: float = 0.1,
        bias: float = 0.1,
        replicas: int = 1,
    ) -> None:
        super().__init__()
        self.dim, self.replicas = whole("dim", dim), whole("replicas", replicas)
        require_memory(f"dim={dim} with replicas={replicas}", 128 * replicas * (dim + _BLOCK // 4))
        self._regressors = one_of("regressors", regressors, REGRESSORS)
        self._noise = one_of("noise", noise, NOISES)
        self._scale, self._jump = positive("scale", scale), positive("jump", jump)
        self._period = whole("period", period)
        self._correlation = in_range("correlation", correlation, -0.9999, 0.9999, "[]")
        self.noise_std = in_range("noise_std", noise_std, 0)
        self.noise_mean = finite("bias", bias) * (noise == "biased")
        self._signal_keys = randomness.keys(seed, "regressors", replicas)
        self._noise_keys = randomness.keys(seed, "noise", replicas)
        truth, direction = randomness.normal(randomness.keys(seed, "truth", 2), 0, dim)
        self.truth: Array = truth / math.sqrt(math.fsum(truth**2) / dim)
        self._direction = direction / math.sqrt(math.fsum(direction**2))
        self._block = lru_cache(maxsize=2)(self._correlated_block)

    def rows(self, start: int, stop: int) -> tuple[Array, Array]:
        """φ as (replicas, rows, dim) and y as (replicas, rows), for rows `start` to `stop`."""
        k, size = np.arange(start, stop), np.full(stop - start, self._scale)
        if self._regressors == "jumping":
            size[k // self._period % 2 == 1] *= self._jump
        elif self._regressors == "fading":
            size /= np.sqrt(np.sqrt(k + 1))
        if self._regressors in ("constant", "fading"):
            signal, shift = np.tile(self._direction, (self.replicas, 1)), 0
        else:
            signal, shift = self._signal(start, stop + self.dim - 1), 1
        phi, y = np.empty((self.replicas, stop - start, self.dim)), self._noise_of(start, stop)
        _fill(signal, shift, size, self.truth, phi, y)
        return phi, y

    def _noise_of(self, start: int, stop: int) -> Array:
        if self._noise == "heavy_tailed":
            return self.noise_std * randomness.student(self._noise_keys, start, stop, _FREEDOM)
        return self.noise_mean + self.noise_std * randomness.normal(self._noise_keys, start, stop)

    def _signal(self, start: int, stop: int) -> Array:
        if self._regressors != "correlated":
            return randomness.normal(self._signal_keys, start, stop)
        blocks = range(start // _BLOCK, (stop - 1) // _BLOCK + 1)
        return np.hstack(
            [self._block(b)[:, max(start - b * _BLOCK, 0) : stop - b * _BLOCK] for b in blocks]
        )

    def _correlated_block(self, index: int) -> Array:
        # The filter starts so far back that its start is below float64's resolution.
        run_in = math.ceil(37 / (1 - abs(self._correlation)))
        shocks = randomness.normal(self._signal_keys, index * _BLOCK - run_in, (index + 1) * _BLOCK)
        _autoregress(shocks, self._correlation)
        return shocks[:, run_in:]


@cached_jit()
def _autoregress(signals: Array, rho: float) -> None:
    for signal in signals:
        for t in range(1, len(signal)):
            signal[t] = rho * signal[t - 1] + math.sqrt(1 - rho * rho) * signal[t]


@cached_jit(fastmath={"reassoc"})
def _fill(signal: Array, shift: int, size: Array, truth: Array, phi: Array, y: Array) -> None:
    """Write each row's window of `signal` to `phi`, and add φᵀθ* to `y`."""
    replicas, rows, dim = phi.shape
    for r in range(replicas):
        for t in range(rows):
            window, total = signal[r, t * shift :], 0.0
            for i in range(dim):
                phi[r, t, i] = size[t] * window[i]
                total += phi[r, t, i] * truth[i]
            y[r, t] += total
