"""Recursive least squares with forgetting, and a ceiling that stops its covariance winding up."""

from numba.extending import register_jitable

from twinstep.checks import in_range, positive
from twinstep.loops.chunk import Array
from twinstep.loops.memory import data_of
from twinstep.rules import Method
from twinstep.rules.descent import fixed_gains
from twinstep.rules.method import Floats, Value

# A matrix loop, so it has no elementwise rules. `gain` is working space, shaped like the weights.
RLS = Method("rls", (), fixed_gains, ("covariance", "gain"))

CEILING = 100.0  # on each variance, in units of the prior

_summing = register_jitable(error_model="numpy", fastmath={"reassoc"})


def rls_settings(forgetting: float, prior: float) -> Floats:
    return in_range("forgetting", forgetting, 0, 1, "(]"), positive("prior", prior)


@register_jitable(error_model="numpy", fastmath=False)  # or it inherits its caller's
def _downdate(covariance: Value, gain: Value, dim: int, weight: float, growth: float) -> None:
    """P ← growth · (P − weight · g gᵀ), in an order that keeps P exactly symmetric."""
    for i in range(dim):
        row, g = i * dim, gain[i]
        for j in range(dim):
            covariance[row + j] = (covariance[row + j] - g * gain[j] * weight) * growth


@_summing
def rls_row(
    arrays: tuple[Array, ...], which: int, phi: Value, dim: int, y: float, settings: Floats
) -> float:
    """One step of model number `which`; returns the prediction made before learning."""
    forgetting, prior = settings[0], settings[1]
    weights, gain = data_of((arrays[0], arrays[2]), which * dim)
    (covariance,) = data_of((arrays[1],), which * dim * dim)
    prediction, spread = 0.0, 0.0
    for i in range(dim):
        product = 0.0
        for j in range(dim):
            product += covariance[i * dim + j] * phi[j]
        gain[i] = product
        spread += product * phi[i]
        prediction += weights[i] * phi[i]
    if spread < 0.0:  # rounding has cost P its definiteness
        for k in range(dim * dim):
            covariance[k] = 0.0
        for k in range(dim):
            covariance[k * dim + k] = prior
        return prediction
    weight = 1.0 / (forgetting + spread)
    for i in range(dim):
        weights[i] += gain[i] * weight * (y - prediction)
    _downdate(covariance, gain, dim, weight, 1.0 / forgetting)
    # Forgetting inflates whatever the data do not excite. A weight whose variance passes the
    # ceiling is observed at its present value: that moves no weight, and leaves the excited
    # directions free to track.
    for i in range(dim):
        variance = covariance[i * dim + i]
        if variance > CEILING * prior:
            for j in range(dim):
                gain[j] = covariance[i * dim + j]
            _downdate(covariance, gain, dim, 1.0 / (variance + prior), 1.0)
    return prediction
