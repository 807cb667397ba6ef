"""The sections that `compare` adds to the report: its verdict, and each paper's results.

docs/methods.md describes the three papers, which it calls A, B and C. A swarm is an optimiser that
searches for tree weights. Its rules are its update equations: "published" by its authors, or
"improved" by this package.
"""

import json
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from studies.runs import figures
from studies.runs.comparison import CHOSEN, SCREENED, SWARM_SIZES, Comparison, swarm_name, the_other
from studies.runs.plan import Plan
from studies.runs.scoring import Models, Outcome, least_error, least_fitness
from studies.runs.summary import comparison_settings, scores_as_json
from studies.spec.study import Section
from wrf.choices import FORESTS, SWARM_RULES, UNTUNED
from wrf.learners import LEARNERS, formula_of, parents_of
from wrf.plots import comparisons, fits, inputs, tuning
from wrf.screening import importances, screen
from wrf.text import plain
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


def result_keys(outcome: Outcome, comparison: Comparison, summary: list[str]) -> dict[str, Any]:
    """The keys that `compare` adds to a run's result, or replaces in it, such as its `summary`."""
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
    table.insert(0, "RMSE", comparison.errors.mean())
    table = table.join(figures.model_table(plan, table.index).set_index("model"))
    paragraphs = [
        verdict_sentence(comparison, outcome.field_model),
        "The whole procedure, tuning and choice included, was repeated on "
        f"{len(comparison.errors)} folds of all rows. “{CHOSEN}” is whichever model each repeat "
        f"chose, and “{UNTUNED}” is the plain forest. To be called better, a model must also "
        "detectably beat “mean”, which ignores the inputs.",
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
        _study_a(outcome.plan, comparison),
        _best_weighted_forest(outcome.plan, comparison.models),
        _study_b(outcome.plan, comparison.models, outcome.chosen),
        _study_c(outcome.plan, comparison, len(outcome.trials)),
    ]


def verdict_sentence(comparison: Comparison, field_model: str | None) -> str:
    """The verdict on `field_model`, such as the site model, or without one on the chosen model."""
    judged, verdict = field_model or CHOSEN, comparison.verdicts["verdict"]
    winners = [name for name in verdict.index[verdict == "better"] if name not in (judged, CHOSEN)]
    others_sentence = "Among the rest, no winner is detectable."
    if winners:
        others_sentence = f"Better than that forest, each judged on its own: {', '.join(winners)}."
    folds_won = (comparison.errors[judged] < comparison.errors[UNTUNED]).sum()
    return (
        f"Over repeated cross-validation, {field_model or 'the chosen model'} had less error "
        f"than a plain forest in {folds_won} of {len(comparison.errors)} folds. Allowing for their "
        f"overlap, the verdict is: {verdict[judged]}. {others_sentence}"
    )


def _study_a(plan: Plan, comparison: Comparison) -> Section:
    """Paper A's sweeps of trees and depth, and its swarms at each size."""
    models, tuner, forest = comparison.models, comparison.tuner, plan.options.forest
    better = [name for name in SWARMS if comparison.verdicts["verdict"][name] == "better"]
    conclusion = "No swarm's forest is detectably better than a plain forest on these records."
    if better:
        conclusion = f"Detectably better than a plain forest on these records: {', '.join(better)}."
    rmse = {name: plain(each.cv["rmse"]) for name, each in models.items()}
    by_weighting = ", ".join(f"{rmse[name]} for {name}" for name in ("uniform", *SWARMS, "exact"))
    other = the_other(FORESTS, forest)
    paragraphs = [
        f"{conclusion} The CV RMSE of the tuned forest is {by_weighting}.",
        f"This study weights the {forest} forest, whose CV RMSE is {rmse[plan.options.weighting]}. "
        f"Tuned in the same way, the {other} forest has {rmse[other]}. The untuned forest has "
        f"{rmse[UNTUNED]}.",
        "This part and the next follow the paper “Estimation of Blast-Induced Peak Particle "
        "Velocity through the Improved Weighted Random Forest Technique”.",
        "The sweeps use equal weights: first the trees, at full depth, and then the depth.",
        f"The swarms of each size follow the {plan.swarm_rules} rules. The first table sets the "
        "authors' rules beside our improved ones; the gap is the fitness's excess over the exact "
        "optimum.",
    ]

    def error(trees: int, depth: int) -> float:
        params = {"n_estimators": trees, "max_depth": depth, "gamma": 0}
        return float(tuner.fold_errors(params, "uniform").mean())

    by_trees = pd.Series({n: error(n, tuner.deepest) for n in range(1, tuner.space.most_trees + 1)})
    by_depth = pd.Series({n: error(by_trees.idxmin(), n) for n in range(1, tuner.deepest + 1)})
    sweep, label = tuning.error_against_setting, f"CV RMSE of {plan.target_label}"
    drawings = {
        "Error against trees": partial(sweep, by_trees, "Trees", label),
        "Error against depth": partial(sweep, by_depth, "Depth", label),
    }
    tables = {"Published and improved rules": _swarm_rules_table(plan, models)}
    for swarm in SWARMS:
        by_size = _at_each_size(plan, models, swarm)
        tables[f"Ranks of {swarm.upper()} by swarm size"] = figures.rank_table(by_size)
        curves = figures.convergence_figure(by_size, least_fitness(models))
        drawings[f"Convergence of {swarm.upper()} by swarm size"] = curves
    return Section("Study A: do swarms weight a forest better?", paragraphs, tables, drawings)


