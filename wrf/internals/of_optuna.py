"""What we need of Optuna and cannot reach by a public name."""

from pathlib import Path

from optuna import Study
from optuna.storages import BaseStorage, JournalStorage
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
