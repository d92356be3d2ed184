"""One rule over many tensors' memory, in a single pass."""

from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

from twinstep.loops.compiler import Kernel, compile_loop, fingerprint
from twinstep.loops.memory import load, pointers, read_tuple, store
from twinstep.rules import Method
from twinstep.rules.arithmetic import jitable
from twinstep.rules.method import Rule, Values


@jitable
def apply_rule(rule: Rule, fields: Values, count: int, scale: float, gains: Values) -> None:
    """Update `count` elements. `fields` points to the point, the gradient and then the state."""
    point, grad, state = fields[0], fields[1], fields[2:]
    for i in range(count):
        point[i], new = rule(point[i], scale * grad[i], load(state, i), gains)
        store(state, i, new)


@cache
def fused_step(method: Method, stage: int, gain_count: int, threaded: bool) -> Kernel:
    """The kernel `(table, scalars, shares)` that applies rule number `stage` of `method`.

    A row of `table` has a tensor's length and the addresses of its point, gradient and state
    fields. `scalars` has the gradient's factor and then the gains, in the tensors' own type. Each
    of the `shares` threads takes the same part of every tensor.
    """
    rule, version, width = method.rules[stage], fingerprint(method), 2 + len(method.state)

    def step(table: NDArray[np.int64], scalars: NDArray[np.floating], shares: int) -> None:
        _ = version
        for share in numba.prange(shares):
            for tensor in range(len(table)):
                length = table[tensor, 0]
                start = length * np.int64(share) // shares
                stop = length * (np.int64(share) + 1) // shares
                fields = pointers(read_tuple(table[tensor], 1, width), scalars[0], start)
                gains = read_tuple(scalars, 1, gain_count)
                apply_rule(rule, fields, stop - start, scalars[0], gains)

    return compile_loop(step, f"{method.name}_{stage}_{threaded}", parallel=threaded)
