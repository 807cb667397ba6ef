"""Held-out error on real tables, as a ratio to a default random forest's."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupKFold

from benchmarks.real_tables import Table
from wrf import StackedForestRegressor
from wrf.data.encoder import Encoder
from wrf.typing import Floats, Ints

Model = Callable[[Table, pd.DataFrame, int], Floats]
"""Given training rows, the inputs of held-out rows and a seed: the predictions."""

_ROWS_FOR_ONE_SEED = 2000


def forest(train: Table, X: pd.DataFrame, seed: int) -> Floats:
    encode = Encoder.fit(train.X).encode
    return RandomForestRegressor(random_state=seed).fit(encode(train.X), train.y).predict(encode(X))


def catboost(train: Table, X: pd.DataFrame, seed: int) -> Floats:
    from catboost import CatBoostRegressor

    encode = Encoder.fit(train.X).encode
    model = CatBoostRegressor(
        random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
    )
    return model.fit(encode(train.X), train.y).predict(encode(X))


def general_stack(train: Table, X: pd.DataFrame, seed: int) -> Floats:
    return StackedForestRegressor(seed).fit(train.X, train.y, groups=train.groups).predict(X)


def usbm(train: Table, X: pd.DataFrame, seed: int) -> Floats:
    def log_scaled_distance(rows: pd.DataFrame) -> Floats:
        return np.log(rows[train.roles["distance"]] / np.sqrt(rows[train.roles["charge"]]))

    line = np.polyfit(log_scaled_distance(train.X), np.log(train.y), 1)
    return np.exp(np.polyval(line, log_scaled_distance(X)))


def folds(table: Table) -> Iterator[tuple[Table, Ints, int]]:
    """Training rows, the positions held out, and the seed. Small PPV tables pool three seeds."""
    repeated = "distance" in table.roles and len(table.y) < _ROWS_FOR_ONE_SEED
    for seed in range(3 if repeated else 1):
        splitter = GroupKFold(5, shuffle=True, random_state=seed)
        for kept, held in splitter.split(table.X, groups=table.groups):
            yield table.take(kept), held, seed


def held_out_rmse(table: Table, model: Model) -> float:
    errors = [
        model(train, table.X.iloc[held], seed) - table.y[held] for train, held, seed in folds(table)
    ]
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def compare(tables: list[Table], peers: dict[str, Model], ours: Model) -> pd.DataFrame:
    """Each table's errors over the forest's, ours over each peer's, and geometric means."""
    models = {"forest": forest, **peers, "ours": ours}
    rmse = pd.DataFrame(
        {name: {table.name: held_out_rmse(table, model) for table in tables}
         for name, model in models.items()}
    )  # fmt: skip
    ratios = rmse.drop(columns="forest").div(rmse["forest"], axis=0)
    for peer in peers:
        ratios[f"ours ÷ {peer}"] = rmse["ours"] / rmse[peer]
    logs, best = np.log(ratios), ratios["ours"].idxmin()
    ratios.loc["geometric mean"] = np.exp(logs.mean())
    ratios.loc[f"the same, without {best}"] = np.exp(logs.drop(best).mean())
    ratios.insert(0, "forest's RMSE", rmse["forest"])
    return ratios
