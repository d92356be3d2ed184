"""The runs behind Figures 2 and 3: each method at the paper's rate, and at its own best."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from twinstep.papers.plan import PROFILES, preset
from twinstep.papers.workers import Work
from twinstep.training.folder import RunFolder

_RATES = (5e-6, 1.5e-5, 5e-5, 1.5e-4, 5e-4, 1.5e-3, 5e-3, 1.5e-2, 5e-2, 0.15, 0.5, 1.5)
_PAPER_RATE = 5e-4
_FIRST_GRIDS = {"adam3": _RATES[3:7], "oadagrad": _RATES[5:9]}  # OAdagrad's steps shrink
_TUNING_SEED = 100


class Comparison:
    """A short run ends at the first score. Short runs choose the rates, and give the seeds' spread.

    Args:
        overrides: For every run. With `seed` or `steps` among them, no other seeds are added.
    """

    def __init__(self, profile: str, root: Path, overrides: Sequence[str] = ()) -> None:
        self._profile, self._root, self._overrides = profile, root, overrides

    def rounds(self) -> Iterator[list[Work]]:
        """Each round's commands depend on the results of those before."""
        grids = {method: list(grid) for method, grid in _FIRST_GRIDS.items()}
        fresh = grids
        while True:
            yield [self.trial(method, rate) for method in fresh for rate in fresh[method]]
            best = {m: max(grid, key=partial(self._score, m)) for m, grid in grids.items()}
            ends = [m for m, grid in grids.items() if best[m] in (min(grid), max(grid))]
            if not any(best[m] in _RATES[1:-1] and self._score(m, best[m]) for m in ends):
                break
            fresh = {m: [_next_rate(grids[m], best[m])] for m in grids}  # both grow, to stay equal
            grids = {m: grids[m] + fresh[m] for m in grids}
        yield self.arms(best)

    def trial(self, method: str, rate: float) -> Work:
        own = [word for word in self._overrides if not word.startswith(("seed=", "steps="))]
        return self._work(method, rate, f"trial-{method}-{rate:g}", own, _TUNING_SEED)

    def arms(self, best: dict[str, float]) -> list[Work]:
        arms = [(method, _PAPER_RATE, method) for method in best]
        arms += [(m, rate, f"{m}-{rate:g}") for m, rate in best.items() if rate != _PAPER_RATE]
        works = [self._work(*arm, self._overrides) for arm in arms]
        if not any(word.startswith(("seed=", "steps=")) for word in self._overrides):
            works += [self._work(*arm, self._overrides, "1,2") for arm in arms]
        return [works[0]._replace(scores_real=True), *works[1:]]

    def _work(
        self, method: str, rate: float, name: str, overrides: Sequence[str], seeds: object = None
    ) -> Work:
        """With `seeds`, a short run."""
        words = [f"optimizer={method}", f"optimizer.lr={rate}", *overrides]
        words += [f"seed={seeds}", "steps=${eval.every}"] * (seeds is not None)
        experiment = str(PROFILES[self._profile])
        return preset(experiment, self._root, words, name, alone=self._profile == "paper")

    def _score(self, method: str, rate: float) -> float:
        """0 for a trial that diverged or failed."""
        work = self.trial(method, rate)
        return float(RunFolder(work.folder / work.name).read_summary().get("inception_score", 0))


def _next_rate(grid: list[float], best: float) -> float:
    """The untried rate that is nearest to the best."""
    untried = (rate for rate in _RATES if rate not in grid)
    return min(untried, key=lambda rate: abs(_RATES.index(rate) - _RATES.index(best)))
