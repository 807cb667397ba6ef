import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import studies
from studies.blasting.charge import as_loaded
from studies.cli.main import command_line
from studies.ppv import STUDY

CLEAN = Path(__file__).parents[2] / "data" / "clean.csv"


@pytest.fixture(scope="module")
def home(finished, tmp_path_factory):
    return shutil.copytree(finished[0], tmp_path_factory.mktemp("commands") / "home")


def ask(home, *words, exit_code=0):
    result = CliRunner().invoke(command_line(STUDY), [*map(str, words), "--home", str(home)])
    assert result.exit_code == exit_code, result.output
    return result


def test_the_charge_is_pythons_and_predict_passes_it(home, tmp_path):
    answer = json.loads(ask(home, "charge", "--distance", "1000 ft", "--limit", 5, "--json").stdout)
    assert answer["max_charge"] == studies.load(STUDY, home).max_charge(304.8, 5).max_charge
    assert answer["units"]["max_charge"] == "kg"

    pounds, plan = answer["max_charge"] / 0.45359237, tmp_path / "plan.csv"
    plan.write_text(f"Shot,Dist (ft),Max lbs/delay\nA,1000,{pounds}\nB,,5\nC,1000,{1.1 * pounds}\n")
    result = ask(home, "predict", "--data", plan, "--limit", "din-dwelling", "--verbose")
    table = pd.read_csv(io.StringIO(result.stdout), na_filter=False).set_index("Shot")
    assert table["verdict"].to_dict() == {"A": "pass", "B": "", "C": "fail"}
    assert "Dist (ft)" in table.loc["B", "problem"]
    assert "at 4 Hz (assumed" in result.stderr


def test_several_distances_give_a_table_and_a_chart(home, tmp_path):
    chart = tmp_path / "wall.pdf"
    result = ask(home, "charge", "--distance", "200,400", "--limit", 5, "--chart", chart)
    near, far = studies.load(STUDY, home).charge_table([200, 400], 5)["max_charge"]
    assert [line.split()[2] for line in result.stdout.splitlines()[3:5]] == [
        f"{as_loaded(near):g}",
        f"{as_loaded(far):g}",
    ]
    assert chart.read_bytes().startswith(b"%PDF")


def test_every_limit_given_applies(home, tmp_path):
    permit = tmp_path / "permit.csv"
    permit.write_text("Frequency (Hz),Limit (mm/s)\n1,4\n7,10\n")
    for limits, lowest in (((3, 10), 3), ((permit, 10), 7)):
        words = [word for limit in limits for word in ("--limit", limit)]
        result = ask(home, "charge", "--distance", 300, *words, "--json")
        assert json.loads(result.stdout)["limit"] == lowest


def test_an_old_verdict_never_stands_beside_a_new_bound(home, tmp_path):
    plan = tmp_path / "plan.csv"
    plan.write_text("Distance (m),MIC (kg)\n300,50\n")
    plan.write_text(
        ask(home, "predict", "--data", plan, "--limit", 10).stdout.replace("300,", "30,", 1)
    )
    result = ask(home, "predict", "--data", plan)
    table = pd.read_csv(io.StringIO(result.stdout))
    assert table["upper"].item() > 10
    assert not {"verdict", "chance_of_exceeding"} & set(table)
    assert "gave way" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "either --distance"),
        (["--distance", "1,200"], "one number or two"),
        (["--distance", "900, 1,200"], "one number or two"),
        (["--distance", "1,200.5"], "one number or two"),
        (["--distance", "300,400 ft"], "a unit with every distance"),
        (["--distance", "300 kg"], "Cannot convert"),
        (["--distance", "300", "--set", "depth"], "COL=VALUE"),
        (["--charge", "1e30"], "too large to be a measurement"),
    ],
)
def test_mistakes_exit_2_and_print_no_number(home, words, message):
    result = ask(home, "charge", "--limit", 5, *words, exit_code=2)
    assert message in result.stderr
    assert not result.stdout


def test_a_question_loads_no_mlflow_matplotlib_or_scikit_learn(home):
    words = ["-m", "studies.ppv", "charge", "--distance", "300", "--limit", "5", "--home", home]
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *words], capture_output=True, check=True
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert "pandas" in imported
    assert not imported & {"mlflow", "matplotlib", "sklearn"}
