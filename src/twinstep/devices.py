"""What differs from one accelerator to another."""

import os
from functools import cache
from typing import Any

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

_OLDER_BUILD = (
    "pip install --force-reinstall torch torchvision --index-url "
    "https://download.pytorch.org/whl/cu126"
)


def chosen(accelerator: str = "auto") -> str:
    """Lightning's own variable for a default stands in for "auto"."""
    return (
        os.environ.get("PL_TRAINER_ACCELERATOR", "auto") if accelerator == "auto" else accelerator
    )


def ask_the_driver() -> None:
    """Lightning has `torch.cuda.is_available()` only count the cards. With a driver that is too
    old it then says yes, and code that believes it fails even on the CPU."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"


def require_working_cuda() -> None:
    """Raise `ValueError` if there is a CUDA device that this build of torch cannot use."""
    if not torch.cuda.device_count():
        return
    remedy = f"Or install a build for CUDA 12.6: {_OLDER_BUILD}\nOr stay on the CPU: trainer=cpu."
    try:
        torch.cuda.init()
        major, minor = min(map(torch.cuda.get_device_capability, range(torch.cuda.device_count())))
    except RuntimeError as error:
        raise ValueError(
            f"there is a GPU, but torch {torch.__version__} for CUDA {torch.version.cuda} cannot "
            f"start it: {str(error).splitlines()[0]}\nUpdate the NVIDIA driver. {remedy}"
        ) from error
    built = [name for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    if built and 10 * major + minor < min(int(name[3:].rstrip("af")) for name in built):
        raise ValueError(
            f"torch {torch.__version__} has no kernels for this GPU, which is sm_{major}{minor}. "
            f"It has {', '.join(built)}.\nUse a newer GPU. {remedy}"
        )


def best(accelerator: str = "auto") -> torch.device:
    """The device for work outside a Trainer."""
    ask_the_driver()
    if chosen(accelerator) == "cpu":
        return torch.device("cpu")
    require_working_cuda()
    kinds = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return torch.device(next((kind for kind, there in kinds.items() if there), "cpu"))


def send(values: Tensor, device: torch.device, dtype: Any = None) -> Tensor:
    """Copy from the host. The cast comes first, since MPS has no float64.

    Only CUDA is not waited for: on MPS such a copy may read memory that has been freed.
    """
    values = values.to(dtype or values.dtype)
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def synchronize(device: torch.device) -> None:
    if device.type != "cpu" and hasattr(module := torch.get_device_module(device), "synchronize"):
        module.synchronize()


def free_memory(device: torch.device) -> int:
    """In bytes, with what torch has cached. Any device but CUDA shares the host's."""
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def host_group() -> Any:
    """The ranks' group for tensors on the CPU, which no GPU has to be waited for."""
    return _host_group(dist.group.WORLD) if dist.is_initialized() else None


@cache
def _host_group(world: Any) -> Any:
    return world if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")


def most_of_ranks(*numbers: int) -> list[int]:
    """Each number's greatest value on any rank."""
    if (group := host_group()) is None:
        return list(numbers)
    dist.all_reduce(shared := torch.tensor(numbers), dist.ReduceOp.MAX, group)
    return shared.tolist()
