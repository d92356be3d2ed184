"""The tables of docs/real-signals.md: the tuner beside padasip's NLMS and RLS, both tuned.

python scripts/real_signals.py FOLDER
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import padasip
import pandas as pd
import soundfile
from scipy.signal import fftconvolve

from twinstep import ARXRegressor, FIRRegressor, RLSRegressor, TunerRegressor
from twinstep.streams.lags import Lags

STEPS = (0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 1.0, 1.5, 1.9)
FORGETTING = (0.95, 0.98, 0.99, 0.999, 1.0)
TAPS = 256


def find(folder, name):
    for path in folder.rglob(name):
        return path
    raise SystemExit(f"there is no {name} under {folder}")


def rmse(errors):
    """Over the second half, where there is a prediction."""
    return np.sqrt(np.nanmean(errors[len(errors) // 2 :] ** 2))


def regressors(u, y, lags):
    """The rows that twinstep learns from, and their regressors."""
    series = np.column_stack([y] if u is None else [u, y])
    rows, blocks = zip(*lags.blocks(series), strict=True)
    return np.concatenate(rows) + lags.depth, np.concatenate(blocks)


def peer_error(kind, rows, x, y, **settings):
    errors = np.full(len(y), np.nan)
    errors[rows] = kind(x.shape[1], w="zeros", **settings).run(y[rows], x)[1]
    return rmse(errors)


def forecast(u, y, na, nb):
    """One-step errors of an ARX model. padasip gets a column of ones if that helps it."""
    rows, x = regressors(u, y, Lags(int(u is not None), na, nb, 1))
    inputs, filters = (x, np.column_stack([x, np.ones(len(x))])), padasip.filters

    def ours(estimator):
        return rmse(ARXRegressor(na, nb, estimator=estimator, skip_missing=True).filter(u, y) - y)

    def best(kind, rates, guards):
        grid = itertools.product(inputs, rates, guards)
        return np.nanmin([peer_error(kind, rows, x, y, mu=mu, eps=eps) for x, mu, eps in grid])

    repeated = np.full(len(y), np.nan)
    repeated[rows] = y[rows] - y[rows - 1]
    return {
        "Tuner, defaults": ours(None),
        "Tuner, `lr=0.2`": ours(TunerRegressor(lr=0.2)),
        "Last value": rmse(repeated),
        "padasip NLMS": best(filters.FilterNLMS, STEPS, (1e-3, 1.0)),
        "padasip RLS": best(filters.FilterRLS, FORGETTING, (1e-3, 1.0)),
        "`RLSRegressor`": ours(RLSRegressor()),
    }


def forecasts(folder):
    tanks = pd.read_csv(find(folder, "dataBenchmark.csv"))
    co2 = pd.read_csv(find(folder, "co2.csv")).co2.to_numpy()
    sunspots = pd.read_csv(find(folder, "sunspots.csv")).SUNACTIVITY.to_numpy()
    return {
        "Tanks, first record": forecast(tanks.uEst.to_numpy(), tanks.yEst.to_numpy(), 4, 4),
        "Tanks, second record": forecast(tanks.uVal.to_numpy(), tanks.yVal.to_numpy(), 4, 4),
        "CO2": forecast(None, co2, 4, 0),
        "Sunspots": forecast(None, sunspots, 9, 0),
    }


def microphone(folder, snr):
    """Speech, and its echo through the start of the room's response, with white noise."""
    speech, room = (soundfile.read(find(folder, name))[0] for name in ("xmas.wav", "rir_clap.wav"))
    echo = fftconvolve(speech, room[:TAPS])[: len(speech)]
    noise = np.random.default_rng(0).normal(size=len(echo))
    return speech, echo + noise * echo.std() * 10 ** (-snr / 20)


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def cancellation(folder, snr):
    u, y = microphone(folder, snr)
    rows, x = regressors(u, y, Lags(1, 0, TAPS, 0))

    def theirs(mu, eps):
        return peer_error(padasip.filters.FilterNLMS, rows, x, y, mu=mu, eps=eps)

    def ours(estimator=None):
        return rmse(FIRRegressor(TAPS, estimator=estimator).filter(u, y) - y)

    errors = {
        "Tuner, defaults": ours(),
        "Tuner, `lr=0.2`": ours(TunerRegressor(lr=0.2)),
        "padasip NLMS": min(
            itertools.starmap(theirs, itertools.product((0.1, 0.3, 0.5, 1.0), (1e-3, 1e-2, 0.1)))
        ),
    }
    speed = min(seconds(lambda: theirs(0.5, 0.01)) for _ in range(2)) / min(
        seconds(ours) for _ in range(5)
    )
    decibels = {name: 20 * np.log10(rmse(y) / error) for name, error in errors.items()}
    return decibels | {"Speed, over padasip's": speed}


def show(title, table):
    columns = next(iter(table.values()))
    print(f"| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in table.items():
        print(f"| {name} | {' | '.join(f'{value:#.3g}' for value in row.values())} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the five files, at any depth")
    folder = parser.parse_args().folder
    with np.errstate(over="ignore", invalid="ignore"):  # some of padasip's settings diverge
        show("One-step RMSE", forecasts(folder))
    show("ERLE, dB", {f"SNR {snr} dB": cancellation(folder, snr) for snr in (30, 40, 60)})


if __name__ == "__main__":
    main()
