from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT
from studies.backfill.reading.results import CENSORING, LINE, RESULT, read_specimens
from studies.findings import at_level
from studies.records.planned import read_planned
from studies.records.reading import read_records
from wrf.errors import InputError

LAB = Path(__file__).parents[3] / "data" / "lab"
RECIPE = ["Mix ID", "Binder type", "Binder (%)", "Solids (%)"]
AGES = (7, 14, 28, 56)


@pytest.fixture(scope="module")
def long():
    return pd.read_csv(LAB / "long.csv")


def widen(long, *across):
    rows = [name for name in [*RECIPE, "Age (days)", "Cylinder"] if name not in across]
    return long.pivot(index=rows, columns=list(across), values="UCS (kPa)")


def assert_same(records, expected):
    assert records.schema == expected.schema
    pd.testing.assert_frame_equal(records.X, expected.X)
    for name in ("y", "groups", "order", "censoring"):
        np.testing.assert_array_equal(getattr(records, name), getattr(expected, name))


def test_cylinders_are_read_and_their_average_is_not():
    records = read_records(LAB / "cylinders.csv", LAYOUT)
    assert_same(records, read_records(LAB / "long.csv", LAYOUT))
    assert records.lines.tolist() == np.repeat(np.arange(2, 98), 3).tolist()
    assert records.unused["Avg UCS (kPa)"] == "a summary of the specimens"


@pytest.mark.parametrize(("name", "mixes"), [("twelve_mixes_wide", 12), ("days_only", 24)])
def test_a_column_for_each_age(name, mixes):
    records = read_records(LAB / f"{name}.csv", LAYOUT)
    assert records.X[records.schema.roles["age"]].tolist() == list(AGES) * mixes
    assert records.y.tolist() == pd.read_csv(LAB / f"{name}.csv").iloc[:, 4:].stack().tolist()
    assert (len(records.schema.inputs), len(set(records.groups))) == (4, mixes)


@pytest.mark.parametrize(
    "form",
    [
        "UCS {age}d #{cylinder} (kPa)",
        "ucs_{age}d_{cylinder}_kpa",
        "{age}-day cyl {cylinder} (kPa)",
        "Day {age} specimen {letter} [kPa]",
        "UCS{age}-{cylinder} (kPa)",
        "f'c {age} days {letter} (kPa)",
        "Druckfestigkeit nach {age} Tagen, Probe {cylinder} (kPa)",
    ],
)
def test_a_column_for_each_age_and_cylinder(long, form):
    wide = widen(long, "Cylinder", "Age (days)").sort_index(axis=1)
    wide.columns = [
        form.format(cylinder=c, letter="ABC"[c - 1], age=age) for c, age in wide.columns
    ]
    assert_same(read_records(wide.reset_index(), LAYOUT), read_records(long, LAYOUT))


@pytest.mark.parametrize(
    "header",
    [
        "UCS (kPa)\nMix ID,Binder type,Binder (%),Solids (%),7,14,28,56",
        "Mix ID,Binder type,Binder (%),Solids (%),UCS (kPa),,,\n,,,,7,14,28,56",
        "Mix ID,Binder type,Binder (%),Solids (%),UCS (kPa),,,\n,,,,7 d,14 d,28 d,56 d",
        "Mix ID,Binder type,Binder (%),Solids (%),1 wk,2 wks,4 wks,8 wks\n,,%,%,kPa,kPa,kPa,kPa",
        "Mix ID,Binder type,Binder (%),Solids (%),R7 (kPa),R14 (kPa),R28 (kPa),R56 (kPa)",
    ],
)
def test_ages_in_any_header_and_a_mix_written_once(long, header, tmp_path):
    wide = widen(long, "Age (days)").reset_index().astype(object)
    wide.loc[wide.pop("Cylinder") > 1, RECIPE] = None
    (tmp_path / "lab.csv").write_text(f"{header}\n{wide.to_csv(index=False, header=False)}")
    expected = read_records(long.sort_values(["Mix ID", "Cylinder"], kind="stable"), LAYOUT)
    assert_same(read_records(tmp_path / "lab.csv", LAYOUT), expected)


