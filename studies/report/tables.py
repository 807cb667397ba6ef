"""Tables of scores."""

import pandas as pd

from studies.records.cells import as_printed, as_text
from studies.training.scoring import Scored
from wrf.metrics import rank_scores

METRIC_NAMES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "vaf": "VAF", "a20": "a20", "r": "R"}


def score_table(models: dict[str, Scored]) -> pd.DataFrame:
    rows = [
        {
            "model": name,
            "CV RMSE": each.cv_rmse,
            "train RMSE": each.train["rmse"],
            **{f"test {label}": each.test[key] for key, label in METRIC_NAMES.items()},
        }
        for name, each in models.items()
    ]
    return pd.DataFrame(rows)


def rank_table(models: dict[str, Scored], metrics: tuple[str, ...]) -> pd.DataFrame:
    """Each value as printed with its rank score in brackets, and the sum of the scores."""
    values = pd.DataFrame(
        {
            f"{part} {METRIC_NAMES[metric]}": {
                name: as_printed(getattr(each, part)[metric]) for name, each in models.items()
            }
            for part in ("train", "test")
            for metric in metrics
        }
    )
    scores = rank_scores(values)
    table = values.map(as_text) + " (" + scores.astype(str) + ")"
    return table.assign(total=scores.sum(axis=1)).reset_index(names="model")
