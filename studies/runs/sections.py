"""The report of a run: its sections on the models and their tuning, and the order of sections.

The chosen model has the least cross-validated error. The answering model is the one that answers
questions. The two may differ, as when the study's field of engineering prefers its own model.
"""

from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import oslex
import pandas as pd

from studies.answers.coverage import describe_coverage
from studies.records.held_out import FEWEST_ROWS
from studies.report import pages
from studies.report.evidence import by_file_name, evidence_sections, notes_on_sheet
from studies.runs import figures
from studies.runs.comparison import Comparison
from studies.runs.papers import paper_sections, verdict_section
from studies.runs.scoring import Outcome, least_fitness
from studies.spec.study import Section
from wrf.choices import name_of
from wrf.parallel import SpareCores
from wrf.plots import tuning
from wrf.plots.style import start_drawing
from wrf.tables import write_csv
from wrf.text import number_text
from wrf.weights import SWARMS

_PACKAGES = ("wrf-studies", "scikit-learn", "optuna", "numpy", "scipy", "pandas", "mlflow")
"""The packages whose versions the report lists."""


class Report:
    """A run's report. Making one starts the drawing of its figures on `cores`."""

    def __init__(self, outcome: Outcome, comparison: Comparison | None, cores: SpareCores) -> None:
        study, records = outcome.plan.study, outcome.plan.records
        self._outcome = outcome
        self._advice = pages.advice_of(study, outcome.predictor, outcome.provenance)
        field_sections = study.field().sections(outcome.predictor, records)
        for_engineer = [*notes_on_sheet(records), _reproduction_section(outcome)]
        for_researcher = _model_sections(outcome, comparison)
        other_sections = [*field_sections, *for_researcher]
        evidence = evidence_sections(outcome.coverage, records, other_sections, self._advice.terms)
        self._sections_by_part = {
            pages.EVIDENCE: [*field_sections, *evidence],
            pages.FOR_THE_ENGINEER: for_engineer,
            "The comparison of models, for the researcher": for_researcher,
        }
        # The home does not store the advice or the field's sections: the model can remake them.
        self.sections_to_store = [*evidence, *for_engineer, *for_researcher]
        self._tables: dict[str, pd.DataFrame] = {}
        self._image_tasks = {}
        for section in (pages.as_section(self._advice), *field_sections, *self.sections_to_store):
            self._tables |= section.tables
            for caption, draw in section.figures.items():
                self._image_tasks[caption] = start_drawing(cores, draw, first=True)

    def finish(self) -> None:
        """Wait for the figures, and make the report's `html`."""
        outcome = self._outcome
        images = {caption: task.result() for caption, task in self._image_tasks.items()}
        study, coverage = outcome.plan.study, outcome.coverage
        page = pages.first_page(study, outcome.provenance, self._advice, coverage)
        evidence_html = pages.render_evidence(self._sections_by_part, images)
        self.html = pages.render_report(page, images, evidence_html)

    def write(self, folder: Path) -> None:
        """Write the page, and each of its tables and figures as a file."""
        (folder / "report.html").write_text(self.html, encoding="utf-8")
        for subfolder in ("tables", "figures"):
            (folder / subfolder).mkdir()
        for name, caption in by_file_name(self._tables).items():
            write_csv(self._tables[caption], folder / "tables" / f"{name}.csv")
        for name, caption in by_file_name(self._image_tasks).items():
            (folder / "figures" / f"{name}.png").write_bytes(self._image_tasks[caption].result())

    def as_json(self) -> dict[str, Any]:
        """The summary, advice and findings of a run's result, for the terminal and MLflow."""
        outcome = self._outcome
        findings = dict.fromkeys([*outcome.provenance.findings, *self._advice.findings])
        summary = [_answering_sentence(outcome), *describe_coverage(outcome.coverage)]
        return {
            "summary": [*summary, *_unsaved_model_sentences(outcome), *outcome.predictor.summary()],
            "advice": pages.for_terminal(self._advice, outcome.coverage),
            "findings": [each.as_json() for each in findings],
        }


def _model_sections(outcome: Outcome, comparison: Comparison | None) -> list[Section]:
    if not outcome.models:
        return []
    sections = [_scores_section(outcome), _diagnostics_section(outcome), _tuning_section(outcome)]
    if comparison is None:
        return sections
    return [verdict_section(outcome, comparison), *sections, *paper_sections(outcome, comparison)]


def _answering_sentence(outcome: Outcome) -> str:
    """Which model answers, with its errors or else the reason that it was not scored."""
    plan, name = outcome.plan, outcome.answering
    if not outcome.models:
        return (
            f"The model that answers is {name}. The records are too few to tune forests or to "
            f"score models, so both are skipped: they need {FEWEST_ROWS} measured rows, in more "
            f"groups than the {plan.folds} folds."
        )
    schema, model = plan.records.schema, outcome.models[name]
    unit = f" {schema.units[schema.target]}" if schema.target in schema.units else ""
    return (
        f"The model that answers is {name}. Its typical error (RMSE) is "
        f"{number_text(model.cv['rmse'], 3)}{unit} in cross-validation (CV) on the "
        f"{len(plan.train):,} training rows, and {number_text(model.test['rmse'], 3)}{unit} on the "
        f"{len(plan.test):,} held-out test rows."
    )