def test_specimens_under_any_name_are_known_by_their_mean(long):
    wide = widen(long, "Cylinder").set_axis(["Satu", "Dua", "Tiga"], axis=1)
    summaries = {"Strength (kPa)": wide.mean(axis=1).round(), "SD": wide.std(axis=1), "n": 3}
    records = read_records(wide.assign(**summaries).reset_index(), LAYOUT)
    assert_same(records, read_records(long, LAYOUT))


def test_gaps_bounds_and_a_lone_average():
    wide = pd.read_csv(LAB / "cylinders.csv").astype(object)
    wide.loc[:2, ["Cyl 1", "Cyl 2", "Cyl 3"]] = [["<50", None, "lost"], [None] * 3, [None] * 3]
    wide.loc[2, "Avg UCS (kPa)"] = None
    records = read_records(wide, LAYOUT)
    assert (records.y[:2].tolist(), records.censoring[:2].tolist()) == ([50, 182], [-1, 0])
    assert [entry.line for entry in records.cells_left_out] == [2]
    assert [entry.line for entry in records.left_out] == [4]


def test_columns_in_different_units_are_converted():
    wide = pd.read_csv(LAB / "twelve_mixes_wide.csv")
    expected = read_records(wide, LAYOUT).y
    wide["UCS 56d (MPa)"] = wide.pop("UCS 56d (kPa)") / 1000
    np.testing.assert_allclose(read_records(wide, LAYOUT).y, expected)


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [
        ("twelve_mixes_wide", "UCS 28d", 12),
        ("days_only", "28 day", 24),
        ("cylinders", "Avg UCS", 96),
    ],
)
def test_a_named_target_is_that_one_column(name, target, rows):
    records = read_records(LAB / f"{name}.csv", LAYOUT, target=target)
    assert len(records) == rows
    assert set(records.schema.inputs) <= {*RECIPE, "Age (days)"}


def test_grain_sizes_are_not_ages(long):
    sizes = {
        f"D{share}": share * long["Solids (%)"] % 7 + long.index // 96 for share in (10, 30, 60)
    }
    assert set(sizes) < set(read_records(long.assign(**sizes), LAYOUT).schema.inputs)


def test_planned_mixes_may_have_a_column_for_each_age(long):
    plan = pd.DataFrame({"Binder (%)": [5], "UCS 7d (kPa)": [400], "UCS 28d (kPa)": [None]})
    planned = read_planned(plan, read_records(long, LAYOUT).schema, LAYOUT)
    assert planned.X["Age (days)"].tolist() == [7, 28]
    assert planned.table["UCS (kPa)"].tolist() == ["400", ""]


@pytest.mark.parametrize(
    "header",
    [
        "UCS 7d,,,UCS 28d,,",
        "7 day,7 day,7 day,28 day,28 day,28 day",
        "7 days,,,28 days,,\n,,,,1,2,3,1,2,3",
        "UCS,,,,,\n,,,,7 days,,,28 days,,\n,,,,A,B,C,A,B,C",
    ],
)
def test_cylinders_under_one_heading_for_their_age(long, header, tmp_path):
    long = long[long["Age (days)"].isin([7, 28])].reset_index(drop=True)
    rows = widen(long, "Age (days)", "Cylinder").reset_index().to_csv(index=False, header=False)
    (tmp_path / "lab.csv").write_text(f"{','.join(RECIPE)},{header}\n{rows}")
    expected = read_records(long.rename(columns={"UCS (kPa)": "UCS"}), LAYOUT)
    assert_same(read_records(tmp_path / "lab.csv", LAYOUT), expected)


def test_other_results_at_an_age_are_neither_strengths_nor_inputs():
    wide = pd.read_csv(LAB / "twelve_mixes_wide.csv")
    others = {"E 7d (MPa)": np.arange(12.0) ** 2, "Gain 28/7": wide.iloc[:, 6] / wide.iloc[:, 4]}
    assert_same(read_records(wide.assign(**others), LAYOUT), read_records(wide, LAYOUT))


def test_ages_in_months_and_an_age_at_which_nothing_had_set():
    wide = pd.read_csv(LAB / "twelve_mixes_wide.csv").assign(**{"UCS 12 h": "too soft"})
    records = read_records(wide.rename(columns={"UCS 56d (kPa)": "UCS 3 months"}), LAYOUT)
    assert records.X["Age (days)"][:5].tolist() == [0.5, 7, 14, 28, 90]
    assert records.censoring[:2].tolist() == [-1, 0]
    with pytest.raises(InputError, match="age of 'UCS 2 kk' is unclear"):
        read_records(wide.rename(columns={"UCS 56d (kPa)": "UCS 2 kk"}), LAYOUT)


