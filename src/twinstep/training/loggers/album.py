"""The images that a run has logged, kept so that a later wandb record can have them too."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import wandb


class Album:
    """Files named STEP/KEY/N. Each appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, step: int, images: Mapping[str, Any]) -> None:
        for key, logged in images.items():
            page = self._path / str(step) / quote(key, safe="")
            page.mkdir(parents=True, exist_ok=True)
            for i, image in enumerate(logged if isinstance(logged, list) else [logged]):
                draft, suffix = self._path / "draft", ".png"
                if isinstance(image, str | Path) and Path(image).is_file():
                    shutil.copyfile(image, draft)
                    suffix = Path(image).suffix
                elif pixels := wandb.Image(image).image:
                    pixels.save(draft, "png")
                else:  # a URL
                    continue
                draft.replace(page / f"{i:04}{suffix}")

    def at(self, step: int) -> dict[str, Any]:
        pages = (self._path / str(step)).glob("*")
        found = {unquote(page.name): sorted(page.iterdir()) for page in pages}
        return {key: files if files[1:] else files[0] for key, files in found.items() if files}
