"""The loader of the models logged to MLflow. They name this module, so it must not move."""

from collections.abc import Mapping
from pathlib import Path

from sklearn.base import BaseEstimator

from studies import airblast, backfill, general, ppv
from studies.answers.rows import layout_from_schema
from studies.runs.serving import ServedEstimator, ServedPredictor
from wrf.saving.archive import load_model

# A layout says which columns a study takes. Importing a study also registers its models' tags,
# which are the names under which their classes are stored.
_LAYOUTS = {each.STUDY.name: each.STUDY.layout for each in (ppv, airblast, backfill, general)}


def _load_pyfunc(
    path: str, model_config: Mapping[str, str] | None = None
) -> ServedEstimator | ServedPredictor:
    """Load a model's file, and wrap it to answer requests. MLflow calls this function by name."""
    model = load_model(Path(path))
    # A predictor is the model that answers a study's questions. Only predictors have `cautions`.
    if isinstance(model, BaseEstimator) or not hasattr(model, "cautions"):
        return ServedEstimator(model)
    kind = (model_config or {}).get("study", "")
    return ServedPredictor(model, _LAYOUTS.get(kind) or layout_from_schema(model.schema))
