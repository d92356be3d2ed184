"""Every optimizer through torch's schedulers, autocast, compile, and each way of saving."""

import copy
import io
import pickle
from functools import partial

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
import torch.distributed.checkpoint as dcp
from omegaconf import OmegaConf
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.optim import lr_scheduler as schedulers

from commands import ROOT
from methods import METHODS, build
from twinstep import optim
from twinstep.loops.game import GameChunk, quadratic_field

PLAIN = {name: partial(build, name) for name in METHODS}
PLAIN["alt_adam"] = partial(optim.AlternatingAdam, lr=0.02, critic_steps=2)


def constrained(name, groups, **changes):
    groups[0]["bounds"], groups[1]["simplex"] = (-0.3, 0.4), True
    return PLAIN[name](groups, weight_decay=0.1, **changes)


def ahead(make, groups, **changes):
    return optim.Lookahead(make(groups, **changes), 3)


ALL = PLAIN | {f"{n} constrained": partial(constrained, n) for n in ("adam3", "extra_adam")}
ALL |= {f"lookahead {n}": partial(ahead, ALL[n]) for n in ("adam3 constrained", "alt_adam")}
ALL["lookahead torch"] = partial(ahead, partial(torch.optim.Adam, lr=0.02))
ALL["lookahead twice"] = lambda groups: optim.Lookahead(ahead(PLAIN["adam3"], groups), 6)
every_optimizer = pytest.mark.parametrize("name", ALL)
TWO_GRADIENTS = "extra_adam", "alt_adam", "ht"


class Game(torch.nn.Module):
    def __init__(self, name, dtype=torch.float64, **changes):
        super().__init__()
        self.x = torch.nn.Parameter(torch.tensor([[0.3, -0.2, 0.1]], dtype=dtype))
        self.y = torch.nn.Parameter(torch.tensor([[0.2, 0.7, 0.1]], dtype=dtype))
        groups = [{"params": [self.x]}, {"params": [self.y], "maximize": True}]
        self.optimizer = ALL[name](groups, **changes)

    def closure(self):
        self.optimizer.zero_grad()
        loss = torch.nn.functional.linear(self.x, self.y).sum() + self.x.sin().sum()
        loss.backward()
        return loss

    def play(self, steps, step=None, after=lambda: None):
        for _ in range(steps):
            (step or self.optimizer.step)(self.closure)
            after()
        return torch.cat([self.x, self.y]).detach()


def through_a_file(value, **options):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


SCHEDULERS = {
    "linear": lambda o: schedulers.LinearLR(o, 0.7, 0.0, total_iters=9),
    "warm-up": lambda o: schedulers.LambdaLR(o, lambda k: np.tanh(k / 3)),
    "cosine": lambda o: schedulers.CosineAnnealingWarmRestarts(o, 4),
    "polynomial": lambda o: schedulers.PolynomialLR(o, 8, 2),
    "sequence": lambda o: schedulers.SequentialLR(
        o, [schedulers.ConstantLR(o, 0.5), schedulers.StepLR(o, 2, 0.5)], [3]
    ),
    "one cycle": lambda o: schedulers.OneCycleLR(
        o, 0.05, 14, cycle_momentum="betas" in o.defaults or "momentum" in o.defaults
    ),
}


@every_optimizer
@pytest.mark.parametrize("kind", SCHEDULERS)
def test_a_schedule_is_the_rates_set_by_hand_also_across_a_reload(name, kind):
    game, by_hand = Game(name), Game(name)
    scheduler = SCHEDULERS[kind](game.optimizer)
    for step in range(12):
        rates = scheduler.get_last_lr()
        pairs = by_hand.optimizer.param_groups, game.optimizer.param_groups
        for own, scheduled, rate in zip(*pairs, rates, strict=True):
            own |= {key: scheduled[key] for key in own.keys() & {"betas", "momentum"}}
            own["lr"] = max(float(rate), 0.0)
        assert torch.equal(game.play(1, after=scheduler.step), by_hand.play(1))
        if step == 4 and name != "lookahead torch":  # whose rate may be NumPy's
            inner = getattr(game.optimizer, "optimizer", game.optimizer)
            inner.load_state_dict(through_a_file(inner.state_dict()))


