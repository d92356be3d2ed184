"""The tuner's purpose: a controller that uses the estimate, on a plant that changes."""

from collections.abc import Iterator

from twinstep.report.groups import Group, Runs
from twinstep.report.numbers import show, spread
from twinstep.report.plots import BLUE, GREEN, ORANGE, Plot
from twinstep.report.section import Section, Table

SECTION = Section(
    "High-order tuner: in a control loop",
    "Each step sets the input for which the estimate predicts the set point. The paper has no such "
    "experiment; this one is ours.",
)

_RULES = {"ht": ("Tuner", BLUE), "nlms": ("NLMS", GREEN), "rls": ("RLS", ORANGE)}
_FORMS = {"default": "The regressors' default", "published": "As published"}


def _arms(runs: Runs) -> list[tuple[str, str, Group]]:
    """Each run's form and rule."""
    groups = runs.along(["optimizer.", "model.estimator"], {"model.name": "control"})
    arms = [(group["model.estimator"], group["optimizer.name"], group) for group in groups]
    return [arm for form in _FORMS for rule in _RULES for arm in arms if arm[:2] == (form, rule)]


def _setting(group: Group) -> str:
    key = "forgetting" if group["optimizer.name"] == "rls" else "lr"
    return f"{key} = {show(group[f'optimizer.{key}'], 4)}"


@SECTION.exhibit
def control(runs: Runs) -> Iterator[Plot | Table]:
    arms = _arms(runs)
    yield Table(
        "control",
        "Tracking error and bursts",
        ["Rule", "Form", "Setting", "Tracking error", "Largest burst", "Largest error"],
        [
            [
                _RULES[rule][0],
                _FORMS[form],
                _setting(group),
                *(spread(group.final(key)) for key in ("rmse", "largest_burst", "largest_error")),
            ]
            for form, rule, group in arms
        ],
        "The tracking error is a root mean square, which the noise alone would make "
        f"{show(arms[0][2]['data.noise_std'])}. A burst is an error away from the start and from "
        "the plant's changes; the largest error includes those changes.",
    )
    plot = Plot(
        "control-loop",
        "A plant that changes under its controller",
        "The dotted lines mark the plant's changes. At a set point the rows excite few directions, "
        "so part of a change shows only when the set point next moves.",
        list(_FORMS.values()),
    )
    panels = dict(zip(_FORMS, plot.axes, strict=True))
    for form, rule, group in arms:
        label, colour = _RULES[rule]
        plot.metric(panels[form], label, group, "tracking_error", color=colour)
    period, steps = arms[0][2]["data.period"], arms[0][2]["steps"]
    for axes in plot.axes:
        for change in range(period, steps, period)[:50]:
            axes.axvline(change, color="0.5", ls=":")
        axes.set(yscale="log", xlabel="Step", ylabel="Tracking error", xlim=(0, steps))
    plot.axes[1].sharey(plot.axes[0])
    if noise := arms[0][2]["data.noise_std"]:
        plot.axes[0].set_ylim(bottom=noise / 2)
    plot.legend()
    yield plot
