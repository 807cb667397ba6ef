"""Making a logged study its site's current one in MLflow, as it is in the home."""

from dataclasses import replace
from pathlib import PurePath

from studies.store.home import Home
from studies.store.summary import Finished
from studies.tracking import descriptions
from studies.tracking.experiments import Experiments
from studies.tracking.views import ANSWERING_ERROR, STANDING, save_views
from wrf.databases.urls import without_credentials
from wrf.identity import fingerprint
from wrf.names import plain_name
from wrf.tracking import registry
from wrf.tracking.runs import LoggedRun, StudyRuns, relabel, study_id_of
from wrf.tracking.views import server_of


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
    runs.describe(result["run_id"], descriptions.of_study(title, finished, uri, paths))
    runs.describe(result["model_run_id"], descriptions.of_model_for_use(finished, uri))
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
        registry.register_site(runs.client, site, name, descriptions.of_site(title, name, uri))
    about = descriptions.of_data(finished)
    registry.make_current(runs.client, name, finished.result["model_uri"], about)
    return f"models:/{name}@{registry.ALIAS}"
