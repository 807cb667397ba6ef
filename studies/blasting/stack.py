"""The stacked forest for blast vibration: it starts from the site laws."""

from studies.records.model import Schema
from wrf.stacking import StackedForestRegressor


def stacked(
    schema: Schema, seed: int, n_jobs: int | None, *, scaling: float = 0.5
) -> StackedForestRegressor:
    """`scaling` is the charge's root in scaled distance: ½ for vibration, ⅓ for airblast."""
    distance, charge = schema.roles["distance"], schema.roles["charge"]
    laws = {
        "scaled-distance law": [{distance: 1.0, charge: -scaling}],
        "general law": [{distance: 1.0}, {charge: 1.0}],
    }
    return StackedForestRegressor(seed, n_jobs, trends=laws)
