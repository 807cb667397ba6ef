"""Study B: the other learners, with and without screening."""

from typing import Any

from studies.training.candidates import fitted, fold_errors
from studies.training.choice import Outcome
from studies.training.scoring import Scored, scored
from wrf.learners import DESCRIPTIONS, LEARNERS
from wrf.screening import Screened

SCREENED = "_screened"


def learners(seed: int) -> dict[str, Any]:
    """Unfitted, by name."""
    plain = {name: make(seed) for name, make in LEARNERS.items()}
    return plain | {name + SCREENED: Screened(learner) for name, learner in plain.items()}


def score_learner(outcome: Outcome, name: str, learner: Any) -> Scored:
    plan, screened = outcome.plan, name.endswith(SCREENED)
    description = DESCRIPTIONS[name.removesuffix(SCREENED)]
    return scored(
        plan,
        f"{description} Its inputs are screened." if screened else description,
        fitted(learner, plan.train),
        fold_errors(learner, plan.train, outcome.candidates.search.splits),
        params={"screened": screened},
    )
