"""`TunerRegressor` with its defaults, input checks and calibration included."""

from collections.abc import Iterator

import numpy as np
import padasip
from scipy.signal import lfilter
from sklearn.linear_model import SGDRegressor
from timing import Row, race, versus

from twinstep import TunerRegressor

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


def arrays(dim: int) -> Iterator[Row]:
    """A stream that is under way: each call brings more rows to the same model."""
    x, y, truth = stream(rows := min(2**23 // dim, 10**6), dim)
    ours, theirs = TunerRegressor(), SGDRegressor(**NORMALISED)
    calls = ours.partial_fit, ours.filter, theirs.partial_fit
    fit, filter_, peer = race(*(lambda call=call: call(x, y) for call in calls), rounds=7)
    assert_learned(ours.coef_, truth)
    assert_learned(theirs.coef_, truth)
    for name, timing in ("partial_fit", fit), ("filter", filter_._replace(first=None)):
        work = f"`{name}`, {dim} regressors, a sample"
        yield versus(work, timing, "scikit-learn", peer, 2.5, rows)


def whitened(dim: int) -> Row:
    x, y, truth = stream(rows := 20_000, dim, correlation=0.99)
    ours, theirs = TunerRegressor(), padasip.filters.FilterRLS(dim, mu=0.999, w="zeros")
    mine, peer = race(lambda: ours.filter(x, y), lambda: theirs.run(y, x), rounds=2)
    assert ours.whitened_
    assert_learned(ours.coef_, truth)
    assert_learned(theirs.w, truth)
    return versus(
        f"`filter`, {dim} whitened regressors, a sample", mine, "padasip RLS", peer, 20, rows
    )


def one_by_one(dim: int) -> Row:
    x, y, truth = stream(rows := 10_000, dim)
    samples = list(zip(x, y.tolist(), strict=True))
    ours, theirs = TunerRegressor(), padasip.filters.FilterNLMS(dim, mu=0.5, w="zeros")

    def update() -> None:
        for phi, target in samples:
            ours.update(phi, target)

    def adapt() -> None:
        for phi, target in samples:
            theirs.adapt(target, phi)

    mine, peer = race(update, adapt)
    assert_learned(ours.coef_, truth)
    assert_learned(theirs.w, truth)
    return versus(f"`update`, {dim} regressors", mine, "padasip NLMS", peer, 2, rows)


def rows() -> Iterator[Row]:
    for dim in 4, 16, 100, 1024:
        yield from arrays(dim)
    yield from map(whitened, (4, 32))
    yield from map(one_by_one, (16, 300))
