"""Regressors that the first release pickled open with their models, and go on learning."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

STORED = Path(__file__).parent / "stored"


def load(folder, name):
    expected = json.loads((STORED / folder / "expected.json").read_text())
    return pickle.loads((STORED / folder / f"{name}.pickle").read_bytes()), expected


@pytest.mark.parametrize("name", ["tuner", "nlms", "rls", "arx", "fir"])
def test_each_kind_opens_as_it_was_and_learns(name):
    model, expected = load("format1-objects", name)
    coef, inputs, targets, before = (
        np.array(expected[name][key], float) for key in ("coef", "inputs", "targets", "predictions")
    )
    np.testing.assert_allclose(model.coef_, coef, rtol=1e-12)
    found = model.filter(inputs, targets)
    assert found[0] == pytest.approx(before[0], rel=1e-9)
    assert np.std(found - targets) < 1.1 * np.std(before - targets)

    model, rng = pickle.loads(pickle.dumps(model)), np.random.default_rng(0)
    more = rng.normal(size=(20_000, *inputs.shape[1:]))
    other = 3 * (more[:, 0] if more.ndim == 2 else np.roll(more, 1))
    assert np.abs(model.filter(more, other) - other)[-100:].max() < 0.02
    assert clone(model).get_params().keys() == model.get_params().keys()


@pytest.mark.parametrize("name", ["whitened", "diagonal", "two_outputs"])
def test_calibrated_weights_become_coefficients(name):
    model, expected = load("format1-regressors", name)
    np.testing.assert_allclose(model.coef_, expected[name]["coef"], rtol=1e-12)
    np.testing.assert_allclose(model.intercept_, expected[name]["intercept"], rtol=1e-10)
    y = np.squeeze(np.outer(expected["targets"], [1, -1][: np.ndim(model.coef_)]))
    errors = model.filter(expected["inputs"], y) - y
    assert np.std(errors) < 1.1 * np.std(expected[name]["predictions"] - y)
    assert model.n_samples_seen_ == 420


@pytest.mark.parametrize("name", ["paper", "raw_nlms", "raw_rls"])
def test_without_calibration_the_next_steps_are_the_same(name):
    model, expected = load("format1-regressors", name)
    found = model.filter(expected["inputs"], expected["targets"])
    np.testing.assert_allclose(found, expected[name]["predictions"], rtol=1e-9)


def test_a_model_that_had_no_whole_history_yet():
    model, _ = load("format1-regressors", "unstarted_arx")
    u = np.random.default_rng(0).normal(size=2000)
    assert model.partial_fit(u, 2 * np.roll(u, 1)).coef_ == pytest.approx([0, 0, 0, 2], abs=1e-3)
