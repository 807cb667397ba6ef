"""MLflow's pages for a study: its descriptions, its prepared views, and the mark `current`.

The study of a site that was run last is marked as current, and the alias of the site's registered
model points to that study's model for use: the model that answers, refitted on all rows. In this
module a run is an MLflow run, and a view is a saved table or chart of runs in MLflow's interface.
A `StudySummary` describes a study, as it is stored in the home (the user's folder of studies).
"""

import json
import re
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from studies.home.folder import Home, StudySummary
from studies.home.picking import stored_provenance
from studies.legacy.homes import DESCRIPTION_OF_FORMAT_1
from studies.runs.plan import Plan
from wrf.identity import fingerprint
from wrf.paths import without_credentials
from wrf.text import slug
from wrf.tracking.database import uri_line
from wrf.tracking.models import register_site, registered_name, set_alias
from wrf.tracking.runs import STUDY_ID, LoggedRun, RunDestination, StudyRuns, live_runs
from wrf.tracking.ui import View, line_chart, save_view, scatter_chart, server_of

ABOUT_MODEL_FOR_USE = "The model that answers questions. Its source run says how to load it."
"""The description of the logged model, and of its run until `make_current` replaces that one."""

_HYPERPARAMETERS = ("n_estimators", "max_depth", "gamma")

# Columns of MLflow's table of runs. A view gives each column's width in pixels.
_CV_RMSE = "metrics.`cv_rmse`"
_TEST_RMSE = "metrics.`test_rmse`"
_RUN_NAME = "attributes.`Run Name`"
_STUDY_STATUS = "tags.`of_study`"  # "current: NAME" or "earlier: NAME", with the study's name
_STUDIES_VIEW_WIDTHS = {
    _RUN_NAME: 270,
    "tags.`answering`": 100,
    "metrics.`answering_test_rmse`": 150,
    "metrics.`trials`": 65,
    "params.`seed`": 65,
    "params.`rows`": 65,
    "tags.`chosen`": 100,
    "attributes.`Dataset`": 190,
}


@dataclass(frozen=True)
class Experiments:
    """Where a study's runs go. Trials have a separate experiment, since they are so many."""

    main: StudyRuns
    trials: StudyRuns

    @classmethod
    def open(cls, plan: Plan, uri: str) -> Self:
        tags = {"study": plan.name, "simulated": str(plan.records.simulated).lower()}
        study_id = fingerprint(plan.name, plan.identity)[:16]
        main = RunDestination(uri, f"wrf-{plan.study.name}", study_id, tags)
        trials = replace(main, experiment=f"{main.experiment}-trials")
        return cls(StudyRuns(main), StudyRuns(trials))


def make_current(
    experiments: Experiments, title: str, home: Home, summary: StudySummary
) -> StudySummary:
    """Mark a study as its site's current one, describe it, and register its model.

    This is called whenever the study is run, even if it was already finished. `title` names
    the kind of study. Returns the summary, with its views' links and its model's address.
    """
    runs, result = experiments.main, summary.result
    uri, title = without_credentials(runs.destination.uri), escape_markdown(title)
    # A site's studies are found in two ways: runs from an early release have no `site` tag, and
    # runs from other machines have no summary in this home.
    site_summaries = [
        each for each in home.studies_of_kind(summary.kind) if each.site == summary.site
    ]
    site_run_ids = {each.result["run_id"] for each in site_summaries}
    for run in runs.search("tags.kind = 'study'"):
        is_of_site = run.info.run_id in site_run_ids or run.data.tags.get("site") == summary.site
        is_marked_earlier = run.data.tags.get("of_study", "").startswith("earlier")
        if is_of_site and not is_marked_earlier and run.info.run_id != result["run_id"]:
            _mark_study(experiments, run, is_current=False)
    study_run = runs.client.get_run(result["run_id"])
    tags = {"site": summary.site, "data": result["source"], "last_run": summary.run_at}
    runs.set_tags(study_run, tags)
    view_paths = _mark_study(experiments, study_run, is_current=True)

    about_data = escape_markdown(" ".join(stored_provenance(summary).sentences))
    how_to_load = _how_to_load(uri, result["model_uri"])
    model_name = _find_or_register_model(runs, title, summary, uri)
    set_alias(runs.client, model_name, "current", result["model_uri"], about_data)
    address = f"models:/{model_name}@current"
    view_links = [f"[{view}]({path.removeprefix('/')})" for view, path in view_paths.items()]
    about_study = [
        f"**{title}**: a study of {escape_markdown(result['target'])}. {about_data}",
        escape_markdown(_about_scores(summary)),
        f"Its report is under Artifacts. Its views: {', '.join(view_links)}. "
        "To load its model for use:",
        how_to_load,
        f"To follow the site's current study instead, load {escape_markdown(address)}",
    ]
    runs.describe(result["run_id"], "\n\n".join(about_study), replaces=DESCRIPTION_OF_FORMAT_1)
    about_model = "The model that answers questions, fitted on all rows, with its bound."
    about_model += f"\n\n{about_data}\n\n{how_to_load}"
    runs.describe(result["model_run_id"], about_model, replaces=ABOUT_MODEL_FOR_USE)

    links = {view: server_of(uri) + path for view, path in view_paths.items()}
    return replace(summary, result=result | {"links": links, "registered_model": address})


