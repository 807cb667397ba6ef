"""A researcher's own rivals, swarm, sampler and metric."""

from pathlib import Path

import mlflow
import numpy as np
import optuna
import pandas as pd
import pytest
from driving import artifact, runs_of
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import studies
from studies.general import STUDY
from studies.runs.candidates import fingerprint_additions
from studies.runs.plan import Plan, gather_records
from studies.spec.options import Options
from wrf import InputError
from wrf.data.splits import k_folds
from wrf.swarms import Swarm

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.uniform(1, 2, (50, 2)), columns=["load", "clay"])
TABLE = X.assign(settlement=(4 * X["load"] - 6) ** 3 + 9 * X["clay"])
SETTINGS = {"target": "settlement", "folds": 3, "swarm_size": 5, "iterations": 10}


def jitter(spread):
    class Jitter(Swarm):
        def move(self):
            return self.best + self.rng.normal(0, spread, self.positions.shape)

    return Jitter


class Knowing(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (4 * X["load"] - 6) ** 3 + 9 * X["clay"]


def run(home, **options):
    grid = {"n_estimators": [4], "max_depth": [2, 3], "gamma": [0.1]}
    sampler = optuna.samplers.GridSampler(grid, seed=0)
    return studies.run(STUDY, TABLE, trials=2, sampler=sampler, home=home, **SETTINGS, **options)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return run(
        tmp_path_factory.mktemp("own"),
        rivals={"line": LinearRegression(), "knowing": Knowing()},
        weightings={"jitter": jitter(0.1)},
        metrics={"my_rmse": root_mean_squared_error},
    )


def test_a_rival_is_scored_on_the_studys_folds(result):
    rows = pd.read_csv(artifact(result, result["models"]["line"]["run_id"], "predictions.csv"))
    train = TABLE[rows["split"] == "train"]
    folds = k_folds(np.arange(len(train)), 3, seed=0)
    scoring = "neg_root_mean_squared_error"
    errors = cross_val_score(
        LinearRegression(), train[list(X)], train["settlement"], cv=folds, scoring=scoring
    )
    assert result["models"]["line"]["cv"]["rmse"] == pytest.approx(-errors.mean())


def test_a_metric_is_scored_for_every_model_on_the_rows_that_ours_are(result):
    for model in result["models"].values():
        for part in ("cv", "train", "test"):
            assert model[part]["my_rmse"] == pytest.approx(model[part]["rmse"])


def test_the_sampler_proposes_the_trials(result):
    trials = optuna.load_study(study_name=result["study"], storage=result["storage"]).trials
    assert sorted(tuple(trial.params.values()) for trial in trials) == [(4, 2, 0.1), (4, 3, 0.1)]


def test_each_is_logged_and_reported_as_ours_are(result):
    runs = {run.info.run_name: run for run in runs_of(result)}
    assert set(runs["jitter"].data.metrics) == set(runs["gwo"].data.metrics) > {"cv_my_rmse"}
    assert set(runs["line"].data.metrics) == set(runs["stacked"].data.metrics)
    page = Path(result["report"]).read_text("utf-8")
    assert all(name in page for name in ("jitter", "knowing", "CV my_rmse", "GridSampler"))
    mlflow.set_tracking_uri(result["tracking_uri"])
    for name in ("line", "jitter"):
        run_id = result["models"][name]["run_id"]
        logged = pd.read_csv(artifact(result, run_id, "predictions.csv"))["predicted"]
        loaded = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
        assert loaded.predict(X) == pytest.approx(logged)


def test_a_rival_that_cannot_be_saved_may_win_but_does_not_answer(result):
    assert result["chosen"] == "knowing" != result["answering"]
    assert any("Your knowing" in sentence for sentence in result["summary"])


@pytest.mark.usefixtures("blank_model_figures")
def test_other_additions_keep_the_trials_and_a_rival_may_answer(result):
    home = Path(result["report"]).parents[3]
    cubic = make_pipeline(PolynomialFeatures(3), LinearRegression())
    with pytest.warns(UserWarning, match="keeps its earlier trials"):
        later = run(home, rivals={"cubic": cubic})
    assert (later["study"], later["answering"]) == (result["study"], "cubic")
    assert "line, knowing, jitter, my_rmse" in later["notes"][0] and "line" not in later["models"]
    answers = studies.load(STUDY, home=home).predict(X)
    assert list(answers["prediction"]) == pytest.approx(TABLE["settlement"])
    with pytest.warns(UserWarning, match="keeps its earlier trials"):
        assert run(home, rivals={"cubic": cubic})["models"] == later["models"]


def fingerprints(**options):
    chosen = Options(TABLE, **SETTINGS, **options)
    return fingerprint_additions(Plan(STUDY, chosen, gather_records(STUDY, chosen)))


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("rivals", lambda share: GradientBoostingRegressor(n_estimators=5, subsample=share)),
        ("rivals", lambda share: KNeighborsRegressor(round(10 * share), weights="distance")),
        ("rivals", lambda share: KNeighborsRegressor(weights=lambda far: (far + 1e-99) ** -share)),
        ("weightings", jitter),
        ("metrics", lambda share: lambda y, found: np.mean(abs(y - found) < share / 1000)),
        ("metrics", lambda share: lambda y, found: np.quantile(y - found, share)),
    ],
)
def test_an_edited_addition_is_told_from_the_same_one_made_again(kind, make):
    first, again, edited = (fingerprints(**{kind: {"mine": make(x)}}) for x in (0.5, 0.5, 0.6))
    assert first == again != edited


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rivals": [Ridge()]}, "dictionary"),
        ({"rivals": {"a/b": Ridge()}}, "cannot name"),
        ({"rivals": {"stacked": Ridge()}}, "is taken"),
        ({"rivals": {"rf": Ridge()}}, "is taken"),
        ({"rivals": {"cart": Ridge()}, "compare": True}, "is taken"),
        ({"weightings": {"woa_improved": jitter(1)}, "compare": True}, "is taken"),
        ({"rivals": {"mine": len}}, "must be a scikit-learn regressor"),
        ({"rivals": {"mine": Ridge}}, r"Write Ridge\(\)"),
        ({"rivals": {"mine": Ridge(alpha=-1)}}, "rival mine failed.*alpha"),
        ({"weightings": {"gwo": jitter(1)}}, "is taken"),
        ({"weightings": {"mine": len}}, "subclass"),
        ({"metrics": {"mae": root_mean_squared_error}}, "is taken"),
        ({"metrics": {"RMSE": root_mean_squared_error}}, "is taken"),
        ({"metrics": {"mine": np.subtract}}, "metric mine failed"),
        ({"sampler": optuna.samplers.TPESampler}, "Unknown sampler"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        studies.run(STUDY, TABLE, home=tmp_path, **SETTINGS, **options)
    assert not list(tmp_path.iterdir())
