"""The report's section on study C: the firefly algorithm and its forest."""

from functools import partial

import numpy as np
import pandas as pd

from studies.papers.comparison import Comparison
from studies.papers.race import FIREFLY
from studies.report.model_figures import (
    error_label,
    fit_figure,
    permutation_figure,
    residuals_figure,
)
from studies.report.tables import METRIC_NAMES
from studies.spec.section import Section
from studies.training.choice import Outcome
from wrf.digits import plain
from wrf.explain import permutation_importance
from wrf.plots import searches

_PAPER = (
    "Simulation of the Compressive Strength of Cemented Tailing Backfill through the Use of "
    "Firefly Algorithm and Random Forest Model"
)


def study_c(outcome: Outcome, found: Comparison) -> Section:
    plan, forest = outcome.plan, found.models[FIREFLY]
    best = pd.DataFrame({name: np.min(runs, axis=1) for name, runs in found.race.items()})
    importance = permutation_importance(forest.model, plan.test.X, plan.test.y, plan.options.seed)
    scores = pd.DataFrame([forest.train, forest.test], index=["train", "test"])
    return Section(
        "Study C: do fireflies tune a forest better?",
        [
            _conclusion(best),
            f"This part follows the paper “{_PAPER}”.",
            f"Each sampler had {len(outcome.trials)} trials on the same folds, with {len(best)} "
            f"{'seed' if len(best) == 1 else 'seeds'}. Random search is the control.",
            "The firefly's forest is the best that it found with the first seed: "
            f"{forest.params['n_estimators']} trees, depth {forest.params['max_depth']} and "
            f"{forest.params['weighting']} weights.",
        ],
        {
            "Best CV RMSE over the seeds": (
                best.agg(["mean", "min", "max"]).T.reset_index(names="sampler")
            ),
            "Firefly forest: scores": scores.rename(columns=METRIC_NAMES).reset_index(names="rows"),
        },
        {
            "Best error against trials": partial(
                searches.sampler_progress, found.race, error_label(plan.measured)
            ),
            "Firefly forest: measured against predicted": fit_figure(plan, forest),
            "Firefly forest: residuals by sample": residuals_figure(plan, forest),
            "Firefly forest: permutation importance": permutation_figure(plan, importance),
        },
    )


def _conclusion(best: pd.DataFrame) -> str:
    """`best` holds the least error of each sampler, a row for each seed."""
    means = best.mean().sort_values(kind="stable")
    leader, errors = means.index[0], ", ".join(f"{plain(v)} for {k}" for k, v in means.items())
    if len(best) == 1:
        conclusion = "One seed cannot show which sampler tunes best."
    elif best[leader].max() < best.drop(columns=leader).min(axis=None):
        conclusion = f"On these records {leader} tunes best, with every seed."
    else:
        conclusion = "No sampler clearly tunes best: the leaders overlap from seed to seed."
    return f"{conclusion} The best CV RMSE averages {errors}."
