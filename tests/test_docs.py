import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest
from click.testing import CliRunner
from driving import CLEAN, QUICK, answer, keep_in
from mlflow import MlflowClient

from studies import airblast, backfill, general, ppv
from studies.cli.main import command_line
from studies.records.reading import read_records

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
AIRBLAST = ROOT / "examples" / "airblast.py"
ONCE = ("--repeats", "1", "--sampler-seeds", "1")
PROGRAMS = {
    "python -m studies.ppv": ppv.STUDY,
    "python -m studies.airblast": airblast.STUDY,
    "python -m studies.backfill": backfill.STUDY,
    "python -m studies.general": general.STUDY,
    "python examples/airblast.py": runpy.run_path(str(AIRBLAST))["STUDY"],
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run_line(line):
    for program, study in PROGRAMS.items():
        if line.startswith(program):
            words = shlex.split(line.removeprefix(program), comments=True)
            if words[0] in ("ui", "export") or "--storage" in words:
                return  # these are slow or need servers, and have their own tests
            if "--split-column" in words:
                return  # test_protocol.py runs it
            if words[:2] == ["--data", "tests/data/site/season.xlsx"]:
                # Only questions follow, and they need no forests.
                model = study.field().predictor(read_records(words[1], study.layout))
                return keep_in("season", study.name, model, f"{study.name}-season")
            if words[0] in ("--data", "compare"):
                words += [*QUICK, *(ONCE if words[0] == "compare" else [])]
            result = CliRunner().invoke(command_line(study), words, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.stderr}"


@pytest.mark.usefixtures("blank_model_figures")
@pytest.mark.slow
def test_the_commands_and_code_in_the_docs_run(home, monkeypatch):
    monkeypatch.chdir(home)
    shutil.copytree(CLEAN.parent, "tests/data")
    shutil.copy(CLEAN, "site.csv")
    Path("planned.csv").write_text("Distance (ft),Charge per delay (lb)\n1200,150\n")
    backfill.STUDY.simulate(0).to_csv("lab.csv", index=False)
    backfill.STUDY.simulate(0).head(3).to_csv("mixes.csv", index=False)
    answer("--data", "lab.csv", *QUICK, kind="backfill")
    for page in PAGES:
        names = {"__name__": "docs"}
        for language, text in blocks(page):
            if language == "python":
                exec(compile(text, page.name, "exec"), names)
            else:
                for line in text.splitlines():
                    run_line(line)
    assert Path("wall.pdf").exists() and Path("vibration.html").exists()
    assert list(Path("mlruns/studies").glob("highwall-*/report.html"))


def test_the_third_study_is_short_and_shown_whole():
    source = AIRBLAST.read_text()
    assert len(source.splitlines()) < 40
    assert ("python", source) in blocks(ROOT / "docs" / "architecture.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_the_notebooks_run_to_an_answer(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=str(tmp_path))
    assert notebook.cells[-1].outputs[-1].output_type == "execute_result"
    if path.stem == "your_own_swarm":
        code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
        assert len(code.splitlines()) < 30
        client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
        runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
        assert {"pso", "boosted"} < {run.info.run_name for run in runs}
        (report,) = tmp_path.glob("mlruns/studies/*/report.html")
        assert {"pso", "boosted"} < set(re.findall(r">(\w+)<", report.read_text("utf-8")))
