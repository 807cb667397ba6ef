"""Study B: the other learners, with and without screening."""

from typing import Any

import pandas as pd

from studies.records.model import Records
from studies.training.candidates import error_on, fitted
from studies.training.choice import Outcome
from studies.training.scoring import Scored, scored
from wrf.learners import DESCRIPTIONS, LEARNERS
from wrf.screening import Screened, screen

SCREENED = "_screened"


def fit_learners(train: Records, seed: int) -> dict[str, Any]:
    """Every learner by name, and then every screened one."""
    plain = {name: fitted(make(seed), train) for name, make in LEARNERS.items()}
    # Where screening leaves the inputs as they are, a second fit would only repeat the first.
    changes_inputs = 0 < len(screen(train.X, train.y)) < train.X.shape[1]
    return plain | {
        name + SCREENED: fitted(Screened(learner), train) if changes_inputs else learner
        for name, learner in plain.items()
    }


def learner_errors(train: Records, test: Records, seed: int) -> dict[str, float]:
    return {name: error_on(model, test) for name, model in fit_learners(train, seed).items()}


def score_learners(outcome: Outcome) -> dict[str, Scored]:
    plan, seed = outcome.plan, outcome.plan.options.seed
    cv_errors = pd.DataFrame(
        learner_errors(plan.train.take(fit), plan.train.take(rest), seed)
        for fit, rest in outcome.candidates.search.splits
    )
    models = {}
    for name, model in fit_learners(plan.train, seed).items():
        screened = name.endswith(SCREENED)
        description = DESCRIPTIONS[name.removesuffix(SCREENED)]
        if screened:
            description += " Its inputs are screened."
        errors = cv_errors[name].to_numpy()
        models[name] = scored(plan, description, model, errors, params={"screened": screened})
    return models
