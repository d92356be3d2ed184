"""The software and hardware behind a result."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import torch

from twinstep import __version__

_LIBRARIES = ("torch", "pytorch-lightning", "torchmetrics", "numba", "numpy", "hydra-core", "wandb")


def versions() -> dict[str, str]:
    own = {"twinstep": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def hardware(device: torch.device, ranks: int = 1) -> dict[str, Any]:
    return {
        "cpu": _processor(),
        "threads": torch.get_num_threads(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "ranks": ranks,
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
