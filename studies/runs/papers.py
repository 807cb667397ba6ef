"""The sections that `compare` adds to the report: its verdict, and each paper's results.

docs/methods.md describes the three papers, which it calls A, B and C. A swarm is an optimiser that
searches for tree weights. Its rules are its update equations: "published" by its authors, or
"improved" by this package.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from studies.runs import figures
from studies.runs.comparison import (
    CHOSEN,
    FIREFLY,
    LEARNER_DESCRIPTIONS,
    SCREENED,
    SWARM_SIZES,
    Comparison,
    name_with_rules,
    name_with_size,
    other_forest,
)
from studies.runs.scoring import Outcome, Scored
from studies.spec.study import Section
from wrf.choices import SWARM_RULES, UNTUNED
from wrf.explain import partial_dependence, permutation_importance
from wrf.learners import LEARNERS, parents_of
from wrf.plots import comparisons, fits, inputs, tuning
from wrf.screening import importances
from wrf.text import plain
from wrf.weights import FORMULAS, SWARMS

_PAPER_A = (
    "Estimation of Blast-Induced Peak Particle Velocity through the Improved Weighted Random "
    "Forest Technique"
)
_PAPER_B = (
    "A Combination of Feature Selection and Random Forest Techniques to Solve a Problem Related to "
    "Blast-Induced Ground Vibration"
)
_PAPER_C = (
    "Simulation of the Compressive Strength of Cemented Tailing Backfill through the Use of "
    "Firefly Algorithm and Random Forest Model"
)
_FIVE_LEARNERS = ("rf", "cart", "chaid", "ann", "svm")
"""The learners that paper B compares."""
_OTHER_METHODS = ("rf", "nlmr", "gep", "bayesian_network", "cart", "chaid", "ann", "svm")
"""The methods with which the best weighted forest is compared, in the section on paper A."""
_IMPORTANCE_LABELS = {
    "published": ("impurity", "Share of the fall in impurity"),
    "mixed": ("shuffling", "Share of the change in predictions"),
}
"""For each kind of forest: how it measures an input's importance, and the label of that axis."""


def verdict_section(outcome: Outcome, comparison: Comparison) -> Section:
    table = comparison.verdicts.drop(columns="beats_mean")
    table.insert(0, "RMSE", comparison.errors.mean())
    descriptions = figures.model_table(outcome.plan, table.index).set_index("model")
    return Section(
        "Is any model really better?",
        [
            verdict_sentence(comparison, outcome.field_model),
            "The whole procedure, tuning and choice included, was repeated on "
            f"{len(comparison.errors)} folds of all rows. “{CHOSEN}” is whichever model each "
            "repeat chose, and "
            f"“{UNTUNED}” is the plain forest. To be called better, a model must also detectably "
            "beat “mean”, which ignores the inputs.",
            "Each 95% interval allows for overlapping folds, but not for the number of models. "
            f"Among so many, one may narrowly pass by luck, so quote “{CHOSEN}”, or a model that "
            "you named beforehand.",
        ],
        {"Differences from the plain forest": table.join(descriptions).reset_index(names="model")},
        {
            "Differences, with intervals": partial(
                comparisons.differences,
                comparison.verdicts.drop(index=UNTUNED),
                figures.error_label(outcome.plan.measured, "Difference in RMSE"),
            )
        },
    )


def paper_sections(outcome: Outcome, comparison: Comparison) -> list[Section]:
    return [
        make(outcome, comparison) for make in (_study_a, _best_weighted_forest, _study_b, _study_c)
    ]


def verdict_sentence(comparison: Comparison, field_model: str | None) -> str:
    """The verdict on `field_model`, such as the site model, or without one on the chosen model."""
    judged_model, verdict = field_model or CHOSEN, comparison.verdicts["verdict"]
    winners = [
        name for name in verdict.index[verdict == "better"] if name not in (judged_model, CHOSEN)
    ]
    others_sentence = "Among the rest, no winner is detectable."
    if winners:
        others_sentence = f"Better than that forest, each judged on its own: {', '.join(winners)}."
    folds_won = (comparison.errors[judged_model] < comparison.errors[UNTUNED]).sum()
    return (
        f"Over repeated cross-validation, {field_model or 'the chosen model'} had less error "
        f"than a plain forest in {folds_won} of {len(comparison.errors)} folds. Allowing for their "
        f"overlap, the verdict is: {verdict[judged_model]}. {others_sentence}"
    )


