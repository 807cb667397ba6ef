"""The tags of the blasting classes that are saved with a study. See `wrf.saving.tags`."""

TAGS = {
    "blast-predictor": "studies.blasting.predictor:BlastPredictor",
    "blast-prior": "studies.blasting.priors:Prior",
    "blast-logs": "studies.blasting.readings:Logs",
    "blast-site": "studies.blasting.site:Site",
    "blast-law": "studies.blasting.laws:Law",
    "blast-laws": "studies.blasting.laws:SiteLaws",
    "blast-line": "studies.blasting.quoting:QuotedLine",
    "site-law": "studies.blasting.estimators:SiteLaw",
    "site-model-regressor": "studies.blasting.estimators:SiteModelRegressor",
    "site-model": "studies.blasting.site_model.model:SiteModel",
    "site-model-design": "studies.blasting.site_model.design:Design",
    "site-model-kinds": "studies.blasting.site_model.kinds:Kinds",
    "site-model-lift": "studies.blasting.site_model.lift:Lift",
    "site-model-places": "studies.blasting.site_model.places:Places",
    "site-model-shots": "studies.blasting.site_model.shots:Shots",
}

_NUMBERS_ONLY = "builtins:dict"

MIGRATIONS = {
    "studies.ppv.predictor.BlastPredictor": "studies.blasting.format1:predictor",
    "studies.ppv.estimators.SiteLaw": "studies.blasting.format1:site_law",
    "studies.ppv.laws.Law": "blast-law",
    "studies.ppv.laws.SiteLaws": "blast-laws",
    "studies.ppv.readings.Logs": "blast-logs",
    "studies.ppv.bound.BoundedModel": _NUMBERS_ONLY,
    "studies.ppv.bound.Site": _NUMBERS_ONLY,
    "studies.ppv.drift.Drift": _NUMBERS_ONLY,
    "studies.ppv.locations.Locations": _NUMBERS_ONLY,
}
