"""Plain words for pages that a manager or a regulator reads. Nothing slow is imported here."""

import re
from collections.abc import Collection, Iterable

from studies.spec.study import Study

METRIC_LABELS = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "vaf": "VAF", "a20": "a20", "r": "R"}
"""The heading, in tables, of each built-in metric."""

# Matches an option, a command, site.toml or MLflow, but not the backtick in a name like O`Brien.
_MENTIONS_COMMAND = re.compile(
    r"(?<![\w-])--[a-z]|(?<!\w)`\w|python -m|site\.toml|MLflow|study's command"
)
# Matches the space after a full stop or a semicolon, or after a comma that comes before "so".
_CLAUSE_GAP = re.compile(r"(?<=[.;]) |(?<=,) (?=so )")
_MODEL_DESCRIPTIONS = {
    "uniform": "forest, trees weighted equally",
    "r2": "forest, trees weighted by R²",
    "rmse": "forest, trees weighted by error",
    "gwo": "forest, grey wolf weights",
    "woa": "forest, whale weights",
    "tsa": "forest, tunicate weights",
    "exact": "forest, exactly solved weights",
    "stacked": "blend of a trend and forests",
    "firefly": "forest, tuned by fireflies",
    "rf": "plain forest, untuned",
    "mixed": "tuned forest of trees that differ",
    "published": "tuned forest, as published",
    "cart": "tree of two-way splits",
    "chaid": "tree of multiway splits",
    "ann": "neural network",
    "svm": "support vector machine",
    "nlmr": "power law in all inputs",
    "gep": "formula found by evolution",
    "bayesian_network": "network of probabilities",
    "mean": "the average, with no inputs",
    "chosen": "each repeat's own choice",
}
# For the last part of a model's name, as in "cart_screened".
_SUFFIX_DESCRIPTIONS = {
    "bagged": "bagged",
    "boosted": "boosted",
    "screened": "screened inputs",
    "improved": "improved rules",
    "published": "published rules",
}


def for_readers(texts: Iterable[str]) -> list[str]:
    """The distinct texts, less each clause that names a command, an option, site.toml or MLflow.

    >>> for_readers(["'Q' is taken as the charge, so check it with --charge-column.", "Run `x`."])
    ["'Q' is taken as the charge."]
    >>> for_readers(["Not measured: O`Brien, Fire command."])
    ['Not measured: O`Brien, Fire command.']
    """
    return list(dict.fromkeys(filter(None, map(_without_command_clauses, texts))))


def in_few_words(name: str, study: Study, user_model_names: Collection[str]) -> str:
    """A short description of the model of this name."""
    descriptions = _MODEL_DESCRIPTIONS | dict(study.model_names)
    if name in user_model_names:
        return "your own"
    if name in descriptions:
        return descriptions[name]
    stem, _, variant = name.rpartition("_")
    if stem and variant.isdigit():  # a swarm's size, as in "gwo_50"
        return f"{in_few_words(stem, study, user_model_names)}, {variant} agents"
    if stem and variant in _SUFFIX_DESCRIPTIONS:
        return f"{in_few_words(stem, study, user_model_names)}, {_SUFFIX_DESCRIPTIONS[variant]}"
    return "this field's own model"


def _without_command_clauses(text: str) -> str:
    clauses: list[str] = []
    for clause in _CLAUSE_GAP.split(text):
        if not _MENTIONS_COMMAND.search(clause):
            clauses.append(clause)
        elif clauses:
            clauses[-1] = clauses[-1].rstrip(".,;") + "."
    return " ".join(clauses)
