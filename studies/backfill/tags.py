"""The tags of the backfill classes that are saved with a study. See `wrf.saving.tags`."""

TAGS = {
    "backfill-predictor": "studies.backfill.predictor:BackfillPredictor",
    "backfill-programme": "studies.backfill.programme:Programme",
    "backfill-binder": "studies.backfill.binder:Binder",
}

MIGRATIONS = {
    "studies.backfill.predictor.BackfillPredictor": "backfill-predictor",
    "studies.backfill.programme.Programme": "backfill-programme",
    "studies.backfill.binder.Binder": "backfill-binder",
}
