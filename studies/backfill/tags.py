"""The tags of the backfill classes that are saved with a study. See `wrf.saving.tags`."""

TAGS = {
    "strength-predictor-3": "studies.backfill.predictor:BackfillPredictor",
    "backfill-programme": "studies.backfill.programme:Programme",
    "backfill-binder": "studies.backfill.binder:Binder",
    "backfill-blend": "studies.backfill.blends:Blend",
    "strength-regressor": "studies.backfill.estimator:StrengthRegressor",
    "strength-model": "studies.backfill.strength_model.model:StrengthModel",
    "strength-fit": "studies.backfill.strength_model.fitting:Fit",
    "strength-base": "studies.backfill.strength_model.base:Base",
    "strength-change": "studies.backfill.strength_model.change:Change",
    "strength-scales": "studies.backfill.strength_model.scales:Scales",
    "strength-conformal": "studies.backfill.format1:ConformalStrength",
}

MIGRATIONS = {
    "strength-predictor": "studies.backfill.format2:predictor",
    "backfill-predictor": "studies.backfill.format1:predictor",
    "studies.backfill.predictor.BackfillPredictor": "studies.backfill.format1:predictor",
    "studies.backfill.programme.Programme": "backfill-programme",
    "studies.backfill.binder.Binder": "backfill-binder",
}
