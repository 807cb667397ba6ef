"""The tags of the blasting classes that are saved with a study. See `wrf.saving.tags`."""

TAGS = {
    "blast-site": "studies.blasting.bound:Site",
    "blast-boundedmodel": "studies.blasting.bound:BoundedModel",
    "blast-drift": "studies.blasting.drift:Drift",
    "blast-sitelaw": "studies.blasting.estimators:SiteLaw",
    "blast-law": "studies.blasting.laws:Law",
    "blast-sitelaws": "studies.blasting.laws:SiteLaws",
    "blast-locations": "studies.blasting.locations:Locations",
    "blast-blastpredictor": "studies.blasting.predictor:BlastPredictor",
    "blast-logs": "studies.blasting.readings:Logs",
}

MIGRATIONS = {
    "studies.ppv.bound.Site": "blast-site",
    "studies.ppv.bound.BoundedModel": "blast-boundedmodel",
    "studies.ppv.drift.Drift": "blast-drift",
    "studies.ppv.estimators.SiteLaw": "blast-sitelaw",
    "studies.ppv.laws.Law": "blast-law",
    "studies.ppv.laws.SiteLaws": "blast-sitelaws",
    "studies.ppv.locations.Locations": "blast-locations",
    "studies.ppv.predictor.BlastPredictor": "blast-blastpredictor",
    "studies.ppv.readings.Logs": "blast-logs",
}
