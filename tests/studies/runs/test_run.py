import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import CLEAN, MODELS, QUICK, answer, artifact, assert_whole, call, runs_of
from mlflow import MlflowClient
from sklearn import metrics

import studies
from studies.ppv import STUDY
from studies.runs.plan import Plan, gather_records
from studies.spec.options import Options
from wrf import SearchSpace


def predictions(result, model):
    return pd.read_csv(artifact(result, result["models"][model]["run_id"], "predictions.csv"))


def assert_metrics_follow_from_predictions(result):
    for name, model in result["models"].items():
        for split, rows in predictions(result, name).groupby("split"):
            y, guess = rows["measured"], rows["predicted"]
            assert model[split] == pytest.approx(
                {
                    "r2": metrics.r2_score(y, guess),
                    "rmse": metrics.root_mean_squared_error(y, guess),
                    "mae": metrics.mean_absolute_error(y, guess),
                    "vaf": 100 * metrics.explained_variance_score(y, guess),
                    "a20": (y / guess).between(0.8, 1.2).mean(),
                    "r": y.corr(guess),
                }
            )


def test_prints_the_contract_and_logs_every_run(finished):
    _, result = finished
    assert (result["rows"], result["folds"], result["trials"]) == (60, 4, 6)
    assert (result["target"], result["group"]) == ("PPV (mm/s)", "Blast No")
    assert list(result["models"]) == MODELS
    assert result["chosen"] == min(MODELS, key=lambda name: result["models"][name]["cv"]["rmse"])
    assert_whole(result, 6)
    assert_metrics_follow_from_predictions(result)
    assert predictions(result, "gwo").groupby("group")["split"].nunique().max() == 1


@pytest.mark.parametrize(
    ("kind", "words", "rows"),
    [
        ("ppv", ["tunnel.csv", "--target", "tremor", "--group", "blast"], 362),
        ("backfill", ["backfill.csv", "--target", "UCS"], 493),
    ],
)
@pytest.mark.usefixtures("blank_model_figures")
@pytest.mark.slow
def test_runs_on_real_tables(shared, tmp_path, kind, words, rows):
    data = shared / "data" / words[0]
    result = answer("--data", data, *words[1:], *QUICK, "--home", tmp_path, kind=kind)
    assert result["rows"] == rows
    assert_metrics_follow_from_predictions(result)


def test_weightings_share_their_metric_names_and_artifact_paths(finished):
    _, result = finished
    client = MlflowClient(result["tracking_uri"])
    ids = [result["models"][name]["run_id"] for name in MODELS[:7]]
    assert len({frozenset(client.get_run(run).data.metrics) for run in ids}) == 1
    assert len({tuple(file.path for file in client.list_artifacts(run)) for run in ids}) == 1
    gaps = [point.value for point in client.get_metric_history(ids[3], "gap_to_exact")]
    assert len(gaps) > 10 and gaps == sorted(gaps, reverse=True) and gaps[-1] >= -1e-12


LOAD = """
import json, sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
table = pandas.read_csv(sys.argv[2])
*scored, for_use = (mlflow.pyfunc.load_model(f"runs:/{run}/model") for run in sys.argv[3:])
assert (for_use.predict(table).eval("upper > prediction")).all()
print(json.dumps([model.predict(table).tolist() for model in scored]))
"""


def test_logged_models_load_in_a_fresh_process(finished, tmp_path):
    _, result = finished
    ids = [*(result["models"][name]["run_id"] for name in MODELS), result["model_run_id"]]
    command = [sys.executable, "-c", LOAD, result["tracking_uri"], CLEAN, *ids]
    loaded = json.loads(subprocess.check_output(command, cwd=tmp_path))
    for name, predicted in zip(MODELS, loaded, strict=True):
        assert predicted == pytest.approx(list(predictions(result, name)["predicted"]))


@pytest.mark.usefixtures("blank_figures")
def test_extending_keeps_one_study_and_repeating_adds_nothing(home):
    command = ("--data", CLEAN, "--trials", 14, "--max-trees", 12, "--home", home)
    extended = answer(*command)
    assert_whole(extended, 14)
    runs = {run.info.run_id: run for run in runs_of(extended)}
    superseded = [run.info.run_name for run in runs.values() if "superseded" in run.data.tags]
    assert sorted(superseded) == sorted(f"superseded: {n}" for n in [*MODELS, "model for use"])
    chosen = [run for run in runs.values() if run.data.tags.get("chosen") == "true"]
    assert [run.info.run_id for run in chosen] == [extended["models"][extended["chosen"]]["run_id"]]
    trials = [run for run in runs.values() if run.data.tags["kind"] == "trial"]
    (best,) = (run for run in trials if run.data.tags["best"] == "true")
    assert best.data.metrics["cv_rmse"] == min(run.data.metrics["cv_rmse"] for run in trials)
    assert answer(*command) == extended
    assert {run.info.run_id for run in runs_of(extended)} == set(runs)


