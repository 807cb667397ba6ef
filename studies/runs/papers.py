"""The sections that `compare` adds to the report: its verdict, and each paper's results.

docs/methods.md describes the three papers, which it calls A, B and C. A swarm is an optimiser that
searches for tree weights. Its rules are its update equations: "published" by its authors, or
"improved" by this package. Its fitness is the penalised training error that it minimises. A learner
is another kind of regressor, and screening drops the inputs with no clear link to the target.
"""

import json
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from studies.report.wording import METRIC_LABELS
from studies.runs import figures
from studies.runs.comparison import (
    CHOSEN,
    SCREENED_SUFFIX,
    SWARM_SIZES,
    Comparison,
    other_choice,
    swarm_name,
)
from studies.runs.plan import Plan
from studies.runs.scoring import Models, Outcome, least_fitness, name_with_least_error
from studies.runs.summary import comparison_settings, scores_as_json
from studies.spec.study import Section
from wrf.choices import FORESTS, SWARM_RULES, UNTUNED
from wrf.learners import LEARNERS, formula_of, parents_of
from wrf.plots import comparisons, fits, inputs, tuning
from wrf.screening import importances, screen
from wrf.text import number_text
from wrf.weights import FORMULAS, SWARMS

_FIVE_LEARNERS = ("rf", "cart", "chaid", "ann", "svm")
"""The learners that paper B compares."""
_OTHER_METHODS = ("rf", "nlmr", "gep", "bayesian_network", "cart", "chaid", "ann", "svm")
"""The methods with which the best weighted forest is compared, in the section on paper A."""
_IMPORTANCE_LABELS = {
    "published": ("impurity", "Share of the fall in impurity"),
    "mixed": ("shuffling", "Share of the change in predictions"),
}
"""For each kind of forest: how it measures an input's importance, and the label of that axis."""


def comparison_result(
    outcome: Outcome, comparison: Comparison, summary: list[str]
) -> dict[str, Any]:
    """The entries that `compare` adds to a run's result, or replaces in it, such as `summary`."""
    plan, models = outcome.plan, comparison.models
    sentences = [_formula_sentence(plan, models), verdict_sentence(comparison, outcome.field_model)]
    return {
        **comparison_settings(plan.options),
        "models": scores_as_json(models),
        "screened_out": screen(plan.train.X, plan.train.y),
        "formula": formula_of(models["gep"].model),
        "samplers": _least_errors(comparison).to_dict("list"),
        "verdicts": json.loads(comparison.verdicts.to_json(orient="index")),
        "summary": summary + sentences,
    }


def verdict_section(outcome: Outcome, comparison: Comparison) -> Section:
    plan, verdicts = outcome.plan, comparison.verdicts
    table = verdicts.drop(columns="beats_mean")
    table.insert(0, "RMSE", comparison.outer_errors.mean())
    table = table.join(figures.model_table(plan, table.index).set_index("model"))
    paragraphs = [
        verdict_sentence(comparison, outcome.field_model),
        "The whole procedure, tuning and choice included, was repeated on "
        f"{len(comparison.outer_errors)} folds of all rows. “{CHOSEN}” is whichever model each "
        f"repeat chose, and “{UNTUNED}” is the plain forest. To be called better, a model must "
        "also detectably beat “mean”, which ignores the inputs.",
        "Each 95% interval allows for overlapping folds, but not for the number of models. Among "
        f"so many, one may narrowly pass by luck, so quote “{CHOSEN}”, or a model that you named "
        "beforehand.",
    ]
    tables = {"Differences from the plain forest": table.reset_index(names="model")}
    label = f"Difference in RMSE of {plan.target_label}"
    draw = partial(comparisons.differences, verdicts.drop(index=UNTUNED), label)
    drawings = {"Differences, with intervals": draw}
    return Section("Is any model really better?", paragraphs, tables, drawings)


def paper_sections(outcome: Outcome, comparison: Comparison) -> list[Section]:
    return [
        _paper_a_section(outcome.plan, comparison),
        _best_weighted_forest_section(outcome.plan, comparison.models),
        _paper_b_section(outcome.plan, comparison.models, outcome.chosen),
        _paper_c_section(outcome.plan, comparison, len(outcome.trials)),
    ]


