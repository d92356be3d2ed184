"""Writing checkpoints atomically, and reading them without running code."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from twinstep.storage.atomic import replacing
from twinstep.storage.formats import migrate_checkpoint, read_version

Checkpoint = dict[str, Any]


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    try:
        with replacing(path) as file:
            torch.save(checkpoint, file)
    except (OSError, RuntimeError) as error:  # torch wraps a failed write in a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise OSError(
            f"could not save {path}: {cause}. The checkpoint before it is kept."
        ) from error


def require_plain(state: Checkpoint) -> None:
    """Refuse to save what could not be loaded again."""
    torch.save(state, saved := io.BytesIO())
    saved.seek(0)
    if foreign := torch.serialization.get_unsafe_globals_in_checkpoint(saved):
        raise ValueError(
            "a checkpoint holds only tensors and plain data, and the state of a callback, the "
            f"scheduler or the model has {', '.join(sorted(foreign))}. Convert it in state_dict."
        )


def load_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise ValueError(f"there is no checkpoint at {path}")
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not check the checksums
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
        checkpoint: Checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{path} holds more than tensors and plain data; not loaded") from error
    except (zipfile.BadZipFile, RuntimeError, EOFError) as error:
        raise ValueError(f"the checkpoint {path} is truncated or damaged ({error})") from error
    migrate_checkpoint(checkpoint, read_version(checkpoint, path))
    return checkpoint
