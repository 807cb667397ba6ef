from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from optuna.samplers import RandomSampler
from optuna.storages import InMemoryStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GroupKFold, KFold, LeavePGroupsOut, TimeSeriesSplit

from wrf import InputError, SearchSpace, WeightedForestRegressor, tune, weights
from wrf.data.splits import TrainingRows, hold_out, k_folds
from wrf.forest.weighted import GROWERS
from wrf.swarms import Swarm
from wrf.tuning.tune import ForestTuner, grow_fold

X, y = make_friedman1(120, 6, noise=1, random_state=0)
SMALL = SearchSpace(max_trees=20)


def tried(study):
    return [(t.params, t.value, t.state.name, t.user_attrs) for t in study.trials]


@pytest.fixture
def storage(tmp_path):
    return f"sqlite:///{tmp_path}/optuna.db"


@pytest.mark.parametrize(
    ("forest", "depth", "draws"),
    [("published", 1, None), ("published", 3, None), ("published", 3, 500), ("mixed", 1, None)],
)
def test_a_cut_forest_scores_as_one_grown_to_that_size(forest, depth, draws):
    X, y = make_friedman1(3000, 6, noise=1, random_state=0)
    small = WeightedForestRegressor(
        6, depth, gamma=0.05, random_state=5, max_samples=draws, forest=forest
    ).fit(X[:2500], y[:2500])
    expected = np.sqrt(np.mean((small.predict(X[2500:]) - y[2500:]) ** 2))
    seed = np.random.RandomState(5).randint(2**31)
    rows = TrainingRows(X, y, np.arange(3000), np.ones(3000))
    grower = GROWERS[forest](rows.take(np.arange(2500)), seed, draws)
    fold = grow_fold(grower, rows.take(np.arange(2500, 3000)), 10, 9, n_jobs=2)
    found = weights.solve_gram(fold.gram(6, depth), "exact", 0.05)
    assert fold.held_out_rmse(depth, found) == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["tpe", "random", "firefly"])
def test_an_extended_study_equals_an_uninterrupted_one(storage, sampler):
    for total in (12, 25, 25):
        study = tune(X, y, trials=total, storage=storage, space=SMALL, sampler=sampler)
    assert tried(study) == tried(tune(X, y, trials=25, space=SMALL, sampler=sampler))
    assert len({trial.params["gamma"] for trial in study.trials}) == 25


@pytest.mark.filterwarnings("ignore:The study .* keeps its earlier trials")
def test_a_seeded_sampler_of_the_users_does_not_repeat_itself(storage):
    for total in (5, 10):
        sampler = optuna.samplers.RandomSampler(seed=0)
        study = tune(X, y, trials=total, storage=storage, space=SMALL, sampler=sampler)
    assert len({trial.params["gamma"] for trial in study.trials}) == 10


def test_a_trial_left_running_is_finished_on_resume(storage):
    whole = tune(X, y, trials=6, space=SMALL)
    study, left = tune(X, y, trials=3, storage=storage, space=SMALL), whole.trials[3]
    study.enqueue_trial(left.params)
    study.ask(left.distributions)
    assert tried(tune(X, y, trials=6, storage=storage, space=SMALL)) == tried(whole)


@pytest.mark.filterwarnings("ignore:The study .* keeps its earlier trials")
def test_a_quasi_random_sampler_keeps_its_place_in_its_sequence(storage):
    for total in (5, 10):
        sampler = optuna.samplers.QMCSampler(seed=0)
        study = tune(X, y, trials=total, storage=storage, space=SMALL, sampler=sampler)
    whole = tune(X, y, trials=10, space=SMALL, sampler=optuna.samplers.QMCSampler(seed=0))
    assert tried(study) == tried(whole)


@pytest.mark.filterwarnings("ignore:Fixed parameter")
@pytest.mark.parametrize("wanted", [{"n_estimators": 999}, {"max_depth": None}])
def test_an_enqueued_trial_outside_the_ranges_fails_alone(storage, wanted):
    tune(X, y, trials=2, storage=storage, space=SMALL).enqueue_trial(wanted)
    with pytest.warns(UserWarning, match="Trial 2 is marked as failed"):
        tune(X, y, trials=3, storage=storage, space=SMALL)
    study = tune(X, y, trials=4, storage=storage, space=SMALL)
    states = [trial.state.name for trial in study.trials]
    assert states == ["COMPLETE", "COMPLETE", "FAIL", "COMPLETE", "COMPLETE"]


