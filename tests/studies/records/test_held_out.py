"""The test rows' targets have no say in which columns are inputs."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from driving import CLEAN

from studies import backfill, general, ppv
from studies.cli.main import command_line
from studies.records.reading import read_records
from studies.runs.plan import Plan, gather_records
from studies.spec.options import Options
from wrf import InputError

RANDOM = np.random.default_rng(5)


def blasts():
    distance, charge = RANDOM.uniform(100, 700, 60).round(), np.repeat(np.arange(30, 130, 5), 3)
    reading = 1140 * (distance / charge**0.5) ** -1.6 * RANDOM.lognormal(0, 0.4, 60)
    columns = {"Blast": np.repeat(np.arange(20), 3), "D (m)": distance, "Q (kg)": charge}
    return pd.DataFrame(columns | {"PPV": reading})


def specimens():
    """Twenty unnamed mixes of three specimens, so that the groups follow from the inputs."""
    binder, solids = np.repeat([3, 4, 5, 6, 7], 12), np.tile(np.repeat([70, 72, 74, 76], 3), 5)
    strength = binder * (solids - 60) * RANDOM.lognormal(0, 0.2, 60)
    return pd.DataFrame({"Binder (%)": binder, "Solids (%)": solids, "UCS": strength})


SHEETS = {
    "blasts": (ppv.STUDY, blasts(), "PPV"),
    "specimens": (backfill.STUDY, specimens(), "UCS"),
    "general": (general.STUDY, specimens(), "UCS"),
}


def plan_of(study, table, **options):
    chosen = Options(data=table, **options)
    return Plan(study, chosen, gather_records(study, chosen))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", SHEETS)
def test_a_copy_stays_out_whatever_the_test_rows_read(kind, seed):
    study, table, target = SHEETS[kind]
    table = table.assign(Other=table[target] / 25.4)
    options = {"target": target, "seed": seed, "test_size": 0.3}
    before = plan_of(study, table, **options)
    table.loc[before.test.lines - 2, target] *= RANDOM.uniform(1.5, 4, len(before.test))
    after = plan_of(study, table, **options)
    assert "Other" not in after.records.schema.inputs
    assert after.records.schema == before.records.schema
    assert after.test.lines.tolist() == before.test.lines.tolist()
    assert len(set(after.records.groups)) == 20


@pytest.mark.parametrize("heading", ["Other", "FC", "Other (MPa)"])
@pytest.mark.parametrize("kind", SHEETS)
def test_an_input_stays_in_though_the_test_rows_follow_it(kind, heading):
    study, table, target = SHEETS[kind]
    table = table.assign(**{heading: RANDOM.uniform(1, 2, 60)})
    before = plan_of(study, table, target=target)
    test = before.test.lines - 2
    # Values this large would decide any correlation over all the rows.
    table.loc[test, heading] *= 40
    table.loc[test, target] = 100 * table.loc[test, heading]
    after = plan_of(study, table, target=target)
    assert heading in after.records.schema.inputs
    assert after.test.lines.tolist() == before.test.lines.tolist()


def test_marked_test_rows_have_no_say():
    study, table, _ = SHEETS["blasts"]
    table = table.assign(Other=table["PPV"], Part=np.where(table["Blast"] < 12, "train", "test"))
    table.loc[36:, "PPV"] *= RANDOM.uniform(1.5, 4, 24)
    assert "Other" in plan_of(study, table, split_column="Part").records.unused


def test_inspect_shows_the_inputs_of_the_run_with_its_seed(tmp_path):
    study, table, _ = SHEETS["blasts"]
    table = table.assign(Other=table["PPV"])
    test = plan_of(study, table, seed=3, test_size=0.4).test.lines - 2
    table.loc[test, "Other"] = RANDOM.lognormal(0, 6, len(test))
    table.to_csv(tmp_path / "site.csv", index=False)

    def inputs(*options):
        words = ["inspect", "--json", "--data", str(tmp_path / "site.csv"), *options]
        return json.loads(CliRunner().invoke(command_line(study), words).stdout)["inputs"]

    assert "Other" not in inputs("--seed", "3", "--test-size", "0.4")
    assert "Other" in inputs()


SITE = pd.read_csv(CLEAN)
HELD = (SITE["Blast No"] % 4 == 0).to_numpy()


def read(column, cells, **options):
    return read_records(SITE.assign(**{column: cells}), ppv.STUDY.layout, split=column, **options)


@pytest.mark.parametrize(
    ("column", "training", "test"),
    [
        ("Use", "train", "test"),
        ("Location", "Training ", "TESTING"),
        ("Use", "calibration", "validation"),
        ("Use", "train", "hold-out"),
        ("is_test", 0, 1),
        ("Training", True, False),
    ],
)
def test_the_marks_are_read_and_are_no_input(column, training, test):
    records = read(column, np.where(HELD, test, training))
    assert list(records.test_lines) == list(records.lines[HELD])
    assert column not in records.X and "marks the training" in records.unused[column]
    assert not any("parts" in note for note in records.notes)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["train", None, "test"] * 20, "lines 3, 6, .* the first is empty"),
        (["train", "validation", "test"] * 20, "the first holds 'validation'"),
        ([0, 1] * 30, "Write train or test"),
    ],
)
def test_a_row_without_a_clear_mark_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        read("Use", cells)


@pytest.mark.parametrize("options", [{"inputs": ["Use"]}, {"group": "Use"}])
def test_the_marks_can_have_no_other_use(options):
    with pytest.raises(InputError, match="no other use"):
        read("Use", np.where(HELD, "test", "train"), **options)


def test_a_split_that_parts_a_blast_says_so():
    notes = read("Use", ["test"] + ["train"] * 59).notes
    assert any(
        "parts a blast" in note and "in 1 of" in note and "line 2)" in note for note in notes
    )


def test_marks_do_not_make_two_mixes_of_one():
    lab = backfill.STUDY.simulate(0)
    marked = lab.assign(Use=np.where(np.arange(len(lab)) % 5, "train", "test"))
    records = read_records(marked, backfill.STUDY.layout, split="Use")
    assert list(records.groups) == list(read_records(lab, backfill.STUDY.layout).groups)
    assert any("parts a mix" in note for note in records.notes)
