"""The report's sections, in the page's order. To add one, write its module and list it here."""

from twinstep.papers.claims import (
    contest,
    game,
    gans,
    stationarity,
    tuner_gains,
    tuner_paths,
    tuner_theorems,
    tuner_uses,
)

SECTIONS = (
    game.SECTION,
    stationarity.SECTION,
    gans.SECTION,
    tuner_theorems.SECTION,
    tuner_paths.SECTION,
    tuner_uses.SECTION,
    tuner_gains.SECTION,
    contest.SECTION,
)
