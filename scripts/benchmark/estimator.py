"""The regressors, input checks included."""

import gc
import time
from collections.abc import Iterator

import numpy as np
import padasip
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.linear_model import SGDRegressor
from timing import Row, Timing, duration, race, versus

from twinstep import ARXRegressor, FIRRegressor, TunerRegressor

NORMALISED = dict(
    learning_rate="pa2",
    eta0=0.5,
    loss="epsilon_insensitive",
    epsilon=0,
    penalty=None,
    fit_intercept=False,
    shuffle=False,
)


def stream(rows: int, dim: int, correlation: float = 0.0):
    rng = np.random.default_rng(0)
    x = np.ascontiguousarray(lfilter([1], [1, -correlation], rng.normal(size=(rows, dim))))
    truth = rng.normal(size=dim)
    return x, x @ truth + 0.01 * rng.normal(size=rows), truth


def assert_learned(weights, truth) -> None:
    assert np.linalg.norm(weights - truth) < 0.02 * np.linalg.norm(truth)


def defaults(dim: int) -> Iterator[Row]:
    x, y, truth = stream(rows := 20_000, dim, correlation=0.99)
    ours, whole = TunerRegressor(), TunerRegressor()
    theirs = padasip.filters.FilterRLS(dim, mu=0.999, w="zeros")
    calls = lambda: ours.filter(x, y), lambda: whole.fit(x, y), lambda: theirs.run(y, x)
    filter_, fit, peer = race(*calls, rounds=3)
    for weights in ours.coef_, whole.coef_, theirs.w:
        assert_learned(weights, truth)
    for name, timing in ("filter", filter_), ("fit", fit._replace(first=None)):
        work = f"`{name}`, {dim} regressors, a sample"
        yield versus(work, timing, "padasip RLS", peer, 50 if dim <= 8 else 15, rows)


def unwhitened(dim: int) -> Row:
    """A stream that is under way: each call brings more rows to the same model."""
    x, y, truth = stream(rows := min(2**23 // dim, 10**6), dim)
    ours, theirs = TunerRegressor(whiten=False), SGDRegressor(**NORMALISED)
    mine, peer = race(lambda: ours.partial_fit(x, y), lambda: theirs.partial_fit(x, y), rounds=7)
    assert_learned(ours.coef_, truth)
    assert_learned(theirs.coef_, truth)
    work = f"`partial_fit`, `whiten=False`, {dim} regressors, a sample"
    return versus(work, mine, "scikit-learn", peer, 2.5, rows)


def long_filter(taps: int) -> Row:
    """padasip is handed its matrix, and only its first rows: it stores the weights of each."""
    rng, rows, few = np.random.default_rng(0), 100_000, 5000
    u, truth = rng.normal(size=rows), rng.normal(size=taps)
    y = lfilter(truth, 1, u) + 0.01 * rng.normal(size=rows)
    x = sliding_window_view(u, taps)[:few, ::-1].copy()
    models, theirs = [], padasip.filters.FilterNLMS(taps, mu=0.5, w="zeros")

    def ours() -> None:
        models.append(FIRRegressor(taps))
        models[-1].filter(u, y)

    mine, peer = race(ours, lambda: theirs.run(y[taps - 1 :][:few], x))
    assert_learned(models[-1].coef_, truth)
    peer = Timing(peer.best * rows / few, None)
    return versus(f"`FIRRegressor`, {taps} taps, a sample", mine, "padasip NLMS", peer, 15, rows)


def in_a_loop(dim: int) -> Iterator[Row]:
    """Learn from a sample and read the model, as a controller does."""
    x, y, truth = stream(rows := 10_000, dim)
    samples = list(zip(x, y.tolist(), strict=True))
    signals = list(zip(x[:, 0].tolist(), y.tolist(), strict=True))
    ours, arx = TunerRegressor(), ARXRegressor(dim // 2, dim // 2)
    theirs = padasip.filters.FilterRLS(dim, mu=0.999, w="zeros")

    def update(model, pairs) -> None:
        for phi, target in pairs:
            model.update(phi, target)
            _ = model.coef_, model.intercept_

    def adapt() -> None:
        for phi, target in samples:
            theirs.adapt(target, phi)
            _ = theirs.w

    mine, lagged, peer = race(lambda: update(ours, samples), lambda: update(arx, signals), adapt)
    assert_learned(ours.coef_, truth)
    assert_learned(theirs.w, truth)
    work = f"`update`, `coef_` and `intercept_`, {dim} regressors"
    yield versus(work, mine, "padasip RLS", peer, 2, rows)
    yield versus("The same on `ARXRegressor`", lagged, "padasip RLS", peer, 2, rows)


def slowest_call(calls: int = 10**6) -> Row:
    """After a new model's first call. The operating system's interruptions count too."""
    x, y, _ = stream(calls + 1, 4)
    model, seconds, clock = TunerRegressor(), np.empty(calls), time.perf_counter
    model.update(x[0], y[0])
    gc.collect()
    for t, (phi, target) in enumerate(zip(x[1:], y[1:], strict=True)):
        began = clock()
        model.update(phi, target)
        seconds[t] = clock() - began
    slowest, rare = duration(seconds.max()), duration(np.quantile(seconds, 0.999))
    return Row("The slowest of a million `update`s", f"{slowest}; 99.9% are under {rare}")


def rows() -> Iterator[Row]:
    for dim in 3, 8, 32:
        yield from defaults(dim)
    yield from map(unwhitened, (4, 16, 100, 1024))
    yield from map(long_filter, (256, 1024, 2048))
    for dim in 4, 16:
        yield from in_a_loop(dim)
    yield slowest_call()
