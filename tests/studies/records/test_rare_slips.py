"""Slips that no sample sheet has, each of which would otherwise be misread or crash."""

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT as LAB
from studies.blasting.reading.layout import LAYOUT as SITE
from studies.findings import at_level
from studies.general import LAYOUT as GENERAL
from studies.records.dates import as_date, read_dates
from studies.records.planned import read_planned
from studies.records.reading import read_records
from wrf.errors import InputError
from wrf.tables.table import Column

UCS = "UCS (MPa)"


def test_a_verdict_is_no_input(lab):
    lab["Check"] = np.where(lab[UCS] > 1.5, "Pass", "Fail")
    assert "Check" in read_records(lab, LAB).unused


def test_another_strength_under_an_unknown_heading_is_no_input(lab):
    mixes = lab[lab["Age"] == 28]
    tensile = 0.01 * mixes[UCS] * np.random.default_rng(0).lognormal(0, 0.1, len(mixes))
    assert "Veto (MPa)" in read_records(mixes.assign(**{"Veto (MPa)": tensile}), LAB).unused


def test_unnamed_directions_are_no_inputs_with_one_reading_for_each_blast(site):
    shares = np.random.default_rng(0).permuted(np.tile([1, 0.7, 0.45], (60, 1)), axis=1)
    site[["Eka", "Toka", "Kolmas"]] = site["PPV"].to_numpy()[:, None] * shares
    assert read_records(site.assign(Blast=range(60)), SITE).schema.inputs == ["D (m)", "Q (kg)"]


def test_an_unknown_ingredient_of_mixes_tested_at_one_age_each_is_an_input():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"Binder (%)": random.choice([4, 8], 40), "Age": [7, 28] * 20})
    table["Kuona"] = random.uniform(0, 50, 40).round(1)
    table[UCS] = table["Binder (%)"] * random.lognormal(0, 0.2, 40)
    assert "Kuona" in read_records(table, LAB).schema.inputs


def test_codes_that_share_one_recipe_are_a_factor(lab):
    lab = lab.assign(**{"Binder (%)": 5, "Solids (%)": 74})
    lab["Jäte"] = [f"J{row // 3}" for row in range(len(lab))]
    assert "Jäte" in read_records(lab, LAB).schema.inputs


def test_9999_in_place_of_a_strength_is_open(lab):
    lab.loc[4, UCS] = 9999
    (point,) = at_level(read_records(lab, LAB).findings, "open")
    assert point.lines == (6,)


def test_a_general_table_leaves_out_a_word_with_a_caution(site):
    site = site.astype(object)
    site.loc[4, "PPV"] = "smudged"
    records = read_records(site, GENERAL, target="PPV")
    (finding,) = at_level(records.findings, "open", "caution")
    assert (finding.level, finding.lines, len(records)) == ("caution", (6,), 59)


def test_components_in_different_units_are_refused(site):
    site[["Tran (mm/s)", "Vert (in/s)", "Long (mm/s)"]] = np.tile(site.pop("PPV"), (3, 1)).T
    with pytest.raises(InputError, match="differ in unit"):
        read_records(site, SITE)


def test_a_sheet_with_nothing_to_use_is_refused_with_the_cause(site):
    with pytest.raises(InputError, match=r"No row .* Line 2: D \(m\) cannot be 0"):
        read_records(site.assign(**{"D (m)": 0}), SITE)
    with pytest.raises(InputError, match="no column to predict from"):
        read_records(site[["PPV"]], GENERAL, target="PPV")


def test_an_unreadable_cell_of_a_planned_row_gets_a_caution(site):
    site["Burden (m)"] = np.resize([3.0, 3.5, 4.0], len(site))
    rows = site[:3].assign(**{"Burden (m)": [3, "3-4", 4]})
    planned = read_planned(rows, read_records(site, SITE).schema, SITE)
    assert [each.lines for each in at_level(planned.findings, "caution")] == [(3,)]


@pytest.mark.parametrize(
    "cell",
    ["2025/3/31", "31.03.25 14:05", "3/31/2025", "Mon 31-Mar-25", "March 31, 2025", "31 mars 2025"],
)
def test_the_usual_ways_to_write_a_date(cell):
    cells = np.array([cell], dtype=object)
    column = Column("Date", "", cells, np.array([np.nan]), np.array([""], dtype=object))
    assert as_date(read_dates(column).days[0]) == "2025-03-31"


def test_planned_cylinders_are_rows_even_if_the_records_have_no_age(samples):
    table = pd.read_csv(samples / "lab" / "cylinders.csv")
    (age,) = table.filter(like="Age")
    table = table[table.pop(age) == 28]
    records = read_records(table, LAB)
    assert len(read_planned(table, records.schema, LAB).X) == len(records) == 3 * len(table)


def test_no_label_of_the_blast_is_taken_as_the_monitor(site):
    blasts = pd.factorize(site["Blast"])[0]
    site["Stope location"] = np.array(["North", "South"])[blasts % 2]
    site["Closest monitor"] = np.array(["Mill", "Farm", "School"])[blasts % 3]
    assert "location" not in read_records(site, SITE).schema.roles


def test_a_year_of_three_digits_is_not_read_by_its_first_two():
    cells = np.array(["31 Mar 202"], dtype=object)
    column = Column("Date", "", cells, np.array([np.nan]), np.array([""], dtype=object))
    assert np.isnan(read_dates(column).days[0])


def test_a_class_that_goes_with_the_distance_is_no_leak(site):
    is_near = np.arange(len(site)) % 3 == 0
    site.loc[is_near, "D (m)"] /= 30
    site.loc[is_near, "PPV"] *= 30**1.6
    site["Rock"] = np.where(is_near, "granite", "shale")
    assert "Rock" in read_records(site, SITE).schema.inputs


def test_a_column_of_text_with_a_few_numbers_is_not_guessed_to_be_the_age(lab):
    mixes = lab[lab.pop("Age") == 28]
    mixes = mixes.assign(Hylly=["7", "28", *["left", "right"] * 5])
    assert "age" not in read_records(mixes, LAB).schema.roles


def test_more_results_on_another_narrow_sheet_are_open(lab, tmp_path):
    mixes, path = lab.loc[lab["Age"] == 28, ["Binder (%)", UCS]], tmp_path / "lab.xlsx"
    with pd.ExcelWriter(path) as book:
        mixes.to_excel(book, sheet_name="May", index=False)
        (mixes * [1, 0.5]).to_excel(book, sheet_name="June", index=False)
    (point,) = at_level(read_records(path, LAB, sheet="May").findings, "open")
    assert "'June'" in point.text


def test_components_are_compared_in_one_unit(site):
    ppv = site.pop("PPV")
    site["Tran (mm/s)"] = ["0.5 in/s", *ppv[1:]]
    site["Vert (mm/s)"] = [4.5, *ppv[1:] / 2]
    site["Long (mm/s)"] = [3, *ppv[1:] / 3]
    assert read_records(site, SITE).y[0] == pytest.approx(12.7)


def test_a_column_of_units_applies_to_censored_results_too(site):
    site["PPV"] = [">2", *site["PPV"][1:]]
    site["Unit"] = ["in/s", *["mm/s"] * 59]
    records = read_records(site, SITE)
    assert (records.y[0], records.censoring[0]) == (pytest.approx(50.8), 1)


def test_a_column_that_is_always_an_overflow_code_is_no_condition(site):
    assert read_records(site.assign(Gain=9.9e37), SITE).schema.constants == {}
