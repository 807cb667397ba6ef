import json

import pytest

from studies.exporting import write_export
from wrf import InputError

FIRST = {"tables/a.csv": b"1", "tables/b.csv": b"2", "figures/c.pdf": b"3"}


def contents(folder):
    paths = [path for path in folder.rglob("*.*") if path.name != "export.json"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_a_later_export_replaces_the_earlier_one_and_nothing_else(tmp_path):
    write_export(tmp_path, FIRST, {})
    (tmp_path / "tables/mine.csv").write_bytes(b"mine")
    (tmp_path / "figures/c.pdf").write_bytes(b"retouched")
    write_export(tmp_path, {"tables/a.csv": b"new"}, {})
    kept = {"tables/mine.csv": b"mine", "figures/c.pdf": b"retouched"}
    assert contents(tmp_path) == {"tables/a.csv": b"new", **kept}


@pytest.mark.parametrize("exported_before", [False, True])
@pytest.mark.parametrize("name", ["tables/b.csv", "export.json"])
def test_a_users_file_stops_the_export_before_anything_is_written(tmp_path, name, exported_before):
    if exported_before:
        write_export(tmp_path, FIRST, {})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"{}")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="Nothing was written"):
        write_export(tmp_path, dict.fromkeys(FIRST, b"new"), {})
    assert contents(tmp_path) == before and (tmp_path / name).read_bytes() == b"{}"


def test_an_export_that_was_cut_short_can_be_run_again(tmp_path):
    write_export(tmp_path, FIRST, {})
    (tmp_path / "export.json").unlink()
    (tmp_path / "tables/b.csv").unlink()
    write_export(tmp_path, FIRST, {})
    assert contents(tmp_path) == FIRST


def test_nothing_outside_the_folder_is_removed(tmp_path):
    write_export(tmp_path / "paper", FIRST, {})
    (tmp_path / "mine.csv").write_bytes(b"1")
    path = tmp_path / "paper" / "export.json"
    listed = json.loads(path.read_text())
    listed["exported_files"]["../mine.csv"] = listed["exported_files"]["tables/a.csv"]
    path.write_text(json.dumps(listed))
    write_export(tmp_path / "paper", FIRST, {})
    assert (tmp_path / "mine.csv").exists()
