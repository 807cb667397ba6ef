"""From a study's models to its report, its runs and its summary."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from studies.answers.coverage import coverage_from_json, coverage_to_json, coverage_warnings
from studies.current import Current, Refit
from studies.home.folder import MODEL, Finished, Home
from studies.report.evidence import terms
from studies.report.pages import (
    EVIDENCE,
    FOR_THE_ENGINEER,
    advice_of,
    as_section,
    evidence_in,
    first_page,
    for_terminal,
    render_evidence,
    render_report,
)
from studies.runs import sections as run_sections
from studies.runs.comparison import Comparison
from studies.runs.mlflow_pages import Experiments, make_current
from studies.runs.mlflow_runs import FOR_USE, Images, log_study, start_logging_trials
from studies.runs.papers import (
    best_weighted_forest,
    formula_sentence,
    study_a,
    study_b,
    study_c,
    verdict,
    verdict_sentence,
)
from studies.runs.scoring import Outcome, Scored
from studies.runs.sections import Report, headline
from studies.runs.summary import keep
from studies.spec.provenance import EDITION
from studies.spec.study import Advice, Section, Study
from wrf.parallel import SpareCores
from wrf.plots.style import png, start_drawing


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
        "coverage": coverage_to_json(outcome.coverage),
        "weak_spots": coverage_warnings(outcome.coverage),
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


# JOINED page: The order of the report.

_COMPARISON = "The comparison of models, for the researcher"


def start_report(
    outcome: Outcome, found: Comparison | None, cores: SpareCores
) -> Callable[[], Report]:
    """Begin to draw its figures. The function that is returned waits for them."""
    plan, records = outcome.plan, outcome.plan.records
    advice = advice_of(plan.study, outcome.predictor, outcome.provenance)
    of_field = plan.study.field().sections(outcome.predictor, records)
    checks = [run_sections.bound_checked(outcome.coverage), run_sections.data_read(records)]
    to_type = [*run_sections.what_to_type(records), run_sections.repeating(outcome)]
    comparison = _comparison(outcome, found)
    checks.append(terms([*of_field, *checks, *comparison], advice.terms))
    sections = [as_section(advice), *of_field, *checks, *to_type, *comparison]
    figures = {caption: draw for part in sections for caption, draw in part.figures.items()}
    drawn = start_drawing(cores, figures, first=True)

    parts = {EVIDENCE: [*of_field, *checks], FOR_THE_ENGINEER: to_type, _COMPARISON: comparison}
    page = first_page(plan.study, outcome.provenance, advice, outcome.coverage)
    tables = {caption: table for part in sections for caption, table in part.tables.items()}

    def finish() -> Report:
        images = {caption: image.result() for caption, image in drawn.items()}
        html = render_report(page, images, render_evidence(parts, images))
        return Report(html, tables, images, [*checks, *to_type, *comparison], advice)

    return finish


def _comparison(outcome: Outcome, found: Comparison | None) -> list[Section]:
    if not outcome.models:
        return []
    scores, figures = run_sections.comparison(outcome), run_sections.figures(outcome)
    if found is None:
        return [scores, *figures]
    papers = [paper(outcome, found) for paper in (study_a, best_weighted_forest, study_b, study_c)]
    return [verdict(outcome, found), scores, *figures, *papers]


# JOINED as_asked: A finished study's report, with a first page for the user's own question.


def report_as_asked(
    current: Current, stored: str, site: str | None, asked: Mapping[str, object]
) -> tuple[str, Advice]:
    """The HTML, and the advice in it. The `stored` report's evidence serves until a refit."""
    study, provenance = current.study, current.provenance
    advice = advice_of(study, current.predictor, provenance, **asked)
    page = first_page(study, provenance, advice, coverage_from_json(current.coverage), site)
    evidence = _evidence(study, current.refit, advice) if current.refit else evidence_in(stored)
    return render_report(page, _drawn([advice.detail]), evidence), advice


def _evidence(study: Study, refit: Refit, advice: Advice) -> str:
    """Without the comparison of models, which takes a run."""
    sections = [
        *study.field().sections(refit.predictor, refit.records),
        run_sections.bound_checked(coverage_from_json(refit.coverage)),
        run_sections.data_read(refit.records),
    ]
    sections.append(terms(sections, advice.terms))
    parts = {EVIDENCE: sections, FOR_THE_ENGINEER: run_sections.what_to_type(refit.records)}
    return render_evidence(parts, _drawn(sections))


def _drawn(sections: list[Section]) -> dict[str, bytes]:
    return {caption: png(draw()) for each in sections for caption, draw in each.figures.items()}
