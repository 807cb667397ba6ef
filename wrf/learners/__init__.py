"""The learners that the published studies compare with forests, at those studies' settings.

`rf` is a random forest, `ann` a neural network, `svm` a support vector machine, `nlmr` non-linear
multiple regression (a power law), and `gep` gene expression programming. `cart` and `chaid` are two
kinds of regression tree.

>>> model = LEARNERS["nlmr"](0).fit([[1], [2], [3], [4]], [3, 12, 27, 48])
>>> round(model.predict([[5]])[0])
75
"""

from collections.abc import Callable
from functools import partial

from wrf.learners.bayesian_network import fit_bayesian_network, parents_of
from wrf.learners.gep import fit_gep, formula_of
from wrf.learners.learner import Learner, Method, bag, boost
from wrf.learners.regressions import fit_network, fit_power_law, fit_svm
from wrf.learners.trees import fit_cart, fit_chaid, fit_full_tree

__all__ = ["LEARNERS", "Learner", "formula_of", "parents_of"]

_METHODS: dict[str, Method] = {
    "rf": partial(bag, fit_full_tree, member_count=101),  # Published as "more than 100 trees".
    "cart": fit_cart,
    "cart_bagged": partial(bag, fit_cart),
    "cart_boosted": partial(boost, fit_cart),
    "chaid": fit_chaid,
    "chaid_bagged": partial(bag, fit_chaid),
    "chaid_boosted": partial(boost, fit_chaid),
    "ann": fit_network,
    "ann_bagged": partial(bag, fit_network),
    "ann_boosted": partial(boost, fit_network),
    "svm": fit_svm,
    "nlmr": fit_power_law,
    "gep": fit_gep,
    "bayesian_network": fit_bayesian_network,
}

LEARNERS: dict[str, Callable[[int], Learner]] = {
    name: partial(Learner, method) for name, method in _METHODS.items()
}
"""By name, a function from a seed to an unfitted estimator."""
