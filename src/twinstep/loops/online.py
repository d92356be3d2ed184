"""What the two loops of the online learner share: their signature, and the start of their state.

A loop takes `(x, y, weights, out, state)`, predicts each row into `out`, then learns from it. It
returns the number of rows dealt with, which falls short at a row that is not finite or whose
prediction is not. `weights` may be empty. `state` is all that one output's model keeps: a header
of single numbers, some rows with a place for each column and one for the intercept, and the rest.
"""

import numba
from numba.extending import register_jitable

from twinstep.loops.compiler import Kernel, compile_loop
from twinstep.rules.method import Value

LARGEST = 1e100  # of a row's length: squares, and their sums, stay finite
ROUNDING = 1e-14  # a column that moves by less than this share of its size is constant
SMALLEST = 1e-100  # and so is one that moves by less than this
TINY = 1e-300  # added to running averages, which would otherwise sink into slow subnormal numbers
LOSS_MEMORY = 0.99  # of the squared errors by which rival weights are compared

# The header. Each loop has entries of its own, from OWN on.
SEEN = 0  # rows predicted
STEPS = 1  # rows learned from
AGE = 2  # rows behind the metric
UNIT = 3  # the sample weight that counts as 1
INTERCEPT, CALIBRATED = 4, 5  # flags
STEADY = 6  # whether the intercept averages over all rows, and never tracks
FROZEN = 7  # whether rows are only predicted
ZEROS = 8  # whether rows of zeros have proved to be measurements
SETTINGS = 9  # the method's, in up to 7 places
OWN, HEADER = 16, 32

# The rows.
MODEL = 0  # the coefficients and the intercept that predict the next row, in the data's units
LOW, HIGH = 1, 2  # their bounds
LAST = 3  # each column's value when the metric last looked at it
SPREAD = 4  # a mean square of its moves; 0 until it first moves
ROW = 5  # the present row, as the step takes it
SHARED_ROWS = 6

WARM_UP = 3  # rows that teach only the intercept, and the columns' scales
_SETTLED = 16  # rows after which a column that has not moved counts as stuck


@register_jitable
def is_silence(head: Value, last: Value, spread: Value, dim: int) -> bool:
    """Whether a row of zeros is to be passed over, as a logger that is off writes them.

    Beside a column stuck at another value, zeros are what tells that column from the intercept.
    """
    if head[STEPS] >= _SETTLED:
        for j in range(dim):
            if spread[j] == 0.0 and last[j] != 0.0:
                head[ZEROS] = 1.0
    return head[CALIBRATED] > head[ZEROS]  # type: ignore[no-any-return]


def compile_online(loop: Kernel, name: str, allocates: bool = False) -> Kernel:
    """Compile `loop` now. It is called past numba's dispatcher, so the caller answers for types
    and shapes: all is contiguous float64, but the rows of `x` may lie at any distance."""
    vector = numba.float64[::1]
    signature = numba.intp(numba.float64[:, :], vector, vector, vector, vector)
    compiled = compile_loop(loop, name, _nrt=allocates)
    return compiled.compile(signature)  # type: ignore[attr-defined, no-any-return]
