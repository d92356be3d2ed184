"""The baselines against other libraries' own."""

import numpy as np
import pytest
import torch

import transcriptions
from twinstep import optim

ADAM = dict(lr=0.05, betas=(0.6, 0.95))
START = np.array([1.0, -2.0, 0.5])
STEPS = 30


def field(w):
    return np.sin(w) + 0.3 * np.roll(w, 1)


def follow(make, step=lambda optimizer, closure: optimizer.step(closure)):
    param = torch.tensor(START, requires_grad=True)
    optimizer = make([param])

    def closure():
        param.grad = torch.tensor(field(param.detach().numpy()))
        return 0.0

    for _ in range(STEPS):
        step(optimizer, closure)
    return param.detach().numpy()


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("ours", "theirs", "shared", "extra"),
    [
        (optim.SimultaneousAdam, torch.optim.Adam, ADAM | dict(eps=1e-3), {}),
        (optim.AMSGrad, torch.optim.Adam, ADAM | dict(eps=1e-3), dict(amsgrad=True)),
        (optim.GradientDescent, torch.optim.SGD, dict(lr=0.1), {}),
        (optim.Nesterov, torch.optim.SGD, dict(lr=0.1, momentum=0.8), dict(nesterov=True)),
    ],
)
def test_torch(ours, theirs, shared, extra):
    assert_close(
        follow(lambda p: ours(p, **shared)), follow(lambda p: theirs(p, **shared, **extra))
    )


def test_coopers_extra_adam():
    from cooper.optim import ExtraAdam

    def both_halves(optimizer, closure):
        closure()
        optimizer.extrapolation()
        closure()
        optimizer.step()

    # Cooper adds ε before the bias correction, so the two agree without it.
    theirs = follow(lambda p: ExtraAdam(p, eps=0, **ADAM), both_halves)
    assert_close(follow(lambda p: optim.ExtraAdam(p, eps=0, **ADAM)), theirs)


@pytest.fixture
def optax():
    import jax
    import optax

    jax.config.update("jax_enable_x64", True)
    return optax


def test_optax_optimistic_adam(optax):
    theirs = optax.optimistic_adam_v2(0.05, b1=0.6, b2=0.95, nesterov=False)
    w, state = START, theirs.init(START)
    for step in range(STEPS):
        update, state = theirs.update(field(w), state)
        # optax takes A₀ = A₁, which halves the first step; we take A₀ = 0, as the paper does.
        w = w + np.asarray(update) * (2 if step == 0 else 1)
    assert_close(follow(lambda p: optim.OptimisticAdam(p, **ADAM)), w)


def test_optax_lookahead(optax):
    theirs = optax.lookahead(optax.adam(0.05, 0.6, 0.95), sync_period=4, slow_step_size=0.3)
    w = optax.LookaheadParams.init_synced(START)
    state = theirs.init(w)
    for _ in range(STEPS):
        update, state = theirs.update(field(np.asarray(w.fast)), state, w)
        w = optax.apply_updates(w, update)
    assert_close(
        follow(lambda p: optim.Lookahead(optim.SimultaneousAdam(p, **ADAM), 4, 0.3)), w.fast
    )


def test_alternating_adam_is_two_adams_taking_turns():
    players = [torch.tensor(START), torch.tensor(START[::-1].copy())]
    optimizer = optim.AlternatingAdam([{"params": [p]} for p in players], critic_steps=3, **ADAM)

    def closure():
        players[0].grad, players[1].grad = players[0].sin() + players[1], -players[0]
        return 0.0

    x, y = START, START[::-1]
    for_x, for_y = (transcriptions.AdamDirection(ADAM["betas"], 1e-8) for _ in range(2))
    for _ in range(STEPS):
        optimizer.step(closure)
        for _ in range(3):
            y = y - 0.05 * for_y(-x)
        x = x - 0.05 * for_x(np.sin(x) + y)
    assert_close(torch.stack(players), [x, y])
