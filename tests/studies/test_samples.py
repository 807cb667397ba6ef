import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from studies import backfill, ppv, samples
from studies.runs.plan import gather_records
from studies.samples.__main__ import samples as command
from studies.spec.options import Options


def test_every_shipped_sheet_is_written_and_called_simulated(tmp_path):
    shipped = {path.name for path in Path(samples.__file__).parent.glob("*.csv")}
    for _ in range(2):
        result = CliRunner().invoke(command, [str(tmp_path / "new")])
        assert result.exit_code == 0 and "All of these are simulated" in result.stdout
    assert {path.name for path in (tmp_path / "new").iterdir()} == shipped
    assert all(name.startswith("simulated-") for name in shipped)


def test_an_edited_sheet_is_not_replaced(tmp_path):
    edited = tmp_path / "simulated-lab.csv"
    edited.write_text("my own results")
    result = CliRunner().invoke(command, [str(tmp_path)])
    assert result.exit_code == 2 and "simulated-lab.csv is there already" in result.stderr
    assert list(tmp_path.iterdir()) == [edited] and edited.read_text() == "my own results"


@pytest.mark.parametrize(
    ("study", "sheet", "rows"),
    [
        (ppv.STUDY, "season", 160),
        (ppv.STUDY, "quarry", 102),
        (backfill.STUDY, "lab", 288),
        (backfill.STUDY, "plant", 590),
    ],
)
def test_a_sample_is_simulated_under_any_name_until_it_is_edited(study, sheet, rows, tmp_path):
    samples.copy_to(tmp_path)
    renamed = Path(shutil.move(tmp_path / f"simulated-{sheet}.csv", tmp_path / "mine.csv"))
    records = gather_records(study, Options(data=renamed))
    assert records.simulated and len(records) == rows

    renamed.write_text("".join(renamed.read_text().splitlines(keepends=True)[:-1]))
    assert not gather_records(study, Options(data=renamed)).simulated
