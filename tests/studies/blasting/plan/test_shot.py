import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from driving import SITE, SLIPS, answer, call, for_use, keep_in

from benchmarks.week import directions
from studies import airblast, ppv
from studies.blasting.charge import as_loaded
from studies.blasting.companion import find_companion
from studies.blasting.plan.cases import chance_of_any, possible_grounds
from studies.blasting.plan.question import PlanQuestion
from studies.blasting.plan.shot import charges_over_pit
from studies.records.reading import read_records
from studies.report.pages import advice_of
from wrf import InputError

RECEPTORS, AT = SITE / "receptors.csv", (451000, 5620000)


def table(text):
    return pd.read_csv(io.StringIO(text))


def airblast_of(records):
    return airblast.STUDY.field().predictor(records)


@pytest.fixture(scope="module")
def air():
    return airblast_of(read_records(SITE / "season.xlsx", airblast.STUDY.layout))


def test_the_loud_house_governs_and_predict_agrees(season):
    plan = season.plan(RECEPTORS, AT)
    assert plan.governed_by == "Rose Cottage" and 35 <= plan.max_charge <= 60
    assert "limits on airblast are not applied" in " ".join(plan.notes)
    for each in plan.receptors[:3]:
        shot = {"shot_easting": AT[0], "shot_northing": AT[1], "distance": each.distance}
        rows = pd.DataFrame({**shot, "location": each.name, "charge": [1, 1.01]})
        rows["charge"] *= each.max_charge
        assert season.predict(rows, limit=each.limit)["verdict"].tolist() == ["pass", "fail"]


def test_a_house_never_monitored_gets_the_worst_even_if_a_monitor_is_near(season):
    names = [*season.site.locations, "Elsewhere"]
    plan = season.plan(pd.DataFrame({"Name": names, "Distance (ft)": 1500, "Limit (mm/s)": 5}), AT)
    *monitored, new = (each.max_charge for each in plan.receptors)
    assert new <= min(monitored) < 0.6 * max(monitored)

    houses = "Name,E,N,Limit\nFar,451500,5619800,3\nNear,451190,5619490,3\nAt,451155,5619480,3"
    houses += "\nRose Cottage,450700,5620330,3\nHill Farm,451380,5620260,3"
    far, near, at = season.plan(table(houses), AT).receptors[:3]
    assert [each.monitored for each in (far, near, at)] == ["no", "nearby", "nearby"]
    own = season.plan(table(houses.replace("At,", "Old Chapel,")), AT).receptors[2]
    assert own.monitored == "yes" and at.max_charge < 0.7 * own.max_charge


def test_a_charge_passes_or_fails_with_the_chance_of_any_exceedance(season):
    allowed = season.plan(RECEPTORS, AT).max_charge
    just, over = (season.plan(RECEPTORS, AT, charge) for charge in (allowed, "250 lb"))
    assert (just.verdict, over.verdict) == ("pass", "fail")
    assert just.receptors[1].chance_of_exceeding == pytest.approx(0.05, abs=0.001)
    chances = np.array([each.chance_of_exceeding for each in over.receptors])
    assert chances.max() < over.chance_of_exceeding < 1 - np.prod(1 - chances)


def test_the_chance_of_any_is_that_of_correlated_errors():
    assert chance_of_any(np.zeros(2), np.full(2, 0.5)) == pytest.approx(2 / 3)


def test_airblast_can_govern_whichever_study_is_asked(season, air, tmp_path):
    keep_in(tmp_path, "ppv", season, "the-ground")
    keep_in(tmp_path, "airblast", air, "the-air", source="log.csv")
    strict = pd.read_csv(RECEPTORS).assign(**{"Airblast limit (dB)": [115, 133, 133, 133]})
    plan, by_airblast = (
        replace(model, provenance=replace(model.provenance, home=str(tmp_path))).plan(strict, AT)
        for model in (season, air)
    )
    assert (plan.governed_by, plan.limited_by) == ("Hill Farm", "airblast")
    assert plan.max_charge == by_airblast.max_charge
    assert " ".join(plan.notes).count("the-air") == 1


