"""tests/data/format* were written from simulated records by releases. Never rewrite them."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import optuna
import pandas as pd
import pytest
from driving import answer, artifact, call

import studies
from studies import backfill, ppv
from studies.cli.commands import links_of_latest
from studies.home.folder import Home
from studies.home.sites import site_of
from studies.records.reading import read_records
from wrf import InputError
from wrf.saving.archive import load_model
from wrf.sqlite import sqlite_url
from wrf.tracking.database import prepare

DATA = Path(__file__).parents[2] / "data"
STUDIES = {"ppv": ppv.STUDY, "backfill": backfill.STUDY}
SHEETS = {"ppv": "simulated_site.csv", "backfill": "simulated_lab.csv"}

pytestmark = pytest.mark.filterwarnings("ignore:Study:")


def unpacked(archive, folder):
    with tarfile.open(DATA / archive) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=["format1", "format2"])
def pinned(request, tmp_path, monkeypatch):
    """What the release answered, in a copy of its home, which is the working folder."""
    monkeypatch.chdir(unpacked(f"{request.param}/home.tar.xz", tmp_path))
    return json.loads(Path("expected.json").read_text())


def assert_as_good(answers, expected):
    inside = ~expected["outside"].to_numpy()
    assert (answers["outside"] == expected["outside"]).mean() > 0.95
    assert np.allclose(answers["prediction"][inside], expected["prediction"][inside], rtol=1e-6)
    if "upper" in expected:
        assert (answers["upper"] >= expected["upper"] * (1 - 1e-8)).all()
    else:
        assert (answers["lower"] <= expected["lower"] * (1 + 1e-8)).all()


@pytest.mark.parametrize("kind", STUDIES)
def test_a_home_opens_whole(pinned, kind):
    expected, rows = pinned[kind], pd.read_csv(SHEETS[kind]).head(8)
    as_it_was = studies.load(STUDIES[kind], name=expected["study"])
    assert_as_good(as_it_was.predict(rows), pd.DataFrame(expected["answers"]))
    today = studies.load(STUDIES[kind]).predict(rows)
    assert today.attrs["refitted"] and not today.attrs["older_method"]
    assert np.allclose(today["prediction"], expected["answers"]["prediction"], rtol=0.3)
    assert "<h1>" in Path(call("report", kind=kind).stdout.strip()).read_text("utf-8")
    for run_id, predicted in expected["logged"].items():
        (folder,) = Path().glob(f"mlruns/*/{run_id}/artifacts/model")
        assert mlflow.pyfunc.load_model(str(folder)).predict(rows) == pytest.approx(predicted)


def test_mlflow_opens_on_the_study_and_not_on_its_front_page(pinned):
    for kind in STUDIES:
        first_link, *_ = links_of_latest(Home(Path()), kind, 5600).values()
        assert first_link.startswith("http://127.0.0.1:5600/#/experiments/")


@pytest.mark.parametrize("kind", STUDIES)
def test_each_address_in_a_homes_summary_loads_once_its_paths_are_repaired(pinned, kind):
    expected, rows = pinned[kind], pd.read_csv(SHEETS[kind]).head(8)
    result, uri = Home(".").find(expected["study"]).result, sqlite_url(Home(".").mlflow_db)
    prepare(uri)
    named = [result[key] for key in ("model_uri", "registered_model") if key in result]
    mlflow.set_tracking_uri(uri)
    try:
        for address in (f"runs:/{expected['model_run_id']}/model", *named):
            answers = mlflow.pyfunc.load_model(address).predict(rows)
            assert_as_good(answers, pd.DataFrame(expected["answers"]))
        for run_id, predicted in expected["logged"].items():
            scored = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
            assert scored.predict(rows) == pytest.approx(predicted)
    finally:
        mlflow.set_tracking_uri(None)


def test_a_laboratorys_model_offers_the_mixes_that_it_did(pinned):
    then = pinned["backfill"]
    asked = ("mix", "--strength", 1, "--age", 28, "--study", then["study"])
    for now, mix in zip(answer(*asked, kind="backfill")["mixes"], then["mixes"], strict=True):
        assert {key: now[key] for key in mix} == pytest.approx(mix)


@pytest.mark.parametrize("kind", STUDIES)
@pytest.mark.parametrize("pinned", ["format2"], indirect=True)
def test_its_stored_records_are_refitted_when_the_sheet_is_gone(pinned, kind):
    rows = pd.read_csv(SHEETS[kind]).head(8)
    Path(SHEETS[kind]).unlink()
    found = studies.load(STUDIES[kind]).predict(rows).attrs
    assert found["refitted"] and found["stale"] is None and "not found" in str(found["findings"])


@pytest.mark.usefixtures("blank_figures")
def test_a_model_of_an_older_method_says_so_until_its_own_command_refits_it(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked("format1/home.tar.xz", tmp_path))
    expected, storage = (
        json.loads(Path("expected.json").read_text())["ppv"],
        "sqlite:///mlruns/optuna.db",
    )
    trials = optuna.load_study(study_name=expected["study"], storage=storage).trials
    charge = ("charge", "--distance", 300, "--limit", 8, "--study", expected["study"])
    before = answer(*charge)
    assert before["older_method"] and before["max_charge"] > 0
    (command,) = (note for note in before["notes"] if "To refit it, run:" in note)
    result = answer(*command.partition("python -m studies.ppv")[2].split())
    assert (result["study"], result["best_params"]) == (expected["study"], expected["best_params"])
    assert optuna.load_study(study_name=result["study"], storage=storage).trials == trials
    assert result["swarm_rules"] == "improved"
    # A swarm's path hangs on the rounding of every score, so only its end is the same.
    for name, tolerance in {"uniform": 1e-6, "exact": 1e-6, "woa": 1e-3}.items():
        file = artifact(result, result["models"][name]["run_id"], "predictions.csv")
        predicted = list(pd.read_csv(file)["predicted"][:8])
        assert pytest.approx(predicted, rel=tolerance) in list(expected["logged"].values())
    after = answer(*charge)
    assert not after["older_method"] and after["factors"]["location"] > 1.2
    mlflow.set_tracking_uri(result["tracking_uri"])
    old = mlflow.pyfunc.load_model(f"runs:/{expected['model_run_id']}/model")
    rows = pd.read_csv(SHEETS["ppv"]).head(8)
    assert_as_good(old.predict(rows), pd.DataFrame(expected["answers"]))


def test_a_sheet_that_has_grown_since_format_1_is_still_its_site(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked("format1/home.tar.xz", tmp_path))
    records = read_records(pd.read_csv(SHEETS["ppv"]).iloc[6:], ppv.STUDY.layout)
    (old,) = Home(".").studies_of_kind("ppv")
    assert site_of(Home("."), "ppv", records, "new") == old.site
    assert site_of(Home("."), "ppv", replace(records, y=records.y + 0.01), "new") == "new"


@pytest.mark.parametrize("name", ["stacked", "forest", "drifted_law", "few_blasts"])
def test_a_blast_model_of_format_1_predicts_the_same_and_is_no_less_cautious(tmp_path, name):
    predictor = load_model(unpacked("format1/models.tar.xz", tmp_path) / f"{name}.skops")
    rows = pd.read_csv(tmp_path / f"{name}.csv")
    for confidence in (0.8, 0.95, 0.97):
        expected = rows.assign(upper=rows[f"upper {confidence}"])
        assert_as_good(predictor.predict(rows, confidence), expected)
    then = json.loads((tmp_path / "charges.json").read_text())[name]
    shares = predictor.charge_table([60, 150, 300, 600, 1500], 8)["max_charge"] / then["charges"]
    assert shares.between(0.5, 1 + 1e-9).all()
    assert predictor.safe_distance(80, 8).safe_distance >= then["safe_distance"]


@pytest.mark.parametrize("kind", STUDIES)
def test_a_study_of_format_1_without_its_databases_still_answers(kind):
    expected = json.loads((DATA / "format1" / "expected.json").read_text())[kind]
    answers = studies.load(STUDIES[kind], DATA / "format1").predict(pd.DataFrame(expected["rows"]))
    assert_as_good(answers, pd.DataFrame(expected["answers"]))


def test_a_blast_model_of_format_1_keeps_its_cautions(tmp_path):
    predictor = load_model(unpacked("format1/models.tar.xz", tmp_path) / "few_blasts.skops")
    rows = pd.read_csv(tmp_path / "few_blasts.csv")
    notes = " ".join(predictor.cautions(rows))
    assert "8 blasts are too few to check" in notes and "published" not in notes
    with pytest.raises(InputError, match=r"at most 0\.975"):
        predictor.predict(rows, 0.99)
    assert predictor.predict(rows, limit=1e6)["chance_of_exceeding"].min() == pytest.approx(0.025)
    site = replace(predictor.site, laws=replace(predictor.site.laws, blasts=4))
    with pytest.raises(InputError, match="needs 5 blasts"):
        replace(predictor, site=site).predict(rows)
    drifted = load_model(tmp_path / "drifted_law.skops")
    assert "of the latest" in " ".join(drifted.cautions(pd.read_csv(tmp_path / "drifted_law.csv")))


@pytest.mark.parametrize("kind", STUDIES)
@pytest.mark.parametrize("pinned", ["format1"], indirect=True)
def test_a_study_of_format_1_notices_a_changed_file_and_a_lost_one(pinned, kind):
    def listed():
        return answer("list", kind=kind)["studies"][0]

    sheet = Path(SHEETS[kind])
    assert listed()["stale"] is False and not listed()["damaged"]
    sheet.write_text(sheet.read_text() + sheet.read_text().splitlines()[-1] + "1\n")
    assert listed()["stale"] is True
    sheet.unlink()
    assert listed()["stale"] is None
    assert "folder of its file is unknown" in call("report", kind=kind).stderr


@pytest.mark.parametrize("pinned", ["format1"], indirect=True)
def test_a_sheet_that_has_lost_rows_since_format_1_is_not_answered(pinned):
    sheet = Path(SHEETS["ppv"])
    sheet.write_text("\n".join(sheet.read_text().splitlines()[:-4]))
    refused = call("charge", "--distance", 300, "--limit", 8)
    assert refused.exit_code == 2 and "lacks rows" in refused.stderr
