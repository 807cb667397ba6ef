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


def _field() -> Field[BackfillPredictor]:
    from studies.backfill.field import BackfillField

    return BackfillField()


def _simulate(seed: int) -> pd.DataFrame:
    from studies.backfill.field import simulate

    return simulate(seed)


def _is_large_programme(records: Records) -> bool:
    from studies.backfill.field import is_large_programme

    return is_large_programme(records)


register(tags.TAGS, tags.RENAMED)
STUDY = Study(
    "backfill",
    "Backfill strength",
    LAYOUT,
    10,  # cross-validation folds
    _field,
    _simulate,
    COMMANDS,
    "python -m studies.backfill",
    field_model="strength_model",
    model_names=(("strength_model", "strength law, batches and time"),),
    field_model_must_win=_is_large_programme,
)
