"""Study B: the other learners, with and without screening."""

from collections import defaultdict
from typing import Any

from studies.records.model import Records
from studies.training.candidates import error_on, fitted, untuned_forest
from studies.training.choice import Outcome
from studies.training.scoring import DESCRIPTIONS as OF_A_RUN
from studies.training.scoring import Scored, own_cv_scores, scored
from wrf import learners
from wrf.choices import UNTUNED
from wrf.data.arrays import Floats
from wrf.learners import LEARNERS
from wrf.screening import Screened, screen

SCREENED = "_screened"
DESCRIPTIONS = learners.DESCRIPTIONS | {UNTUNED: OF_A_RUN[UNTUNED]}


def fit_learners(train: Records, seed: int) -> dict[str, Any]:
    """Every learner by name, and then every screened one. A plain run has the untuned forest."""
    unfitted = {name: make(seed) for name, make in LEARNERS.items()}
    plain = {name: fitted(each, train) for name, each in unfitted.items() if name != UNTUNED}
    # Where screening leaves the inputs as they are, a second fit would only repeat the first.
    changes_inputs = 0 < len(screen(train.X, train.y)) < train.X.shape[1]

    def screened(name: str, learner: Any) -> Any:
        if name in plain and not changes_inputs:
            return plain[name]
        return fitted(Screened(learner) if changes_inputs else learner, train)

    unfitted[UNTUNED] = untuned_forest(seed)
    return plain | {name + SCREENED: screened(name, each) for name, each in unfitted.items()}


def learner_errors(train: Records, test: Records, seed: int) -> dict[str, float]:
    return {name: error_on(model, test) for name, model in fit_learners(train, seed).items()}


def score_learners(outcome: Outcome) -> dict[str, Scored]:
    plan, seed = outcome.plan, outcome.plan.options.seed
    in_folds: dict[str, list[Floats]] = defaultdict(list)
    for seen, unseen in outcome.candidates.search.splits:
        for name, model in fit_learners(plan.train.take(seen), seed).items():
            in_folds[name].append(model.predict(plan.train.take(unseen).X))
    models = {}
    for name, model in fit_learners(plan.train, seed).items():
        screened = name.endswith(SCREENED)
        description = DESCRIPTIONS[name.removesuffix(SCREENED)]
        if screened:
            description += " Its inputs are screened."
        errors = outcome.candidates.errors_of(in_folds[name])
        own_cv = own_cv_scores(plan, outcome.candidates, in_folds[name].copy)
        models[name] = scored(
            plan, description, model, errors, params={"screened": screened}, own_cv=own_cv
        )
    return models
