"""ADAM³'s Figures 2 and 3, at three sizes."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from PIL import Image

from twinstep.papers.claims.game import UNWRAPPED
from twinstep.report.groups import Conditions, Group, NotRun, Runs, at_least
from twinstep.report.numbers import show, spread
from twinstep.report.plots import BLACK, BLUE, RED, Plot
from twinstep.report.section import Finding, Section

SECTION = Section(
    "ADAM³: Figures 2 and 3",
    "A WGAN-GP trained by ADAM³ and by OAdagrad. The paper gives one rate, η = 0.0005. OAdagrad's "
    "steps shrink as 1/√k and ADAM³'s do not, so we also run it at a higher rate. Scores compare "
    "only within one size.",
)

_PAPER_LR = 5e-4
_METHODS = {"adam3": ("ADAM³", BLUE), "oadagrad": ("OAdagrad", RED)}
_AS_IN_THE_PAPER: Conditions = {
    **UNWRAPPED,
    "optimizer.name": lambda name: name in _METHODS,
    "optimizer.betas": lambda betas: betas in (None, [0.5, 0.9, 0.5]),
    "model.loss": lambda loss: loss in (None, "wgan_gp"),
    "data.batch_size": 64,
    "eval.iterate": "z",
    "eval.samples": at_least(1),
    "eval.metrics": lambda metrics: "score" in (metrics or ()),
}


class _Size(NamedTuple):
    name: str
    title: str
    score: str
    conditions: Conditions


def _cifar(width: int, steps: int, samples: int) -> Conditions:
    sizes = {"steps": at_least(steps), "eval.samples": at_least(samples)}
    return {"data.name": "cifar10", "model.width": width, **sizes}


_DIGITS = {"data.name": "digits", "steps": at_least(500)}
_SIZES = (
    _Size("digits", "8×8 digits, a stand-in", "digit_score", _DIGITS),
    _Size("small", "CIFAR-10 at width 32", "inception_score", _cifar(32, 6000, 1000)),
    _Size("paper", "CIFAR-10 at the paper's size", "inception_score", _cifar(256, 40_000, 50_000)),
)


def _contenders(runs: Runs, size: _Size) -> list[Group]:
    groups = runs.along(["optimizer.", "experiment"], {**_AS_IN_THE_PAPER, **size.conditions})
    if len({group["optimizer.name"] for group in groups}) < 2:
        raise NotRun("it needs runs of both methods")
    return sorted(groups, key=lambda group: (group["optimizer.name"], group["optimizer.lr"]))


def _label(group: Group) -> str:
    return f"{_METHODS[group['optimizer.name']][0]}, η = {show(group['optimizer.lr'])}"


def _scores(group: Group, size: _Size) -> np.ndarray:
    """The seeds' final scores; 0 for one that diverged."""
    return np.nan_to_num(group.final(size.score), posinf=0)


def _ahead(size: _Size, tuned: bool, runs: Runs) -> Finding:
    groups, pair = _contenders(runs, size), []
    for name in _METHODS:
        own = [group for group in groups if group["optimizer.name"] == name]
        if tuned and name == "oadagrad" and all(g["optimizer.lr"] == _PAPER_LR for g in own):
            raise NotRun("it needs OAdagrad at another rate")
        if not (own := [group for group in own if tuned or group["optimizer.lr"] == _PAPER_LR]):
            raise NotRun("it needs both methods at the paper's rate")
        pair.append(max(own, key=lambda group: _scores(group, size).mean()))
    curves = [group.curve(size.score) for group in pair]
    ours, theirs = (dict(zip(c.steps, np.nan_to_num(c.mean), strict=True)) for c in curves)
    leads = [ours.get(step, 0) > theirs.get(step, 0) for step in ours | theirs]
    finals = "; ".join(f"{spread(_scores(group, size))} for {_label(group)}" for group in pair)
    measured = f"Ahead at {sum(leads)} of {len(leads)} scored steps. Final score: {finals}."
    return Finding(all(leads) and not pair[0].diverged_at, measured, min(c.seeds for c in curves))


def _figures(size: _Size, runs: Runs) -> Iterator[Plot]:
    groups = _contenders(runs, size)
    first, digits = groups[0], size.name == "digits"
    judge = (
        "a small digit classifier" if digits else f"Inception-v3 ({first['eval.weights']} weights)"
    )
    plot = Plot(
        f"figure2-{size.name}",
        f"Figure 2: {size.title}",
        f"Scores by {judge} on {first['eval.samples']:,} samples, with eval.splits="
        f"{first['eval.splits']}. Solid lines are at the paper's rate."
        + " This is no evidence about CIFAR-10."
        * digits,
        [size.title[0].upper() + size.title[1:]],
    )
    (axes,) = plot.axes
    markers = cycle("s^vDPX")
    for group in groups:
        paper = group["optimizer.lr"] == _PAPER_LR
        style = {"ls": "-" if paper else "--", "marker": "o" if paper else next(markers), "ms": 4}
        colour = _METHODS[group["optimizer.name"]][1]
        plot.metric(axes, _label(group), group, size.score, color=colour, **style)
    alike = [r for r in runs.real_scores if r["protocol"].items() <= first.settings.items()][:1]
    for real in alike:
        score = real["scores"][size.score]
        label = f"Real images: {show(score)}"
        plot.line(axes, label, [0, first["steps"]], score, color=BLACK, ls=":")
    axes.set(xlabel="Iteration", ylabel="Digit score" if digits else "Inception Score")
    axes.set_xlim(left=0)
    if not digits:  # or the real images' score would flatten the others
        axes.set_yscale("log")
        axes.set_yticks(ticks := [1, 1.5, 2, 3, 5, 7, 10], list(map(str, ticks)))
    axes.set_ylim(bottom=1)
    plot.legend(3)
    yield plot

    grids = {}
    for group in groups:
        if found := sorted(group.runs[0].folder.figures.glob("samples-*.png")):
            grids[_label(group) + " (diverged)" * bool(group.diverged_at)] = found[-1]
    if grids:
        if alike and alike[0]["grid"].is_file():
            grids["Real images"] = alike[0]["grid"]
        columns = len(grids) if len(grids) <= 4 else 3
        plot = Plot(
            f"figure3-{size.name}",
            f"Figure 3: {size.title}",
            "Each method's last samples, from its first seed. They are not picked.",
            list(grids),
            columns=columns,
            width=9,
            height=9 / columns + 0.45,
        )
        for axes, path in zip(plot.axes, grids.values(), strict=True):
            with Image.open(path) as image:
                axes.imshow(np.asarray(image.convert("RGB")))
            axes.axis("off")
        yield plot


for _size in _SIZES:
    _profile = "" if _size.name == "digits" else f" (profile {_size.name})"
    SECTION.claim(
        f"ADAM³, Figure 2{_profile}",
        f"ADAM³ scores above OAdagrad at every stage, at the paper's rate ({_size.title}).",
        "its mean score is higher at every scored step",
    )(partial(_ahead, _size, False))
    SECTION.claim(
        f"ADAM³, Figure 2, read broadly{_profile}",
        f"It still does with each method at the best of the rates run ({_size.title}).",
        "its mean score is higher at every scored step",
    )(partial(_ahead, _size, True))
    SECTION.exhibit(partial(_figures, _size))
