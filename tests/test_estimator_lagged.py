import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.signal import dlsim, lfilter

from twinstep import ARXRegressor, FIRRegressor, RLSRegressor, TunerRegressor
from twinstep.streams.lags import Lags


def plant(rows=2000):
    u = np.random.default_rng(0).normal(size=rows)
    return u + 10, lfilter([0, 0, 0.5, 0.25], [1, -1.2, 0.5], u) + 300


@given(*[st.integers(0, 3)] * 4, st.sets(st.integers(0, 29), max_size=4))
def test_lags_equal_a_plain_loop(inputs, na, nb, delay, gaps):
    assume(na + inputs * nb)
    lags, series = Lags(inputs, na, nb, delay), np.arange(30.0 * (inputs + 1)).reshape(30, -1)
    for gap in gaps:
        series[gap, gap % (inputs + 1)] = np.nan
    expected = {}
    for t in range(lags.depth, 30):
        row = [series[t - k, -1] for k in range(1, na + 1)]
        row += [series[t - delay - k, j] for j in range(inputs) for k in range(nb)]
        np.testing.assert_array_equal(lags.last(series[: t + 1]), row)
        if not np.isnan([*row, series[t, -1]]).any():
            expected[t - lags.depth] = row
    blocks = lags.blocks(series)
    assert {t: list(row) for ts, x in blocks for t, row in zip(ts, x, strict=True)} == expected


@pytest.mark.parametrize("estimator", [None, RLSRegressor(prior=1e6)])
def test_arx_finds_and_names_the_plant(estimator):
    u, y = plant()
    model = ARXRegressor(2, 2, delay=2, estimator=estimator)
    model.fit(pd.Series(u, name="pump"), pd.Series(y, name="level"))
    expected = {"level[t-1]": 1.2, "level[t-2]": -0.5, "pump[t-2]": 0.5, "pump[t-3]": 0.25}
    assert model.coefficients_ == pytest.approx(expected)
    assert model.intercept_ == pytest.approx(300 * 0.3 - 7.5)


def test_fir_with_two_inputs():
    u = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["a", "b"])
    model = FIRRegressor(2, delay=1).fit(u, lfilter([0, 1, 2], 1, u.a) + lfilter([0, 3], 1, u.b))
    assert model.coefficients_ == pytest.approx(
        {"a[t-1]": 1, "a[t-2]": 2, "b[t-1]": 3, "b[t-2]": 0}
    )
    with pytest.raises(ValueError, match="feature names"):
        model.filter(u[["b", "a"]], u.a)


@pytest.mark.parametrize("make", [lambda: ARXRegressor(2, 2, 2), lambda: FIRRegressor(4)])
@given(cuts=st.lists(st.integers(0, 300), max_size=5))
def test_history_lasts_across_calls_and_pickles(make, cuts):
    (u, y), model, parts = plant(300), make(), []
    for i, rows in enumerate(np.split(np.arange(300), sorted(cuts))):
        parts += (
            [model.update(u[t], y[t]) for t in rows] if i % 2 else [*model.filter(u[rows], y[rows])]
        )
        model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(parts, make().filter(u, y))


def test_it_repeats_the_last_value_until_it_has_a_history():
    u, y = plant()
    np.testing.assert_array_equal(ARXRegressor(2, 2, 2).filter(u, y)[1:4], y[:3])


def test_predict_next_is_the_next_update():
    u, y = plant()
    model = ARXRegressor(2, 2).fit(u[:-1], y[:-1])
    assert model.predict_next() == pytest.approx(model.update(u[-1], y[-1]))
    with pytest.raises(ValueError, match="delay of 0"):
        FIRRegressor(2).fit(u, y).predict_next()


def test_a_gap_is_an_error_unless_it_is_to_be_skipped():
    u, y = plant()
    y[500] = np.nan
    model = ARXRegressor(2, 2, 2).fit(u[:400], y[:400])
    with pytest.raises(ValueError, match="row 100 has NaN"):
        model.filter(u[400:], y[400:])
    predictions = model.set_params(skip_missing=True).filter(u[400:], y[400:])
    assert np.flatnonzero(np.isnan(predictions)).tolist() == [100, 101, 102]
    np.testing.assert_allclose(predictions[103:], y[503:], atol=1e-6)
    with pytest.raises(ValueError, match="row 1 has infinity"):
        model.filter([np.nan, np.inf], [1, 1])


