"""What an adaptive method is doing, read from its state."""

import torch
from torch import Tensor

from twinstep.optim.base import RuleOptimizer
from twinstep.optim.lookahead import unwrap

DIAGNOSTICS = ("step_size", "max_binds")


@torch.no_grad()
def diagnose(optimizer: torch.optim.Optimizer, replicas: int = 1) -> dict[str, Tensor]:
    """For each replica, which is the parameters' first dimension if there are several:

    `step_size` is the median over the weights of the rate after adaptive scaling. `max_binds` is
    the share of weights whose running maximum is above their second moment, and so sets that rate.
    """
    inner = unwrap(optimizer)
    if not isinstance(inner, RuleOptimizer):
        return {}
    params = [param for group in inner.param_groups for param in group["params"]]
    sizes = torch.cat([inner.step_size(param).reshape(replicas, -1) for param in params], 1)
    found = {"step_size": sizes.median(1).values}
    if "max_exp_avg_sq" in inner.method.state:
        states = map(inner.state_of, params)
        binds = [(s["max_exp_avg_sq"] > s["exp_avg_sq"]).reshape(replicas, -1) for s in states]
        found["max_binds"] = torch.cat(binds, 1).mean(1, dtype=sizes.dtype)
    return found
