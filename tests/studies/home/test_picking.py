"""The studies here are kept without being fitted: which one answers depends on their records."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from driving import CLEAN, EMPTY_REPORT, answer, call

from studies import backfill, ppv
from studies.home.folder import RECORDS, Home
from studies.home.picking import pick, provenance_of
from studies.legacy.homes import plan_after_upgrade
from studies.runs.plan import Plan, gather_records
from studies.runs.summary import write_study
from studies.spec.options import Options
from wrf import InputError
from wrf.saving.archive import load_model

SITE = pd.read_csv(CLEAN)
OTHER = SITE.assign(**{"Distance (m)": SITE["Distance (m)"] + 7})


@pytest.fixture
def place(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    return Home(".")


def planned(table, file, study=ppv.STUDY, **settings):
    if table is not None:
        table.to_csv(file, index=False)
    options = Options(file, **settings)
    return Plan(study, options, gather_records(study, options))


def kept(home, table, file, study=ppv.STUDY, **settings):
    plan = planned(table, file, study, **settings)
    records, schema = plan.records, plan.records.schema
    result = {"source": records.source, "rows": len(records), "simulated": records.simulated}
    result |= {"target": schema.target, "inputs": schema.inputs, "group": schema.group}
    result |= {"trials": plan.options.trials, "chosen": "exact", "dates": plan.dates}
    finished = write_study(plan, home, [], EMPTY_REPORT, "", result)
    home.write_summary(finished)
    return finished


def test_a_study_keeps_the_records_that_it_was_fitted_on(place):
    records = load_model(place.folder_of(kept(place, SITE, "site.csv").name) / RECORDS)
    assert records.y.tolist() == SITE["PPV (mm/s)"].tolist()
    assert records.X.equals(SITE[records.schema.inputs].astype(float))


@pytest.mark.parametrize(
    "later",
    [
        SITE,
        SITE.iloc[10:],
        SITE.iloc[::-1],
        SITE.assign(Stemming=SITE.index % 7).rename(columns={"Distance (m)": "Dist (m)"}),
    ],
    ids=["rows added", "some rows dropped", "sorted", "other columns"],
)
def test_a_sheet_under_a_new_name_is_the_same_site(place, later):
    kept(place, SITE.iloc[:40], "march.csv")
    april = kept(place, later, "april.csv")
    assert pick(place, "ppv", None).name == april.name


@pytest.mark.parametrize("other", [OTHER, SITE.iloc[20:]], ids=["none shared", "half shared"])
def test_two_sites_ask_for_a_name_even_under_one_file_name(place, other):
    first = kept(place, SITE.iloc[:40], "site.csv")
    kept(place, other, "site.csv")
    with pytest.raises(InputError, match=r"2 sites. Choose one with --study"):
        pick(place, "ppv", None)
    assert pick(place, "ppv", first.name) == first


def test_a_sheet_that_pools_two_sites_does_not_make_them_one(place):
    for table, file in ((SITE, "a.csv"), (OTHER, "b.csv"), (pd.concat([SITE, OTHER]), "ab.csv")):
        kept(place, table, file)
    assert len(place.latest_per_site("ppv")) == 2


def test_two_laboratories_with_one_programme_are_two_sites(place):
    for seed in (0, 1):
        kept(place, backfill.STUDY.simulate(seed).round(2), f"lab{seed}.csv", backfill.STUDY)
    assert len(place.latest_per_site("backfill")) == 2


def test_a_moved_home_finds_its_site_and_its_file(place, tmp_path, monkeypatch):
    kept(place, SITE.iloc[:40], "site.csv")
    moved = Home(shutil.move(place.folder, tmp_path / "elsewhere"))
    monkeypatch.chdir(moved.folder)
    assert provenance_of(ppv.STUDY, moved, pick(moved, "ppv", None)).stale is False
    later = kept(moved, SITE, "site 2.csv")
    assert pick(moved, "ppv", None).name == later.name


def test_a_changed_file_is_told_with_the_command_that_refits_it(place):
    finished = kept(place, SITE, "my site.csv", trials=7, seed=3)
    SITE.iloc[1:].to_csv("my site.csv")
    assert provenance_of(ppv.STUDY, place, finished).warnings == [
        "my site.csv has changed since this study read it. "
        "To refit it, run: python -m studies.ppv '--data=my site.csv' --seed=3 --trials=7",
    ]
    Path("my site.csv").unlink()
    assert provenance_of(ppv.STUDY, place, finished).stale is None


def test_a_damaged_study_blocks_no_other_and_is_never_passed_over_in_silence(place):
    first, second, third = (kept(place, SITE.iloc[: 40 + n], f"{n}.csv") for n in range(3))
    (place.folder_of(first.name) / "summary.json").write_text("[")
    listed = call("list", "--json")
    assert "is damaged" in listed.stderr and len(json.loads(listed.stdout)["studies"]) == 2
    assert pick(place, "ppv", None) == third
    (place.folder_of(third.name) / "summary.json").write_text("{}")
    with pytest.raises(InputError, match="may be the latest"):
        pick(place, "ppv", None)
    assert pick(place, "ppv", second.name) == second


def test_a_later_damaged_study_that_could_not_be_picked_blocks_nothing(place):
    vibration = kept(place, SITE, "site.csv")
    for name in ("backfill-lab-0123abcd", "backfill-Lab 2-0123abcd", "ppv-simulated-0123abcd"):
        place.write(name, "model.zip", Path.touch)
    assert pick(place, "ppv", None) == vibration
    with pytest.raises(InputError, match="is missing"):
        pick(place, "backfill", None)
    with pytest.raises(InputError, match="Run one first"):
        pick(place, "airblast", None)
    place.write("north-pit-20260301", "model.zip", Path.touch)
    with pytest.raises(InputError, match="may be the latest"):
        pick(place, "ppv", None)


def test_the_list_says_which_study_is_current(place):
    kept(place, SITE.iloc[:40], "march.csv")
    kept(place, SITE, "april.csv")
    rows = answer("list")["studies"]
    assert [(row["source"], row["current"]) for row in rows] == [
        ("april.csv", True),
        ("march.csv", False),
    ]
    assert rows[0]["target"] == "PPV (mm/s)"


@pytest.mark.parametrize("name", [None, "north"])
def test_a_sheet_that_is_now_read_differently_starts_a_new_study_and_says_why(place, name):
    old = kept(place, SITE, "site.csv", name=name)
    (place.folder_of(old.name) / "summary.json").unlink()
    old = replace(old, name=name or "ppv-site-0", method=1, result=old.result | {"rows": 55})
    place.write_summary(replace(old, identity=old.identity | {"data": "as read then"}))
    plan, (why,) = plan_after_upgrade(planned(None, "site.csv", name=name), place)
    assert plan.name != old.name
    assert "This release reads it differently (rows: 55 then, 60 now)" in why
    assert "To refit it" in provenance_of(ppv.STUDY, place, place.find(old.name)).refit
    new = kept(place, None, "site.csv", name=plan.options.name)
    advice = provenance_of(ppv.STUDY, place, place.find(old.name)).warnings[-1]
    assert advice.endswith(f"{new.name} has replaced it. Ask that one, with --study={new.name}.")
    assert plan_after_upgrade(planned(SITE.iloc[1:], "site.csv", name=name), place)[1] == []


@pytest.mark.parametrize("name", [None, "pit"])
def test_the_latest_study_is_not_passed_over_when_its_summary_is_lost(place, name):
    kept(place, SITE.iloc[:40], "march.csv")
    april = kept(place, SITE, "april.csv", name=name)
    (place.folder_of(april.name) / "summary.json").unlink()
    with pytest.raises(InputError, match=r"is missing.*may be the latest"):
        pick(place, "ppv", None)


@pytest.mark.parametrize("file", ["model.zip", "report.html"])
def test_a_file_that_is_cut_short_is_noticed(place, file):
    (place.folder_of(kept(place, SITE, "site.csv").name) / file).write_bytes(b"")
    assert answer("list")["studies"][0]["damaged"] == [file]
    assert "damaged" in call("list").stdout
    assert ("damaged" in call("report").stderr) == (file == "report.html")


def test_the_choice_between_sites_lists_only_their_current_studies(place):
    old = kept(place, SITE.iloc[:40], "march.csv")
    current = [kept(place, SITE, "april.csv"), kept(place, OTHER, "other.csv")]
    refusal = call("report").stderr
    assert old.name not in refusal and all(each.name in refusal for each in current)
