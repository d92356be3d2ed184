"""The regressors' interface: scikit-learn's conventions, exactness and refusals."""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import transcriptions
from twinstep import NLMSRegressor, RLSRegressor, TunerRegressor
from twinstep.theory import certified_gain_limit

KINDS = [TunerRegressor, NLMSRegressor, RLSRegressor]
DIAGONAL = partial(TunerRegressor, whiten=False)


def stream(rows=600, dim=5, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, dim))
    return x, x @ np.arange(1.0, dim + 1) + 3 + 0.1 * rng.normal(size=rows)


def eventful(dim):
    """Offsets, collinear columns, a late column, zeros and a jump: all that moves the metric."""
    x, _ = stream(1500, dim)
    x = x.cumsum(1) + 10
    x[:400, 0] = 2.0
    x[900:] *= 1e4
    y = x @ np.arange(1.0, dim + 1) + stream(1500)[1]
    x[600:620], y[600:620] = 0, 0
    return x, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    check_estimator(kind())


def test_in_a_pipeline():
    x, _ = stream(2000, 2)
    y = x[:, 0] * x[:, 1] + 1
    assert make_pipeline(PolynomialFeatures(), TunerRegressor()).fit(x, y).score(x, y) > 1 - 1e-9


def test_the_default_gains_are_certified():
    model = TunerRegressor()
    assert model.certified and model.lr < certified_gain_limit(model.beta, model.mu)
    with pytest.raises(ValueError, match="certified gain limit"):
        TunerRegressor(lr=3.0).fit(*stream())


@pytest.mark.parametrize("mu", [0.0, 0.01])
@pytest.mark.parametrize("dim", [4, 7, 32, 50])
def test_without_calibration_it_is_the_papers_algorithm(dim, mu):
    x, y = stream(100, dim)
    x[40:50], y[40:50] = 0, 0

    def gradient(theta, k):
        return x[k] * (x[k] @ theta - y[k]) / (1 + x[k] @ x[k])

    steps = transcriptions.ht(np.zeros(dim), gradient, 0.9, 0.4, mu)
    path = np.array([np.zeros(dim), *(next(steps) for _ in x)])
    model = TunerRegressor(0.9, 0.4, mu, fit_intercept=False, calibrate=False)
    np.testing.assert_allclose(model.filter(x, y), (path[:-1] * x).sum(1), atol=1e-11)
    np.testing.assert_allclose(model.coef_, path[-1], atol=1e-12)


@pytest.mark.parametrize(("kind", "dim"), [*((k, 4) for k in KINDS), (DIAGONAL, 4), (DIAGONAL, 50)])
@given(cuts=st.lists(st.integers(1, 1500), max_size=6))
def test_chunks_and_pickles_change_no_bit(kind, dim, cuts):
    x, y = eventful(dim)
    whole, model, parts = kind(), kind(), []
    for rows in np.split(np.arange(len(x)), sorted(cuts)):
        parts.append(model.filter(x[rows], y[rows]))
        model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(np.concatenate(parts), whole.filter(x, y))
    np.testing.assert_array_equal(model.coef_, whole.coef_)


@pytest.mark.parametrize("convert", [np.asarray, list, pd.Series, lambda x: x.repeat(2)[::2]])
@pytest.mark.parametrize(("kind", "dim"), [(TunerRegressor, 4), (DIAGONAL, 4), (DIAGONAL, 50)])
def test_sample_by_sample_changes_no_bit(kind, dim, convert):
    x, y = eventful(dim)
    model = kind()
    one_by_one = [model.update(convert(row), target) for row, target in zip(x, y, strict=True)]
    np.testing.assert_array_equal(one_by_one, kind().filter(x, y))
    assert model.n_samples_seen_ == len(x)


@pytest.mark.parametrize("kind", [TunerRegressor, DIAGONAL])
def test_update_returns_what_predict_gave_before(kind):
    x, y = eventful(4)
    model = kind().fit(x[:1], y[:1])
    for row, target in zip(x[1:], y[1:], strict=True):
        expected = model.predict([row])[0]
        assert model.update(row, target) == pytest.approx(expected, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32, ">f8", object])
def test_other_types_and_layouts_equal_floats(dtype):
    x = np.random.default_rng(0).integers(0, 255, size=(400, 4))
    y, expected = x[:, 0] // 2, TunerRegressor().filter(x * 1.0, x[:, 0] // 2 * 1.0)
    for layout in x.astype(dtype), np.asfortranarray(x, dtype), x[::-1].astype(dtype)[::-1]:
        np.testing.assert_array_equal(TunerRegressor().filter(layout, y.astype(dtype)), expected)


