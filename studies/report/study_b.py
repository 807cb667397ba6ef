"""The report's section on study B: screening, and the learners that are not forests."""

from functools import partial

import numpy as np
import pandas as pd

from studies.papers.comparison import Comparison
from studies.papers.learners import DESCRIPTIONS, SCREENED
from studies.report.model_figures import (
    error_label,
)
from studies.report.run_sections import A_METRICS
from studies.report.tables import least_error, rank_table, score_table
from studies.spec.section import Section
from studies.training.choice import Outcome
from wrf.learners import LEARNERS
from wrf.plots import comparisons, fits, inputs
from wrf.screening import importances

_FIVE_LEARNERS = ("rf", "cart", "chaid", "ann", "svm")
_PAPER = (
    "A Combination of Feature Selection and Random Forest Techniques to Solve a Problem Related to "
    "Blast-Induced Ground Vibration"
)


def study_b(outcome: Outcome, found: Comparison) -> Section:
    records, (_, held) = outcome.plan.measured, outcome.plan.split
    models = outcome.models | found.models
    names = [name + suffix for name in LEARNERS for suffix in ("", SCREENED)]
    cv = [pd.Series({k: models[k + s].cv_rmse for k in LEARNERS}) for s in ("", SCREENED)]
    five = {name: models[name] for name in _FIVE_LEARNERS}
    gains = {k: v.predicted[held] for k, v in five.items()}
    metrics = (*A_METRICS, "a20")
    helped = int((cv[1] < cv[0]).sum())
    on_screening = {
        0: "Screening dropped no input.",
        records.X.shape[1]: "No input passed screening, so the screened learners use them all.",
    }.get(
        len(found.dropped), f"Screening lowered the error of {helped} of {len(LEARNERS)} learners."
    )
    return Section(
        "Study B: which learner is best, and does screening help?",
        [
            f"Of the five learners, the least CV RMSE is {least_error(five)}. {on_screening}",
            f"This part follows the paper “{_PAPER}”. Screening is repeated inside each fold.",
            "These learners are for comparison: but for rf, none is ever the model for use. In "
            "the gain chart, a hit is a held-out row above the training rows' median.",
        ],
        {
            "Screening importance": _screening_table(outcome, found),
            "Inputs dropped by screening": pd.DataFrame(
                found.dropped.items(), columns=["input", "reason"]
            ),
            "Scores of the learners": score_table({name: models[name] for name in names}),
            "Ranks of the five learners": rank_table(five, metrics),
            "Ranks of the five learners, screened": rank_table(
                {name: models[name + SCREENED] for name in five}, metrics
            ),
            "Importance per learner": found.importance.reset_index(names="input"),
            "The learners": pd.DataFrame(DESCRIPTIONS.items(), columns=["model", "what it is"]),
        },
        {
            "With and without screening": partial(
                comparisons.with_and_without_screening, cv[0], cv[1], error_label(records)
            ),
            "Importance per learner": partial(inputs.importance_by_learner, found.importance),
            "Gain chart": partial(
                fits.gain_chart,
                records.y[held],
                gains | {outcome.chosen: outcome.models[outcome.chosen].predicted[held]},
                float(np.median(outcome.plan.train.y)),
                records.schema.label(records.schema.target),
            ),
        },
    )


def _screening_table(outcome: Outcome, found: Comparison) -> pd.DataFrame:
    importance = importances(outcome.plan.train.X, outcome.plan.train.y)
    importance = importance.sort_values(ascending=False, kind="stable")
    table = importance.rename_axis("input").reset_index(name="importance (1 − p)")
    return table.assign(
        passes=["no" if name in found.dropped else "yes" for name in table["input"]]
    )
