"""The optimizers as members of `torch.optim`."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import transcriptions
from commands import ROOT
from methods import METHODS, build
from twinstep import optim
from twinstep.theory import certified_gain_limit

every_method = pytest.mark.parametrize("name", METHODS)


def weights(*shape, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(dtype).requires_grad_()


def descend(optimizer, params, steps=10, sign=1):
    def closure():
        optimizer.zero_grad()
        loss = sign * sum(((param - 1) ** 2 + param.sin()).sum() / 3 for param in params)
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return [param.detach() for param in params]


def alone(name, param, steps=10, **changes):
    return descend(build(name, [param], **changes), [param], steps)[0]


@every_method
def test_groups_keep_their_own_settings_and_dtypes(name):
    params = [
        weights(5),
        weights(3, seed=1),
        weights(4, dtype=torch.float32),
        weights(),
        weights(0),
    ]
    groups = [{"params": params[:1], "lr": 0.005}, {"params": params[1:]}]
    slow, usual, single, scalar, _ = descend(build(name, groups), params)
    torch.testing.assert_close(slow, alone(name, weights(5), lr=0.005), rtol=0, atol=0)
    torch.testing.assert_close(usual, alone(name, weights(3, seed=1)), rtol=0, atol=0)
    torch.testing.assert_close(scalar, alone(name, weights()), rtol=0, atol=0)
    torch.testing.assert_close(single, alone(name, weights(4)).float())


@every_method
def test_maximize_ascends(name):
    param = weights(6)
    (ascended,) = descend(build(name, [param], maximize=True), [param], sign=-1)
    torch.testing.assert_close(ascended, alone(name, weights(6)), rtol=0, atol=0)


@every_method
@given(order=st.permutations(range(4)), grad_order=st.permutations(range(4)), gaps=st.booleans())
def test_any_memory_layout(name, order, grad_order, gaps):
    def laid_out(values, order, gaps=False):
        memory = torch.zeros([*(values.shape[i] for i in order), 1 + gaps], dtype=values.dtype)
        return memory[..., 0].permute(*np.argsort(order).tolist()).copy_(values)

    start = weights(2, 3, 1, 5).detach()
    plain, odd = start.clone(), laid_out(start, order, gaps)
    optimizer = build(name, [plain, odd])

    def closure():
        plain.grad, odd.grad = plain.cos(), laid_out(odd.cos(), grad_order)
        return 0.0

    for _ in range(3):
        optimizer.step(closure)
    torch.testing.assert_close(odd, plain, rtol=0, atol=1e-14)


@every_method
def test_gradients_are_left_alone_and_idle_parameters_rest(name):
    used, idle, grad = weights(4), weights(4), weights(4, seed=1).detach()
    used.grad = grad.clone()
    optimizer = build(name, [used, idle], maximize=True)
    optimizer.step(lambda: 0.0, normalizer=3.0)
    assert torch.equal(used.grad, grad) and not torch.equal(used, weights(4))
    assert torch.equal(idle, weights(4)) and idle not in optimizer.state
    # Its count of steps begins when it first has a gradient.
    descend(optimizer, [used, idle], sign=-1)
    torch.testing.assert_close(idle.detach(), alone(name, weights(4)), rtol=0, atol=0)


def test_adam3_follows_a_schedule_and_reports_x():
    param, settings = weights(5), dict(betas=(0.5, 0.9, 0.5))
    optimizer = optim.Adam3([param], 0.1, **settings)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
    path = transcriptions.adam3(
        weights(5).detach().numpy(), lambda w, k: w, lambda k: 0.1 * 0.8**k, **settings
    )
    x = param.detach().clone()
    for _ in range(20):
        param.grad = param.detach().clone()
        optimizer.step()
        schedule.step()
        np.testing.assert_allclose(param.detach(), next(path), rtol=0, atol=1e-12)
        x = (x + param.detach()) / 2  # x − ηd is halfway from x to x − 2ηd
        torch.testing.assert_close(optimizer.x(param), x, rtol=0, atol=1e-12)
    assert sum(isinstance(value, torch.Tensor) for value in optimizer.state[param].values()) == 3


@pytest.mark.parametrize("name", ["adam3", "oadagrad", "sadam"])
def test_zero_gradient_without_eps_is_no_step(name):
    param = weights(3, dtype=torch.float32)
    param.grad = torch.zeros(3)
    build(name, [param], eps=0.0).step()
    assert torch.equal(param, weights(3, dtype=torch.float32))


def test_autograd_notices_the_step():
    param = weights(3)
    loss, param.grad = (param * param).sum(), torch.ones_like(param)
    optim.Adam3([param]).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_threaded_step_keeps_torchs_thread_count():
    code = """
