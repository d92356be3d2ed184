"""Telling whether a module still does just what torch's documentation says it does."""

from collections.abc import Collection

from torch import Tensor, nn
from torch.nn.modules import module as every_module

_HOMES = (
    "torch.nn.modules.", "twinstep.gan.dcgan", "twinstep.gan.modulation", "twinstep.gan.smooth",
)  # fmt: skip
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def is_stock(network: nn.Module, kinds: Collection[type] | None = None) -> bool:
    """Whether all of `network` is torch's or twinstep's own layers, and of `kinds` if given.

    A subclass, a parametrization, a hook or a replaced `forward` makes a layer something else.
    """
    if any(getattr(every_module, f"_global{hooks}") for hooks in _HOOKS):
        return False
    for layer in network.modules():
        kind, own = type(layer), vars(layer)
        if kinds is not None and kind not in kinds:
            return False
        if not kind.__module__.startswith(_HOMES) or "forward" in own:
            return False
        if not kind.forward.__module__.startswith(_HOMES):
            return False
        if any(own[hooks] for hooks in _HOOKS):
            return False
        if any(w is not None and w._backward_hooks for w in own["_parameters"].values()):
            return False
    return True


def layout(network: nn.Module) -> list[object]:
    """All that decides what a stock network computes, apart from its tensors' values."""
    found: list[object] = []
    for layer in network.modules():
        own = vars(layer)
        settings = [value for name, value in own.items() if name[0] != "_"]
        found += type(layer), len(own["_modules"])
        for value in (*settings, *own["_parameters"].values(), *own["_buffers"].values()):
            is_tensor = isinstance(value, Tensor)
            found.append((value.data_ptr(), value.requires_grad) if is_tensor else value)
    return found
