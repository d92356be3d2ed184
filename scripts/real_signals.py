"""The tables of docs/real-signals.md: the regressors' defaults beside rivals tuned in hindsight.

python scripts/real_signals.py FOLDER
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import padasip
import pandas as pd
import soundfile
from scipy.signal import fftconvolve

from twinstep import FIRRegressor, NLMSRegressor, RLSRegressor, TunerRegressor
from twinstep.streams.lags import Lags

FORGETTING = (0.95, 0.98, 0.99, 0.999, 1.0)
TAPS = 256
# Each record's file, its columns with the target last (by default all), and na, nb and the delay.
RECORDS = {
    "Aircraft flutter": ("flutter.csv", None, 6, 6, 1),
    "Heating": ("heating.csv", None, 2, 2, 1),
    "Winding": ("winding.csv", None, 3, 3, 1),
    "DC motor": ("dc_motor.csv", None, 2, 2, 1),
    "DC motor, sampled fast": ("dc_motor_fast.csv", None, 2, 2, 1),
    "Buck converter": ("buck.csv", None, 2, 2, 1),
    "Tanks, first record": ("dataBenchmark.csv", ["uEst", "yEst"], 4, 4, 1),
    "Tanks, second record": ("dataBenchmark.csv", ["uVal", "yVal"], 4, 4, 1),
    "ECG": ("ecg.csv", None, 8, 0, 0),
    "Water flow": ("water_flow.csv", None, 3, 0, 0),
    "CO2": ("co2.csv", ["co2"], 4, 0, 0),
    "Sunspots": ("sunspots.csv", ["SUNACTIVITY"], 9, 0, 0),
    "Diabetes": ("diabetes.csv", None, 0, 1, 0),
    "Health insurance": ("randhie.csv", None, 0, 1, 0),
    "Chick weights": ("chick_weights.csv", None, 0, 1, 0),
}


def find(folder, name):
    for path in folder.rglob(name):
        return path
    raise SystemExit(f"there is no {name} under {folder}")


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def late(errors):
    """Over the second half."""
    return rmse(errors[len(errors) // 2 :])


def regressors(series, lags):
    """The complete rows, and their targets."""
    rows, blocks = zip(*lags.blocks(series), strict=True)
    return np.concatenate(blocks), series[np.concatenate(rows) + lags.depth, -1]


def load(folder, name):
    file, columns, *orders = RECORDS[name]
    table = pd.read_csv(find(folder, file))
    series = table[columns or table.columns].to_numpy(float)
    return regressors(series, Lags(series.shape[1] - 1, *orders))


def rls_predictions(z, y):
    """Square-root RLS from a diffuse start, a column for each forgetting factor."""
    growth, out = np.array(FORGETTING) ** -0.5, np.empty((len(y), len(FORGETTING)))
    root = np.tile(1e6 * np.eye(z.shape[1]), (len(FORGETTING), 1, 1))
    weights = np.zeros(root.shape[:2])
    for t, row in enumerate(z):
        out[t], f = weights @ row, row @ root
        gain, n = (root @ f[..., None])[..., 0], 1 + (f * f).sum(1)
        weights += gain * ((y[t] - out[t]) / n)[:, None]
        root -= gain[..., None] * (f / (n + np.sqrt(n))[:, None])[:, None]
        root *= np.where(np.abs(root).max((1, 2)) < 1e7, growth, 1.0)[:, None, None]
    return out


def ratios(x, y):
    """Our errors over those of least squares, and of the best RLS on standardised columns."""
    z = np.column_stack([(x - x.mean(0)) / x.std(0), np.ones(len(x))])
    least, best = (
        rmse(z @ np.linalg.lstsq(z, y)[0] - y),
        min(map(late, rls_predictions(z, y).T - y)),
    )
    online = {
        "Default": TunerRegressor(),
        "`whiten=False`": TunerRegressor(whiten=False),
        "`NLMSRegressor`": NLMSRegressor(),
        "`RLSRegressor`": RLSRegressor(),
    }
    fit = {"`fit`": rmse(TunerRegressor().fit(x, y).predict(x) - y) / least}
    return fit | {name: late(model.filter(x, y) - y) / best for name, model in online.items()}


def microphone(folder, snr):
    """Speech, and its echo through the start of the room's response, with white noise."""
    speech, room = (soundfile.read(find(folder, name))[0] for name in ("xmas.wav", "rir_clap.wav"))
    echo = fftconvolve(speech, room[:TAPS])[: len(speech)]
    noise = np.random.default_rng(0).normal(size=len(echo))
    return speech, echo + noise * echo.std() * 10 ** (-snr / 20)


def nlms_error(u, y, settings):
    """padasip's, at the best of these steps and regularisers."""
    x, target = regressors(np.column_stack([u, y]), Lags(1, 0, TAPS, 0))
    filters = (padasip.filters.FilterNLMS(TAPS, mu=mu, eps=eps, w="zeros") for mu, eps in settings)
    return min(late(np.append(y[: TAPS - 1], nlms.run(target, x)[1])) for nlms in filters)


def cancellation(folder, snr):
    u, y = microphone(folder, snr)
    errors = {
        "Default": late(FIRRegressor(TAPS).filter(u, y) - y),
        "`lr=0.2`": late(FIRRegressor(TAPS, estimator=TunerRegressor(lr=0.2)).filter(u, y) - y),
        "padasip NLMS": nlms_error(u, y, itertools.product((0.1, 0.3, 0.5, 1), (1e-3, 1e-2, 0.1))),
    }
    return {name: 20 * np.log10(late(y) / error) for name, error in errors.items()}


def show(title, table, decimals):
    print(f"| {title} | {' | '.join(table.columns)} |\n|{'---|' * (len(table.columns) + 1)}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(f'{value:.{decimals}f}' for value in row)} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the files, at any depth")
    folder = parser.parse_args().folder
    table = pd.DataFrame({name: ratios(*load(folder, name)) for name in RECORDS}).T
    overall = table.agg(["median", "max"]).set_axis(["**Median**", "**Worst**"])
    show("Record", pd.concat([table, overall]), 3)
    echoes = {f"SNR {snr} dB": cancellation(folder, snr) for snr in (30, 40, 60)}
    show("ERLE, dB", pd.DataFrame(echoes).T, 1)


if __name__ == "__main__":
    main()
