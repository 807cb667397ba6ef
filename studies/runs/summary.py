"""A study's own folder: writing it, and keeping its summary true from run to run."""

from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from studies.home.folder import (
    EXHIBITS,
    MODEL,
    RECORDS,
    REPORT,
    DataFile,
    Finished,
    Home,
    refit_file,
)
from studies.home.picking import as_fitted, with_provenance
from studies.home.sites import site_of
from studies.runs.plan import Plan
from studies.spec.provenance import METHOD
from studies.spec.study import Predictor, findings_of_fit
from wrf.saving.archive import save_model

if TYPE_CHECKING:
    from studies.runs.sections import Report


def keep(
    plan: Plan,
    home: Home,
    predictor: Predictor,
    report: "Report",
    revision: str,
    result: dict[str, Any],
) -> Finished:
    """Write the study's model, records and report. Its summary is returned, to be recorded."""
    site = site_of(home, plan.study.name, plan.records, plan.identity["data"])
    finished = Finished(
        plan.study.name, plan.name, plan.identity, site, METHOD, revision, _now(), result
    )
    found = findings_of_fit(plan.records, predictor)
    finished = replace(finished, findings=[each.as_json() for each in found])
    provenance = replace(as_fitted(finished), decisions=plan.records.decisions)
    writers: dict[str, Callable[[Path], object]] = {
        MODEL: partial(save_model, with_provenance(predictor, provenance)),
        RECORDS: partial(save_model, plan.records),
        EXHIBITS: report.save_exhibits,
        REPORT: lambda path: path.write_bytes(report.html.encode()),
    }
    digests = {file: home.write(plan.name, file, write) for file, write in writers.items()}
    return run_now(plan, home, replace(finished, digests=digests))


def run_now(plan: Plan, home: Home, finished: Finished) -> Finished:
    """The summary of a study that has just been run, and so is its site's current one."""
    file = None
    if plan.data_path and plan.data_digest:
        file = DataFile.at(plan.data_path, home.folder, plan.data_digest)
    (home.folder_of(plan.name) / refit_file(plan.study.name)).unlink(missing_ok=True)
    return replace(
        finished,
        site_options=dict(plan.options.site_options),
        settled=list(map(asdict, plan.options.decisions.entries)),
        run_at=_now(),
        command=plan.command(finished.result["trials"] or plan.options.trials),
        data_file=file,
        result=finished.result | {"source": plan.records.source},
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class ModelResult(TypedDict):
    """One model's scores by the metric's name, and its run in MLflow."""

    cv: dict[str, float | None]
    train: dict[str, float | None]
    test: dict[str, float | None]
    run_id: str | None


class Coverage(TypedDict):
    """How often the 95% bound held on one part of the records."""

    where: str
    rows: int
    coverage: float


class Verdict(TypedDict):
    """A row of `wrf.verdict.verdicts`."""

    difference: float
    low: float
    high: float
    beats_mean: bool
    verdict: str


class RunResult(TypedDict):
    """A finished study. The keys that are not required come from `compare`."""

    study: str
    storage: str
    source: str
    simulated: bool
    guesses: list[str]
    rows: int
    dates: list[str] | None
    target: str
    unit: str | None
    inputs: list[str]
    group: str | None
    folds: int
    trials: int
    best_params: dict[str, float]
    swarm_rules: str
    added: list[str]
    models: dict[str, ModelResult]
    chosen: str
    answering: str
    notes: list[str]
    findings: list[dict[str, object]]
    coverage: list[Coverage]
    weak_spots: list[str]
    summary: list[str]
    advice: dict[str, object]
    report: str
    tracking_uri: str
    experiment_id: str
    run_id: str
    model_run_id: str
    model_uri: str
    registered_model: str
    links: dict[str, str]
    edition: NotRequired[int]
    repeats: NotRequired[int]
    sampler_seeds: NotRequired[int]
    screened_out: NotRequired[dict[str, str]]
    formula: NotRequired[str]
    samplers: NotRequired[dict[str, list[float]]]
    verdicts: NotRequired[dict[str, Verdict]]