import sys, torch
from twinstep.optim import Adam3
torch.set_num_threads(2)
param = torch.zeros(100_000); param.grad = param + 1
Adam3([param]).step()
assert torch.get_num_threads() == 2 and (param < 0).all()
assert not {"pytorch_lightning", "hydra", "wandb", "sklearn"} & set(sys.modules)
"""
    environment = {"PYTHONPATH": str(ROOT / "src"), "NUMBA_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)


def test_the_tuner_refuses_gains_above_the_certified_limit():
    limit = certified_gain_limit(0.5, 1e-6)
    param = weights(2)
    with pytest.raises(ValueError, match=f"limit {limit:.6g}"):
        optim.HighOrderTuner([param], lr=limit * 1.001)
    optim.HighOrderTuner([param], lr=10, certified=False)
    tuner = optim.HighOrderTuner([param], lr=limit)
    tuner.param_groups[0]["lr"] *= 2  # as a scheduler would
    with pytest.raises(ValueError, match="certified"):
        descend(tuner, [param])
    assert torch.equal(param, weights(2))


def test_the_tuner_is_nesterovs_method_on_a_constant_problem():
    hessian, gamma, beta = np.array([1.0, 0.1, 0.01]), 8.0, 0.1
    param = torch.ones(3, dtype=torch.float64)
    tuner = optim.HighOrderTuner([param], gamma, beta, mu=0, certified=False)
    tuner.set_vartheta(param, param - gamma * torch.tensor(hessian))

    def closure():
        param.grad = torch.tensor(hessian) * param
        return 0.0

    path = transcriptions.nesterov(np.ones(3), lambda w, k: hessian * w, gamma * beta, 1 - beta)
    for _ in range(30):
        tuner.step(closure)
        np.testing.assert_allclose(param, next(path), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["ht", "extra_adam"])
@pytest.mark.parametrize("closure", [None, lambda: None])
def test_two_gradient_methods_need_a_real_closure(name, closure):
    with pytest.raises(ValueError, match="needs a closure"):
        build(name, [weights(2)]).step(closure)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("adam3", dict(lr=-1), "lr must"),
        ("adam3", dict(lr=float("nan")), "lr must"),
        ("adam3", dict(betas=(0.5, 0.9)), "3 numbers"),
        ("adam3", dict(betas=(0.5, 1, 0.5)), r"betas\[1\]"),
        ("adam3", dict(beta1_decay=0), "beta1_decay"),
        ("adam3", dict(max_decay=1.1), "max_decay"),
        ("oadagrad", dict(eps="1e-8"), "eps"),
        ("ht", dict(beta=1), "beta"),
        ("ht", dict(mu=-0.1), "mu"),
    ],
)
def test_bad_settings_are_named(name, changes, message):
    with pytest.raises(ValueError, match=message):
        build(name, [weights(2)], **changes)
    with pytest.raises(ValueError, match=message):
        build(name, [{"params": [weights(2)], **changes}])


def test_bad_tensors_are_refused_before_any_parameter_moves():
    good, half = weights(2), weights(2, dtype=torch.float16)
    with pytest.raises(ValueError, match="float32 or float64"):
        descend(optim.Adam3([good, half]), [good, half])
    good.grad = good.grad.to_sparse()
    with pytest.raises(ValueError, match="sparse"):
        optim.Adam3([good]).step()
    with pytest.raises(ValueError, match="normalizer"):
        optim.NLMS([good], 1).step(normalizer=0)
    assert torch.equal(good, weights(2))
