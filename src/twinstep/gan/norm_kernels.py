"""Affine InstanceNorm followed by LeakyReLU, with its first two derivatives, in numba.

Arrays are (images, pixels, channels). With r = 1/√(var h + ε) and x̂ = r(h − mean h) over an
image's pixels, the layer is a = s·(γx̂ + β), where s is 1 or the leak. `constants` holds ε, the
leak, 1/pixels and 1 in the arrays' type, since literals would widen float32.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from twinstep.loops.cache import cached_jit

Array = NDArray[Any]

_kernel = cached_jit(parallel=True, nogil=True, error_model="numpy")
_image = cached_jit(nogil=True, error_model="numpy", fastmath={"contract"})


@_image
def _forward(h: Array, affine: Array, constants: Array, moments: Array, out: Array) -> None:
    eps, leak, share, one = constants
    gamma, beta, mean, r = affine[0], affine[1], moments[0], moments[1]
    pixels, channels = h.shape
    moments[:] = 0
    for p in range(pixels):
        for c in range(channels):
            mean[c] += share * h[p, c]
    for p in range(pixels):
        for c in range(channels):
            r[c] += (h[p, c] - mean[c]) * (h[p, c] - mean[c])
    for c in range(channels):
        r[c] = one / np.sqrt(share * r[c] + eps)
    for p in range(pixels):
        for c in range(channels):
            u = gamma[c] * ((h[p, c] - mean[c]) * r[c]) + beta[c]
            out[p, c] = u if u > 0 else leak * u


@_image
def _pull(
    h: Array,
    a: Array,
    g: Array,
    gamma: Array,
    constants: Array,
    moments: Array,
    sums: Array,
    out: Array,
) -> None:
    """With q = s·g: out = γr(q − mean q − x̂ mean qx̂), and `sums` = (Σqx̂, Σq), by γ and β."""
    _, leak, share, _ = constants
    mean, r, by_gamma, by_beta = moments[0], moments[1], sums[0], sums[1]
    pixels, channels = h.shape
    sums[:] = 0
    for p in range(pixels):
        for c in range(channels):
            out[p, c] = g[p, c] if a[p, c] > 0 else leak * g[p, c]
        for c in range(channels):
            by_gamma[c] += out[p, c] * (h[p, c] - mean[c])
            by_beta[c] += out[p, c]
    by_gamma *= r
    gain, offset, tilt = gamma * r, share * by_beta, share * by_gamma * r
    for p in range(pixels):
        for c in range(channels):
            out[p, c] = gain[c] * (out[p, c] - offset[c] - tilt[c] * (h[p, c] - mean[c]))


@_image
def _pull_derivative(
    h: Array,
    a: Array,
    g: Array,
    w: Array,
    gamma: Array,
    constants: Array,
    moments: Array,
    sums: Array,
    by_gamma: Array,
    by_h: Array,
    by_g: Array,
) -> None:
    """The gradients of ⟨w, pull(h, g)⟩ = γr·pixels·(mean wq − mean w mean q − mean wx̂ mean qx̂)."""
    _, leak, share, one = constants
    mean, r = moments[0], moments[1]
    pixels, channels = h.shape
    w_mean, w_x, w_q = np.zeros_like(r), np.zeros_like(r), np.zeros_like(r)
    for p in range(pixels):
        for c in range(channels):
            by_h[p, c] = g[p, c] if a[p, c] > 0 else leak * g[p, c]
        for c in range(channels):
            w_mean[c] += w[p, c]
            w_x[c] += w[p, c] * (h[p, c] - mean[c])
            w_q[c] += w[p, c] * by_h[p, c]
    w_mean, w_x, w_q = share * w_mean, share * w_x * r, share * w_q
    q_x, q_mean = share * sums[0], share * sums[1]
    inner = w_q - w_mean * q_mean - w_x * q_x
    by_gamma[:] = r * inner / share
    gain, tilt = gamma * r, w_x * r
    on_h, on_q, on_w = (
        -gain * r * r * (inner - (one + one) * w_x * q_x),
        -gain * tilt,
        -gain * r * q_x,
    )
    offset = on_q * q_mean + on_w * w_mean
    for p in range(pixels):
        for c in range(channels):
            centred = h[p, c] - mean[c]
            by_h[p, c] = on_h[c] * centred + on_q[c] * by_h[p, c] + on_w[c] * w[p, c] - offset[c]
        for c in range(channels):
            by_q = gain[c] * (w[p, c] - w_mean[c] - tilt[c] * (h[p, c] - mean[c]))
            by_g[p, c] = by_q if a[p, c] > 0 else leak * by_q


@_kernel
def forward(h: Array, affine: Array, constants: Array, moments: Array, out: Array) -> None:
    for i in numba.prange(len(h)):
        _forward(h[i], affine, constants, moments[i], out[i])


@_kernel
def pull(*arrays: Array) -> None:
    h, a, g, gamma, constants, moments, sums, out = arrays
    for i in numba.prange(len(h)):
        _pull(h[i], a[i], g[i], gamma, constants, moments[i], sums[i], out[i])


@_kernel
def pull_derivative(*arrays: Array) -> None:
    h, a, g, w, gamma, constants, moments, sums, by_gamma, by_h, by_g = arrays
    for i in numba.prange(len(h)):
        _pull_derivative(
            h[i], a[i], g[i], w[i], gamma, constants, moments[i], sums[i], by_gamma[i], by_h[i],
            by_g[i],
        )  # fmt: skip
