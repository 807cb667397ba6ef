"""The result that a run returns, and the files that it writes to the user's home folder.

A `StudySummary` describes a study, as it is stored there.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from studies.answers.coverage import coverage_to_json, coverage_warnings
from studies.home.folder import MODEL, RECORDS, DataFile, Home, StudySummary
from studies.home.picking import stored_provenance
from studies.home.sites import site_of
from studies.runs.plan import Plan
from studies.spec.options import Options
from studies.spec.provenance import METHOD, set_provenance
from studies.spec.study import Predictor, findings_of_fit
from wrf.saving.archive import save_model

if TYPE_CHECKING:
    from studies.runs.scoring import Outcome, Scored

COMPARISON_VERSION = 3
"""Increase this when `compare` gives other results, so that stored comparisons are made again."""


class ModelResult(TypedDict):
    """One model's scores by the metric's name, and its run in MLflow."""

    cv: dict[str, float | None]
    train: dict[str, float | None]
    test: dict[str, float | None]
    run_id: str | None


class RunResult(TypedDict):
    """A finished study, as --json prints it. The keys that are not required come from `compare`."""

    study: str  # its name
    storage: str  # the URL of Optuna's database
    source: str  # where the records came from, such as a file's name
    simulated: bool
    guesses: list[str]  # a sentence on each column whose role was only guessed
    rows: int
    dates: list[str] | None  # the first and the last day in the records
    target: str
    unit: str | None
    inputs: list[str]
    group: str | None  # the column whose equal values mark rows that no fold may split
    folds: int
    trials: int
    best_params: dict[str, float]
    swarm_rules: str  # the equations of the swarms that weight trees: "published" or "improved"
    added: list[str]  # the names of the rivals, weightings and metrics that the user added
    models: dict[str, ModelResult]
    chosen: str  # the model with the least cross-validated error
    answering: str  # the model that answers questions
    notes: list[str]  # on how this run treated what an earlier run had stored
    findings: list[dict[str, object]]  # the open points, cautions and details
    coverage: list[dict[str, object]]  # how often the 95% bound held, by subset of the rows
    weak_spots: list[str]  # sentences on where that bound held too seldom
    summary: list[str]  # sentences on the answering model's error and what it found
    advice: dict[str, object]  # the answer on the report's first page
    report: str  # the report's path
    tracking_uri: str
    experiment_id: str
    run_id: str  # the study's parent run in MLflow
    model_run_id: str  # the run of the answering model, as refitted on all rows
    model_uri: str
    registered_model: str
    links: dict[str, str]  # the URL of each prepared view in MLflow, by name
    edition: NotRequired[int]  # the `COMPARISON_VERSION`
    repeats: NotRequired[int]  # how often the comparison repeated its cross-validation
    sampler_seeds: NotRequired[int]  # the number of seeds with which each sampler was tried
    screened_out: NotRequired[dict[str, str]]  # each input that `wrf.screening` drops → why
    formula: NotRequired[str]  # the target's formula, as gene expression programming evolved it
    samplers: NotRequired[dict[str, list[float]]]  # each sampler's least CV error, for each seed
    verdicts: NotRequired[dict[str, dict[str, object]]]  # each model against the untuned forest


def result_of(outcome: "Outcome") -> dict[str, Any]:
    """The part of `RunResult` that the records and models give. Its run ids are None for now."""
    plan, schema = outcome.plan, outcome.plan.records.schema
    return {
        "study": plan.name,
        "source": plan.records.source,
        "simulated": plan.records.simulated,
        "guesses": list(plan.records.guesses),
        "rows": len(plan.records),
        "dates": plan.dates,
        "target": schema.target,
        "unit": schema.units.get(schema.target),
        "inputs": schema.inputs,
        "group": schema.group,
        "folds": plan.folds,
        "trials": len(outcome.trials),
        "best_params": outcome.best_params,
        "swarm_rules": plan.swarm_rules,
        "added": plan.options.added,
        "models": scores_as_json(outcome.models),
        "chosen": outcome.chosen,
        "answering": outcome.answering,
        "coverage": coverage_to_json(outcome.coverage),
        "weak_spots": coverage_warnings(outcome.coverage),
        "run_id": None,
        "model_run_id": None,
    }


def comparison_settings(options: Options) -> dict[str, int]:
    """The entries of the result that must match, for a stored comparison to be reused."""
    counts = {"repeats": options.repeats, "sampler_seeds": options.sampler_seeds}
    return {"edition": COMPARISON_VERSION, **counts}


def scores_as_json(models: dict[str, "Scored"]) -> dict[str, Any]:
    """Each model's `ModelResult`, before it is logged. An undefined score becomes None."""
    results: dict[str, Any] = {name: {} for name in models}
    for name, model in models.items():
        for part, scores in {"cv": model.cv, "train": model.train, "test": model.test}.items():
            results[name][part] = {
                metric: value if math.isfinite(value) else None for metric, value in scores.items()
            }
        results[name]["run_id"] = None
    return results


def write_study(
    plan: Plan,
    home: Home,
    predictor: Predictor,
    report_files: Mapping[str, Callable[[Path], object]],
    revision: str,
    result: dict[str, Any],
) -> StudySummary:
    """Write the study's model, records and report to the home. The caller stores the summary.

    `report_files` maps a file's name to the function that writes it. `revision` is a digest of all
    that the files are made from.
    """
    summary = StudySummary(
        kind=plan.study.name,
        name=plan.name,
        identity=plan.identity,
        site=site_of(home, plan.study.name, plan.records, plan.identity["data"]),
        method=METHOD,
        revision=revision,
        finished_at=_now(),
        result=result,
        findings=[each.as_json() for each in findings_of_fit(plan.records, predictor)],
    )
    provenance = replace(stored_provenance(summary), decisions=plan.records.decisions)
    writers: dict[str, Callable[[Path], object]] = {
        MODEL: partial(save_model, set_provenance(predictor, provenance)),
        RECORDS: partial(save_model, plan.records),
        **report_files,
    }
    digests = {file: home.write(plan.name, file, write) for file, write in writers.items()}
    delete_refit(plan, home)
    return with_run_details(plan, home, replace(summary, digests=digests))


def delete_refit(plan: Plan, home: Home) -> None:
    """Delete any model that a command such as `predict` refitted since the last run."""
    home.refit_of(plan.name, plan.study.name).unlink(missing_ok=True)


def with_run_details(plan: Plan, home: Home, summary: StudySummary) -> StudySummary:
    """A copy of the summary, with this run's time, data file and options."""
    data_file = None
    if plan.data_path and plan.data_digest:
        data_file = DataFile.at(plan.data_path, home.folder, plan.data_digest)
    return replace(
        summary,
        site_options=dict(plan.options.site_options),
        settled=list(map(asdict, plan.options.decisions.entries)),
        run_at=_now(),
        command=plan.command(summary.result["trials"] or plan.options.trials),
        data_file=data_file,
        result=summary.result | {"source": plan.records.source},
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
