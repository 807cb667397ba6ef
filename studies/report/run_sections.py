"""The sections that every report has."""

import shlex
from dataclasses import asdict
from functools import partial
from importlib.metadata import version

import pandas as pd

from studies.records.description import column_table
from studies.records.model import Records
from studies.report.tables import rank_table, score_table
from studies.spec.section import Section
from studies.training.choice import Outcome
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.choices import WEIGHTINGS
from wrf.plots import comparisons, fits, inputs, searches, taylor, weights
from wrf.weights import SWARMS

A_METRICS = ("r2", "rmse", "mae", "vaf")


def error_label(records: Records, what: str = "CV RMSE") -> str:
    return f"{what} of {records.schema.label(records.schema.target)}"


def parts(plan: Plan, model: Scored) -> fits.Parts:
    named = zip(("train", "test"), plan.split, strict=True)
    return {name: (plan.measured.y[rows], model.predicted[rows]) for name, rows in named}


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
    target = plan.records.schema.label(plan.records.schema.target)
    return Section(
        "The answer",
        [*headline(outcome), f"{chosen.description} The model for use is refitted on all rows."],
        {"Coverage of the 95% bound": outcome.coverage},
        {
            "Measured against predicted": partial(
                fits.measured_against_predicted, parts(plan, chosen), target
            )
        },
    )


def data_read(records: Records) -> Section:
    tables = {"Columns": column_table(records)}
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
    records, scores = plan.measured, score_table(models)
    target = records.schema.label(records.schema.target)
    bars = scores.set_index("model")[["CV RMSE", "test RMSE", "test MAE", "test R²"]]
    unit = records.schema.units.get(records.schema.target)
    bars.columns = [f"{name} ({unit})" if unit and name[-1] == "E" else name for name in bars]
    diagrams = {
        f"Taylor diagram, {name} rows": partial(
            taylor.taylor_diagram,
            records.y[rows],
            {key: each.predicted[rows] for key, each in models.items()},
            target,
        )
        for name, rows in zip(("training", "held-out"), plan.split, strict=True)
    }
    return Section(
        "Comparison",
        [
            f"Errors are in the unit of {target}. CV is the mean over {plan.folds} folds of the "
            "training rows, and it alone chooses the model. In each fold the forest has the "
            "settings that were best on the other folds, so tuning gives it no unfair edge.",
            "Rank scores, in brackets, follow the papers. They reward a close fit to the training "
            "rows, so they decide nothing here.",
        ],
        {
            "Scores": scores,
            "Ranks of the weightings": rank_table({k: models[k] for k in WEIGHTINGS}, A_METRICS),
        },
        {"Scores by model": partial(comparisons.metric_bars, bars), **diagrams},
    )


def figures(outcome: Outcome) -> list[Section]:
    plan, models = outcome.plan, outcome.models
    schema, best = plan.records.schema, outcome.candidates.best_params
    target = schema.label(schema.target)
    chosen = Section(
        "Inside the chosen model",
        [f"These are of {outcome.chosen}, with its weights, as fitted on the training rows."],
        {"Importance": outcome.importance.rename_axis("input").reset_index(name="rise in RMSE")},
        {
            "Residuals by sample": partial(
                fits.residuals_by_sample, parts(plan, models[outcome.chosen]), target
            ),
            "Permutation importance on held-out rows": partial(
                inputs.importance_bars,
                outcome.importance,
                error_label(plan.records, "Rise in RMSE"),
            ),
            "Partial dependence": partial(
                inputs.partial_dependence_curves,
                {schema.label(str(name)): curve for name, curve in outcome.dependence.items()},
                target,
            ),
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
