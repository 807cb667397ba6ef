"""Do the 95% bounds hold, how tight are they, and are the allowed charges safe?

    python -m benchmarks.bounds FOLDER [ppv] [backfill] [simulated] [--sites N]

FOLDER holds the public tables that `real_tables.py` names.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.accuracy import folds
from benchmarks.known_site import KnownSite, fitted
from benchmarks.real_tables import Table, general_tables, ppv_tables
from studies.backfill.field import BackfillField
from studies.records.model import Records
from wrf.arrays import Floats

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


def _records(table: Table) -> Records:
    rows = np.arange(len(table.y))
    return Records(table.schema, table.X, table.y, table.groups, rows, rows, table.name)


def _rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def ppv_figures(table: Table) -> dict[str, float]:
    """What `predict` returns on held-out blasts, beside the stack and the textbook USBM bound."""
    parts = []
    for train, held, seed in folds(table):
        predictor, X = fitted(_records(train), seed=seed), table.X.iloc[held]
        logs, usbm = predictor.site.logs, predictor.site.laws.scaled
        textbook = usbm.line.textbook_upper(logs.shots(X) @ usbm.terms, np.array([0.95]))
        parts.append(
            predictor.predict(X).assign(
                y=table.y[held],
                stack=predictor.full.model.predict(X),
                usbm=np.exp(textbook[:, 0]),
                alone=predictor.predict(X[[logs.distance, logs.charge]])["upper"],
            )
        )
    rows = pd.concat(parts)
    return {
        "covers": (rows.y <= rows.upper).mean(),
        "USBM covers": (rows.y <= rows.usbm).mean(),
        "bound ÷ USBM's": rows.upper.mean() / rows.usbm.mean(),
        "the same, row by row": (rows.upper / rows.usbm).mean(),
        "covers, from D and Q": (rows.y <= rows.alone).mean(),
        "outside": rows.outside.mean(),
        "RMSE ÷ stack's": _rmse(rows.prediction - rows.y) / _rmse(rows["stack"] - rows.y),
    }


def backfill_figures(table: Table) -> dict[str, float]:
    field, parts = BackfillField(), []
    for train, held, seed in folds(table):
        model = field.models(table.schema, seed, 1)["stacked"].fit(train.X, train.y, train.groups)
        predictor = field.fit(_records(train), model, seed=seed, n_jobs=1)
        parts.append(predictor.predict(table.X.iloc[held]).assign(y=table.y[held]))
    rows = pd.concat(parts)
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


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(["ppv", "backfill", "simulated"]))
@click.option("--sites", default=100, show_default=True, help="Simulated sites of each kind.")
def main(folder: Path, parts: tuple[str, ...], sites: int) -> None:
    measures = {
        "ppv": lambda: {table.name: ppv_figures(table) for table in ppv_tables(folder)},
        "backfill": lambda: {
            table.name: backfill_figures(table) for table in general_tables(folder) if table.roles
        },
        "simulated": lambda: {
            name: simulated_figures(site, range(sites)) for name, site in SITES.items()
        },
    }
    for part in parts or measures:
        table = pd.DataFrame(measures[part]()).T
        if part == "ppv":
            table.loc["mean"] = table.mean()
        click.echo(f"{part}\n{table.to_string(float_format='{:.3f}'.format)}\n")


if __name__ == "__main__":
    main()