def escape_markdown(text: str) -> str:
    """Escape a user's text, so that Markdown shows it literally.

    >>> escape_markdown("*pit_1* <b>.csv")
    '&#42;pit_1&#42; &#60;b&#62;.csv'
    """
    # Markup's characters, an underscore at the edge of a word, and a colon that may start a link.
    special_characters = r"[\\`*\[\]<>&#|~$\n\r]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)"
    return re.sub(special_characters, lambda match: f"&#{ord(match[0])};", text)


def _mark_study(experiments: Experiments, study_run: LoggedRun, is_current: bool) -> dict[str, str]:
    """Mark a study's runs and views as current or earlier. Returns the path of each view."""
    runs, name_prefix = experiments.main, "current" if is_current else "earlier"
    status = f"{name_prefix}: {study_run.data.tags['study']}"
    current_tag = {"current": str(is_current).lower()}
    for run in runs.search(f"{live_runs(study_run.data.tags[STUDY_ID])} and tags.kind != 'study'"):
        if run.data.tags["kind"] == "for use":
            runs.label_model(run, status, current_tag)
        runs.set_tags(run, {"of_study": status})
    paths = _save_views(experiments, study_run, status)
    runs.relabel(study_run, name_prefix, {**current_tag, "of_study": status})
    return paths


def _save_views(experiments: Experiments, study_run: LoggedRun, heading: str) -> dict[str, str]:
    """Store the views that a study has runs for. Returns the path that opens each."""
    main, study_id = experiments.main, study_run.data.tags[STUDY_ID]
    live_filter = live_runs(study_id)  # selects the study's runs that are not superseded
    paths = {}
    if "cv_rmse" in study_run.data.metrics:  # the records were enough to tune and score models
        paths["models"] = save_view(main, f"models-{study_id}", _models_view(live_filter))
        weightings = _weightings_view(live_filter, heading)
        paths["weightings"] = save_view(main, f"weightings-{study_id}", weightings)
        trials = _trials_view(live_filter, heading)
        paths["trials"] = save_view(experiments.trials, f"trials-{study_id}", trials)
    studies = View("tags.kind = 'study'", "tags.`last_run`", _STUDIES_VIEW_WIDTHS, ascending=False)
    return paths | {"studies": save_view(main, "studies", studies)}


def _models_view(live_filter: str) -> View:
    widths = {
        _RUN_NAME: 125,
        "tags.`mark`": 135,
        _CV_RMSE: 105,
        _TEST_RMSE: 105,
        _STUDY_STATUS: 260,
    }
    return View(f"tags.kind = 'model' and {live_filter}", _CV_RMSE, widths)


def _weightings_view(live_filter: str, heading: str) -> View:
    # This table replaces MLflow's Compare page, which scrolls values away from their names.
    widths = {_RUN_NAME: 105, _CV_RMSE: 90, _TEST_RMSE: 90, "metrics.`fitness`": 80}
    widths |= {"params.`n_estimators`": 100, "params.`max_depth`": 90, "params.`gamma`": 80}
    widths |= {"params.`swarm_size`": 95, "params.`iterations`": 90, _STUDY_STATUS: 260}
    charts = [line_chart("fitness"), line_chart("weight")]
    # A legend has room for only six names, so put the optimised weights first: in descending order
    # the `weighting` tag is "search", "rule", "equal".
    condition, sort_column = f"tags.weighting LIKE '%' and {live_filter}", "tags.`weighting`"
    return View(condition, sort_column, widths, ascending=False, charts=charts, heading=heading)


def _trials_view(live_filter: str, heading: str) -> View:
    widths = {_RUN_NAME: 150, _CV_RMSE: 105}
    widths |= {f"params.`{name}`": 110 for name in _HYPERPARAMETERS}
    charts = [scatter_chart(name, "cv_rmse") for name in _HYPERPARAMETERS]
    return View(live_filter, _CV_RMSE, widths, charts=charts, heading=heading)


def _find_or_register_model(runs: StudyRuns, title: str, summary: StudySummary, uri: str) -> str:
    """The name of the site's registered model in MLflow, which is made now if there is none."""
    site_digest = fingerprint(summary.kind, summary.site)[:16]
    if name := registered_name(runs.client, site_digest):
        return name
    stem = "simulated" if summary.simulated else PurePath(summary.result["source"]).stem
    name = "-".join(filter(None, [slug(summary.kind), slug(stem), site_digest[:6]]))
    description = (
        f"**{title}** at one site. Each version is a study's model for use, and the alias "
        "`current` follows the study that was run last.\n\n"
    )
    description += _how_to_load(uri, f"models:/{name}@current")
    register_site(runs.client, site_digest, name, description)
    return name


def _about_scores(summary: StudySummary) -> str:
    result = summary.result
    sentences = result["summary"][:2]  # on the model that answers, and how often its bound held
    if result["models"]:
        sentences.append(
            f"The scores under Metrics are those of the chosen model, {result['chosen']}, "
            "which has the least error in cross-validation. But `answering_test_rmse` is that of "
            f"the model that answers, {result['answering']}."
        )
    return " ".join(sentences)


def _how_to_load(tracking_uri: str, model_uri: str) -> str:
    """A Markdown block of code that loads a model for use and predicts its example rows.

    The code prints few columns, since pandas hides the middle of a wide table, where the bound is.
    """
    return f"""```python
import mlflow

{uri_line(tracking_uri)}
model = mlflow.pyfunc.load_model({json.dumps(model_uri, ensure_ascii=False)})
answer = model.predict(model.input_example, params={{"confidence": 0.95}})
print(answer.filter(["prediction", "lower", "upper", "outside"]))
print(answer["notes"][0])
```"""
