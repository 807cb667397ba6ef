from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from studies.answers.amounts import parse_settings
from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.records.planned import read_planned
from studies.records.reading import read_records
from studies.records.records import Derived, Schema
from wrf.errors import InputError

D, Q = "Distance (m)", "MIC (kg)"
SCHEMA = Schema(
    target="PPV",
    inputs=[D, Q, "Burden (m)", "House"],
    text_inputs=["House"],
    group=None,
    roles={"distance": D, "charge": Q, "location": "House"},
    units={D: "m", Q: "kg", "Burden (m)": "m"},
    levels={"House": ["Mill", "Old Farm"]},
)


@pytest.fixture
def plan(tmp_path):
    def read(text, schema=SCHEMA):
        (tmp_path / "plan.csv").write_text(text)
        return read_planned(tmp_path / "plan.csv", schema, PPV)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "Distance (m),MIC (kg)\n304.8,45.359237",
        "mic,DISTANCE,PPV\n45.359237,304.8,",
        "Dist (ft),Max lbs/delay\n1000,100",
        "Distance,MIC\nft,lb\n1000,100",
        "Distance,MIC\n1000 ft,100 lb",
        "Next week\n\nDistancia (m);Carga (kg)\n304,8;45,359237\nTotal;304,8;45,359237",
        "Estimated distance (m),Scaled distance,Charge (kg)\n304.8,45.3,45.359237",
    ],
)
def test_one_row_in_any_names_and_units(plan, text):
    planned = plan(text)
    assert (list(planned.X), planned.problems) == (SCHEMA.inputs, {})
    np.testing.assert_allclose(planned.X[[D, Q, "Burden (m)"]], [[304.8, 45.359237, np.nan]])


def test_rows_are_echoed_as_given_and_their_problems_named(plan):
    planned = plan("Name,Distance,MIC\nB0,,\nB1,100.0,5\nB2,,5\n\nB3,100,-5\nB4,far,5\nB5,1,5,5\n")
    assert planned.table.iloc[1].tolist() == ["B1", "100.0", "5"]
    assert planned.lines.tolist() == [2, 3, 4, 6, 7, 8]
    assert list(planned.problems) == [0, 2, 3, 4, 5]
    assert planned.problems[3] == "MIC cannot be -5"


def test_a_label_takes_the_records_spelling(plan):
    planned = plan("Monitor,Distance,MIC\nOLD  FARM,1,2\nSchool,1,2")
    assert planned.X["House"].tolist() == ["Old Farm", "School"]


def test_a_charge_written_once_serves_the_whole_blast(samples):
    schema = read_records(samples / "clean.csv", PPV).schema
    once, full = (read_planned(samples / n, schema, PPV) for n in ("filled_once.csv", "clean.csv"))
    pd.testing.assert_frame_equal(once.X, full.X)


def test_a_derived_input_is_recomputed(plan):
    schema = replace(
        SCHEMA, inputs=[D, Q, "SD"], text_inputs=[], roles={"distance": D, "charge": Q}
    )
    schema = replace(schema, derived={"SD": Derived(1.0, {D: 1, Q: -0.5})})
    assert plan("Distance,MIC,SD\n100,25,7", schema).X["SD"].tolist() == [20]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Distance,Total charge\n1,2", "no column for the charge per delay"),
        ("Distance (kg),MIC\n1,2", "is in kg"),
        ("Distance (furlongs),MIC\n1,2", "'furlongs' is not a known unit"),
        ("Distance (ft),MIC\n1,2", "'MIC' states no unit"),
        ("Distance to A,Distance to B,MIC\n1,2,3", "could each be the distance"),
    ],
)
def test_what_would_be_a_guess_is_refused(plan, text, message):
    with pytest.raises(InputError, match=message):
        plan(text)


@pytest.mark.parametrize("text", ["d (ft),q\n1,2", "d,q\n1 ft,2"])
def test_a_unit_cannot_be_converted_for_records_without_one(plan, text):
    bare = Schema("v", ["d", "q"], [], None, {"distance": "d", "charge": "q"}, {})
    with pytest.raises(InputError, match="state no unit"):
        plan(text, bare)


