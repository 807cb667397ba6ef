"""The tags of the backfill classes that are saved with a study. See `wrf.saving.tags`."""

TAGS = {
    "strength-predictor-3": "studies.backfill.predictor:BackfillPredictor",
    "backfill-programme": "studies.backfill.programme:Programme",
    "backfill-binder": "studies.backfill.binder:Binder",
    "backfill-blend": "studies.backfill.binder:Blend",
    "strength-regressor": "studies.backfill.field:StrengthRegressor",
    "strength-model": "studies.backfill.model.strength:StrengthModel",
    "strength-fit": "studies.backfill.model.fitting:Fit",
    "strength-base": "studies.backfill.model.strength:Base",
    "strength-change": "studies.backfill.model.strength:Change",
    "strength-scales": "studies.backfill.model.terms:Scales",
    "strength-conformal": "studies.legacy.backfill:ConformalStrength",
}

RENAMED: dict[str, dict[str, str]] = {}
