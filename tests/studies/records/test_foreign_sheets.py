"""Simulated sheets from many countries: each column is read rightly, or shown as a guess."""

import tomllib
from pathlib import Path

import pytest
from simulated_sheets import said

from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.records.reading import read_records
from wrf.errors import InputError

FOLDER = Path(__file__).parents[2] / "data" / "foreign"
TRUTHS = tomllib.loads((FOLDER / "truth.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", TRUTHS)
def test_no_column_is_misread_in_silence(name):
    truth, layout = TRUTHS[name], PPV if name.startswith("site") else BACKFILL
    if "refused" in truth:
        with pytest.raises(InputError, match=truth["refused"]):
            read_records(FOLDER / name, layout)
        return
    records = read_records(FOLDER / name, layout)
    schema = records.schema
    assert (len(records), len(set(records.groups))) == (truth["rows"], truth["groups"])
    if "target" in truth:  # A wide sheet has no one column for it.
        assert schema.target == truth["target"]
    assert truth["roles"].items() <= schema.roles.items()
    assert set(truth.get("inputs", [])) <= set(schema.inputs) - set(schema.roles.values())
    assert not set(truth.get("unused", [])) & set(schema.inputs)
    for column in truth.get("assumed", []):
        assert said(records, f"'{column}'", "assumption", "--inputs")
    for role in truth.get("unnamed", []):
        assert said(records, f"--{role}-column")
