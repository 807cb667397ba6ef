import optuna
from optuna.storages import InMemoryStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend

from wrf.internals.of_optuna import (
    OneTrialTPE,
    add_trials,
    every_trial,
    journal_file,
    place_of,
    set_system_attr,
)


def test_a_study_is_known_by_its_place_and_not_its_name():
    storage = InMemoryStorage()
    study = optuna.create_study(storage=storage, study_name="a")
    assert place_of(study) == place_of(optuna.load_study(storage=storage, study_name="a"))
    assert place_of(study) != place_of(optuna.create_study(storage=storage, study_name="b"))
    assert place_of(study) != place_of(optuna.create_study(study_name="a"))


def test_a_sampler_sees_and_marks_every_trial_under_hyperband():
    class Counting(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            counts = [len(every_trial(study)), len(study.trials)]
            set_system_attr(study, trial, "seen", counts)
            return 0.5

    def objective(trial):
        trial.report(1.0, 1)
        trial.should_prune()
        return trial.suggest_float("x", 0, 1)

    pruner = optuna.pruners.HyperbandPruner(1, 27)
    study = optuna.create_study(sampler=Counting(), pruner=pruner, study_name="brackets")
    study.optimize(objective, 12)
    whole, in_bracket = study.trials[-1].system_attrs["seen"]
    assert in_bracket < whole == 12


def test_a_journal_gives_its_file(tmp_path):
    assert journal_file(JournalStorage(JournalFileBackend(str(tmp_path / "a")))) == tmp_path / "a"
    assert journal_file(InMemoryStorage()) is None


def test_trials_added_at_once_are_stored_as_optuna_stores_them(tmp_path):
    def objective(trial):
        trial.set_user_attr("note", {"of": trial.number})
        set_system_attr(trial.study, trial, "history", [1.0, 0.5])
        x = trial.suggest_int("n", 1, 9) * trial.suggest_float("x", 0.1, 1, log=True)
        return [x, float("inf"), float("nan")][trial.number % 3]

    source = optuna.create_study()
    source.optimize(objective, 5)
    ours, theirs = (optuna.create_study(storage=f"sqlite:///{tmp_path}/{n}") for n in "ab")
    for study in (ours, theirs):
        study.enqueue_trial({"n": 2})
    for trials in (source.trials[:2], source.trials[2:]):
        add_trials(ours, trials)
        theirs.add_trials(trials)
    assert len(ours.trials) == 6 and ours.trials == theirs.trials
    assert ours.best_trial == theirs.best_trial


def test_our_tpe_proposes_what_optunas_does():
    def tried_with(sampler_for):
        study = optuna.create_study()
        for number in range(16):
            study.sampler = sampler_for(number)
            study.optimize(lambda t: t.suggest_int("n", 1, 200) * t.suggest_float("x", 1, 9), 1)
        return [trial.params for trial in study.trials]

    spaces = {}
    plain = tried_with(lambda seed: optuna.samplers.TPESampler(seed=seed, constant_liar=False))
    assert tried_with(lambda seed: OneTrialTPE(seed, spaces)) == plain
    assert len(spaces) == 1
