"""A LightningModule that its checkpoint can make again, without running anything from it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import pytorch_lightning as pl
import torch

from twinstep.config.recipes import Remembering, name_of, revive
from twinstep.config.targets import locate_trusted
from twinstep.storage.checkpoints import Checkpoint, load_checkpoint
from twinstep.storage.formats import FORMAT_VERSION


class Restorable(Remembering, pl.LightningModule):
    """Its checkpoints hold its constructor's arguments as plain data.

    Lightning's `save_hyperparameters` would pickle them, and `weights_only=True` refuses that.
    """

    def __init__(self) -> None:
        super().__init__()
        plain = {k: v for k, v in self.recipe.items() if not isinstance(v, dict) and k[0] != "_"}
        self.save_hyperparameters(plain)

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint["format_version"], checkpoint["recipe"] = FORMAT_VERSION, self.recipe

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: str | torch.device | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        trust: Collection[str] = (),
        **kwargs: Any,
    ) -> Self:
        """The model of a checkpoint, on the CPU unless `map_location` names a device.

        Args:
            weights_only: Has no effect: only tensors and plain data are ever read.
            trust: The modules that it may import, for the user's own classes and functions.
            kwargs: Arguments of the constructor, in place of the stored ones.
        """
        model = cls.restore(load_checkpoint(Path(checkpoint_path)), strict, trust, **kwargs)
        return model.to(map_location) if map_location else model

    @classmethod
    def restore(
        cls,
        checkpoint: Checkpoint,
        strict: bool | None = None,
        trust: Collection[str] = (),
        **kwargs: Any,
    ) -> Self:
        """As `load_from_checkpoint`, from a checkpoint that is in memory."""
        recipe, kind = checkpoint["recipe"], cls
        if recipe["_target_"] not in map(name_of, cls.__mro__):
            kind = locate_trusted(recipe["_target_"], trust)
            if not (isinstance(kind, type) and issubclass(kind, cls)):
                raise ValueError(f"the checkpoint holds a {kind.__name__}, not a {cls.__name__}")
        stored = {key: value for key, value in recipe.items() if key not in kwargs}
        stored.pop("steps", None)  # a Trainer that trains it further says for how long
        model = kind(**revive(kind, stored, trust), **kwargs)
        weights = checkpoint["state_dict"]
        kinds = {getattr(weight, "dtype", None) for weight in weights.values()}
        if torch.float64 in kinds and torch.float32 not in kinds:
            model.double()
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(weights, strict=strict is not False)
        return model
