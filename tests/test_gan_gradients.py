import copy

import pytest
import torch
from torch import nn

from twinstep.networks import dcgan
from twinstep.networks.fast_cpu import FastPlayers
from twinstep.networks.losses import PlainPlayers, wgan_gp


def test_paper_size_parameter_counts():
    shape = dcgan.Shape(3, 32, 256, 100)
    with torch.device("meta"):
        networks = dcgan.generator(shape), dcgan.critic(shape)
    assert shape.parameter_count == pytest.approx(12141827 + 10519809, rel=1e-3)
    assert [sum(p.numel() for p in net.parameters()) for net in networks] == [12141827, 10519809]


def networks_and_batch(channels, size, width, dtype=torch.float64):
    torch.manual_seed(0)
    shape = dcgan.Shape(channels, size, width, 7)
    networks = nn.ModuleList([dcgan.generator(shape), dcgan.critic(shape)]).to(
        dtype, memory_format=torch.channels_last
    )
    for parameter in networks.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    real = torch.rand(5, channels, size, size, dtype=dtype) * 2 - 1
    return networks, (real, torch.randn(5, 7, 1, 1).to(dtype), torch.rand(5, 1, 1, 1).to(dtype))


def separate_gradients(generator, critic, real, latent, mix):
    """A loss and a backward pass for each player, as textbooks write it."""
    fake = generator(latent)
    between = (mix * real + (1 - mix) * fake.detach()).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    penalty = 10 * ((slope.flatten(1).norm(dim=1) - 1) ** 2).mean()
    critic_loss = critic(fake.detach()).mean() - critic(real).mean() + penalty
    generator_loss = -critic(fake).mean()
    gradients = torch.autograd.grad(generator_loss, generator.parameters())
    gradients += torch.autograd.grad(critic_loss, critic.parameters())
    return gradients, dict(critic_loss=critic_loss, generator_loss=generator_loss, penalty=penalty)


@pytest.mark.parametrize("players", [PlainPlayers, FastPlayers])
@pytest.mark.parametrize("shape", [(3, 32, 6), (1, 8, 9), (3, 16, 1), (1, 64, 2)], ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-3)])
def test_one_pass_gives_both_players_gradients(players, shape, dtype, tolerance):
    networks, batch = networks_and_batch(*shape, dtype)
    twins = copy.deepcopy(networks).to(memory_format=torch.contiguous_format)
    expected, expected_losses = separate_gradients(*twins, *batch)
    loss, losses = wgan_gp(players(*networks), *batch, 10)
    gradients = torch.autograd.grad(loss, list(networks.parameters()), materialize_grads=True)
    scale = max(gradient.abs().max().item() for gradient in expected)
    torch.testing.assert_close(gradients, expected, rtol=0, atol=tolerance * scale)
    torch.testing.assert_close(losses, expected_losses, rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(networks.state_dict(), twins.state_dict())


def test_a_linear_critic_gives_the_closed_form_penalty():
    (generator, _), batch = networks_and_batch(3, 8, 4)
    critic = nn.Sequential(nn.Flatten(), nn.Linear(192, 1), nn.Flatten(0)).double()
    _, losses = wgan_gp(PlainPlayers(generator, critic), *batch, 7.0)
    torch.testing.assert_close(losses["penalty"], 7 * (critic[1].weight.norm() - 1) ** 2)
