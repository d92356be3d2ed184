"""ADAM³'s Figure 1, and what causes it."""

from collections.abc import Iterator
from contextlib import suppress
from operator import not_

from twinstep.report.groups import Conditions, Group, NotRun, Runs, at_least
from twinstep.report.numbers import show, spread
from twinstep.report.plots import BLUE, GREEN, ORANGE, OVER, PINK, RED, UNDER, Plot
from twinstep.report.section import Finding, Section

SECTION = Section(
    "ADAM³: Figure 1 and its causes",
    "A game of two numbers, whose gradient is a thousand times larger one time in three. eₖ is the "
    "relative distance to the equilibrium, and Rₖ the running mean of ‖∇F‖².",
)

UNWRAPPED: Conditions = {"lookahead.period": not_}

_FOUND, _MISSED = 0.05, 0.5  # of eₖ, which starts at 1
_BETA2 = 1 / (1 + 1010**2)
_GAME = {
    **UNWRAPPED, "data.name": "game", "data.c": 1010.0, "data.k": 0.01, "data.curvature": 1.0,
    "data.batch_size": 1, "steps": at_least(10**7), "optimizer.lr": 0.01,
}  # fmt: skip
_BILINEAR = {
    **UNWRAPPED,
    "data.name": "bilinear",
    "data.curvature": 0.0,
    "data.c": 1,
    "steps": at_least(10**5),
}
_METHODS = {
    "adam3": ("ADAM³", BLUE),
    "sadam": ("Simultaneous Adam", RED),
    "amsgrad": ("Running maximum alone", GREEN),
    "oadam": ("Optimism alone", ORANGE),
    "usual": ("Simultaneous Adam, β₂ = 0.999", PINK),
}


def _runs_of(runs: Runs, method: str, game: Conditions = _GAME) -> Group:
    beta2 = 0.999 if method == "usual" else _BETA2 if game is _GAME else 0.9
    betas = [0.0, beta2, 0.1] if method == "adam3" else [0.0, beta2]
    name = "sadam" if method == "usual" else method
    return runs.one({**game, "optimizer.name": name, "optimizer.betas": betas})


def _finding(group: Group, found: bool) -> Finding:
    errors, norms = group.final("error"), group.final("mean_sq_grad")
    holds = (errors < _FOUND if found else errors > _MISSED).all()
    measured = f"e = {spread(errors)} and R = {spread(norms)} after {show(group['steps'])} steps."
    return Finding(holds, measured, len(errors))


@SECTION.claim(
    "ADAM³, Figure 1",
    "ADAM³ converges to the game's only equilibrium.",
    f"every seed ends with e < {_FOUND}",
)
def adam3_converges(runs: Runs) -> Finding:
    return _finding(_runs_of(runs, "adam3"), found=True)


@SECTION.claim(
    "ADAM³, Figure 1",
    "Simultaneous Adam, with the same settings, misses it.",
    f"every seed ends with e > {_MISSED}",
)
def adam_misses(runs: Runs) -> Finding:
    return _finding(_runs_of(runs, "sadam"), found=False)


@SECTION.claim(
    "ADAM³, Section 5, read broadly",
    "Adam fails on this game at its usual β₂ = 0.999 too, and not only at the paper's 10⁻⁶.",
    f"every seed ends with e > {_MISSED}",
)
def usual_adam_misses(runs: Runs) -> Finding:
    return _finding(_runs_of(runs, "usual"), found=False)


def _contrast(
    runs: Runs, game: Conditions, finds: str, misses: list[str], below: float, above: float
) -> Finding:
    errors = {name: _runs_of(runs, name, game).final("error") for name in (finds, *misses)}
    holds = (errors[finds] < below).all() and all((errors[name] > above).all() for name in misses)
    measured = " ".join(f"{_METHODS[name][0]}: e = {spread(e)}." for name, e in errors.items())
    return Finding(holds, measured, min(map(len, errors.values())))


@SECTION.claim(
    "Ours",
    "In Figure 1, the running maximum is what mends Adam; the optimistic step is not.",
    f"e < {_FOUND} with the maximum alone, and e > {_MISSED} with optimism alone",
)
def maximum_mends_figure1(runs: Runs) -> Finding:
    return _contrast(runs, _GAME, "amsgrad", ["oadam"], _FOUND, _MISSED)


@SECTION.claim(
    "Ours",
    "On a bilinear game without noise, ADAM³ converges; Adam with one change or none does not.",
    "ADAM³ ends with e < 10⁻⁶, and the others with e > 0.01",
)
def bilinear_needs_both(runs: Runs) -> Finding:
    return _contrast(runs, _BILINEAR, "adam3", ["sadam", "amsgrad", "oadam"], 1e-6, 0.01)


@SECTION.exhibit
def figure1(runs: Runs) -> Iterator[Plot]:
    groups = {name: _runs_of(runs, name) for name in ("adam3", "sadam")}
    plot = Plot(
        "figure1",
        "Figure 1",
        "Left: as the paper draws it, with eₖ on the left axis and Rₖ on the right. Right: the "
        "same runs on logarithmic axes, which show the approach.",
        ["On two axes, as in the paper", "On logarithmic axes"],
    )
    for left, scale in zip(plot.axes, ("linear", "log"), strict=True):
        right = left.twinx()
        right.set_title(left.get_title(), visible=False)
        for name, group in groups.items():
            label, colour = _METHODS[name]
            plot.metric(left, f"{label}: eₖ", group, "error", color=colour)
            plot.metric(right, f"{label}: Rₖ", group, "mean_sq_grad", color=colour, ls="--")
        left.set(xscale=scale, yscale=scale, xlabel="Step k", ylabel="Error eₖ (solid)")
        right.set(yscale=scale, ylabel="Mean squared gradient Rₖ (dashed)")
        right.spines["right"].set_visible(True)
        right.grid(False)
        # Headroom on the right axis keeps Adam's two flat lines apart.
        if scale == "linear":
            left.set_ylim(bottom=0)
            right.set_ylim(0, 1.15 * right.get_ylim()[1])
        else:
            right.set_ylim(top=2 * right.get_ylim()[1])
    plot.legend()
    yield plot


@SECTION.exhibit
def causes(runs: Runs) -> Iterator[Plot]:
    plot = Plot(
        "causes",
        "What each of ADAM³'s two changes does",
        "The running maximum alone is AMSGrad, and optimism alone is Optimistic Adam. Their lines "
        "are thin and dashed, so that they show on top of another. On the right, β₂ = 0.9 unless "
        "marked. That game has no noise, hence no bands.",
        ["Figure 1's game", "The bilinear game"],
    )
    for axes, game in zip(plot.axes, (_GAME, _BILINEAR), strict=True):
        for name, (label, colour) in _METHODS.items():
            style = {"color": colour, **(OVER if name in ("amsgrad", "oadam") else UNDER)}
            with suppress(NotRun):
                plot.metric(axes, label, _runs_of(runs, name, game), "error", **style)
        axes.set(xscale="log", yscale="log", xlabel="Step k", ylabel="Error eₖ")
    if len(plot.groups) < 3:
        raise NotRun
    plot.axes[1].set_ylim(1e-8, 1e3)
    plot.legend(5)
    yield plot
