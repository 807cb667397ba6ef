"""The words of the report that a reader may not know, each spelled out once."""

import re
from collections.abc import Mapping

import pandas as pd

from studies.spec.study import Section

_TERMS = {
    "95% bound": "What 95 in 100 new measurements should stay within.",
    "a20": "The share of predictions that are within 20% of the measurement.",
    "agents": "The candidates that a swarm moves at once.",
    "coverage": "The share of measurements that did stay within the bound.",
    "CV": "Cross-validation: the training rows are cut into parts, called folds, and each is "
    "predicted by a model fitted on the others.",
    "depth": "The most questions that a tree may ask of a row.",
    "fitness": "What the tree weights minimise: the error on the training rows, plus γ times a "
    "measure of how uneven the weights are.",
    "forest": "Many decision trees, each fitted to a random sample of the rows, and averaged.",
    "GEP": "Gene expression programming, which evolves a formula.",
    "GWO": "The grey wolf optimiser, a swarm.",
    "held-out": "The test rows: set aside before any fitting, and used only to score the models.",
    "impurity": "The spread of the target among the rows in one branch of a tree.",
    "ln": "The natural logarithm.",
    "MAE": "Mean absolute error: the average size of a miss. Lower is better.",
    "median": "The middle value. Half of all measurements lie above it.",
    "Partial dependence": "The average prediction as one input is moved and the rest are kept.",
    "Permutation importance": "How much the error rises when one input's values are shuffled.",
    "R": "The correlation of predictions with measurements. 1 is perfect.",
    "R²": "The share of the variation that a model explains. 1 is perfect, and 0 is no better "
    "than the average.",
    "residual": "How far a measurement lies from what was expected of it.",
    "RMSE": "Root mean square error: the typical size of a miss, with large ones counting more. "
    "Lower is better.",
    "screening": "Dropping the inputs that show no clear link with the target. Its p is the "
    "chance of so strong a link by luck.",
    "swarm": "A search that moves many candidates at once, after the manner of some animal.",
    "Taylor diagram": "Each model's spread and correlation as one point. The nearer to the star, "
    "the better.",
    "TPE": "The tree-structured Parzen estimator, Optuna's usual way to pick the next trial.",
    "training rows": "The rows that the compared models are fitted on.",
    "trials": "The settings of the forest that tuning tried.",
    "TSA": "The tunicate swarm algorithm.",
    "VAF": "Variance accounted for, in percent: like R², but blind to a constant offset.",
    "WOA": "The whale optimisation algorithm, a swarm.",
    "γ": "Gamma: the penalty on uneven tree weights.",
    "σ": "Sigma, one standard deviation: the usual size of a residual.",
}


def terms(sections: list[Section], of_field: Mapping[str, str]) -> Section:
    """The field's own terms, and those of ours that these sections use."""
    text = " ".join(word for section in sections for word in _words(section))
    used = {
        term: meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", text, re.IGNORECASE)
    }
    ordered = sorted({**used, **of_field}.items(), key=lambda pair: pair[0].casefold())
    return Section(
        "Terms",
        tables={"Words used in this report": pd.DataFrame(ordered, columns=["term", "meaning"])},
    )


def _words(section: Section) -> list[str]:
    headings = [str(name) for table in section.tables.values() for name in table]
    return [section.title, *section.paragraphs, *section.tables, *section.figures, *headings]
