"""The code that is needed only to read what earlier releases stored.

Release 0.1.0 wrote format 1, and 0.2.0 wrote format 2. `homes` reads the folders of studies that
they left. The other modules convert stored objects, and are imported only when a file holds one.
A *tag* is the name under which a class is stored, and a *state* is an object's stored attributes.
"""

_AS_DICT = "builtins:dict"
"""The converter for a class that no longer exists: its attributes are loaded as a dictionary."""

RETIRED_NAMES = {
    # Format 1 stored each class under its import path, and not under a tag.
    "studies.records.model.Schema": "schema",
    "studies.records.model.Derived": "derived",
    "studies.ppv.predictor.BlastPredictor": "studies.legacy.blasting:predictor",
    "studies.ppv.estimators.SiteLaw": "studies.legacy.blasting:site_law",
    "studies.ppv.laws.Law": "blast-law",
    "studies.ppv.laws.SiteLaws": "blast-laws",
    "studies.ppv.readings.Logs": "blast-logs",
    "studies.ppv.bound.BoundedModel": _AS_DICT,
    "studies.ppv.bound.Site": _AS_DICT,
    "studies.ppv.drift.Drift": _AS_DICT,
    "studies.ppv.locations.Locations": _AS_DICT,
    "studies.backfill.predictor.BackfillPredictor": "studies.legacy.backfill:predictor",
    "studies.backfill.programme.Programme": "backfill-programme",
    "studies.backfill.binder.Binder": "backfill-binder",
    # Format 2 used these tags for classes whose attributes have since changed.
    "records": "studies.legacy.records:records",
    "provenance": "studies.legacy.records:provenance",
    "strength-predictor": "studies.legacy.backfill:predictor_of_format_2",
    "backfill-predictor": "studies.legacy.backfill:predictor",
}
"""A name in an older file → today's tag, or the `module:function` that converts its state."""
