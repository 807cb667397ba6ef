"""The logged model for use, asked as `mlflow models serve` asks it."""

import io
import json
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from driving import call, model_folder
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from packaging.requirements import Requirement

from studies import model_file
from wrf import InputError


@pytest.fixture(scope="module")
def folder(finished):
    return Path(model_folder(finished[1]["tracking_uri"], finished[1]["model_run_id"]))


@pytest.fixture(scope="module")
def model(finished):
    mlflow.set_tracking_uri(finished[1]["tracking_uri"])
    try:
        return mlflow.pyfunc.load_model(finished[1]["model_uri"])
    finally:
        mlflow.set_tracking_uri(None)


def request(model, rows, **params):
    body = json.dumps({"dataframe_records": rows, "params": params})
    schema = model.metadata.get_input_schema()
    reply = scoring_server.invocations(body, "application/json", model, schema)
    return pd.DataFrame(json.loads(reply.response, parse_constant=pytest.fail)["predictions"])


PLANNED = [
    {"Distance (ft)": 1200, "Charge per delay (lb)": 220.5},
    {"Distance (ft)": 30, "Charge per delay (lb)": 900},
    {"Distance (ft)": -5, "Charge per delay (lb)": 200},
]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({}, []),
        ({"confidence": 0.99, "limit": "5"}, ["--confidence", 0.99, "--limit", 5]),
        ({"limit": "0.5 in/s"}, ["--limit", "0.5 in/s"]),
        ({"limit": "dgms-house", "frequency": 20}, ["--limit", "dgms-house", "--frequency", 20]),
    ],
)
def test_a_request_gets_the_commands_answer_and_notes(finished, model, tmp_path, params, words):
    pd.DataFrame(PLANNED).to_csv(tmp_path / "planned.csv", index=False)
    printed = call(
        "predict", "--data", tmp_path / "planned.csv", "--home", finished[0], *words, "--verbose"
    )
    expected = pd.read_csv(io.StringIO(printed.stdout)).drop(columns=list(PLANNED[0]))

    served = request(model, PLANNED, **params)
    (notes,) = set(served.pop("notes"))
    told = " ".join(printed.stderr.replace("Caution:", "").split())
    assert "converted from ft" in notes and all(each in told for each in notes.split(". "))
    assert list(served["outside"]) == [False, True, None]
    pd.testing.assert_frame_equal(served[:2], expected[:2], check_dtype=False, rtol=1e-3)


def test_a_parameter_sent_as_a_column_is_not_dropped_in_silence(model):
    (notes,) = request(model, [PLANNED[0] | {"confidence": 0.99}])["notes"]
    assert notes.startswith("The column 'confidence' is not used.")
    shot = {"distance": 400, "charge": 100}
    assert request(model, [shot | {"limit": 0.1}])["verdict"].tolist() == ["fail"]
    at_50_hz = request(model, [shot | {"frequency": 50}], limit="din-dwelling")
    assert at_50_hz["limit"].tolist() == [15]


def test_whole_numbers_under_their_roles_names_keep_the_callers_index(model):
    answer = model.predict(pd.DataFrame({"distance": [400], "charge": [100]}, index=["shot 7"]))
    exact = model.get_raw_model().predict(pd.DataFrame({"distance": [400.0], "charge": [100.0]}))
    assert answer.loc["shot 7", "upper"] == exact.loc[0, "upper"]
    assert model.predict({"distance": 400, "charge": 100}).loc[0, "upper"] == exact.loc[0, "upper"]
    assert list(answer) == model.metadata.get_output_schema().input_names()


@pytest.mark.parametrize(
    ("row", "params", "message"),
    [
        ({"distance": 400}, {}, "no column for the charge"),
        ({"distance": 400, "charge": 100}, {"confidence": 99}, "confidence"),
        ({"distance": 400, "charge": 100}, {"limit": "usbm"}, "no limit named"),
    ],
)
def test_a_mistake_is_refused_with_its_reason(model, row, params, message):
    with pytest.raises(MlflowException, match=message) as refusal:
        request(model, [row], **params)
    assert refusal.value.get_http_status_code() == 400 and isinstance(refusal.value, InputError)


def test_every_model_is_a_logged_model_with_a_signature_and_an_example(finished):
    _, result = finished
    logged = mlflow.MlflowClient(result["tracking_uri"]).search_logged_models(
        [result["experiment_id"]]
    )
    runs = [result["model_run_id"], *(each["run_id"] for each in result["models"].values())]
    assert sorted(each.source_run_id for each in logged) == sorted(runs)
    for each in logged:
        loaded = mlflow.pyfunc.load_model(each.artifact_location)
        assert loaded.metadata.signature and each.status == "READY"
        assert len(loaded.predict(loaded.input_example)) == 3


def test_the_loader_knows_every_study_that_we_ship():
    shipped = {path.parent.name for path in Path(model_file.__file__).parent.glob("*/__main__.py")}
    assert set(model_file._LAYOUTS) == shipped - {"samples", "app"}


LOAD = """
import sys, studies.model_file as loader
assert loader.__file__.startswith(sys.argv[1]), loader.__file__
print(loader._load_pyfunc(sys.argv[2]).predict({"distance": 400, "charge": 100})["upper"][0])
"""


def test_a_model_installs_our_code_from_the_wheel_that_it_carries(model, folder, tmp_path):
    wheel, *others = (folder / "requirements.txt").read_text().split()
    assert "wrf-studies" not in {Requirement(line).name for line in others}
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index"]
    subprocess.run([*pip, "--no-compile", "--target", tmp_path, wheel], cwd=folder, check=True)
    command = [sys.executable, "-c", LOAD, tmp_path, folder / "data" / "model.zip"]
    upper = float(subprocess.check_output(command, cwd=tmp_path))
    assert upper == model.predict({"distance": 400, "charge": 100})["upper"][0]
