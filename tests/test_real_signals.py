"""The claims of docs/real-signals.md."""

import runpy
from pathlib import Path

import numpy as np
import padasip
import pandas as pd
import pytest

from twinstep import FIRRegressor
from twinstep.streams.lags import Lags


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "real_signals.py"))


def test_the_tanks(script, shared_data):
    tanks = pd.read_csv(script["find"](shared_data / "streams", "dataBenchmark.csv"))
    errors = script["forecast"](tanks.uEst.to_numpy(), tanks.yEst.to_numpy(), 4, 4)
    assert errors["Last value"] == pytest.approx(0.086, abs=5e-4)
    assert errors["Tuner, `lr=0.2`"] < errors["Tuner, defaults"] < errors["padasip NLMS"] < 0.062


def test_echo_cancellation_is_within_a_decibel_of_tuned_nlms(script, shared_data):
    u, y = script["microphone"](shared_data / "streams", 40)
    rows, x = script["regressors"](u, y, Lags(1, 0, 256, 0))
    theirs = min(
        script["peer_error"](padasip.filters.FilterNLMS, rows, x, y, mu=mu, eps=eps)
        for mu, eps in [(0.3, 0.01), (0.3, 0.1)]
    )
    assert 20 * np.log10(script["rmse"](FIRRegressor(256).filter(u, y) - y) / theirs) < 1
