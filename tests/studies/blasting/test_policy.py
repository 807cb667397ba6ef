"""Sheets and questions that are built to mislead. Each answer is cautious, or is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from driving import SITE, SLIPS, fitted, for_use

from benchmarks.site_model.known_site import KnownSite
from benchmarks.site_model.traps import TRAPS
from studies.blasting import new_site
from studies.findings import Decision, OpenPointError, at_level, open_point, texts
from studies.ppv import STUDY
from studies.records.reading import read_records
from wrf import InputError

SHEETS, RECEPTORS, AT = SLIPS / "site", SITE / "receptors.csv", (451000, 5620000)


def hill_farm(limit):
    return pd.DataFrame({"Name": ["Hill Farm"], "Distance (m)": 250, "Limit (mm/s)": limit})


def model_of(sheet, *settled):
    return for_use(STUDY, SHEETS / sheet, settled)


def of_table(table, *settled):
    decisions = replace(read_records(table, STUDY.layout).decisions, entries=settled)
    return fitted(read_records(table, STUDY.layout, decisions=decisions))


def cautions(answer):
    return " ".join(texts(at_level(answer.findings, "caution")))


@pytest.mark.parametrize(
    ("sheet", "limit", "true", "caution"),
    [
        ("two_spellings.csv", 9.5, 24.5, "'Hill Fm' reads higher than 'Hill Farm'"),
        ("last_eight_in_lb.csv", 7.7, 55, "no higher than without them"),
        ("one_house_rises.csv", 7.7, 20, "as high as is usual at Hill Farm"),
        ("presplit.csv", 14.7, 15.7, "worst kind of blast: Blast type = Presplit"),
    ],
)
def test_a_misleading_sheet_gives_about_the_true_charge_and_says_why(sheet, limit, true, caution):
    plan = model_of(sheet).plan(hill_farm(limit))
    assert 2 / 3 < plan.max_charge / true < 4 / 3 and caution in cautions(plan)


def test_charges_in_pounds_earn_nothing():
    table = pd.read_csv(SHEETS / "last_eight_in_lb.csv")
    with_them, without = (of_table(each).plan(hill_farm(7.7)) for each in (table, table[:12]))
    assert with_them.max_charge < 1.03 * without.max_charge


def test_a_monitor_that_has_come_loose_earns_nothing():
    table = pd.read_csv(SHEETS / "one_house_rises.csv")[:48]
    loose = (table["Monitor"] == "Hill Farm") & (table.index >= 30)
    table.loc[loose, "PPV (mm/s)"] *= 0.4
    with_them, without = (of_table(each).plan(hill_farm(7.7)) for each in (table, table[~loose]))
    assert with_them.max_charge < 1.03 * without.max_charge
    assert "as the others at Hill Farm" in cautions(with_them)


@pytest.mark.parametrize("subject", ["B13", "2026-02-22"])
def test_a_lasting_change_is_followed_once_the_user_says_so(subject):
    sheet = "last_eight_in_lb.csv"
    after = model_of(sheet, Decision("change", subject, "lasting")).plan(hill_farm(7.7))
    assert after.max_charge > 1.7 * model_of(sheet).plan(hill_farm(7.7)).max_charge
    assert "without them" not in cautions(after) and subject in " ".join(after.notes)


def test_a_change_that_is_not_in_the_records_is_open():
    with pytest.raises(OpenPointError, match="'B99', which the records cannot place"):
        model_of("one_house_rises.csv", Decision("change", "B99", "lasting")).max_charge(250, 8)


def test_two_spellings_are_joined_or_parted_as_the_user_says():
    same, apart = (
        model_of("two_spellings.csv", Decision("name", "Hill Fm", means)).plan(hill_farm(9.5))
        for means in ("Hill Farm", "another place")
    )
    assert same.max_charge < 4 / 3 * 24.5 < apart.max_charge
    assert "Hill Fm" not in cautions(same) + cautions(apart)


def test_under_three_blasts_every_answer_shows_its_rows():
    model = model_of("first_blast_typo.csv")
    shot = pd.DataFrame({"distance": [250], "charge": [40]})
    for notes in (
        model.plan(hill_farm(14.7)).notes,
        model.max_charge(250, 14.7).notes,
        model.safe_distance(40, 14.7).notes,
        model.cautions(shot),
        model.provenance.warnings,
    ):
        assert "320 kg per delay read 4 mm/s at 281 m" in " ".join(notes)


def test_a_monitor_of_another_name_is_not_the_buildings_unless_the_user_says_so():
    ask = SHEETS / "street_receptors.csv", (1000, 2000)
    plan = model_of("street.csv").plan(*ask)
    assert 0.5 < plan.max_charge / 1.07 < 4 / 3 and plan.receptors[0].monitored == "nearby"
    assert "no readings at Old Church" in cautions(plan)
    said = model_of("street.csv", Decision("name", "Flats", "Old Church")).plan(*ask)
    assert said.receptors[0].monitored == "yes" and said.max_charge > 1.5 * plan.max_charge
    assert "not protected by this plan: Bank, Hotel, Shop." in cautions(said)


def test_a_shot_nowhere_near_the_site_is_open_until_it_is_settled(season):
    with pytest.raises(OpenPointError, match="nowhere near the site") as refusal:
        season.plan(RECEPTORS, (451000, 5602000))
    (way,) = refusal.value.findings[0].ways
    settled = for_use(STUDY, SITE / "season.xlsx", [way])
    assert settled.plan(RECEPTORS, (451000, 5602000)).outside
    with pytest.raises(OpenPointError):
        settled.plan(RECEPTORS, (451000, 5603000))


def test_a_far_shot_is_open_even_if_the_records_place_none():
    houses = pd.DataFrame({"Name": ["Mill"], "E (m)": 300, "N (m)": 0, "Limit (mm/s)": 5})
    model = fitted(KnownSite(20, 3).records(0))
    assert model.plan(houses, (0, 0)).max_charge > 0
    with pytest.raises(OpenPointError, match="nearest receptor is 9000 m"):
        model.plan(houses, (300, 9000))


def test_a_receptor_far_beyond_the_others_is_open_until_it_is_settled(season):
    houses = pd.read_csv(RECEPTORS).replace(5619750, 5691750)
    with pytest.raises(OpenPointError, match="New Bungalow is 71800 m") as refusal:
        season.plan(houses, AT)
    settled = for_use(STUDY, SITE / "season.xlsx", refusal.value.findings[0].ways)
    assert settled.plan(houses, AT).governed_by == "Rose Cottage"


def test_a_limit_that_no_charge_meets_is_refused(season):
    with pytest.raises(InputError, match="too far from the records"):
        season.plan(RECEPTORS, AT, 0.00005, limit=0.000001)


def test_every_question_is_refused_while_a_point_is_open(season):
    point = open_point("Line 4 is unclear.", [4])
    model = replace(season, provenance=replace(season.provenance, on_records=(point,)))
    shot = pd.DataFrame({"distance": [250], "charge": [40]})
    for question in (
        lambda: model.predict(shot),
        lambda: model.max_charge(300, 5),
        lambda: model.charge_table([300, 400], 5),
        lambda: model.charge_chart([300, 400], 5),
        lambda: model.safe_distance(40, 5),
        lambda: model.plan(RECEPTORS, AT),
        lambda: model.charge_map(RECEPTORS),
        lambda: STUDY.field().advice(model),
    ):
        with pytest.raises(OpenPointError, match="Line 4"):
            question()
    assert model.summary()


def test_the_caution_on_loud_ground_sees_every_row():
    model = fitted(read_records(SITE / "many_houses.csv", STUDY.layout))
    rows = pd.DataFrame({"distance": 300, "charge": 50, "location": ["House 1"] * 5000})
    assert "House 7" not in " ".join(model.cautions(rows))
    rows.loc[4999, "location"] = "House 7"
    assert "The ground at House 7" in " ".join(model.cautions(rows))


def test_an_answer_says_when_it_hangs_on_few_readings():
    table = pd.read_csv(SHEETS / "one_house_rises.csv")[:48]
    table = table[(table["Monitor"] != "Hill Farm") | (table.index < 6)]
    assert "Hill Farm, which has only 2" in cautions(of_table(table).plan(hill_farm(7.7)))


@pytest.mark.parametrize("seed", range(5))
def test_no_order_of_undated_rows_is_less_cautious_than_none(seed):
    rng = np.random.default_rng(seed)
    traps = [name for name in TRAPS if "60" not in name and "blast" not in name[:8]]
    records = TRAPS[traps[seed]](rng).records
    rows = records.X.assign(charge=records.X["charge"] * rng.lognormal(0, 1, len(records)))

    def bounds(positions, timing):
        taken = replace(records.take(positions), order=np.arange(len(records)), timing=timing)
        return fitted(replace(taken, groups=pd.factorize(taken.groups)[0])).predict(rows)["upper"]

    ignored = bounds(np.arange(len(records)), "none")
    assert bounds(rng.permutation(len(records)), "none").equals(ignored)
    keys = (rng.random(len(records)), records.y, -records.y, records.X["charge"])
    assert all((bounds(np.argsort(key), "file") >= ignored).all() for key in keys)


def test_the_real_quarry_allows_the_same_charge_in_any_order(shared):
    table = pd.read_excel(shared / "data" / "quarry.xlsx", header=1, engine="openpyxl")
    table = table.drop(columns="blast")
    orders = [table.sort_values("PPV[mm/s]", ascending=up) for up in (True, False)]
    for each in (table, table.sample(frac=1, random_state=0), *orders):
        assert 70 < of_table(each).max_charge(150, 10).max_charge < 90


@pytest.mark.parametrize(("sheet", "limit"), [("presplit.csv", 14.7), ("presplit_light.csv", 7.7)])
def test_each_kind_of_blast_has_its_own_answer_and_the_worst_is_the_default(sheet, limit):
    model = model_of(sheet)
    presplit, production, unsaid = (
        model.max_charge(250, limit, design={"location": "Hill Farm", **kind}).max_charge
        for kind in ({"Blast type": "Presplit"}, {"Blast type": "Production"}, {})
    )
    assert presplit == unsaid and 2.2 < production / presplit < 5.5
    with pytest.raises(InputError, match="never been 'Trim'"):
        model.max_charge(250, limit, design={"Blast type": "Trim"})


def test_a_column_that_may_follow_the_shot_only_lowers_an_answer_until_it_is_confirmed():
    table = pd.read_csv(SHEETS / "presplit.csv").drop(columns="Holes")
    kinds = table.pop("Blast type")
    called = table.assign(Phoned=kinds.map({"Presplit": "Yes", "Production": "No"}))
    without = of_table(table).max_charge(250, 14.7).max_charge
    answer = of_table(called).max_charge(250, 14.7, design={"Phoned": "No"})
    assert answer.max_charge <= without and 'column = "Phoned"' in cautions(answer)
    confirmed = of_table(called, Decision("column", "Phoned", "kind of blast"))
    assert confirmed.max_charge(250, 14.7, design={"Phoned": "No"}).max_charge > 1.2 * without


def test_blasts_that_triggered_nothing_earn_one_step_up():
    model = fitted(read_records(SHEETS / "no_triggers.csv", STUDY.layout))
    for distance in ("300 m", "900 m"):
        first = max(new_site().max_charge(distance, "10 mm/s").max_charge, 29.6)
        answer = model.max_charge(distance, 10)
        assert answer.max_charge == pytest.approx(2 * first, rel=1e-3)
        assert "Until 3 blasts have a measured reading" in cautions(answer)
        shots = pd.DataFrame({"distance": answer.distance, "charge": [1.99 * first, 2.01 * first]})
        assert model.predict(shots, limit=10)["verdict"].tolist() == ["pass", "fail"]


def test_a_quiet_spell_that_may_be_a_slip_raises_the_bound_and_not_the_prediction():
    model, shot = model_of("last_eight_in_lb.csv"), pd.DataFrame({"distance": [250], "charge": 60})
    ours, plain = (each.predict(shot).iloc[0] for each in (model, replace(model, others=())))
    assert ours["prediction"] == plain["prediction"] and ours["upper"] > plain["upper"]


def test_a_monitored_receptor_far_past_its_recorded_distances_is_open():
    table = pd.read_excel(SITE / "season.xlsx", engine="openpyxl").filter(regex="^(?!Monitor .)")
    cottage = pd.read_csv(RECEPTORS)[1:2].replace(5620330, 5623330)
    with pytest.raises(OpenPointError, match="Rose Cottage is 3340 m"):
        of_table(table).plan(cottage.filter(regex="^(?!Airblast)"), AT)


def test_a_planned_shot_that_kept_its_old_distance_is_open(season):
    place = {"shot_easting": 451200, "shot_northing": 5620160, "location": "Hill Farm"}
    rows = pd.DataFrame({"distance": [205, 400], "charge": 50, **place})
    assert len(season.predict(rows[:1])) == 1
    with pytest.raises(OpenPointError, match="Row 2: the shot's coordinates"):
        season.predict(rows)


def test_a_remark_that_contradicts_its_row_is_open(season):
    rows = pd.DataFrame({"Distance (m)": [400], "MIC (kg)": 35})
    for remark in ("2000 kg in all", "35 kg per delay"):
        assert len(season.predict(rows.assign(Remarks=remark), limit=5)) == 1
    with pytest.raises(OpenPointError, match="charge per delay may be over"):
        season.predict(rows.assign(Remarks="2 holes, 70 kg firing together"), limit=5)
    measured = rows.assign(**{"PPV (mm/s)": 1.5})
    for remark, status in (("in mm/s, in rain", "complies"), ("read in in/s", "undecided")):
        assert season.check(measured.assign(Remarks=remark), 5).status == status


def test_a_change_since_the_latest_blast_earns_nothing_and_says_so():
    sheet = "one_house_rises.csv"
    plan = model_of(sheet, Decision("change", "2030-01-01", "lasting")).plan(hill_farm(7.7))
    assert plan.max_charge == model_of(sheet).plan(hill_farm(7.7)).max_charge
    assert "no blast on record since the lasting change" in cautions(plan)


def test_a_tenfold_charge_in_the_only_blast_of_its_kind_is_named():
    table = pd.read_csv(SHEETS / "one_house_rises.csv")[:48]
    is_trim = table.index // 3 == 5
    table["Blast type"] = np.where(is_trim, "Trim", "Production")
    table.loc[is_trim, table.columns.str.contains("kg")] *= 10
    assert of_table(table).site.too_low == [17, 18, 19]


def test_a_new_site_takes_no_design():
    with pytest.raises(InputError, match="With no records, 'burden' cannot be set"):
        new_site().max_charge("300 m", "10 mm/s", design={"burden": 3})