@pytest.mark.parametrize("start", [0.1, 0.2, 0.3, 1 / 3, 0.7])
def test_a_rate_that_rounds_below_zero_is_zero(start):
    game = Game("adam3", lr=5e-4)
    game.play(102, after=schedulers.LinearLR(game.optimizer, start, 0.0, total_iters=100).step)
    torch.testing.assert_close(game.play(1), game.play(1), rtol=0, atol=1e-15)
    game.optimizer.param_groups[0]["lr"] = -1e-6
    with pytest.raises(ValueError, match="lr must"):
        game.play(1)


@pytest.mark.parametrize("name", [name for name in ALL if name != "lookahead torch"])
def test_under_autocast_each_gradient_sees_the_present_weights(name):
    ends = []
    for cache in True, False:
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=cache):
            ends.append(Game(name, torch.float32).play(7))
    assert torch.equal(*ends)


@pytest.mark.parametrize("name", [name for name in ALL if name != "lookahead torch"])
def test_compiling_the_step(name):
    torch._dynamo.reset()
    game = Game(name)
    step = torch.compile(game.optimizer.step, backend="eager")
    assert torch.equal(game.play(4, step), Game(name).play(4))


@pytest.fixture
def graphs(monkeypatch):
    """Those that `torch_compile` traces, which then run as they are."""
    traced, compile_ = [], torch.compile

    def backend(graph, inputs):
        traced.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(compile_, backend=backend))
    optim.backends._compiled.cache_clear()
    yield traced
    optim.backends._compiled.cache_clear()


@pytest.mark.parametrize("name", ["adam3 constrained", "extra_adam"])
def test_torch_compile_traces_each_rule_once_whatever_the_rate(name, graphs):
    games = Game(name), Game(name)
    games[0].optimizer.torch_compile = True
    ends = [g.play(5, after=schedulers.ExponentialLR(g.optimizer, 0.8).step) for g in games]
    torch.testing.assert_close(*ends, rtol=0, atol=1e-12)
    assert len(graphs) == len(games[0].optimizer.method.rules)
    assert copy.deepcopy(games[0].optimizer).torch_compile


def test_torch_compile_takes_more_groups_than_dynamo_has_variants(graphs):
    count = torch._dynamo.config.recompile_limit + 1
    weights = [torch.zeros(size + 2) for size in range(count)]
    optimizer = optim.GradientDescent([{"params": [w], "lr": len(w)} for w in weights], 1)
    optimizer.torch_compile = True
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    optimizer.step(), optimizer.step()
    assert all((weight == -2 * len(weight)).all() for weight in weights) and len(graphs) == count


def by_state_dict(game, fresh, folder):
    fresh.optimizer.load_state_dict(through_a_file(game.optimizer.state_dict()))
    return fresh


def by_names(game, fresh, folder, **options):
    options = StateDictOptions(**options)
    stored = through_a_file(get_optimizer_state_dict(game, game.optimizer, options=options))
    set_optimizer_state_dict(fresh, fresh.optimizer, stored, options=options)
    return fresh


def by_shards(game, fresh, folder):
    dcp.save(get_optimizer_state_dict(game, game.optimizer), checkpoint_id=folder, no_dist=True)
    wanted = get_optimizer_state_dict(fresh, fresh.optimizer)
    dcp.load(wanted, checkpoint_id=folder, no_dist=True)
    set_optimizer_state_dict(fresh, fresh.optimizer, wanted)
    return fresh


WAYS = {
    "state_dict": by_state_dict,
    "deepcopy": lambda game, *_: copy.deepcopy(game),
    "pickle": lambda game, *_: pickle.loads(pickle.dumps(game)),
    "names": by_names,
    "flat names": partial(by_names, flatten_optimizer_state_dict=True),
    "shards": by_shards,
}


@every_optimizer
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_each_way_of_saving_carries_on_exactly(name, way, tmp_path):
    dtype = torch.float32 if way == "state_dict" else torch.float64
    game, fresh = Game(name, dtype), Game(name, dtype)
    game.play(4)
    fresh.load_state_dict(game.state_dict())
    loaded = WAYS[way](game, fresh, tmp_path)
    assert torch.equal(loaded.play(9), game.play(9))


