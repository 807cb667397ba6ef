"""What each planned blast will read, and whether it passes its limit.

A row is "outside" if it is unlike the blasts on record. What a row "states" is its own limit,
frequency or measured reading, which are not inputs of the model. The "other" quantity is airblast
in a study of vibration, or the reverse, and the "companion" is the same site's model of it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.answers.rows import Answer, convert_inputs
from studies.blasting import site_findings
from studies.blasting.charge import scores_of_limits
from studies.blasting.companion import find_companion, unapplied_limit_findings
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import (
    CENSORING,
    EXCEEDS,
    FREQUENCY,
    LIMIT,
    OTHER_LIMIT,
    READING,
    STATED,
    UNDECIDED,
    WRITTEN,
    compliance_status,
    group_by_limit,
    larger_charge_findings,
    read_stated,
)
from studies.blasting.limits.limit import Limit, Limits, require_use_of_frequency
from studies.blasting.reading.layout import LAYOUT
from studies.blasting.receptors import limits_of_named_receptors
from studies.findings import Finding, caution, detail, require_settled
from studies.records.records import Schema
from studies.records.sheet import Sheet
from wrf.tables.reading import FIRST_LINE, read_matching_sheet
from wrf.tables.table import Column
from wrf.typing import Bools, Floats

_STATED_AS_TEXT = [LIMIT, OTHER_LIMIT, WRITTEN]
_SCORE_COUNT = 15
"""The number of z-scores at which the bound is computed, to interpolate the chance of exceeding."""


def predict_rows(
    fitted: FittedSite,
    X: pd.DataFrame,
    confidence: float,
    limit: Limits | None = None,
    frequency: float | None = None,
) -> Answer:
    """Each row's prediction and upper bound; with a limit, its verdict and chance of exceeding.

    A row passes if its bound meets the limit, and so does any reading that it states. The chance is
    kept between 1 − `highest_confidence` and that confidence, as the records support no more.
    """
    scale, schema = fitted.scale, fitted.schema
    fitted.provenance.require_settled()
    fitted.require_bound(confidence)
    common_limit = fitted.read_limit(limit, frequency)
    stated = _stated_in(X, schema).reindex(columns=list(STATED))
    stated[_STATED_AS_TEXT] = stated[_STATED_AS_TEXT].astype(object).fillna("")
    converted = convert_inputs(X, schema, LAYOUT)
    rows_as_given = fitted.read_rows(converted.X)
    rows = fitted.with_usable_designs(rows_as_given)

    has_limits = bool(common_limit.clauses) or (stated[LIMIT] != "").any()
    z_scores = np.array([ndtri(confidence)])
    if has_limits:
        highest_z = ndtri(fitted.highest_confidence)
        z_scores = np.union1d(np.linspace(-highest_z, highest_z, _SCORE_COUNT), z_scores)
    else:
        require_use_of_frequency([], frequency)  # refuses any frequency, since no limit can use it
    log_expected, log_bounds = fitted.bound.expected_and_bounds(rows, ndtr(z_scores))
    is_outside = fitted.is_outside(rows)
    if fitted.site and fitted.site.contradiction:  # the records give no law to extrapolate with
        log_expected[is_outside] = log_bounds[is_outside] = np.nan
    is_outside = is_outside | converted.untested
    upper = scale.from_log(log_bounds[:, np.searchsorted(z_scores, ndtri(confidence))])
    prediction = scale.from_log(log_expected)
    table = pd.DataFrame({"prediction": prediction, "upper": upper, "outside": is_outside}, X.index)

    findings: list[Finding] = []
    if has_limits:
        limits, findings = _limit_values(fitted, rows, is_outside, common_limit, stated, confidence)
        measured_statuses = _measured_statuses(stated, limits)
        passes = (upper <= limits) & ~np.isin(measured_statuses, [EXCEEDS, UNDECIDED])
        verdicts = np.select([np.isnan(limits), passes], ["", "pass"], "fail")
        table["limit"] = limits
        table["verdict"], companion_findings = _with_companions_verdicts(
            fitted, converted.X, verdicts, stated[OTHER_LIMIT].to_numpy(), confidence
        )
        findings += companion_findings + unapplied_limit_findings(fitted)
        if (measured_statuses != "").any():
            table["as_measured"] = measured_statuses
        chances_over = ndtr(-scores_of_limits(scale.to_log(limits), log_bounds, z_scores))
        # Without the rounding, 0.005 would be 0.005000000000000004.
        table["chance_of_exceeding"] = np.where(np.isnan(upper), np.nan, chances_over.round(9))
    findings += converted.findings
    findings += site_findings.stale_distance_findings(scale, fitted.records, rows_as_given)
    return Answer(table, fitted.answer_findings(rows_as_given, findings))


def _stated_in(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The rows' limits, frequencies and readings, as the `STATED` columns.

    Rows that were read from a file have those columns already. In a table from a Python caller,
    they are found here by their headings. A row that suggests a larger charge is refused.
    """
    if any(heading in X for heading in STATED):
        return X.reset_index(drop=True)
    X = X.loc[:, ~X.columns.duplicated()]
    extra_columns = X.drop(columns=[*schema.inputs, *schema.roles], errors="ignore")
    if not extra_columns.notna().any(axis=None):
        return pd.DataFrame(index=range(len(X)))
    table = read_matching_sheet(extra_columns, None, lambda table: table)
    stated, _ = read_stated(Sheet(table, {}), schema)
    row_indices = table.lines - FIRST_LINE  # the reader drops empty rows
    if heading := next((each for each in (schema.roles["charge"], "charge") if each in X), None):
        charges = pd.to_numeric(X[heading], errors="coerce").to_numpy(dtype=float)[row_indices]
        charge_column = Column.of_numbers(schema.roles["charge"], charges)
        require_settled(larger_charge_findings(table, charge_column))
    return stated.set_axis(row_indices).reindex(range(len(X)))


