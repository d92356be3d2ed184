"""`bounds` and `simplex`: the projection, each method's path, and where the paths end."""

import numpy as np
import pytest
import torch
import worst_class
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import transcriptions
from commands import ROOT
from methods import FOR_GAMES, METHODS, build
from twinstep import optim
from twinstep.optim.constraints import Simplex

SETS = {
    "box": ({"bounds": (-0.1, 0.3)}, transcriptions.box(-0.1, 0.3)),
    "half line": ({"bounds": (0, None)}, transcriptions.box(0, np.inf)),
    "simplex": ({"simplex": True}, transcriptions.simplex),
}
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def assert_feasible(point, keys):
    low, high = keys.get("bounds", (0, None))
    assert torch.equal(point.clamp(low, high), point)
    if "simplex" in keys:
        np.testing.assert_allclose(point.sum(-1).cpu(), 1, rtol=20 * torch.finfo(point.dtype).eps)


@pytest.mark.parametrize("device", DEVICES)
@given(st.integers(0, 99), st.integers(1, 300), st.sampled_from([0, 1, 8]), st.booleans())
def test_the_projection_onto_a_simplex(device, seed, size, decades, single):
    rng, dtype = np.random.default_rng(seed), torch.float32 if single else torch.float64
    u = torch.tensor(rng.normal(size=(3, size)).round(1), dtype=dtype)  # with ties
    metric = torch.tensor(10 ** rng.uniform(-decades, 0, (3, size)), dtype=dtype)
    expected = transcriptions.simplex(u.double().numpy(), metric.double().numpy())
    Simplex().projection([metric.to(device)])([point := u.to(device)])
    np.testing.assert_allclose(point.cpu(), expected, rtol=0, atol=100 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FOR_GAMES)
@pytest.mark.parametrize("within", SETS)
@pytest.mark.parametrize("gaps", [0, 1])  # with gaps in its memory, a tensor goes as on a GPU
def test_each_method_follows_its_transcription(name, within, gaps, device):
    rng, (keys, project) = np.random.default_rng(0), SETS[within]
    start, noise = rng.uniform(-0.2, 0.5, (2, 5)), rng.normal(size=(20, 2, 5)) * [0.1, 1, 3, 1, 9]
    param = torch.zeros(2, 5, 1 + gaps, dtype=torch.float64, device=device)[..., 0]
    optimizer = build(name, [{"params": [param.copy_(torch.tensor(start))], **keys}], lr=0.1)
    settings = METHODS[name][1] | dict(lr=0.1, project=project)
    path = getattr(transcriptions, name)(start, lambda w, k: np.sin(w) + noise[k], **settings)
    for shift in torch.tensor(noise, device=device):

        def closure(shift=shift):
            if optimizer.state:
                assert_feasible(param, keys)  # also where a second gradient is taken
            param.grad = param.sin() + shift
            return 0.0

        optimizer.step(closure)
        np.testing.assert_allclose(param.cpu(), next(path), rtol=0, atol=1e-11)
        assert_feasible(optimizer.x(param) if name == "adam3" else param, keys)


