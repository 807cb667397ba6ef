import html
import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from driving import (
    CLEAN,
    MODEL_RUNS,
    MODELS,
    QUICK,
    REPORT,
    answer,
    artifact,
    blank_figures_in,
    call,
    runs_of,
)
from mlflow import MlflowClient

from studies.backfill import STUDY
from studies.report.evidence import by_file_name, load_sections
from studies.runs import comparison
from studies.runs.candidates import Procedure
from studies.runs.papers import verdict_sentence
from studies.runs.plan import Plan, gather_records
from studies.spec.options import Options
from wrf import InputError, SearchSpace
from wrf.verdict import verdicts

ONCE = ("--repeats", 1, "--sampler-seeds", 1)


def assert_the_manual_lists_what_is_exported(home):
    sections = load_sections(next(home.glob("mlruns/studies/*/exhibits.zip")))
    captions = [caption for each in sections for caption in [*each.tables, *each.figures]]
    manual = (Path(__file__).parents[3] / "docs" / "methods.md").read_text("utf-8")
    papers = manual.partition("## The papers' tables and figures")[2]
    listed = set(re.findall(r"`(?:tables|figures)/(\w+)`", papers))
    assert len(listed) > 30 and listed <= {name for c in captions for name in by_file_name([c])}


@pytest.mark.usefixtures("blank_model_figures")
@pytest.mark.slow
def test_compare_adds_a_run_for_each_model_and_resumes(finished, home, monkeypatch):
    command = ("compare", "--data", CLEAN, *QUICK, *ONCE, "--home", home)
    result = answer(*command)
    assert {*MODELS, "cart", "chaid", "ann", "svm", "nlmr", "woa_200"} < set(result["models"])
    assert {"gep", "bayesian_network", "firefly"} < set(result["models"])
    assert {"gwo", "woa", "tsa", "gep", "bayesian_network"} < set(result["verdicts"])
    assert result["models"]["woa_improved"]["train"] != result["models"]["woa"]["train"]
    assert {"gwo_improved", "woa_improved", "tsa_improved"} < set(result["verdicts"])
    assert result["models"]["mixed"]["cv"]["rmse"] < result["models"]["exact"]["cv"]["rmse"]
    assert "mixed" in result["verdicts"]
    reserved = comparison.reserved_names(Plan(STUDY, Options(), gather_records(STUDY, Options())))
    assert {*result["models"], *result["verdicts"]} <= {*MODELS, *reserved}
    client = MlflowClient(result["tracking_uri"])
    for name in ("rf_screened", "firefly"):
        files = [each.path for each in client.list_artifacts(result["models"][name]["run_id"])]
        assert "predictions.csv" in files and not {"weights.csv", "weights.png"} & set(files)
    assert result["models"]["rf"] == finished[1]["models"]["rf"]
    gep = pd.read_csv(artifact(result, result["models"]["gep"]["run_id"], "predictions.csv"))
    printed = pd.read_csv(CLEAN).eval(result["formula"])
    assert printed.tolist() == pytest.approx(gep["predicted"].tolist(), rel=1e-3, abs=1e-3)
    assert_the_manual_lists_what_is_exported(home)
    assert result["models"]["gwo"] == finished[1]["models"]["gwo"]
    logged = [run.info.run_id for run in runs_of(result) if run.data.tags["kind"] == "model"]
    assert sorted(logged) == sorted(model["run_id"] for model in result["models"].values())
    assert list(answer("--data", CLEAN, *QUICK, "--home", home)["models"]) == MODELS

    # With its report gone, even a plain run rebuilds all of it, from what was finished.
    Path(result["report"]).unlink()
    monkeypatch.setattr(comparison, "outer_fold_errors", lambda *_: pytest.fail("repeated"))
    with blank_figures_in(MODEL_RUNS, REPORT):
        assert list(answer("--data", CLEAN, *QUICK, "--home", home)["models"]) == MODELS
    assert "Study C" in Path(result["report"]).read_text("utf-8")
    assert answer(*command) == result


def test_a_comparison_of_an_earlier_edition_is_worked_out_again(finished, home, monkeypatch):
    path = next(home.glob("mlruns/studies/*/summary.json"))
    summary = json.loads(path.read_text())
    summary["compared"] = {"repeats": 1, "sampler_seeds": 1, "verdicts": {}}
    path.write_text(json.dumps(summary))

    def stop(*_):
        raise InputError("comparing afresh")

    monkeypatch.setattr(comparison, "compare", stop)
    assert "afresh" in call("compare", "--data", CLEAN, *QUICK, *ONCE, "--home", home).stderr


@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.slow
def test_the_verdict_finds_a_planted_gain_and_none_in_noise(planted):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 2, (80, 4)), columns=["sand", "silt", "clay", "lime"])
    table["UCS"] = 5 + rng.normal(0, 0.1, 80) + planted * 3 * table.sum(axis=1)
    options = Options(table, folds=4, repeats=2, space=SearchSpace(12))
    plan = Plan(STUDY, options, gather_records(STUDY, options))
    errors = pd.DataFrame(
        comparison.outer_fold_errors(Procedure.of(plan), *map(plan.records.take, split), n_trials=5)
        for split in comparison.outer_splits(plan)
    )
    verdict = verdicts(errors, "rf", 4)["verdict"]
    assert (verdict["chosen"] == "better") if planted else ("better" not in set(verdict))


def test_users_text_stays_text(tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", "$x_{"]
    table = pd.read_csv(CLEAN)
    rng = np.random.default_rng(0)
    table[names[0]] = rng.choice(["=2+2", "<b>shale</b>"], len(table))
    table[names[1:]] = rng.uniform(1, 2, (len(table), 2))
    table.to_csv(tmp_path / "site.csv", index=False)
    result = answer("--data", tmp_path / "site.csv", *QUICK, "--home", tmp_path)
    assert set(names) < set(result["inputs"])
    page = Path(result["report"]).read_text("utf-8")
    assert "<script" not in page and "<b>" not in page
    assert all(html.escape(name) in page for name in names)
    cells = set()
    for path in Path(artifact(result, result["run_id"], "tables")).iterdir():
        cells |= set(pd.read_csv(path, header=None, dtype=str).fillna("").to_numpy().ravel())
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


def test_the_sentence_is_about_the_model_that_answers():
    errors = pd.DataFrame({"rf": [2, 2.1, 2, 2.1], "chosen": 1, "stacked": 1, "own": 3, "mean": 4})
    found = SimpleNamespace(outer_errors=errors, verdicts=verdicts(errors, "rf", 4))
    of_chosen, of_own = verdict_sentence(found, None), verdict_sentence(found, "own")
    assert "in 4 of 4 folds" in of_chosen and "is: better" in of_chosen
    assert "own had less error than a plain forest in 0 of 4" in of_own and "is: worse" in of_own
    assert of_own.endswith("on its own: stacked.")
