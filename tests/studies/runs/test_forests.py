"""The forests of a run: the untuned one, the mixed one, and the studies behind them."""

import mlflow
import optuna
import pandas as pd
import pytest
from driving import CLEAN, MODELS, QUICK, answer, artifact, runs_of

from wrf import WeightedForestRegressor
from wrf.choices import WEIGHTINGS
from wrf.weights import SWARMS

SITE = pd.read_csv(CLEAN)


def predictions_of(result, name):
    return pd.read_csv(artifact(result, result["models"][name]["run_id"], "predictions.csv"))


def refitted(result, forest):
    X, y = SITE[result["inputs"]], SITE[result["target"]]
    seen = predictions_of(result, "rf")["split"] == "train"
    return forest.fit(X[seen], y[seen], groups=SITE["Blast No"][seen]).predict(X)


def test_a_run_scores_and_logs_the_untuned_forest(finished):
    result = finished[1]
    expected = refitted(result, WeightedForestRegressor(weighting="uniform", random_state=0))
    assert list(predictions_of(result, "rf")["predicted"]) == pytest.approx(expected)
    (run,) = (run for run in runs_of(result) if run.info.run_name == "rf")
    assert run.data.metrics["cv_rmse"] == result["models"]["rf"]["cv"]["rmse"]


def test_the_stored_studies_show_each_fold_and_each_swarms_search(finished):
    result = finished[1]
    studies = {
        name: optuna.load_study(study_name=name, storage=result["storage"])
        for name in optuna.get_all_study_names(result["storage"])
    }
    for trial in studies[result["study"]].trials:
        assert len(trial.user_attrs["fold_rmse"]) == result["folds"]
    for swarm in SWARMS:
        (study,) = (each for name, each in studies.items() if f"/{swarm} weights/" in name)
        assert len(study.trials) >= 10


@pytest.mark.usefixtures("blank_figures")
def test_a_mixed_study_weights_logs_and_serves_the_mixed_forest(finished, home):
    result = answer("--data", CLEAN, *QUICK, "--forest", "mixed", "--home", home)
    assert result["study"] != finished[1]["study"] and list(result["models"]) == MODELS
    runs = {run.info.run_name: run for run in runs_of(result)}
    assert {runs[name].data.params["forest"] for name in WEIGHTINGS} == {"mixed"}

    forest = WeightedForestRegressor(**result["best_params"], forest="mixed", random_state=0)
    expected = refitted(result, forest)
    assert list(predictions_of(result, "exact")["predicted"]) == pytest.approx(expected)
    mlflow.set_tracking_uri(result["tracking_uri"])
    served = mlflow.pyfunc.load_model(f"runs:/{result['models']['exact']['run_id']}/model")
    assert list(served.predict(SITE[result["inputs"]])) == pytest.approx(expected)
