"""The report of a run: its sections on the models and their tuning, and the order of sections."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import oslex
import pandas as pd

from studies.answers.coverage import describe_coverage
from studies.records.held_out import FEWEST_ROWS
from studies.report import pages
from studies.report.evidence import by_file_name, check_sections, glossary_section, notes_on_sheet
from studies.runs import figures
from studies.runs.comparison import Comparison
from studies.runs.papers import paper_sections, verdict_section
from studies.runs.scoring import Outcome
from studies.spec.study import Advice, Section
from wrf.choices import name_of
from wrf.parallel import SpareCores
from wrf.plots import tuning
from wrf.plots.style import start_drawing
from wrf.tables import write_csv
from wrf.text import plain
from wrf.weights import SWARMS

_FOR_THE_RESEARCHER = "The comparison of models, for the researcher"
_PACKAGES = ("wrf-studies", "scikit-learn", "optuna", "numpy", "scipy", "pandas", "mlflow")


@dataclass(frozen=True)
class Report:
    """A finished report. Its tables and images are keyed by their captions."""

    html: str
    tables: dict[str, pd.DataFrame]
    images: dict[str, bytes]
    shared_sections: list[Section]
    """The sections to store. The field's sections are left out, since the model can remake them."""
    advice: Advice

    def write(self, folder: Path) -> None:
        (folder / "report.html").write_text(self.html, encoding="utf-8")
        for kind in ("tables", "figures"):
            (folder / kind).mkdir()
        for name, caption in by_file_name(self.tables).items():
            write_csv(self.tables[caption], folder / "tables" / f"{name}.csv")
        for name, caption in by_file_name(self.images).items():
            (folder / "figures" / f"{name}.png").write_bytes(self.images[caption])


def start_report(
    outcome: Outcome, comparison: Comparison | None, cores: SpareCores
) -> Callable[[], Report]:
    """Start drawing the report's figures. The function that is returned waits for them."""
    study, records = outcome.plan.study, outcome.plan.records
    advice = pages.advice_of(study, outcome.predictor, outcome.provenance)
    field_sections = study.field().sections(outcome.predictor, records)
    for_engineer = [*notes_on_sheet(records), _reproduction_section(outcome)]
    for_researcher = []
    if outcome.models:
        for_researcher = [
            _scores_section(outcome),
            _diagnostics_section(outcome),
            _tuning_section(outcome),
        ]
    if comparison:
        verdict, papers = verdict_section(outcome, comparison), paper_sections(outcome, comparison)
        for_researcher = [verdict, *for_researcher, *papers]
    evidence = check_sections(outcome.coverage, records)
    evidence.append(glossary_section([*field_sections, *evidence, *for_researcher], advice.terms))
    shared_sections = [*evidence, *for_engineer, *for_researcher]

    sections = [pages.as_section(advice), *field_sections, *shared_sections]
    drawings = {caption: draw for part in sections for caption, draw in part.figures.items()}
    image_tasks = start_drawing(cores, drawings, first=True)
    tables = {caption: table for part in sections for caption, table in part.tables.items()}
    page = pages.first_page(study, outcome.provenance, advice, outcome.coverage)
    parts = {
        pages.EVIDENCE: [*field_sections, *evidence],
        pages.FOR_THE_ENGINEER: for_engineer,
        _FOR_THE_RESEARCHER: for_researcher,
    }

    def finish() -> Report:
        images = {caption: image.result() for caption, image in image_tasks.items()}
        html = pages.render_report(page, images, pages.render_evidence(parts, images))
        return Report(html, tables, images, shared_sections, advice)

    return finish


def headline(outcome: Outcome) -> list[str]:
    """Sentences on the model that answers, its errors, and how often its bound held."""
    return [
        _error_sentence(outcome),
        *describe_coverage(outcome.coverage),
        *_unsaved_model_sentences(outcome),
        *outcome.predictor.summary(),
    ]


def _unsaved_model_sentences(outcome: Outcome) -> list[str]:
    return [
        f"Your {name} holds code that we do not store, so it is scored but never saved for use."
        for name, model in outcome.models.items()
        if not model.is_storable
    ]


