"""A mistake gets one message, before any work."""

import pytest
import torch

from commands import QUIET, TINY_GAN, train

MISTAKES = [
    ("step=5", "no setting step "),
    ("optimizer.lrr=1", "no setting optimizer.lrr"),
    ("+optimizer.lrr=1", "Did you mean optimizer.lr?"),
    ("+stepz=5", "Did you mean steps?"),
    ("+data.replica=5", "Did you mean data.replicas?"),
    ("+model.widht=5 data=digits", "Did you mean model.width?"),
    ("+trainer.max_epochs=5", "trainer.max_epochs is twinstep's to set. Use steps."),
    ("+trainer.max_steps=5", "Use steps."),
    ("+trainer.profilr=simple", "Did you mean trainer.profiler?"),
    ("+trainer.banana=1", "no setting trainer.banana. The settings are"),
    ("+optimizer.momentum=1", "no setting optimizer.momentum. The settings are"),
    ("trainer.profiler=simple", "write +trainer.profiler="),
    ("+trainer.profiler=slow", "trainer: "),
    ("trainer.strategy=dpp", "dpp"),
    ("+trainer.accumulate_grad_batches=0", "trainer.accumulate_grad_batches must be"),
    ("+trainer.accumulate_grad_batches=2 optimizer=ht", "row by row"),
    ("+trainer.min_steps=11 steps=10", "trainer.min_steps must be at most"),
    ("optimizer=ht optimizer.critic_lr=1", "takes no critic_lr"),
    ("optimizer.critic_lr=-1", "optimizer.critic_lr must be"),
    ("optimizer=rls scheduler=cosine", "no learning rate"),
    ("+scheduler._target_=torch.optim.lr_scheduler.StepLR", "scheduler.step_size needs a value"),
    ("+callbacks.a._target_=nowhere.Callback", "there is no 'nowhere.Callback'"),
    ("+callbacks.a._target_=torch.optim.SGD", "must name a subclass of Callback"),
    ("callbacks=best callbacks.best.monitor=fid", "monitor must be one of error"),
    ("callbacks=early_stopping +callbacks.early_stopping.patients=1", "early_stopping.patience?"),
    ("data=dataset", "data.dataset._target_ needs a value"),
    ("data=digits model.loss=hing", "model.loss must be one of"),
    ("data=digits model.loss=nowhere.loss", "there is no 'nowhere.loss'"),
    ("data=digits model.classes=4", "labels must be from 0 to 3, and the data have 9"),
    ("data=digits +model.critic.widht=3", "Did you mean model.critic.width?"),
    ("+logger.mdoe=online", "Did you mean logger.mode?"),
    ("+eval.samples=50", "eval is for GANs"),
    ("+tuned.adam3.lrr=5", "tuned"),
    ("optimizer=adam4", "The options are adam3,"),
    ("optimizer.lr=1e-3x", "optimizer.lr cannot be '1e-3x'"),
    ("optimizer.lr=true", "optimizer.lr must be a number"),
    ("optimizer.lr=nan", "optimizer.lr must be a number in"),
    ("optimizer.betas=[0.5,0.9]", "optimizer.betas"),
    ("optimizer.betas=[0.5,0.9,1]", "optimizer.betas[2]"),
    ("optimizer.lr=1,2", "--multirun"),
    ("optimizer.lr", "optimizer.lr"),
    ("~optimizer.name", "optimizer.name"),
    ("steps=1.5", "steps cannot be 1.5"),
    ("steps=0", "steps must be"),
    ("steps=true", "steps must be"),
    ("seed=-1", "seed must be"),
    ("logger=wandb", "logger is a group of settings"),
    ("logger.mode=loud", "logger.mode must be one of"),
    ("objective=accuracy", "objective must be one of"),
    ("lookahead.period=5 lookahead.alpha=2", "lookahead.alpha"),
    ("lookahead.period=5 optimizer=ht", "lookahead is for games"),
    ("optimizer=ht optimizer.lr=3", "certified gain limit 2.83"),
    ("optimizer=ht data.noise=pink", "data.noise must be one of"),
    ("optimizer=ht data=digits", "optimizer=ht does not fit data=digits"),
    ("optimizer=adam3 data=regression", "does not fit"),
    ("model=gan data=game", "model=gan cannot train on data=game"),
    ("data=images", "data.path needs a value"),
    ("data=digits eval.iterate=average", "model.ema_decay"),
    ("data=digits eval.iterate=x optimizer=sadam", "optimizer=adam3"),
    ("data=digits eval.samples=5", "eval.samples"),
    ("data=digits optimizer=extra_adam trainer.precision=16-mixed", "closure"),
    ("optimizer=ht trainer.precision=bf16-mixed", "float64"),
    ("trainer=ddp_cpu", "sweep"),
    ("data=digits trainer=ddp_cpu data.batch_size=33", "global batch"),
    ("-m data=digits trainer=ddp_cpu seed=0,1", "a sweep cannot use DDP"),
    ("resume=nowhere", "there is no run in"),
    ("data=digits model.width=1000000", "GiB of memory"),
    ("data=digits data.batch_size=1000000000", "GiB of memory"),
    ("data=digits eval.samples=1e12", "GiB of memory"),
    ("optimizer=ht data.dim=1e12", "GiB of memory"),
    ("data.replicas=1e12", "GiB of memory"),
]


@pytest.mark.parametrize(("arguments", "message"), MISTAKES)
def test_mistake(arguments, message, tmp_path):
    result = train(arguments)
    assert result.code == 2 and message in result.err, result.err
    assert result.err.startswith("error: ") and "Traceback" not in result.err
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and path.name != "multirun.yaml"
    ]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("trainer", ["gpu", "ddp"])
def test_a_missing_gpu(trainer):
    assert "torch finds none" in train(QUIET, TINY_GAN, f"trainer={trainer}").err


def offline(*_, **__):
    raise OSError("no route")


@pytest.mark.skipif(torch.cuda.is_available(), reason="the advice is for machines without a GPU")
def test_data_that_cannot_be_had(tmp_path, monkeypatch):
    monkeypatch.setattr("torchvision.datasets.cifar.download_and_extract_archive", offline)
    result = train(f"data=cifar10 data.root={tmp_path}")
    assert result.code == 2 and "data.root=FOLDER" in result.err
    assert "experiment=cifar10_small" in result.err.splitlines()[0]
