"""What the pages of a study, its model for use and its site say."""

from collections.abc import Mapping

from studies.store.answering import as_fitted
from studies.store.summary import Finished
from wrf.tracking.descriptions import as_typed, how_to_load
from wrf.tracking.registry import ALIAS

_PARAMETERS = '{"confidence": 0.95}'


def of_study(title: str, finished: Finished, uri: str, paths: Mapping[str, str]) -> str:
    result = finished.result
    summary = result["summary"][:2]
    if result["models"]:
        summary.append(
            f"The scores under Metrics are those of the chosen model, {result['chosen']}, "
            "which has the least error in cross-validation. But `answering_test_rmse` is that of "
            f"the model that answers, {result['answering']}."
        )
    links = ", ".join(f"[{name}]({path.removeprefix('/')})" for name, path in paths.items())
    return _paragraphs(
        f"**{as_typed(title)}**: a study of {as_typed(result['target'])}. {of_data(finished)}",
        as_typed(" ".join(summary)),
        f"Its report is under Artifacts. Its views: {links}. To load its model for use:",
        how_to_load(uri, result["model_uri"], _PARAMETERS),
        f"To follow the site's current study instead, load {as_typed(result['registered_model'])}",
    )


def of_model_for_use(finished: Finished, uri: str) -> str:
    return _paragraphs(
        "The model that answers questions, fitted on all rows, with its bound.",
        of_data(finished),
        how_to_load(uri, finished.result["model_uri"], _PARAMETERS),
    )


def of_site(title: str, name: str, uri: str) -> str:
    return _paragraphs(
        f"**{as_typed(title)}** at one site. Each version is a study's model for use, and the "
        f"alias `{ALIAS}` follows the study that was run last.",
        how_to_load(uri, f"models:/{name}@{ALIAS}", _PARAMETERS),
    )


def of_data(finished: Finished) -> str:
    return as_typed(" ".join(as_fitted(finished).sentences))


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(texts)
