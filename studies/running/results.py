"""From a study's models to its report, its runs and its summary."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from studies.answers.coverage import as_rows, weak_spots
from studies.home.folder import MODEL, Finished, Home
from studies.report.first_page import for_terminal
from studies.report.page import Report
from studies.report.papers import formula_sentence, verdict_sentence
from studies.report.sections import headline
from studies.running.keeping import keep
from studies.spec.provenance import EDITION
from studies.tracking.logging import FOR_USE, log_study
from studies.tracking.model_images import Images
from studies.tracking.pages import Experiments, make_current
from studies.tracking.trial_runs import start_logging_trials
from studies.training.choice import Outcome
from studies.training.compare import Comparison
from studies.training.scoring import Scored
from wrf.processes import SpareCores


def finish(
    outcome: Outcome,
    found: Comparison | None,
    report: Report,
    images: dict[str, Images],
    home: Home,
    runs: Experiments,
    revision: str,
    step: Callable[[str], None],
    cores: SpareCores,
) -> Finished:
    plan = outcome.plan
    trial_runs = start_logging_trials(cores, runs.trials.place, outcome.trials)
    findings = dict.fromkeys([*outcome.provenance.findings, *report.advice.findings])
    advised = {
        "advice": for_terminal(report.advice, outcome.coverage),
        "findings": [each.as_json() for each in findings],
    }
    finished = keep(plan, home, outcome.predictor, report, revision, _result(outcome, {}) | advised)
    finished = replace(finished, compared=_compared(outcome, found, {}))
    home.record(finished)  # from here on it can answer questions, even if the logging fails

    step("Logging to MLflow")
    model_path = home.folder_of(plan.name) / MODEL
    ids = log_study(runs.main, outcome, found, report, images, model_path, revision)
    logged = {
        "experiment_id": runs.main.experiment_id,
        "model_uri": runs.main.model_uri(ids[FOR_USE]),
    }
    finished = replace(
        finished,
        result=_result(outcome, ids) | advised | logged,
        compared=_compared(outcome, found, ids),
        run_ids=sorted(runs.main.run_ids() | trial_runs.result()),
    )
    return make_current(runs, plan.study.title, home, finished)


def _result(outcome: Outcome, ids: dict[str, str]) -> dict[str, Any]:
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
        "best_params": outcome.tuned.best_params if outcome.tuned else {},
        "swarm_rules": plan.rules,
        "added": plan.options.added,
        "models": _scores(outcome.models, ids),
        "chosen": outcome.chosen,
        "answering": outcome.answering,
        "coverage": as_rows(outcome.coverage),
        "weak_spots": weak_spots(outcome.coverage),
        "summary": headline(outcome),
        "run_id": ids.get("study"),
        "model_run_id": ids.get(FOR_USE),
    }


def _compared(outcome: Outcome, found: Comparison | None, ids: dict[str, str]) -> dict[str, Any]:
    if found is None:
        return {}
    return {
        "edition": EDITION,
        "repeats": outcome.plan.options.repeats,
        "sampler_seeds": outcome.plan.options.sampler_seeds,
        "models": _scores(outcome.models | found.models, ids),
        "screened_out": found.dropped,
        "formula": found.formula,
        "samplers": {name: list(map(min, runs)) for name, runs in found.race.items()},
        "verdicts": json.loads(found.verdicts.to_json(orient="index")),
        "summary": [
            *headline(outcome),
            formula_sentence(outcome, found),
            verdict_sentence(found, outcome.own_model),
        ],
    }


def _scores(models: dict[str, Scored], ids: dict[str, str]) -> dict[str, Any]:
    def defined(scores: dict[str, float]) -> dict[str, float | None]:
        return {key: value if math.isfinite(value) else None for key, value in scores.items()}

    return {
        name: {
            "cv": defined(model.cv),
            "train": defined(model.train),
            "test": defined(model.test),
            "run_id": ids.get(name),
        }
        for name, model in models.items()
    }
