"""ADAM³'s Figures 2 and 3, at four sizes."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from operator import not_
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from twinstep.loops.chunk import Array
from twinstep.papers.claims.game import UNWRAPPED
from twinstep.report.groups import Conditions, Curve, Group, NotRun, Runs, at_least, gather
from twinstep.report.numbers import show, span, spread
from twinstep.report.plots import BLUE, RED, Plot
from twinstep.report.section import Finding, Section

SECTION = Section(
    "ADAM³: Figures 2 and 3",
    "A WGAN-GP trained by ADAM³ and by OAdagrad. The paper gives one rate, η = 0.0005. OAdagrad's "
    "steps shrink as 1/√k and ADAM³'s do not, so each also runs at its own best rate, from "
    "equal grids on another seed. Scores compare only within one size. The paper does not give its "
    "networks' width: 256 is our reading.",
)

_PAPER_LR = 5e-4
_ANY = 2**62  # steps
_STAGES = 0, 0.4, 1  # of a run's sample grids
_METHODS = {"adam3": ("ADAM³", BLUE), "oadagrad": ("OAdagrad", RED)}
_AS_IN_THE_PAPER: Conditions = {
    **UNWRAPPED,
    "optimizer.name": lambda name: name in _METHODS,
    "optimizer.betas": lambda betas: betas in (None, [0.5, 0.9, 0.5]),
    "optimizer.max_decay": lambda decay: decay in (None, 1),
    "model.name": "gan",
    "model.augment": not_,
    "model.sharpen": not_,
    "model.critic.norm": None,
    "model.critic.leak": None,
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
    steps: range


def _cifar(name: str, title: str, width: int, steps: range, samples: int) -> _Size:
    conditions = {"data.name": "cifar10", "model.width": width, "eval.samples": at_least(samples)}
    return _Size(name, f"CIFAR-10 at {title}", "inception_score", conditions, steps)


_SIZES = (
    _Size(
        "digits", "8×8 digits, a stand-in", "digit_score", {"data.name": "digits"}, range(500, _ANY)
    ),
    _cifar("small", "width 32", 32, range(6000, 40_000), 1000),
    _cifar("long", "width 32, for 40,000 iterations", 32, range(40_000, _ANY), 1000),
    _cifar("paper", "width 256", 256, range(40_000, _ANY), 50_000),
)


def _contenders(runs: Runs, size: _Size) -> list[Group]:
    conditions = {**_AS_IN_THE_PAPER, **size.conditions, "steps": size.steps.__contains__}
    groups = runs.along(["optimizer.", "experiment"], conditions)
    if len({group["optimizer.name"] for group in groups}) < 2:
        raise NotRun("it needs runs of both methods")
    return sorted(groups, key=lambda group: (group["optimizer.name"], group["optimizer.lr"]))


def _rates_tried(runs: Runs, method: str, like: Group) -> int:
    """The most that were tried on one seed, in runs of any length."""
    kept = {k: v for k, v in like.settings.items() if k.startswith(("model.", "data.", "eval."))}
    tried = (run for g in runs.where({**kept, "optimizer.name": method}) for run in g.runs)
    by_seed = gather(tried, lambda run: run.settings["seed"])
    return max(len({run.settings["optimizer.lr"] for run in alike}) for alike in by_seed)


def _label(group: Group) -> str:
    return f"{_METHODS[group['optimizer.name']][0]}, η = {show(group['optimizer.lr'])}"


def _scores(group: Group, size: _Size) -> np.ndarray:
    """The seeds' final scores; 0 for one that diverged."""
    return np.nan_to_num(group.final(size.score), posinf=0)


def _with_shorter(runs: Runs, group: Group) -> Group:
    """With the other seeds that ran the same settings for fewer steps."""
    seeds = {run.settings["seed"] for run in group.runs}
    alike = (g for g in runs.groups if g.settings | {"steps": group["steps"]} == group.settings)
    shorter = (run for g in alike if g["steps"] < group["steps"] for run in g.runs)
    return Group([*group.runs, *(run for run in shorter if run.settings["seed"] not in seeds)])


def _spread(curve: Curve, steps: Array) -> Array:
    """The seeds' range at each step. Where only one seed ran, the widest range at another step."""
    counts = (~np.isnan(curve.values)).sum(1)
    ranges = {
        step: np.nanmax(values) - np.nanmin(values)
        for step, values in zip(curve.steps[counts > 1], curve.values[counts > 1], strict=True)
    }
    return np.array([ranges.get(step, max(ranges.values(), default=np.inf)) for step in steps])


