"""The tags of the blasting classes that are saved with a study. See `wrf.saving.tags`."""

TAGS = {
    "blast-predictor": "studies.blasting.predictor:BlastPredictor",
    "blast-prior": "studies.blasting.model.priors:Prior",
    "blast-logs": "studies.blasting.model.scale:LogScale",
    "blast-site": "studies.blasting.site:Site",
    "blast-law": "studies.blasting.model.laws:Law",
    "blast-laws": "studies.blasting.model.laws:SiteLaws",
    "blast-line": "studies.blasting.law_equations:QuotedLine",
    "site-law": "studies.blasting.field:SiteLawRegressor",
    "site-model-regressor": "studies.blasting.field:SiteModelRegressor",
    "site-model": "studies.blasting.model.site_model:SiteModel",
    "site-model-design": "studies.blasting.model.inputs:Design",
    "site-model-kinds": "studies.blasting.model.inputs:Kinds",
    "site-model-lift": "studies.blasting.model.site_model:Retransformation",
    "site-model-places": "studies.blasting.model.inputs:Places",
    "site-model-shots": "studies.blasting.model.inputs:Shots",
}

RENAMED = {
    "blast-predictor": {"logs": "scale"},
    "blast-site": {"logs": "scale", "positive": "positive_inputs", "levels": "categories"},
    "blast-prior": {"level_doubt": "level_sd", "b_doubt": "b_sd", "charge_doubt": "charge_sd"},
    "site-model": {
        "logs": "scale",
        "stretch": "calibration",
        "stretch_in_detail": "detailed_calibration",
        "suspects": "worst_candidates",
        "lift": "retransformation",
        "changes": "change_count",
        "local_rise_chances": "local_jump_chances",
    },
    "site-model-design": {
        "centre": "mean",
        "spread": "sd",
        "levels": "categories",
        "logged": "is_logged",
        "usual_charge": "charge_line",
        "charge_scatter": "charge_sd",
        "by_reading": "varies_within_blast",
    },
    "site-model-lift": {"lifts": "corrections"},
    "site-model-shots": {"level_doubt": "level_sd", "charge_in_beyond": "charge_weight"},
    "site-model-places": {"logs": "scale"},
}
"""For each tag, an attribute's name in older files → its name now."""
