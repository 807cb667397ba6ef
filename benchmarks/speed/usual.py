"""What people write today: Optuna over scikit-learn, mealpy for the weights, MLflow by hand."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_score, train_test_split


def usual_tuning(X, y, storage, folds):
    def objective(trial):
        trees = trial.suggest_int("n_estimators", 1, 200)
        depth = trial.suggest_int("max_depth", 1, 10)
        forest = RandomForestRegressor(trees, max_depth=depth, random_state=0)
        scoring = "neg_root_mean_squared_error"
        return -cross_val_score(forest, X, y, cv=folds, scoring=scoring, n_jobs=-1).mean()

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=100)
    return study


def mealpy_search(command, folder, predictions, y, method, seed):
    np.savez(Path(folder, "trees.npz"), predictions=predictions, y=y)
    words = [Path(folder, "trees.npz"), method, "0.08", str(seed)]
    return json.loads(subprocess.check_output([*command, *words]))


def usual_script(path, mealpy):
    import matplotlib.pyplot as plt
    import mlflow

    table = pd.read_csv(path).to_numpy()
    X, X_test, y, y_test = train_test_split(table[:, 1:-1], table[:, -1], test_size=0.2)
    best = usual_tuning(X, y, "sqlite:///optuna.db", KFold(4, shuffle=True)).best_params
    forest = RandomForestRegressor(**best, random_state=0).fit(X, y)
    each, each_test = (np.array([t.predict(x) for t in forest.estimators_]).T for x in (X, X_test))
    errors = ((each - y[:, None]) ** 2).mean(axis=0)
    weights = {"uniform": errors**0, "r2": (1 - errors / y.var()).clip(0), "rmse": errors**-0.5}
    for method in ("gwo", "woa", "tsa"):
        weights[method] = np.array(mealpy_search(mealpy, ".", each, y, method, 0)["weights"])
    for method, w in weights.items():
        with mlflow.start_run(run_name=method):
            predicted = each_test @ (w / w.sum())
            mlflow.log_params(best)
            mlflow.log_metric("rmse", np.sqrt(np.mean((predicted - y_test) ** 2)))
            figure, axes = plt.subplots()
            axes.scatter(y_test, predicted)
            mlflow.log_figure(figure, "fit.png")
            mlflow.sklearn.log_model(forest, name="model", serialization_format="cloudpickle")


if __name__ == "__main__":
    usual_script(sys.argv[1], sys.argv[2:])
