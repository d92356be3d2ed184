import copy

import pytest
import torch
from torch import nn

from twinstep.gan import dcgan
from twinstep.gan.fast import FastPlayers
from twinstep.gan.losses import NAMED, wgan_gp
from twinstep.gan.players import PlainPlayers


def test_paper_size_parameter_counts():
    with torch.device("meta"):
        networks = dcgan.generator(3, 32, 100, 256), dcgan.critic(3, 32, 256)
    assert [sum(p.numel() for p in net.parameters()) for net in networks] == [12141827, 10519809]


def networks_and_batch(channels, size, width, dtype=torch.float64, norm=True):
    torch.manual_seed(0)
    generator = dcgan.generator if norm else dcgan.fast_generator
    pair = generator(channels, size, 7, width), dcgan.critic(channels, size, width, norm=norm)
    networks = nn.ModuleList(pair).to(dtype, memory_format=torch.channels_last)
    for parameter in networks.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    real = torch.rand(5, channels, size, size, dtype=dtype) * 2 - 1
    return networks, (real, torch.randn(5, 7).to(dtype), torch.rand(5).to(dtype))


def slope(critic, images):
    images = images.detach().requires_grad_()
    return torch.autograd.grad(critic(images).sum(), images, create_graph=True)[0].flatten(1)


def wgan_gp_losses(critic, real, fake, mix):
    between = mix.view(-1, 1, 1, 1) * real + (1 - mix.view(-1, 1, 1, 1)) * fake
    penalty = 10 * ((slope(critic, between).norm(dim=1) - 1) ** 2).mean()
    return (
        critic(fake.detach()).mean() - critic(real).mean() + penalty,
        -critic(fake).mean(),
        penalty,
    )


def relativistic_losses(critic, real, fake, mix):
    penalty = 5 * sum(slope(critic, images).square().sum(1).mean() for images in (real, fake))
    critic_loss = -(critic(real) - critic(fake.detach())).sigmoid().log().mean() + penalty
    return critic_loss, -(critic(fake) - critic(real)).sigmoid().log().mean(), penalty


def hinge_losses(critic, real, fake, mix):
    zero = torch.zeros(()).to(real)
    on_real, on_fake = torch.max(zero, 1 - critic(real)), torch.max(zero, 1 + critic(fake.detach()))
    return on_real.mean() + on_fake.mean(), -critic(fake).mean(), zero


def non_saturating_losses(critic, real, fake, mix):
    penalty = 5 * sum(slope(critic, images).square().sum(1).mean() for images in (real, fake))
    wrong = nn.functional.binary_cross_entropy_with_logits
    ones = torch.ones(len(real)).to(real)
    critic_loss = wrong(critic(real), ones) + wrong(critic(fake.detach()), 0 * ones) + penalty
    return critic_loss, wrong(critic(fake), ones), penalty


TEXTBOOK = {
    "wgan_gp": wgan_gp_losses,
    "relativistic": relativistic_losses,
    "hinge": hinge_losses,
    "non_saturating": non_saturating_losses,
}


def players_of(kind, networks, real):
    if kind in ("plain", "coupled"):
        return PlainPlayers(*networks, real)
    return FastPlayers(*networks, kernels=kind != "traceable")


