"""A check's tables as people read them, and the check in the terminal."""

import json
import re

import numpy as np
import pandas as pd

from studies.backfill.check.answer import Checked
from studies.cli.asking import Answerer
from studies.cli.transcript import tell_status
from studies.questions.amounts import heading
from wrf.digits import plain

_SIGNS = {-1: "<", 0: "", 1: ">"}
_IN_JSON = ("failures", "undecided", "unjudged", "overdue", "unusual", "at_risk")


def print_check(answerer: Answerer, found: Checked, as_json: bool) -> None:
    tell_status(found.status)
    if not as_json:
        answerer.print_check(found.summary, tables(found))
        return
    answerer.print_json(
        {
            "status": found.status,
            "required": found.required,
            "days": found.days,
            "confidence": found.confidence,
            "checked": found.source,
            **{n: json.loads(getattr(found, n).to_json(orient="records")) for n in _IN_JSON},
            "summary": found.summary,
            "unit": found.schema.units.get(found.schema.target),
            "notes": found.notes,
        }
    )


def tables(found: Checked) -> dict[str, pd.DataFrame]:
    """Title → table. One may be empty."""
    schema, unusual, risky = found.schema, found.unusual, found.at_risk
    how = [
        f"{'strong' if by > 0 else 'weak'}, by {abs(by):.1f} σ" if np.isfinite(by) else "mistyped?"
        for by in unusual["deviations"]
    ]
    chances = (np.floor(100 * risky["chance_of_reaching"])).map("{:.0f}%".format)
    chances = chances.replace("0%", "under 1%")
    outlook = {
        heading("expected", schema.target, schema): risky["prediction"],
        heading("lower bound", schema.target, schema): risky["lower"],
        "chance of reaching it": chances,
    }
    doubtful, overdue = found.undecided, found.overdue
    tested = found.results.dropna(subset="strength").groupby("batch")["days"].max()
    is_curing = ~(found.pending["batch"].map(tested) > found.pending["days"])
    listed = pd.concat([doubtful, overdue, found.pending[is_curing]])
    is_listed = found.unjudged["batch"].isin(listed["batch"].dropna())
    others = found.unjudged[~is_listed & ~found.unjudged["line"].isin(listed["line"])]
    return {
        "Failures": _with_required(found, _listing(found, found.failures), found.failures),
        "Undecided": _listing(found, doubtful).assign(why=doubtful["why"]),
        "Overdue": _aged(overdue).assign(due=overdue["due"]),
        "Other batches with no result near the required age": _aged(others),
        "Unusual, given the batches before": _listing(found, unusual).assign(unusual=how),
        "At risk, given their early results": _with_required(found, _named(risky), risky).assign(
            **outlook
        ),
    }


def _with_required(found: Checked, shown: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """With each row's requirement, unless the question gave the only one."""
    if len(found.asked) == 1 and not found.own_requirements:
        return shown
    return shown.assign(
        **{heading("required", found.schema.target, found.schema): rows["required"]}
    )


def _listing(found: Checked, results: pd.DataFrame) -> pd.DataFrame:
    cells = results[["side", "strength", "written"]].itertuples(index=False)
    shown = [
        f"{_SIGNS[side]}{plain(strength)}"
        if np.isfinite(strength) and re.search("[1-9]", written)
        else written
        for side, strength, written in cells
    ]
    return _aged(results).assign(**{heading("strength", found.schema.target, found.schema): shown})


def _aged(rows: pd.DataFrame) -> pd.DataFrame:
    return _named(rows).assign(**{"age (days)": rows["days"]})


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    return (
        rows[["line", "batch", "date"]].dropna(axis=1, how="all").rename(columns={"date": "cast"})
    )