def test_a_long_sheets_summaries_are_no_inputs(long):
    specimens = long.groupby(["Mix ID", "Age (days)"])["UCS (kPa)"]
    summaries = {"Avg UCS (kPa)": specimens.transform("mean"), "SD": specimens.transform("std")}
    summaries["n"] = 2 + long.index // 3 % 2
    assert_same(read_records(long.assign(**summaries), LAYOUT), read_records(long, LAYOUT))


@pytest.mark.parametrize(
    "form",
    ["Puristuslujuus {} vrk (kPa)", "Wytrzymałość po {} dniach [kPa]", "{}일 압축강도 (kPa)"],
)
def test_strengths_in_an_unknown_language_are_a_guess_by_their_unit(form):
    wide = pd.read_csv(LAB / "twelve_mixes_wide.csv")
    records = read_records(wide.set_axis([*RECIPE, *map(form.format, AGES)], axis=1), LAYOUT)
    assert_same(records, read_records(wide, LAYOUT))
    assert "as a guess; --target" in records.notes[0]


@pytest.mark.parametrize(
    ("form", "numbers"),
    [("Modulus {}d (MPa)", AGES), ("E {}d (MPa)", AGES), ("Lujuus {} kk (MPa)", (1, 2, 3, 6))],
)
def test_other_pressures_and_unknown_periods_are_not_guessed(form, numbers):
    wide = pd.read_csv(LAB / "twelve_mixes_wide.csv")
    with pytest.raises(InputError, match="--target"):
        read_records(wide.set_axis([*RECIPE, *map(form.format, numbers)], axis=1), LAYOUT)


@pytest.mark.parametrize("later", [7, 3])
def test_an_age_of_zero_is_an_age_under_an_unknown_word(later):
    sheet = pd.DataFrame({"Binder (%)": np.arange(3.0, 15.0)})
    for days in (0, later):
        sheet[f"Festigkeitswert {days}d (kPa)"] = (5 + 10 * days) * sheet["Binder (%)"]
    records = read_records(sheet, LAYOUT)
    assert set(records.X[records.schema.roles["age"]]) == {0, later}


@pytest.mark.parametrize(
    ("names", "scale", "summarise"),
    [
        (["Cyl 1", "Cyl 2", "Cyl 3"], 1, lambda wide: wide.mean(axis=1)),
        (["S1 (MPa)", "S2 (MPa)", "S3 (MPa)"], 0.001, lambda wide: wide.mean(axis=1)),
        (["A", "B", "C"], 1, lambda wide: wide.median(axis=1)),
        (["Cyl 1", "Cyl 2", "Cyl 3"], 1, lambda wide: (wide.sum(axis=1) - wide.min(axis=1)) / 2),
    ],
)
def test_specimens_are_read_rather_than_a_strength_that_summarises_them(
    long, names, scale, summarise
):
    wide = widen(long, "Cylinder").set_axis(names, axis=1)
    sheet = (wide * scale).assign(**{"UCS (kPa)": summarise(wide).round()}).reset_index()
    records, expected = read_records(sheet, LAYOUT), read_records(long, LAYOUT)
    np.testing.assert_allclose(records.y, expected.y)
    for schema in (records.schema, expected.schema):
        specimens = read_specimens(sheet, schema)
        np.testing.assert_allclose(specimens.stated[RESULT], expected.y)
        assert {each.level for each in specimens.findings} == {"detail"}


def loads_of(strengths, heading="Load {} (kN)"):
    """For cylinders of 100 mm."""
    return (strengths * 0.00785).round(3).rename(columns=heading.format)


@pytest.mark.parametrize("heading", ["Load {} (kN)", "Cyl {} (kN)", "Carga {} (kg)"])
def test_specimens_strengths_are_worked_out_from_their_loads_and_their_mean(long, heading):
    wide = widen(long, "Cylinder")
    diameters = (100 + wide % 3 / 10).rename(columns="Diameter {} (mm)".format)
    sheet = loads_of(wide, heading).join(diameters)
    sheet = sheet.assign(**{"UCS (kPa)": wide.mean(axis=1).round()}).reset_index()
    records, expected = read_records(sheet, LAYOUT), read_records(long, LAYOUT)
    assert records.schema.inputs == expected.schema.inputs
    np.testing.assert_allclose(records.y, expected.y, rtol=0.01)
    specimens = read_specimens(sheet.head(2), expected.schema)
    np.testing.assert_allclose(specimens.stated[RESULT], expected.y[:6], rtol=0.01)
    for findings in (records.findings, specimens.findings):
        (warning,) = at_level(findings, "caution", "open")
        assert warning.level == "caution" and heading.format(1) in warning.text


