"""The claims of docs/real-signals.md."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from twinstep import FIRRegressor


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "real_signals.py"))


def test_the_defaults_match_least_squares_and_the_best_rls(script, shared_data):
    records = (script["load"](shared_data, name) for name in script["RECORDS"])
    table = pd.DataFrame(script["ratios"](x, y) for x, y in records)
    assert table["`fit`"].max() < 1.001
    assert table["Default"].median() < 1.03 and table["Default"].max() < 1.3


def test_echo_cancellation_is_within_a_decibel_of_tuned_nlms(script, shared_data):
    u, y = script["microphone"](shared_data, 40)
    theirs = script["nlms_error"](u, y, [(0.3, 0.01), (0.3, 0.1)])
    assert 20 * np.log10(script["late"](FIRRegressor(256).filter(u, y) - y) / theirs) < 1