def test_the_companion_is_the_study_of_the_same_shots(season, air, tmp_path):
    loaded = replace(season, provenance=replace(season.provenance, home=str(tmp_path)))

    elsewhere = airblast_of(read_records(airblast.STUDY.simulate(0), airblast.STUDY.layout))
    keep_in(tmp_path, "airblast", elsewhere, "other")
    assert find_companion(loaded) is None
    keep_in(tmp_path, "airblast", air, "same")
    assert "airblast apply too, by same" in " ".join(loaded.plan(RECEPTORS, AT).notes)


def test_a_report_gives_the_evidence_for_airblast_if_that_is_limited(season, air, tmp_path):
    loaded = replace(season, provenance=replace(season.provenance, home=str(tmp_path)))
    poor = [{"where": "later readings", "rows": 100, "coverage": 0.8}]
    keep_in(tmp_path, "airblast", air, "same", coverage=poor)
    both = advice_of(ppv.STUDY, loaded, receptors=RECEPTORS, at=AT)
    assert "and of the airblast" in " ".join(both.answer)
    assert "held for 80 of 100" in " ".join(both.basis) and "too seldom" in both.basis[-1]

    houses = table("Name,Distance (m),Limit (mm/s)\nMill,400,5")
    alone = advice_of(ppv.STUDY, loaded, receptors=houses)
    assert "airblast" not in " ".join(alone.answer + alone.basis)


def test_a_report_gives_the_chance_of_any_exceedance_if_several_limits_are_near(season):
    houses = table("Name,Distance (m),Limit (mm/s)\nMill,400,5\nBarn,400,5\nInn,400,5")
    chance = season.plan(
        houses, charge=as_loaded(season.plan(houses).max_charge)
    ).chance_of_exceeding
    assert 0.08 < chance < 1 - 0.95**3
    assert advice_of(ppv.STUDY, season, receptors=houses).answer[-1].endswith(f"{chance:.0%}.")
    assert "at least one" not in advice_of(ppv.STUDY, season, receptors=houses[:1]).answer[-1]


def test_shots_stay_under_in_the_loud_direction_and_gain_in_the_quiet_one():
    found = pd.DataFrame(map(directions.figures, range(4))).mean()
    assert found.pop("quiet side / USBM") >= 1.5
    assert found.min() >= 0.94


def test_the_map_is_the_plan_at_each_of_its_points(season):
    pit = charges_over_pit(PlanQuestion.of(season, RECEPTORS, 0.95))
    for row, column in [(0, 0), (12, 12), (16, 9), (5, 20)]:
        plan = season.plan(RECEPTORS, (pit.eastings[column], pit.northings[row]))
        assert pit.charges[row, column] == pytest.approx(plan.max_charge, rel=0.01)
        assert pit.outside[row, column] == plan.outside
    assert pit.outside[0, 0] and not pit.outside[12, 12]


@pytest.mark.parametrize(
    ("text", "at", "message"),
    [
        ("Name,E,N,Limit\nA,451380,5620260,5", None, "--at"),
        ("Name,E,N,Limit\nA,451380,5620260,5", AT[::-1], "easting comes first"),
        ("Name,E,N,Limit\nA,451380,,5\nB,1,2,5", AT, "only one coordinate"),
        ("Name,Distance,Limit\nA,300,5\nB,400,", None, "no limit on vibration for 'B'"),
        ("Name,Distance,Limit\nA,300,5\nA,400,5", None, "a name of its own"),
        ("Name,Distance,Limit (in/s)\nA,1400,0.2", None, "'Distance' states no unit"),
        ("Name,Distance (ft),Limit\nA,1400,0.2", None, "'Limit' states no unit"),
        ("Name,Distance,Limit,Max airblast (dB)\nA,300,5,115", None, "may be a limit"),
        ("Name,Distance,Limit\nA,300,5\nB,-4,5", None, "on line 3"),
        ("Name,Distance,Limit\nA,300,din", None, "no limit named"),
        ("Name,Limit\nA,5", None, "A needs a distance"),
        ("Distance,Limit\n300,5", None, "needs a column 'Name'"),
        ("Name,Distance,Airblast limit (dB)\nA,300,120", None, "no limit on vibration for 'A'"),
        ("Name,E,N,Limit\nA,451000,5620000,5", AT, "at A itself"),
        ("Name,E,N,Limit\nA,451380,5620260,5", (1e308, 0), "too large to be a measurement"),
    ],
)
def test_receptors_are_never_guessed(season, text, at, message):
    with pytest.raises(InputError, match=message):
        season.plan(table(text), at)