def test_a_study_that_maximises_is_refused(storage):
    theirs = optuna.create_study(storage=storage, study_name="theirs", direction="maximize")
    with pytest.raises(InputError, match="does not minimise"):
        tune(X, y, trials=2, storage=storage, space=SMALL, study_name="theirs")
    assert not theirs.trials and not theirs.user_attrs


def test_workers_on_one_journal_make_the_trials_of_one_worker(tmp_path):
    def work(_):
        journal = JournalStorage(JournalFileBackend(str(tmp_path / "journal")))
        return tune(X, y, trials=20, storage=journal, space=SMALL)

    with ThreadPoolExecutor(3) as pool:
        studies = list(pool.map(work, range(3)))
    assert tried(studies[0]) == tried(tune(X, y, trials=20, space=SMALL))


def test_an_enqueued_trial_is_run(storage):
    wanted = {"n_estimators": 7, "max_depth": 3, "gamma": 0.08}
    tune(X, y, trials=2, storage=storage, space=SMALL).enqueue_trial(wanted)
    study = tune(X, y, trials=4, storage=storage, space=SMALL)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 4
    assert study.trials[2].params == wanted


def test_other_data_gets_its_own_study_or_is_refused(storage):
    first = tune(X, y, trials=2, storage=storage, space=SMALL)
    assert tune(X, y + 1, trials=2, storage=storage, space=SMALL).study_name != first.study_name
    with pytest.raises(InputError, match="differs in: data"):
        tune(X, y + 1, trials=2, storage=storage, space=SMALL, study_name=first.study_name)


def test_a_study_of_a_later_format_is_refused(storage):
    study = tune(X, y, trials=2, storage=storage, space=SMALL)
    study.set_user_attr("wrf.identity", {**study.user_attrs["wrf.identity"], "format": 99})
    with pytest.raises(InputError, match="later wrf-studies"):
        tune(X, y, trials=2, storage=storage, space=SMALL)


class Lottery(ForestTuner):
    """Every setting's true error is 1, and each fold measures it with noise of its own."""

    def __init__(self, errors):
        self.errors = errors

    def fold_errors(self, params):
        per_fold = [params] * 4 if isinstance(params, dict) else params
        return np.array([self.errors[each["number"], fold] for fold, each in enumerate(per_fold)])


def test_picking_settings_on_the_other_folds_removes_the_optimism():
    trials = [SimpleNamespace(params={"number": number}) for number in range(30)]
    searches = [Lottery(each) for each in np.random.default_rng(0).normal(1, 0.1, (200, 30, 4))]
    best = [search.errors.mean(axis=1).min() for search in searches]
    fair = [
        search.fold_errors(search.params_best_on_other_folds(trials)).mean() for search in searches
    ]
    assert np.mean(best) < 0.91
    assert np.mean(fair) == pytest.approx(1, abs=0.015)


def test_each_fold_gets_the_setting_that_is_best_on_the_others():
    search = Lottery(np.array([[0.0, 2, 2, 2], [9, 1, 1, 1], [3, 3, 3, 3]]))
    trials = [SimpleNamespace(params={"number": number}) for number in range(3)]
    assert [each["number"] for each in search.params_best_on_other_folds(trials)] == [1, 0, 0, 0]


def test_splits_keep_groups_whole():
    groups = np.random.default_rng(0).integers(30, size=200)
    folds = k_folds(groups, 4, seed=0)
    for fitted, scored in [hold_out(groups, 0.2, seed=0), *folds]:
        assert not set(groups[fitted]) & set(groups[scored])
        assert len(fitted) + len(scored) == 200
    assert sorted(np.concatenate([scored for _, scored in folds])) == list(range(200))
    assert len(hold_out(groups, 0.2, seed=0)[1]) == pytest.approx(40, abs=6)


def test_numpy_numbers_name_the_same_study():
    space = SearchSpace(np.int64(20), max_gamma=10)
    study = tune(X, y, np.int64(4), np.int64(1), seed=np.int64(0), space=space)
    assert study.study_name == tune(X, y, trials=1, space=SMALL).study_name


@pytest.mark.parametrize(
    "mistake",
    [
        {"seed": None},
        {"seed": -1},
        {"storage": Path("a.db")},
        {"forest": "pine"},
        {"callbacks": print},
    ],
)
def test_a_mistake_is_named(mistake):
    with pytest.raises(InputError, match=next(iter(mistake))):
        tune(X, y, **mistake)


@pytest.mark.parametrize(
    "setting", [{"max_trees": 0}, {"max_depth": 41}, {"trees": 501}, {"depth": 2.5}, {"gamma": -1}]
)
def test_an_impossible_setting_is_refused_with_its_value(setting):
    with pytest.raises(InputError, match=f"not {next(iter(setting.values()))}"):
        SearchSpace(**setting)


