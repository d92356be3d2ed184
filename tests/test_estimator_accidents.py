"""Either kind of gain learns, whatever the units and the accidents of the data."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from twinstep import TunerRegressor


@pytest.fixture(params=[None, False], ids=["matrix", "diagonal"])
def make(request):
    return partial(TunerRegressor, whiten=request.param)


def stream(rows, dim, seed=0, noise=0.0):
    rng = np.random.default_rng(seed)
    x, truth = rng.normal(size=(rows, dim)), rng.uniform(0.5, 2, dim) * rng.choice([-1, 1], dim)
    return x, truth, noise * rng.normal(size=rows)


@pytest.mark.parametrize("dim", [1, 4, 50])
@pytest.mark.parametrize("whiten", [None, False])
@given(seed=st.integers(0, 1000), offset=st.sampled_from([0, 1, 1e3, 1e6]))
def test_any_units_and_offsets(whiten, dim, seed, offset):
    z, truth, _ = stream(6000, dim, seed)
    rng = np.random.default_rng(seed)
    units, unit = 10.0 ** rng.uniform(-6, 6, dim), 10.0 ** rng.uniform(-6, 6)
    x, y = (z + offset * rng.normal(size=dim)) * units, (z @ truth + offset) * unit
    model = TunerRegressor(whiten=whiten)
    errors = np.abs(model.filter(x, y) - y) / y.std()
    np.testing.assert_allclose(model.coef_, truth * unit / units, rtol=1e-5)
    np.testing.assert_allclose(x @ model.coef_ + model.intercept_, y, atol=1e-5 * y.std())
    assert errors[1:].max() < 8 and errors[1:100].mean() < 1.2  # sensible from the second row on


def test_a_prediction_uses_no_later_sample_nor_its_own_target(make):
    x, truth, noise = stream(600, 4, noise=0.1)
    y, expected = x @ truth + noise, make().filter(x, x @ truth + noise)
    for row in 0, 1, 3, 4, 7, 15, 255, 511:
        other_x, other_y = np.r_[x[: row + 1], 9 * x[row + 1 :]], np.r_[y[:row], y[row:] + 5]
        changed = make().filter(other_x, other_y)
        np.testing.assert_array_equal(changed[: row + 1], expected[: row + 1])


@pytest.mark.parametrize("intercept", [True, False])
def test_few_collinear_columns_are_whitened(intercept):
    z, truth, _ = stream(3000, 8)
    x = z[:, :1] + 1e-3 * z + 100
    model = TunerRegressor(fit_intercept=intercept)
    np.testing.assert_allclose(model.partial_fit(x, x @ truth).coef_, truth, rtol=1e-5)
    np.testing.assert_allclose(model.fit(x, x @ truth).coef_, truth, rtol=1e-6)


@pytest.mark.parametrize(("dim", "whiten", "matrix"), [(200, None, 1), (201, None, 0), (201, 1, 1)])
def test_the_gain_is_a_matrix_for_few_columns_or_on_request(dim, whiten, matrix):
    z, truth, _ = stream(500, dim)
    x = lfilter([1], [1, -0.99], z)
    model = TunerRegressor(whiten=whiten and True).partial_fit(x, x @ truth)
    assert model.whitened_ == np.allclose(model.coef_, truth, 1e-3) == matrix


def test_duplicate_constant_and_empty_columns(make):
    z, _, noise = stream(3000, 2, noise=0.01)
    x = np.column_stack([z, z[:, 0], np.full(3000, 0.1), np.zeros(3000)])
    model = make().partial_fit(x, 2 * z[:, 0] + z[:, 1] + 5 + noise)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [1, 1, 1, 0, 0, 5], atol=0.03)


@pytest.mark.parametrize("start", [0, 2, 100, 2000])
@pytest.mark.parametrize("mu", [0.0, 1e-6])
def test_long_runs_of_zeros_leave_no_trace(make, start, mu):
    z, truth, noise = stream(3000, 4, noise=0.1)
    x, y = z + 50, z @ truth + 7 + noise
    plain, model = make(mu=mu), make(mu=mu)
    expected = plain.filter(x, y)
    padded = [np.insert(a, np.full(10**5, start), 0.0, axis=0) for a in (x, y)]
    np.testing.assert_array_equal(model.filter(*padded)[start + 10**5 :], expected[start:])
    np.testing.assert_array_equal(model.coef_, plain.coef_)


@pytest.mark.parametrize("start", [0, 2000])
@pytest.mark.parametrize("offset", [0, 100])
def test_silent_inputs_beside_a_noisy_target(make, start, offset):
    z, truth, noise = stream(10**5 + 5000, 4, noise=0.01)
    x = z + offset
    x[start : start + 10**5] = 0
    model = make().partial_fit(x, x @ truth + noise)
    np.testing.assert_allclose(model.coef_, truth, atol=0.03)


@pytest.mark.parametrize(("collinear", "whiten"), [(0, None), (10, None), (0, False)])
@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_coefficients_outlast_silent_inputs(whiten, collinear, offset, noise):
    z, truth, hiss = stream(10**5, 4, noise=noise)
    x = z + collinear * z[:, :1] + offset
    x[3000:] = 0
    model = TunerRegressor(whiten=whiten).partial_fit(x, x @ truth + 5 + hiss)
    np.testing.assert_allclose(model.coef_, truth, atol=0.03)


@pytest.mark.parametrize("dim", [4, 50])
@pytest.mark.parametrize("row", [10, 200, 3000])
@pytest.mark.parametrize("factor", [1e4, 1e-4])
@pytest.mark.parametrize("columns", [slice(None), slice(1)])
def test_a_jump_in_size(make, dim, row, factor, columns):
    x, truth, noise = stream(12_000, dim, noise=0.01)
    x[row:, columns] *= factor
    if columns == slice(None):
        noise[row:] *= factor
    y, model = x @ truth + noise, make()
    errors = model.filter(x, y) - y
    assert errors[-3000:].std() < 1.5 * noise[-3000:].std()
    assert np.abs(errors[row:]).max() < 4 * np.abs(y).max()
    felt = np.abs(model.coef_ - truth) * x[-3000:].std(0)
    assert felt.max() < 2 * noise[-3000:].std()


def test_a_jump_of_the_offsets_and_the_plant(make):
    x, truth, _ = stream(6000, 4)
    x[5000:] += 1e4
    model = make().partial_fit(x, np.r_[x[:5000] @ truth, x[5000:] @ -truth])
    np.testing.assert_allclose(model.coef_, -truth, rtol=1e-6)


def test_noise_fitted_in_a_quiet_start_is_dropped(make):
    x, truth, noise = stream(4500, 50, noise=0.01)
    x[:3000] *= 1e-8
    np.testing.assert_allclose(make().partial_fit(x, x @ truth + noise).coef_, truth, atol=0.01)


@pytest.mark.parametrize("row", [0, 5, 300, 4000])
def test_one_spike_does_not_spoil_the_scale(make, row):
    x, truth, noise = stream(6000, 4, noise=0.01)
    y = x @ truth + noise
    x[row, 0] = 1e9
    np.testing.assert_allclose(make().partial_fit(x, y).coef_, truth, atol=0.02)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_a_column_that_first_moves_late(make, size):
    x, truth, _ = stream(51_000, 4)
    x[:50_000, 1] = 3.0
    model = make().partial_fit(x * size, x @ truth)
    np.testing.assert_allclose(model.coef_ * size, truth, rtol=1e-6)


@pytest.mark.parametrize("hold", [1, 20, 100])
@pytest.mark.parametrize("level", [0, 3])
def test_an_input_that_is_on_or_off(make, hold, level):
    x = np.arange(4000)[:, None] // hold % 2
    model = make().partial_fit(x, 2 * x[:, 0] + level)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [2, level], atol=1e-3)
