"""Whether the backfill study's lower bound holds on real tables."""

import numpy as np
import pandas as pd

from benchmarks.protocol import folds
from benchmarks.real_tables import Table
from studies import Study, backfill
from studies.records.model import Records
from studies.spec.field import Predictor
from studies.spec.options import Options
from studies.training.candidates import Candidates, Procedure, Training
from studies.training.choice import choose, score_models
from studies.training.plan import Plan
from wrf.processes import SpareCores
from wrf.threads import one_blas_thread
from wrf.tuning.storage import Store


def default_run(study: Study, table: Table) -> Predictor:
    """The model for use after a run with default options, without its files."""
    rows = np.arange(len(table.y))
    records = Records(table.schema, table.X, table.y, table.groups, rows, rows, table.name)
    plan = Plan(study, Options(), records)
    cores, options = SpareCores(), plan.options
    training = Training.start(Procedure.of(plan), plan.train, cores)
    trials = training.search.run_in_memory(options.trials, options.sampler, options.seed)
    with one_blas_thread():
        candidates = Candidates.after_tuning(training, trials)
        models = score_models(plan, candidates, Store(), "", lambda step: None, cores)
        return choose(plan, candidates, trials, models, lambda step: None, cores).predictor


def backfill_figures(table: Table) -> dict[str, float]:
    rows = pd.concat(
        default_run(backfill.STUDY, train).predict(table.X.iloc[held]).assign(y=table.y[held])
        for train, held, _ in folds(table)
    )
    return {
        "covers": (rows.y >= rows.lower).mean(),
        "bound ÷ prediction": rows.lower.mean() / rows.prediction.mean(),
        "outside": rows.outside.mean(),
    }
