from pathlib import Path

import numpy as np
import optuna
import pytest
from sklearn.datasets import make_friedman1

from wrf import InputError, SearchSpace, tune, weights
from wrf.data.splits import hold_out, k_folds
from wrf.forest.trees import Trees, as_tree_input
from wrf.forest.weighted import grow_member
from wrf.tuning.fold_forests import grow_fold
from wrf.tuning.search import ForestSearch

X, y = make_friedman1(120, 6, noise=1, random_state=0)
SMALL = SearchSpace(max_trees=20)


def tried(study):
    return [(trial.params, trial.value, trial.state.name) for trial in study.trials]


@pytest.fixture
def storage(tmp_path):
    return f"sqlite:///{tmp_path}/optuna.db"


@pytest.mark.parametrize("depth", [1, 3])
def test_a_cut_forest_scores_as_one_grown_to_that_size(depth):
    X, y = make_friedman1(3000, 6, noise=1, random_state=0)
    fitted, scored = np.arange(2500), np.arange(2500, 3000)
    rows = as_tree_input(X)[fitted]
    small = Trees([grow_member(rows, y[fitted], 5, index, depth) for index in range(6)])
    w = weights.solve(small.predict_each(rows), y[fitted], "exact", 0.05)
    expected = np.sqrt(np.mean((small.predict(X[scored], w) - y[scored]) ** 2))
    fold = grow_fold(X, y, (fitted, scored), 10, 9, 5, n_jobs=2)
    assert fold.error(6, depth, 0.05, "exact", 100, 0) == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["tpe", "random", "firefly"])
def test_an_extended_study_equals_an_uninterrupted_one(storage, sampler):
    for total in (12, 25, 25):
        study = tune(X, y, trials=total, storage=storage, space=SMALL, sampler=sampler)
    assert tried(study) == tried(tune(X, y, trials=25, space=SMALL, sampler=sampler))
    assert len({trial.params["gamma"] for trial in study.trials}) == 25


def test_a_seeded_sampler_of_the_users_does_not_repeat_itself(storage):
    for total in (5, 10):
        sampler = optuna.samplers.RandomSampler(seed=0)
        study = tune(X, y, trials=total, storage=storage, space=SMALL, sampler=sampler)
    assert len({trial.params["gamma"] for trial in study.trials}) == 10


def test_an_interrupted_trial_is_finished_on_resume(storage, monkeypatch):
    tune(X, y, trials=3, storage=storage, space=SMALL)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(ForestSearch, "fold_errors", None)
        tune(X, y, trials=6, storage=storage, space=SMALL)
    resumed = tune(X, y, trials=6, storage=storage, space=SMALL)
    assert tried(resumed) == tried(tune(X, y, trials=6, space=SMALL))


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


def test_picking_settings_on_the_other_folds_removes_the_optimism():
    noise = np.random.default_rng(0).normal(size=len(y))
    study = tune(X, noise, trials=60, space=SMALL, sampler="random")
    search = ForestSearch(X, noise, space=SMALL)
    assert search.fold_errors(study.best_params).mean() == study.best_value
    assert search.fold_errors(search.unbiased_params(study.trials)).mean() > study.best_value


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


@pytest.mark.parametrize("mistake", [{"seed": None}, {"seed": -1}, {"storage": Path("a.db")}])
def test_a_mistake_is_named(mistake):
    with pytest.raises(InputError, match=next(iter(mistake))):
        tune(X, y, **mistake)


def test_a_grid_ends_the_study_when_it_runs_out(storage):
    grid = optuna.samplers.GridSampler({"n_estimators": [2, 3], "max_depth": [2], "gamma": [0.1]})
    study = tune(X, y, trials=9, storage=storage, space=SMALL, sampler=grid)
    assert sorted(trial.params["n_estimators"] for trial in study.trials) == [2, 3]
    assert study.sampler is grid