def _choice_sentence(outcome: Outcome) -> str:
    if outcome.chosen == outcome.answering:
        return "No other model has less error in cross-validation."
    on_chosen = f"The least error in cross-validation is that of {outcome.chosen}."
    if outcome.field_model:
        reason = "since the bound is built on that model"
        return f"{on_chosen} But {outcome.answering} answers, {reason}."
    if outcome.chosen == outcome.plan.study.field_model:
        return f"{on_chosen} It is not clearly less, so {outcome.answering} answers."
    return on_chosen  # It cannot be saved, as `_unsaved_model_sentences` goes on to say.


def _unsaved_model_sentences(outcome: Outcome) -> list[str]:
    return [
        f"Your {name} holds code that we do not store, so it is scored but never saved for use."
        for name, model in outcome.models.items()
        if not model.is_storable
    ]


def _scores_section(outcome: Outcome) -> Section:
    plan, models = outcome.plan, outcome.models
    conclusion = [_answering_sentence(outcome), _choice_sentence(outcome)]
    paragraphs = [
        " ".join(conclusion + _unsaved_model_sentences(outcome)),
        f"Errors are in the unit of {plan.target_label}. CV is the mean over {plan.folds} folds of "
        "the training rows, and it alone chooses the model. In each fold the forest has the "
        "settings that were best on the other folds. That reduces the optimism which tuning "
        "brings, but does not remove it.",
        "Rank scores follow the papers, and higher is better. They reward a close fit to the "
        "training rows, so they decide nothing here.",
    ]
    weightings = {name: models[name] for name in plan.options.weighting_names}
    tables = {
        "The models": figures.model_table(plan, models),
        "Scores": figures.score_table(models),
        "Ranks of the weightings": figures.rank_table(weightings),
    }
    drawings = {"Scores by model": figures.score_bars(plan, models)}
    drawings |= figures.taylor_diagrams("Taylor diagram", plan, models)
    return Section("The models and their scores", paragraphs, tables, drawings)


def _diagnostics_section(outcome: Outcome) -> Section:
    plan, model = outcome.plan, outcome.models[outcome.answering]
    paragraph = (
        f"These are of {outcome.answering}, as fitted on the training rows. The model for use is "
        "refitted on all rows."
    )
    importance = figures.held_out_importance(plan, model)
    tables = {"Importance": importance.rename_axis("input").reset_index(name="rise in RMSE")}
    drawings = {
        "Measured against predicted": figures.fit_figure(plan, model),
        "Residuals by sample": figures.residuals_figure(plan, model),
        "Permutation importance on held-out rows": figures.importance_figure(plan, importance),
        "Partial dependence": figures.dependence_figure(plan, model),
    }
    return Section("Inside the model that answers", [paragraph], tables, drawings)


def _tuning_section(outcome: Outcome) -> Section:
    plan, models, best_params = outcome.plan, outcome.models, outcome.best_params
    paragraphs = [
        f"The best of {len(outcome.trials)} trials has {best_params['n_estimators']} trees, depth "
        f"{best_params['max_depth']} and γ = {number_text(best_params['gamma'], 3)}.",
        f"Our swarms follow the {plan.swarm_rules} rules, with {plan.options.swarm_size:,} "
        f"agents and up to {plan.options.iterations:,} iterations, to find the least fitness.",
    ]
    history = pd.DataFrame(
        {"trial": trial.number, **trial.params, "CV RMSE": trial.value} for trial in outcome.trials
    )
    tables = {"Trials, best first": history.sort_values("CV RMSE")}
    swarms = {name: models[name] for name in (*SWARMS, *plan.options.weightings)}
    weights = {name: models[name].weights for name in plan.options.weighting_names}
    axis_label = f"CV RMSE of {plan.target_label}"
    drawings = {
        "Tuning history": partial(tuning.tuning_history, history["CV RMSE"], axis_label),
        "Convergence of the swarms": figures.convergence_figure(swarms, least_fitness(models)),
        "Tree weights by method": partial(tuning.weights_by_method, weights),
    }
    return Section("Tuning and weighting the forest", paragraphs, tables, drawings)


def _reproduction_section(outcome: Outcome) -> Section:
    plan, options = outcome.plan, outcome.plan.options
    arguments = [f"--data={plan.data_path.name}"] if plan.data_path else []
    arguments += plan.command(len(outcome.trials) or options.trials)
    if options.compare:
        arguments += [f"--repeats={options.repeats}", f"--sampler-seeds={options.sampler_seeds}"]
    facts = {
        "study": plan.name,
        "command": "compare" if options.compare else "a plain run",
        "options": oslex.join(arguments),
        "data fingerprint": plan.identity["data"],
        "versions": ", ".join(f"{package} {version(package)}" for package in _PACKAGES),
    }
    user_sampler_names = [] if isinstance(options.sampler, str) else [name_of(options.sampler)]
    if added_names := [*options.added, *user_sampler_names]:
        facts["added from Python"] = ", ".join(added_names)
    table = pd.DataFrame(facts.items(), columns=["what", "value"])
    why_no_scores = [] if outcome.models else [_answering_sentence(outcome)]
    return Section("To repeat this", why_no_scores, tables={"Settings": table})
