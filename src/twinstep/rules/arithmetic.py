"""The few operations that tensors and compiled scalars spell differently."""

import math

from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

from twinstep.rules.method import Value

# Division by zero gives inf or NaN, as on tensors; the check for it would also stop vectorisation.
jitable = register_jitable(error_model="numpy", forceinline=True)

_ODDS = [ir.IntType(32)(weight) for weight in (2000, 1)]
_SMALLEST_FLOAT32 = 2.0**-126


def sqrt(x: Value) -> Value:
    return x**0.5


def maximum(a: Value, b: Value) -> Value:
    return a.clip(min=b)


@overload(sqrt)
def _scalar_sqrt(x):  # type: ignore[no-untyped-def]
    return lambda x: math.sqrt(x)


@overload(maximum)
def _scalar_maximum(a, b):  # type: ignore[no-untyped-def]
    return lambda a, b: _mostly_first(a, b)  # type: ignore[call-arg]


@intrinsic
def _mostly_first(typing, a, b):  # type: ignore[no-untyped-def]
    """The larger one, with a hint that it is `a`: a running maximum seldom moves. A loop that is
    not vectorised then need not wait for `b` before it goes on."""

    def generate(context, builder, signature, args):  # type: ignore[no-untyped-def]
        larger = builder.select(builder.fcmp_ordered(">=", *args), *args)
        larger.set_metadata("prof", builder.module.add_metadata(["branch_weights", *_ODDS]))
        return larger

    return a(a, a), generate


@jitable
def power(base: float, exponent: int) -> float:
    """`base ** exponent` for a base in [0, 1], and 0 once that is below float64's resolution.

    The cut keeps long runs clear of subnormal numbers, which are slow.
    """
    if base == 1.0:
        return 1.0
    return 0.0 if exponent * (1.0 - base) > 40.0 else base ** float(exponent)


@jitable
def guard(eps: float) -> float:
    """ε as the rules add it: never quite 0, so that a zero gradient gives a zero step."""
    return max(eps, _SMALLEST_FLOAT32)
