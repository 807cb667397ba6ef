"""A check's tables as people read them, in the terminal and on the page."""

import re

import numpy as np
import pandas as pd

from studies.backfill.checking import UNDECIDED, Checked
from studies.questions.amounts import heading
from wrf.digits import plain

_SIGNS = {-1: "<", 0: "", 1: ">"}


def findings(found: Checked) -> dict[str, pd.DataFrame]:
    """Title → table. One may be empty."""
    schema, unusual, risky = found.schema, found.unusual, found.at_risk
    how = [
        f"{'strong' if by > 0 else 'weak'}, by {abs(by):.1f} σ" if np.isfinite(by) else "mistyped?"
        for by in unusual["deviations"]
    ]
    chances = (np.floor(100 * risky["chance_of_reaching"])).map("{:.0f}%".format)
    outlook = {
        heading("expected", schema.target, schema): risky["prediction"],
        heading("lower bound", schema.target, schema): risky["lower"],
        "chance of reaching it": chances,
    }
    undecided = found.results[found.results["status"] == UNDECIDED]
    return {
        "Failures": _listing(found, found.failures),
        "Results that cannot be judged": _listing(found, undecided),
        "Unusual, given the batches before": _listing(found, unusual).assign(unusual=how),
        "At risk, given their early results": _named(risky).assign(**outlook),
    }


def _listing(found: Checked, results: pd.DataFrame) -> pd.DataFrame:
    cells = results[["side", "strength", "written"]].itertuples(index=False)
    shown = [
        f"{_SIGNS[side]}{plain(strength)}"
        if np.isfinite(strength) and re.search("[1-9]", written)
        else written
        for side, strength, written in cells
    ]
    strength = heading("strength", found.schema.target, found.schema)
    return _named(results).assign(**{"age (days)": results["days"], strength: shown})


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    return (
        rows[["line", "batch", "date"]].dropna(axis=1, how="all").rename(columns={"date": "cast"})
    )
