import numpy as np
import pytest
from driving import answer, call

from studies.blasting import new_site

NEW = ("charge", "--new-site")


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.99])
def test_the_prior_never_allows_more_than_oriards_line_for_heavy_confinement(confidence):
    distances = np.geomspace(5, 5000, 30)
    table = new_site().charge_table([f"{d} m" for d in distances], "10 mm/s", confidence)
    by_line = (distances / (4322 / 10) ** (1 / 1.6)) ** 2
    assert (table["max_charge"] <= by_line).all() and table["max_charge"].is_monotonic_increasing
    assert (table["max_charge"] > 0.1 * by_line).all()


def test_the_users_law_is_a_median_to_which_the_scatter_is_added(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = (*NEW, "--law", "1140,1.6", "--distance", "300 m", "--limit", "10 mm/s")
    by_median = (300 / (1140 / 10) ** (1 / 1.6)) ** 2
    assert answer(*asked, "--confidence", 0.5)["max_charge"] == pytest.approx(by_median, rel=1e-3)
    expected = by_median / np.exp(1.645 * 0.55 / 0.8)
    assert answer(*asked)["max_charge"] == pytest.approx(expected, rel=1e-3)
    assert not list(tmp_path.iterdir())


def test_a_question_in_feet_is_answered_in_pounds():
    metric = answer(*NEW, "--distance", "304.8 m", "--limit", "12.7 mm/s")
    us = answer(*NEW, "--distance", "1000 ft", "--limit", "0.5 in/s")
    assert us["units"]["max_charge"] == "lb"
    assert us["max_charge"] * 0.45359237 == pytest.approx(metric["max_charge"], rel=1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*NEW, "--distance", "300", "--limit", "10 mm/s"], "'300 m'"),
        ([*NEW, "--distance", "300 m", "--limit", "10"], "'10 mm/s'"),
        ([*NEW, "--charge", "50", "--limit", "osmre"], "'50 kg'"),
        ([*NEW, "--distance", "300 m", "--limit", "5 kg"], "units must be"),
        ([*NEW, "--distance", "300 m", "--limit", "osmre", "--law", "1140"], "K,b"),
        ([*NEW, "--distance", "300 m", "--limit", "osmre", "--law", "1140,-1.6"], "b from 0"),
        (["charge", "--distance", "300", "--limit", "5", "--law", "1140,1.6"], "add --new-site"),
    ],
)
def test_nothing_is_guessed(words, message):
    result = call(*words)
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


def test_a_law_in_a_question_in_feet_must_say_its_units():
    asked = (*NEW, "--law", "160,1.6", "--distance", "1000 ft", "--limit", "1 in/s")
    refused = call(*asked)
    assert refused.exit_code == 2 and "--law-units" in refused.stderr
    assert answer(*asked, "--law-units", "us")["max_charge"] == pytest.approx(569, rel=0.005)
    assert answer(*asked, "--law-units", "metric")["max_charge"] == pytest.approx(6624, rel=0.005)


@pytest.mark.parametrize(("length", "reading"), [("m", "10 mm/s"), ("ft", "0.5 in/s")])
def test_a_new_site_is_planned_for_its_receptors_in_their_units(tmp_path, length, reading):
    houses = tmp_path / "houses.csv"
    headings = f"Name,E ({length}),N ({length}),Limit"
    houses.write_text(f"{headings}\nFar,0,900,osmre\nNear,400,0,{reading}")
    words = ("plan", "--new-site", "--receptors", houses, "--at", "0,0", "--home", tmp_path)
    plan = answer(*words, "--charge", "500 kg")
    alone = answer(*NEW, "--distance", f"400 {length}", "--limit", reading)
    assert (plan["governed_by"], plan["verdict"]) == ("Near", "fail")
    assert plan["max_charge"] == pytest.approx(alone["max_charge"], rel=1e-3)
    assert plan["units"]["max_charge"] == alone["units"]["max_charge"]
    assert call(*words, "--output", tmp_path / "shot.html").exit_code == 0


@pytest.mark.parametrize("headings", ["Distance,Limit (mm/s)", "Distance (m),Limit"])
def test_a_new_sites_receptors_must_state_their_units(tmp_path, headings):
    (tmp_path / "houses.csv").write_text(f"Name,{headings}\nMill,400,5")
    result = call("plan", "--new-site", "--receptors", tmp_path / "houses.csv", "--home", tmp_path)
    assert result.exit_code == 2 and "must state their units" in result.stderr


@pytest.mark.parametrize(("feet", "pounds"), [(300, 36), (1100, 400), (6500, 10_000)])
def test_osmre_comes_with_the_charge_of_its_scaled_distance_rule(feet, pounds):
    asked = (*NEW, "--distance", f"{feet} ft", "--limit")
    found = answer(*asked, "osmre")
    assert found["unmonitored_charge"] == pounds and "seismograph" in " ".join(found["notes"])
    assert "unmonitored charge" in call(*asked, "osmre").stdout
    assert "unmonitored" not in call(*asked, "1 in/s").stdout


def test_a_site_whose_sheet_has_rows_is_no_longer_new(tmp_path):
    (tmp_path / "site.toml").write_text('data = "log.csv"')
    words = (*NEW, "--distance", "300 m", "--limit", "5 mm/s", "--home", tmp_path)
    assert call(*words).exit_code == 0
    (tmp_path / "log.csv").write_text("Distance (m),MIC (kg),PPV (mm/s)\n")
    assert call(*words).exit_code == 0
    (tmp_path / "log.csv").write_text("Distance (m),MIC (kg),PPV (mm/s)\n300,5,6.8\n")
    assert "has records in log.csv" in call(*words).stderr
