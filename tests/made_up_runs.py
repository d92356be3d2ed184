"""Run folders written by hand, so that a test knows what a report must find in them."""

import csv

from twinstep.training.folder import RunFolder


def write_run(path, columns, status="finished", **changes):
    """`columns` maps "step" and each metric to its values. Keys such as data__name are nested."""
    steps = list(columns["step"])
    settings = {
        "steps": steps[-1],
        "seed": 0,
        "model": {"name": "regression"},
        "data": {"name": "file"},
        "optimizer": {"name": "ht"},
    }
    for key, value in changes.items():
        *sections, name = key.split("__")
        inner = settings
        for section in sections:
            inner = inner.setdefault(section, {})
        inner[name] = value
    folder = RunFolder(path)
    folder.write_settings(settings)
    with folder.metrics.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    if status:
        results = {key: values[-1] for key, values in columns.items() if key != "step"}
        ending = results if status == "finished" else {"reason": f"it was {status}"}
        folder.write_summary({"status": status, "steps": steps[-1], **ending})
    return folder


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