@pytest.mark.parametrize("players", ["plain", "fast", "traceable", "no norm", "coupled"])
@pytest.mark.parametrize("shape", [(3, 32, 6), (1, 8, 9), (3, 16, 1), (1, 28, 2)], ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-3)])
@pytest.mark.parametrize("name", TEXTBOOK)
def test_one_pass_gives_each_player_the_gradient_of_its_own_loss(
    players, shape, dtype, tolerance, name
):
    networks, (real, latent, mix) = networks_and_batch(*shape, dtype, players != "no norm")
    if players == "coupled":  # each sample's score then depends on the others
        networks[1][1] = nn.BatchNorm2d(shape[2], track_running_stats=False).to(dtype)
    generator, critic = twins = copy.deepcopy(networks).to(memory_format=torch.contiguous_format)
    losses = TEXTBOOK[name](critic, real, generator(latent), mix)
    expected = torch.autograd.grad(losses[1], generator.parameters())
    expected += torch.autograd.grad(losses[0], critic.parameters())
    loss, parts = NAMED[name][0](
        players_of(players, networks, real), real, latent, mix, 10 * (name != "hinge")
    )
    gradients = torch.autograd.grad(loss, list(networks.parameters()), materialize_grads=True)
    for player in slice(count := len(list(generator.parameters()))), slice(count, None):
        limit = tolerance * max(gradient.abs().max().item() for gradient in expected[player])
        torch.testing.assert_close(gradients[player], expected[player], rtol=0, atol=limit)
    torch.testing.assert_close(parts, torch.stack(losses), rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(networks.state_dict(), twins.state_dict())


def test_a_linear_critic_gives_the_closed_form_penalty():
    (generator, _), batch = networks_and_batch(3, 8, 4)
    critic = nn.Sequential(nn.Flatten(), nn.Linear(192, 1), nn.Flatten(0)).double()
    _, (_, _, penalty) = wgan_gp(PlainPlayers(generator, critic, batch[0]), *batch, 7.0)
    torch.testing.assert_close(penalty, 7 * (critic[1].weight.norm() - 1) ** 2)


def swap(index, layer):
    return lambda network: network.__setitem__(index, layer)


def doubled(_, __, output):
    return 2 * output


EDITS = {
    "gelu": (1, swap(2, nn.GELU())),
    "slope": (1, swap(2, nn.LeakyReLU(0.05))),
    "negative slope": (1, swap(2, nn.LeakyReLU(-0.3))),
    "spectral norm": (1, lambda critic: nn.utils.parametrizations.spectral_norm(critic[0])),
    "older spectral norm": (1, lambda critic: nn.utils.spectral_norm(critic[3])),
    "batch norm": (1, swap(1, nn.BatchNorm2d(4).double())),
    "no affine": (1, swap(1, nn.InstanceNorm2d(4))),
    "epsilon": (1, lambda critic: setattr(critic[1], "eps", 0.5)),
    "reflection": (1, swap(0, nn.Conv2d(3, 4, 4, 2, 1, padding_mode="reflect").double())),
    "kernel": (1, swap(0, nn.Conv2d(3, 4, 6, 2, 2).double())),
    "sigmoid": (1, lambda critic: critic.append(nn.Sigmoid())),
    "hook": (1, lambda critic: critic[4].register_forward_hook(doubled)),
    "hook on the whole": (1, lambda critic: critic.register_forward_hook(doubled)),
    "forward": (1, lambda critic: setattr(critic[2], "forward", torch.sin)),
    "no tanh": (0, swap(-1, nn.Identity())),
    "generator's hook": (0, lambda generator: generator[-2].register_forward_hook(doubled)),
    "generator's activation": (0, swap(-3, nn.SiLU())),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_fast_path_never_ignores_an_edit(edit):
    def gradients(networks, fast):
        fits = fast and FastPlayers.fit(*networks, batch[0])
        loss, _ = wgan_gp(players_of("fast" if fits else "plain", networks, batch[0]), *batch, 10)
        found = torch.autograd.grad(loss, list(networks.parameters()), materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in found])

    (stock, batch), (player, change) = networks_and_batch(3, 16, 4), EDITS[edit]
    assert FastPlayers.fit(*stock, batch[0])
    edited, twin = copy.deepcopy(stock), copy.deepcopy(stock)
    for networks in edited, twin:
        torch.manual_seed(0)
        change(networks[player])
    ours, before = gradients(edited, fast=True), gradients(stock, fast=True)
    torch.testing.assert_close(ours, gradients(twin, fast=False), rtol=0, atol=1e-9)
    assert ours.shape != before.shape or not torch.allclose(ours, before)
