"""Sheets in which a column is not what its heading suggests."""

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.findings import at_level
from studies.records.planned import read_planned
from studies.records.reading import read_records
from wrf.errors import InputError

LAW = ["D (m)", "Q (kg)"]


@pytest.mark.parametrize(
    ("name", "rows", "unused"),
    [
        ("copy_of_target.csv", 60, "Blast No|Result"),
        ("other_results.csv", 40, "Fragmentation|Backbreak (m)"),
        ("vector_sum.csv", 40, "Vertical (mm/s)|Longitudinal (mm/s)|Transverse (mm/s)"),
        ("xyz_sum.csv", 40, "X|Y|Z|SUM"),
        ("bench_location.csv", 40, "Shot|Vibrometer"),
        ("stray_cell.xlsx", 60, "Blast No"),
        ("wide_hidden_sheet.xlsx", 60, "Blast No"),
    ],
)
def test_what_a_sites_sheet_leaves_out(samples, name, rows, unused):
    records = read_records(samples / "site" / name, PPV)
    assert (len(records), list(records.unused)) == (rows, unused.split("|"))
    assert list(records.schema.roles) == ["distance", "charge"]


@pytest.mark.parametrize(("name", "count"), [("many_houses", 51), ("chinese_monitors", 3)])
def test_a_sites_locations(samples, name, count):
    schema = read_records(samples / "site" / f"{name}.csv", PPV).schema
    assert len(schema.levels[schema.roles["location"]]) == count


def test_the_header_is_below_the_comment(samples):
    records = read_records(samples / "site" / "comment_line.csv", PPV)
    assert (records.schema.inputs, records.lines[0]) == (["distance_m", "charge_kg"], 3)


def test_the_components_show_a_vector_sum(samples):
    notes = read_records(samples / "site" / "vector_sum.csv", PPV).notes
    assert any("show that 'PPV (mm/s)' is the vector sum" in note for note in notes)


def test_a_place_and_its_distance_are_no_components(site):
    site[["X", "Y", "Z"]] = site["D (m)"].to_numpy()[:, None] * [0.6, 0.64, 0.48]
    with pytest.raises(InputError, match="--target"):
        read_records(site.drop(columns="PPV"), PPV)


def test_a_unit_of_the_wrong_kind_fills_a_role_only_when_asked(samples):
    path = samples / "site" / "linear_charge.csv"
    with pytest.raises(InputError, match=r"wrong unit \(kg/m\).*--charge-column"):
        read_records(path, PPV)
    schema = read_records(path, PPV, roles={"charge": "Linear charge (kg/m)"}).schema
    assert schema.roles["charge"] == "Linear charge (kg/m)"


@pytest.mark.parametrize(
    "name", ["Charge kg/m", "Charge per metre", "Charge (lbs/ft)", "Charge [kg/t]", "Q (MJ)"]
)
def test_a_rate_is_no_charge(site, name):
    wrong = site.rename(columns={"Q (kg)": name})
    with pytest.raises(InputError, match="wrong unit"):
        read_records(wrong, PPV)
    with pytest.raises(InputError):
        read_planned(wrong, read_records(site, PPV).schema, PPV)


@pytest.mark.parametrize("name", ["Hałas dBA", "Шум, дБ", "Lpeak (dB re 20 µPa)", "噪声/分贝"])
def test_decibels_are_a_measurement(site, name):
    site[name] = np.random.default_rng(0).uniform(100, 130, len(site))
    assert read_records(site, PPV).schema.inputs == LAW


@pytest.mark.parametrize(
    "restate",
    [
        lambda site: (site["PPV"] / 25.4).round(3),
        lambda site: 20 * np.log10(site["PPV"] * 1e6),
        lambda site: site["PPV"].groupby(site["Blast"]).transform("mean").round(2),
        lambda site: site["PPV"].groupby(site["Blast"]).transform("max"),
        lambda site: (site["PPV"] * (site["D (m)"] / site["Q (kg)"] ** 0.5) ** 1.6).round(),
        lambda site: site["PPV"] * np.random.default_rng(0).lognormal(0, 0.1, len(site)),
        lambda site: np.where(site["PPV"] > 3, "loud", "quiet"),
    ],
    ids=["unit", "level", "mean", "maximum", "constant", "noisy", "class"],
)
def test_the_target_again_is_an_input_only_when_asked(site, restate):
    site["Other"] = restate(site)
    records = read_records(site, PPV)
    assert records.schema.inputs == LAW
    assert any("'Other'" in note and "--inputs" in note for note in records.notes)
    assert "Other" in read_records(site, PPV, inputs=["Other"]).schema.inputs


