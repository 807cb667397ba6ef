"""The four real sites: the bound in replay, and the error by cross-validation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from benchmarks.protocol import folds, forest, usbm
from benchmarks.real_tables import Table, erzberg_places, ppv_tables
from benchmarks.site_model.shots import model_of
from studies.blasting.field import BlastField
from studies.blasting.predictor import BlastPredictor
from studies.records.records import Records
from wrf.metrics import rmse

_DRAWS_OF_TEN = 40


def predictor_of(table: Table) -> BlastPredictor:
    """What a run on these rows would save for use. Their units are taken to be metric."""
    units = {column: "m" for role, column in table.roles.items() if role != "location"}
    units |= {table.roles["charge"]: "kg", table.target: "mm/s"}
    rows, schema = np.arange(len(table.y)), replace(table.schema, units=units)
    return BlastField().predictor(Records(schema, table.X, table.y, table.groups, rows, rows, ""))


def without_design(folder: Path) -> list[Table]:
    tables = [*ppv_tables(folder)[:-1], erzberg_places(folder)]
    return [replace(table, X=table.X[list(table.roles.values())]) for table in tables]


def as_sheet(table: Table) -> pd.DataFrame:
    """The shots under plain headings, so that they are read and doubted as a user's would be."""
    headings = {"charge": "Charge per delay (kg)", "location": "Monitor"}
    names = {
        column: headings.get(role, f"{role.replace('_', ' ').capitalize()} (m)")
        for role, column in table.roles.items()
    }
    return table.X.rename(columns=names).reset_index(drop=True)


def usbm_line(train: Table, X: pd.DataFrame) -> np.ndarray:
    """The spreadsheet's 95% prediction line, in logs."""

    def design(rows: pd.DataFrame) -> np.ndarray:
        scaled = rows[train.roles["distance"]] / np.sqrt(rows[train.roles["charge"]])
        return np.column_stack([np.ones(len(rows)), np.log(scaled)])

    known, new, freedom = design(train.X), design(X), len(train.y) - 2
    line, (squares,), *_ = np.linalg.lstsq(known, np.log(train.y))
    leverage = np.vecdot(new @ np.linalg.inv(known.T @ known), new)
    return new @ line + stdtrit(freedom, 0.95) * np.sqrt(squares / freedom * (1 + leverage))


def replay(folder: Path) -> pd.DataFrame:
    """Each fifth of the blasts after the first, predicted from all the earlier ones."""
    figures = {}
    for table in without_design(folder):
        # The quarry's file is sorted by its paper's classes, and its blasts' numbers are in order.
        times, parts = pd.factorize(table.groups, sort=table.name == "quarry")[0], []
        table, times = table.take(np.argsort(times, kind="stable")), np.sort(times)
        for fifth in np.array_split(np.arange(times.max() + 1), 5)[1:]:
            train, later = (
                table.take(np.flatnonzero(rows))
                for rows in (times < fifth[0], np.isin(times, fifth))
            )
            numbers = times[times < fifth[0]] + 1
            sheet = as_sheet(train).assign(**{"Blast": numbers, "PPV (mm/s)": train.y})
            ours = np.log(model_of(sheet).predict(as_sheet(later))["upper"])
            parts.append([np.log(later.y), ours, usbm_line(train, later.X)])
        y, ours, theirs = np.hstack(parts)
        figures[table.name] = {
            "loss ÷ USBM's": _pinball(y, ours) / _pinball(y, theirs),
            "covers": np.mean(y <= ours),
            "USBM covers": np.mean(y <= theirs),
            "bound ÷ USBM's": np.exp(np.mean(ours - theirs)),
        }
    return _with_mean(figures)


def cross_validation(folder: Path) -> pd.DataFrame:
    """With every input, on held-out blasts."""
    figures = {}
    for table in ppv_tables(folder):
        parts = []
        for train, held, seed in folds(table):
            X = table.X.iloc[held]
            peers = {"forest": forest(train, X, seed), "usbm": usbm(train, X, seed)}
            parts.append(predictor_of(train).predict(X).assign(y=table.y[held], **peers))
        rows = pd.concat(parts)
        error = rmse(rows.y, rows.prediction)
        figures[table.name] = {
            "RMSE ÷ forest's": error / rmse(rows.y, rows.forest),
            "RMSE ÷ USBM's": error / rmse(rows.y, rows.usbm),
            "covers": (rows.y <= rows.upper).mean(),
        }
    return _with_mean(figures)


def ten_blasts(folder: Path) -> pd.DataFrame:
    """Fitted on ten blasts drawn at random, with every input, and scored on all the others."""
    figures = {}
    for table in ppv_tables(folder):
        rng, ratios = np.random.default_rng(0), []
        for _ in range(_DRAWS_OF_TEN):
            drawn = np.isin(table.groups, rng.choice(np.unique(table.groups), 10, replace=False))
            train, rest = table.take(np.flatnonzero(drawn)), table.take(np.flatnonzero(~drawn))
            ours = predictor_of(train).model.expected(rest.X)
            errors = [rmse(np.log(rest.y), each) for each in (ours, np.log(usbm(train, rest.X, 0)))]
            ratios.append(errors)
        ours, theirs = np.mean(ratios, axis=0)
        figures[table.name] = {"RMSE in logs ÷ USBM's": ours / theirs}
    return _with_mean(figures)


def _pinball(y: np.ndarray, bound: np.ndarray) -> float:
    return float(np.maximum(0.95 * (y - bound), 0.05 * (bound - y)).mean())


def _with_mean(figures: dict[str, dict[str, float]]) -> pd.DataFrame:
    table = pd.DataFrame(figures).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    return table