def _choice_sentences(outcome: Outcome) -> list[str]:
    if outcome.chosen == outcome.answering:
        return ["No other model has less error in cross-validation."]
    sentences = [f"The least error in cross-validation is that of {outcome.chosen}."]
    if outcome.field_model:
        sentences.append(
            f"But {outcome.answering} answers, since the bound is built on that model."
        )
    elif outcome.chosen == outcome.plan.study.field_model:
        sentences.append(f"It is not clearly less, so {outcome.answering} answers.")
    return sentences


def _error_sentence(outcome: Outcome) -> str:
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
        f"The model that answers is {name}. Its typical error (RMSE) is {plain(model.cv_rmse, 3)}"
        f"{unit} in cross-validation (CV) on the {len(plan.train):,} training rows, and "
        f"{plain(model.test['rmse'], 3)}{unit} on the {len(plan.test):,} held-out test rows."
    )


def _scores_section(outcome: Outcome) -> Section:
    plan, models = outcome.plan, outcome.models
    target = figures.target_label(plan.records)
    weighted = {name: models[name] for name in plan.options.weighting_names}
    diagrams = figures.taylor_diagrams("Taylor diagram", plan, models)
    return Section(
        "The models and their scores",
        [
            " ".join(
                [
                    _error_sentence(outcome),
                    *_choice_sentences(outcome),
                    *_unsaved_model_sentences(outcome),
                ]
            ),
            f"Errors are in the unit of {target}. CV is the mean over {plan.folds} folds of the "
            "training rows, and it alone chooses the model. In each fold the forest has the "
            "settings that were best on the other folds. That reduces the optimism which tuning "
            "brings, but does not remove it.",
            "Rank scores follow the papers, and higher is better. They reward a close fit to the "
            "training rows, so they decide nothing here.",
        ],
        {
            "The models": figures.model_table(plan, models),
            "Scores": figures.score_table(models),
            "Ranks of the weightings": figures.rank_table(weighted),
        },
        {"Scores by model": figures.score_bars(plan, models), **diagrams},
    )


def _diagnostics_section(outcome: Outcome) -> Section:
    plan, models = outcome.plan, outcome.models
    return Section(
        "Inside the model that answers",
        [
            f"These are of {outcome.answering}, as fitted on the training rows. The model for use "
            "is refitted on all rows."
        ],
        {"Importance": outcome.importance.rename_axis("input").reset_index(name="rise in RMSE")},
        {
            "Measured against predicted": figures.fit_figure(plan, models[outcome.answering]),
            "Residuals by sample": figures.residuals_figure(plan, models[outcome.answering]),
            "Permutation importance on held-out rows": figures.permutation_figure(
                plan, outcome.importance
            ),
            "Partial dependence": figures.dependence_figure(plan, outcome.dependence),
        },
    )


def _tuning_section(outcome: Outcome) -> Section:
    plan, models, best = outcome.plan, outcome.models, outcome.best_params
    swarms = [*SWARMS, *plan.options.weightings]
    history = pd.DataFrame(
        {"trial": trial.number, **trial.params, "CV RMSE": trial.value} for trial in outcome.trials
    )
    return Section(
        "Tuning and weighting the forest",
        [
            f"The best of {len(history)} trials has {best['n_estimators']} trees, depth "
            f"{best['max_depth']} and γ = {plain(best['gamma'], 3)}.",
            f"Our swarms follow the {plan.swarm_rules} rules, with {plan.options.swarm_size:,} "
            f"agents and up to {plan.options.iterations:,} iterations, to find the least fitness.",
        ],
        {"Trials, best first": history.sort_values("CV RMSE")},
        {
            "Tuning history": partial(
                tuning.tuning_history, history["CV RMSE"], figures.error_label(plan.records)
            ),
            "Convergence of the swarms": partial(
                tuning.convergence,
                {k: models[k].convergence for k in swarms},
                outcome.least_fitness,
            ),
            "Tree weights by method": partial(
                tuning.weights_by_method,
                {k: models[k].weights for k in plan.options.weighting_names},
            ),
        },
    )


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
    user_sampler = [] if isinstance(options.sampler, str) else [name_of(options.sampler)]
    if added := [*options.added, *user_sampler]:
        facts["added from Python"] = ", ".join(added)
    table = pd.DataFrame(facts.items(), columns=["what", "value"])
    why_no_scores = [] if outcome.models else [_error_sentence(outcome)]
    return Section("To repeat this", why_no_scores, tables={"Settings": table})
