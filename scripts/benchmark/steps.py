"""Optimizer steps on the GAN's own parameters, in float32."""

from collections.abc import Iterator

import torch
from cooper.optim import ExtraAdam as CooperExtraAdam
from timing import Row, Timing, duration, race, versus

from twinstep import optim
from twinstep.gan import dcgan

ADAM = dict(lr=5e-4, betas=(0.5, 0.9))
# The tensors that a step reads, plus those that it writes.
TRAFFIC = {
    optim.Adam3: 9,
    optim.AMSGrad: 9,
    optim.OptimisticAdam: 9,
    optim.SimultaneousAdam: 7,
    optim.OptimisticAdagrad: 7,
    optim.ExtraAdam: 15,
    optim.HighOrderTuner: 10,
    optim.Nesterov: 5,
    optim.NLMS: 3,
}


def parameters(width: int) -> list[torch.Tensor]:
    torch.manual_seed(0)
    params = [
        *dcgan.generator(3, 32, 100, width).parameters(),
        *dcgan.critic(3, 32, width).parameters(),
    ]
    for param in params:
        param.grad = torch.randn_like(param)
    return params


def allocated_bytes(step) -> int:
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        step()
    return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())


def rivals(width: int) -> Iterator[Row]:
    ours, same = optim.Adam3(parameters(width)), optim.AMSGrad(parameters(width), **ADAM)
    fused = torch.optim.Adam(parameters(width), amsgrad=True, fused=True, **ADAM)
    cooper = CooperExtraAdam(parameters(width), **ADAM)
    count = sum(param.numel() for param in ours.param_groups[0]["params"])

    def both_halves() -> None:
        cooper.extrapolation()
        cooper.step()

    rounds = min(200, 2 * 10**8 // count)
    # Each steps back to back, so that each has the cache to itself.
    calls = ours.step, fused.step, same.step, both_halves
    mine, torchs, _, halves = (race(call, rounds=rounds)[0] for call in calls)
    torch.testing.assert_close(*(o.param_groups[0]["params"] for o in (same, fused)))
    work = f"`Adam3.step`, {count / 1e6:.1f}M parameters"
    yield versus(work, mine, "Cooper `ExtraAdam` half-step", Timing(halves.best / 2, 0), 4)
    yield versus(work, mine, "torch fused AMSGrad", torchs, 1 / 1.2)._replace(first=None)
    if count < 10**6:
        mine, halves = race(ours.step, both_halves, rounds=rounds)
        row = versus("The same, cache cold", mine, "Cooper", Timing(halves.best / 2, 0), None)
        yield row._replace(first=None)


def rows() -> Iterator[Row]:
    for width in 36, 100, 268:
        yield from rivals(width)
    params = parameters(268)
    size = 4 * sum(param.numel() for param in params)
    for kind, traffic in TRAFFIC.items():
        optimizer = kind(params, lr=5e-4)
        (timing,) = race(lambda optimizer=optimizer: optimizer.step(lambda: 0), rounds=15)
        bandwidth = traffic * size / timing.best / 1e9
        if kind is optim.Adam3:
            reference, extra = bandwidth, allocated_bytes(optimizer.step)
            tensors = sum(map(torch.is_tensor, optimizer.state[params[0]].values()))
            yield Row("`Adam3.step`, memory", f"{tensors} state tensors; {extra} bytes allocated")
            continue
        yield Row(
            f"`{kind.__name__}.step`, {size / 4e6:.1f}M parameters",
            f"{duration(timing.best)}, {bandwidth:.0f} GB/s",
            f"`Adam3`: {reference:.0f} GB/s",
            bandwidth / reference,
            first=timing.first,
        )
