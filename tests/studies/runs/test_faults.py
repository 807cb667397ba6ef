import json
import os
import random
import resource
import shutil
import signal
import time
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from driving import (
    CLEAN,
    QUICK,
    answer,
    answer_of,
    artifact,
    assert_whole,
    call,
    free_port,
    model_folder,
    runs_of,
    start,
)
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import load_model

from wrf.paths import masked, without_passwords

STUDY = ("--data", CLEAN, *QUICK)
CHARGE = ("charge", "--distance", 300, "--limit", 5)
KILLS = int(os.environ.get("WRF_TEST_KILLS", "1"))

pytestmark = pytest.mark.usefixtures("blank_figures")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def scores_in(result):
    return {name: {**model, "run_id": None} for name, model in result["models"].items()}


def stop_after(process, step, delay, how=signal.SIGKILL):
    for line in process.stderr:
        if line.startswith(step):
            break
    time.sleep(delay)
    process.send_signal(how)
    return process.communicate()[1]


@pytest.mark.slow
def test_killed_at_each_step_the_same_command_finishes(finished, tmp_path):
    for step, delay in [("Tuning", 0), ("Weighting", 0.2), ("Opening", 0.8), ("Logging", 0.7)]:
        stop_after(start(*STUDY, "--home", tmp_path), step, delay)
    result = answer(*STUDY, "--home", tmp_path, "--jobs", 2)
    assert_whole(result, 6)
    assert scores_in(result) == scores_in(finished[1])  # which had one core
    assert result["best_params"] == finished[1]["best_params"]


@pytest.mark.parametrize("seed", range(KILLS))
@pytest.mark.slow
def test_killed_at_a_random_moment_the_same_command_finishes(tmp_path, seed):
    command = ("--data", CLEAN, "--trials", 40, "--home", tmp_path, "--jobs", 2)
    process = start(*command)
    time.sleep(random.Random(seed).uniform(0, 11))
    process.kill()
    process.communicate()
    assert_whole(answer(*command), 40)


def test_ctrl_c_says_how_to_go_on(tmp_path):
    process = start("--data", CLEAN, "--home", tmp_path, "--jobs", 2)
    errors = stop_after(process, "Tuning", 0.1, signal.SIGINT)
    assert process.returncode == 130 and "resumes" in errors and "Traceback" not in errors


def test_two_started_together_in_an_empty_folder_share_one_study(tmp_path):
    command = ("--data", CLEAN, "--trials", 60, "--max-trees", 12, "--home", tmp_path, "--json")
    first, second = map(answer_of, [start(*command), start(*command)])
    assert first == second
    assert_whole(first, 60)


def test_a_full_disk_is_explained_and_loses_nothing(home):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    more = ("--data", CLEAN, "--trials", 8, "--max-trees", 12, "--home", home)
    before = answer(*CHARGE, "--home", home)
    process = start(*more, preexec_fn=fill)
    errors = process.communicate()[1]
    assert process.returncode == 2 and "Could not store" in errors and "Traceback" not in errors
    assert answer(*CHARGE, "--home", home) == before
    assert_whole(answer(*more), 8)


def test_a_home_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    result = call(*STUDY, "--home", tmp_path / "file" / "home")
    assert result.exit_code == 2 and "Not a directory" in result.stderr


def test_a_copied_home_works_and_leaves_the_old_one_alone(finished, tmp_path):
    old, new = finished[0], tmp_path / "Año nuevo {1} 100% #2?"
    shutil.copytree(old, new)
    before = contents(old)
    resumed = answer(*STUDY, "--home", new)
    assert resumed["models"] == finished[1]["models"]
    extended = answer("--data", CLEAN, "--trials", 7, "--max-trees", 12, "--home", new)
    for result in (resumed, extended):
        run = MlflowClient(result["tracking_uri"]).get_run(result["models"]["gwo"]["run_id"])
        assert run.info.artifact_uri.startswith(new.as_uri())
        assert Path(artifact(result, run.info.run_id, "weights.png")).stat().st_size
    assert answer(*CHARGE, "--home", new)["max_charge"] > 0
    assert contents(old) == before


