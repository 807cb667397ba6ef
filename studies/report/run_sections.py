"""The sections that every report has."""

import shlex
from dataclasses import asdict
from functools import partial
from importlib.metadata import version

import pandas as pd

from studies.records.description import column_table
from studies.records.model import Records
from studies.report.model_figures import (
    dependence_figure,
    error_label,
    fit_figure,
    permutation_figure,
    residuals_figure,
    score_bars,
    target_label,
    taylor_diagrams,
)
from studies.report.tables import rank_table, score_table, statistics_table
from studies.spec.section import Section
from studies.training.choice import Outcome
from wrf.choices import WEIGHTINGS
from wrf.plots import inputs, searches, weights
from wrf.weights import SWARMS

A_METRICS = ("r2", "rmse", "mae", "vaf")


def headline(outcome: Outcome) -> list[str]:
    plan, chosen = outcome.plan, outcome.models[outcome.chosen]
    schema, coverage = plan.records.schema, outcome.coverage["coverage"].iloc[0]
    unit = f" {schema.units[schema.target]}" if schema.target in schema.units else ""
    held = f"The 95% bound held on {coverage:.0%} of those rows."
    return [
        f"Chosen model: {outcome.chosen}, by cross-validation on the {len(plan.train):,} training "
        f"rows (RMSE {chosen.cv_rmse:.4g}{unit}).",
        f"On the {len(plan.test):,} held-out rows its RMSE is {chosen.test['rmse']:.4g}{unit}. "
        + ("The training rows are too few to check a 95% bound." if pd.isna(coverage) else held),
        *outcome.predictor.summary(),
    ]


def answer(outcome: Outcome) -> Section:
    plan, chosen = outcome.plan, outcome.models[outcome.chosen]
    return Section(
        "The answer",
        [*headline(outcome), f"{chosen.description} The model for use is refitted on all rows."],
        {"Coverage of the 95% bound": outcome.coverage},
        {"Measured against predicted": fit_figure(plan, chosen)},
    )


def data_read(records: Records) -> Section:
    tables = {
        "Columns": column_table(records),
        "Descriptive statistics": statistics_table(records.measured),
    }
    for caption, entries in (("Rows", records.left_out), ("Cells", records.cells_left_out)):
        if entries:
            tables[f"{caption} left out"] = pd.DataFrame(map(asdict, entries))
    everything = records.X.assign(**{records.schema.target: records.y})
    return Section(
        "Data read and left out",
        [
            f"From {records.source}: {len(records):,} rows used, {len(records.left_out):,} left "
            f"out. The rows form {len(set(records.groups)):,} groups, which no split divides.",
            *records.notes,
        ],
        tables,
        {"Correlations": partial(inputs.correlation_matrix, everything)},
    )


def comparison(outcome: Outcome) -> Section:
    plan, models = outcome.plan, outcome.models
    target = target_label(plan.records)
    diagrams = taylor_diagrams("Taylor diagram", plan, models)
    return Section(
        "Comparison",
        [
            f"Errors are in the unit of {target}. CV is the mean over {plan.folds} folds of the "
            "training rows, and it alone chooses the model. In each fold the forest has the "
            "settings that were best on the other folds, so tuning gives it no unfair edge.",
            "Rank scores follow the papers, and higher is better. They reward a close fit to the "
            "training rows, so they decide nothing here.",
        ],
        {
            "Scores": score_table(models),
            "Ranks of the weightings": rank_table({k: models[k] for k in WEIGHTINGS}, A_METRICS),
        },
        {"Scores by model": score_bars(plan, models), **diagrams},
    )


def figures(outcome: Outcome) -> list[Section]:
    plan, models = outcome.plan, outcome.models
    best = outcome.candidates.best_params
    chosen = Section(
        "Inside the chosen model",
        [f"These are of {outcome.chosen}, with its weights, as fitted on the training rows."],
        {"Importance": outcome.importance.rename_axis("input").reset_index(name="rise in RMSE")},
        {
            "Residuals by sample": residuals_figure(plan, models[outcome.chosen]),
            "Permutation importance on held-out rows": permutation_figure(plan, outcome.importance),
            "Partial dependence": dependence_figure(plan, outcome.dependence),
        },
    )
    history = pd.DataFrame(
        {"trial": trial.number, **trial.params, "CV RMSE": trial.value} for trial in outcome.trials
    )
    tuning = Section(
        "Tuning and weighting the forest",
        [
            f"The best of {len(history)} trials has {best['n_estimators']} trees, depth "
            f"{best['max_depth']} and γ = {best['gamma']:.3g}."
        ],
        {"Trials, best first": history.sort_values("CV RMSE")},
        {
            "Tuning history": partial(
                searches.tuning_history, history["CV RMSE"], error_label(plan.records)
            ),
            "Convergence of the swarms": partial(
                searches.convergence, {k: models[k].convergence for k in SWARMS}, outcome.optimum
            ),
            "Tree weights by method": partial(
                weights.weights_by_method, {k: models[k].weights for k in WEIGHTINGS}
            ),
        },
    )
    return [chosen, tuning]


def repeating(outcome: Outcome) -> Section:
    plan, options = outcome.plan, outcome.plan.options
    words = [f"--data={plan.data_path.name}"] if plan.data_path else []
    words += plan.command(len(outcome.trials))
    if options.compare:
        words += [f"--repeats={options.repeats}", f"--sampler-seeds={options.sampler_seeds}"]
    packages = ("wrf-studies", "scikit-learn", "optuna", "numpy", "scipy", "pandas", "mlflow")
    facts = {
        "study": plan.name,
        "command": "compare" if options.compare else "a plain run",
        "options": shlex.join(words),
        "data fingerprint": plan.identity["data"],
        "versions": ", ".join(f"{package} {version(package)}" for package in packages),
    }
    table = pd.DataFrame(facts.items(), columns=["what", "value"])
    return Section("To repeat this", tables={"Settings": table})