def test_a_binder_ratio_is_not_taken_for_a_content(lab):
    schema = read_records(lab, BACKFILL).schema
    with pytest.raises(InputError, match="scale"):
        read_planned(pd.DataFrame({"Tailings/cement": [8], "Age": [28]}), schema, BACKFILL)
    mixes = pd.DataFrame({"Cement (%)": [5], "Curing time (weeks)": [4]})
    np.testing.assert_array_equal(read_planned(mixes, schema, BACKFILL).X, [[5, np.nan, 28]])


def test_settings_take_loose_names_roles_and_units():
    pairs = {"burden": "10 ft", "location": " mill ", "Distance (ft)": 100, "charge": 2.5}
    expected = {"Burden (m)": 3.048, "House": "Mill", D: 30.48, Q: 2.5}
    assert parse_settings(pairs, SCHEMA, PPV) == pytest.approx(expected)


def test_a_setting_may_leave_out_what_its_heading_has_in_brackets():
    schema = replace(SCHEMA, inputs=[*SCHEMA.inputs, "Slag (% of binder)"])
    assert parse_settings({"slag": 50}, schema, PPV) == {"Slag (% of binder)": 50}


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ({"spacing": 1}, "no input 'spacing'.*'Burden"),
        ({"burden": "wide"}, "not a number"),
        ({"burden": "3 kg"}, "Cannot convert"),
        ({"burden": 3, "BURDEN": 4}, "twice"),
        ({"house": ""}, "nothing"),
    ],
)
def test_mistaken_settings_are_explained(pairs, message):
    with pytest.raises(InputError, match=message):
        parse_settings(pairs, SCHEMA, PPV)


def test_an_impossible_value_is_quoted_as_written(plan):
    assert plan("Dist (ft),MIC (lb)\n-5,20\n9,20").problems == {0: "Dist (ft) cannot be -5"}


@pytest.mark.parametrize("types", [("OPC", "Slag"), ("50 slag", "OPC"), ("OPC",)])
def test_a_role_keeps_its_name_beside_a_column_of_words_that_has_it_too(lab, types):
    sheet = lab.assign(Binder=np.resize(types, len(lab)))
    schema = read_records(sheet, BACKFILL).schema
    dose = schema.roles["binder"]
    found = parse_settings({"Binder": types[0], "binder": "5.5"}, schema, BACKFILL)
    assert dose != "Binder" and found[dose] == 5.5 and found.get("Binder", "OPC") == types[0]


def test_a_condition_that_never_varied_is_held_to(lab):
    schema = read_records(lab.assign(**{"Temp (°C)": 20, "Binder type": "OPC"}), BACKFILL).schema
    rows = lab.head(4).assign(
        **{"temp": [20, 5, None, 20], "Binder type": ["opc", "OPC", "OPC", "Slag"]}
    )
    planned = read_planned(rows, schema, BACKFILL)
    assert planned.untested.tolist() == [False, True, False, True]
    assert any("'Temp (°C)' is always 20" in note for note in planned.notes)
    assert parse_settings({"temp": "20", "binder type": "opc"}, schema, BACKFILL) == {}
    with pytest.raises(InputError, match="always OPC"):
        parse_settings({"binder type": "Slag"}, schema, BACKFILL)


def test_a_label_states_its_unit_once():
    schema = replace(SCHEMA, units={"Age (day)": "days", "Monitor distance": "m"})
    assert list(map(schema.label, schema.units)) == ["Age (day)", "Monitor distance (m)"]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"])
def test_the_age_is_counted_from_the_dates_of_casting_and_testing(lab, form):
    ages = lab.pop("Age")
    cast = pd.Timestamp("2024-02-01") + pd.to_timedelta(lab.index // 3, "D")
    lab["Date cast"] = cast.strftime(form)
    lab["Test date"] = (cast + pd.to_timedelta(ages.to_numpy(), "D")).strftime(form)
    records = read_records(lab, BACKFILL)
    assert records.X[records.schema.roles["age"]].tolist() == ages.tolist()
    assert len(set(records.groups)) == 12
    assert read_planned(lab, records.schema, BACKFILL).X.equals(records.X)
