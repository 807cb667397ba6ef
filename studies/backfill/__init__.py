"""Cemented tailings backfill: its strength, a lower bound, and the leanest mix."""

from __future__ import annotations

from typing import TYPE_CHECKING

from studies.backfill import tags
from studies.backfill.commands import COMMANDS
from studies.backfill.layout import LAYOUT
from studies.backfill.report_command import REPORT
from studies.spec.study import Study
from wrf.saving.tags import register

if TYPE_CHECKING:
    import pandas as pd

    from studies.spec.field import Field


def _field() -> Field:
    from studies.backfill.field import BackfillField

    return BackfillField()


def _simulate(seed: int) -> pd.DataFrame:
    from studies.backfill.simulation import simulate

    return simulate(seed)


register(tags.TAGS, tags.MIGRATIONS)
STUDY = Study(
    "backfill",
    "Backfill strength",
    LAYOUT,
    10,
    _field,
    _simulate,
    (*COMMANDS, REPORT),
    "python -m studies.backfill",
)