def verdict_sentence(comparison: Comparison, field_model: str | None) -> str:
    """The verdict on `field_model`, such as the site model, or without one on the chosen model."""
    judged_name = field_model or CHOSEN
    verdicts, errors = comparison.verdicts["verdict"], comparison.outer_errors
    better_models = verdicts.index[verdicts == "better"]
    winners = [name for name in better_models if name not in (judged_name, CHOSEN)]
    others_sentence = "Among the rest, no winner is detectable."
    if winners:
        others_sentence = f"Better than that forest, each judged on its own: {', '.join(winners)}."
    folds_won = (errors[judged_name] < errors[UNTUNED]).sum()
    return (
        f"Over repeated cross-validation, {field_model or 'the chosen model'} had less error "
        f"than a plain forest in {folds_won} of {len(errors)} folds. Allowing for their overlap, "
        f"the verdict is: {verdicts[judged_name]}. {others_sentence}"
    )


def _paper_a_section(plan: Plan, comparison: Comparison) -> Section:
    """Paper A's sweeps of trees and depth, and its swarms at each size."""
    models, tuner, forest_kind = comparison.models, comparison.tuner, plan.options.forest
    winners = [name for name in SWARMS if comparison.verdicts["verdict"][name] == "better"]
    conclusion = "No swarm's forest is detectably better than a plain forest on these records."
    if winners:
        names = ", ".join(winners)
        conclusion = f"Detectably better than a plain forest on these records: {names}."
    rmse_text = {name: number_text(each.cv["rmse"]) for name, each in models.items()}
    weightings = ("uniform", *SWARMS, "exact")
    errors_in_words = ", ".join(f"{rmse_text[name]} for {name}" for name in weightings)
    other_kind = other_choice(FORESTS, forest_kind)
    paragraphs = [
        f"{conclusion} The CV RMSE of the tuned forest is {errors_in_words}.",
        f"This study weights the {forest_kind} forest, whose CV RMSE is "
        f"{rmse_text[plan.options.weighting]}. Tuned in the same way, the {other_kind} forest has "
        f"{rmse_text[other_kind]}. The untuned forest has {rmse_text[UNTUNED]}.",
        "This part and the next follow the paper “Estimation of Blast-Induced Peak Particle "
        "Velocity through the Improved Weighted Random Forest Technique”.",
        "The sweeps use equal weights: first the trees, at full depth, and then the depth.",
        f"The swarms of each size follow the {plan.swarm_rules} rules. The first table sets the "
        "authors' rules beside our improved ones; the gap is the fitness's excess over the exact "
        "optimum.",
    ]

    def cv_rmse(trees: int, depth: int) -> float:
        params = {"n_estimators": trees, "max_depth": depth, "gamma": 0}
        return float(tuner.fold_errors(params, "uniform").mean())

    tree_counts, depths = range(1, tuner.space.most_trees + 1), range(1, tuner.greatest_depth + 1)
    by_trees = pd.Series({trees: cv_rmse(trees, tuner.greatest_depth) for trees in tree_counts})
    by_depth = pd.Series({depth: cv_rmse(by_trees.idxmin(), depth) for depth in depths})
    draw_sweep, label = tuning.error_against_setting, f"CV RMSE of {plan.target_label}"
    drawings = {
        "Error against trees": partial(draw_sweep, by_trees, "Trees", label),
        "Error against depth": partial(draw_sweep, by_depth, "Depth", label),
    }
    tables = {"Published and improved rules": _swarm_rules_table(plan, models)}
    for swarm in SWARMS:
        by_size = _at_each_size(plan, models, swarm)
        tables[f"Ranks of {swarm.upper()} by swarm size"] = figures.rank_table(by_size)
        draw_convergence = figures.convergence_figure(by_size, least_fitness(models))
        drawings[f"Convergence of {swarm.upper()} by swarm size"] = draw_convergence
    return Section("Study A: do swarms weight a forest better?", paragraphs, tables, drawings)


def _swarm_rules_table(plan: Plan, models: Models) -> pd.DataFrame:
    rows, optimum = [], least_fitness(models)
    for swarm, rules in product(SWARMS, SWARM_RULES):
        model = models[swarm_name(plan, swarm, rules)]
        final_fitness, generations = model.convergence[-1], len(model.convergence)
        gap_percent = round(100 * (final_fitness - optimum) / optimum, 4) if optimum else np.nan
        rows.append((swarm, rules, gap_percent, generations, model.cv["rmse"], model.test["rmse"]))
    headings = ["swarm", "rules", "gap (%)", "generations", "CV RMSE", "test RMSE"]
    return pd.DataFrame(rows, columns=headings)


