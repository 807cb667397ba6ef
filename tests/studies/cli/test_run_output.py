import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from driving import CLEAN, MODELS, QUICK, UNREADABLE_NUMBER, answer, call, first_page_of

from studies.ppv import STUDY
from studies.report.wording import in_few_words
from wrf.learners import LEARNERS


def test_a_run_ends_on_the_answer_and_on_commands_that_work(home):
    ran = call("--data", CLEAN, *QUICK, "--home", home)
    models, _, ending = ran.stdout.partition("HOW MUCH MAY BE LOADED")
    assert "grey wolf" in models and not set(MODELS) & set(ending.split())
    assert "It held for" in models and len(ending.splitlines()) <= 24
    charge, report = (
        call(*shlex.split(words)) for words in re.findall(r"  python -m studies.ppv (.*)", ending)
    )
    assert re.search(r"load at most ([\d.]+) kg", ending)[1] in charge.stdout.split()
    assert report.stdout.strip().endswith(".html")
    others = [call("inspect", "--data", CLEAN), call("list", "--home", home)]
    for result in (ran, charge, *others):
        assert result.exit_code == 0 and not UNREADABLE_NUMBER.findall(result.output)


def test_every_model_is_explained_in_words_of_its_own():
    names = {*MODELS, *LEARNERS, "cart_bagged_screened", "woa_200", "tsa_improved", "firefly"}
    words = [in_few_words(name, STUDY, []) for name in names]
    assert len(set(words)) == len(names) and not any("own model" in each for each in words)
    assert in_few_words("cart", STUDY, ["cart"]) == "your own"


@pytest.mark.usefixtures("blank_figures")
def test_every_answer_warns_of_a_guessed_column_until_a_run_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["300,40,3.1", "420,55,2.2", "250,35,3.6", "510,80,2.0", "350,70,3.9", "280,50,4.1"]
    Path("log.csv").write_text("\n".join(["Distance (m),Bang size (kg),PPV (mm/s)", *rows]))
    Path("houses.csv").write_text("Name,Distance (m),Limit (mm/s)\nMill,300,6")

    def answers(*options):
        ran = call("--data", "log.csv", *options).stdout.partition("HOW MUCH MAY BE LOADED")[2]
        stored = Path(call("report").stdout.strip()).read_text("utf-8")
        planned = call("plan", "--receptors", "houses.csv").stderr
        charged = answer("charge", "--distance", 300, "--limit", 6)
        return [
            ran,
            first_page_of(stored),
            planned,
            *(str(charged[key]) for key in ("guesses", "notes")),
        ]

    assert all("'Bang size (kg)' is taken as the charge per delay" in each for each in answers())
    assert not any("as a guess" in each for each in answers("--charge-column", "Bang size"))
    assert len(answer("list")) == 1


@pytest.mark.usefixtures("blank_figures")
def test_every_answer_says_where_the_bound_held_too_seldom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checked = pd.DataFrame({"where": ["rows", "Mill"], "rows": [200, 20], "coverage": [0.95, 0.7]})
    monkeypatch.setattr(type(STUDY.field()), "assess", lambda *given, **named: checked)
    Path("houses.csv").write_text("Name,Distance (m),Limit (mm/s)\nMill,300,6")
    call("--data", CLEAN, *QUICK)
    charged = answer("charge", "--distance", 300, "--limit", 6)
    page = first_page_of(Path(call("report", "--limit", 6).stdout.strip()).read_text("utf-8"))
    planned = call("plan", "--receptors", "houses.csv").stderr
    for told in (page, planned, str(charged["weak_spots"]), str(charged["notes"])):
        assert told.count("held too seldom for Mill (70% of 20 rows)") == 1
