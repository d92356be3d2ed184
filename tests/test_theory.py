"""The limits and bounds, against eigenvalues and exact moments of the paper's own update."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinstep.rules import ADAM3
from twinstep.theory import (
    CertifiedBound,
    PaperBound,
    Problem,
    StationarityBound,
    certified_gain_limit,
    contraction_rate,
    expected_lyapunov,
    lyapunov,
    paper_gain_limit,
)

Q = np.array([[1.0, -1.0], [-1.0, 2.0]])
betas, mus, shares = st.floats(0.02, 0.98), st.floats(1e-4, 0.9), st.floats(0.01, 0.999)
seeds = st.integers(0, 2**32)


def step(theta, vartheta, theta0, phi, y, lr, beta, mu):
    """Algorithm 1, as printed."""

    def gradient(point):
        error = ((point * phi).sum(-1) - y) / (1 + (phi * phi).sum(-1))
        return phi * error[..., None] + mu * (point - theta0)

    bar = theta - lr * beta * gradient(theta)
    theta = bar - beta * (bar - vartheta)
    return theta, vartheta - lr * gradient(theta)


def matrices(t, beta):
    """A(t) for each t, read off the update: with φ = 0 and μ = 1, the curvature is 1."""
    t, zero = np.atleast_1d(t)[:, None], np.zeros(2)
    return np.stack(step(*np.eye(2), zero, zero, np.array(0.0), t, beta, 1.0), axis=1)


def growth(t, beta):
    """The largest factor by which one step multiplies V."""
    a = matrices(t, beta)
    return np.linalg.eigvals(np.linalg.solve(Q, a.transpose(0, 2, 1) @ Q @ a)).real.max(1)


def random_states(seed, count=2000, dim=3):
    """θ, ϑ and φ over many scales, then θ₀ and θ*."""
    rng = np.random.default_rng(seed)
    theta0, truth = rng.normal(size=(2, dim)) * 10 ** rng.uniform(-2, 1, (2, 1))
    sizes = 10 ** rng.uniform(-3, 4, (3, count, 1))
    theta, vartheta, phi = rng.normal(size=(3, count, dim)) * sizes
    return truth + theta, truth + vartheta, phi, theta0, truth


def problem_of(theta0, truth, mean, std):
    norms = map(np.linalg.norm, (truth - theta0, truth, theta0))
    return Problem(*norms, bias=abs(mean), noise=np.hypot(mean, std))


@pytest.mark.parametrize(
    ("beta", "paper", "certified"),
    [(0.1, 0.01186, 0.1176), (0.5, 0.04614, 2.835), (0.9, 0.05888, 1.2445)],
)
def test_the_limits_have_their_reference_values(beta, paper, certified):
    assert paper_gain_limit(beta, 0.001) == pytest.approx(paper, rel=4e-4)
    assert certified_gain_limit(beta, 0.001) == pytest.approx(certified, rel=4e-4)


@pytest.mark.parametrize("beta", [*np.linspace(0.01, 0.99, 50), 0.355, 0.36, 0.365, 0.37])
def test_the_certified_limit_is_where_v_can_first_grow(beta):
    top = certified_gain_limit(beta, 0.2) * 1.2
    assert growth(np.linspace(0, top, 2000), beta).max() <= 1 + 1e-9
    assert growth(top * 1.0001, beta) > 1


@given(betas, mus)
def test_the_certified_limit_is_wider_than_the_papers(beta, mu):
    assert certified_gain_limit(beta, mu) > 4 * paper_gain_limit(beta, mu)


@given(betas, mus, shares)
def test_the_contraction_rate_is_the_largest_eigenvalue(beta, mu, share):
    lr = share * certified_gain_limit(beta, mu)
    largest = growth(np.linspace(lr * mu, lr * (1 + mu), 3000), beta).max() ** 0.5
    assert largest - 1e-12 <= contraction_rate(lr, beta, mu) < min(largest + 1e-6, 1)


def test_the_contraction_rate_finds_a_peak_inside_the_interval():
    ends = growth(np.array([0.1, 1.1]) * 2.5, 0.38).max() ** 0.5
    assert contraction_rate(2.5, 0.38, 0.1) > ends + 0.1


@given(betas, mus, seeds)
def test_two_noise_values_give_the_expectation_under_a_skewed_law(beta, mu, seed):
    theta, vartheta, phi, theta0, truth = random_states(seed, 20)
    values, chances = np.array([-1.0, 0.5, 7.0]), np.array([0.6, 0.3, 0.1])
    after = [step(theta, vartheta, theta0, phi, phi @ truth + v, 0.3, beta, mu) for v in values]
    wanted = chances @ [lyapunov(*state, truth, 0.3) for state in after]
    mean = chances @ values
    std = (chances @ (values - mean) ** 2) ** 0.5
    got = expected_lyapunov(theta, vartheta, theta0, truth, phi, (0.3, beta, mu), mean, std)
    np.testing.assert_allclose(got, wanted, rtol=1e-9)


@given(betas, mus, shares, st.floats(-3, 3), st.floats(0, 30), seeds)
def test_inequality_18_holds_at_random_states(beta, mu, share, mean, std, seed):
    theta, vartheta, phi, theta0, truth = random_states(seed)
    gains = share * paper_gain_limit(beta, mu), beta, mu
    now = lyapunov(theta, vartheta, truth, gains[0])
    then = expected_lyapunov(theta, vartheta, theta0, truth, phi, gains, mean, std)
    assert (then - now <= PaperBound(*gains, problem_of(theta0, truth, mean, std)).drift(now)).all()


def test_the_constants_by_hand():
    bound = PaperBound(0.04, 0.5, 0.1, Problem(distance=2, truth=3, start=1, bias=0.5, noise=2))
    constants = bound.c1, bound.c2, bound.c3, bound.c4, bound.c5
    assert constants == pytest.approx((0.00125, 1.595785, 9.575, 14.90527, 0.48), rel=1e-6)
    assert bound.drift(bound.K) == pytest.approx(0, abs=1e-8)
    assert bound.drift(bound.T) == pytest.approx(-bound.K)
    assert bound.K <= bound.envelope(0, 0) <= bound.level(bound.c1 / 2)


@given(betas, st.floats(0.05, 0.9), st.floats(0, 0.1), st.floats(0, 12))
def test_the_envelope_lies_above_the_iterated_inequality(beta, mu, bias, exponent):
    bound = PaperBound(paper_gain_limit(beta, mu), beta, mu, Problem(1, 1, 0, bias, 1))
    values = [10**exponent]
    for _ in range(500):
        values.append(values[-1] + bound.drift(values[-1]))
    assert (values <= bound.envelope(values[0], np.arange(501)) * (1 + 1e-12)).all()


@given(betas, mus, shares)
def test_from_equal_starts_v_begins_far_inside_the_papers_set(beta, mu, share):
    lr = share * paper_gain_limit(beta, mu)
    assert 31 * 2.0**2 / lr < PaperBound(lr, beta, mu, Problem(2, 2)).K


@given(betas, mus, shares, st.floats(-3, 3), st.floats(0, 30), seeds)
def test_one_step_obeys_the_certified_bound(beta, mu, share, mean, std, seed):
    theta, vartheta, phi, theta0, truth = random_states(seed)
    gains = share * certified_gain_limit(beta, mu), beta, mu
    bound = CertifiedBound(*gains, problem_of(theta0, truth, mean, std))
    then = expected_lyapunov(theta, vartheta, theta0, truth, phi, gains, mean, std)
    allowed = [bound.envelope(now, 1) for now in lyapunov(theta, vartheta, truth, gains[0])]
    assert (then <= np.array(allowed) * (1 + 1e-9)).all()


def test_the_certified_bound_is_nearly_reached():
    """Without regressors the estimate stays at θ₀, where V = ‖θ* − θ₀‖²/γ."""
    level = CertifiedBound(0.01, 0.9, 0.01, Problem(3, 3)).level
    assert 3**2 / 0.01 <= level < 2 * 3**2 / 0.01


def test_theorem_1s_constants_by_hand():
    bound = StationarityBound(
        0.1, smoothness=2, least_scale=2, largest_gradient=4, diameter=3, dim=2
    )
    assert bound.largest_lr == pytest.approx((8 / 896) ** 0.5)
    assert bound.constants == pytest.approx(((648 + 13.44 + 28.8) * 1600, (0.015 + 0.84) * 1600))
    assert bound(10, 4, variance=2) == pytest.approx(110438.4 + 684)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: PaperBound(0.05, 0.5, 0.01, Problem(1, 1)), "theorems end"),
        (lambda: PaperBound(0.01, 0.5, 0.0, Problem(1, 1)), "mu"),
        (lambda: PaperBound(0.01, 0.5, 0.1, Problem(1, 1)).level(0.5), "alpha"),
        (lambda: CertifiedBound(3.0, 0.5, 0.01, Problem(1, 1)), "no contraction"),
        (lambda: Problem(1, 1, bias=2, noise=1), "includes the mean"),
        (lambda: Problem(-1, 1), "distance"),
    ],
)
def test_a_bound_is_refused_where_it_does_not_apply(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@given(st.floats(0.05, 0.999), shares, st.floats(0, 0.99), st.floats(0.5, 1), seeds)
def test_adam3s_lemmas_1_and_2(beta2, share, beta3, decay, seed):
    rng, beta1 = np.random.default_rng(seed), share * beta2
    limit = ((1 - beta3) * (1 - beta1) * (1 - beta2) * (1 - share)) ** -0.5
    z, state = np.zeros(50), (np.zeros(50),) * 3
    for k, g in enumerate(rng.uniform(-1, 1, (200, 50)) ** rng.integers(1, 30, 50), 1):
        before, gains = state[0], ADAM3.gains((0.1, beta1, beta2, beta3, 0.0, decay, 1.0), k, 0.1)
        z, state = ADAM3.rules[0](z, g, state, gains)
        assert max(np.abs(state[0]).max(), state[2].max()) <= 1
        assert (np.abs(before) <= limit * np.sqrt(state[2])).all()