def test_a_strong_cause_is_no_leak(site, lab):
    random = np.random.default_rng(0)
    site["Burden (m)"] = random.uniform(2, 6, len(site))
    site["PPV"] *= site["Burden (m)"] ** 2
    assert "Burden (m)" in read_records(site, PPV).schema.inputs
    lab["Fines"] = np.repeat(random.uniform(10, 60, 12), 3)
    lab["UCS (MPa)"] *= lab["Fines"]
    assert "Fines" in read_records(lab, BACKFILL).schema.inputs


def test_a_place_that_is_the_blasts_own_is_no_monitor(site):
    site["Stope location"] = np.where(site["Blast"] % 2, "North", "South")
    records = read_records(site, PPV)
    assert "location" not in records.schema.roles
    assert any("--location-column" in note for note in records.notes)
    houses = site.rename(columns={"Stope location": "Location"})
    assert read_records(houses, PPV).schema.roles["location"] == "Location"


def test_numbers_of_blasts_and_instruments_under_any_name(site):
    site = site.rename(columns={"Blast": "Räjäytys"}).assign(Laite=[41207, 38112, 41208] * 20)
    assert read_records(site, PPV).schema.inputs == LAW


@pytest.mark.parametrize(
    ("name", "target", "inputs", "mixes"),
    [
        ("steps_of_one", None, "Fly ash|Activator", 30),
        ("fines_content", "qu", "FC|Cement (%)|Curing (days)", 24),
        ("fines_content", None, "FC|Cement (%)|Curing (days)", 24),
        ("fc_28d", None, "Slag (kg/m3)|Molarity_M", 30),
        ("job_columns", None, "Cement|Water|Age", 12),
    ],
)
def test_a_laboratorys_inputs_and_mixes(samples, name, target, inputs, mixes):
    records = read_records(samples / "lab" / f"{name}.csv", BACKFILL, target=target)
    assert (records.schema.inputs, len(set(records.groups))) == (inputs.split("|"), mixes)


@pytest.mark.parametrize(
    ("name", "rows", "groups", "too_weak"),
    [
        ("long", 288, 24, 0),
        ("twelve_mixes", 144, 12, 0),
        ("never_set", 288, 24, 9),
        ("uneven_scatter", 288, 24, 0),
        ("plant_log", 600, 300, 0),
    ],
)
def test_a_laboratorys_rows_and_groups(samples, name, rows, groups, too_weak):
    records = read_records(samples / "lab" / f"{name}.csv", BACKFILL)
    assert (len(records), len(set(records.groups))) == (rows, groups)
    assert records.y[records.censoring == -1].tolist() == [50] * too_weak
    assert list(records.schema.roles) == ["age", "binder", "solids"]


def test_molarity_is_no_length(samples):
    schema = read_records(samples / "lab" / "fc_28d.csv", BACKFILL).schema
    assert schema.units == {"fc 28-d (MPa)": "MPa", "Slag (kg/m3)": "kg/m³"}


@pytest.mark.parametrize(
    ("name", "role", "first"),
    [
        ("percent_cells.xlsx", "binder", [3, 3]),
        ("percent_cells.xlsx", "solids", [70, 70]),
        ("age_zero.csv", "age", [0, 7]),
        ("serial_dates.csv", "age", [7, 28]),
    ],
)
def test_a_laboratorys_values(samples, name, role, first):
    records = read_records(samples / "lab" / name, BACKFILL)
    assert records.X[records.schema.roles[role]][:2].tolist() == first