@pytest.mark.parametrize("kind", [*KINDS, DIAGONAL])
def test_several_outputs_are_separate_models(kind):
    x, y = eventful(4)
    both = np.column_stack([y, 1e-6 * x[:, 1]])
    model = kind()
    predictions = model.filter(x, both)
    for k in range(2):
        single = kind()
        np.testing.assert_allclose(predictions[:, k], single.filter(x, both[:, k]), rtol=1e-9)
        np.testing.assert_allclose(model.coef_[k], single.coef_, rtol=1e-6, atol=1e-12)
    assert model.update(x[-1], both[-1]).shape == model.intercept_.shape == (2,)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("where", ["column 2", "the target"])
@pytest.mark.parametrize("whiten", [None, False])
def test_a_bad_value_names_its_row_and_changes_nothing(bad, where, whiten):
    x, y = eventful(4)
    spoilt_x, spoilt_y = x.copy(), y.copy()
    (spoilt_y if where == "the target" else spoilt_x[:, 2])[[400, 1200]] = bad
    model = TunerRegressor(whiten=whiten).partial_fit(x[:100], y[:100])
    with pytest.raises(ValueError, match=f"row 1200 .* in {where}"):
        model.fit(np.r_[x[:1200], spoilt_x[1200:]], np.r_[y[:1200], spoilt_y[1200:]])
    with pytest.raises(ValueError, match=rf"row 300 \(row 400 of the stream\) .* in {where}"):
        model.partial_fit(spoilt_x[100:], spoilt_y[100:])
    with pytest.raises(ValueError, match=f"row 100 of the stream.* in {where}"):
        model.update(spoilt_x[400], spoilt_y[400])
    np.testing.assert_array_equal(model.filter(x[100:], y[100:]), clone(model).filter(x, y)[100:])


def test_divergence_is_an_error_that_changes_nothing():
    x, y = stream(50_000)
    model = TunerRegressor(whiten=False).fit(x[:500], y[:500])
    before = model.coef_
    with pytest.raises(ValueError, match="overflowed at row"):
        model.set_params(lr=30.0, beta=0.1, certified=False).partial_fit(x, y)
    np.testing.assert_array_equal(model.coef_, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x, y: m.filter(x * 1j, y), "Complex"),
        (lambda m, x, y: m.filter(x, y * 1j), "Complex"),
        (lambda m, x, y: m.update(x[0], 1j), "Complex"),
        (lambda m, x, y: m.filter(x[:, :3], y), r"shape \(samples, 5\)"),
        (lambda m, x, y: m.filter(x[0], y[0]), r"shape \(samples, 5\)"),
        (lambda m, x, y: m.filter(x, y[1:]), r"shape \(600,\)"),
        (lambda m, x, y: m.filter(x, x), r"shape \(600,\)"),
        (lambda m, x, y: m.update(x[0, :3], 1.0), r"shape \(5,\)"),
        (lambda m, x, y: m.update(1.0, 1.0), r"shape \(5,\)"),
        (lambda m, x, y: m.update(x[0], y[:2]), r"shape \(\)"),
        (lambda m, x, y: m.update(x[0], None), "NaN in the target"),
        (lambda m, x, y: m.filter(np.ma.masked_greater(x, 2), y), "NaN"),
        (lambda m, x, y: m.predict(x * [1, np.nan, 1, 1, 1]), "row 0 has NaN in column 1"),
        (lambda m, x, y: m.set_params(whiten="yes").fit(x, y), "whiten"),
        (lambda m, x, y: m.fit(np.ones((1, 70_000)), [1]), "limit is 65,536"),
    ],
)
def test_refusals(call, message):
    x, y = stream()
    with pytest.raises(ValueError, match=message):
        call(TunerRegressor().fit(x, y), x, y)


def test_column_names_are_kept_and_checked():
    x, y = stream(dim=2)
    frame = pd.DataFrame(x, columns=["a", "b"])
    model = TunerRegressor().fit(frame, pd.Series(y))
    assert list(model.feature_names_in_) == ["a", "b"]
    swapped = frame[["b", "a"]]
    for call in model.predict, lambda f: model.filter(f, y), lambda f: model.update(f.iloc[0], 1):
        with pytest.raises(ValueError, match=r"expected \['a', 'b'\]"):
            call(swapped)


def test_a_new_gain_takes_effect_at_once():
    x, y = stream()
    model = TunerRegressor().fit(x, y).set_params(lr=0.0)
    settled = model.partial_fit(x[:100], y[:100]).coef_
    model.update(x[0], 1e3)
    model.update(x[0], 1e3)
    np.testing.assert_allclose(model.coef_, settled)


@pytest.mark.parametrize(
    ("statement", "absent"),
    [("from twinstep import TunerRegressor", "torch"), ("import twinstep.optim", "sklearn")],
)
def test_imports_stay_light(statement, absent):
    code = f"import sys; {statement}; sys.exit({absent!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1] / "src", check=True)
