import numpy as np
from sklearn.tree import DecisionTreeRegressor

from wrf import StackedForestRegressor, WeightedForestRegressor
from wrf.learners import LEARNERS


def test_the_parts_of_our_estimators_are_not_autologged_and_the_users_fits_are(autologged):
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    y = X.sum(axis=1)
    ours = [WeightedForestRegressor(n_estimators=4, n_jobs=2), StackedForestRegressor()]
    for estimator in [*ours, *(make(0) for make in LEARNERS.values())]:
        estimator.fit(X, y).predict(X)
    assert autologged() == []
    DecisionTreeRegressor().fit(X, y)
    assert autologged() == ["DecisionTreeRegressor"]
