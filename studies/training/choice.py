"""From a tuned study to the chosen model and its bound."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import pandas as pd
from optuna.trial import FrozenTrial

from studies.spec.field import Predictor
from studies.training.candidates import Candidates, fitted
from studies.training.plan import Plan
from studies.training.scoring import Scored, score_rival, score_weighting
from wrf.choices import WEIGHTINGS
from wrf.explain import partial_dependence, permutation_importance
from wrf.tuning.search import ForestSearch
from wrf.tuning.storage import Store


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    trials: list[FrozenTrial]
    candidates: Candidates
    models: dict[str, Scored]
    chosen: str
    predictor: Predictor
    """The chosen model, refitted on all rows."""
    coverage: pd.DataFrame
    importance: pd.Series
    dependence: dict[Hashable, pd.Series]

    @property
    def optimum(self) -> float:
        """The least fitness that any weights can have."""
        convergence = self.models["exact"].convergence
        assert convergence is not None
        return float(convergence[-1])


def work_out(
    plan: Plan,
    search: ForestSearch,
    store: Store,
    trials: list[FrozenTrial],
    revision: str,
    step: Callable[[str], None],
) -> Outcome:
    step("Weighting the trees")
    candidates = Candidates.after_tuning(plan, plan.train, search, trials)
    models = {name: score_weighting(plan, candidates, name, store, revision) for name in WEIGHTINGS}
    for name in candidates.rivals:
        step(f"Fitting {name}")
        models[name] = score_rival(plan, candidates, name)
    chosen = min(models, key=lambda name: models[name].cv_rmse)

    step(f"Refitting {chosen} on all rows, and checking its bound")
    field, model, test = plan.study.field(), models[chosen].model, plan.test
    seed, jobs = plan.options.seed, plan.options.jobs
    return Outcome(
        plan,
        trials,
        candidates,
        models,
        chosen,
        field.fit(plan.measured, fitted(model, plan.measured), seed=seed, n_jobs=jobs),
        field.assess(plan.train, test, model, seed=seed, n_jobs=jobs),
        permutation_importance(model, test.X, test.y, seed),
        partial_dependence(model, plan.train.X),
    )
