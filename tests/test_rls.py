import numpy as np
import padasip
import pytest
import torch

from twinstep import RLSRegressor
from twinstep.loops.stream import StreamChunk
from twinstep.optim import RLS

RAW = dict(fit_intercept=False, calibrate=False)


def stream(rows=300, dim=5, noise=0.1):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, dim))
    return x, x @ np.arange(1.0, dim + 1) + noise * rng.normal(size=rows)


def test_it_is_weighted_ridge_regression():
    x, y = stream()
    age = 0.99 ** np.arange(len(x))[::-1]
    gram = (x.T * age) @ x + 0.99 ** len(x) / 10.0 * np.eye(5)
    fitted = RLSRegressor(0.99, 10.0, **RAW).fit(x, y)
    np.testing.assert_allclose(fitted.coef_, np.linalg.solve(gram, (x.T * age) @ y), rtol=1e-10)


def test_it_predicts_as_padasip_does():
    x, y = stream()
    theirs = padasip.filters.FilterRLS(5, mu=0.98, eps=0.001, w="zeros").run(y, x)[0]
    np.testing.assert_allclose(RLSRegressor(0.98, **RAW).filter(x, y), theirs, atol=1e-8)


@pytest.mark.parametrize("options", [RAW, {}])
@pytest.mark.parametrize("idle", ["zeros", "constant", "one column", "collinear"])
def test_it_does_not_wind_up_and_still_tracks(idle, options):
    x, y = stream(noise=0.01)
    model = RLSRegressor(0.95, **options).fit(x, y)
    quiet = np.random.default_rng(1).normal(size=(100_000, 1)) * np.ones(5)
    quiet = {"zeros": 0 * quiet, "constant": 0 * quiet + 1, "collinear": quiet}.get(
        idle, quiet * [1, 0, 0, 0, 0]
    )
    truth = np.arange(1.0, 6)
    model.partial_fit(quiet, quiet @ truth)
    np.testing.assert_allclose(model.coef_, truth, atol=0.05)
    after = model.filter(quiet[:300], -quiet[:300] @ truth)
    np.testing.assert_allclose(after[-20:], -quiet[280:300] @ truth, atol=0.01)
    np.testing.assert_allclose(model.partial_fit(x, y).coef_, truth, atol=0.05)


def test_the_optimizer_takes_the_same_steps_by_chunk_and_by_autograd():
    x, y = stream(60)
    phi, targets = np.stack([x, x[::-1]]), np.stack([y, -y[::-1]])
    whole, stepped = (torch.zeros(2, 5, dtype=torch.float64, requires_grad=True) for _ in range(2))
    RLS([whole]).step(chunk=StreamChunk(phi, targets, np.empty((2, 60)), np.zeros((2, 2))))
    optimizer = RLS([stepped])
    for row, target in zip(torch.tensor(phi).unbind(1), torch.tensor(targets).T, strict=True):
        optimizer.zero_grad()
        (((stepped * row).sum(1) - target) ** 2 / 2).sum().backward()
        optimizer.step(regressor=row)
    torch.testing.assert_close(stepped, whole)
    np.testing.assert_allclose(whole[0].detach(), RLSRegressor(**RAW).fit(x, y).coef_)


def test_the_optimizer_says_what_it_needs():
    theta = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    with pytest.raises(ValueError, match=r"regressor=phi\), of shape \(3,\)"):
        RLS([theta]).step()
    with pytest.raises(ValueError, match="forgetting"):
        RLS([theta], forgetting=1.1)
    with pytest.raises(ValueError, match="float64"):
        RLS([torch.zeros(3, requires_grad=True)])
