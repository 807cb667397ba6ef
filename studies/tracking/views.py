"""The views that a study's links open."""

from studies.store.summary import Finished
from studies.tracking.experiments import Experiments
from wrf.tracking.views import View, line_chart, save_view, scatter_chart

_CV_RMSE, _TEST_RMSE = "metrics.`cv_rmse`", "metrics.`test_rmse`"
_NAME, _DATA = "attributes.`Run Name`", "attributes.`Dataset`"


def save_views(experiments: Experiments, finished: Finished) -> dict[str, str]:
    """Store the views that the study has runs for. Returns the path that opens each."""
    main, trials = experiments.main, experiments.trials
    views = {}
    if finished.result["models"]:
        views["models"] = (main, _models(main.live))
    if finished.result["trials"]:
        views["weightings"] = (main, _weightings(main.live))
        views["trials"] = (trials, _trials(trials.live, list(finished.result["best_params"])))
    paths = {
        name: save_view(runs.client, runs.experiment_id, f"{name}-{runs.study_id}", view)
        for name, (runs, view) in views.items()
    }
    return paths | {"studies": save_view(main.client, main.experiment_id, "studies", _STUDIES)}


def _models(live: str) -> View:
    columns = {_NAME: 130, "tags.`mark`": 135, _CV_RMSE: 100, _TEST_RMSE: 100, _DATA: 135}
    return View(f"tags.kind = 'model' and {live}", _CV_RMSE, columns=columns)


def _weightings(live: str) -> View:
    # A legend has room for six names. In this order the searches come first, and uniform last.
    return View(
        f"tags.weighting LIKE '%' and {live}",
        "tags.`weighting`",
        ascending=False,
        charts=[line_chart("fitness"), line_chart("weight")],
        heading="Fitness, and sorted weights (grey: uniform)",
    )


def _trials(live: str, settings: list[str]) -> View:
    charts = [scatter_chart(setting, "cv_rmse") for setting in settings]
    heading = "Settings against error (orange: the best)"
    return View(live, _CV_RMSE, charts=charts, heading=heading)


_STUDIES = View(
    "tags.kind = 'study'",
    "tags.`last_run`",
    ascending=False,
    columns={_NAME: 240, _DATA: 190, "params.`rows`": 70, _TEST_RMSE: 90},
)
