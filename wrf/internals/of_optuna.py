"""What we need of Optuna and cannot reach by a public name."""

import json
from pathlib import Path

import numpy as np
import sqlalchemy as sql
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, distribution_to_json
from optuna.samplers import TPESampler
from optuna.search_space import IntersectionSearchSpace
from optuna.storages import BaseStorage, JournalStorage, RDBStorage, _CachedStorage
from optuna.storages._rdb import models
from optuna.storages._rdb.storage import _create_scoped_session
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial


def place_of(study: Study) -> tuple[BaseStorage, int]:
    """The study's storage and its id there, which together tell one study from another."""
    return study._storage, study._study_id


def every_trial(study: Study) -> list[FrozenTrial]:
    """All trials, although a Hyperband pruner shows a sampler only one bracket of the study."""
    storage, study_id = place_of(study)
    return storage.get_all_trials(study_id, deepcopy=False)


def set_system_attr(study: Study, trial: FrozenTrial, key: str, value: list[float]) -> None:
    """Record something on a running trial, as Optuna's own samplers do."""
    study._storage.set_trial_system_attr(trial._trial_id, key, value)


def journal_file(storage: object) -> Path | None:
    """The file of a journal storage, or None for any other storage."""
    if isinstance(storage, JournalStorage) and isinstance(storage._backend, JournalFileBackend):
        return Path(storage._backend._file_path)
    return None


class OneTrialTPE(TPESampler):
    """Proposes what a new `TPESampler` would, in less time where there are many trials.

    A new one works out the space from every trial again. These pass it on in `spaces`.
    """

    def __init__(self, seed: int, spaces: dict[object, IntersectionSearchSpace]) -> None:
        super().__init__(seed=seed, constant_liar=False)
        self._spaces = spaces

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        self._search_space = self._spaces.setdefault(place_of(study), self._search_space)
        return super().infer_relative_search_space(study, trial)

    def _get_internal_repr(
        self, trials: list[FrozenTrial], search_space: dict[str, BaseDistribution], study: Study
    ) -> dict[str, np.ndarray]:
        if any(isinstance(each, CategoricalDistribution) for each in search_space.values()):
            return super()._get_internal_repr(trials, search_space, study)
        names = search_space.keys()
        tried = [params for trial in trials if names <= (params := trial.params).keys()]
        return {name: np.array([params[name] for params in tried], dtype=float) for name in names}


def add_trials(study: Study, trials: list[FrozenTrial]) -> None:
    """`study.add_trials`, for finished trials of one objective with no intermediate values.

    In a database they take one transaction. Optuna takes one for each trial, with three
    statements for each parameter.
    """
    storage, study_id = place_of(study)
    database = storage._backend if isinstance(storage, _CachedStorage) else None
    if type(database) is not RDBStorage:
        study.add_trials(trials)
        return
    with _create_scoped_session(database.scoped_session) as session:
        models.StudyModel.find_or_raise_by_id(study_id, session, for_update=True)
        rows = [_trial_row(study_id, trial) for trial in trials]
        session.add_all(rows)
        session.flush()
        first = rows[0].count_past_trials(session)
        for number, row in enumerate(rows, first):
            row.number = number
        for table, parts_of in _PARTS_OF_A_TRIAL.items():
            parts = [
                {"trial_id": row.trial_id, **part}
                for row, trial in zip(rows, trials, strict=True)
                for part in parts_of(trial)
            ]
            if parts:
                session.execute(sql.insert(table), parts)


def _trial_row(study_id: int, trial: FrozenTrial) -> models.TrialModel:
    times = {"datetime_start": trial.datetime_start, "datetime_complete": trial.datetime_complete}
    return models.TrialModel(study_id=study_id, state=trial.state, **times)


def _values(trial: FrozenTrial) -> list[dict[str, object]]:
    if trial.value is None:
        return []
    value, kind = models.TrialValueModel.value_to_stored_repr(trial.value)
    return [{"objective": 0, "value": value, "value_type": kind}]


def _parameters(trial: FrozenTrial) -> list[dict[str, object]]:
    return [
        {
            "param_name": name,
            "param_value": distribution.to_internal_repr(trial.params[name]),
            "distribution_json": distribution_to_json(distribution),
        }
        for name, distribution in trial.distributions.items()
    ]


def _attributes(attributes: dict[str, object]) -> list[dict[str, object]]:
    return [{"key": key, "value_json": json.dumps(value)} for key, value in attributes.items()]


_PARTS_OF_A_TRIAL = {
    models.TrialValueModel: _values,
    models.TrialParamModel: _parameters,
    models.TrialUserAttributeModel: lambda trial: _attributes(trial.user_attrs),
    models.TrialSystemAttributeModel: lambda trial: _attributes(trial.system_attrs),
}