def _best_weighted_forest_section(plan: Plan, models: Models) -> Section:
    """Paper A's closing tables. The paper picks its best forest by test error; this uses CV."""
    swarms_at_best_size = {}
    for swarm in SWARMS:
        by_size = _at_each_size(plan, models, swarm)
        name = name_with_least_error(by_size)
        swarms_at_best_size[name] = by_size[name]
    best_name = name_with_least_error(swarms_at_best_size)
    best = swarms_at_best_size[best_name]
    forests = {name: models[name] for name in FORMULAS} | swarms_at_best_size
    other_methods = {name: models[name] for name in _OTHER_METHODS}
    paragraphs = [
        f"The best swarm's forest is that of {best_name}, with a CV RMSE of "
        f"{number_text(best.cv['rmse'])}. Of the other methods, the least is "
        f"{_least_error_in_words(other_methods)}.",
        "Each swarm is at its best size by cross-validation on the training rows. The last three "
        "figures are of the best one's forest.",
        _formula_sentence(plan, models),
    ]
    formula_columns = {"target": [plan.target_label], "formula": [formula_of(models["gep"].model)]}
    parents = parents_of(models["bayesian_network"].model)
    network = pd.DataFrame(parents.items(), columns=["input", "depends on the target and on"])
    scores = figures.score_table({best_name: best} | other_methods)
    tables = {
        "Ranks of the weighted forests": figures.rank_table(forests),
        "Best weighted forest against other methods": scores,
        "GEP formula": pd.DataFrame(formula_columns),
        "Bayesian network": network,
    }
    measure, axis_label = _IMPORTANCE_LABELS[plan.options.forest]
    importance = pd.Series(best.model.feature_importances_, index=plan.train.X.columns)
    draw_importance = partial(inputs.importance_bars, importance, axis_label)
    drawings = {
        "Weighted forests: scores": figures.score_bars(plan, forests, "test MAE", "test R²"),
        **figures.taylor_diagrams("Weighted forests: Taylor diagram", plan, forests),
        "Best weighted forest: measured against predicted": figures.fit_figure(plan, best),
        f"Best weighted forest: {measure} importance": draw_importance,
        "Best weighted forest: partial dependence": figures.dependence_figure(plan, best),
    }
    return Section("Study A: the best weighted forest", paragraphs, tables, drawings)


def _paper_b_section(plan: Plan, models: Models, chosen: str) -> Section:
    """Paper B's learners, with and without screening. `chosen` names the run's best model by CV."""
    train, target_label = plan.train, plan.target_label
    unscreened_rmse = pd.Series({name: models[name].cv["rmse"] for name in LEARNERS})
    screened_rmse = pd.Series(
        {name: models[name + SCREENED_SUFFIX].cv["rmse"] for name in LEARNERS}
    )
    reasons_dropped = screen(train.X, train.y)
    if not reasons_dropped:
        effect = "Screening dropped no input."
    elif len(reasons_dropped) == train.X.shape[1]:
        effect = "No input passed screening, so the screened learners use them all."
    else:
        n_improved = (screened_rmse < unscreened_rmse).sum()
        effect = f"Screening lowered the error of {n_improved} of {len(LEARNERS)} learners."
    five_learners = {name: models[name] for name in _FIVE_LEARNERS}
    paragraphs = [
        f"Of the five learners, the least CV RMSE is {_least_error_in_words(five_learners)}. "
        f"{effect}",
        "This part follows the paper “A Combination of Feature Selection and Random Forest "
        "Techniques to Solve a Problem Related to Blast-Induced Ground Vibration”. Screening is "
        "repeated inside each fold.",
        "These learners are for comparison: but for rf, none is ever the model for use. In the "
        "gain chart, a hit is a held-out row above the training rows' median.",
    ]

    one_minus_p = importances(train.X, train.y).sort_values(ascending=False, kind="stable")
    screening = one_minus_p.rename_axis("input").reset_index(name="importance (1 − p)")
    screening["passes"] = ["no" if name in reasons_dropped else "yes" for name in one_minus_p.index]
    learner_names = [name + suffix for name, suffix in product(LEARNERS, ("", SCREENED_SUFFIX))]
    learners = {name: models[name] for name in learner_names}
    five_screened = {name: models[name + SCREENED_SUFFIX] for name in five_learners}
    importances_by_learner = {
        name: figures.held_out_importance(plan, models[name]) for name in LEARNERS
    }
    importance = pd.DataFrame(importances_by_learner)
    dropped_inputs = pd.DataFrame(reasons_dropped.items(), columns=["input", "reason"])
    tables = {
        "Screening importance": screening,
        "Inputs dropped by screening": dropped_inputs,
        "Scores of the learners": figures.score_table(learners),
        "Ranks of the five learners": figures.rank_table(five_learners, "a20"),
        "Ranks of the five learners, screened": figures.rank_table(five_screened, "a20"),
        "Importance per learner": importance.reset_index(names="input"),
    }
    _, test_rows = plan.split
    predictions = {name: models[name].predicted[test_rows] for name in (*five_learners, chosen)}
    median = float(np.median(train.y))
    drawings = {
        "With and without screening": partial(
            comparisons.with_and_without_screening,
            unscreened_rmse,
            screened_rmse,
            f"CV RMSE of {target_label}",
        ),
        "Importance per learner": partial(inputs.importance_by_learner, importance),
        "Gain chart": partial(fits.gain_chart, plan.test.y, predictions, median, target_label),
    }
    title = "Study B: which learner is best, and does screening help?"
    return Section(title, paragraphs, tables, drawings)