@pytest.mark.parametrize("lost", ["mlflow.db", "mlruns/optuna.db", "mlruns/studies"])
def test_whatever_is_missing_is_rebuilt(finished, home, lost):
    (shutil.rmtree if (home / lost).is_dir() else os.remove)(home / lost)
    result = answer(*STUDY, "--home", home)
    assert_whole(result, 6)
    assert result["models"]["gwo"]["test"] == finished[1]["models"]["gwo"]["test"]
    assert (result["run_id"] == finished[1]["run_id"]) == (lost != "mlflow.db")


@pytest.mark.parametrize("what", ["experiment", "run"])
def test_what_was_deleted_in_mlflow_is_logged_again(finished, home, what):
    client, before = MlflowClient(f"sqlite:///{home}/mlflow.db"), finished[1]
    if what == "experiment":
        client.delete_experiment(before["experiment_id"])
    else:
        client.delete_run(before["models"]["woa"]["run_id"])
    result = answer(*STUDY, "--home", home)
    assert_whole(result, 6)
    assert not [run for run in runs_of(result) if "superseded" in run.data.tags]


@pytest.mark.parametrize(
    "flags",
    [
        ("--tracking-uri", "http://ana:s3cr3t@127.0.0.1:{}"),
        ("--storage", "postgresql://ana:s3cr3t@127.0.0.1:{}/studies"),
        ("--storage", "postgresql://127.0.0.1:{}/studies?user=ana&password=s3cr3t"),
    ],
)
def test_a_server_that_is_down_is_named_without_its_password(tmp_path, flags):
    result = call(*STUDY, "--home", tmp_path, flags[0], flags[1].format(free_port()))
    assert result.exit_code == 2 and "127.0.0.1" in result.stderr
    assert "s3cr3t" not in result.output


def test_a_password_typed_without_escapes_is_hidden_in_its_parts():
    url = "postgresql://ana:top@s3cr3t@db/studies"
    assert masked(url) == "postgresql://ana:***@db/studies"
    assert without_passwords("no host s3cr3t@db", url) == "no host ***@db"
    assert masked("sqlite:///C:/me@work/a.db") == "sqlite:///C:/me@work/a.db"


def test_files_of_a_later_format_are_refused(home):
    (model,) = home.glob("mlruns/studies/*/model.zip")
    with zipfile.ZipFile(model, "a") as archive:
        archive.comment = b"99"
    assert "later wrf-studies" in call(*CHARGE, "--home", home).stderr
    summary = model.with_name("summary.json")
    summary.write_text(json.dumps({"format": 99}))
    for command, exit_code in ((CHARGE, 2), (STUDY, 2), (["list"], 0)):
        result = call(*command, "--home", home)
        assert result.exit_code == exit_code and "later wrf-studies" in result.stderr
    assert json.loads(summary.read_text()) == {"format": 99}


@pytest.mark.parametrize("file", ["summary.json", "model.zip"])
def test_a_damaged_file_is_named_and_the_same_command_mends_it(home, file):
    before = answer(*CHARGE, "--home", home)
    (path,) = home.glob(f"mlruns/studies/*/{file}")
    path.write_bytes(path.read_bytes()[:200])
    refused = call(*CHARGE, "--home", home)
    assert refused.exit_code == 2 and "damaged. Run" in refused.stderr
    assert_whole(answer(*STUDY, "--home", home), 6)
    assert answer(*CHARGE, "--home", home) == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--storage", "sqlite:///mlflow.db"), "cannot share"),
        (("--study", "caf\udce9"), "printable"),
        (("--data", "caf\udce9.csv"), "Rename the file"),
    ],
)
def test_names_that_cannot_be_stored_are_refused_first(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CLEAN, "caf\udce9.csv")
    result = call(*(QUICK if "--data" in flags else STUDY), *flags)
    assert result.exit_code == 2 and cause in result.stderr
    assert len(list(tmp_path.iterdir())) == 1


def test_the_way_to_the_runs_follows_the_tracking_file(finished, home):
    uri = finished[1]["tracking_uri"]
    assert (
        f"mlflow ui --backend-store-uri {uri}"
        in call(*STUDY, "--home", home, "--tracking-uri", uri).stdout
    )


def test_a_logged_model_names_a_column_that_is_missing(finished):
    result = finished[1]
    model = load_model(model_folder(result["tracking_uri"], result["models"]["gwo"]["run_id"]))
    given = {result["inputs"][0]: [1.0]}
    for table in (given, [given], pd.DataFrame(given)):
        with pytest.raises(MlflowException, match=r"missing inputs.*Charge"):
            model.predict(table)
