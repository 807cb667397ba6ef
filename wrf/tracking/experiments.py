"""Finding or making an experiment, and reading every page of a search in it."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from wrf.identity import FORMAT, fingerprint
from wrf.text import plain_name
from wrf.tracking.database import FORMAT_TAG

Found = TypeVar("Found")


def open_experiment(client: MlflowClient, base: str, artifacts: Path | None) -> str:
    """The id of the experiment named `base`, whose files go under `artifacts` if it is new."""
    # A deleted experiment keeps its name, and stays deleted: we take the next one.
    name, numbers = base, itertools.count(2)
    while True:
        found = client.get_experiment_by_name(name)
        if found is None:
            tags = {FORMAT_TAG: str(FORMAT), "mlflow.experimentKind": "custom_model_development"}
            location = None if artifacts is None else (artifacts / _folder_name(name)).as_uri()
            try:
                return client.create_experiment(name, location, tags)
            except MlflowException:
                found = client.get_experiment_by_name(name)  # another study was quicker
                if found is None:
                    raise
        if found.lifecycle_stage == "active":
            return found.experiment_id
        name = f"{base}-{next(numbers)}"


def _folder_name(name: str) -> str:
    if re.fullmatch(r"[a-z0-9_-]{1,100}", name):
        return name
    return f"{plain_name(name)}-{fingerprint(name)[:8]}"


def all_pages(
    search: Callable[..., list[Found]], *arguments: object, **options: object
) -> list[Found]:
    """All that a search finds. A page is an offset, so change nothing until the last is read."""
    found: list[Found] = []
    token = None
    while True:
        page = search(*arguments, **options, page_token=token)
        found += page
        if not (token := page.token):  # type: ignore[attr-defined]
            return found