def _swarm_rules_table(plan: Plan, models: Models) -> pd.DataFrame:
    rows, optimum = [], least_fitness(models)
    for swarm, rules in product(SWARMS, SWARM_RULES):
        model = models[swarm_name(plan, swarm, rules)]
        fitness = model.convergence
        gap = round(100 * (fitness[-1] - optimum) / optimum, 4) if optimum else np.nan
        rows.append((swarm, rules, gap, len(fitness), model.cv["rmse"], model.test["rmse"]))
    headings = ["swarm", "rules", "gap (%)", "generations", "CV RMSE", "test RMSE"]
    return pd.DataFrame(rows, columns=headings)


def _best_weighted_forest(plan: Plan, models: Models) -> Section:
    """Paper A's closing tables. The paper picks its best forest by test error; this uses CV."""
    swarms = {}
    for swarm in SWARMS:
        by_size = _at_each_size(plan, models, swarm)
        best_size = least_error(by_size)
        swarms[best_size] = by_size[best_size]
    name = least_error(swarms)
    best = swarms[name]
    weighted = {formula: models[formula] for formula in FORMULAS} | swarms
    others = {other: models[other] for other in _OTHER_METHODS}
    paragraphs = [
        f"The best swarm's forest is that of {name}, with a CV RMSE of {plain(best.cv['rmse'])}. "
        f"Of the other methods, the least is {_least_error_in_words(others)}.",
        "Each swarm is at its best size by cross-validation on the training rows. The last three "
        "figures are of the best one's forest.",
        _formula_sentence(plan, models),
    ]
    formula = {"target": [plan.target_label], "formula": [formula_of(models["gep"].model)]}
    parents = parents_of(models["bayesian_network"].model)
    network = pd.DataFrame(parents.items(), columns=["input", "depends on the target and on"])
    tables = {
        "Ranks of the weighted forests": figures.rank_table(weighted),
        "Best weighted forest against other methods": figures.score_table({name: best} | others),
        "GEP formula": pd.DataFrame(formula),
        "Bayesian network": network,
    }
    measure, axis_label = _IMPORTANCE_LABELS[plan.options.forest]
    importance = pd.Series(best.model.feature_importances_, index=plan.train.X.columns)
    importance_bars = partial(inputs.importance_bars, importance, axis_label)
    drawings = {
        "Weighted forests: scores": figures.score_bars(plan, weighted, "test MAE", "test R²"),
        **figures.taylor_diagrams("Weighted forests: Taylor diagram", plan, weighted),
        "Best weighted forest: measured against predicted": figures.fit_figure(plan, best),
        f"Best weighted forest: {measure} importance": importance_bars,
        "Best weighted forest: partial dependence": figures.dependence_figure(plan, best),
    }
    return Section("Study A: the best weighted forest", paragraphs, tables, drawings)


