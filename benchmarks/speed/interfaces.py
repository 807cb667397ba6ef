"""Every command and public call, at each size. Each function yields the rows of one table."""

from functools import partial

import studies
import wrf
from benchmarks.speed.measuring import (
    arrays,
    backfill_lab,
    blast_site,
    peak_mib,
    python,
    receptors,
    seconds,
)
from studies import backfill, ppv

_LARGEST_LAB = 10_000
_LARGEST_TUNED = 10_000


def _cell(time, memory):
    return f"{time:.3g} s, {memory:,.0f} MiB"


def commands(bench):
    """Time and peak resident memory of each command, start-up included."""
    table = {}
    for rows in bench.sizes:
        place = bench.folder / str(rows)
        place.mkdir()
        blast_site(rows).to_csv(place / "site.csv", index=False)
        backfill_lab(rows).to_csv(place / "lab.csv", index=False)
        blast_site(20, seed=1).to_csv(place / "planned.csv", index=False)
        receptors().to_csv(place / "receptors.csv", index=False)
        blast, lab, site = "-m studies.ppv", "-m studies.backfill", "--data site.csv"
        cases = {
            "inspect": (f"{blast} inspect {site}", 3),
            "a PPV run": (f"{blast} {site}", 1),
            "the same again": (f"{blast} {site}", 3),
            "predict, 20 rows": (f"{blast} predict --data planned.csv", 3),
            "predict, every row": (f"{blast} predict {site}", 1),
            "charge": (f"{blast} charge --distance 300 --limit 10", 3),
            "plan": (f"{blast} plan --receptors receptors.csv", 3),
            "check, every row": (f"{blast} check {site} --limit 10", 1),
            "report --limit": (f"{blast} report --limit 10", 1),
            "export": (f"{blast} export --output paper", 1),
        }
        if rows <= _LARGEST_LAB:
            cases["a backfill run"] = (f"{lab} --data lab.csv", 1)
            cases["mix"] = (f"{lab} mix --strength 1 --age 28", 3)
            cases["days"] = (f"{lab} days --strength 1 --set binder=8 --set solids=73", 3)
            cases["backfill check"] = (f"{lab} check --data lab.csv --strength 1 --age 28", 1)
            cases["backfill report"] = (f"{lab} report --strength 1 --age 28", 1)
        for name, (words, repeats) in cases.items():
            measured = python(*words.split(), cwd=place, code=bench.ours, repeats=repeats)
            table.setdefault(name, {"command": name})[f"{rows:,} rows"] = _cell(
                measured.seconds, measured.mib
            )
    yield from table.values()


def calls(bench):
    """Time of each Python call, and the peak of what it allocates through Python and NumPy."""
    table = {}
    for rows in bench.sizes:
        X, y = arrays(rows)
        blast_site(rows).to_csv(bench.folder / "table.csv", index=False)
        weighted, stacked = wrf.WeightedForestRegressor(51, 7), wrf.StackedForestRegressor()
        each = weighted.fit(X, y).trees_.predict_each(X)
        cases = {
            "read_table": partial(wrf.read_table, bench.folder / "table.csv"),
            "WeightedForestRegressor(51, 7).fit": partial(weighted.fit, X, y),
            "its predict": partial(weighted.predict, X),
            "StackedForestRegressor().fit": partial(stacked.fit, X, y),
            "its predict ": partial(stacked.predict, X),
            "weights.solve, exact": partial(wrf.weights.solve, each, y),
            "weights.solve, gwo": partial(wrf.weights.solve, each, y, "gwo", seed=0),
            "metrics.score": partial(wrf.metrics.score, y, each[:, 0]),
        }
        if rows <= _LARGEST_TUNED:
            cases["tune, in memory"] = partial(wrf.tune, X, y)
        if (home := bench.folder / str(rows)).exists():  # left by `commands`
            cases["studies.load"] = partial(studies.load, ppv.STUDY, home)
            cases["max_charge"] = partial(studies.load(ppv.STUDY, home).max_charge, 300, 10)
            if rows <= _LARGEST_LAB:
                cases["mixes"] = partial(studies.load(backfill.STUDY, home).mixes, 1, 28)
        for name, call in cases.items():
            memory = peak_mib(call)
            table.setdefault(name, {"call": name})[f"{rows:,} rows"] = _cell(seconds(call), memory)
    yield from table.values()
