"""Making a logged study its site's current one in MLflow, as it is in the home."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from studies.home.folder import Finished, Home
from studies.home.picking import as_fitted
from studies.runs.plan import Plan
from wrf.identity import fingerprint
from wrf.paths import without_credentials
from wrf.text import plain_name
from wrf.tracking import registry
from wrf.tracking.descriptions import as_typed, how_to_load
from wrf.tracking.registry import ALIAS
from wrf.tracking.runs import LoggedRun, Place, StudyRuns, relabel, study_id_of
from wrf.tracking.ui import View, line_chart, save_view, scatter_chart, server_of

# JOINED descriptions: What the pages of a study, its model for use and its site say.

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


# JOINED experiments: Where a study's runs go.


@dataclass(frozen=True)
class Experiments:
    """Trials have an experiment of their own: a page holds 100 runs, and they would fill it."""

    main: StudyRuns
    trials: StudyRuns

    @classmethod
    def open(cls, plan: Plan, uri: str) -> Self:
        tags = {"study": plan.name, "simulated": str(plan.records.simulated).lower()}
        study_id = fingerprint(plan.name, plan.identity)[:16]
        name = f"wrf-{plan.study.name}"
        places = (Place(uri, each, study_id, tags) for each in (name, f"{name}-trials"))
        return cls(*map(StudyRuns, places))

    def run_ids(self) -> set[str]:
        return self.main.run_ids() | self.trials.run_ids()


# JOINED views: The views that a study's links open.

ANSWERING_ERROR, STANDING = "answering_test_rmse", "of_study"
"""A study's metric, and the tag that names a run's study after `current:` or `earlier:`."""

_CV_RMSE, _TEST_RMSE = "metrics.`cv_rmse`", "metrics.`test_rmse`"
_NAME, _DATA, _OF_STUDY = "attributes.`Run Name`", "attributes.`Dataset`", f"tags.`{STANDING}`"
_SETTINGS = ("n_estimators", "max_depth", "gamma")


def save_views(experiments: Experiments, study: LoggedRun, standing: str) -> dict[str, str]:
    """Store the views that a study has runs for. Returns the path that opens each.

    `standing` names the study, and says whether it is current.
    """
    main, trials, study_id = experiments.main, experiments.trials, study_id_of(study)
    live, views = StudyRuns.live_of(study_id), {}
    if "cv_rmse" in study.data.metrics:
        views["models"] = (main, _models(live))
    if study.data.metrics.get("trials"):
        views["weightings"] = (main, _weightings(live, standing))
        views["trials"] = (trials, _trials(live, standing))
    paths = {
        name: save_view(runs.client, runs.experiment_id, f"{name}-{study_id}", view)
        for name, (runs, view) in views.items()
    }
    return paths | {"studies": save_view(main.client, main.experiment_id, "studies", _STUDIES)}


def _models(live: str) -> View:
    columns = {_NAME: 125, "tags.`mark`": 135, _CV_RMSE: 105, _TEST_RMSE: 105, _OF_STUDY: 260}
    return View(f"tags.kind = 'model' and {live}", _CV_RMSE, columns=columns)


def _weightings(live: str, standing: str) -> View:
    # The table stands in for MLflow's Compare, which scrolls its values away from their names.
    columns = {_NAME: 105, _CV_RMSE: 90, _TEST_RMSE: 90, "metrics.`fitness`": 80}
    columns |= {"params.`n_estimators`": 100, "params.`max_depth`": 90, "params.`gamma`": 80}
    columns |= {"params.`swarm_size`": 95, "params.`iterations`": 90, _OF_STUDY: 260}
    # A legend has room for six names. In this order the searches come first, and uniform last.
    return View(
        f"tags.weighting LIKE '%' and {live}",
        "tags.`weighting`",
        ascending=False,
        columns=columns,
        charts=[
            line_chart("fitness"),
            line_chart("weight"),
        ],
        heading=standing,
    )


def _trials(live: str, standing: str) -> View:
    columns = {_NAME: 150, _CV_RMSE: 105} | {f"params.`{name}`": 110 for name in _SETTINGS}
    charts = [scatter_chart(setting, "cv_rmse") for setting in _SETTINGS]
    return View(live, _CV_RMSE, columns=columns, charts=charts, heading=standing)


_STUDIES = View(
    "tags.kind = 'study'",
    "tags.`last_run`",
    ascending=False,
    columns={
        _NAME: 270,
        "tags.`answering`": 100,
        f"metrics.`{ANSWERING_ERROR}`": 150,
        "metrics.`trials`": 65,
        "params.`seed`": 65,
        "params.`rows`": 65,
        "tags.`chosen`": 100,
        _DATA: 190,
    },
)


# JOINED current: Making a logged study its site's current one in MLflow, as it is in the home.


def make_current(experiments: Experiments, title: str, home: Home, finished: Finished) -> Finished:
    """Mark, describe and register a study that has just been run.

    Every run ends here, even one that found its study already finished. The summary is recorded
    with the links and the registered model.
    """
    runs, result = experiments.main, finished.result
    uri, paths = without_credentials(runs.uri), _mark_studies(experiments, home, finished)
    added = {
        "links": {name: server_of(uri) + path for name, path in paths.items()},
        "registered_model": _register(runs, title, finished, uri),
    }
    finished = replace(finished, result=result | added)
    runs.describe(result["run_id"], of_study(title, finished, uri, paths))
    runs.describe(result["model_run_id"], of_model_for_use(finished, uri))
    home.record(finished)
    return finished


def _mark_studies(experiments: Experiments, home: Home, finished: Finished) -> dict[str, str]:
    """Say on each study's pages whether it is current. Returns the paths to this one's views."""
    runs, paths = experiments.main, {}
    known = {each.result["run_id"]: each for each in home.finished(finished.kind)}
    known[finished.result["run_id"]] = finished
    current = {each.name for each in home.current(finished.kind) if each.site != finished.site}
    current.add(finished.name)
    for run in runs.search("tags.kind = 'study'"):
        if study := known.get(run.info.run_id):
            tags = {"site": study.site, "data": study.result["source"], "last_run": study.run_at}
            is_current = study.name in current
            _log_answering_error(runs, run, study)
        elif run.data.tags.get("site") == finished.site:  # another home logged it
            tags, is_current = {}, False
        else:
            continue
        label = "current" if is_current else "earlier"
        standing = f"{label}: {run.data.tags['study']}"
        if run.info.run_id == finished.result["run_id"]:
            paths = _mark_pages(experiments, run, standing, is_current)
        elif run.data.tags.get(STANDING) != standing:
            _mark_pages(experiments, run, standing, is_current)
        tags |= {"current": str(is_current).lower(), STANDING: standing}
        relabel(runs.client, run, label, tags)
    return paths


def _log_answering_error(runs: StudyRuns, run: LoggedRun, study: Finished) -> None:
    scores = study.result["models"].get(study.result.get("answering"))
    if scores and run.data.metrics.get(ANSWERING_ERROR) != scores["test"]["rmse"]:
        runs.client.log_metric(
            run.info.run_id, ANSWERING_ERROR, scores["test"]["rmse"], synchronous=True
        )


def _mark_pages(
    experiments: Experiments, study: LoggedRun, standing: str, is_current: bool
) -> dict[str, str]:
    runs = experiments.main
    live = runs.live_of(study_id_of(study))
    for run in runs.search(f"{live} and tags.kind != 'study'"):
        if run.data.tags.get(STANDING) == standing:
            continue
        if run.data.tags["kind"] == "for use":
            runs.label_model(run, standing, {"current": str(is_current).lower()})
        runs.client.set_tag(run.info.run_id, STANDING, standing, synchronous=True)
    return save_views(experiments, study, standing)


def _register(runs: StudyRuns, title: str, finished: Finished, uri: str) -> str:
    site = fingerprint(finished.kind, finished.site)[:16]
    name = registry.registered_name(runs.client, site)
    if name is None:
        stem = "simulated" if finished.simulated else PurePath(finished.result["source"]).stem
        name = "-".join(filter(None, [plain_name(finished.kind), plain_name(stem), site[:6]]))
        registry.register_site(runs.client, site, name, of_site(title, name, uri))
    about = of_data(finished)
    registry.make_current(runs.client, name, finished.result["model_uri"], about)
    return f"models:/{name}@{registry.ALIAS}"
