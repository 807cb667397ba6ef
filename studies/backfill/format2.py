"""Backfill models of format 2, which held sentences where there are now findings."""

from studies.backfill.predictor import BackfillPredictor
from studies.findings import caution
from wrf.saving.objects import State


def predictor(state: State) -> BackfillPredictor:
    slips = list(map(caution, state.pop("slips")))
    return BackfillPredictor(**state, slips=slips)
