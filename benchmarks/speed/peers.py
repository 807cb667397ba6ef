"""Side by side with what people use today. Each function yields the rows of one table."""

from functools import partial

import numpy as np
import optuna
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import wrf
from benchmarks.speed.measuring import (
    HERE,
    arrays,
    blast_site,
    mealpy_command,
    python,
    seconds,
    without_blasts,
)
from benchmarks.speed.usual import mealpy_search
from studies.runs.candidates import MAX_BOOTSTRAP_ROWS
from wrf.choices import SWARM_RULES
from wrf.samplers import SAMPLERS


def swarms(bench):
    """Against mealpy: 51 trees, 100 agents, 1,000 iterations, no early stop; medians over seeds."""
    for rows in (81, 1000):
        X, y = arrays(rows)
        each = wrf.WeightedForestRegressor(51, 7, random_state=0).fit(X, y).trees_.predict_each(X)
        gram = wrf.weights.residual_gram(each, y, y.std())
        least = wrf.weights.fitness(gram, wrf.weights.solve(each, y), 0.08)
        for method in wrf.weights.SWARMS:
            runs = {rules: [] for rules in SWARM_RULES}
            for seed in range(bench.repeats):
                peer = mealpy_search(mealpy_command(), bench.folder, each, y, method, seed)
                for rules, results in runs.items():
                    options = {"patience": None, "seed": seed, "rules": rules}
                    search = partial(wrf.weights.solve, each, y, method, **options)
                    found = (search(), np.array(peer["weights"]))
                    gaps = [100 * (wrf.weights.fitness(gram, w, 0.08) / least - 1) for w in found]
                    results.append([seconds(search), peer["seconds"], *gaps])
            for rules, results in runs.items():
                ours, theirs, our_gap, their_gap = np.median(results, axis=0)
                yield {
                    "rows": rows,
                    "swarm": method,
                    "rules": rules,
                    "ours (ms)": 1000 * ours,
                    "mealpy (ms)": 1000 * theirs,
                    "times faster": theirs / ours,
                    "our gap to exact (%)": our_gap,
                    "mealpy's gap (%)": their_gap,
                }


def whole(bench):
    """A default run against a plain script: tuning, three mealpy searches, six MLflow runs."""
    for rows in (size for size in bench.sizes if size <= 1000):
        place = bench.folder / f"whole{rows}"
        place.mkdir()
        blast_site(rows).to_csv(place / "site.csv", index=False)
        run = ("-m", "studies.ppv", "--data", "site.csv", "--home", "ours")
        ours = python(*run, cwd=place, code=bench.ours).seconds
        usual = python(HERE / "usual.py", "site.csv", *mealpy_command(), cwd=place).seconds
        yield {"rows": rows, "ours (s)": ours, "script (s)": usual, "ours ÷ script": ours / usual}


def forests(bench):
    """Against scikit-learn's forest. Predictions: 100 equal trees of depth 10, on one core."""
    X, y = arrays(1000)
    ours = wrf.WeightedForestRegressor(100, 10, "uniform", n_jobs=1).fit(X, y)
    peer = RandomForestRegressor(100, max_depth=10).fit(X, y)
    cases = {}
    for rows in (1, 100_000):
        asked = arrays(100_000)[0][:rows]
        cases[f"predict {rows:,} rows"] = [partial(m.predict, asked) for m in (ours, peer)]
    for rows in (1000, 10_000):
        fresh = (wrf.StackedForestRegressor(0), RandomForestRegressor(random_state=0))
        cases[f"fit the stack to {rows:,} rows"] = [partial(m.fit, *arrays(rows)) for m in fresh]
    for case, calls in cases.items():
        times = [1000 * seconds(call, 5) for call in calls]
        yield {"case": case, "ours (ms)": times[0], "peer (ms)": times[1], "÷": np.divide(*times)}


def draws(bench):
    """What a study's limit on a tree's draws costs: 50 equal trees of depth 20, on 80,000 rows."""
    site = without_blasts(100_000).to_numpy()
    tables = {
        "the blast site": (site[:, :-1], site[:, -1]),
        "Friedman's first problem": make_friedman1(100_000, 6, noise=1, random_state=0),
    }
    for name, (X, y) in tables.items():
        errors = []
        for most in (MAX_BOOTSTRAP_ROWS, None):
            forest = wrf.WeightedForestRegressor(
                50, 20, "uniform", random_state=0, max_samples=most
            )
            predicted = forest.fit(X[:80_000], y[:80_000]).predict(X[80_000:])
            errors.append(wrf.metrics.rmse(y[80_000:], predicted))
        yield {"table": name, "RMSE ÷ that without the limit": errors[0] / errors[1]}


def samplers(bench):
    """Milliseconds a trial, in memory, with five parameters: means of 100 trials."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def objective(trial):
        return sum((trial.suggest_float(name, -5, 5) - 2) ** 2 for name in "abcde")

    for name, kind in {"tpe": optuna.samplers.TPESampler, **SAMPLERS}.items():
        study = optuna.create_study(sampler=kind(seed=0))
        costs = [10 * seconds(partial(study.optimize, objective, 100)) for _ in range(10)]
        yield {"sampler": name, "at trial 200": costs[1], "at trial 1,000": costs[9]}