def test_bookkeeping_under_any_name_parts_no_mix_but_a_factor_does(lab):
    both = pd.concat([lab.assign(Kind="A"), lab.assign(Kind="B")], ignore_index=True)
    both["UCS (MPa)"] *= np.where(both["Kind"] == "A", 1, 1.21)
    both["Kaupunki"] = np.random.default_rng(0).choice(["Oulu", "Turku"], len(both))
    records = read_records(both, BACKFILL)
    assert (list(records.unused), len(set(records.groups))) == (["Kaupunki"], 24)


def test_a_weak_match_is_shown_as_a_guess(lab):
    assert not any("guess" in note for note in read_records(lab, BACKFILL).notes)
    notes = read_records(lab.rename(columns={"Age": "T"}), BACKFILL).notes
    assert "'T' is taken as the curing age, as a guess; --age-column changes that." in notes


def test_one_fraction_among_percentages_is_pointed_out(lab):
    lab["Binder (%)"] = [0.03, *lab["Binder (%)"][1:]]
    (point,) = at_level(read_records(lab, BACKFILL).findings, "open")
    assert point.lines == (2,) and "0.03 is about 200 times below" in point.text


def test_one_label_with_a_stop_or_in_wide_letters(lab):
    lab["Binder type"] = ["GU.", "ＧＵ", *["GU"] * 16, *["Slag"] * 18]
    assert read_records(lab, BACKFILL).schema.levels["Binder type"] == ["GU", "Slag"]


def test_fractions_under_a_heading_in_percent_are_pointed_out(lab):
    lab["Binder (%)"] /= 100
    assert any("never over 1" in note for note in read_records(lab, BACKFILL).notes)


@pytest.mark.parametrize("written", ["3 de marzo de 2025", "3. März 2025", "2025年3月3日", 45719])
def test_one_date_in_two_spellings(site, written):
    dates = pd.Timestamp("2025-03-02") + pd.to_timedelta(site["Blast"], "D")
    site["Date"] = [written, *dates.dt.strftime("%Y-%m-%d")[1:]]
    records = read_records(site.drop(columns="Blast"), PPV)
    assert records.groups.tolist() == np.repeat(np.arange(20), 3).tolist()


@pytest.mark.parametrize("column", ["PPV", "D (m)"])
def test_a_huge_number_costs_its_row(site, column):
    site.loc[3, column] = 1e300
    (entry,) = read_records(site, PPV).left_out
    assert entry.reason == f"{column}: 1e+300 is too large to be a measurement"


def test_a_file_of_copies_is_refused_as_one(site):
    with pytest.raises(InputError, match="57 are exact copies"):
        read_records(pd.concat([site[:3]] * 20), PPV)


def test_a_waveform_is_refused_with_what_to_export(site):
    seconds = np.arange(1024) / 1024
    wave = pd.DataFrame({"Time": seconds, "PPV": np.sin(90 * seconds), "Distance": 300, "MIC": 50})
    with pytest.raises(InputError, match=r"waveform.*event list"):
        read_records(wave, PPV)


def test_a_number_of_each_specimens_own_parts_no_mix(lab):
    lab["Bon"] = np.random.default_rng(0).integers(1000, 9999, len(lab))
    assert len(set(read_records(lab, BACKFILL).groups)) == 12


def test_one_blast_in_three_spellings(site):
    forms = ["B-%02d", "b 0%d", "B%d"] * 20
    site["Blast"] = [form % blast for form, blast in zip(forms, site["Blast"], strict=True)]
    assert len(set(read_records(site, PPV).groups)) == 20


def test_directions_are_known_without_their_names(site):
    shares = np.random.default_rng(0).uniform(0.3, 1, (60, 3))
    directions = site["PPV"].to_numpy()[:, None] * shares
    assert read_records(site.assign(A=directions[:, 0]), PPV).schema.inputs == LAW
    site[["R", "T", "V", "VS"]] = np.c_[directions, np.linalg.norm(directions, axis=1)]
    records = read_records(site.drop(columns="PPV"), PPV)
    assert (records.schema.inputs, records.y.tolist()) == (LAW, directions.max(axis=1).tolist())
