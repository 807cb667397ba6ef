"""The tags of the backfill classes that are saved with a study. See `wrf.saving.tags`."""

TAGS = {
    "strength-predictor-3": "studies.backfill.predictor:BackfillPredictor",
    "backfill-programme": "studies.backfill.recipes:Programme",
    "backfill-binder": "studies.backfill.binder:Binder",
    "backfill-blend": "studies.backfill.binder:Blend",
    "strength-regressor": "studies.backfill.field:StrengthRegressor",
    "strength-model": "studies.backfill.model:StrengthModel",
    "strength-fit": "studies.backfill.fitting:Fit",
    "strength-base": "studies.backfill.model:FittedBaseline",
    "strength-change": "studies.backfill.changes:Change",
    "strength-scales": "studies.backfill.model:Scales",
    "strength-conformal": "studies.legacy.backfill:ConformalStrength",
}
"""The name under which a class is saved, which never changes → its module and name now."""

RENAMED = {
    "strength-model": {
        "stretch": "calibration",
        "jumps": "fall_count",
        "usual": "mean_drift",
        "steps": "step_count",
    },
    "strength-scales": {"centre": "means", "spread": "sds"},
}
"""Tag → each attribute's name in older saved studies → its name now."""
