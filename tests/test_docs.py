import re
import runpy
import shlex
from pathlib import Path

import nbclient
import nbformat
import pytest
from click.testing import CliRunner
from driving import QUICK, keep_sample
from mlflow import MlflowClient

from docs.pages import GUIDES, PAGES, Command, Output, steps_of
from studies import airblast, backfill, general, ppv
from studies.cli.main import command_line
from studies.samples.__main__ import samples

ROOT = Path(__file__).parents[1]
AIRBLAST = ROOT / "examples" / "airblast.py"
RESEARCH = ROOT / "docs" / "guide-research.md"
ONCE = ("--repeats", "1", "--sampler-seeds", "1")
OF_OTHER_PROGRAMS = ("--env-manager", "--release", "--labs", "--sites")
PROGRAMS = {
    "python -m studies.ppv": ppv.STUDY,
    "python -m studies.airblast": airblast.STUDY,
    "python -m studies.backfill": backfill.STUDY,
    "python -m studies.general": general.STUDY,
    "python examples/airblast.py": runpy.run_path(str(AIRBLAST))["STUDY"],
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run_line(line, *, whole=True):
    """What the line prints. Unless `whole`, a run keeps only its model for use, and is silent."""
    if line.startswith("python -m studies.samples"):
        return printed_by(samples, shlex.split(line, comments=True)[3:])
    for program, study in PROGRAMS.items():
        if line.startswith(program):
            words = shlex.split(line.removeprefix(program), comments=True) or [*QUICK]
            if words[0] == "ui" or "--storage" in words or "--split-column" in words:
                return None  # these need servers or other sheets, and have their own tests
            if not whole and words[0] in ("compare", "report", "export"):
                return None
            if not whole and words[0] == "--data":
                home = words[words.index("--home") + 1] if "--home" in words else "."
                return keep_sample(home, study, Path(words[1]))
            if words[0] in ("--data", "compare"):
                words += [*QUICK, *(ONCE if words[0] == "compare" else [])]
            return printed_by(command_line(study), words)


def printed_by(command, words):
    result = CliRunner().invoke(command, words, catch_exceptions=False)
    assert result.exit_code == 0, f"{words}\n{result.stderr}"
    return result.stdout, result.stderr


def wording(text):
    """Last digits differ between machines, and the widths of tables with them."""
    return re.sub(r"\S*[\d─]\S*", "#", text).split()


@pytest.mark.parametrize("guide", GUIDES, ids=lambda page: page.stem)
def test_a_guides_questions_are_answered_as_it_shows(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, compared = None, 0
    for step in steps_of(guide):
        if isinstance(step, Command):
            printed = run_line(step.line, whole=False)
        elif isinstance(step, Output) and printed:
            now = step.taken_from(*printed, tmp_path)
            assert wording(now) == wording(step.text), "Run `python -m docs.refresh`."
            compared += 1
    assert compared


@pytest.mark.parametrize("guide", GUIDES, ids=lambda page: page.stem)
def test_a_guides_bold_figures_are_in_the_output_above_them(guide):
    outputs = [step for step in steps_of(guide) if isinstance(step, Output)]
    for figure in re.finditer(r"\*\*(\d[\d.]*)[^*]*\*\*", guide.read_text("utf-8")):
        above = [output for output in outputs if output.span[0] < figure.start()][-1]
        assert figure[1] in re.findall(r"\d+(?:\.\d+)?", above.text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_option_that_a_page_names_exists(page):
    known = {"--help", *OF_OTHER_PROGRAMS}
    for group in map(command_line, PROGRAMS.values()):
        for command in (group, *group.commands.values()):
            known |= {name for each in command.params for name in each.opts + each.secondary_opts}
    assert set(re.findall(r"(?<=`)--[a-z][\w-]*", page.read_text("utf-8"))) <= known


def follow(guide, folder):
    for step in steps_of(guide):
        if isinstance(step, Command):
            printed = run_line(step.line)
        elif isinstance(step, Output):
            assert step.taken_from(*printed, folder).strip()
        else:
            assert (folder / step.made).exists()


@pytest.mark.usefixtures("blank_model_figures")
@pytest.mark.slow
def test_the_researchers_guide_can_be_followed_from_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(RESEARCH, tmp_path)


@pytest.mark.usefixtures("blank_model_figures")
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_engineers_guides_and_then_the_other_pages_can_be_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for guide in GUIDES:
        if guide != RESEARCH:
            follow(guide, tmp_path)
    for page in [page for page in PAGES if page not in GUIDES]:
        names = {"__name__": "docs"}
        for language, text in blocks(page):
            if language == "python":
                exec(compile(text, page.name, "exec"), names)
            elif language != "text":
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