@pytest.mark.usefixtures("blank_figures")
def test_held_out_targets_influence_nothing_that_is_scored(finished, tmp_path):
    _, before = finished
    table = pd.read_csv(CLEAN)
    held = (predictions(before, "exact")["split"] == "test").to_numpy()
    table.loc[held, "PPV (mm/s)"] *= np.random.default_rng(0).uniform(0.3, 3, held.sum())
    after = studies.run(STUDY, table, trials=6, space=SearchSpace(12), home=tmp_path, jobs=1)
    assert (after["best_params"], after["chosen"]) == (before["best_params"], before["chosen"])
    for name in MODELS:
        assert after["models"][name]["cv"] == before["models"][name]["cv"]
        assert after["models"][name]["test"] != before["models"][name]["test"]
        assert predictions(after, name)["predicted"].equals(predictions(before, name)["predicted"])


@pytest.mark.usefixtures("blank_figures")
def test_an_edited_file_never_continues_the_old_study(finished, home, tmp_path):
    edited = tmp_path / CLEAN.name
    edited.write_text(CLEAN.read_text().replace("2.36", "2.37", 1))
    refused = call("--data", edited, *QUICK, "--home", home, "--study", finished[1]["study"])
    assert refused.exit_code == 2 and "differs in: data" in refused.stderr
    later = answer("--data", edited, *QUICK, "--home", home)["study"]
    charge = ("charge", "--distance", 300, "--limit", 5, "--home", home)
    assert answer(*charge)["study"] == later != finished[1]["study"]

    # Restored, the file finds its study finished, and that one answers again.
    edited.write_text(CLEAN.read_text())
    assert answer(*charge)["refitted"] is True
    answer("--data", edited, *QUICK, "--home", home)
    assert (answer(*charge)["study"], answer(*charge)["stale"]) == (finished[1]["study"], False)


@pytest.mark.usefixtures("blank_model_figures")
def test_a_simulated_site_says_so_and_is_never_picked_over_a_real_one(finished, home):
    shown = call(*QUICK, "--home", home)
    assert "simulated" in shown.stderr and "The model that answers" in shown.stdout
    simulated = answer(*QUICK, "--home", home)
    assert {run.data.tags["simulated"] for run in runs_of(simulated)} == {"true"}
    assert "records are simulated" in Path(simulated["report"]).read_text("utf-8")
    listed = [row["study"] for row in answer("list", "--home", home)["studies"]]
    assert listed == [simulated["study"], finished[1]["study"]]
    assert finished[1]["study"] in call("report", "--home", home).stderr


LINES = CLEAN.read_text().splitlines()


@pytest.mark.parametrize(
    ("lines", "words", "message"),
    [
        (None, [], "site.csv"),
        (LINES, ["--target", "tremor"], "tremor"),
        (LINES, ["--inputs", "depth"], "depth"),
        (
            [LINES[0] + ",rock"] + [row + ",shale" for row in LINES[1:]],
            ["--target", "rock"],
            "rock",
        ),
        (LINES[:6], ["--folds", "5"], "Too few rows"),
        (LINES, ["--folds", "30"], "Too few independent rows"),
        (LINES, ["--trials", "0"], "--trials"),
        (LINES, ["--jobs", "0"], "--jobs"),
        (LINES, ["--min-gamma", "20"], "gamma"),
        (LINES, ["--storage", "optuna.db"], "sqlite:///"),
        (LINES, ["--tracking-uri", "./mlruns"], "--tracking-uri"),
        (LINES, ["inspect"], "after the command"),
    ],
)
def test_a_mistake_exits_2_and_creates_nothing(tmp_path, monkeypatch, lines, words, message):
    monkeypatch.chdir(tmp_path)
    if lines:
        (tmp_path / "site.csv").write_text("\n".join(lines))
    result = call("--data", "site.csv", *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["site.csv"] * bool(lines)


def test_help_imports_nothing_heavy():
    script = "import sys, studies.ppv.__main__, studies.backfill.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "optuna", "mlflow", "sklearn"} & set(loaded)


def test_a_few_blasts_skip_the_forests_and_still_answer(tmp_path):
    command = ("--data", CLEAN.parent / "site" / "three_blasts.csv", "--home", tmp_path)
    result = answer(*command)
    assert (result["rows"], result["trials"], result["models"]) == (12, 0, {})
    assert "too few to tune forests" in result["summary"][0]
    assert answer(*command) == result
    assert "The site law" in Path(result["report"]).read_text("utf-8")
    assert answer("charge", "--distance", 200, "--limit", 5, "--home", tmp_path)["max_charge"] > 10


def test_censored_rows_reach_the_site_model_but_never_from_a_held_out_blast():
    options = Options(CLEAN.parent / "site" / "clipped.csv")
    plan = Plan(STUDY, options, gather_records(STUDY, options))
    seen = plan.train.with_censored()
    assert not plan.train.censoring.any() and seen.censoring.any()
    assert set(seen.groups) == set(plan.records.groups) - set(plan.test.groups)
    assert len(seen) == np.isin(plan.records.groups, seen.groups).sum()