def test_the_command_prints_the_plan_and_draws_the_map(finished, tmp_path):
    houses, drawn = tmp_path / "houses.csv", tmp_path / "map.svg"
    houses.write_text("Name,E (m),N (m),Limit,Frequency (Hz)\nA,0,400,own.csv,7\nB,500,0,20,\n")
    (tmp_path / "own.csv").write_text("Frequency (Hz),Limit (mm/s)\n1,4\n13,8\n")
    words = ("plan", "--receptors", houses, "--at", "0,0", "--home", finished[0])
    found = answer(*words)
    assert (found["governed_by"], found["study"]) == ("A", finished[1]["study"])
    assert [(r["distance"], r["limit"]) for r in found["receptors"]] == [(400, 6), (500, 20)]
    printed = call(*words, "--map", drawn, "--site", "North Pit").stdout
    assert printed.startswith(f"Load at most {as_loaded(found['max_charge']):g} kg per delay.")
    assert all(text in drawn.read_text() for text in ("North Pit", "outside the records"))


def test_a_map_needs_every_receptors_coordinates(season):
    with pytest.raises(InputError, match="Missing: A"):
        season.charge_map(table("Name,Distance,Limit\nA,300,5"))


def test_a_name_is_refused_far_from_where_it_was_monitored(season):
    houses = "Name,E,N,Limit\nRose Cottage,{},5620330,5"
    assert season.plan(table(houses.format(450740)), AT).governed_by == "Rose Cottage"
    with pytest.raises(InputError, match="Rose Cottage is 1,000 m from where"):
        season.plan(table(houses.format(449700)), AT)


def test_a_house_that_looks_like_a_comment_is_not_passed_over(season, tmp_path):
    names = ["A", "B", "C", "D", "#3 Mill Lane"]
    path = tmp_path / "houses.csv"
    pd.DataFrame({"Name": names, "Distance": 300, "Limit": 5}).to_csv(path, index=False)
    assert [each.name for each in season.plan(path).receptors] == names


def test_a_house_near_the_loud_one_is_allowed_no_more_than_it_would_be(season):
    loud = pd.read_csv(RECEPTORS).set_index(pd.read_csv(RECEPTORS).columns[0]).loc["Rose Cottage"]
    offset = loud.iloc[:2].to_numpy(dtype=float) - AT
    turn = 100 / np.linalg.norm(offset)  # the same distance from the shot, 100 m to one side
    turned = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) @ offset
    houses = pd.DataFrame([AT + offset, AT + turned], columns=["E", "N"])
    houses = houses.assign(Name=["Rose Cottage", "Next door"], Limit=3)
    cottage, neighbour = season.plan(houses, AT).receptors
    assert neighbour.monitored == "nearby" and neighbour.max_charge <= cottage.max_charge


def test_a_house_is_tried_on_its_nearest_monitors_ground_even_if_another_seems_louder(season):
    matched = PlanQuestion.of(season, table("Name,E,N,Limit\nNear,451190,5619490,3")).primary
    shot = np.array([AT], dtype=float)
    grounds = possible_grounds(matched, shot, matched.distances_from(shot), 0.95)
    assert {"Old Chapel", "Rose Cottage"} <= set(season.scale.locations(grounds.rows))


def test_a_column_of_airblast_limits_may_hold_no_limit(season, air, tmp_path):
    keep_in(tmp_path, "airblast", air, "same")
    loaded = replace(season, provenance=replace(season.provenance, home=str(tmp_path)))
    houses = pd.read_csv(RECEPTORS).assign(**{"Airblast limit (dB)": ";"})
    assert loaded.plan(houses, AT).max_charge == season.plan(RECEPTORS, AT).max_charge


def test_a_plan_is_for_the_kind_of_blast_that_is_set_or_else_the_worst():
    model = for_use(ppv.STUDY, SLIPS / "site" / "presplit.csv")
    houses = table("Name,Distance (m),Limit (mm/s)\nHill Farm,250,14.7")
    worst = model.plan(houses, charge=40)
    usual = model.plan(houses, charge=40, design={"Blast type": "Production"})
    assert (worst.verdict, worst.kind) == ("fail", "Blast type = Presplit")
    assert (usual.verdict, usual.kind) == ("pass", "Blast type = Production")
    with pytest.raises(InputError, match="'Monitor' cannot be set in a plan"):
        model.plan(houses, design={"Monitor": "School"})
