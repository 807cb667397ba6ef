import json
import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from driving import CLEAN, call

import studies
from studies import exporting as files
from studies import ppv


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of an export's time."""
    monkeypatch.setattr(files, "vector_file", lambda figure, kind: b"")


def test_each_table_and_figure_of_the_report_is_written_without_any_database(
    finished, home, tmp_path
):
    for database in home.rglob("*.db"):
        database.unlink()
    result = call("export", "--home", home, "--output", tmp_path / "paper", "--json")
    assert "run `compare` first" in result.stderr
    written = set(json.loads(result.stdout)["files"])
    assert written == {str(p) for p in tmp_path.glob("paper/**/*.*") if p.name != "export.json"}

    page = next(home.glob("mlruns/studies/*/report.html")).read_text("utf-8")
    for kind in ("pdf", "svg"):
        assert sum(name.endswith(kind) for name in written) == page.count("<figure>")
    assert sum(name.endswith("csv") for name in written) >= page.count('class="captioned')
    for path in tmp_path.glob("paper/figures/*.svg"):
        points = float(ElementTree.parse(path).getroot().get("width").removesuffix("pt"))
        assert points == pytest.approx(89 / 25.4 * 72, abs=0.1)

    tables = tmp_path / "paper" / "tables"
    for path in set(tables.glob("*.csv")) - {tables / "settings.csv"}:
        texts = pd.read_csv(path).select_dtypes(exclude=["number", "bool"]).stack().dropna()
        assert not [text for text in texts if re.match(r"-?\d[\d.]*($| [*(])", text)], path.name
    scores = pd.read_csv(tables / "scores.csv", index_col="model")
    assert scores.loc["exact", "test RMSE"] == pytest.approx(
        finished[1]["models"]["exact"]["test"]["rmse"], rel=1e-12
    )
    ranks = pd.read_csv(tables / "ranks_of_the_weightings.csv", index_col=["model", "rows"])
    assert {dtype.kind for dtype in ranks.dtypes} == {"f", "i"}
    assert ranks.loc["exact"].filter(like="rank").sum(axis=None) == ranks["total"]["exact", "test"]


def test_python_exports_the_statistics_of_the_users_own_columns(finished, tmp_path, undrawn):
    written = studies.export(ppv.STUDY, tmp_path, finished[0])
    path = tmp_path / "tables" / "descriptive_statistics.csv"
    assert path in written
    target = pd.read_csv(CLEAN)[finished[1]["target"]]
    row = pd.read_csv(path).iloc[-1]
    expected = [target.min(), target.max(), target.mean(), target.var()]
    assert row[["min", "max", "mean", "variance"]].tolist() == pytest.approx(expected)


def test_a_study_of_the_first_release_is_told_how_to_get_its_figures(tmp_path):
    home = shutil.copytree(CLEAN.parent / "format1", tmp_path / "home")
    result = call("export", "--home", home, "--output", tmp_path / "paper")
    assert result.exit_code == 2 and "did not keep the data of its figures" in result.stderr
    assert not (tmp_path / "paper").exists()


def test_a_width_in_inches_is_refused(finished, tmp_path):
    result = call("export", "--home", finished[0], "--output", tmp_path, "--width", 3.5)
    assert result.exit_code == 2 and "from 75 to 190 mm" in result.stderr
