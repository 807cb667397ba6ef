"""MLflow's pages for a study: its descriptions, its prepared views, and the mark `current`.

The study of a site that was run last is marked as current, and the alias of the site's registered
model points to that study's model for use: the model that answers, refitted on all rows. In this
module a run is an MLflow run, and a view is a saved table or chart of runs in MLflow's interface.
"""

import json
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from studies.home.folder import Finished, Home
from studies.home.picking import stored_provenance
from studies.legacy.homes import DESCRIPTION_OF_FORMAT_1
from studies.runs.plan import Plan
from wrf.identity import fingerprint
from wrf.paths import without_credentials
from wrf.text import plain_name
from wrf.tracking.database import uri_line
from wrf.tracking.models import ALIAS, point_alias, register_site, registered_name
from wrf.tracking.runs import LoggedRun, RunDestination, StudyRuns, live_runs, study_id_of
from wrf.tracking.ui import View, line_chart, save_view, scatter_chart, server_of

_STATUS_TAG = "of_study"
"""The tag that names a run's study, after `current:` or `earlier:`."""

# Columns of MLflow's table of runs. A view gives each column's width in pixels.
_CV_RMSE = "metrics.`cv_rmse`"
_TEST_RMSE = "metrics.`test_rmse`"
_RUN_NAME = "attributes.`Run Name`"
_DATASET = "attributes.`Dataset`"
_STATUS = f"tags.`{_STATUS_TAG}`"

_HYPERPARAMETERS = ("n_estimators", "max_depth", "gamma")
_STUDIES_VIEW = View(
    "tags.kind = 'study'",
    "tags.`last_run`",
    ascending=False,
    columns={
        _RUN_NAME: 270,
        "tags.`answering`": 100,
        "metrics.`answering_test_rmse`": 150,
        "metrics.`trials`": 65,
        "params.`seed`": 65,
        "params.`rows`": 65,
        "tags.`chosen`": 100,
        _DATASET: 190,
    },
)


@dataclass(frozen=True)
class Experiments:
    """Where a study's runs go. Trials have a separate experiment, since they are so many."""

    main: StudyRuns
    trials: StudyRuns

    @classmethod
    def open(cls, plan: Plan, uri: str) -> Self:
        tags = {"study": plan.name, "simulated": str(plan.records.simulated).lower()}
        study_id = fingerprint(plan.name, plan.identity)[:16]
        name = f"wrf-{plan.study.name}"
        destinations = (
            RunDestination(uri, each, study_id, tags) for each in (name, f"{name}-trials")
        )
        return cls(*map(StudyRuns, destinations))

    def run_ids(self) -> set[str]:
        return self.main.run_ids() | self.trials.run_ids()


def make_current(experiments: Experiments, title: str, home: Home, finished: Finished) -> Finished:
    """Mark a study as its site's current one, describe it, and register its model.

    The study's command always ends here, even if the study was already finished. The links and the
    registered model's address are added to the summary, which is written again.
    """
    runs, result = experiments.main, finished.result
    uri, paths = without_credentials(runs.uri), _mark_studies(experiments, home, finished)
    added = {
        "links": {name: server_of(uri) + path for name, path in paths.items()},
        "registered_model": _register(runs, title, finished, uri),
    }
    finished = replace(finished, result=result | added)
    description = _study_description(title, finished, uri, paths)
    runs.describe(result["run_id"], description, replaces=DESCRIPTION_OF_FORMAT_1)
    runs.describe(result["model_run_id"], _model_for_use_description(finished, uri))
    home.record(finished)
    return finished


def escape_markdown(text: str) -> str:
    """Escape a user's text, so that Markdown shows it literally.

    >>> escape_markdown("*pit_1* <b>.csv")
    '&#42;pit_1&#42; &#60;b&#62;.csv'
    """
    special_characters = r"[\\`*\[\]<>&#|~$\n\r]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)"
    return re.sub(special_characters, lambda match: f"&#{ord(match[0])};", text)


def _mark_studies(experiments: Experiments, home: Home, finished: Finished) -> dict[str, str]:
    """Mark each study as current or earlier. Returns the paths to the views of `finished`."""
    runs, paths = experiments.main, {}
    by_run_id = {each.result["run_id"]: each for each in home.finished(finished.kind)}
    by_run_id[finished.result["run_id"]] = finished
    current_names = {
        each.name for each in home.current(finished.kind) if each.site != finished.site
    }
    current_names.add(finished.name)
    for run in runs.search("tags.kind = 'study'"):
        if study := by_run_id.get(run.info.run_id):
            tags = {"site": study.site, "data": study.result["source"], "last_run": study.run_at}
            is_current = study.name in current_names
        elif run.data.tags.get("site") == finished.site:  # logged from another home folder
            tags, is_current = {}, False
        else:
            continue
        label = "current" if is_current else "earlier"
        status = f"{label}: {run.data.tags['study']}"
        if run.info.run_id == finished.result["run_id"]:
            paths = _mark_pages(experiments, run, status, is_current)
        elif run.data.tags.get(_STATUS_TAG) != status:
            _mark_pages(experiments, run, status, is_current)
        tags |= {"current": str(is_current).lower(), _STATUS_TAG: status}
        runs.relabel(run, label, tags)
    return paths


def _mark_pages(
    experiments: Experiments, study: LoggedRun, status: str, is_current: bool
) -> dict[str, str]:
    """Put the study's `status` on its models' runs and in its views. Returns the views' paths."""
    runs = experiments.main
    live_filter = live_runs(study_id_of(study))
    for run in runs.search(f"{live_filter} and tags.kind != 'study'"):
        if run.data.tags.get(_STATUS_TAG) == status:
            continue
        if run.data.tags["kind"] == "for use":
            runs.label_model(run, status, {"current": str(is_current).lower()})
        runs.client.set_tag(run.info.run_id, _STATUS_TAG, status, synchronous=True)
    return _save_views(experiments, study, status)


