"""What each planned blast will read, and whether it passes its limit."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.answers.rows import Answer, convert_inputs
from studies.blasting import site_findings
from studies.blasting.companion import find_companion, on_unapplied_limit
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import (
    EXCEEDS,
    FREQUENCY,
    LIMIT,
    OTHER_LIMIT,
    READING,
    SIDE,
    STATED,
    UNDECIDED,
    WRITTEN,
    compare,
    on_larger_charges,
    read_stated,
    with_own_limits,
)
from studies.blasting.limits.limit import Limit, Limits, require_use_of_frequency
from studies.blasting.reading.layout import LAYOUT
from studies.blasting.receptors import limits_of_named_receptors
from studies.findings import Finding, caution, detail, require_settled
from studies.records.records import Schema
from studies.records.sheet import Sheet
from wrf.tables.reading import FIRST_LINE, read_matching_sheet
from wrf.tables.table import Column
from wrf.typing import Bools, Floats, Ints

_SCORES = 15
"""The number of normal scores at which the bound is worked out, to interpolate a chance."""


def predict_rows(
    fitted: FittedSite,
    X: pd.DataFrame,
    confidence: float,
    limit: Limits | None = None,
    frequency: float | None = None,
) -> Answer:
    """See `BlastPredictor.predict`."""
    scale, schema = fitted.scale, fitted.schema
    fitted.provenance.require_settled()
    site_findings.require_bound(fitted.site, confidence)
    asked = fitted.read_limit(limit, frequency)
    stated = _stated_in(X, schema).reindex(columns=list(STATED))
    groups = with_own_limits(asked, stated[LIMIT], schema)
    require_use_of_frequency([each for each, _ in groups], frequency)
    given = convert_inputs(X, schema, LAYOUT)
    as_given = fitted.read_rows(given.X)
    rows = fitted.with_usable_designs(as_given)

    is_limited, scores = any(each.clauses for each, _ in groups), np.array([ndtri(confidence)])
    if is_limited:
        farthest = ndtri(site_findings.highest_confidence(fitted.site))
        scores = np.union1d(np.linspace(-farthest, farthest, _SCORES), scores)
    expected, bounds = fitted.bound.levels(rows, ndtr(scores))
    outside = fitted.is_outside(rows)
    if fitted.site and fitted.site.contradiction:
        expected[outside] = bounds[outside] = np.nan  # only a law could answer there
    outside = outside | given.untested
    upper = scale.reading(bounds[:, np.searchsorted(scores, ndtri(confidence))])
    table = pd.DataFrame(
        {"prediction": scale.reading(expected), "upper": upper, "outside": outside}, X.index
    )

    findings: list[Finding] = []
    if is_limited:
        limits, findings = _limit_values(fitted, rows, outside, groups, stated[FREQUENCY])
        measured = _measured_statuses(stated, limits)
        passes = (upper <= limits) & ~np.isin(measured, [EXCEEDS, UNDECIDED])
        verdicts = np.select([np.isnan(limits), passes], ["", "pass"], "fail")
        table["limit"] = limits
        table["verdict"], on_companion = _with_companions_verdicts(
            fitted, given.X, verdicts, _texts(stated[OTHER_LIMIT]), confidence
        )
        findings += on_companion + on_unapplied_limit(fitted)
        if (measured != "").any():
            table["as_measured"] = measured
        pairs = zip(scale.level(limits), bounds, strict=True)
        chances = 1 - ndtr([np.interp(level, own, scores) for level, own in pairs])
        # Without the rounding, 0.005 would be 0.005000000000000004.
        table["chance_of_exceeding"] = np.where(np.isnan(upper), np.nan, chances.round(9))
    findings += given.findings + site_findings.on_stale_distances(scale, fitted.records, as_given)
    return Answer(table, fitted.answer_findings(as_given, findings))


def _stated_in(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """A file's rows come with the `STATED` columns. A caller's table has them as written."""
    if any(name in X for name in STATED):
        return X.reset_index(drop=True)
    X = X.loc[:, ~X.columns.duplicated()]
    others = X.drop(columns=[*schema.inputs, *schema.roles], errors="ignore")
    if not others.notna().any(axis=None):
        return pd.DataFrame(index=range(len(X)))
    table = read_matching_sheet(others, None, lambda table: table)
    stated, positions = read_stated(Sheet(table, {}), schema)[0], table.lines - FIRST_LINE
    if name := next((each for each in (schema.roles["charge"], "charge") if each in X), None):
        charges = pd.to_numeric(X[name], errors="coerce").to_numpy(dtype=float)[positions]
        column = Column.of_numbers(schema.roles["charge"], charges)
        require_settled(on_larger_charges(table, column))
    return stated.set_axis(positions).reindex(range(len(X)))


def _limit_values(
    fitted: FittedSite,
    rows: pd.DataFrame,
    outside: Bools,
    groups: list[tuple[Limit, Ints]],
    frequencies: pd.Series,
) -> tuple[Floats, list[Finding]]:
    """Each row's limit, or NaN. A row that names a receptor gets that receptor's limit too."""
    scale, hertz = fitted.scale, frequencies.to_numpy(dtype=float)
    for extra, is_named in limits_of_named_receptors(fitted.provenance.home, scale, rows):
        halves = [
            half
            for limit, own in groups
            for half in ((limit.joined(extra), own[is_named[own]]), (limit, own[~is_named[own]]))
        ]
        groups = [(limit, own) for limit, own in halves if len(own)]

    distances, values, findings = rows[scale.distance].to_numpy(), np.empty(len(rows)), []
    bands = fitted.frequency_bands(scale.locations(rows))
    for limit, own in groups:
        planned = limit.planned(distances[own], bands[own]).where(outside[own])
        at_stated, is_unstated = limit.at(distances[own], hertz[own]), np.isnan(hertz[own])
        if limit.frequency:
            at_stated = np.minimum(at_stated, planned)
        values[own] = np.where(is_unstated, planned, at_stated)
        if limit.depends_on_frequency and not is_unstated.all():
            findings.append(detail("A row that gives a frequency is judged at that frequency."))
        findings += limit.frequency_findings(bands[own[is_unstated]], outside[own[is_unstated]])
        findings += limit.findings(scale.schema.meaning) + limit.conditions
    return np.where(np.isfinite(values), values, np.nan), findings


def _measured_statuses(stated: pd.DataFrame, limits: Floats) -> np.ndarray:
    """How each row's measured reading stands; empty where it has no reading, or no limit."""
    readings, sides = stated[[READING, SIDE]].to_numpy(dtype=float).T
    is_given = (_texts(stated[WRITTEN]) != "") | np.isfinite(readings) | (np.abs(sides) > 0)
    return np.where(is_given & np.isfinite(limits), compare(readings, sides, limits), "")


def _with_companions_verdicts(
    fitted: FittedSite, X: pd.DataFrame, verdicts: np.ndarray, limits: np.ndarray, confidence: float
) -> tuple[np.ndarray, list[Finding]]:
    """A row that states `limits` on the other quantity passes only if the companion passes it."""
    is_limited, other = limits != "", fitted.scale.other_quantity
    if not is_limited.any():
        return verdicts, []
    if (companion := find_companion(fitted)) is None:
        text = f"A row with a limit on {other} cannot pass, since there are no records of {other}."
        return np.where(is_limited & (verdicts == "pass"), UNDECIDED, verdicts), [caution(text)]
    theirs = predict_rows(companion, X.assign(**{LIMIT: limits}), confidence).table["verdict"]
    fails = (theirs == "fail").to_numpy()
    text = f"The rows' limits on {other} apply too. Rows that fail on {other}: {fails.sum():,}."
    return np.where(fails, "fail", verdicts), [caution(text) if fails.any() else detail(text)]


def _texts(column: pd.Series) -> np.ndarray:
    return column.astype(object).fillna("").to_numpy()
