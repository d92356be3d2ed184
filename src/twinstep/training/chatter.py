"""Lightning's messages that do not apply to our runs. Every other one is shown."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_NOTES = (
    "GPU available", "TPU available", "LOCAL_RANK", "💡 Tip", "Restoring states", "Restored all",
    "Initializing distributed", "-" * 100 + "\ndistributed_backend", "SLURM auto-requeueing",
    "Using bfloat16 Automatic",
)  # fmt: skip
_WARNINGS = (
    "GPU available but not used",  # streams and games never use one
    "The `srun` command is available",  # a run starts its own ranks
    "Checkpoint directory .* exists and is not empty",  # it holds last.ckpt
    "Using ModelCheckpoint with manual optimization",  # the weights after the step are meant
    "Be aware that when using `ckpt_path`",  # a resumed run may drop a callback
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",  # Lightning's own use of torch
)
_LOGGERS = (
    "pytorch_lightning.utilities.rank_zero", "lightning_fabric.utilities.rank_zero",
    "lightning_fabric.utilities.distributed", "pytorch_lightning.accelerators.cuda",
)  # fmt: skip


def _is_news(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith(_NOTES)


@contextmanager
def quiet() -> Iterator[None]:
    loggers = list(map(logging.getLogger, _LOGGERS))
    with warnings.catch_warnings():
        for start in _WARNINGS:
            warnings.filterwarnings("ignore", start)
        for logger in loggers:
            logger.addFilter(_is_news)
        try:
            yield
        finally:
            for logger in loggers:
                logger.removeFilter(_is_news)
