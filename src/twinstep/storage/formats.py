"""The version of what a run stores, and the migrations from earlier ones."""

from pathlib import Path
from typing import Any

from twinstep.config.settings import Settings

FORMAT_VERSION = 2  # of run folders and checkpoints

_MOVED = {
    "twinstep.models.gain_map.GainMap": "twinstep.papers.probes.gain_map.GainMap",
    "twinstep.models.tuner_probe.TunerProbe": "twinstep.papers.probes.tuner.TunerProbe",
}


def read_version(stored: Any, source: Path) -> int:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise ValueError(f"{source} was not written by twinstep: it has no format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this twinstep reads up to "
            f"{FORMAT_VERSION}. Upgrade twinstep."
        )
    return version


def migrate_settings(settings: Settings, version: int) -> None:
    if version > 1:
        return
    model = settings["model"]
    if model.get("_target_") in _MOVED:
        model["_target_"] = _MOVED[model["_target_"]]
    if model.get("_target_") == "twinstep.models.gan.GAN":
        for player in "generator", "critic":
            model[player] = {"_target_": f"twinstep.gan.dcgan.{player}", "_partial_": True}
        model["classes"] = None
    settings["optimizer"]["critic_lr"] = None
    settings["trainer"]["strategy"] = "auto"
    settings |= {"scheduler": {}, "callbacks": {}, "loggers": {}}


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    if version > 1:
        return
    settings = checkpoint["settings"]
    migrate_settings(settings, version)
    checkpoint["recipe"] = _recipe_of(settings) | checkpoint.pop("shape", {})
    checkpoint["seconds"] = checkpoint["callbacks"].pop("Recorder")["seconds"]
    checkpoint["checked"] = 0
    del checkpoint["loops"]
    if "evaluations" in checkpoint:
        checkpoint["seed"] = settings["seed"]
        checkpoint["drawn"] = checkpoint["evaluations"] * settings["data"]["batch_size"]
    if "images" in checkpoint:
        source = settings["data"]["_target_"].rpartition(".")[2]
        checkpoint[source] = {"identity": checkpoint.pop("images")}
        checkpoint["centred"] = None
    if "calibration" in checkpoint:
        _migrate_learner(checkpoint)


def _migrate_learner(checkpoint: dict[str, Any]) -> None:
    """A run on a file kept padded weights on calibrated columns; `streams.migration` reads them."""
    stored, theta = checkpoint.pop("calibration"), checkpoint["state_dict"]["theta"]
    state = checkpoint["optimizer_states"][0]["state"].get(0, {})
    fields = [name for name in ("vartheta", "theta0", "velocity", "covariance") if name in state]
    arrays = [theta, *(state[name].reshape(1, -1) for name in fields)]
    checkpoint["learner"] = {"tally": stored["tally"], "frame": stored["frame"], "arrays": arrays}
    size = stored["sample"].shape[1]  # the regressors and one more
    checkpoint["state_dict"]["theta"] = theta[:, :size].clone()
    for name, value in state.items():
        if getattr(value, "ndim", 0) > 1 and value.shape[-1] == theta.shape[-1]:
            state[name] = value[..., :size, :size].clone()


def _recipe_of(settings: Settings) -> Settings:
    def arguments(section: str) -> Settings:
        labels = "name", "fits", "critic_lr"
        return {key: value for key, value in settings[section].items() if key not in labels}

    optimizer = arguments("optimizer") | {"_partial_": True}
    if settings["lookahead"]["period"]:
        around = {"_target_": "twinstep.optim.lookahead.looking_ahead", "_partial_": True}
        optimizer = around | settings["lookahead"] | {"optimizer": optimizer}
    recipe = arguments("model") | {key: settings[key] for key in ("steps", "seed")}
    recipe["optimizer"] = optimizer
    if "generator" not in recipe:  # a GAN on images takes no data
        recipe["data"] = arguments("data") | {"seed": settings["seed"]}
    return recipe
