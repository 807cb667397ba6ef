"""Where a study's runs go."""

from dataclasses import dataclass
from typing import Self

from studies.training.plan import Plan
from wrf.identity import fingerprint
from wrf.tracking.runs import Place, StudyRuns


@dataclass(frozen=True)
class Experiments:
    """Trials have an experiment of their own: a page holds 100 runs, and they would fill it."""

    main: StudyRuns
    trials: StudyRuns

    @classmethod
    def open(cls, plan: Plan, uri: str) -> Self:
        tags = {"study": plan.name, "simulated": str(plan.records.simulated).lower()}
        study_id = fingerprint(plan.name, plan.identity)[:16]
        name = f"wrf-{plan.study.name}"
        places = (Place(uri, each, study_id, tags) for each in (name, f"{name}-trials"))
        return cls(*map(StudyRuns, places))

    def run_ids(self) -> set[str]:
        return self.main.run_ids() | self.trials.run_ids()
