"""Save the reproduction's dashboard to a wandb project, as one view for each comparison.

pip install -e '.[dashboard]'; python scripts/wandb_workspace.py ENTITY [--project twinstep]
"""

import argparse
from typing import NamedTuple

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as spaces


class View(NamedTuple):
    """wandb filters and groups runs for a whole view, so each comparison has its own."""

    name: str
    experiments: list[str]
    curves: list[str]
    by: tuple[str, ...] = ("optimizer.name",)  # settings; runs that share them form one band
    images: bool = False


GAME, LOSSES = ["error", "mean_sq_grad"], ["critic_loss", "generator_loss", "penalty"]
STREAM, RATES = ["param_error", "prediction_error"], ("optimizer.name", "optimizer.lr")
VIEWS = [
    View("Figure 1 and its causes", ["figure1", "causes"], GAME),
    View("The bilinear game", ["bilinear"], GAME),
    View("Adam at its usual beta2", ["usual_adam"], GAME, ("data.name",)),
    View("Theorem 1", ["theorem1"], GAME, ("data.batch_size",)),
    View("Digits", ["digits", "digits_tuned"], ["digit_score", "digit_fid", *LOSSES], RATES, True),
    View("CIFAR-10, small", ["cifar10_small"], ["inception_score", *LOSSES], RATES, True),
    View("CIFAR-10, full size", ["cifar10_paper"], ["inception_score", *LOSSES], RATES, True),
    View("Tuner: V", ["envelope"], ["lyapunov", *STREAM], ("optimizer.lr", "data.noise")),
    View("Tuner: noise size", ["noise_size"], ["lyapunov", *STREAM], ("data.noise_std",)),
    View("Tuner: outliers", ["outliers"], ["lyapunov", "peak_lyapunov"]),
    View("Tuner: jumps", ["jumps"], STREAM),
    View("Tuner: drift", ["drift"], STREAM, ("optimizer.mu",)),
    View("Tuner: acceleration", ["acceleration"], ["distance"], ("optimizer.beta",)),
    View("Tuner: gain limits", ["gain_limits", "nlms_steps"], STREAM, ("data.regressors", *RATES)),
]
FIGURES = ["figure1", "figure2-digits", "figure3-digits", "envelope", "gain-map", "learning-speed"]


def comparison(view: View, entity: str, project: str) -> spaces.Workspace:
    logarithmic = not view.images
    lines = [
        panels.LinePlot(title=key, x="step", y=[key], log_x=logarithmic, log_y=logarithmic)
        for key in view.curves
    ]
    sections = [spaces.Section(name="Curves", panels=lines, is_open=True)]
    if view.images:
        grids = panels.MediaBrowser(title="Samples", media_keys=["samples"], num_columns=4)
        sections.append(spaces.Section(name="Samples", panels=[grids], is_open=True))
    runs = spaces.RunsetSettings(
        filters=spaces.And(spaces.Config("experiment").isin(view.experiments)),
        groupby=[spaces.Config(key) for key in view.by],
    )
    return spaces.Workspace(entity, project, view.name, sections, runset_settings=runs)


def report(entity: str, project: str) -> spaces.Workspace:
    table = panels.WeavePanelSummaryTable(table_name="claims")
    figures = [panels.MediaBrowser(title=name, media_keys=[f"figures/{name}"]) for name in FIGURES]
    sections = [
        spaces.Section(name="Claims", panels=[table], is_open=True),
        spaces.Section(name="Figures", panels=figures, is_open=True),
    ]
    runs = spaces.RunsetSettings(filters=spaces.And(spaces.Metric("JobType") == "report"))
    return spaces.Workspace(entity, project, "Claims", sections, runset_settings=runs)


def workspaces(entity: str, project: str) -> list[spaces.Workspace]:
    return [report(entity, project), *(comparison(view, entity, project) for view in VIEWS)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Save the dashboard. It needs `wandb login`.")
    parser.add_argument("entity", help="your wandb user or team")
    parser.add_argument("--project", default="twinstep")
    options = parser.parse_args()
    for workspace in workspaces(options.entity, options.project):
        print(f"{workspace.name}: {workspace.save().url}")


if __name__ == "__main__":
    main()
