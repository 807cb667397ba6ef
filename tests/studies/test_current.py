"""A question keeps its study current."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from driving import CLEAN, SLIPS, answer, call, first_page_of, for_use, keep_run, model_folder

import studies
from studies import airblast, backfill, general, ppv
from studies.home.folder import Home

SITE = pd.read_csv(CLEAN)
PPV = "PPV (mm/s)"
LOUD = SITE.assign(**{PPV: SITE[PPV].where(SITE.index < 48, 2.2 * SITE[PPV]).round(2)})
CHARGE = ("charge", "--distance", 300, "--limit", 8)


@pytest.fixture(autouse=True)
def _in_an_empty_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(table, name="site.csv"):
    table.to_csv(name, index=False)
    return name


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_grown_sheet_is_refitted_once_beside_its_study(monkeypatch):
    study = keep_run(ppv.STUDY, save(LOUD.head(48)))
    then = answer(*CHARGE)
    save(LOUD)
    before, now = files(), answer(*CHARGE)
    assert now["max_charge"] == for_use(ppv.STUDY, "site.csv").max_charge(300, 8).max_charge
    assert now["max_charge"] < 0.8 * then["max_charge"]
    assert (now["study"], now["rows"], now["stale"], now["refitted"]) == (study, 60, False, True)
    assert any("refitted" in note and "@current" in note for note in now["notes"])
    assert files().items() > before.items()
    monkeypatch.setattr("studies.runs.scoring.refitted_outcome", lambda *_: pytest.fail("again"))
    assert answer(*CHARGE) == now
    with pytest.warns(UserWarning, match="refitted"):
        assert studies.load(ppv.STUDY).max_charge(300, 8).max_charge == now["max_charge"]


@pytest.mark.parametrize("edit", [lambda: save(LOUD), lambda: Path("site.toml").write_text("#")])
def test_a_model_that_is_held_refuses_once_its_files_have_changed(edit):
    keep_run(ppv.STUDY, save(SITE))
    model = studies.load(ppv.STUDY)
    save(SITE)
    assert model.max_charge(300, 8).max_charge > 0
    edit()
    with pytest.raises(studies.OpenPointError, match="changed since this model was loaded"):
        model.max_charge(300, 8)


def test_a_site_file_that_another_home_would_pass_over_is_refused():
    Path("site.toml").write_text("confidence = 0.99")
    asked = call(*CHARGE, "--home", "results")
    assert asked.exit_code == 2 and "would not be read" in asked.output


def test_a_refit_loads_neither_mlflow_nor_matplotlib():
    Path("site.toml").write_text(f'data = "{save(SITE)}"')
    words = [sys.executable, "-X", "importtime", "-m", "studies.ppv", *map(str, CHARGE)]
    lines = subprocess.run(words, capture_output=True, check=True).stderr.decode().splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "sklearn" in imported and not imported & {"mlflow", "matplotlib"}


def test_a_named_study_answers_as_it_was_and_says_first_that_its_sheet_has_changed():
    study = keep_run(ppv.STUDY, save(LOUD.head(48)))
    then = answer(*CHARGE)["max_charge"]
    save(LOUD)
    before, asked = files(), call(*CHARGE, "--study", study, "--json")
    assert json.loads(asked.stdout)["max_charge"] == then
    assert "site.csv has changed" in asked.output.splitlines()[0]
    assert answer("list")["studies"][0]["stale"] and files() == before


def test_a_home_that_cannot_be_written_still_answers(monkeypatch):
    keep_run(ppv.STUDY, save(LOUD.head(48)))
    save(LOUD)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Home, "write", refuse)
    assert answer(*CHARGE)["rows"] == 60


@pytest.mark.parametrize(
    "later",
    [
        SITE.head(50).iloc[::-1],
        SITE.head(50).assign(**{PPV: SITE[PPV].where(SITE.index != 3, 7.77)}),
        SITE.rename(columns={"Distance (m)": "Dist (m)"}),
    ],
    ids=["sorted", "corrected", "renamed"],
)
def test_an_edit_that_loses_no_row_is_answered(later):
    keep_run(ppv.STUDY, save(SITE.head(50)))
    save(later)
    assert answer(*CHARGE)["rows"] == len(later)


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (SITE.drop(index=[3, 4]), "no longer has 2 of the 50 rows"),
        (SITE.head(50).assign(**{PPV: SITE[PPV].where(SITE.index != 3)}), "no longer has 1 of"),
        (SITE.assign(**{PPV: (SITE[PPV] / 2).round(3)}), "is not of the site"),
    ],
    ids=["deleted as others came", "blanked", "another site"],
)
@pytest.mark.usefixtures("blank_figures")
def test_a_sheet_that_has_lost_rows_is_open_until_it_is_run(later, cause):
    keep_run(ppv.STUDY, save(SITE.head(50)), trials=1, trees=2)
    save(later)
    refused = call(*CHARGE)
    assert refused.exit_code == 2 and cause in refused.stderr and not refused.stdout
    with pytest.warns(UserWarning), pytest.raises(studies.OpenPointError):
        studies.load(ppv.STUDY).max_charge(300, 8)
    if "2 of" in cause:
        command = re.findall(r"run: python -m studies.ppv (.*)", refused.stderr)[-1]
        assert call(*shlex.split(command)).exit_code == 0
        assert answer(*CHARGE)["rows"] == len(later)


def test_a_result_that_became_a_word_is_asked_about_and_not_called_lost():
    keep_run(ppv.STUDY, save(SITE))
    save(SITE.assign(**{PPV: SITE[PPV].astype(object).where(SITE.index != 3, "EXCEEDED")}))
    (point,) = json.loads(call(*CHARGE, "--json").stdout)["findings"]
    assert point["lines"] == [5] and "EXCEEDED" in point["text"]
    for way in point["ways"]:
        Path("site.toml").write_text(way["toml"])
        assert answer(*CHARGE)["refitted"]


@pytest.mark.usefixtures("blank_figures")
def test_a_run_ends_on_its_open_points_and_every_way_to_an_answer_is_refused():
    save(SITE.assign(**{PPV: SITE[PPV].astype(object).where(SITE.index != 3, "EXCEEDED")}))
    run = ("--data", "site.csv", "--trials", 1, "--max-trees", 2)
    ran, result = call(*run), answer(*run)
    assert ran.exit_code == 0 and "load at most" not in ran.stdout
    assert ran.stdout.rstrip().endswith('reason = ""')
    (point,) = (each for each in result["findings"] if each["level"] == "open")
    page = first_page_of(Path(result["report"]).read_text("utf-8"))
    assert "EXCEEDED" in page and "load at most" not in page
    for words in (CHARGE, ("predict", "--data", CLEAN), ("report", "--limit", 5)):
        refused = call(*words)
        assert refused.exit_code == 2 and refused.stderr.count("[[settled]]") == len(point["ways"])
    served = mlflow.pyfunc.load_model(model_folder(result["tracking_uri"], result["model_run_id"]))
    with pytest.raises(Exception, match="EXCEEDED"):
        served.predict(SITE.head(2).drop(columns=PPV))
    assert answer("check", "--data", "site.csv", "--limit", 99)["status"] == "undecided"

    Path("site.toml").write_text(point["ways"][0]["toml"])
    assert answer(*CHARGE)["max_charge"] > 0 and "load at most" in call(*run).stdout


def test_rows_that_only_a_refit_has_seen_cannot_be_taken_back_unnoticed():
    keep_run(ppv.STUDY, save(LOUD.head(48)))
    save(LOUD)
    answer(*CHARGE)
    save(LOUD.head(48))
    assert "no longer has 12 of the 60 rows" in call(*CHARGE).stderr


def test_a_column_that_site_toml_names_later_takes_effect_but_a_limit_refits_nothing():
    keep_run(ppv.STUDY, save(SITE.assign(Predicted=(SITE[PPV] * 2).round(2))))
    then = answer(*CHARGE)
    Path("site.toml").write_text("confidence = 0.95\nlimit = 8")
    assert answer(*CHARGE[:3]) == then
    Path("site.toml").write_text('target = "Predicted"')
    now = answer(*CHARGE)
    assert now["max_charge"] < 0.6 * then["max_charge"] and "site.toml has" in str(now["notes"])


def test_a_sheet_that_can_no_longer_be_read_says_where_a_question_takes_its_options_from():
    keep_run(ppv.STUDY, save(SITE))
    save(SITE.drop(columns="Distance (m)"))
    assert "takes such options from site.toml" in call(*CHARGE).stderr


def test_data_picks_one_of_several_sites_also_under_a_new_name():
    first = keep_run(ppv.STUDY, save(SITE.head(40), "north.csv"))
    keep_run(ppv.STUDY, save(SITE.assign(**{PPV: SITE[PPV] + 0.5}), "south.csv"))
    assert "2 sites" in call(*CHARGE).stderr
    Path("site.toml").write_text('data = "north.csv"')
    assert answer(*CHARGE)["study"] == first
    Path("site.toml").write_text(f'data = "{save(SITE, "north in May.csv")}"')
    found = answer(*CHARGE)
    assert (found["study"], found["source"], found["rows"]) == (first, "north in May.csv", 60)


def test_the_report_of_a_refit_has_the_new_rows_in_its_evidence():
    keep_run(ppv.STUDY, save(LOUD.head(48)))
    save(LOUD)
    page = Path(call("report").stdout.strip()).read_text("utf-8")
    assert "60 rows" in first_page_of(page) and "60 rows used" in page


def test_a_laboratory_and_any_table_are_refitted_too():
    lab = pd.read_csv(SLIPS / "lab" / "clean.csv")
    keep_run(backfill.STUDY, save(lab.iloc[: -len(lab) // 4], "lab.csv"))
    save(lab, "lab.csv")
    assert answer("mix", "--strength", 800, "--age", 28, kind="backfill")["refitted"]
    scores = {name: {"cv": {"rmse": error}} for name, error in (("mine", 1), ("rmse", 2))}
    best = {"n_estimators": 9, "max_depth": 3, "gamma": 0.1}
    facts = {"answering": "mine", "models": scores, "best_params": best}
    keep_run(general.STUDY, save(SITE.head(50)), facts, target=PPV)
    save(SITE)
    with pytest.warns(UserWarning, match="refitted"):
        model = studies.load(general.STUDY)
    assert (model.provenance.rows, model.model.n_estimators) == (60, 9)


@pytest.mark.parametrize("airblast_was_run", [True, False])
def test_a_plan_keeps_airblast_current_too(airblast_was_run):
    sheet = shutil.copy(SLIPS / "site" / "us_log.csv", "log.csv")
    for study in (ppv.STUDY, airblast.STUDY)[: 1 + airblast_was_run]:
        keep_run(study, sheet)
    receptors = SLIPS / "site" / "us_receptors.csv"
    plan = ("plan", "--receptors", receptors, "--at", "2150000,640000", "--charge", 400)
    assert answer(*plan)["verdict"] == "pass"
    shutil.copy(SLIPS / "site" / "us_log_loud_air.csv", sheet)
    loud = answer(*plan)
    assert (loud["verdict"], loud["limited_by"]) == ("fail", "airblast")
    Path("site.toml").write_text("[airblast]\nconfidence = 0.99")
    assert "0.99 under [airblast]" in call(*plan).stderr


def test_the_sheet_in_site_toml_answers_before_any_run_and_is_fitted_once(monkeypatch):
    Path("site.toml").write_text(f'data = "{save(SITE)}"\n')
    first = answer(*CHARGE)
    assert first["max_charge"] == for_use(ppv.STUDY, "site.csv").max_charge(300, 8).max_charge
    assert (first["study"], first["rows"], first["refitted"]) == ("ppv-untuned", 60, False)
    assert Home(".").survey() == ([], {})
    monkeypatch.setattr("studies.runs.scoring.refitted_outcome", lambda *_: pytest.fail("again"))
    assert answer(*CHARGE) == first


@pytest.mark.parametrize("is_run", [False, True])
def test_lost_rows_are_refused_until_they_are_settled(is_run):
    shots = LOUD.assign(Blast=[f"B{row // 3}" for row in range(60)])
    Path("site.toml").write_text(f'data = "{save(shots)}"\n')
    if is_run:
        keep_run(ppv.STUDY, "site.csv")
    answer(*CHARGE)
    save(shots.head(54))
    (point,) = json.loads(call(*CHARGE, "--json").stdout)["findings"]
    assert "no longer has 6 of the 60 rows" in point["text"]
    with Path("site.toml").open("a") as file:
        file.write(point["ways"][0]["toml"])
    assert answer(*CHARGE)["rows"] == 54
    save(shots.head(51))
    assert "no longer has 3 of" in call(*CHARGE).stderr


@pytest.mark.parametrize("heading", ["PPV", "PPV (mm/s)", "ppv_mm_s"])
def test_a_settled_unit_is_as_good_as_one_in_the_heading(heading):
    in_inches = SITE.assign(**{PPV: SITE[PPV] / 25.4})
    questions = (
        ("charge", "--distance", 300, "--limit", "8 mm/s"),
        ("check", "--limit", "8 mm/s"),
    )
    Path("site.toml").write_text(f'data = "{save(in_inches.rename(columns={PPV: "PPV (in/s)"}))}"')
    charge, check = (answer(*words) for words in questions)
    save(in_inches.rename(columns={PPV: heading}))
    with Path("site.toml").open("a") as file:
        file.write(f'\ntarget = "{heading}"\n[[settled]]\ncolumn = "{heading}"\nmeans = "in/s"\n')
    assert answer(*questions[0])["max_charge"] == charge["max_charge"]
    assert answer(*questions[1])["exceedances"] == check["exceedances"] != []
