"""The sections that `compare` adds to the report."""

from functools import partial

import numpy as np
import pandas as pd

from studies.papers.comparison import SWARM_SIZES, Comparison, sized
from studies.papers.learners import SCREENED
from studies.papers.repeats import BASELINE, CHOSEN
from studies.report.run_sections import A_METRICS, error_label
from studies.report.tables import rank_table, score_table
from studies.spec.section import Section
from studies.training.choice import Outcome
from wrf.learners import DESCRIPTIONS, LEARNERS
from wrf.plots import comparisons, fits, inputs, searches
from wrf.weights import SWARMS

_FIVE_LEARNERS = ("rf", "cart", "chaid", "ann", "svm")


def verdict_sentence(found: Comparison) -> str:
    verdict = found.verdicts["verdict"]
    winners = [name for name in verdict.index[verdict == "better"] if name != CHOSEN]
    others = f"Better than that forest: {', '.join(winners)}."
    ahead = (found.errors[CHOSEN] < found.errors[BASELINE]).sum()
    return (
        f"Over repeated cross-validation, the chosen model had less error than a plain forest in "
        f"{ahead} of {len(found.errors)} folds. Allowing for their overlap, the verdict is: "
        f"{verdict[CHOSEN]}. {others if winners else 'Among the rest, no winner is detectable.'}"
    )


def verdict(outcome: Outcome, found: Comparison) -> Section:
    table = found.verdicts.drop(columns="beats_mean")
    table.insert(0, "RMSE", found.errors.mean())
    return Section(
        "Is any model really better?",
        [
            verdict_sentence(found),
            f"The whole procedure, tuning and choice included, was repeated on {len(found.errors)} "
            f"folds of all rows. “{CHOSEN}” is whichever model each repeat chose, “{BASELINE}” is "
            "the plain forest, and “exact” stands in for the swarms. The 95% intervals allow for "
            "overlapping folds; all but the first also allow for the many models compared. To be "
            "called better, a model must also detectably beat “mean”, which ignores the inputs.",
        ],
        {"Differences from the plain forest": table.reset_index(names="model")},
        {
            "Differences, with intervals": partial(
                comparisons.differences,
                found.verdicts.drop(index=BASELINE),
                error_label(outcome.plan.measured, "Difference in RMSE"),
            )
        },
    )


def study_a(outcome: Outcome, found: Comparison) -> Section:
    models, records = outcome.models | found.models, outcome.plan.measured
    label, sweep = error_label(records), searches.error_against_setting
    impurity = pd.Series(models["exact"].model.feature_importances_, index=records.X.columns)
    tables, curves = {}, {}
    for method in SWARMS:
        by_size = {f"{method}, {size} agents": models[sized(method, size)] for size in SWARM_SIZES}
        tables[f"Ranks of {method.upper()} by swarm size"] = rank_table(by_size, A_METRICS)
        curves[f"Convergence of {method.upper()} by swarm size"] = partial(
            searches.convergence, {k: v.convergence for k, v in by_size.items()}, outcome.optimum
        )
    return Section(
        "Study A: one setting at a time, and the size of the swarm",
        ["The sweeps use equal weights: first the trees, at full depth, and then the depth."],
        tables,
        {
            "Error against trees": partial(sweep, found.by_trees, "Trees", label),
            "Error against depth": partial(sweep, found.by_depth, "Depth", label),
            **curves,
            "Impurity importance, with exact weights": partial(
                inputs.importance_bars, impurity, "Share of the fall in impurity"
            ),
        },
    )


def study_b(outcome: Outcome, found: Comparison) -> Section:
    records, (_, held) = outcome.plan.measured, outcome.plan.split
    names = [name + suffix for name in LEARNERS for suffix in ("", SCREENED)]
    cv = [pd.Series({k: found.models[k + s].cv_rmse for k in LEARNERS}) for s in ("", SCREENED)]
    five = {name: found.models[name] for name in _FIVE_LEARNERS}
    gains = {k: v.predicted[held] for k, v in five.items()}
    metrics = (*A_METRICS, "a20")
    notes = {
        0: "Screening dropped no input.",
        records.X.shape[1]: "No input passed screening, so the screened learners use them all.",
    }
    return Section(
        "Study B: screening and the other learners",
        [
            notes.get(len(found.dropped), "Screening is repeated inside each fold."),
            "These learners are for comparison: the model for use is never one of them. In the "
            "gain chart, a hit is a held-out row above the training rows' median.",
        ],
        {
            "Inputs dropped by screening": pd.DataFrame(
                found.dropped.items(), columns=["input", "reason"]
            ),
            "Scores of the learners": score_table({name: found.models[name] for name in names}),
            "Ranks of the five learners": rank_table(five, metrics),
            "Ranks of the five learners, screened": rank_table(
                {name: found.models[name + SCREENED] for name in five}, metrics
            ),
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


def study_c(outcome: Outcome, found: Comparison) -> Section:
    best = pd.DataFrame({name: np.min(runs, axis=1) for name, runs in found.race.items()})
    table = best.agg(["mean", "min", "max"]).T.reset_index(names="sampler")
    return Section(
        "Study C: firefly against TPE",
        [
            f"Each sampler had {len(outcome.trials)} trials on the same folds, with {len(best)} "
            "seeds. Random search is the control."
        ],
        {"Best CV RMSE over the seeds": table},
        {
            "Best error against trials": partial(
                searches.sampler_progress, found.race, error_label(outcome.plan.measured)
            )
        },
    )
