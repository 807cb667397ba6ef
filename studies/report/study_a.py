"""The report's sections on study A: the swarms, and its best weighted forest."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from studies.papers.comparison import SWARM_SIZES, Comparison, sized
from studies.papers.other_forest import other_forest
from studies.papers.rules import ruled
from studies.report.model_figures import (
    dependence_figure,
    error_label,
    fit_figure,
    score_bars,
    target_label,
    taylor_diagrams,
)
from studies.report.run_sections import A_METRICS
from studies.report.tables import cv_errors, least_error, model_table, rank_table, score_table
from studies.spec.section import Section
from studies.training.choice import Outcome
from studies.training.scoring import Scored
from wrf.choices import SWARM_RULES, UNTUNED
from wrf.digits import plain
from wrf.explain import partial_dependence
from wrf.learners import parents_of
from wrf.plots import inputs, searches
from wrf.weights import FORMULAS, SWARMS

_OTHER_METHODS = ("rf", "nlmr", "gep", "bayesian_network", "cart", "chaid", "ann", "svm")
_IMPORTANCES = {
    "published": ("impurity", "Share of the fall in impurity"),
    "mixed": ("shuffling", "Share of the change in predictions"),
}
_PAPER = (
    "Estimation of Blast-Induced Peak Particle Velocity through the Improved Weighted Random "
    "Forest Technique"
)


def study_a(outcome: Outcome, found: Comparison) -> Section:
    plan, models = outcome.plan, outcome.models | found.models
    label, sweep = error_label(outcome.plan.measured), searches.error_against_setting
    tables, curves = {}, {}
    for method in SWARMS:
        by_size = {
            f"{method}, {size} agents": models[sized(plan, method, size)] for size in SWARM_SIZES
        }
        tables[f"Ranks of {method.upper()} by swarm size"] = rank_table(by_size, A_METRICS)
        curves[f"Convergence of {method.upper()} by swarm size"] = partial(
            searches.convergence, {k: v.convergence for k, v in by_size.items()}, outcome.optimum
        )
    return Section(
        "Study A: do swarms weight a forest better?",
        [
            _on_swarms(outcome, found),
            _on_both_forests(outcome, found),
            f"This part and the next follow the paper “{_PAPER}”.",
            "The sweeps use equal weights: first the trees, at full depth, and then the depth.",
            f"The swarms of each size follow the {plan.rules} rules. The first table sets the "
            "authors' rules beside our improved ones; the gap is the fitness's excess over the "
            "exact optimum.",
        ],
        {"Published and improved rules": _both_rules(outcome, models), **tables},
        {
            "Error against trees": partial(sweep, found.by_trees, "Trees", label),
            "Error against depth": partial(sweep, found.by_depth, "Depth", label),
            **curves,
        },
    )


def _on_swarms(outcome: Outcome, found: Comparison) -> str:
    better = [name for name in SWARMS if found.verdicts["verdict"][name] == "better"]
    conclusion = "No swarm's forest is detectably better than a plain forest on these records."
    if better:
        conclusion = f"Detectably better than a plain forest on these records: {', '.join(better)}."
    compared = {name: outcome.models[name] for name in ("uniform", *SWARMS, "exact")}
    return f"{conclusion} The CV RMSE of the tuned forest is {cv_errors(compared)}."


def _on_both_forests(outcome: Outcome, found: Comparison) -> str:
    options, other = outcome.plan.options, other_forest(outcome.plan.options.forest)
    used, untuned = outcome.models[options.weighting], outcome.models[UNTUNED]
    return (
        f"This study weights the {options.forest} forest, whose CV RMSE is {plain(used.cv_rmse)}. "
        f"Tuned in the same way, the {other} forest has {plain(found.models[other].cv_rmse)}. "
        f"The untuned forest has {plain(untuned.cv_rmse)}."
    )


def _both_rules(outcome: Outcome, models: dict[str, Scored]) -> pd.DataFrame:
    rows = []
    for method, rules in product(SWARMS, SWARM_RULES):
        model = models[ruled(outcome.plan, method, rules)]
        assert model.convergence is not None
        excess = model.convergence[-1] - outcome.optimum
        rows.append(
            {
                "swarm": method,
                "rules": rules,
                "gap (%)": round(100 * excess / outcome.optimum, 4) if outcome.optimum else np.nan,
                "generations": len(model.convergence),
                "CV RMSE": model.cv_rmse,
                "test RMSE": model.test["rmse"],
            }
        )
    return pd.DataFrame(rows)


def best_weighted_forest(outcome: Outcome, found: Comparison) -> Section:
    """A's closing tables and figures. A picked its best by the test rows, and we pick by CV."""
    plan, models = outcome.plan, outcome.models | found.models
    swarms = {
        f"{method}, {size} agents": models[sized(plan, method, size)]
        for method, size in found.best_sizes.items()
    }
    name = min(swarms, key=lambda each: swarms[each].cv_rmse)
    best, weighted = swarms[name], {rule: models[rule] for rule in FORMULAS} | swarms
    others = {other: models[other] for other in _OTHER_METHODS}
    measure, share = _IMPORTANCES[plan.options.forest]
    importance = pd.Series(best.model.feature_importances_, index=plan.train.X.columns)
    parents = parents_of(models["bayesian_network"].model)
    return Section(
        "Study A: the best weighted forest",
        [
            f"The best swarm's forest is that of {name}, with a CV RMSE of "
            f"{plain(best.cv_rmse)}. Of the other methods, the least is {least_error(others)}.",
            "Each swarm is at its best size by cross-validation on the training rows. The last "
            "three figures are of the best one's forest.",
            formula_sentence(outcome, found),
        ],
        {
            "Ranks of the weighted forests": rank_table(weighted, A_METRICS),
            "Best weighted forest against other methods": score_table({name: best} | others),
            "The other methods": model_table(plan, others),
            "GEP formula": pd.DataFrame(
                {"target": [target_label(plan.records)], "formula": [found.formula]}
            ),
            "Bayesian network": pd.DataFrame(
                parents.items(), columns=["input", "depends on the target and on"]
            ),
        },
        {
            "Weighted forests: scores": score_bars(plan, weighted, "test MAE", "test R²"),
            **taylor_diagrams("Weighted forests: Taylor diagram", plan, weighted),
            "Best weighted forest: measured against predicted": fit_figure(plan, best),
            f"Best weighted forest: {measure} importance": partial(
                inputs.importance_bars, importance, share
            ),
            "Best weighted forest: partial dependence": dependence_figure(
                plan, partial_dependence(best.model, plan.train.X)
            ),
        },
    )


def formula_sentence(outcome: Outcome, found: Comparison) -> str:
    target = target_label(outcome.plan.records)
    return f"On the training rows, gene expression programming found: {target} = {found.formula}"
