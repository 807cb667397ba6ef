"""The learners that the published studies compare with forests, at their settings.

>>> model = LEARNERS["nlmr"](0).fit([[1], [2], [3], [4]], [3, 12, 27, 48])
>>> round(model.predict([[5]])[0])
75
"""

from collections.abc import Callable
from functools import partial

from wrf.learners.bayesian_network import fit_bayesian_network, parents_of
from wrf.learners.gep import fit_gep, formula_of
from wrf.learners.learner import MEMBERS, Learner, Method, bag, boost
from wrf.learners.regressions import MOST_SVM_ROWS, fit_network, fit_power_law, fit_svm
from wrf.learners.trees import fit_cart, fit_chaid, fit_full_tree

__all__ = ["DESCRIPTIONS", "LEARNERS", "Learner", "formula_of", "parents_of"]

_FOREST_TREES = 101


def _with_ensembles(
    name: str, method: Method, plural: str, description: str
) -> dict[str, tuple[Method, str]]:
    """The entries of `_METHODS` for a learner, and for its bagged and boosted ensembles."""
    return {
        name: (method, description),
        f"{name}_bagged": (
            partial(bag, method),
            f"The mean of {MEMBERS} {plural}, each fitted to a bootstrap sample.",
        ),
        f"{name}_boosted": (
            partial(boost, method),
            f"Up to {MEMBERS} {plural}, each fitted more to the rows that the last got wrong.",
        ),
    }


_METHODS: dict[str, tuple[Method, str]] = {
    "rf": (
        partial(bag, fit_full_tree, members=_FOREST_TREES),
        f"An untuned random forest of {_FOREST_TREES} full-grown trees.",
    ),
    **_with_ensembles(
        "cart",
        fit_cart,
        "CART trees",
        "One tree of two-way splits, up to 5 deep, pruned on 30% of the training rows.",
    ),
    **_with_ensembles(
        "chaid",
        fit_chaid,
        "CHAID trees",
        "One tree of multiway splits, up to 5 deep, that splits only where an F-test allows.",
    ),
    **_with_ensembles(
        "ann",
        fit_network,
        "neural networks",
        "A neural network with one hidden layer, stopped early on 30% of the training rows.",
    ),
    "svm": (
        fit_svm,
        f"A support vector machine with a radial kernel, fitted to at most {MOST_SVM_ROWS:,} rows.",
    ),
    "nlmr": (fit_power_law, "Nonlinear multiple regression: a power law in all inputs."),
    "gep": (fit_gep, "Gene expression programming: a short formula, found by evolution."),
    "bayesian_network": (
        fit_bayesian_network,
        "A Bayesian network on binned values: each input depends on the target and on one other.",
    ),
}

LEARNERS: dict[str, Callable[[int], Learner]] = {
    name: partial(Learner, method) for name, (method, _) in _METHODS.items()
}
"""By name, a function from a seed to an unfitted estimator."""
DESCRIPTIONS = {name: description for name, (_, description) in _METHODS.items()}
"""A sentence about each learner, for the report."""