def _limit_values(
    fitted: FittedSite,
    rows: pd.DataFrame,
    is_outside: Bools,
    common_limit: Limit,
    stated: pd.DataFrame,
    confidence: float,
) -> tuple[Floats, list[Finding]]:
    """Each row's limit, or NaN: the strictest of the common one, the row's and its receptor's."""
    scale, locations = fitted.scale, fitted.scale.locations(rows)
    receptor_limits = {
        name: replace(limit, frequency=common_limit.frequency)
        for name, limit in limits_of_named_receptors(fitted, rows).items()
    }
    groups = group_by_limit(common_limit, stated[LIMIT], locations, receptor_limits, scale.schema)
    require_use_of_frequency([limit for limit, _ in groups], common_limit.frequency)
    distances, hertz = rows[scale.distance].to_numpy(), stated[FREQUENCY].to_numpy(dtype=float)
    bands = fitted.frequency_bands(locations)  # each row's lowest and highest usual frequency
    values, findings = np.empty(len(rows)), []
    for limit, indices in groups:
        has_hertz = np.isfinite(hertz[indices])
        with_hertz, without_hertz = indices[has_hertz], indices[~has_hertz]
        planned_limits = limit.planned(distances[indices], bands[indices])
        values[indices] = planned_limits.where(is_outside[indices])
        # A row's frequency replaces a recorded or assumed one. If the caller gave a frequency too,
        # the stricter limit applies.
        at_callers_hertz = values[with_hertz] if limit.frequency else np.inf
        at_rows_hertz = limit.at(distances[with_hertz], hertz[with_hertz])
        values[with_hertz] = np.minimum(at_rows_hertz, at_callers_hertz)
        if limit.depends_on_frequency and has_hertz.any():
            findings.append(detail("A row that gives a frequency is judged at that frequency."))
        findings += limit.frequency_findings(bands[without_hertz], is_outside[without_hertz])
        findings += limit.findings(scale.schema.meaning, confidence) + limit.conditions
    return np.where(np.isfinite(values), values, np.nan), findings


def _measured_statuses(stated: pd.DataFrame, limits: Floats) -> np.ndarray:
    """Whether each row's measured reading complies; empty where it has no reading, or no limit."""
    # Censoring is −1 if the true reading may be lower, +1 if it may be higher, or else 0.
    readings, censoring = stated[[READING, CENSORING]].to_numpy(dtype=float).T
    has_reading = (stated[WRITTEN] != "") | np.isfinite(readings) | (np.abs(censoring) > 0)
    statuses = compliance_status(readings, censoring, limits)
    return np.where(has_reading & np.isfinite(limits), statuses, "")


def _with_companions_verdicts(
    fitted: FittedSite,
    X: pd.DataFrame,
    verdicts: np.ndarray,
    limit_texts: np.ndarray,
    confidence: float,
) -> tuple[np.ndarray, list[Finding]]:
    """The verdicts, with each row's limit on the other quantity applied too."""
    has_limit, other_quantity = limit_texts != "", fitted.scale.other_quantity
    if not has_limit.any():
        return verdicts, []
    if (companion := find_companion(fitted)) is None:
        text = (
            f"A row with a limit on {other_quantity} cannot pass, since there are no records of "
            f"{other_quantity}."
        )
        return np.where(has_limit & (verdicts == "pass"), UNDECIDED, verdicts), [caution(text)]
    shots = X.drop(columns=list(STATED), errors="ignore")  # these columns are not the companion's
    companion_answer = predict_rows(companion, shots.assign(**{LIMIT: limit_texts}), confidence)
    fails = (companion_answer.table["verdict"] == "fail").to_numpy()
    text = (
        f"The rows' limits on {other_quantity} apply too. Rows that fail on {other_quantity}: "
        f"{fails.sum():,}."
    )
    return np.where(fails, "fail", verdicts), [caution(text) if fails.any() else detail(text)]
