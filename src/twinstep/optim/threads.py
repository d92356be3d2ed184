"""Running numba's parallel loops on as many threads as torch is set to use."""

from functools import cache

import numba
import torch


def use_threads(most: int) -> int:
    """Set numba's thread count for the next loop, at most `most`, and return it."""
    threads = min(most, torch.get_num_threads(), _start_pool())
    numba.set_num_threads(threads)
    return threads


@cache
def _start_pool() -> int:
    """Start numba's threads. That resets OpenMP's thread count, which torch shares."""
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