def _register(runs: StudyRuns, title: str, finished: Finished, uri: str) -> str:
    """Point the alias of the site's registered model at this study. Returns the alias's address."""
    site = fingerprint(finished.kind, finished.site)[:16]
    name = registered_name(runs.client, site)
    if name is None:
        stem = "simulated" if finished.simulated else PurePath(finished.result["source"]).stem
        name = "-".join(filter(None, [plain_name(finished.kind), plain_name(stem), site[:6]]))
        register_site(runs.client, site, name, _site_description(title, name, uri))
    description = _data_description(finished)
    point_alias(runs.client, name, finished.result["model_uri"], description)
    return f"models:/{name}@{ALIAS}"


def _save_views(experiments: Experiments, study: LoggedRun, status: str) -> dict[str, str]:
    """Store the views that a study has runs for. Returns the path that opens each.

    `status` names the study, and says whether it is current.
    """
    main, trials, study_id = experiments.main, experiments.trials, study_id_of(study)
    live_filter, views = live_runs(study_id), {}
    if "cv_rmse" in study.data.metrics:
        views["models"] = (main, _models_view(live_filter))
    if study.data.metrics.get("trials"):
        views["weightings"] = (main, _weightings_view(live_filter, status))
        views["trials"] = (trials, _trials_view(live_filter, status))
    paths = {
        name: save_view(runs.client, runs.experiment_id, f"{name}-{study_id}", view)
        for name, (runs, view) in views.items()
    }
    return paths | {"studies": save_view(main.client, main.experiment_id, "studies", _STUDIES_VIEW)}


def _models_view(live_filter: str) -> View:
    columns = {_RUN_NAME: 125, "tags.`mark`": 135, _CV_RMSE: 105, _TEST_RMSE: 105, _STATUS: 260}
    return View(f"tags.kind = 'model' and {live_filter}", _CV_RMSE, columns=columns)


def _weightings_view(live_filter: str, status: str) -> View:
    # This table replaces MLflow's Compare page, which scrolls values away from their names.
    columns = {_RUN_NAME: 105, _CV_RMSE: 90, _TEST_RMSE: 90, "metrics.`fitness`": 80}
    columns |= {"params.`n_estimators`": 100, "params.`max_depth`": 90, "params.`gamma`": 80}
    columns |= {"params.`swarm_size`": 95, "params.`iterations`": 90, _STATUS: 260}
    # A legend has room for six names. This sort puts optimised weights first and equal ones last.
    return View(
        f"tags.weighting LIKE '%' and {live_filter}",
        "tags.`weighting`",
        ascending=False,
        columns=columns,
        charts=[line_chart("fitness"), line_chart("weight")],
        heading=status,
    )


def _trials_view(live_filter: str, status: str) -> View:
    columns = {_RUN_NAME: 150, _CV_RMSE: 105} | {
        f"params.`{name}`": 110 for name in _HYPERPARAMETERS
    }
    charts = [scatter_chart(setting, "cv_rmse") for setting in _HYPERPARAMETERS]
    return View(live_filter, _CV_RMSE, columns=columns, charts=charts, heading=status)


def _study_description(title: str, finished: Finished, uri: str, paths: Mapping[str, str]) -> str:
    result = finished.result
    summary = result["summary"][:2]
    if result["models"]:
        summary.append(
            f"The scores under Metrics are those of the chosen model, {result['chosen']}, "
            "which has the least error in cross-validation. But `answering_test_rmse` is that of "
            f"the model that answers, {result['answering']}."
        )
    target, alias = map(escape_markdown, (result["target"], result["registered_model"]))
    links = ", ".join(f"[{name}]({path.removeprefix('/')})" for name, path in paths.items())
    return _paragraphs(
        f"**{escape_markdown(title)}**: a study of {target}. {_data_description(finished)}",
        escape_markdown(" ".join(summary)),
        f"Its report is under Artifacts. Its views: {links}. To load its model for use:",
        _how_to_load(uri, result["model_uri"]),
        f"To follow the site's current study instead, load {alias}",
    )


def _model_for_use_description(finished: Finished, uri: str) -> str:
    return _paragraphs(
        "The model that answers questions, fitted on all rows, with its bound.",
        _data_description(finished),
        _how_to_load(uri, finished.result["model_uri"]),
    )


def _site_description(title: str, name: str, uri: str) -> str:
    return _paragraphs(
        f"**{escape_markdown(title)}** at one site. Each version is a study's model for use, "
        f"and the alias `{ALIAS}` follows the study that was run last.",
        _how_to_load(uri, f"models:/{name}@{ALIAS}"),
    )


def _data_description(finished: Finished) -> str:
    return escape_markdown(" ".join(stored_provenance(finished).sentences))


def _how_to_load(tracking_uri: str, model_uri: str) -> str:
    """A block of code that loads a model for use and predicts its example.

    The code prints few columns, since pandas hides the middle of a wide table, where the bound is.
    """
    program = f"""\
        import mlflow

        {uri_line(tracking_uri)}
        model = mlflow.pyfunc.load_model({json.dumps(model_uri, ensure_ascii=False)})
        answer = model.predict(model.input_example, params={{"confidence": 0.95}})
        print(answer.filter(["prediction", "lower", "upper", "outside"]))
        print(answer["notes"][0])"""
    return f"```python\n{textwrap.dedent(program)}\n```"


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(texts)