def _ahead(size: _Size, tuned: bool, runs: Runs) -> Finding:
    groups, pair = _contenders(runs, size), []
    tries = [_rates_tried(runs, method, groups[0]) for method in _METHODS]
    if tuned and not 1 < tries[0] == tries[1]:
        raise NotRun("it needs both methods tried at equally many rates, and at more than one")
    for name in _METHODS:
        own = [group for group in groups if group["optimizer.name"] == name]
        if not (own := [group for group in own if tuned or group["optimizer.lr"] == _PAPER_LR]):
            raise NotRun("it needs both methods at the paper's rate")
        pair.append(max(own, key=lambda group: _scores(group, size).mean()))
    curves = [group.curve(size.score) for group in pair]
    ours, theirs = (dict(zip(c.steps, np.nan_to_num(c.mean), strict=True)) for c in curves)
    steps = np.array(sorted(ours | theirs))
    leads = np.array([ours.get(step, 0) - theirs.get(step, 0) for step in steps])
    pooled = [_with_shorter(runs, group).curve(size.score) for group in pair]
    spreads = np.maximum(*(_spread(curve, steps) for curve in pooled))
    ahead, behind = leads > spreads, -leads > spreads
    finals = "; ".join(f"{spread(_scores(group, size))} for {_label(group)}" for group in pair)
    if np.isfinite(spreads).all():
        measured = (
            f"Of {len(steps)} scored steps, ahead at {ahead.sum()} and behind at {behind.sum()} by "
            f"more than the seeds' spread, {span(spreads)}."
        )
    else:
        measured = f"Ahead at {(leads > 0).sum()} of {len(steps)} scored steps, with no spread."
    holds, lost = ahead.all() and not pair[0].diverged_at, behind.any() or pair[0].diverged_at
    seeds = min(curve.seeds for curve in curves)
    return Finding(holds, f"{measured} Final score: {finals}.", seeds, bool(holds or lost))


def _figure2(size: _Size, runs: Runs) -> Iterator[Plot]:
    groups = _contenders(runs, size)
    first, digits = groups[0], size.name == "digits"
    judge = (
        "a small digit classifier" if digits else f"Inception-v3 ({first['eval.weights']} weights)"
    )
    panels = {size.score: "Digit score" if digits else "Inception Score"}
    if "kid" in first["eval.metrics"]:
        panels["digit_" * digits + "kid"] = "KID"
    plot = Plot(
        f"figure2-{size.name}",
        f"Figure 2: {size.title}",
        f"Scores by {judge} on {first['eval.samples']:,} samples, with eval.splits="
        f"{first['eval.splits']}. Solid lines are at the paper's rate. Crosses are other seeds "
        "that stopped sooner." + " This is no evidence about CIFAR-10." * digits,
        [
            f"{name} ({'lower' if name == 'KID' else 'higher'} is better)"
            for name in panels.values()
        ],
    )
    for axes, (metric, name) in zip(plot.axes, panels.items(), strict=True):
        markers = cycle("s^vDPX")
        for group in groups:
            paper, colour = group["optimizer.lr"] == _PAPER_LR, _METHODS[group["optimizer.name"]][1]
            style = {"ls": "-" if paper else "--", "marker": "o" if paper else next(markers)}
            plot.metric(axes, _label(group), group, metric, color=colour, ms=4, **style)
            for run in _with_shorter(runs, group).runs[len(group.runs) :]:
                steps, values = Group([run]).curve(metric)
                label = f"_{_label(group)}, seed {run.settings['seed']}"  # not in the legend
                plot.line(axes, label, steps, values[:, 0], color=colour, ls="", marker="x", ms=4)
        axes.set(xlabel="Iteration", ylabel=name)
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=int(metric == size.score))
    for real in _real(runs, first):
        plot.caption += f" The real images score {show(real['scores'][size.score])}."
    plot.legend(2 * len(panels))
    yield plot


def _real(runs: Runs, group: Group) -> list[dict[str, Any]]:
    return [r for r in runs.real_scores if r["protocol"].items() <= group.settings.items()][:1]


def _figure3(size: _Size, runs: Runs) -> Iterator[Plot]:
    groups, rows = _contenders(runs, size), []
    for group in groups:
        if found := sorted(group.runs[0].folder.figures.glob("samples-*.png")):
            stages = {round((len(found) - 1) * share) for share in _STAGES}
            label = _label(group) + " (diverged)" * bool(group.diverged_at)
            steps = {int(found[i].stem.partition("-")[2]): found[i] for i in sorted(stages)}
            rows.append({f"{label}: iteration {step:,}": path for step, path in steps.items()})
    if not rows:
        return
    rows += [{"Real images": r["grid"]} for r in _real(runs, groups[0]) if r["grid"].exists()]
    columns = max(map(len, rows))
    plot = Plot(
        f"figure3-{size.name}",
        f"Figure 3: {size.title}",
        "Each method's samples from the same noise, on its first seed. They are not picked.",
        [""] * (columns * len(rows)),
        columns=columns,
        width=3 * columns,
        height=3.2,
    )
    for axes in plot.axes:
        axes.axis("off")
    for row, pictures in enumerate(rows):
        for axes, (title, path) in zip(plot.axes[row * columns :], pictures.items(), strict=False):
            with Image.open(path) as image:
                axes.imshow(np.asarray(image.convert("RGB")), interpolation="nearest")
            axes.set_title(title)
    yield plot


for _size in _SIZES:
    _profile = "" if _size.name == "digits" else f" (profile {_size.name})"
    SECTION.claim(
        f"ADAM³, Figure 2{_profile}",
        f"ADAM³ scores above OAdagrad at every stage, at the paper's rate ({_size.title}).",
        "at every scored step its mean score is higher, by more than the seeds' spread",
    )(partial(_ahead, _size, False))
    SECTION.claim(
        f"ADAM³, Figure 2, read broadly{_profile}",
        f"It still does with each method at the best of the rates run ({_size.title}).",
        "at every scored step its mean score is higher, by more than the seeds' spread",
    )(partial(_ahead, _size, True))
    SECTION.exhibit(partial(_figure2, _size))
    SECTION.exhibit(partial(_figure3, _size))
