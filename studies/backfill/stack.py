"""The stacked forest for backfill: strength starts as a power of age and of binder."""

from studies.records.model import Schema
from wrf.stacking import StackedForestRegressor


def stacked(schema: Schema, seed: int, n_jobs: int | None) -> StackedForestRegressor:
    """The powers are fitted, so a binder ratio may be either way up."""
    roles = [role for role in ("age", "binder", "solids") if role in schema.roles]
    terms = [{schema.roles[role]: 1.0} for role in roles]
    return StackedForestRegressor(seed, n_jobs, trends={"strength law": terms})
