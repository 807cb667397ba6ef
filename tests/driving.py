"""Running the commands as a user does, and reading what they leave behind."""

import html
import io
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import mlflow
import optuna
import psutil
import pytest
import requests
from click.testing import CliRunner
from mlflow import MlflowClient
from PIL import Image

from studies import backfill, ppv
from studies.answers.coverage import coverage_to_json
from studies.cli.main import command_line
from studies.findings import Decisions
from studies.home.folder import MODEL, Home, StudySummary
from studies.runs.plan import Plan, gather_records
from studies.runs.scoring import refitted_outcome
from studies.runs.summary import write_study
from studies.spec.options import Options
from studies.spec.provenance import METHOD, set_provenance
from studies.spec.study import findings_of_fit
from wrf import SearchSpace
from wrf.plots.style import Layers
from wrf.saving.archive import save_model

CLEAN = Path(__file__).parent / "data" / "clean.csv"
SLIPS = Path(__file__).parent / "data" / "slips"
SITE = Path(__file__).parent / "data" / "site"
QUICK = ("--trials", "6", "--max-trees", "12")
EMPTY_REPORT = {
    "report.html": partial(Path.write_text, data="<html></html>"),
    "exhibits.zip": Path.touch,
}
MODEL_RUNS, REPORT = "studies.runs.figures", "studies.runs.sections"
MODELS = [
    "uniform",
    "r2",
    "rmse",
    "gwo",
    "woa",
    "tsa",
    "exact",
    "rf",
    "stacked",
    "site_law",
    "site_model",
]
UNREADABLE_NUMBER = re.compile(r"\b\d(?:\.\d+)?e[-+]\d\d\b|\d\.\d{10,}")


def first_page_of(report):
    """Its text, on one line."""
    page = report.partition('id="first-page">')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def call(*words, kind="ppv"):
    """In this process, which spares the imports."""
    study = {"ppv": ppv, "backfill": backfill}[kind].STUDY
    return CliRunner().invoke(command_line(study), list(map(str, words)), catch_exceptions=False)


def answer(*words, kind="ppv"):
    result = call(*words, "--json", kind=kind)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@contextmanager
def blank_figures_in(*modules):
    """In this process, these modules still build and store each figure, but as one dot."""
    dot = io.BytesIO()
    Image.new("RGB", (1, 1)).save(dot, "png")

    def blank(make):
        drawing = make()
        is_layered = isinstance(drawing, Layers)
        return dict.fromkeys(drawing.marks, dot.getvalue()) if is_layered else dot.getvalue()

    def start_drawing(cores, make, first=False):
        return cores.start(partial(blank, make))

    with pytest.MonkeyPatch.context() as patch:
        for module in modules:
            patch.setattr(f"{module}.start_drawing", start_drawing)
        yield


def start(*words, **options):
    command = [sys.executable, "-m", "studies.ppv", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **{**pipes, **options})


def answer_of(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(output)


def runs_of(result, tracking_uri=None):
    client = MlflowClient(tracking_uri or result["tracking_uri"])
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return [run for run in runs if run.data.tags.get("study") == result["study"]]


def artifact(result, run_id, path):
    return MlflowClient(result["tracking_uri"]).download_artifacts(run_id, path)


def model_folder(tracking_uri, run_id):
    mlflow.set_tracking_uri(tracking_uri)
    try:
        return mlflow.artifacts.download_artifacts(f"runs:/{run_id}/model")
    finally:
        mlflow.set_tracking_uri(None)


def description_of(run_id, tracking_uri):
    return MlflowClient(tracking_uri).get_run(run_id).data.tags["mlflow.note.content"]


def follow_instructions(description):
    """What the program on one of MLflow's pages prints."""
    (program,) = re.findall(r"```python\n(.*?)```", description, re.DOTALL)
    printed = []
    try:
        exec(program, {"print": printed.append})
    finally:
        mlflow.set_tracking_uri(None)
    return printed[0]


def assert_whole(result, trials, storage=None, tracking_uri=None):
    """Exactly the trials asked, one current run for each model, and nothing left running."""
    storage = storage or result["storage"]
    study = optuna.load_study(study_name=result["study"], storage=storage)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * trials
    assert len({trial.params["gamma"] for trial in study.trials}) == trials
    for name in optuna.get_all_study_names(storage):
        states = {t.state.name for t in optuna.load_study(study_name=name, storage=storage).trials}
        assert "RUNNING" not in states
    runs = runs_of(result, tracking_uri)
    assert {run.info.status for run in runs} == {"FINISHED"}
    current = [run for run in runs if "superseded" not in run.data.tags]
    kinds = Counter(run.data.tags["kind"] for run in current)
    assert kinds == {"study": 1, "trial": trials, "model": len(MODELS), "for use": 1}
    models = {r.info.run_name: r.info.run_id for r in current if r.data.tags["kind"] == "model"}
    assert models == {name: model["run_id"] for name, model in result["models"].items()}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """A web server on loopback, from its first answer until the block ends."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = psutil.Popen(list(map(str, command)), env=environment, **quiet, **options)
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                requests.get(f"http://127.0.0.1:{port}", timeout=30)
                break
            except requests.ConnectionError:
                assert server.poll() is None and time.monotonic() < deadline, "it did not start"
                time.sleep(0.3)
        yield server
    finally:
        if server.poll() is None:
            for process in [*server.children(recursive=True), server]:
                process.kill()
        server.wait()


def fitted(records):
    """The PPV model for use, without the rest of a run."""
    return ppv.STUDY.field().predictor(records)


def for_use(study, data, settled=(), **options):
    """The model that a user would ask after a run on `data`. It refuses while a point is open.

    `settled` are entries for site.toml, such as one of the `ways` of an open point.
    """
    decisions = Decisions(tuple(settled))
    records = gather_records(study, Options(data=data, decisions=decisions, **options))
    model = study.field().predictor(records)
    found = findings_of_fit(records, model)
    return set_provenance(model, replace(model.provenance, on_records=found, decisions=decisions))


def keep_run(study, data, facts=None, trees=None, **options):
    """Leave in the working folder what a run on `data` would, but for its forests and MLflow."""
    options = Options(data=data, space=SearchSpace(trees=trees), **options)
    plan, home = Plan(study, options, gather_records(study, options)), Home(".")
    outcome = refitted_outcome(plan, facts or {})
    result = {"source": plan.records.source, "rows": len(plan.records), "dates": plan.dates}
    result |= {"simulated": False, "target": plan.records.schema.target, "run_id": None}
    result |= {
        "trials": options.trials,
        "chosen": "",
        "coverage": coverage_to_json(outcome.coverage),
    }
    home.write_summary(
        write_study(plan, home, outcome.predictor, EMPTY_REPORT, "", result | (facts or {}))
    )
    return plan.name


def keep_in(folder, kind, model, name, **facts):
    """Store a model for use as a finished study, without the rest of a run."""
    home, result = Home(folder), {"source": name, "rows": 1, "simulated": False, "target": ""}
    home.write(name, MODEL, lambda path: save_model(model, path))
    result |= {"run_id": None, **facts}
    home.write_summary(StudySummary(kind, name, {"data": name}, name, METHOD, "", "", result))


def keep_sample(folder, study, path):
    """Store a sample's model for use, for questions that need no forests beside it."""
    options = Options(data=path)
    plan = Plan(study, options, gather_records(study, options))
    facts = {"source": path.name, "rows": len(plan.records), "dates": plan.dates, "simulated": True}
    name = f"{study.name}-{path.stem}-0"
    keep_in(folder, study.name, study.field().predictor(plan.records), name, **facts)
