"""The manual's commands run, print what the manual shows, and its links lead somewhere."""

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

from docs.pages import GUIDES, PAGES, README, Command, Output, steps_of
from studies import airblast, backfill, general, ppv
from studies.cli.main import command_line
from studies.samples.__main__ import samples

ROOT = Path(__file__).parents[1]
AIRBLAST = ROOT / "examples" / "airblast.py"
RESEARCH = ROOT / "docs" / "guide-research.md"
ONCE = ("--repeats", "1", "--sampler-seeds", "1")
OPTIONS_OF_OTHER_PROGRAMS = ("--env-manager", "--labs", "--sites")
PROGRAMS = {
    "python -m studies.ppv": ppv.STUDY,
    "python -m studies.airblast": airblast.STUDY,
    "python -m studies.backfill": backfill.STUDY,
    "python -m studies.general": general.STUDY,
    "python examples/airblast.py": runpy.run_path(str(AIRBLAST))["STUDY"],
}

NUMBER = re.compile(r"(?<![\w.-])(-?\d+(?:\.\d+)?)(?![\w-]|\.\d)")
"""A number that stands alone. A date, or a name such as B021, is compared as text."""
TOLERANCE = 0.002
"""The last of four digits may differ between machines. A charge has two, so it must be exact."""


def code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run_line(line, *, skip_tuning=False):
    """The standard output and error of a line of the manual, or None if the line is skipped.

    With `skip_tuning`, a run only stores the model that answers questions, and the commands that
    need a whole run are skipped.
    """
    if line.startswith("python -m studies.samples"):
        return invoke(samples, shlex.split(line, comments=True)[3:])
    program = next((name for name in PROGRAMS if line.startswith(name)), None)
    if program is None:
        return None
    study = PROGRAMS[program]
    words = shlex.split(line.removeprefix(program), comments=True)
    command = words[0] if words and not words[0].startswith("--") else "run"
    if command == "ui" or "--storage" in words or "--split-column" in words:
        return None  # These need servers or other sheets, and have their own tests.
    if skip_tuning and command in ("run", "compare", "report", "export"):
        if command == "run" and "--data" in words:
            options = dict(zip(words[::2], words[1::2], strict=True))
            keep_sample(options.get("--home", "."), study, Path(options["--data"]))
        return None
    shortcuts = {"run": QUICK, "compare": QUICK + ONCE}
    return invoke(command_line(study), [*words, *shortcuts.get(command, ())])


def invoke(command, words):
    result = CliRunner().invoke(command, words, catch_exceptions=False)
    assert result.exit_code == 0, f"{words}\n{result.stderr}"
    return result.stdout, result.stderr


def words_and_numbers(text):
    """Spaces and the rules under headings are dropped, since their widths follow the digits."""
    parts = NUMBER.split(text.replace("─", ""))
    return [part.split() for part in parts[::2]], [float(part) for part in parts[1::2]]


def assert_same_output(printed, shown):
    printed_words, printed_numbers = words_and_numbers(printed)
    shown_words, shown_numbers = words_and_numbers(shown)
    advice = f"Run `python -m docs.refresh`. The command now prints:\n{printed}"
    assert printed_words == shown_words, advice
    assert printed_numbers == pytest.approx(shown_numbers, rel=TOLERANCE), advice


def outputs_of(page, folder, *, skip_tuning=False):
    """Run a page's commands, and yield each output as printed now and as the page shows it."""
    printed = None
    for step in steps_of(page):
        if isinstance(step, Command):
            printed = run_line(step.line, skip_tuning=skip_tuning)
        elif printed and isinstance(step, Output):
            yield step.taken_from(*printed, folder), step.text
        elif printed:
            assert (folder / step.made).exists()


@pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.stem)
def test_questions_print_the_words_and_numbers_that_a_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = list(outputs_of(page, tmp_path, skip_tuning=True))
    assert outputs
    for printed, shown in outputs:
        assert_same_output(printed, shown)


SHOWN = "B021 on 2026-03-14\n──────\nLoad 54 kg. PPV = 1889 · D^-1.538, or 5.53%,800.3"


@pytest.mark.parametrize(
    ("old", "new"),
    [("54", "540"), ("54", "55"), ("5.53", "5.6"), ("-1.538", "1.538"), ("2026", "2027")],
)
def test_a_changed_number_is_noticed(old, new):
    with pytest.raises(AssertionError):
        assert_same_output(SHOWN.replace(old, new), SHOWN)


def test_a_last_digit_and_the_width_of_a_table_may_differ():
    printed = SHOWN.replace("1889", " 1890").replace("800.3", "800.4").replace("─", "──")
    assert_same_output(printed, SHOWN)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda page: page.stem)
def test_a_guides_bold_figures_are_in_the_output_above_them(guide):
    outputs = [step for step in steps_of(guide) if isinstance(step, Output)]
    for figure in re.finditer(r"\*\*(\d[\d.]*)[^*]*\*\*", guide.read_text("utf-8")):
        above = [output for output in outputs if output.span[0] < figure.start()][-1]
        assert figure[1] in NUMBER.findall(above.text)


def known_options():
    groups = [command_line(study) for study in PROGRAMS.values()]
    commands = [command for group in groups for command in (group, *group.commands.values())]
    return {name for command in commands for option in command.params for name in option.opts}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_option_that_a_page_names_exists(page):
    named = set(re.findall(r"(?<=`)--[a-z][\w-]*", page.read_text("utf-8")))
    assert named <= {"--help", *OPTIONS_OF_OTHER_PROGRAMS, *known_options()}


def test_each_option_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert known_options() <= set(re.findall(r"--[a-z][\w-]*", manual))


@pytest.mark.usefixtures("blank_model_figures")
@pytest.mark.slow
def test_the_researchers_guide_can_be_followed_from_an_empty_folder(tmp_path, monkeypatch):
    """Its scores are not compared, because they come from a longer search than the tests make."""
    monkeypatch.chdir(tmp_path)
    for printed, _ in outputs_of(RESEARCH, tmp_path):
        assert printed.strip()


@pytest.mark.usefixtures("blank_model_figures")
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_engineers_guides_and_then_the_other_pages_can_be_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for guide in [guide for guide in GUIDES if guide != RESEARCH]:
        for printed, shown in outputs_of(guide, tmp_path):
            assert_same_output(printed, shown)
    for page in [page for page in PAGES if page not in GUIDES]:
        names = {"__name__": "docs"}
        for language, text in code_blocks(page):
            if language == "python":
                exec(compile(text, page.name, "exec"), names)
            elif language == "sh":
                for line in text.splitlines():
                    run_line(line)
    assert Path("answers.csv").exists()
    assert list(Path("mlruns/studies").glob("highwall-*/report.html"))


def test_the_third_study_is_short_and_shown_whole():
    source = AIRBLAST.read_text()
    assert len(source.splitlines()) < 40
    assert ("python", source) in code_blocks(ROOT / "docs" / "architecture.md")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(
        r"`((?:wrf|studies|tests|examples|benchmarks)/[\w./]*)`", page.read_text("utf-8")
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_the_source_names_exist():
    for package in ("wrf", "studies", "benchmarks"):
        for module in (ROOT / package).rglob("*.py"):
            for page in re.findall(r"docs/[\w-]+\.md", module.read_text("utf-8")):
                assert (ROOT / page).exists(), module


def test_every_picture_is_shown():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for picture in [*ROOT.glob("docs/*.png"), *ROOT.glob("docs/*.svg")]:
        assert f"{picture.name})" in manual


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
