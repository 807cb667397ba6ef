"""Scores, in tables and in words."""

from collections.abc import Iterable

import pandas as pd

from studies.records.cells import as_printed
from studies.records.model import Records
from studies.report.model_names import in_few_words
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.digits import plain
from wrf.metrics import rank_scores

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
