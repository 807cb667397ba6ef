"""A mix is offered with all that made it as strong as it was. The sheets are simulated."""

import numpy as np
import pandas as pd
import pytest
from driving import SLIPS, for_use

from benchmarks.strength_model.laboratory import AGE, BINDER, SOLIDS, TYPE, UCS, Laboratory, grid
from studies.backfill import STUDY
from studies.findings import OpenPointError, at_level
from wrf import InputError

LAB, CEMENT, SLAG = SLIPS / "lab", "Cement (kg/m3)", "Slag (kg/m3)"
DESIGN = grid(["GU"], (3, 4, 5, 6, 7, 9), (70, 72, 74, 76, 78))
SHEET = Laboratory().sheet(DESIGN, np.random.default_rng(0)).drop(columns=TYPE)
SHEET = SHEET[SHEET[AGE].isin([7, 28])].reset_index(drop=True)
MARKED = (SHEET[BINDER] == 4) & (SHEET[SOLIDS] > 70)


@pytest.fixture
def model_of(tmp_path):
    def read(sheet, settled=()):
        sheet.to_csv(tmp_path / "lab.csv", index=False)
        return for_use(STUDY, tmp_path / "lab.csv", settled)

    return read


def with_column(heading, value, others=None, gain=1.2):
    cells = pd.Series(value, SHEET.index, dtype=object).where(MARKED, others)
    return SHEET.assign(**{heading: cells, UCS: SHEET[UCS] * np.where(MARKED, gain, 1)})


def open_points(model):
    return at_level(model.provenance.findings, "open")


@pytest.mark.parametrize("name", ["rare_zero", "rare_blank"])
def test_slag_that_few_mixes_have_is_offered_with_them(name):
    model = for_use(STUDY, LAB / f"{name}.csv")
    mixes = model.mixes("35 MPa").table
    assert model.schema.inputs == [CEMENT, SLAG]
    assert (mixes[CEMENT] + mixes[SLAG] > 340).all() and (mixes[SLAG] > 0).any()
    assert model.predict(pd.DataFrame({CEMENT: [200], SLAG: 0}))["lower"].item() < 20


@pytest.mark.parametrize(
    ("heading", "value", "others", "none"),
    [
        ("Fly ash (%)", 1.5, None, 0),
        ("Fibre", "0.5 kg/m3", "-", 0),
        ("Admixture", "Accelerator X", None, "none"),
    ],
)
def test_an_additive_that_most_mixes_lack_is_an_input(model_of, heading, value, others, none):
    model = model_of(with_column(heading, value, others))
    has_none = model.records.X[heading] == none
    assert not open_points(model) and (has_none != MARKED[model.records.lines - 2].to_numpy()).all()


def test_a_gap_among_doses_of_slag_is_asked_about(model_of):
    sheet = SHEET.assign(**{"Slag (%)": (SHEET[SOLIDS] % 4).mask(SHEET["Mix ID"] == "M007")})
    (point,) = open_points(model_of(sheet))
    assert "'Slag (%)' is empty on lines 44" in point.text
    assert not open_points(model_of(sheet, point.ways))


@pytest.mark.parametrize(
    ("heading", "value"),
    [("Masuunikuona (%)", 1.5), ("Kovetus", "höyry"), ("Remarks", "oven cured")],
)
def test_an_unused_column_that_marks_stronger_mixes_is_open(model_of, heading, value):
    sheet = with_column(heading, value)
    with pytest.raises(OpenPointError, match="stronger than the inputs explain") as refusal:
        model_of(sheet).mixes(600, 28)
    (point,) = refusal.value.findings
    for way in point.ways:
        model = model_of(sheet, [way])
        assert not open_points(model)
        assert (heading in model.schema.inputs) == way.means.startswith("part")
    assert not open_points(model_of(with_column(heading, value, gain=1)))


def test_a_remark_on_weak_results_is_not_taken_for_their_cause(model_of):
    assert not open_points(model_of(with_column("Remarks", "low", gain=0.8)))


def test_cubes_and_cylinders_are_kept_apart():
    model = for_use(STUDY, LAB / "cube_cylinder.csv")
    with pytest.raises(InputError, match="pool 2 types of specimen"):
        model.mixes(36, 28)
    assert model.mixes(36, 28, settings={"Specimen type": "cylinder"}).table.at[0, CEMENT] >= 360


@pytest.mark.parametrize(
    ("heading", "value", "others", "types"),
    [
        ("Specimen", "Cube", "Cyl.", ["cube", "cylinder"]),
        ("Mould", "50 x 100", "100x200", ["100x200", "50x100"]),
    ],
)
def test_a_column_of_shapes_keeps_them_apart(model_of, heading, value, others, types):
    model = model_of(with_column(heading, value, others))
    assert model.schema.levels == {"Specimen type": types}
    assert model.programme.tailings == ["Specimen type"]


def test_soaked_and_dry_results_of_one_age_are_kept_apart(model_of):
    sheet = SHEET[SHEET[AGE] == 28].drop(columns=AGE).drop_duplicates("Mix ID")
    results = sheet.pop(UCS)
    sheet = sheet.assign(**{"UCS 28d dry (kPa)": results, "UCS 28d soaked (kPa)": 0.7 * results})
    assert model_of(sheet).schema.levels == {"Specimen type": ["dry", "soaked"]}


def test_specimens_of_another_size_are_open(model_of):
    sheet = with_column("Diameter (mm)", 50.1, 99.8)
    (point,) = open_points(model_of(sheet))
    assert not open_points(model_of(sheet, point.ways))
    assert not open_points(model_of(with_column("Diameter (mm)", 50.1, 49.6, gain=1)))


def test_the_cement_is_the_binder_beside_a_ratio_unless_the_user_names_the_ratio():
    assert for_use(STUDY, LAB / "binder_ratio.csv").binder.column == CEMENT
    named = for_use(STUDY, LAB / "binder_ratio.csv", roles={"binder": "Binder/sand ratio"})
    assert named.binder.column == "Binder/sand ratio"
