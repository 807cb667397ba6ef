"""The views that a study's links open."""

from studies.tracking.experiments import Experiments
from wrf.tracking.runs import LoggedRun, StudyRuns, study_id_of
from wrf.tracking.views import View, line_chart, save_view, scatter_chart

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
