"""The time to fit the site model, beside the stacked forest's on the same table."""

from functools import partial

import pandas as pd

from benchmarks.speed.measuring import blast_site, seconds
from studies.ppv import STUDY
from studies.records.reading import read_records


def fitting(sizes: tuple[int, ...] = (100, 1000, 10_000, 100_000)) -> pd.DataFrame:
    """The stack has every core, and the site model uses one."""
    figures = {}
    for rows in sizes:
        records, repeats = read_records(blast_site(rows), STUDY.layout), 5 if rows < 10_000 else 1
        models = STUDY.field().models(records.schema, 0, None)
        ours = seconds(partial(STUDY.field().predictor, records), repeats)
        stack = partial(models["stacked"].fit, records.X, records.y, groups=records.groups)
        figures[f"{rows:,} rows"] = {
            "seconds": ours,
            "÷ the stack's": ours / seconds(stack, repeats),
        }
    table = pd.DataFrame(figures).T
    return table.assign(**{"÷ a tenth of the rows": table["seconds"] / table["seconds"].shift()})
