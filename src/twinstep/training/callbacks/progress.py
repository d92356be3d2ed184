"""A progress bar in the algorithm's own steps."""

import sys
from typing import Any

import pytorch_lightning as pl
from tqdm import tqdm

_SHOWN = 2  # metrics beside the bar


class Progress(pl.Callback):
    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def on_train_start(self, trainer: pl.Trainer, task: Any) -> None:
        if trainer.is_global_zero:
            self._bar = tqdm(
                total=task.steps,
                initial=task.iteration,
                unit="step",
                unit_scale=task.steps >= 10**5,
                smoothing=0,  # the time left then allows for scoring
                miniters=1,
                mininterval=0.2 if sys.stderr.isatty() else 30,  # a log file needs few lines
                maxinterval=60,
            )

    def on_train_batch_end(self, trainer: pl.Trainer, task: Any, *_: Any) -> None:
        if self._bar is not None:
            numbers = [item for item in task.latest.items() if isinstance(item[1], float)]
            scores = [item for item in numbers if item[0] not in task.columns]
            shown = (scores[:1] + numbers)[:_SHOWN]
            self._bar.set_postfix_str(", ".join(f"{k}={v:.3g}" for k, v in shown), refresh=False)
            self._bar.update(task.iteration - self._bar.n)

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
