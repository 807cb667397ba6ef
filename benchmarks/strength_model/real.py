"""The bound, and the worth of a 7-day result, on real tables. Mixes are held out whole."""

import numpy as np
import pandas as pd

from benchmarks.protocol import folds
from benchmarks.real_tables import Table, general_tables
from studies.backfill import STUDY
from studies.records.records import Records
from studies.runs.candidates import Procedure, Training
from studies.runs.plan import Plan
from studies.runs.scoring import Outcome, choose_and_refit, score_models
from studies.spec.options import Options
from wrf.parallel import SpareCores, one_blas_thread


def default_run(table: Table) -> Outcome:
    """A run with default options, without its files."""
    rows = np.arange(len(table.y))
    records = Records(table.schema, table.X, table.y, table.groups, rows, rows, table.name)
    plan = Plan(STUDY, Options(), records)
    cores = SpareCores()
    tuned = Training(Procedure.of(plan), plan.train, cores).tune_in_memory(plan.options.trials)
    with one_blas_thread():
        return choose_and_refit(plan, tuned.trials, score_models(plan, tuned, cores), cores)


def answers(model, held: Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every row from its recipe; and the 28-day rows that can also be given a 7-day result."""
    alone, ages = model.predict(held.X).assign(y=held.y), held.X[held.roles["age"]]
    planned = held.X.assign(**{held.target: np.where(ages == 7, held.y, np.nan)})
    informed = model.predict(planned[ages.isin([7, 28])])
    informed = informed[informed["early_results"] > 0].add_suffix(", informed")
    return alone, informed.join(alone)


def figures(table: Table, run=lambda train: default_run(train).predictor) -> dict[str, float]:
    found = [answers(run(train), table.take(held)) for train, held, _ in folds(table)]
    rows, late = (pd.concat(each) for each in zip(*found, strict=True))

    def rmse(part, column):
        return np.sqrt(np.mean((part[column] - part["y"]) ** 2))

    return {
        "RMSE (MPa)": rmse(rows, "prediction"),
        "covers": (rows["y"] >= rows["lower"]).mean(),
        "28-day rows with a 7-day result": len(late),
        "their RMSE ÷ the recipe's alone": rmse(late, "prediction, informed")
        / rmse(late, "prediction"),
        "their bound covers": (late["y"] >= late["lower, informed"]).mean(),
    }


def tables(folder) -> pd.DataFrame:
    return pd.DataFrame(
        {each.name: figures(each) for each in general_tables(folder) if each.roles}
    ).T
