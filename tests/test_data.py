import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from twinstep.data import randomness
from twinstep.data.games import QuadraticGame
from twinstep.data.image_sets import Digits
from twinstep.data.ring import Ring
from twinstep.data.synthetic import NOISES, REGRESSORS, SyntheticStream
from twinstep.loops.game import quadratic_field


def test_the_generator_is_splitmix64():
    # The reference implementation's first outputs from the state 1234567.
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    ours = randomness.uniform(np.array([1234567], np.uint64), 1, 4)[0]
    assert ours.tolist() == [((value >> 12) + 0.5) / 2**52 for value in published]


@given(
    regressors=st.sampled_from(REGRESSORS),
    noise=st.sampled_from(NOISES),
    cut=st.integers(1, 8999),
    dim=st.integers(1, 20),
)
def test_a_stream_is_the_same_however_it_is_cut(regressors, noise, cut, dim):
    options = dict(seed=3, dim=dim, regressors=regressors, noise=noise)
    whole = SyntheticStream(**options).rows(0, 9000)
    stream = SyntheticStream(**options, replicas=2)
    late, early = stream.rows(cut, 9000), stream.rows(0, cut)
    for expected, *parts in zip(whole, early, late, strict=True):
        assert np.array_equal(np.concatenate(parts, axis=1)[:1], expected)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gaussian", stats.norm(0, 0.5)),
        ("biased", stats.norm(2, 0.5)),
        ("heavy_tailed", stats.t(3, scale=0.5 / np.sqrt(3))),
    ],
)
def test_noise_has_its_law(noise, law):
    stream = SyntheticStream(0, noise=noise, noise_std=0.5, bias=2)
    phi, y = stream.rows(0, 20_000)
    assert stats.kstest((y - phi @ stream.truth)[0], law.cdf).pvalue > 0.01


def test_regressors_have_their_shape():
    def rows(kind):
        return SyntheticStream(0, dim=4, regressors=kind, correlation=0.8).rows(0, 100_000)[0][0]

    lags = np.abs(np.arange(4)[:, None] - np.arange(4))
    np.testing.assert_allclose(np.cov(rows("white").T), np.eye(4), atol=0.02)
    np.testing.assert_allclose(np.cov(rows("correlated").T), 0.8**lags, atol=0.03)
    sizes = rows("jumping").reshape(50, 2, -1).std(axis=(0, 2))
    np.testing.assert_allclose(sizes, [1, 100], rtol=0.02)
    np.testing.assert_allclose(
        rows("fading"), rows("constant") * np.arange(1, 100_001)[:, None] ** -0.25
    )


@pytest.mark.parametrize("batch_size", [1, 7, 300])
def test_a_games_draws_are_means_of_a_batch(batch_size):
    game = QuadraticGame(0, batch_size=batch_size, replicas=2)
    draws = game.draws(0, 50_000, 1)
    assert draws.mean() == pytest.approx(1012 / 3, rel=0.015)
    assert draws.var() == pytest.approx(1009**2 * 2 / 9 / batch_size, rel=0.015)
    assert abs(np.corrcoef(draws[:, 0].T)[0, 1]) < 0.02


def test_equilibria():
    expected = -1012 * np.array([2 - 0.01, 2 + 0.01]) / (3 * 0.01**2 + 12)
    np.testing.assert_allclose(QuadraticGame(0).equilibrium, expected)
    game = QuadraticGame(0, c=4, k=2, curvature=0)
    np.testing.assert_allclose(quadratic_field(*game.equilibrium, game.mean, game.shape), 0)


def test_each_epoch_visits_every_image_once_in_a_new_order():
    digits = Digits(0)
    first, second = digits.indices(0, 2 * 1797).reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(1797))
    assert (first != second).mean() > 0.99
    assert np.array_equal(digits.indices(1790, 1800), [*first[-7:], *second[:3]])


def test_the_rings_coverage():
    ring = Ring(0)
    points = ring.points(0, 8000)
    assert ring.coverage(points) == pytest.approx(
        {"modes_covered": 8, "missing_mass": 0.02}, abs=0.015
    )
    upper = ring.coverage(points[points[:, 1] > 0.3])
    assert upper == pytest.approx({"modes_covered": 3, "missing_mass": 5 / 8})
