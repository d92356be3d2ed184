"""Sample grids and scores of a GAN. Both work on a copy, and leave training as it is."""

from functools import partial
from pathlib import Path

import pytorch_lightning as pl

from twinstep.callbacks.signals import Signals
from twinstep.checks import one_of
from twinstep.metrics.scoring import ScoreOptions, Scorer, Scores
from twinstep.models.gan import GAN
from twinstep.models.sampling import ITERATES, save_grid
from twinstep.optim import Adam3

_GRID = 64


class Evaluation:
    def __init__(self, options: ScoreOptions, gan: GAN, signals: Signals) -> None:
        one_of("eval.iterate", options.iterate, ITERATES)
        if options.iterate == "average" and gan.average is None:
            raise ValueError("eval.iterate=average needs model.ema_decay above 0")
        if options.iterate == "x" and not isinstance(gan.configure_optimizers(), Adam3):
            raise ValueError("eval.iterate=x needs optimizer=adam3")
        self._options, self._gan, self._signals = options, gan, signals
        self.scorer = Scorer(options, gan.data) if options.samples else None
        self.columns = self.scorer.columns if self.scorer else []

    def due_at(self, step: int) -> bool:
        return step % self._options.every == 0

    def __call__(self, trainer: pl.Trainer, figures: Path) -> tuple[Scores, dict[str, Path]]:
        gan = self._gan
        gan.check_finite()
        sampler = gan.sampler(self._options.iterate)
        grid = figures / f"samples-{gan.iteration:07d}.png"
        if trainer.is_global_zero:
            save_grid(sampler.images(0, _GRID, gan.seed), grid)
        if self.scorer is None:
            return {}, {"samples": grid}

        def poll() -> None:
            self._signals.poll(trainer)

        source = partial(sampler.images, seed=gan.seed)
        return self.scorer(source, gan.device, poll), {"samples": grid}
