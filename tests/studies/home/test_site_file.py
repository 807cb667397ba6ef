import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from driving import CLEAN, answer, call, keep_run

import studies
from studies import ppv
from studies.cli.main import command_line
from studies.findings import Ambiguity, Decision, Decisions
from studies.home.folder import Home
from studies.home.site_file import option_keys, read_site_file
from studies.spec.study import SHIPPED, shipped
from wrf import InputError

CHARGE = ("charge", "--distance", 300)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Writes site.toml, in a home with one study."""
    monkeypatch.chdir(tmp_path)
    keep_run(ppv.STUDY, shutil.copy(CLEAN, "site.csv"))
    return lambda text: Path("site.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_a_tilde_that_names_no_user_is_plain_text(tmp_path):
    (tmp_path / "site.toml").write_text('limit = "~5"\ndata = "~draft.csv"')
    home = Home(tmp_path)
    options = read_site_file(home, "ppv").options
    assert options == {"limit": "~5", "data": home.folder / "~draft.csv"}


def test_the_command_line_wins_but_limits_from_both_apply(site):
    site('limit = 6\nconfidence = 0.9\nsite = "North Pit"\nstrength = 800')
    asked = [answer(*CHARGE, *words) for words in ([], ["--limit", 9], ["--limit", 4])]
    assert [each["limit"] for each in asked] == [6, 6, 4] and asked[0]["confidence"] == 0.9
    assert answer(*CHARGE, "--confidence", 0.97)["confidence"] == 0.97


def test_a_model_in_python_keeps_the_sites_limit_and_margin(site):
    site("limit = 6\nconfidence = 0.98")
    model = studies.load(ppv.STUDY)
    assert model.max_charge(300, 9).max_charge == answer(*CHARGE)["max_charge"]
    asked = model.max_charge(300, 4, 0.9)
    assert (asked.limit, asked.confidence) == (4, 0.9)


def test_a_studys_table_serves_it_alone(site):
    site('limit = 9\n[airblast]\nlimit = "2 dB"\n[ppv]\nconfidence = 0.9')
    found = answer(*CHARGE)
    assert (found["limit"], found["confidence"]) == (9, 0.9)


def test_files_are_found_from_the_home_and_data_is_never_the_planned_rows(site, monkeypatch):
    Path("permit.csv").write_text("Frequency (Hz),Limit (mm/s)\n1,3\n50,20")
    site('data = "site.csv"\nlimit = "permit.csv"\nfrequency = 1')
    home = Path.cwd()
    monkeypatch.chdir(home.parent)
    assert answer(*CHARGE, "--home", home)["limit"] == 3
    assert answer("inspect", "--home", home)["rows"] == 60
    assert "Missing option '--data'" in call("predict", "--home", home).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("limt = 5", "Did you mean 'limit'"),
        ("charge_column = 'Q'", "Did you mean 'charge-column'"),
        ("[ppv]\nstrength = 5", "'strength', which is not an option"),
        ("[airblast]\nsafety-factor = 1.5", "move it above [airblast]"),
        ("[airblst]\nlimit = 115", "no such study"),
        ("charge = 50", "belongs to one question"),
        ("confidence = [0.9, 0.95]", "only one value"),
        ("data = ['a.csv', 'b.csv']", "only one value"),
        ("limit = []", "must be a text, a number or a list"),
        ("confidence = 'high'", "not a valid float"),
        ("limit = “5”", "straight quotation marks"),
        ("[settled]\nword = 'x'", "two pairs of brackets"),
        ("[[settled]]\nword = 'x'\nmeans = 'y'\nlimit = 5", "move it above"),
        ("[[settled]]\nword = 'x'", "needs 'means'"),
        ("data = 'gone.csv'", "which site.toml names"),
    ],
)
def test_a_mistake_in_the_file_is_named(site, text, cause):
    site(text)
    refused = call(*CHARGE, "--limit", 5)
    assert refused.exit_code == 2 and cause in refused.stderr
    assert call("charge", "--help").exit_code == 0


@pytest.mark.parametrize("text", ["limt = 5", "[ppv]\nlimt = 5", "[airblast]\nlimt = 115"])
@pytest.mark.parametrize("use", [studies.load, studies.run, partial(studies.export, output="a")])
def test_a_misspelt_key_is_refused_from_python_too(site, text, use):
    site(text)
    with pytest.raises(InputError, match="Did you mean 'limit'"):
        use(ppv.STUDY)


@pytest.mark.parametrize(
    ("name", "encoding", "cause"),
    [("site.toml.txt", "utf-8", "Take the .txt off"), ("site.toml", "utf-16", "not in UTF-8")],
)
def test_a_file_that_notepad_saved_wrongly_is_refused(tmp_path, name, encoding, cause):
    (tmp_path / name).write_text("limit = 5", encoding)
    with pytest.raises(InputError, match=cause):
        read_site_file(Home(tmp_path), "ppv")


@pytest.mark.parametrize("name", SHIPPED)
def test_the_files_keys_are_the_options_of_the_commands(name):
    run = command_line(shipped(name))
    options = [option for command in (run, *run.commands.values()) for option in command.params]
    assert option_keys(shipped(name)) == {option.opts[0].lstrip("-") for option in options}


@pytest.mark.parametrize("words", [(*CHARGE, "--limit", 5, "--confidence"), ("--trials",)])
def test_no_option_overwrites_itself(site, words):
    refused = call(*words, 1, words[-1], 2)
    assert refused.exit_code == 2 and f"{words[-1]} is given 2 times" in refused.stderr


@pytest.mark.parametrize("text", ['say "hi"', "back\\slash\nline", "Église\x7f", "]] 😀"])
def test_an_entry_is_read_back_as_it_was_shown(site, text):
    decision = Decision("word", text, "no result", (text, "B2"), "asked the lab")
    site(decision.as_toml())
    assert read_site_file(Home("."), "ppv").decisions == Decisions((decision,))


def test_a_decision_that_leaves_results_out_covers_only_the_groups_that_it_names():
    lost = Ambiguity("word", "lost", ("too weak", "no result"), ("no result",))
    everywhere = Decisions((Decision("word", "lost", "no result"),))
    assert lost.meanings_for(everywhere, ["M1"]) == [None]
    named = Decisions((Decision("word", " LOST", "No result", ("m1",)),))
    assert lost.meanings_for(named, ["M1", "M2"]) == ["no result", None]
    with pytest.raises(InputError, match="both"):
        lost.meanings_for(
            Decisions((*named.entries, Decision("word", "lost", "too weak", ("M1",)))), ["M1"]
        )


@pytest.mark.usefixtures("blank_figures")
def test_a_run_takes_its_options_from_it_and_keeps_it_without_passwords(site):
    site(
        'data = "site.csv"\ntrials = 2\nmax-trees = 3\ntracking-uri = "http://ana:s3cret@x/"\n'
        '[[settled]]\nword = "lost"\nmeans = "no result"\nreason = "a <flat> battery"'
    )
    result = studies.run(ppv.STUDY, tracking_uri="sqlite:///mlflow.db")
    assert (result["source"], result["trials"]) == ("site.csv", 2)
    assert "a &lt;flat&gt; battery" in Path(result["report"]).read_text("utf-8")
    summary = json.loads(Path(result["report"]).with_name("summary.json").read_text())
    assert summary["settled"][0]["reason"] == "a <flat> battery"
    stored = [path for path in Path().rglob("*") if path.is_file() and path.name != "site.toml"]
    assert not any(b"s3cret" in path.read_bytes() for path in stored)
    assert not answer(*CHARGE, "--limit", 5)["refitted"]


@pytest.mark.parametrize("value", ["charge", "report", "-h"])
@pytest.mark.parametrize("command", [[], ["inspect"]])
def test_the_sites_data_is_read_when_a_value_looks_like_a_command_or_help(site, command, value):
    site('data = "missing.csv"')
    assert "missing.csv" in call(*command, "--charge-column", value).stderr
