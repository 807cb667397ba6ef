"""All that serves only the stored formats of earlier releases.

Format 1 is that of release 0.1.0, and format 2 that of 0.2.0. `homes` reads their summaries. The
other modules convert their stored objects, and are imported only when a file holds one.
"""

_PLAIN_DICT = "builtins:dict"

RETIRED_NAMES = {
    # Format 1 named the classes themselves.
    "studies.records.model.Schema": "schema",
    "studies.records.model.Derived": "derived",
    "studies.ppv.predictor.BlastPredictor": "studies.legacy.blasting:predictor",
    "studies.ppv.estimators.SiteLaw": "studies.legacy.blasting:site_law",
    "studies.ppv.laws.Law": "blast-law",
    "studies.ppv.laws.SiteLaws": "blast-laws",
    "studies.ppv.readings.Logs": "blast-logs",
    "studies.ppv.bound.BoundedModel": _PLAIN_DICT,
    "studies.ppv.bound.Site": _PLAIN_DICT,
    "studies.ppv.drift.Drift": _PLAIN_DICT,
    "studies.ppv.locations.Locations": _PLAIN_DICT,
    "studies.backfill.predictor.BackfillPredictor": "studies.legacy.backfill:predictor",
    "studies.backfill.programme.Programme": "backfill-programme",
    "studies.backfill.binder.Binder": "backfill-binder",
    # Format 2 stored other attributes under these tags.
    "records": "studies.legacy.records:records",
    "provenance": "studies.legacy.records:provenance",
    "strength-predictor": "studies.legacy.backfill:predictor_of_format_2",
    "backfill-predictor": "studies.legacy.backfill:predictor",
}
"""A name in an older file → today's tag, or the `module:function` that converts its state."""