def test_loads_at_each_age_are_read_in_the_unit_of_their_mean(long):
    long = long[long["Age (days)"].isin([7, 28])].reset_index(drop=True)
    wide = widen(long, "Age (days)", "Cylinder")
    sheet = loads_of(wide[7], "7d load {} (kN)").join(loads_of(wide[28], "28d load {} (kN)"))
    sheet["UCS 7d (kPa)"], sheet["UCS 28d (MPa)"] = (
        wide[7].mean(axis=1),
        wide[28].mean(axis=1) / 1e3,
    )
    records = read_records(sheet.reset_index(), LAYOUT)
    np.testing.assert_allclose(records.y, long["UCS (kPa)"], rtol=0.01)


def test_a_weak_load_counts_even_if_the_mean_leaves_it_out_or_is_missing(long):
    loads = [[4, 4, 4], [3, 4, 4], ["crumbled", 4, 4], [1, 1, 1], [5, 5, 5], [None] * 3]
    loads, means = [*loads, [2, 3, 3]], [400, 400, 400, 400, 500, 350, None]
    sheet = pd.DataFrame(loads, columns=["Load 1 (kN)", "Load 2 (kN)", "Load 3 (kN)"])
    sheet = sheet.assign(**{"Binder (%)": 5, "Age": 28, "UCS (kPa)": means})
    stated = read_specimens(sheet, read_records(long, LAYOUT).schema).stated
    assert stated.groupby(LINE)[RESULT].min().tolist() == [400, 300, 400, 400, 500, 350, 200]
    assert stated[LINE][stated[CENSORING] < 0].tolist() == [4]


@pytest.mark.parametrize(("load_cell", "mean_cell"), [("{}", "{}"), ("{} kN", "{} kPa")])
def test_a_dropped_load_raises_no_strength_and_cells_may_state_units(long, load_cell, mean_cell):
    loads = [[4, 4, 4], [5, 5, 5], [3, 4, 5], [0.4, 4, 4]]
    sheet = pd.DataFrame(loads, columns=["Load 1", "Load 2", "Load 3"]).map(load_cell.format)
    means = [mean_cell.format(each) for each in (400, 500, 400, 400)]
    sheet = sheet.assign(**{"Binder (%)": 5, "Age": 28, "UCS (kPa)": means})
    stated = read_specimens(sheet, read_records(long, LAYOUT).schema).stated
    assert stated[RESULT].tolist()[6:] == [300, 400, 500, 40, 400, 400]


def test_loads_are_not_read_beside_their_specimens_own_strengths():
    wide = pd.read_csv(LAB / "cylinders.csv")
    loads = loads_of(wide[["Cyl 1", "Cyl 2", "Cyl 3"]].set_axis([1, 2, 3], axis=1))
    assert_same(read_records(wide.join(loads), LAYOUT), read_records(wide, LAYOUT))


def test_an_unknown_series_that_follows_the_strength_gets_a_caution(long):
    wide = widen(long, "Cylinder")
    sheet = loads_of(wide, "Kuorma {}").assign(**{"UCS (kPa)": wide.mean(axis=1).round()})
    cautions = at_level(read_records(sheet.reset_index(), LAYOUT).findings, "caution")
    assert any("a single specimen may be weaker" in each.text for each in cautions)


def test_a_censored_result_keeps_its_columns_unit_whatever_its_sign(long):
    late = ["1", ">2", "≥2", ">=2", "≤0.2", "<=0.2"]
    sheet = pd.DataFrame({"Binder (%)": 5, "UCS 7d (kPa)": 100, "UCS 28d (MPa)": late})
    stated = read_specimens(sheet, read_records(long, LAYOUT).schema).stated
    assert stated[RESULT].tolist()[1::2] == [1000, 2000, 2000, 2000, 200, 200]
