"""The sections that every report has."""

from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import oslex
import pandas as pd
from matplotlib.figure import Figure

from studies.answers.coverage import describe_coverage
from studies.records.held_out import FEWEST_ROWS
from studies.records.records import Records, column_table
from studies.report.evidence import save_exhibits
from studies.report.wording import for_readers, in_few_words
from studies.runs.plan import Plan
from studies.runs.scoring import Outcome, Scored
from studies.spec.study import Advice, Section, by_file_name
from wrf.choices import name_of
from wrf.metrics import rank_scores
from wrf.plots import comparisons, fits, inputs, searches, weights
from wrf.tables import write_csv
from wrf.text import as_printed, plain
from wrf.weights import SWARMS

# JOINED tables: Scores, in tables and in words.

METRIC_NAMES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "vaf": "VAF", "a20": "a20", "r": "R"}


def cv_errors(models: dict[str, Scored]) -> str:
    return ", ".join(f"{plain(each.cv_rmse)} for {name}" for name, each in models.items())


def least_error(models: dict[str, Scored]) -> str:
    name = min(models, key=lambda each: models[each].cv_rmse)
    return cv_errors({name: models[name]})


def model_table(plan: Plan, names: Iterable[str]) -> pd.DataFrame:
    rows = [(name, in_few_words(name, plan.study, plan.options.added)) for name in names]
    return pd.DataFrame(rows, columns=["model", "what it is"])


def score_table(models: dict[str, Scored]) -> pd.DataFrame:
    rows = [
        {
            "model": name,
            "CV RMSE": each.cv_rmse,
            "train RMSE": each.train["rmse"],
            **{f"test {label}": each.test[key] for key, label in METRIC_NAMES.items()},
            **{f"CV {key}": value for key, value in each.own_cv.items()},
            **{f"test {key}": each.test[key] for key in each.own_cv},
        }
        for name, each in models.items()
    ]
    return pd.DataFrame(rows)


def rank_table(models: dict[str, Scored], metrics: tuple[str, ...]) -> pd.DataFrame:
    """A row for each model's training rows and one for its test rows, as the papers set it out.

    Each value, as printed, has its rank score beside it. `total` sums the scores of both rows.
    """
    halves = []
    for part in ("train", "test"):
        values = pd.DataFrame({name: getattr(each, part) for name, each in models.items()}).T
        values = values[list(metrics)].map(as_printed)
        scores = rank_scores(values)
        half = pd.DataFrame({"rows": part}, index=values.index)
        for metric in metrics:
            half[METRIC_NAMES[metric]] = values[metric]
            half[f"{METRIC_NAMES[metric]} rank"] = scores[metric]
        halves.append(half.assign(sum=scores.sum(axis=1)))
    table = pd.concat(halves).assign(total=halves[0]["sum"] + halves[1]["sum"])
    return table.loc[list(models)].reset_index(names="model")


def statistics_table(records: Records) -> pd.DataFrame:
    """The range, mean and variance of each numeric input, and of the target."""
    schema = records.schema
    numbers = records.X.drop(columns=schema.text_inputs).assign(**{schema.target: records.y})
    table = numbers.agg(["count", "min", "max", "mean", "var", "std"]).T.astype({"count": int})
    table.columns = ["values", "min", "max", "mean", "variance", "standard deviation"]
    return table.rename(index=schema.label).reset_index(names="column")


# JOINED model_figures: Figures of scored models that several sections show. Each is drawn when it is called.


def target_label(records: Records) -> str:
    return records.schema.label(records.schema.target)


def error_label(records: Records, what: str = "CV RMSE") -> str:
    return f"{what} of {target_label(records)}"


def parts(plan: Plan, model: Scored) -> fits.Parts:
    named = zip(("train", "test"), plan.split, strict=True)
    return {name: (plan.measured.y[rows], model.predicted[rows]) for name, rows in named}


def fit_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(fits.measured_against_predicted, parts(plan, model), target_label(plan.records))


def residuals_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(fits.residuals_by_sample, parts(plan, model), target_label(plan.records))


def permutation_figure(plan: Plan, importance: pd.Series) -> partial[Figure]:
    return partial(inputs.importance_bars, importance, error_label(plan.records, "Rise in RMSE"))


def dependence_figure(plan: Plan, dependence: dict[Hashable, pd.Series]) -> partial[Figure]:
    curves = {plan.records.schema.label(str(name)): curve for name, curve in dependence.items()}
    return partial(inputs.partial_dependence_curves, curves, target_label(plan.records))