def test_a_grid_ends_the_study_when_it_runs_out(storage):
    grid = optuna.samplers.GridSampler({"n_estimators": [2, 3], "max_depth": [2], "gamma": [0.1]})
    study = tune(X, y, trials=9, storage=storage, space=SMALL, sampler=grid)
    assert sorted(trial.params["n_estimators"] for trial in study.trials) == [2, 3]
    assert study.sampler is grid


GROUPS = np.arange(len(y)) // 6


@pytest.mark.parametrize("splitter", [GroupKFold(3), LeavePGroupsOut(19), TimeSeriesSplit(2)])
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_makes_the_folds(splitter):
    splits = list(splitter.split(X, y, GROUPS))
    search = ForestTuner(X, y, GROUPS, folds=splitter, space=SearchSpace(3))
    assert all(
        np.array_equal(ours[1], theirs[1])
        for ours, theirs in zip(search.splits, splits, strict=True)
    )
    by_splitter, by_list = (
        tune(X, y, f, 2, GROUPS, space=SearchSpace(3)) for f in (splitter, splits)
    )
    assert by_splitter.best_value == search.fold_errors(by_splitter.best_params).mean()
    assert (by_list.study_name, tried(by_list)) == (by_splitter.study_name, tried(by_splitter))
    assert tune(X, y, splits[:1], 1, GROUPS, space=SearchSpace(3)).study_name != by_list.study_name


@pytest.mark.parametrize("folds", ["five", 2.5, GroupKFold(3), [], [([0], [])], [([0], [999])]])
def test_folds_that_cannot_be_made_are_named(folds):
    with pytest.raises(InputError, match="folds"):
        tune(X, y, folds)


@pytest.mark.parametrize("sampler", ["tpe", "woa"])
def test_a_fixed_setting_stays_and_the_rest_are_tuned(sampler):
    study = tune(X, y, trials=14, space=SearchSpace(5, trees=9, gamma=0), sampler=sampler)
    assert {(t.params["n_estimators"], t.params["gamma"]) for t in study.trials} == {(9, 0)}
    assert len({trial.params["max_depth"] for trial in study.trials}) > 5


def test_with_every_setting_fixed_there_is_one_trial_and_a_study_of_its_own(storage):
    study = tune(X, y, storage=storage, space=SearchSpace(trees=9, depth=3, gamma=0.08))
    assert [t.params for t in study.trials] == [{"n_estimators": 9, "max_depth": 3, "gamma": 0.08}]
    with pytest.raises(InputError, match="differs in: trees, depth, gamma"):
        tune(X, y, storage=storage, study_name=study.study_name)


def test_a_study_of_the_first_release_keeps_its_name_its_rules_and_its_trials(storage):
    asked = {"folds": 2, "space": SMALL, "weighting": "woa", "sampler": "gwo"}
    new = tune(X, y, trials=1, **asked)
    identity = {k: v for k, v in new.user_attrs["wrf.identity"].items() if k != "weight_rules"}
    old = optuna.create_study(storage=storage, study_name="wrf-4472b05d6f")
    old.set_user_attr("wrf.identity", identity | {"format": 1})
    tune(X, y, trials=1, storage=storage, **asked)
    assert old.best_value == pytest.approx(2.93725, rel=1e-4)
    assert old.best_value == tune(X, y, trials=1, rules="improved", **asked).best_value
    assert new.best_value == tune(X, y, trials=1, rules="published", **asked).best_value
    assert new.best_value != old.best_value


@pytest.mark.parametrize("forest", ["published", "mixed"])
def test_a_folds_predictions_are_those_behind_its_error(forest):
    search = ForestTuner(X, y, space=SMALL, forest=forest)
    settings = [{"n_estimators": 9, "max_depth": depth, "gamma": 0.1} for depth in (1, 3, 7, 10)]
    pairs = zip(search.splits, search.fold_predictions(settings, "r2"), strict=True)
    errors = [np.sqrt(np.mean((y[scored] - found) ** 2)) for (_, scored), found in pairs]
    assert errors == pytest.approx(search.fold_errors(settings, "r2"))


def test_a_trial_has_each_folds_error(storage):
    study = tune(X, y, 3, 2, storage=storage, space=SMALL)
    study.enqueue_trial({"n_estimators": 7, "max_depth": 3, "gamma": 0.08})
    search = ForestTuner(X, y, folds=3, space=SMALL)
    for trial in tune(X, y, 3, 4, storage=storage, space=SMALL).trials:
        assert trial.user_attrs["fold_rmse"] == search.fold_errors(trial.params).tolist()
        assert trial.value == pytest.approx(np.mean(trial.user_attrs["fold_rmse"]))


