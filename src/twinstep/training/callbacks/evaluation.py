"""Sample grids and scores of a GAN. Both work on a copy, and leave training as it is."""

from functools import partial
from pathlib import Path

import pytorch_lightning as pl

from twinstep.gan.pictures import grid
from twinstep.gan.sampler import check_iterate
from twinstep.gan.scoring import ScoreOptions, Scorer, Scores
from twinstep.models.gan import GAN
from twinstep.optim import Adam3
from twinstep.optim.lookahead import unwrap
from twinstep.training.callbacks.signals import Signals

_GRID = 64


class Evaluation:
    def __init__(self, options: ScoreOptions, gan: GAN, signals: Signals) -> None:
        has_x = isinstance(unwrap(gan.configure_optimizers()), Adam3)
        check_iterate(options.iterate, gan.average is not None, has_x)
        self._options, self._gan, self._signals = options, gan, signals
        self.scorer = Scorer(options, gan.data) if options.samples else None
        self.columns = self.scorer.columns if self.scorer else []

    def due_at(self, step: int) -> bool:
        return step % self._options.every == 0

    def __call__(self, trainer: pl.Trainer, figures: Path) -> tuple[Scores, dict[str, Path]]:
        gan = self._gan
        gan.check_finite()
        sampler = gan.sampler(self._options.iterate)
        sheet = figures / f"samples-{gan.iteration:07d}.png"
        if trainer.is_global_zero:
            grid(sampler.images(0, _GRID, gan.seed)).save(sheet)
        if self.scorer is None:
            return {}, {"samples": sheet}

        def poll() -> None:
            self._signals.poll(trainer)

        source = partial(sampler.images, seed=gan.seed)
        return self.scorer(source, gan.device, poll), {"samples": sheet}