def score_bars(plan: Plan, models: dict[str, Scored], *more: str) -> partial[Figure]:
    """A panel for each RMSE, and for each of the `more` columns of the table of scores."""
    schema = plan.records.schema
    bars = score_table(models).set_index("model")[["CV RMSE", "test RMSE", *more]]
    if unit := schema.units.get(schema.target):
        errors = ("CV RMSE", "test RMSE", "test MAE")
        bars = bars.rename(columns={name: f"{name} ({unit})" for name in errors})
    return partial(comparisons.metric_bars, bars)


def taylor_diagrams(
    caption: str, plan: Plan, models: dict[str, Scored]
) -> dict[str, partial[Figure]]:
    """One of the training rows and one of the held-out rows, by their captions."""
    return {
        f"{caption}, {name} rows": partial(
            comparisons.taylor_diagram,
            plan.measured.y[rows],
            {key: each.predicted[rows] for key, each in models.items()},
            target_label(plan.records),
        )
        for name, rows in zip(("training", "held-out"), plan.split, strict=True)
    }


# JOINED run_sections: The sections that every report has.

A_METRICS = ("r2", "rmse", "mae", "vaf")


def headline(outcome: Outcome) -> list[str]:
    """The model that answers, its scores, and how its bound held."""
    return [
        _scores(outcome),
        *describe_coverage(outcome.coverage),
        *_not_stored(outcome),
        *outcome.predictor.summary(),
    ]


def _not_stored(outcome: Outcome) -> list[str]:
    return [
        f"Your {name} holds code that we do not store, so it is scored but never saved for use."
        for name, model in outcome.models.items()
        if not model.storable
    ]


def _on_the_choice(outcome: Outcome) -> list[str]:
    if outcome.chosen == outcome.answering:
        return ["No other model has less error in cross-validation."]
    sentences = [f"The least error in cross-validation is that of {outcome.chosen}."]
    if outcome.own_model:
        sentences.append(
            f"But {outcome.answering} answers, since the bound is built on that model."
        )
    elif outcome.chosen == outcome.plan.study.own_model:
        sentences.append(f"It is not clearly less, so {outcome.answering} answers.")
    return sentences


def _scores(outcome: Outcome) -> str:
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


def bound_checked(coverage: pd.DataFrame) -> Section:
    paragraphs = [
        " ".join(describe_coverage(coverage)),
        "The first row of the table is the whole check, and any others look for weak spots. A "
        "coverage of 0.95 is the aim.",
    ]
    tables = {"Coverage of the 95% bound": coverage}
    return Section("How often the bound held", paragraphs, tables)


def data_read(records: Records) -> Section:
    tables = {
        "Columns": column_table(records),
        "Descriptive statistics": statistics_table(records.measured),
    }
    for caption, entries in (("Rows", records.left_out), ("Cells", records.cells_left_out)):
        if entries:
            tables[f"{caption} left out"] = pd.DataFrame(map(asdict, entries))
    if settled := records.decisions.entries:
        rows = [
            (f"{e.topic}: {e.subject}", e.means, ", ".join(e.covers), e.reason) for e in settled
        ]
        tables["What was settled"] = pd.DataFrame(
            rows, columns=["on", "means", "only for", "reason"]
        )
    whole = "which no split divides" if records.test_lines is None else "which our folds keep whole"
    everything = records.X.assign(**{records.schema.target: records.y})
    return Section(
        "Data read and left out",
        [
            f"From {records.source}: {len(records):,} rows used, {len(records.left_out):,} left "
            f"out. The rows form {len(set(records.groups)):,} groups, {whole}.",
            *for_readers(records.notes),
        ],
        tables,
        {"Correlations": partial(inputs.correlation_matrix, everything)},
    )


def what_to_type(records: Records) -> list[Section]:
    """In full, the notes that `data_read` cut short."""
    notes = [note for note in records.notes if for_readers([note]) != [note]]
    return [Section("Notes on the sheet", notes)] if notes else []


