"""A pretend accelerator, as strict as CUDA and Apple's MPS together.

Its tensors keep real values on the host. It refuses float64, copies that do not block, and
operations that mix devices. It counts kernel launches, and the times that the host must wait.
Registering it changes torch for good, so `python pretend.py SETTINGS` runs in a process of its own.
"""

import inspect
import json
import os
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import pytorch_lightning as pl
import torch
from lightning_fabric.utilities import apply_func
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from commands import QUIET, TINY_GAN, run, summary
from methods import FOR_GAMES, METHODS, build
from twinstep import optim

COPIES = "_to_copy", "copy_"
counts = Counter()


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device="pretend:0")
        self.values_on_host = values
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return execute(op, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __reduce_ex__(self, protocol):
        return self.values_on_host.detach().__reduce_ex__(protocol)


class Watching(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return execute(op, args, kwargs or {})


def execute(op, args, kwargs):
    name, target = op.overloadpacket.__name__, kwargs.get("device")
    inputs = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
    from_there = any(isinstance(tensor, Remote) for tensor in inputs)
    ends_there = from_there if target is None else target.type == "pretend"
    if not (from_there or ends_there):
        return op(*args, **kwargs)
    if from_there and name not in COPIES:
        assert all(isinstance(t, Remote) or not t.ndim for t in inputs), f"{op} mixes devices"
    assert not kwargs.get("non_blocking"), "this copy may read memory that has been freed"
    here = {} if target is None else {"device": torch.device("cpu")}
    plain, options = pytree.tree_map_only(Remote, lambda t: t.values_on_host, (args, kwargs | here))
    result = op(*plain, **options)
    if op.namespace == "c10d":
        return result
    if name == "copy_":
        ends_there = isinstance(args[0], Remote)
    if name == "_local_scalar_dense" or not ends_there:
        counts["waits"] += 1
        return result
    counts["launches"] += not (op.is_view or "empty" in name or name == "_unsafe_view")
    made = [leaf for leaf in pytree.tree_leaves(result) if torch.is_tensor(leaf)]
    assert all(tensor.dtype is not torch.float64 for tensor in made), f"{op} makes float64"
    result = pytree.tree_map_only(torch.Tensor, Remote, result)
    return None if result is None else return_and_correct_aliasing(op, args, kwargs, result)


class Accelerator(pl.accelerators.CPUAccelerator):
    def setup_device(self, device):
        pass

    @staticmethod
    def get_parallel_devices(devices):
        return [torch.device("pretend", 0)] * devices


class Ranks(pl.strategies.DDPStrategy):
    """Without torch's wrapper, which knows no such device. Our gradients never pass through it."""

    def configure_ddp(self):
        pass

    def setup_distributed(self):
        self.set_world_ranks()
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group("gloo")

    def barrier(self, *_):
        torch.distributed.all_reduce(torch.zeros(1))


class Meter(pl.Callback):
    """Notes what each whole turn of Lightning's loop has cost."""

    turns = None

    def on_train_start(self, *_):
        Meter.turns = []

    def on_train_epoch_end(self, trainer, model):
        model.zero_grad()  # deepcopy takes a subclass's gradient along, and cannot copy ours

    def on_train_batch_end(self, *_):
        Meter.turns.append(dict(launches=counts.pop("launches"), waits=counts.pop("waits", 0)))


def moved_there(init):
    def start(self, **options):
        alone = pl.strategies.SingleDeviceStrategy(torch.device("pretend", 0))
        strategy = alone if options["devices"] == 1 else Ranks()
        options |= dict(accelerator=Accelerator(), strategy=strategy)
        init(self, **options | {"callbacks": [Meter(), *options["callbacks"]]})

    start.__signature__ = inspect.signature(init)
    return start


def steps():
    """The most launches that a step takes for a group of 40 tensors, and its error."""
    found = {}
    for name in [*METHODS, "lookahead"]:
        ends = []
        for device in "cpu", "pretend":
            weights = [torch.linspace(-1, 1, 3 + i).to(device) for i in range(40)]
            optimizer = build("adam3" if name == "lookahead" else name, weights)
            optimizer.param_groups[0]["maximize"] = True
            optimizer = optim.Lookahead(optimizer, 2) if name == "lookahead" else optimizer
            for weight in weights:
                weight.grad = weight.sin()
            for _ in range(4):
                counts.clear()
                optimizer.step(lambda: 0.0)
            launches = counts["launches"]
            ends.append(torch.cat(weights).cpu())
        found[name] = dict(launches=launches, error=(ends[0] - ends[1]).abs().max().item())
    return found


def constrained_steps():
    """What a step costs with 40 bounded tensors and one on simplices, and its error."""
    found = {}
    for name in FOR_GAMES:
        ends = []
        for device in "cpu", "pretend":
            weights = [torch.linspace(-1, 1, 3 + i).to(device) for i in range(41)]
            groups = [
                {"params": weights[1:], "bounds": (-0.5, 0.5), "weight_decay": 0.1},
                {"params": weights[:1], "simplex": True},
            ]
            optimizer = optim.Lookahead(build(name, groups), 2)
            for weight in weights:
                weight.grad = weight.sin()
            for _ in range(4):
                counts.clear()
                optimizer.step(lambda: 0.0)
            cost = dict(launches=counts["launches"], waits=counts["waits"])
            ends.append(torch.cat(weights).cpu())
        found[name] = cost | dict(error=(ends[0] - ends[1]).abs().max().item())
    return found


def runs(*settings):
    found = []
    for i, setting in enumerate(settings):
        with mock.patch.object(pl.Trainer, "__init__", moved_there(pl.Trainer.__init__)):
            folder = run(Path(f"run{i}"), QUIET, setting.replace("TINY", TINY_GAN))
        ended = (folder / "summary.json").exists()
        found.append(dict(turns=Meter.turns, summary=summary(folder) if ended else None))
    return found


if __name__ == "__main__":
    _setup_privateuseone_for_python_backend("pretend")
    torch.pretend.get_amp_supported_dtype = lambda: [torch.bfloat16]
    apply_func._BLOCKING_DEVICE_TYPES += ("pretend",)  # as Lightning does for MPS
    with Watching():
        found = {"steps": steps(), "constrained": constrained_steps(), "runs": runs(*sys.argv[1:])}
    Path(f"pretended{os.environ.get('RANK', 0)}.json").write_text(json.dumps(found))
