"""Two gloo processes, for real."""

import json
import os
import signal
import socket

import pytest
import torch

from commands import (
    QUIET,
    ROOT,
    TINY_GAN,
    assert_same_run,
    call,
    checkpoint,
    finish,
    row_count,
    script,
    summary,
    train,
    wait_until,
)
from twinstep.cli import evaluate
from twinstep.data.image_sets import Digits
from twinstep.models.gan import GAN

COMMON = f"{QUIET} {TINY_GAN} model.log_every=1"
LONG = f"{COMMON} steps=120 optimizer=alt_adam lookahead.period=4 eval.samples=101 eval.every=60"


def test_ranks_hold_the_same_weights_and_the_mean_of_their_gradients(tmp_path):
    probe = "optimizer=custom optimizer._target_=ddp_probe.Probe optimizer.lr=0.01"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    options = "trainer=ddp_cpu trainer.precision=64-true steps=3 hydra.run.dir=run"
    finish(script(COMMON, probe, options, env=environment))
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)

    digits, gan = Digits(0, 8), GAN(latent=4, width=4, channels=1, size=8, compiled=False, seed=0)
    gan.double().trainer = type("Trainer", (), {"optimizers": [None]})
    gan.on_fit_start()
    weights = [*gan.generator.parameters(), *gan.critic.parameters()]

    def inputs(first, count):
        return gan.inputs(digits.take(digits.indices(first, first + count)), first)

    for number, (seen_weights, seen_gradients) in enumerate(first):
        shards = [inputs(8 * number + 4 * rank, 4) for rank in range(2)]
        for whole, *halves in zip(inputs(8 * number, 8), *shards, strict=True):
            assert torch.equal(torch.cat(halves), whole) and not torch.equal(*halves)
        with torch.no_grad():
            torch._foreach_copy_(weights, seen_weights)
        both = zip(*(gan.field(None, *shard)[:-1] for shard in shards), strict=True)
        torch.testing.assert_close(
            seen_gradients, [(a + b) / 2 for a, b in both], rtol=0, atol=1e-10
        )


@pytest.fixture(scope="module")
def two_nodes(tmp_path_factory):
    """An unbroken run on two nodes of one process each, under torchrun."""
    folder = tmp_path_factory.mktemp("nodes")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {port}"
    nodes = [
        script(
            LONG,
            "trainer=ddp_cpu trainer.devices=1 trainer.num_nodes=2",
            launcher=f"{torchrun} --node-rank {node}".split(),
            cwd=folder,
        )
        for node in range(2)
    ]
    assert ["finished" in finish(node) for node in nodes] == [True, False]
    (only,) = folder.glob("outputs/*/*")
    return only


def test_scores_gather_over_ranks(two_nodes):
    alone = json.loads(call(evaluate.main, two_nodes).out)
    for name in "digit_score", "digit_fid":
        assert summary(two_nodes)[name] == pytest.approx(alone[name], rel=1e-4)


def test_a_signal_to_one_rank_stops_both_and_resume_is_exact(two_nodes, tmp_path):
    folder = tmp_path / "run"
    process = script(LONG, f"trainer=ddp_cpu hydra.run.dir={folder}")
    wait_until(lambda: row_count(folder) > 2, process)
    process.send_signal(signal.SIGTERM)
    assert "Traceback" not in finish(process, 128 + signal.SIGTERM)
    assert 2 < checkpoint(folder)["iteration"] < 120
    assert "1 ranks (the run has 2)" in train(f"resume={folder} trainer=cpu").err
    finish(script(f"resume={folder}"))
    assert_same_run(folder, two_nodes)


def test_a_sweep_spawns_ranks_that_equal_launched_ones(two_nodes, tmp_path):
    spawning = "trainer=ddp_cpu trainer.strategy=ddp_spawn hydra.sweep.dir=sweep"
    result = train("-m", LONG, spawning, "data.batch_size=7,8")
    assert result.code == 2 and result.err.count("is the global batch") == 1
    assert_same_run(tmp_path / "sweep" / "1", two_nodes)


def test_spawned_ranks_stop_on_a_signal_with_networks_that_cannot_be_pickled(tmp_path):
    own = "model.generator._target_=conditional_gan.Generator model.classes=10 callbacks=best"
    own += " model.critic._target_=conditional_gan.Critic steps=100000 eval.every=2"
    job = dict(SLURM_NTASKS="1", SLURM_PROCID="0", SLURM_LOCALID="0", SLURM_NODEID="0")
    environment = os.environ | job | {"PYTHONPATH": str(ROOT / "examples")}
    spawning = "trainer=ddp_cpu trainer.strategy=ddp_spawn hydra.run.dir=run"
    process = script(COMMON, own, spawning, env=environment)
    wait_until(lambda: row_count(tmp_path / "run") > 4, process)
    process.send_signal(signal.SIGTERM)
    output = finish(process, 128 + signal.SIGTERM)
    assert "Traceback" not in output and "Warning" not in output, output
    assert summary(tmp_path / "run")["steps"] == checkpoint(tmp_path / "run")["iteration"] > 4
    assert summary(tmp_path / "run")["hardware"]["ranks"] == 2