def test_the_mixed_forest_has_a_study_of_its_own_which_resumes(storage):
    published = tune(X, y, trials=3, storage=storage, space=SMALL)
    for total in (2, 3):
        mixed = tune(X, y, trials=total, storage=storage, space=SMALL, forest="mixed")
    assert mixed.study_name != published.study_name
    assert tried(mixed) == tried(tune(X, y, trials=3, space=SMALL, forest="mixed"))
    assert mixed.best_value < 0.8 * published.best_value


def test_a_callback_sees_each_new_trial_once_it_is_stored(storage):
    seen = []

    def watch(study, trial):
        stored = optuna.load_study(study_name=study.study_name, storage=storage)
        assert stored.trials[-1].user_attrs == trial.user_attrs
        assert study.best_value == stored.best_value
        seen.append(trial.number)

    tune(X, y, trials=2, storage=storage, space=SMALL).enqueue_trial({"max_depth": 2})
    tune(X, y, trials=5, storage=storage, space=SMALL, callbacks=[watch])
    assert seen == [2, 3, 4]


def test_what_a_callback_does_to_the_study_lasts(storage):
    def stop(study, trial):
        if trial.number == 2:
            study.set_user_attr("why", "enough")
            study.enqueue_trial({"max_depth": 2})
            study.stop()

    study = tune(X, y, trials=9, storage=storage, space=SMALL, callbacks=[stop])
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 3 + ["WAITING"]
    assert study.user_attrs["why"] == "enough"
    assert tune(X, y, trials=5, storage=storage, space=SMALL).trials[3].params["max_depth"] == 2


def test_our_tpe_proposes_what_optunas_does():
    ours, theirs = tune(X, y, trials=14, space=SMALL), optuna.create_study()
    for trial in ours.trials:
        seed = int(np.random.SeedSequence([0, trial.number]).generate_state(1)[0])
        theirs.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=False)
        asked = theirs.ask(trial.distributions)
        assert asked.params == trial.params
        theirs.tell(asked, trial.value)


@pytest.mark.parametrize(
    ("forest", "asked", "lowest"),
    [("published", None, (1, 0.001)), ("mixed", None, (2, 0.08)), ("mixed", 0.001, (2, 0.001))],
)
def test_each_forest_has_its_own_lower_ends_unless_told(forest, asked, lowest):
    study = tune(X, y, 2, 1, space=SearchSpace(8, min_gamma=asked), forest=forest)
    ranges = study.trials[0].distributions
    assert (ranges["n_estimators"].low, ranges["gamma"].low) == lowest


@pytest.fixture
def tuned():
    X, y = make_friedman1(30, random_state=0)
    return partial(tune, X, y, 2, 1, storage=InMemoryStorage(), space=SearchSpace(trees=3))


def test_an_edited_swarm_gets_a_study_of_its_own(tuned):
    def name_with(spread):
        class Jitter(Swarm):
            def move(self):
                return self.best + self.rng.normal(0, spread, self.positions.shape)

        return tuned(weighting=Jitter).study_name

    assert name_with(0.1) == name_with(0.1) != name_with(0.2)


@pytest.mark.filterwarnings("error")
def test_the_trials_of_an_earlier_sampler_are_not_returned_in_silence(tuned):
    first = tuned(sampler=RandomSampler(1))
    with pytest.warns(UserWarning, match="earlier trials .* RandomSampler"):
        tuned(sampler=RandomSampler(2))
    assert tuned(sampler=RandomSampler(2), study_name="second").best_params != first.best_params


@pytest.mark.filterwarnings("error")
def test_folds_that_would_flatter_the_forest_are_named():
    X, y = (np.repeat(each, 2, axis=0) for each in make_friedman1(15, random_state=0))
    pairs, rows = np.arange(30) // 2, np.arange(30)
    twice = partial(tune, X, y, trials=1, space=SearchSpace(trees=3))
    twice(groups=pairs)
    with pytest.warns(UserWarning, match="Identical rows"):
        twice()
    with pytest.warns(UserWarning, match="Rows of one group"):
        twice(list(KFold(2).split(X)), groups=pairs)
    with pytest.raises(InputError, match="Number 2 of the folds"):
        twice([(rows[:20], rows[20:]), (rows, rows[:10])])


def test_a_missing_target_is_named():
    with pytest.raises(InputError, match="position 2"):
        tune([[1], [2], [3], [4]], [1, 2, np.nan, 4])