def test_alternating_players_are_two_projected_adams():
    start, settings = np.array([0.2, 0.3, 0.5]), METHODS["sadam"][1] | {"lr": 0.1}
    players = [torch.tensor(start) for _ in range(2)]
    groups = [{"params": [player]} for player in players]
    optimizer = optim.AlternatingAdam(groups, critic_steps=3, simplex=True, **settings)

    def closure():
        for player in players:
            player.grad = (player - 0.3) * torch.arange(1, 4) ** 3
        return 0.0

    for _ in range(5):
        optimizer.step(closure)
    for player, steps in zip(players, (5, 15), strict=True):
        gradient = lambda w, k: (w - 0.3) * [1, 8, 27]  # noqa: E731
        path = transcriptions.sadam(start, gradient, **settings, project=transcriptions.simplex)
        np.testing.assert_allclose(player, transcriptions.after(steps, path), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", FOR_GAMES)
@pytest.mark.parametrize("since", [0, 4])
def test_bounds_that_are_never_met_change_nothing(name, since):
    ends = []
    for bounds in None, (-9, 9):
        weight = torch.tensor([1.0, -2.0], dtype=torch.float64)
        optimizer = optim.Lookahead(build(name, [weight]), 3)
        for step in range(12):
            optimizer.param_groups[0]["bounds"] = bounds if step >= since else None
            weight *= 0.9  # as when a user shrinks or loads weights
            weight.grad = weight.sin()
            optimizer.step(lambda: 0.0)
        ends.append(weight)
    torch.testing.assert_close(*ends, rtol=0, atol=1e-13)


@pytest.mark.parametrize("within", SETS)
def test_lookahead_is_feasible_from_a_start_that_is_not(within):
    weight, keys = torch.tensor([-3.0, 0.0, 5.0]), SETS[within][0]
    optimizer = optim.Lookahead(optim.Adam3([weight], 0.1, **keys), 2)
    for _ in range(4):
        weight.grad = weight.cos()
        optimizer.step()
        assert_feasible(weight, keys)
        assert_feasible(optimizer.optimizer.x(weight), keys)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("eps", [0.0, 1e-8])
def test_an_element_without_a_gradient_leaves_the_others_their_metric(eps, device):
    """The least of (p₀ − 1)² + 4(p₁ − 1)² on the simplex."""
    p = torch.full((3,), 1 / 3, device=device)
    optimizer = optim.Adam3([p], 0.05, eps=eps, simplex=True)
    for _ in range(300):
        p.grad = (p - 1) * p.new_tensor([1, 4, 0])
        optimizer.step()
    assert p.tolist() == pytest.approx([0.2, 0.8, 0], abs=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_matrix_games_close_their_duality_gaps(device):
    games = torch.tensor(np.random.default_rng(5).uniform(-1, 1, (20, 10, 10)), device=device)
    p, q = (games.new_full((20, 10), 0.1) for _ in range(2))
    groups = [{"params": [p]}, {"params": [q], "maximize": True}]
    optimizer = optim.Adam3(groups, 0.03, (0, 0.9, 0.5), simplex=True)
    for _ in range(3000):
        p.grad, q.grad = (games @ q[..., None])[..., 0], (p[:, None] @ games)[:, 0]
        optimizer.step()
    assert (q.grad.amax(1) - p.grad.amin(1)).max() < 0.02


@pytest.mark.parametrize("device", DEVICES)
def test_a_lagrangian_reaches_its_kkt_point(device):
    """The nearest point to c with Ax ≤ b."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(6, 10)), rng.uniform(0, 1, 6), 2 * rng.normal(size=10)
    dual = minimize(
        lambda y: (a.T @ y) @ (a.T @ y) / 2 - y @ (a @ c - b),
        0 * b,
        bounds=[(0, None)] * 6,
        tol=1e-15,
    ).x
    assert 0 < (dual > 0).sum() < 6
    expected = np.concatenate([c - a.T @ dual, dual])
    a, b, c = (torch.tensor(value, device=device) for value in (a, b, c))
    x, y = torch.zeros_like(c), torch.zeros_like(b)
    groups = [{"params": [x]}, {"params": [y], "maximize": True, "bounds": (0, None)}]
    optimizer = optim.Adam3(groups, 0.05, (0, 0.9, 0.5))
    for _ in range(2000):
        x.grad, y.grad = x - c + y @ a, a @ x - b
        optimizer.step()
    np.testing.assert_allclose(torch.cat([x, y]).cpu(), expected, rtol=0, atol=1e-5)


def test_the_manuals_lagrangian():
    text, names = (ROOT / "docs" / "constraints.md").read_text("utf-8"), {}
    exec(text.partition("```python\n")[2].partition("```")[0], names)
    assert names["multipliers"].tolist() == pytest.approx([2, 0], abs=1e-3)


def test_worst_class_training_lifts_the_worst_class():
    found = worst_class.compare(0.01, seeds=[20, 21, 22], steps=250)
    plain, balanced, worst = (found[way] for way in worst_class.WAYS)
    assert (worst[:, 0] < balanced[:, 0]).all() and (balanced[:, 0] < plain[:, 0]).all()
    assert (worst[:, 1] > plain[:, 1] + 0.3).all()


@pytest.mark.parametrize(
    ("keys", "shape", "message"),
    [
        ({"bounds": 1}, 2, r"bounds must be \(low, high\)"),
        ({"bounds": (1, 0)}, 2, r"bounds\[1\] must be a number in \[1, inf\]"),
        ({"bounds": (float("nan"), 1)}, 2, r"bounds\[0\]"),
        ({"bounds": (torch.zeros(2), None)}, 2, r"bounds\[0\]"),
        ({"bounds": (0, 1), "simplex": True}, 2, "together"),
        ({"simplex": "no"}, 2, "True or False"),
        ({"simplex": True}, (), "nothing to choose"),
        ({"simplex": True}, (3, 1), "nothing to choose"),
        ({"weight_decay": -1}, 2, "weight_decay must"),
    ],
)
def test_bad_keys_are_named(keys, shape, message):
    with pytest.raises(ValueError, match=message):
        optim.Adam3([{"params": [torch.ones(shape)], **keys}])


def test_optimizers_that_would_ignore_a_constraint_refuse_it():
    with pytest.raises(ValueError, match="not an option of HighOrderTuner"):
        optim.HighOrderTuner([{"params": [torch.ones(2)], "bounds": (0, 1)}])
    with pytest.raises(ValueError, match="SGD would ignore"):
        optim.Lookahead(torch.optim.SGD([{"params": [torch.ones(2)], "simplex": True}]))