def comparison(outcome: Outcome) -> Section:
    plan, models = outcome.plan, outcome.models
    target = target_label(plan.records)
    weighted = {name: models[name] for name in plan.options.weighting_names}
    diagrams = taylor_diagrams("Taylor diagram", plan, models)
    return Section(
        "The models and their scores",
        [
            " ".join([_scores(outcome), *_on_the_choice(outcome), *_not_stored(outcome)]),
            f"Errors are in the unit of {target}. CV is the mean over {plan.folds} folds of the "
            "training rows, and it alone chooses the model. In each fold the forest has the "
            "settings that were best on the other folds, so tuning gives it no unfair edge.",
            "Rank scores follow the papers, and higher is better. They reward a close fit to the "
            "training rows, so they decide nothing here.",
        ],
        {
            "The models": model_table(plan, models),
            "Scores": score_table(models),
            "Ranks of the weightings": rank_table(weighted, A_METRICS),
        },
        {"Scores by model": score_bars(plan, models), **diagrams},
    )


def figures(outcome: Outcome) -> list[Section]:
    plan, models = outcome.plan, outcome.models
    best = outcome.candidates.best_params
    chosen = Section(
        "Inside the model that answers",
        [
            f"These are of {outcome.answering}, as fitted on the training rows. The model for use "
            "is refitted on all rows."
        ],
        {"Importance": outcome.importance.rename_axis("input").reset_index(name="rise in RMSE")},
        {
            "Measured against predicted": fit_figure(plan, models[outcome.answering]),
            "Residuals by sample": residuals_figure(plan, models[outcome.answering]),
            "Permutation importance on held-out rows": permutation_figure(plan, outcome.importance),
            "Partial dependence": dependence_figure(plan, outcome.dependence),
        },
    )
    swarms = [*SWARMS, *plan.options.weightings]
    history = pd.DataFrame(
        {"trial": trial.number, **trial.params, "CV RMSE": trial.value} for trial in outcome.trials
    )
    tuning = Section(
        "Tuning and weighting the forest",
        [
            f"The best of {len(history)} trials has {best['n_estimators']} trees, depth "
            f"{best['max_depth']} and γ = {plain(best['gamma'], 3)}.",
            f"Our swarms follow the {plan.rules} rules, with {plan.options.swarm_size:,} agents "
            f"and up to {plan.options.iterations:,} iterations, to find the least fitness.",
        ],
        {"Trials, best first": history.sort_values("CV RMSE")},
        {
            "Tuning history": partial(
                searches.tuning_history, history["CV RMSE"], error_label(plan.records)
            ),
            "Convergence of the swarms": partial(
                searches.convergence, {k: models[k].convergence for k in swarms}, outcome.optimum
            ),
            "Tree weights by method": partial(
                weights.weights_by_method,
                {k: models[k].weights for k in plan.options.weighting_names},
            ),
        },
    )
    return [chosen, tuning]


def repeating(outcome: Outcome) -> Section:
    plan, options = outcome.plan, outcome.plan.options
    words = [f"--data={plan.data_path.name}"] if plan.data_path else []
    words += plan.command(len(outcome.trials) or options.trials)
    if options.compare:
        words += [f"--repeats={options.repeats}", f"--sampler-seeds={options.sampler_seeds}"]
    packages = ("wrf-studies", "scikit-learn", "optuna", "numpy", "scipy", "pandas", "mlflow")
    facts = {
        "study": plan.name,
        "command": "compare" if options.compare else "a plain run",
        "options": oslex.join(words),
        "data fingerprint": plan.identity["data"],
        "versions": ", ".join(f"{package} {version(package)}" for package in packages),
    }
    own_sampler = [] if isinstance(options.sampler, str) else [name_of(options.sampler)]
    if added := [*options.added, *own_sampler]:
        facts["added from Python"] = ", ".join(added)
    table = pd.DataFrame(facts.items(), columns=["what", "value"])
    skipped = [] if outcome.models else [_scores(outcome)]
    return Section("To repeat this", skipped, tables={"Settings": table})


@dataclass(frozen=True)
class Report:
    html: str
    tables: dict[str, pd.DataFrame]
    images: dict[str, bytes]
    shared_sections: list[Section]
    """All but the field's own, which its saved model can give again."""
    advice: Advice

    def save_exhibits(self, path: Path) -> None:
        save_exhibits(self.shared_sections, path)

    def write(self, folder: Path) -> None:
        (folder / "report.html").write_text(self.html, encoding="utf-8")
        for kind in ("tables", "figures"):
            (folder / kind).mkdir()
        for name, caption in by_file_name(self.tables).items():
            write_csv(self.tables[caption], folder / "tables" / f"{name}.csv")
        for name, caption in by_file_name(self.images).items():
            (folder / "figures" / f"{name}.png").write_bytes(self.images[caption])
