"""Cemented tailings backfill: its strength, a lower bound, and the leanest mix."""

from __future__ import annotations

from typing import TYPE_CHECKING

from studies.backfill import tags
from studies.backfill.commands import COMMANDS
from studies.backfill.reading.layout import LAYOUT
from studies.spec.study import Study
from wrf.saving.tags import register

if TYPE_CHECKING:
    import pandas as pd

    from studies.backfill.predictor import BackfillPredictor
    from studies.records.records import Records
    from studies.spec.study import Field


# These functions import on first use, so that the command line starts quickly.
def _field() -> Field[BackfillPredictor]:
    from studies.backfill.field import BackfillField

    return BackfillField()


def _simulate(seed: int) -> pd.DataFrame:
    from studies.backfill.field import simulate

    return simulate(seed)


def _is_large_programme(records: Records) -> bool:
    from studies.backfill.field import is_large_programme

    return is_large_programme(records)


register(tags.TAGS, tags.RENAMED)  # so that backfill's classes can be saved and loaded
STUDY = Study(
    name="backfill",
    title="Backfill strength",
    layout=LAYOUT,
    folds=10,
    field=_field,
    simulate=_simulate,
    commands=COMMANDS,
    program="python -m studies.backfill",
    field_model="strength_model",
    model_names=(("strength_model", "strength law, batches and time"),),
    # On a large test programme, the strength model answers only if it clearly beats the others.
    field_model_must_win=_is_large_programme,
)
