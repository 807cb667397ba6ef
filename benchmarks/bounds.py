"""The model for use: its error, whether its bound holds, and how safe its charges are."""

import numpy as np
import pandas as pd

from benchmarks.known_site import KnownSite, fitted
from benchmarks.protocol import folds, forest, usbm
from benchmarks.real_tables import Table
from studies import Study, backfill, ppv
from studies.records.model import Records
from studies.spec.field import Predictor
from studies.spec.options import Options
from studies.training.candidates import forest_search
from studies.training.choice import work_out
from studies.training.plan import Plan
from wrf.metrics import rmse
from wrf.threads import one_blas_thread
from wrf.tuning.storage import Store

SITES = {
    "200 blasts of 1 reading": KnownSite(200, 1),
    "50 of 4": KnownSite(50, 4),
    "20 of 3": KnownSite(20, 3),
    "20 of 1": KnownSite(20, 1),
    "8 of 25": KnownSite(8, 25),
    "8 of 25, errors mostly the blast's": KnownSite(8, 25, blast_scatter=0.35, own_scatter=0.15),
    "50 of 4, noisier when near": KnownSite(50, 4, nearer_is_noisier=0.35),
    "50 of 4, cube-root scaling": KnownSite(50, 4, charge_exponent=0.5),
}
# Shots as (distance, charge). The limit asked about is each one's true 95% point.
INSIDE = np.array([(130, 60), (300, 40), (300, 120), (650, 80)], dtype=float)
OUTSIDE = np.array([(50, 10), (50, 60), (1600, 100), (1600, 400)], dtype=float)


def default_run(study: Study, table: Table) -> Predictor:
    """The model for use after a run with default options, without its files."""
    rows = np.arange(len(table.y))
    records = Records(table.schema, table.X, table.y, table.groups, rows, rows, table.name)
    plan = Plan(study, Options(), records)
    search = forest_search(plan, plan.train, plan.folds)
    trials = search.run_in_memory(plan.options.trials, plan.options.sampler, plan.options.seed)
    with one_blas_thread():
        return work_out(plan, search, Store(), trials, "", lambda step: None).predictor


def ppv_figures(table: Table) -> dict[str, float]:
    """What `predict` returns on held-out blasts, beside a forest and the textbook USBM law."""
    parts = []
    for train, held, seed in folds(table):
        predictor, X = default_run(ppv.STUDY, train), table.X.iloc[held]
        logs, law = predictor.site.logs, predictor.site.laws.scaled
        textbook = law.line.textbook_upper(logs.shots(X) @ law.terms, np.array([0.95]))
        parts.append(
            predictor.predict(X).assign(
                y=table.y[held],
                forest=forest(train, X, seed),
                usbm=usbm(train, X, seed),
                usbm_upper=np.exp(textbook[:, 0]),
                alone=predictor.predict(X[[logs.distance, logs.charge]])["upper"],
            )
        )
    rows = pd.concat(parts)
    return {
        "RMSE ÷ forest's": rmse(rows.y, rows.prediction) / rmse(rows.y, rows.forest),
        "RMSE ÷ USBM's": rmse(rows.y, rows.prediction) / rmse(rows.y, rows.usbm),
        "covers": (rows.y <= rows.upper).mean(),
        "covers, from D and Q": (rows.y <= rows.alone).mean(),
        "USBM covers": (rows.y <= rows.usbm_upper).mean(),
        "bound ÷ USBM's": rows.upper.mean() / rows.usbm_upper.mean(),
        "outside": rows.outside.mean(),
    }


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


def simulated_figures(site: KnownSite, seeds: range, model: str = "stacked") -> dict[str, float]:
    """Coverage of new readings, and of new blasts that are loaded to the allowed charge."""
    figures = []
    for seed in seeds:
        predictor = fitted(site.records(seed), model, seed)
        new = KnownSite(300, 1).records(10**6 + seed).X
        upper = predictor.predict(new)["upper"].to_numpy()
        held = site.chance_under(upper, *new.to_numpy().T)
        row = {"covers": held.mean(), "covers, near third": held[new["distance"] < 200].mean()}
        X = site.records(seed).X
        distance, charge = X["distance"].min() / 2, X["charge"].max() * 2
        far = predictor.predict(pd.DataFrame({"distance": [distance], "charge": [charge]}))
        ratio = far["prediction"][0] / site.median(distance, charge)
        row["far out, within 25%"] = float(abs(ratio - 1) <= 0.25)
        for name, (distances, charges) in (("inside", INSIDE.T), ("outside", OUTSIDE.T)):
            limits = site.upper(distances, charges)
            allowed = np.array(
                [
                    predictor.max_charges([distance], limit)[0].max_charge
                    for distance, limit in zip(distances, limits, strict=True)
                ]
            )
            row[f"under the limit, {name}"] = np.nanmean(
                site.chance_under(limits, distances, allowed)
            )
            row[f"of the true charge, {name}"] = np.nan_to_num(allowed / charges).mean()
        figures.append(row)
    return pd.DataFrame(figures).mean().to_dict()