def _paper_c_section(plan: Plan, comparison: Comparison, n_trials: int) -> Section:
    """Paper C's tuning by the firefly algorithm, beside TPE and random search."""
    forest, least_errors = comparison.models["firefly"], _least_errors(comparison)
    means, n_seeds = least_errors.mean().sort_values(kind="stable"), len(least_errors)
    best_sampler = means.index[0]
    if n_seeds == 1:
        conclusion = "One seed cannot show which sampler tunes best."
    elif least_errors[best_sampler].max() < least_errors.drop(columns=best_sampler).min(axis=None):
        conclusion = f"On these records {best_sampler} tunes best, with every seed."
    else:
        conclusion = "No sampler clearly tunes best: the leaders overlap from seed to seed."
    means_in_words = ", ".join(
        f"{number_text(mean)} for {sampler}" for sampler, mean in means.items()
    )
    paragraphs = [
        f"{conclusion} The best CV RMSE averages {means_in_words}.",
        "This part follows the paper “Simulation of the Compressive Strength of Cemented Tailing "
        "Backfill through the Use of Firefly Algorithm and Random Forest Model”.",
        f"Each sampler had {n_trials} trials on the same folds, with {n_seeds} "
        f"{'seed' if n_seeds == 1 else 'seeds'}. Random search is the control.",
        "The firefly's forest is the best that it found with the first seed: "
        f"{forest.params['n_estimators']} trees, depth {forest.params['max_depth']} and "
        f"{forest.params['weighting']} weights.",
    ]
    mean_and_range = least_errors.agg(["mean", "min", "max"]).T
    scores = pd.DataFrame([forest.train, forest.test], index=["train", "test"])
    scores = scores.rename(columns=METRIC_LABELS)
    tables = {
        "Best CV RMSE over the seeds": mean_and_range.reset_index(names="sampler"),
        "Firefly forest: scores": scores.reset_index(names="rows"),
    }
    importance = figures.held_out_importance(plan, forest)
    label = f"CV RMSE of {plan.target_label}"
    draw_progress = partial(tuning.sampler_progress, comparison.sampler_errors, label)
    drawings = {
        "Best error against trials": draw_progress,
        "Firefly forest: measured against predicted": figures.fit_figure(plan, forest),
        "Firefly forest: residuals by sample": figures.residuals_figure(plan, forest),
        "Firefly forest: permutation importance": figures.importance_figure(plan, importance),
    }
    return Section("Study C: do fireflies tune a forest better?", paragraphs, tables, drawings)


def _least_errors(comparison: Comparison) -> pd.DataFrame:
    """The CV error of each search's best trial, as seeds × samplers."""
    errors = comparison.sampler_errors
    return pd.DataFrame({sampler: np.min(errors[sampler], axis=1) for sampler in errors})


def _at_each_size(plan: Plan, models: Models, swarm: str) -> Models:
    """The swarm's model at each size, keyed for display, as in "gwo, 50 agents"."""
    return {f"{swarm}, {n} agents": models[swarm_name(plan, swarm, n)] for n in SWARM_SIZES}


def _formula_sentence(plan: Plan, models: Models) -> str:
    equation = f"{plan.target_label} = {formula_of(models['gep'].model)}"
    return f"On the training rows, gene expression programming found: {equation}"


def _least_error_in_words(models: Models) -> str:
    name = name_with_least_error(models)
    return f"{number_text(models[name].cv['rmse'])} for {name}"
