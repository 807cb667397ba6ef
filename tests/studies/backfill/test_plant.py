"""A simulated plant's log: 300 batches of one recipe, of which the last 45 are 35% weaker."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import answer, call, keep_in

from benchmarks.strength_model.laboratory import AGE, BINDER, SOLIDS, UCS, model_of
from benchmarks.strength_model.plants import plant_log
from studies.backfill import STUDY
from studies.backfill.field import is_large_programme
from studies.backfill.recipes import number_recipes
from studies.findings import Decisions, OpenPointError
from wrf import InputError

LOG = pd.read_csv(Path(__file__).parents[2] / "data" / "lab" / "plant_log.csv")
USUAL = pd.DataFrame({BINDER: [5], SOLIDS: 74, AGE: 28})


@pytest.fixture(scope="module")
def plant():
    return model_of(LOG)


@pytest.fixture(scope="module")
def before_the_fall():
    return model_of(LOG.head(400))


def test_a_mix_between_a_plants_two_recipes_is_answered_like_any_other():
    rng = np.random.default_rng(0)
    doses = {BINDER: rng.normal(np.tile([4, 6], 30), 0.1), SOLIDS: rng.normal(74, 0.5, 60)}
    log = pd.DataFrame(doses).round(2).rename_axis("Batch").reset_index()
    log = log.merge(pd.DataFrame({AGE: [7, 28]}), how="cross")
    log[UCS] = 100 * log[BINDER] * (log[AGE] / 28) ** 0.4 * rng.lognormal(0, 0.05, len(log))
    model = model_of(log)
    needed = 4.8 * np.exp(1.645 * 0.05)
    assert model.mixes(480, 28).table.at[0, BINDER] == pytest.approx(needed, rel=0.04)
    assert model.days(400, {BINDER: 5, SOLIDS: 74}).days == pytest.approx(20, abs=3)
    assert model.predict(USUAL.assign(**{BINDER: 7}))["outside"].item()


def planned(*batches):
    rows = [
        (name, 5, 74, age, cell)
        for name, early in batches
        for age, cell in ((7, early), (28, None))
    ]
    return pd.DataFrame(rows, columns=["Batch", BINDER, SOLIDS, AGE, UCS])


def test_a_fall_is_followed_and_announced(plant, before_the_fall):
    now = plant.predict(USUAL).iloc[0]
    assert now["prediction"] == pytest.approx(416, rel=0.06)
    assert now["lower"] == pytest.approx(320, rel=0.06)
    assert any("fallen: from about 2025-09-13" in note for note in plant.cautions(USUAL))
    assert not (before_the_fall.model.change or before_the_fall.model.change_of_gain)
    assert not is_large_programme(plant.records)


def test_batches_that_differ_only_by_metering_are_one_recipe(plant):
    (offered,) = plant.mixes(250, 28, settings={"binder": 5, "solids": 74}).table.itertuples()
    assert offered.batched and len(plant.recipes.table) == 1
    two = pd.concat([LOG, LOG.assign(**{BINDER: LOG[BINDER] + 1})])
    close_levels = pd.DataFrame({BINDER: 5.0, SOLIDS: [72, 72.5, 73, 74], AGE: 28})
    assert number_recipes(two, plant.schema, None).max() == 1
    assert number_recipes(close_levels, plant.schema, None).tolist() == [0, 1, 2, 3]


def test_a_log_without_names_or_dates_is_followed_in_the_order_of_its_rows():
    log = plant_log(80, 0.35, np.random.default_rng(3)).drop(columns="Cast date")
    assert model_of(log).predict(USUAL)["lower"].item() < 345


def test_an_early_result_informs_only_the_empty_rows_of_its_own_batch(plant):
    found = plant.predict(planned(("A", 200), ("B", None), ("C", 340)), strength=350)
    weak, unknown, strong = found.iloc[1::2].itertuples()
    assert weak.prediction < 0.85 * unknown.prediction < 0.85 * strong.prediction
    assert unknown.lower == pytest.approx(plant.predict(USUAL)["lower"].item())
    assert strong.lower / strong.prediction > unknown.lower / unknown.prediction
    assert (
        weak.chance_of_reaching
        < 0.3
        < unknown.chance_of_reaching
        < 0.95
        < strong.chance_of_reaching
    )
    assert found["early_results"].tolist() == [0, 1, 0, 0, 0, 1]
    assert found["prediction"].iloc[::2].nunique() == 1  # no row is predicted from itself


def test_the_chance_of_reaching_the_bound_is_its_confidence(plant):
    lower = plant.predict(USUAL, 0.9)["lower"].item()
    assert plant.predict(USUAL, strength=lower)["chance_of_reaching"].item() == pytest.approx(
        0.9, abs=0.002
    )


def test_early_results_that_cannot_be_leaned_on_promise_nothing(plant):
    rows = planned(("soft", "too soft"), ("mistyped", 2800))
    soft, mistyped = plant.predict(rows)["lower"].iloc[1::2]
    assert soft == 0 and mistyped == pytest.approx(plant.predict(USUAL)["lower"].item())
    assert any("line 4 is far above" in note for note in plant.cautions(rows))


def test_an_unusually_weak_batch_is_not_expected_to_catch_up(before_the_fall):
    rows = planned(("A", 100), ("B", None))
    early, weak, _, usual = before_the_fall.predict(rows)["prediction"]
    assert weak == pytest.approx(usual * 100 / early)
    assert any("line 3 is unusually weak" in note for note in before_the_fall.cautions(rows))


def test_a_row_whose_own_result_is_too_low_never_passes(plant):
    rows = pd.concat([USUAL] * 3).assign(**{UCS: [150, "too soft", 400]})
    assert plant.predict(rows, strength=200)["verdict"].tolist() == ["fail", "fail", "pass"]


@pytest.mark.parametrize(
    ("columns", "is_sure"),
    [
        ({"Batch": ["B101-7", "B101-28"]}, True),
        ({"Date": ["2025-11-08", "2025-11-29"]}, True),
        ({"Cast date": ["2025-11-01", "2025-11-02"]}, False),
        ({"Cast date": ["2025-11-01", "2052-11-01"]}, False),
        ({"Cast date": [None, "2025-11-01"]}, False),
        ({"Batch": ["B101a", "B101b"]}, False),
        ({"Batch": [None, "B101"]}, False),
        ({"Batch": ["B101", "BI01"], "Cast date": "2025-11-01"}, False),
    ],
)
def test_a_result_that_may_be_a_rows_own_counts_against_it_and_never_for_it(
    plant, columns, is_sure
):
    def lower(early, **changed):
        return plant.predict(planned(("B101", early)).assign(**changed))["lower"].iloc[1]

    assert lower(180, **columns) == pytest.approx(lower(180))
    alone = plant.predict(USUAL)["lower"].item()
    assert lower(340, **columns) == pytest.approx(lower(340) if is_sure else alone)


def test_another_batchs_weak_result_does_not_count(plant):
    rows = planned(("B101", 180)).assign(Batch=["B101", "B102"], Date=["2025-11-01", "2025-11-02"])
    assert plant.predict(rows)["lower"].iloc[1] == pytest.approx(plant.predict(USUAL)["lower"][0])


def test_an_early_result_under_another_heading_is_used_or_asked_about(plant):
    rows = planned(("A", 180))
    weak = plant.predict(rows)["lower"].iloc[1]
    assert plant.predict(rows.rename(columns={UCS: "Result (kPa)"}))["lower"].iloc[1] == weak
    for unclear in (
        rows.rename(columns={UCS: "Lujuus (kPa)"}),
        USUAL.assign(**{"7d UCS (kPa)": 180}),
    ):
        with pytest.raises(OpenPointError) as refusal:
            plant.predict(unclear)
        for way in refusal.value.findings[0].ways:
            provenance = replace(plant.provenance, decisions=Decisions((way,)))
            lower = replace(plant, provenance=provenance).predict(unclear)["lower"].iloc[-1]
            assert (lower == weak) == (way.means == "the compressive strength")


def test_a_specimen_crushed_a_day_early_can_fail(before_the_fall):
    log = planned(("A", 420)).fillna(290).assign(**{AGE: [7, 27]})
    found = before_the_fall.check(log, 330, 28)
    assert found.failures["line"].tolist() == [3] and found.pending.empty


def test_a_check_finds_failures_odd_results_and_risks_since_the_study_ran(before_the_fall):
    log = LOG.drop(index=range(581, 600, 2)).astype({UCS: object}).reset_index(drop=True)
    log.loc[[100, 589], UCS] = [4380, 150]
    found = before_the_fall.check(log, "0.33 MPa", 28)
    late = log[log[AGE] == 28]
    assert found.failures["line"].tolist() == (late.index[late[UCS] < 330] + 2).tolist()
    assert {102, 591} <= set(found.unusual["line"]) and len(found.unusual) < 12
    assert len(found.pending) == 10 and found.at_risk["batch"].iloc[0] == "B0300"
    assert "Strength has fallen" in found.summary[-1]
    with pytest.raises(InputError, match="no results to check"):
        before_the_fall.check(log.drop(columns=UCS), 330, 28)


def test_the_commands_give_what_the_methods_give(plant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keep_in(tmp_path, "backfill", plant, "plant")
    days = answer("days", "--strength", 280, kind="backfill")
    assert days["days"] == plant.days(280).days and days["study"] == "plant"

    planned(("A", 200)).to_csv("planned.csv", index=False)
    printed = call("predict", "--data", "planned.csv", "--strength", 350, kind="backfill").stdout
    expected = plant.predict(planned(("A", 200)), strength=350)["chance_of_reaching"]
    assert pd.read_csv(io.StringIO(printed))["chance_of_reaching"].tolist() == pytest.approx(
        expected, rel=1e-3
    )

    LOG.tail(41).head(40).assign(Batch="<b>" + LOG["Batch"]).to_csv("log.csv", index=False)
    question = ["check", "--data", "log.csv", "--strength", 330, "--age", 28]
    checked = answer(*question, "--output", "check.html", kind="backfill")
    assert [row["line"] for row in checked["failures"]] == plant.check("log.csv", 330, 28).failures[
        "line"
    ].tolist()
    page = Path("check.html").read_text()
    assert "Strength against date" in page and "&lt;b&gt;B0288" in page and "<b>" not in page


def test_a_plants_bound_is_checked_on_later_batches():
    records, field = model_of(LOG.head(120)).records, STUDY.field()
    model = field.models(records.schema, 0, 1)["strength_model"]
    overall, *_, latest = field.assess(records, records.take([]), model, seed=0, n_jobs=1).values
    assert "earlier batches" in overall[0] and overall[1] == 96 and overall[2] > 0.88
    assert latest[1] == 24
