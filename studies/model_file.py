"""The loader that MLflow's models name. It stays at this path for those already logged."""

from collections.abc import Mapping
from pathlib import Path

from sklearn.base import BaseEstimator

from studies import backfill, ppv
from studies.records.layout import Layout, Role
from studies.records.model import Schema
from studies.tracking.serving import ServedEstimator, ServedPredictor
from wrf.saving.archive import load_model

# Importing a study also registers the tags of its models.
_LAYOUTS = {each.STUDY.name: each.STUDY.layout for each in (ppv, backfill)}


def _load_pyfunc(
    path: str, model_config: Mapping[str, str] | None = None
) -> ServedEstimator | ServedPredictor:
    """MLflow calls this by name."""
    model = load_model(Path(path))
    if isinstance(model, BaseEstimator) or not hasattr(model, "cautions"):
        return ServedEstimator(model)
    kind = (model_config or {}).get("study", "")
    return ServedPredictor(model, _LAYOUTS.get(kind) or _plain_layout(model.schema))


def _plain_layout(schema: Schema) -> Layout:
    """For a study that is not one of ours: a column goes by its own name, or by its role's."""
    roles = tuple(Role(role, role, names=(role.replace("_", " "),)) for role in schema.roles)
    return Layout(Role("target", schema.target), roles, Role("group", "group"))
