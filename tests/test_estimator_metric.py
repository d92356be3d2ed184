"""The learned metric: against a plain transcription, its certificate, and what it is for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core import event
from scipy.optimize import lsq_linear
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from commands import run, summary
from twinstep import ARXRegressor, FIRRegressor, NLMSRegressor, RLSRegressor, TunerRegressor
from twinstep.loops import matrix_gain, online
from twinstep.theory import leverage_limit

SEEDS = st.integers(0, 10**6)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def table(seed=0, rows=400, dim=4, noise=0.1):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, dim)).cumsum(1) + 5) * 10.0 ** rng.uniform(-2, 2, dim)
    truth = rng.normal(size=dim) / x.std(0)
    return x, x @ truth + 3 + noise * rng.normal(size=rows), truth


def plant(u, a=1.5, b=1.0, noise=0.01):
    """The rows and targets of y[t] = a y[t-1] - 0.7 y[t-2] + b u[t-1] + 0.5 u[t-2] + noise."""
    y = noise * np.random.default_rng(1).normal(size=len(u))
    a, b = np.broadcast_to(a, len(u)), np.broadcast_to(b, len(u))
    for t in range(2, len(u)):
        y[t] += a[t] * y[t - 1] - 0.7 * y[t - 2] + b[t] * u[t - 1] + 0.5 * u[t - 2]
    return np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2]]), y[2:]


def lane(model, k):
    """θ, ϑ and a root of P, the intercept first."""
    learner = model._learner
    return (
        learner.theta[0, :, k].copy(),
        learner.vartheta[0, :, k].copy(),
        learner.metric_root(0, k),
    )


@pytest.mark.parametrize("k", range(3))
def test_each_memory_is_the_tuner_in_its_metric(k):
    x, y, _ = table(rows=120)
    model = TunerRegressor(beta=0.7).fit(x[:12], y[:12])
    (theta, vartheta, root), forgetting = lane(model, k), np.exp(-0.6 * [0, 0.05, 0.42][k] / 5)
    model._learner.lanes[:, matrix_gain.REACH] = np.inf  # forgetting never pauses
    p, exact = root @ root.T, []
    for row, target in zip(np.column_stack([np.ones(108), x[12:]]), y[12:], strict=True):
        gain = p @ row / (forgetting + row @ p @ row)
        exact.append(gain @ row >= 0.25)
        if exact[-1]:
            theta = vartheta = vartheta - gain * (row @ vartheta - target)
        else:
            bar = theta - 0.7 * gain * (row @ theta - target)
            theta = bar - 0.7 * (bar - vartheta)
            vartheta = vartheta - gain * (row @ theta - target)
        p = (p - np.outer(gain, row @ p)) / forgetting
    assert 0 < sum(exact) < len(exact)
    found = lane(model.partial_fit(x[12:], y[12:]), k)
    np.testing.assert_allclose(found[:2], [theta, vartheta], rtol=1e-7)
    np.testing.assert_allclose(found[2] @ found[2].T, p, rtol=1e-6)


@pytest.mark.parametrize("beta", [0.05, 0.1, 0.3, 0.5, 0.9, 1.0])
def test_the_leverage_limit_is_where_v_can_first_grow(beta):
    def growth(h):
        a, q = (1 - beta) * (1 - beta * h), np.array([[1, -1], [-1, 2]])
        step = np.array([[a, beta], [-h * a, 1 - beta * h]])
        return np.linalg.eigvalsh(step.T @ q @ step / (1 - h) - q).max()

    limit = leverage_limit(beta)
    assert max(map(growth, np.linspace(0, limit, 200))) < 1e-12 < growth(1.001 * limit)


@given(seed=SEEDS, beta=st.floats(0.05, 0.95), lr=st.floats(0.01, 2.5), bounded=st.booleans())
def test_without_noise_the_largest_v_never_grows(seed, beta, lr, bounded):
    rng = np.random.default_rng(seed)
    x, truth = rng.normal(size=(40, 3)) * 10.0 ** rng.uniform(-1, 1, (40, 1)), rng.normal(size=4)
    bounds = (truth[1:] - 0.1, truth[1:] + 0.1) if bounded else None
    model = TunerRegressor(lr, beta, certified=False, bounds=bounds).fit(x[:8], rng.normal(size=8))
    before = np.full(4, np.inf)
    for row in x[8:]:
        model.update(row, truth @ [1, *row])
        lanes = [lane(model, k) for k in range(4)]
        v = [np.square(np.linalg.solve(r, np.c_[b - truth, a - b])).sum() for a, b, r in lanes]
        assert (v <= before * (1 + 1e-9)).all()
        before = np.array(v)


@given(seed=SEEDS, intercept=st.booleans())
def test_fit_is_weighted_least_squares(seed, intercept):
    x, y, _ = table(seed, rows=9000, noise=30)
    weights = np.random.default_rng(seed).integers(0, 4, len(y)) * 1e-9
    ours = TunerRegressor(fit_intercept=intercept).fit(x, y, sample_weight=weights)
    theirs = LinearRegression(fit_intercept=intercept, tol=1e-14).fit(x, y, sample_weight=weights)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(("dim", "whiten", "slack"), [(250, None, 1e-9), (50, False, 0.03)])
def test_fit_gives_the_whole_records_model_without_a_matrix_gain(dim, whiten, slack):
    rng = np.random.default_rng(0)
    x = rng.normal(5, 10.0 ** rng.uniform(-2, 2, dim), size=(6000, dim))
    y = (x / x.std(0)) @ rng.normal(size=dim) + 20 * rng.normal(size=len(x))
    model, z = TunerRegressor(whiten=whiten).fit(x, y), x / x.std(0)
    best = rms(LinearRegression().fit(z, y).predict(z) - y)
    assert not model.whitened_ and rms(model.predict(x) - y) < best * (1 + slack)
    assert model.predict(x[:1])[0] == pytest.approx(model.update(x[0], y[0]))


@given(seed=SEEDS)
def test_fit_within_bounds_is_constrained_least_squares(seed):
    x, y, truth = table(seed)
    low = truth + np.random.default_rng(seed).uniform(-1, 0.5, 4) / x.std(0)
    high = low + 0.7 / x.std(0)
    bounds = low * x.std(0), high * x.std(0)
    best = lsq_linear((x - x.mean(0)) / x.std(0), y - y.mean(), bounds, "bvls").x / x.std(0)
    np.testing.assert_allclose(TunerRegressor(bounds=(low, high)).fit(x, y).coef_, best, rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"whiten": False}, {"calibrate": False}])
def test_a_running_model_starts_where_it_is_told_and_keeps_within_bounds(options):
    x = np.random.default_rng(0).normal(size=(3000, 4))
    x[:, 1] += x[:, 0]
    model = TunerRegressor(initial_coef=[0.5] * 4, bounds=([0, None, 0, 0.5], 1), **options)
    assert model.coef_.tolist() == [0.5] * 4 and model.intercept_ == 0
    assert model.update(x[0], 0.0) == pytest.approx(0.5 * x[0].sum())
    path = []
    for row in x:
        model.update(row, row @ [-0.2, -1, 0.3, 2])
        path.append(model.coef_)
    assert (np.min(path, axis=0)[[0, 2, 3]] >= [0, 0, 0.5]).all() and np.max(path) <= 1
    if not options:  # the second column makes up for the first, as only the right metric finds
        assert model.coef_ == pytest.approx([0, -1.1, 0.3, 1], abs=0.05)


@pytest.mark.parametrize("kind", [TunerRegressor, RLSRegressor, NLMSRegressor])
def test_sample_weights_in_a_stream(kind):
    x, y, _ = table(rows=2000)
    weights, spoilt = np.arange(2000) % 2 * 1.0, np.where(np.arange(2000) % 2, y, y + 1)
    kept = kind().partial_fit(x[1::2], y[1::2])
    model = kind().partial_fit(x, spoilt, sample_weight=1e6 * weights)
    np.testing.assert_array_equal(model.coef_, kept.coef_)
    model = kind().partial_fit(x, spoilt, sample_weight=weights + 1e-4)
    assert abs(np.mean(model.predict(x) - y)) < 0.15


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"bounds": (1, 0)}, None, "lower <= upper"),
        ({"bounds": [(0, 1)] * 4}, None, "a pair"),
        ({"bounds": ([0, 0], 1)}, None, "each of the 4 coefficients"),
        ({"initial_coef": [0, 0, 0, np.nan]}, None, "finite"),
        ({"initial_coef": 2, "bounds": (0, 1)}, None, "within the bounds"),
        ({}, -np.arange(400), "row 1 has -1"),
        ({}, [1, 2], r"shape \(400,\)"),
    ],
)
def test_refusals(options, weights, message):
    with pytest.raises(ValueError, match=message):
        TunerRegressor(**options).fit(*table()[:2], sample_weight=weights)


@pytest.mark.parametrize("whiten", [None, False])
def test_a_gain_of_zero_freezes_the_model(whiten):
    x, y, _ = table()
    model = TunerRegressor(whiten=whiten).partial_fit(x, y)
    before = model.predict(20 * x)
    np.testing.assert_allclose(model.set_params(lr=0.0).filter(20 * x, 0 * y), before)
    np.testing.assert_array_equal(model.predict(20 * x), before)


def test_it_settles_under_noise_and_follows_a_jump():
    t = np.arange(4000)
    u = np.random.default_rng(0).normal(size=4000)
    x, y = plant(u, np.where(t < 2000, 1.5, 1.2), np.where(t < 2000, 1, 2), noise=0.1)
    errors = TunerRegressor().filter(x, y) - y
    assert rms(errors[1000:1990]) < 0.105 and rms(errors[2040:2100]) < 0.2
    assert rms(errors[3000:]) < 0.105


@pytest.mark.parametrize("change", [False, True])
def test_idling_on_sensor_noise_loses_nothing(change):
    rng = np.random.default_rng(0)
    u = np.concatenate([rng.normal(size=2000), np.zeros(10_000), rng.normal(size=500)])
    x, y = plant(u, b=np.where(change & (np.arange(len(u)) < 1000), 2, 1))
    x[:, 2:] += 1e-3 * rng.normal(size=(len(x), 2))
    assert np.abs(TunerRegressor().filter(x, y) - y)[-500:].max() < 0.1


@pytest.mark.parametrize("estimator", [None, RLSRegressor()])
@pytest.mark.parametrize("size", [20, 1e12])
@pytest.mark.parametrize("signal", [0, 1])
def test_a_wrong_reading_that_passes_through_the_lags(estimator, size, signal):
    rng = np.random.default_rng(0)
    u = rng.normal(size=2000)
    signals = (
        u,
        lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + lfilter([1], [1, -1.5, 0.7], u[::-1] / 100),
    )
    signals[signal][1000] = size
    model = ARXRegressor(4, 4, estimator=estimator)
    assert rms((model.filter(*signals) - signals[1])[1010:]) < 0.012


def test_a_regulator_holds_its_set_point(tmp_path):
    steady = "data=control steps=4000 data.replicas=4 model.logs_per_decade=1"
    found = summary(run(tmp_path / "run", steady))
    assert found["largest_burst"] < 0.3 and 0.019 < found["rmse"] < 0.021
    assert found["coefficients"] == pytest.approx([1.5, -0.7, 1.0, 0.5], abs=0.02)


def test_a_long_filter_learns_no_wrong_weights_from_a_quiet_start():
    rng = np.random.default_rng(0)
    u, room = rng.normal(size=16_000), rng.normal(size=300) / 30
    u[:8000] *= 1e-4
    mic = np.convolve(u, room)[: len(u)] + 1e-3 * rng.normal(size=len(u))
    left = mic - FIRRegressor(300).filter(u, mic)
    assert np.abs(left).max() < np.abs(mic).max() and rms(left[-500:]) < 2e-3


@pytest.mark.parametrize("taps", [2, 100])
def test_a_filters_intercept_removes_an_offset_and_leaves_a_slow_signal(taps):
    t = np.arange(20_000)
    slow, hum = np.sin(t / 60), np.sin(0.9 * t)
    measured = 300 + slow + 0.5 * np.sin(0.9 * t + 0.7)
    cleaned = measured - FIRRegressor(taps).filter(hum + 10, measured)
    assert rms((cleaned - slow)[5000:]) < 0.3 * rms(slow)


def test_nothing_compiles_after_the_first_call():
    x, y, _ = table(rows=3000)
    models = [TunerRegressor(whiten=w).partial_fit(x[:1], y[:1]) for w in (None, False)]
    arx = ARXRegressor(2, 2).partial_fit([1.0], [1.0])
    with event.install_recorder("numba:compiler_lock") as recorder:
        for model in models:
            model.update(x[0], 1.0, sample_weight=2.0)
            model.set_params(mu=0.01).filter(x, y)
            model.fit(x, y).update(list(x[0]), 1)
        arx.partial_fit(x[:, 0], y).forecast(1)
    assert not recorder.buffer and models[0]._learner.state[0, online.SEEN] == 3001