@pytest.mark.parametrize("name", ["adam3 constrained", "lookahead alt_adam"])
def test_asking_a_new_optimizer_for_its_state_takes_no_step(name):
    game = Game(name)
    assert get_optimizer_state_dict(game, game.optimizer)["state"].keys() == {"x", "y"}
    assert torch.equal(game.play(5), Game(name).play(5))


def test_rls_gives_its_state_by_name():
    model = torch.nn.Linear(3, 1, bias=False).double()
    optimizer = optim.RLS(model.parameters())
    stored = get_optimizer_state_dict(model, optimizer)
    stored["state"]["weight"]["covariance"] = covariance = torch.eye(3).double()[None]
    set_optimizer_state_dict(model, optimizer, stored)
    assert torch.equal(optimizer.state_of(model.weight)["covariance"], covariance)


def test_values_from_a_config_or_from_numpy_leave_a_loadable_state():
    config = OmegaConf.create({"betas": [0.5, 0.9, 0.5], "bounds": [None, 1]})
    groups = [{"params": [torch.ones(2)], "bounds": config.bounds, "eps": np.float32(0.5)}]
    optimizer = optim.Adam3(groups, np.float64(0.1), config.betas, maximize=np.True_)
    (group,) = through_a_file(optimizer.state_dict())["param_groups"]
    found = [group[key] for key in ("betas", "bounds", "eps", "lr", "maximize")]
    assert found == [(0.5, 0.9, 0.5), (None, 1), 0.5, 0.1, True]


@pytest.mark.parametrize("name", PLAIN)
def test_another_optimizers_state_is_refused_and_changes_nothing(name):
    same = {"sgd": "nlms", "nlms": "sgd", "sadam": "alt_adam"}.get(name)
    game = Game(name)
    game.play(2)
    for other in {*PLAIN, "lookahead torch"} - {name, same}:
        (foreign := Game(other)).play(1)
        with pytest.raises(ValueError, match="cannot load this state"):
            game.optimizer.load_state_dict(foreign.optimizer.state_dict())
    assert torch.equal(game.play(2), Game(name).play(4))


def test_another_models_state_is_refused():
    (small := build("adam3", [weight := torch.ones(1)])).state_of(weight)
    with pytest.raises(ValueError, match=r"shape \(1,\), and the parameter \(5,\)"):
        build("adam3", [torch.ones(5)]).load_state_dict(small.state_dict())


def test_the_first_releases_states_carry_on():
    folder = ROOT / "tests" / "stored" / "format1-optimizers"

    def six_steps_on(optimizer):
        x, y = (group["params"][0] for group in optimizer.param_groups)

        def closure():
            optimizer.zero_grad()
            (loss := (x * y + x.sin()).sum()).backward()
            return loss

        for _ in range(6):
            optimizer.step(closure)
        return [x.detach(), y.detach()]

    stored = torch.load(folder / "states.pt")
    whole = torch.load(folder / "whole.pt", weights_only=False)
    check = partial(torch.testing.assert_close, rtol=0, atol=1e-14)
    check(six_steps_on(whole), stored["Lookahead-Adam3"]["six_steps_on"])
    for name, known in stored.items():
        kind = name.removeprefix("Lookahead-")
        groups = [{"params": [weight.requires_grad_()]} for weight in known["weights"]]
        optimizer = (getattr(optim, kind, None) or getattr(torch.optim, kind))(groups, lr=1.0)
        optimizer = optimizer if kind == name else optim.Lookahead(optimizer, 3)
        optimizer.load_state_dict(known["state"])
        check(six_steps_on(optimizer), known["six_steps_on"])


def test_a_state_that_is_older_than_a_key_leaves_it_as_it_was_set():
    stored = torch.load(ROOT / "tests" / "stored" / "format1-optimizers" / "states.pt")["Adam3"]
    groups = [{"params": [weight]} for weight in stored["weights"]]
    optimizer = optim.Adam3(groups, bounds=(0, 1), max_decay=0.9)
    optimizer.load_state_dict(stored["state"])
    assert [optimizer.param_groups[0][key] for key in ("bounds", "max_decay")] == [(0, 1), 0.9]


@pytest.mark.parametrize("name", PLAIN)
def test_weight_decay_is_a_penalty_on_each_player(name):
    decayed, penalised = Game(name, weight_decay=0.3), Game(name)

    def closure():
        loss = Game.closure(penalised)
        (0.15 * (penalised.x.square() - penalised.y.square()).sum()).backward()
        return loss

    penalised.closure = closure
    torch.testing.assert_close(decayed.play(9), penalised.play(9), rtol=0, atol=1e-13)


