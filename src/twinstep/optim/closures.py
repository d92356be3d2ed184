"""Calling the closure of a step."""

from collections.abc import Callable
from typing import Any

import torch

Closure = Callable[[], Any]


def evaluate(closure: Closure | None) -> Any:
    if closure is None:
        return None
    with torch.enable_grad():
        return closure()


def evaluate_one_of_several(closure: Closure | None, name: str) -> Any:
    """As `evaluate`, for the method `name`, whose step needs the whole gradient at two points."""
    trainer = _automatic_trainer(closure)
    if trainer and trainer.accumulate_grad_batches > 1:
        raise ValueError(
            f"{name} takes several gradients a step, and under accumulate_grad_batches Lightning "
            "can repeat only the last batch. Use a method with one gradient a step, such as "
            "Adam3, or manual optimization with a closure that accumulates over all the batches."
        )
    loss = evaluate(closure)
    # Manual optimization passes a closure that does nothing when the caller gave none. Automatic
    # optimization returns None for a batch that is to be skipped.
    if loss is None and not trainer:
        raise ValueError(
            f"{name} takes several gradients a step, so step() needs a closure that clears the "
            "gradients, computes the loss, calls backward() and returns it"
        )
    return loss


def _automatic_trainer(closure: Closure | None) -> Any:
    """The Trainer, if Lightning's automatic optimization wrote the closure.

    Its precision plugin passes a `partial` that has the module among its arguments.
    """
    for argument in getattr(closure, "args", ()):
        if getattr(argument, "automatic_optimization", False):
            return getattr(argument, "_trainer", None)
    return None