def test_a_signal_on_its_own_past():
    y = np.sin(0.3 * np.arange(1000))
    assert ARXRegressor(2).fit(None, y).coef_ == pytest.approx([2 * np.cos(0.3), -1])


def test_the_docs_examples_print_what_they_say(capsys):
    page = (Path(__file__).parents[1] / "docs" / "estimator.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {})
        assert f"# {capsys.readouterr().out}" in example


def noisy_plant(seed, rows=500):
    u, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return u, lfilter([0, 0.5], [1, -0.8], u) + lfilter([0.1], [1, -0.8], noise)


def test_the_model_as_a_system():
    u, y = plant()
    model = ARXRegressor(2, 2, delay=2).fit(1e20 * (u - 10), y)
    assert sorted(model.poles_, key=np.imag) == pytest.approx(
        sorted(np.roots([1, -1.2, 0.5]), key=np.imag)
    )
    np.testing.assert_allclose(model.simulate(1e20 * (u - 10)), y)
    system = model.to_dlti(dt=0.1)
    assert system.dt == 0.1
    np.testing.assert_allclose(system.num, [0.5e-20, 0.25e-20])
    system = ARXRegressor(2, 2, delay=2).fit(u, y).to_dlti()
    np.testing.assert_allclose(dlsim(system, u - 10)[1][:, 0], y - 300, atol=1e-8)


def test_a_free_run_from_measured_outputs_and_a_forecast():
    u, y = plant()
    model = ARXRegressor(2, 2, delay=2).fit(u[:1000], y[:1000])
    np.testing.assert_allclose(model.simulate(u[1500:], y[1500:1503]), y[1500:])
    np.testing.assert_allclose(model.forecast(50, u[1000:1048]), y[1000:1050])
    assert model.forecast(2)[0] == pytest.approx(model.predict_next())
    with pytest.raises(ValueError, match="needs u at the next 48 to 50"):
        model.forecast(50)
    with pytest.raises(ValueError, match="first 3 to"):
        model.simulate(u, y[:2])
    wave = np.sin(0.3 * np.arange(200))
    np.testing.assert_allclose(ARXRegressor(2).fit(None, wave[:150]).forecast(50), wave[150:])


def test_each_input_has_its_transfer_function():
    u = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    model = ARXRegressor(1, 1, delay=0).fit(u, lfilter([1], [1, -0.5], 2 * u.a + 3 * u.b))
    assert model.to_dlti(input="b").num == pytest.approx([3, 0])
    with pytest.raises(ValueError, match=r"one of \['a', 'b'\]"):
        model.to_dlti()


def test_standard_errors_are_those_of_least_squares():
    u, y = noisy_plant(0)
    x = np.column_stack([y[:-1], u[:-1], np.ones(499)])
    variance = np.linalg.lstsq(x, y[1:])[1] / (499 - 3)
    expected = np.sqrt(variance * np.diag(np.linalg.inv(x.T @ x)))[:2]
    np.testing.assert_allclose(ARXRegressor(1, 1).fit(u, y).standard_errors_, expected, rtol=1e-6)


@pytest.mark.parametrize("estimator", [None, RLSRegressor(0.98)])
def test_a_running_models_standard_errors_match_its_scatter(estimator):
    models = [ARXRegressor(1, 1, estimator=estimator) for _ in range(150)]
    models = [model.partial_fit(*noisy_plant(seed)) for seed, model in enumerate(models)]
    scores = np.array([(model.coef_ - [0.8, 0.5]) / model.standard_errors_ for model in models])
    assert scores.std(0) == pytest.approx([1, 1], abs=0.2)


def test_settings_reach_a_running_model():
    u, y = plant()
    model = ARXRegressor(2, 2, 2, estimator=RLSRegressor(1.0)).fit(u[:, None], y[:, None])
    model.set_params(estimator__forgetting=0.9).update(u[0], y[0])
    assert model.estimator_.forgetting == 0.9
    model = ARXRegressor(2, 2, 2).fit(u, y)
    before = model.coef_
    model.set_params(estimator=TunerRegressor(lr=0.0)).partial_fit(u, -y)
    np.testing.assert_array_equal(model.coef_, before)
