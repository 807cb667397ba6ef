"""The report's verdict on repeated cross-validation."""

from functools import partial

from studies.papers.comparison import Comparison
from studies.papers.repeats import BASELINE, CHOSEN
from studies.report.model_figures import (
    error_label,
)
from studies.report.tables import model_table
from studies.spec.section import Section
from studies.training.choice import Outcome
from wrf.plots import comparisons


def verdict_sentence(found: Comparison, own_model: str | None) -> str:
    """On the model that answers: the field's `own_model` if it has one, or else the chosen one."""
    judged, verdict = own_model or CHOSEN, found.verdicts["verdict"]
    winners = [name for name in verdict.index[verdict == "better"] if name not in (judged, CHOSEN)]
    others = "Among the rest, no winner is detectable."
    if winners:
        others = f"Better than that forest, each judged on its own: {', '.join(winners)}."
    ahead = (found.errors[judged] < found.errors[BASELINE]).sum()
    return (
        f"Over repeated cross-validation, {own_model or 'the chosen model'} had less error than a "
        f"plain forest in {ahead} of {len(found.errors)} folds. Allowing for their overlap, the "
        f"verdict is: {verdict[judged]}. {others}"
    )


def verdict(outcome: Outcome, found: Comparison) -> Section:
    table = found.verdicts.drop(columns="beats_mean")
    table.insert(0, "RMSE", found.errors.mean())
    words = model_table(outcome.plan, table.index).set_index("model")
    return Section(
        "Is any model really better?",
        [
            verdict_sentence(found, outcome.own_model),
            f"The whole procedure, tuning and choice included, was repeated on {len(found.errors)} "
            f"folds of all rows. “{CHOSEN}” is whichever model each repeat chose, and "
            f"“{BASELINE}” is the plain forest. To be called better, a model must also detectably "
            "beat “mean”, which ignores the inputs.",
            "Each 95% interval allows for overlapping folds, but not for the number of models. "
            f"Among so many, one may narrowly pass by luck, so quote “{CHOSEN}”, or a model that "
            "you named beforehand.",
        ],
        {"Differences from the plain forest": table.join(words).reset_index(names="model")},
        {
            "Differences, with intervals": partial(
                comparisons.differences,
                found.verdicts.drop(index=BASELINE),
                error_label(outcome.plan.measured, "Difference in RMSE"),
            )
        },
    )