def formula_sentence(outcome: Outcome, comparison: Comparison) -> str:
    target = figures.target_label(outcome.plan.records)
    return (
        f"On the training rows, gene expression programming found: {target} = {comparison.formula}"
    )


def _study_a(outcome: Outcome, comparison: Comparison) -> Section:
    """Paper A's sweeps of trees and depth, and its swarms at each size."""
    plan, models = outcome.plan, comparison.models
    label, sweep = figures.error_label(outcome.plan.measured), tuning.error_against_setting
    tables, curves = {}, {}
    for method in SWARMS:
        by_size = {
            f"{method}, {size} agents": models[name_with_size(plan, method, size)]
            for size in SWARM_SIZES
        }
        tables[f"Ranks of {method.upper()} by swarm size"] = figures.rank_table(by_size)
        curves[f"Convergence of {method.upper()} by swarm size"] = partial(
            tuning.convergence,
            {k: v.convergence for k, v in by_size.items()},
            outcome.least_fitness,
        )
    return Section(
        "Study A: do swarms weight a forest better?",
        [
            _swarms_sentence(outcome, comparison),
            _both_forests_sentence(outcome, comparison),
            f"This part and the next follow the paper “{_PAPER_A}”.",
            "The sweeps use equal weights: first the trees, at full depth, and then the depth.",
            f"The swarms of each size follow the {plan.swarm_rules} rules. The first table sets "
            "the authors' rules beside our improved ones; the gap is the fitness's excess over "
            "the exact optimum.",
        ],
        {"Published and improved rules": _swarm_rules_table(outcome, models), **tables},
        {
            "Error against trees": partial(sweep, comparison.error_by_trees, "Trees", label),
            "Error against depth": partial(sweep, comparison.error_by_depth, "Depth", label),
            **curves,
        },
    )


def _swarms_sentence(outcome: Outcome, comparison: Comparison) -> str:
    better = [name for name in SWARMS if comparison.verdicts["verdict"][name] == "better"]
    conclusion = "No swarm's forest is detectably better than a plain forest on these records."
    if better:
        conclusion = f"Detectably better than a plain forest on these records: {', '.join(better)}."
    compared = {name: outcome.models[name] for name in ("uniform", *SWARMS, "exact")}
    return f"{conclusion} The CV RMSE of the tuned forest is {_cv_errors_in_words(compared)}."


def _both_forests_sentence(outcome: Outcome, comparison: Comparison) -> str:
    options, other = outcome.plan.options, other_forest(outcome.plan.options.forest)
    tuned, untuned = outcome.models[options.weighting], outcome.models[UNTUNED]
    return (
        f"This study weights the {options.forest} forest, whose CV RMSE is {plain(tuned.cv_rmse)}. "
        f"Tuned in the same way, the {other} forest has {plain(comparison.models[other].cv_rmse)}. "
        f"The untuned forest has {plain(untuned.cv_rmse)}."
    )


def _swarm_rules_table(outcome: Outcome, models: dict[str, Scored]) -> pd.DataFrame:
    rows = []
    for method, rules in product(SWARMS, SWARM_RULES):
        model = models[name_with_rules(outcome.plan, method, rules)]
        assert model.convergence is not None
        excess = model.convergence[-1] - outcome.least_fitness
        rows.append(
            {
                "swarm": method,
                "rules": rules,
                "gap (%)": round(100 * excess / outcome.least_fitness, 4)
                if outcome.least_fitness
                else np.nan,
                "generations": len(model.convergence),
                "CV RMSE": model.cv_rmse,
                "test RMSE": model.test["rmse"],
            }
        )
    return pd.DataFrame(rows)