def _study_b(plan: Plan, models: Models, chosen: str) -> Section:
    """Paper B's learners, with and without screening of the inputs."""
    train, target = plan.train, plan.target_label
    unscreened = pd.Series({name: models[name].cv["rmse"] for name in LEARNERS})
    screened = pd.Series({name: models[name + SCREENED].cv["rmse"] for name in LEARNERS})
    dropped = screen(train.X, train.y)
    if not dropped:
        effect = "Screening dropped no input."
    elif len(dropped) == train.X.shape[1]:
        effect = "No input passed screening, so the screened learners use them all."
    else:
        n_improved = (screened < unscreened).sum()
        effect = f"Screening lowered the error of {n_improved} of {len(LEARNERS)} learners."
    five = {name: models[name] for name in _FIVE_LEARNERS}
    paragraphs = [
        f"Of the five learners, the least CV RMSE is {_least_error_in_words(five)}. {effect}",
        "This part follows the paper “A Combination of Feature Selection and Random Forest "
        "Techniques to Solve a Problem Related to Blast-Induced Ground Vibration”. Screening is "
        "repeated inside each fold.",
        "These learners are for comparison: but for rf, none is ever the model for use. In the "
        "gain chart, a hit is a held-out row above the training rows' median.",
    ]

    significance = importances(train.X, train.y).sort_values(ascending=False, kind="stable")
    screening = significance.rename_axis("input").reset_index(name="importance (1 − p)")
    screening["passes"] = ["no" if name in dropped else "yes" for name in significance.index]
    learners = {name + end: models[name + end] for name in LEARNERS for end in ("", SCREENED)}
    five_screened = {name: models[name + SCREENED] for name in five}
    importance = pd.DataFrame({k: figures.held_out_importance(plan, models[k]) for k in LEARNERS})
    tables = {
        "Screening importance": screening,
        "Inputs dropped by screening": pd.DataFrame(dropped.items(), columns=["input", "reason"]),
        "Scores of the learners": figures.score_table(learners),
        "Ranks of the five learners": figures.rank_table(five, "a20"),
        "Ranks of the five learners, screened": figures.rank_table(five_screened, "a20"),
        "Importance per learner": importance.reset_index(names="input"),
    }
    _, test_rows = plan.split
    predictions = {name: models[name].predicted[test_rows] for name in (*five, chosen)}
    median = float(np.median(train.y))
    drawings = {
        "With and without screening": partial(
            comparisons.with_and_without_screening, unscreened, screened, f"CV RMSE of {target}"
        ),
        "Importance per learner": partial(inputs.importance_by_learner, importance),
        "Gain chart": partial(fits.gain_chart, plan.test.y, predictions, median, target),
    }
    title = "Study B: which learner is best, and does screening help?"
    return Section(title, paragraphs, tables, drawings)


def _study_c(plan: Plan, comparison: Comparison, trials: int) -> Section:
    """Paper C's tuning by the firefly algorithm, beside TPE and random search."""
    forest, least_errors = comparison.models["firefly"], _least_errors(comparison)
    means, seeds = least_errors.mean().sort_values(kind="stable"), len(least_errors)
    leader = means.index[0]
    if seeds == 1:
        conclusion = "One seed cannot show which sampler tunes best."
    elif least_errors[leader].max() < least_errors.drop(columns=leader).min(axis=None):
        conclusion = f"On these records {leader} tunes best, with every seed."
    else:
        conclusion = "No sampler clearly tunes best: the leaders overlap from seed to seed."
    averages = ", ".join(f"{plain(mean)} for {sampler}" for sampler, mean in means.items())
    paragraphs = [
        f"{conclusion} The best CV RMSE averages {averages}.",
        "This part follows the paper “Simulation of the Compressive Strength of Cemented Tailing "
        "Backfill through the Use of Firefly Algorithm and Random Forest Model”.",
        f"Each sampler had {trials} trials on the same folds, with {seeds} "
        f"{'seed' if seeds == 1 else 'seeds'}. Random search is the control.",
        "The firefly's forest is the best that it found with the first seed: "
        f"{forest.params['n_estimators']} trees, depth {forest.params['max_depth']} and "
        f"{forest.params['weighting']} weights.",
    ]
    ranges = least_errors.agg(["mean", "min", "max"]).T
    scores = pd.DataFrame([forest.train, forest.test], index=["train", "test"])
    scores = scores.rename(columns=figures.METRIC_NAMES)
    tables = {
        "Best CV RMSE over the seeds": ranges.reset_index(names="sampler"),
        "Firefly forest: scores": scores.reset_index(names="rows"),
    }
    label, importance = f"CV RMSE of {plan.target_label}", figures.held_out_importance(plan, forest)
    progress = partial(tuning.sampler_progress, comparison.sampler_errors, label)
    drawings = {
        "Best error against trials": progress,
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
    return {f"{swarm}, {n} agents": models[swarm_name(plan, swarm, n)] for n in SWARM_SIZES}


def _formula_sentence(plan: Plan, models: Models) -> str:
    equation = f"{plan.target_label} = {formula_of(models['gep'].model)}"
    return f"On the training rows, gene expression programming found: {equation}"


def _least_error_in_words(models: Models) -> str:
    name = least_error(models)
    return f"{plain(models[name].cv['rmse'])} for {name}"
