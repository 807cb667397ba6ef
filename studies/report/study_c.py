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
from wrf.explain import permutation_importance
from wrf.plots import searches


def study_c(outcome: Outcome, found: Comparison) -> Section:
    plan, forest = outcome.plan, found.models[FIREFLY]
    best = pd.DataFrame({name: np.min(runs, axis=1) for name, runs in found.race.items()})
    importance = permutation_importance(forest.model, plan.test.X, plan.test.y, plan.options.seed)
    scores = pd.DataFrame([forest.train, forest.test], index=["train", "test"])
    return Section(
        "Study C: firefly against TPE",
        [
            f"Each sampler had {len(outcome.trials)} trials on the same folds, with {len(best)} "
            "seeds. Random search is the control.",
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