def _best_weighted_forest(outcome: Outcome, comparison: Comparison) -> Section:
    """Paper A's closing tables. The paper picks its best forest by test error; this uses CV."""
    plan, models = outcome.plan, comparison.models
    swarms = {
        f"{method}, {size} agents": models[name_with_size(plan, method, size)]
        for method, size in comparison.best_sizes.items()
    }
    name = min(swarms, key=lambda each: swarms[each].cv_rmse)
    best, weighted = swarms[name], {formula: models[formula] for formula in FORMULAS} | swarms
    others = {other: models[other] for other in _OTHER_METHODS}
    measure, axis_label = _IMPORTANCE_LABELS[plan.options.forest]
    importance = pd.Series(best.model.feature_importances_, index=plan.train.X.columns)
    parents = parents_of(models["bayesian_network"].model)
    return Section(
        "Study A: the best weighted forest",
        [
            f"The best swarm's forest is that of {name}, with a CV RMSE of "
            f"{plain(best.cv_rmse)}. Of the other methods, the least is "
            f"{_least_error_in_words(others)}.",
            "Each swarm is at its best size by cross-validation on the training rows. The last "
            "three figures are of the best one's forest.",
            formula_sentence(outcome, comparison),
        ],
        {
            "Ranks of the weighted forests": figures.rank_table(weighted),
            "Best weighted forest against other methods": figures.score_table(
                {name: best} | others
            ),
            "The other methods": figures.model_table(plan, others),
            "GEP formula": pd.DataFrame(
                {"target": [figures.target_label(plan.records)], "formula": [comparison.formula]}
            ),
            "Bayesian network": pd.DataFrame(
                parents.items(), columns=["input", "depends on the target and on"]
            ),
        },
        {
            "Weighted forests: scores": figures.score_bars(plan, weighted, "test MAE", "test R²"),
            **figures.taylor_diagrams("Weighted forests: Taylor diagram", plan, weighted),
            "Best weighted forest: measured against predicted": figures.fit_figure(plan, best),
            f"Best weighted forest: {measure} importance": partial(
                inputs.importance_bars, importance, axis_label
            ),
            "Best weighted forest: partial dependence": figures.dependence_figure(
                plan, partial_dependence(best.model, plan.train.X)
            ),
        },
    )


def _study_b(outcome: Outcome, comparison: Comparison) -> Section:
    """Paper B's learners, with and without screening of the inputs."""
    records, (_, test_rows) = outcome.plan.measured, outcome.plan.split
    models = comparison.models
    names = [name + suffix for name in LEARNERS for suffix in ("", SCREENED)]
    unscreened = pd.Series({name: models[name].cv_rmse for name in LEARNERS})
    screened = pd.Series({name: models[name + SCREENED].cv_rmse for name in LEARNERS})
    five_learners = {name: models[name] for name in _FIVE_LEARNERS}
    test_predictions = {k: v.predicted[test_rows] for k, v in five_learners.items()}
    metrics = (*figures.RANKED_METRICS, "a20")
    if not comparison.screened_out:
        screening_sentence = "Screening dropped no input."
    elif len(comparison.screened_out) == records.X.shape[1]:
        screening_sentence = "No input passed screening, so the screened learners use them all."
    else:
        n_improved = (screened < unscreened).sum()
        screening_sentence = (
            f"Screening lowered the error of {n_improved} of {len(LEARNERS)} learners."
        )
    return Section(
        "Study B: which learner is best, and does screening help?",
        [
            f"Of the five learners, the least CV RMSE is {_least_error_in_words(five_learners)}. "
            f"{screening_sentence}",
            f"This part follows the paper “{_PAPER_B}”. Screening is repeated inside each fold.",
            "These learners are for comparison: but for rf, none is ever the model for use. In "
            "the gain chart, a hit is a held-out row above the training rows' median.",
        ],
        {
            "Screening importance": _screening_table(outcome, comparison),
            "Inputs dropped by screening": pd.DataFrame(
                comparison.screened_out.items(), columns=["input", "reason"]
            ),
            "Scores of the learners": figures.score_table({name: models[name] for name in names}),
            "Ranks of the five learners": figures.rank_table(five_learners, metrics),
            "Ranks of the five learners, screened": figures.rank_table(
                {name: models[name + SCREENED] for name in five_learners}, metrics
            ),
            "Importance per learner": comparison.importance.reset_index(names="input"),
            "The learners": pd.DataFrame(
                LEARNER_DESCRIPTIONS.items(), columns=["model", "what it is"]
            ),
        },
        {
            "With and without screening": partial(
                comparisons.with_and_without_screening,
                unscreened,
                screened,
                figures.error_label(records),
            ),
            "Importance per learner": partial(inputs.importance_by_learner, comparison.importance),
            "Gain chart": partial(
                fits.gain_chart,
                records.y[test_rows],
                test_predictions
                | {outcome.chosen: outcome.models[outcome.chosen].predicted[test_rows]},
                float(np.median(outcome.plan.train.y)),
                figures.target_label(records),
            ),
        },
    )