def test_a_weight_decay_that_is_a_setting_of_the_users_rule_is_not_added_again():
    class Mine(optim.GradientDescent):
        def __init__(self, params):
            optim.RuleOptimizer.__init__(self, params, dict(lr=1, weight_decay=0.5, maximize=False))

    optimizer = copy.deepcopy(Mine([torch.ones(1)]))
    (weight,) = optimizer.param_groups[0]["params"]
    weight.grad = torch.ones(1)
    optimizer.step()
    assert weight == 0


@pytest.mark.parametrize(
    "option",
    [
        *({key: True} for key in ("amsgrad", "foreach", "fused", "capturable", "differentiable")),
        *({key: True} for key in ("nesterov", "centered", "decoupled_weight_decay")),
        *({key: 0.9} for key in ("momentum", "dampening", "alpha", "lr_decay", "max_decay")),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(option):
    (key,), weight = option, torch.ones(1)
    with pytest.raises(ValueError, match=f"{key}=.* is not an option of AMSGrad"):
        optim.AMSGrad([{"params": [weight], **option}])
    optimizer = optim.Lookahead(optim.AMSGrad([{"params": [weight], key: 0, "name": "mine"}]))
    optimizer.load_state_dict(optimizer.state_dict())
    with pytest.raises(ValueError, match=key):
        optimizer.add_param_group({"params": [torch.ones(1)], **option})
    assert len(optimizer.param_groups) == 1
    optimizer.param_groups[0] |= option
    with pytest.raises(ValueError, match=key):
        optimizer.step()


def test_what_else_would_be_ignored():
    with pytest.raises(ValueError, match="weight_decay"):
        optim.RLS([{"params": [torch.ones(2).double()], "weight_decay": 0.1}])
    with pytest.raises(ValueError, match="two parameter groups"):
        Game("alt_adam").optimizer.add_param_group({"params": [torch.ones(1)]})
    optimizer = optim.Adam3([torch.zeros(1).double() for _ in "xy"], weight_decay=0.1)
    chunk = GameChunk(quadratic_field, (1.0, 1.0), np.ones((2, 1, 1)), 1.0, np.zeros(1))
    with pytest.raises(ValueError, match="weight_decay"):
        optimizer.step(chunk=chunk)


def test_lookahead_leaves_a_parameter_alone_until_it_has_a_gradient():
    early, late = (torch.ones(1, requires_grad=True) for _ in range(2))
    optimizer = optim.Lookahead(torch.optim.Adam([early, late], 0.1), 2)
    early.grad = torch.ones(1)
    optimizer.step(), optimizer.step()
    optimizer.load_state_dict(through_a_file(optimizer.state_dict()))
    late.grad = torch.ones(1)
    optimizer.step(), optimizer.step()
    assert [early.item(), late.item()] == pytest.approx([0.8, 0.9])


class Automatic(pl.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.game = Game(name)

    def training_step(self, batch, index):
        # Lightning skips a batch that has no loss.
        return None if batch == 1 else (self.game.x * self.game.y + self.game.x.sin()).sum()

    def configure_optimizers(self):
        return self.game.optimizer

    def fit(self, batches, **options):
        trainer = pl.Trainer(accelerator="cpu", max_epochs=1, barebones=True, **options)
        trainer.fit(self, torch.utils.data.DataLoader(batches))
        return self.game.play(0)


@pytest.mark.parametrize("name", [*TWO_GRADIENTS, "adam3", "lookahead alt_adam"])
def test_lightnings_accumulation_is_right_or_refused(name):
    torch.testing.assert_close(Automatic(name).fit([0, 0, 0, 1]), Game(name).play(3))
    model = Automatic(name)
    if name == "adam3":
        torch.testing.assert_close(
            model.fit([0] * 6, accumulate_grad_batches=2), Game(name).play(3)
        )
        return
    with pytest.raises(ValueError, match="accumulate_grad_batches"):
        model.fit([0] * 6, accumulate_grad_batches=2)
    assert torch.equal(model.game.play(0), Game(name).play(0))
