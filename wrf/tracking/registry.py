"""The registered model of a site, whose alias follows the site's current study."""

import json

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from wrf.tracking.experiments import all_pages

ALIAS = "current"
_SITE, _VERSIONS = "wrf.site", "mlflow.modelVersions"


def registered_name(client: MlflowClient, site: str) -> str | None:
    """The name of the site's registered model, which the user may have changed."""
    found = client.search_registered_models(f"tags.`{_SITE}` = '{site}'", max_results=1)
    return found[0].name if found else None


def register_site(client: MlflowClient, site: str, name: str, description: str) -> None:
    """Make the site's registered model, unless another study has just done so."""
    try:
        client.create_registered_model(name, {_SITE: site}, description)
    except MlflowException:
        if registered_name(client, site) is None:
            raise


def make_current(client: MlflowClient, name: str, model_uri: str, description: str) -> None:
    """Point the alias at the version of a logged model, which is added if it is not there."""
    model = client.get_logged_model(model_uri.removeprefix("models:/"))
    versions = all_pages(client.search_model_versions, f"run_id = '{model.source_run_id}'")
    version = next((each for each in versions if each.name == name), None)
    if version is None:
        # Given `models:/ID`, a database would look the model up in the process's default store.
        version = client.create_model_version(
            name,
            model.artifact_location,
            model.source_run_id,
            tags={"study": model.tags["study"]},
            description=description,
            model_id=model.model_id,
        )
        _note_version(client, model.model_id, name, version.version)
    client.set_registered_model_alias(name, ALIAS, version.version)


def _note_version(client: MlflowClient, model_id: str, name: str, version: str) -> None:
    """A server does this itself. Without it, the model's page says that it is not registered."""
    if _VERSIONS not in client.get_logged_model(model_id).tags:
        versions = json.dumps([{"name": name, "version": version}])
        client.set_logged_model_tags(model_id, {_VERSIONS: versions})