def _screening_table(outcome: Outcome, comparison: Comparison) -> pd.DataFrame:
    importance = importances(outcome.plan.train.X, outcome.plan.train.y)
    importance = importance.sort_values(ascending=False, kind="stable")
    table = importance.rename_axis("input").reset_index(name="importance (1 − p)")
    return table.assign(
        passes=["no" if name in comparison.screened_out else "yes" for name in table["input"]]
    )


def _study_c(outcome: Outcome, comparison: Comparison) -> Section:
    """Paper C's tuning by the firefly algorithm, beside TPE and random search."""
    plan, forest = outcome.plan, comparison.models[FIREFLY]
    least_errors = pd.DataFrame(
        {name: np.min(runs, axis=1) for name, runs in comparison.sampler_errors.items()}
    )
    importance = permutation_importance(forest.model, plan.test.X, plan.test.y, plan.options.seed)
    scores = pd.DataFrame([forest.train, forest.test], index=["train", "test"])
    return Section(
        "Study C: do fireflies tune a forest better?",
        [
            _samplers_sentence(least_errors),
            f"This part follows the paper “{_PAPER_C}”.",
            f"Each sampler had {len(outcome.trials)} trials on the same folds, with "
            f"{len(least_errors)} {'seed' if len(least_errors) == 1 else 'seeds'}. Random search "
            "is the control.",
            "The firefly's forest is the best that it found with the first seed: "
            f"{forest.params['n_estimators']} trees, depth {forest.params['max_depth']} and "
            f"{forest.params['weighting']} weights.",
        ],
        {
            "Best CV RMSE over the seeds": (
                least_errors.agg(["mean", "min", "max"]).T.reset_index(names="sampler")
            ),
            "Firefly forest: scores": scores.rename(columns=figures.METRIC_NAMES).reset_index(
                names="rows"
            ),
        },
        {
            "Best error against trials": partial(
                tuning.sampler_progress,
                comparison.sampler_errors,
                figures.error_label(plan.measured),
            ),
            "Firefly forest: measured against predicted": figures.fit_figure(plan, forest),
            "Firefly forest: residuals by sample": figures.residuals_figure(plan, forest),
            "Firefly forest: permutation importance": figures.permutation_figure(plan, importance),
        },
    )


def _samplers_sentence(least_errors: pd.DataFrame) -> str:
    """Say which sampler tunes best. `least_errors` holds CV errors, as seeds × samplers."""
    means = least_errors.mean().sort_values(kind="stable")
    leader, errors = means.index[0], ", ".join(f"{plain(v)} for {k}" for k, v in means.items())
    if len(least_errors) == 1:
        conclusion = "One seed cannot show which sampler tunes best."
    elif least_errors[leader].max() < least_errors.drop(columns=leader).min(axis=None):
        conclusion = f"On these records {leader} tunes best, with every seed."
    else:
        conclusion = "No sampler clearly tunes best: the leaders overlap from seed to seed."
    return f"{conclusion} The best CV RMSE averages {errors}."


def _cv_errors_in_words(models: dict[str, Scored]) -> str:
    return ", ".join(f"{plain(each.cv_rmse)} for {name}" for name, each in models.items())


def _least_error_in_words(models: dict[str, Scored]) -> str:
    name = min(models, key=lambda each: models[each].cv_rmse)
    return _cv_errors_in_words({name: models[name]})
