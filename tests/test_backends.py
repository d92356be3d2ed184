"""Every back end against the plain transcriptions, in float64."""

from functools import partial

import numpy as np
import pytest
import torch

import transcriptions
from methods import METHODS, build
from twinstep.loops.game import GameChunk, quadratic_field
from twinstep.loops.stream import StreamChunk

STEPS = 60
every_method = pytest.mark.parametrize("name", METHODS)


def reference(name, start, grad):
    trajectory = getattr(transcriptions, name)(start, grad, **METHODS[name][1])
    return transcriptions.after(STEPS, trajectory)


@every_method
@pytest.mark.parametrize("backend", ["fused", "threaded", "tensors"])
def test_step(name, backend, request):
    if backend == "threaded":
        request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
        torch.set_num_threads(2)
    rng = np.random.default_rng(0)
    size = 40_001 if backend == "threaded" else 37
    start, noise = rng.normal(size=size), rng.normal(size=(STEPS, size))
    # A parameter with gaps in its memory takes the path of tensors on other devices.
    param = torch.zeros(size, 2 if backend == "tensors" else 1, dtype=torch.float64)[:, 0]
    optimizer = build(name, [param.copy_(torch.tensor(start))])
    for k in range(STEPS):

        def closure(k=k):
            param.grad = param.sin() + torch.tensor(noise[k])
            return 0.0

        optimizer.step(closure)
    expected = reference(name, start, lambda w, k: np.sin(w) + noise[k])
    np.testing.assert_allclose(param, expected, rtol=0, atol=1e-10)


@every_method
def test_stream_loop(name):
    rng = np.random.default_rng(1)
    phi, y, start = (rng.normal(size=shape) for shape in [(2, STEPS, 19), (2, STEPS), (2, 19)])
    param = torch.tensor(start)
    optimizer = build(name, [param])
    for part in slice(0, 7), slice(7, STEPS):
        targets = y[:, part].copy()
        chunk = StreamChunk(phi[:, part].copy(), targets, 0 * targets, np.zeros((2, 2)))
        assert optimizer.step(chunk=chunk) == targets.shape[1]
    for r in range(2):

        def grad(w, k, r=r):
            row = phi[r, k]
            return row * (row @ w - y[r, k]) / (1 + row @ row if name in ("ht", "nlms") else 1)

        np.testing.assert_allclose(param[r], reference(name, start[r], grad), rtol=0, atol=1e-10)


@every_method
def test_game_loop(name):
    replicas, a, k = 9, 0.7, 0.3
    players = [torch.zeros(replicas, dtype=torch.float64) for _ in range(2)]
    optimizer = build(name, players)
    draws = np.random.default_rng(2).normal(1, 2, (STEPS, len(optimizer.method.rules), replicas))
    for part in draws[:11], draws[11:]:
        optimizer.step(chunk=GameChunk(quadratic_field, (a, k), part, 1.0, np.zeros(replicas)))
    upcoming = iter(draws.reshape(-1, replicas))

    def field(w, _):
        s = next(upcoming)
        return np.array([s + 2 * a * w[0] + k * w[1], -(-s - 2 * a * w[1] + k * w[0])])

    expected = reference(name, np.zeros((2, replicas)), field)
    np.testing.assert_allclose(torch.stack(players), expected, rtol=0, atol=1e-10)
