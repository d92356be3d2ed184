"""Sample grids and scores of a GAN. Both work on a copy, and leave training as it is."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger

from twinstep.data.images import Images
from twinstep.gan.pictures import grid
from twinstep.gan.scoring import ScoreOptions, Scorer
from twinstep.optim.lookahead import unwrap
from twinstep.training.callbacks.signals import Signals

_GRID = 64


class Evaluation(pl.Callback):
    """Runs as each epoch ends, before the callbacks that monitor its scores."""

    def __init__(
        self, options: ScoreOptions, data: Images, figures: Path, signals: Signals
    ) -> None:
        self._options, self._figures, self._signals = options, figures, signals
        self.scorer = Scorer(options, data) if options.samples else None
        self.columns = self.scorer.columns if self.scorer else []

    def on_train_epoch_end(self, trainer: pl.Trainer, gan: Any) -> None:
        gan.check_finite()
        sampler = gan.sampler(self._options.iterate, unwrap(trainer.optimizers[0]))
        if trainer.is_global_zero:
            sheet = grid(sampler.images(0, _GRID, gan.seed), classes=gan.classes)
            sheet.save(path := self._figures / f"samples-{gan.iteration:07d}.png")
            for logger in trainer.loggers:
                if isinstance(logger, TensorBoardLogger):
                    logger.experiment.add_image(
                        "samples", np.asarray(sheet), gan.iteration, None, "HWC"
                    )
                elif hasattr(logger, "log_image"):
                    logger.log_image("samples", [str(path)], gan.iteration)
        if self.scorer is not None:
            source = partial(sampler.images, seed=gan.seed, as_trained=True)
            scores = self.scorer(source, gan.device, self._signals.poll)
            gan.show(gan.report(scores), sync_dist=True)
