"""The stacked forest for backfill: strength starts as a power of age and of binder."""

from studies.records.model import Schema
from wrf.stacking import StackedForestRegressor


def stacked(schema: Schema, seed: int, n_jobs: int | None) -> StackedForestRegressor:
    """The powers are fitted, so a binder ratio may be either way up."""
    columns = [schema.roles[role] for role in ("age", "binder", "solids") if role in schema.roles]
    terms = [{column: 1.0} for column in columns if column not in schema.text_inputs]
    return StackedForestRegressor(seed, n_jobs, trends={"strength law": terms})
