"""What the records cannot support, and what to know about an answer, in plain words."""

import numpy as np
import pandas as pd

from studies.blasting.bound import Site
from studies.blasting.drift import Drift
from studies.blasting.laws import FEWEST_BLASTS
from studies.blasting.quoting import formula
from wrf.errors import InputError
from wrf.uncertainty.conformal import check_confidence

_WELL_UNDER = 0.75  # of the site law's charge


def require_bound(site: Site, confidence: float) -> None:
    check_confidence(confidence)
    laws = site.laws
    if laws.blasts < FEWEST_BLASTS:
        raise InputError(
            f"A bound needs at least {FEWEST_BLASTS} blasts, and the records hold {laws.blasts}. "
            "Readings of one blast share its errors, so more monitors do not make up for that."
        )
    if confidence > laws.highest_confidence + 1e-12:
        raise InputError(
            f"{laws.blasts} blasts are too few for a confidence of {confidence:g}. They support "
            f"at most {np.floor(laws.highest_confidence * 1e4) / 1e4:g}."
        )


def require_charge_law(site: Site) -> None:
    laws = site.laws
    if not laws.varied[1]:
        charges = np.unique([f"{np.exp(end[1]):g}" for end in (laws.least, laws.most)])
        reason = f"the charge per delay hardly varied ({' to '.join(charges)})"
    elif not laws.attenuates:
        reason = "the readings do not clearly fall as scaled distance grows"
    elif all(laws.varied) and laws.general.signs[0] >= 0 and laws.general_is_better:
        reason = "the readings do not clearly fall with distance"
    elif laws.general_is_better and laws.general.line.coefficients[2] <= 0:
        reason = "the readings do not rise with the charge"
    else:
        return
    raise InputError(
        f"The records cannot support a charge or a safe distance: {reason}. Check the columns "
        "with `inspect`, or record blasts over a wider range of charges and distances."
    )


def require_design(site: Site, row: pd.DataFrame, given: list[str], needed: list[str]) -> None:
    """`row` holds the values of the `given` names."""
    schema, location = site.logs.schema, site.locations.column
    fixed = {site.logs.distance, site.logs.charge, *schema.derived}
    settable = [column for column in schema.inputs if column not in fixed]
    for name in given:
        if name not in settable and schema.roles.get(name) not in settable:
            choices = ", ".join(settable) or "none, as the model has no other inputs"
            raise InputError(f"{name!r} cannot be set. Those that can: {choices}.")
    absent = [column for column in needed if row[column].isna().all()]
    if 0 < len(absent) < len(needed):
        raise InputError(
            "Give the whole design or none of it, since its parts move together. "
            f"Still missing: {', '.join(absent)}."
        )
    if location and not row[location].dropna().isin(list(site.locations.offsets)).all():
        raise InputError(
            f"There are no readings at {row[location].iloc[0]!r}. Leave the location out to design "
            f"for the worst, or name one of: {', '.join(map(str, sorted(site.locations.offsets)))}."
        )


def on_site(site: Site, few_blasts: bool) -> list[str]:
    laws, notes = site.laws, []
    if few_blasts:
        notes.append(
            f"{laws.blasts} blasts are too few to check this confidence against the model's own "
            "errors, so the bound is at least the site law's, which assumes lognormal scatter."
        )
    if not laws.attenuates:
        notes.append(
            "The readings do not clearly fall as scaled distance grows, so there is no site law, "
            "and no answer outside the data."
        )
    elif not laws.general_is_sound:
        notes.append(
            "The records do not show the effects of distance and of charge apart, so the scaled-"
            "distance law's own ratio between the two is assumed."
        )
    return notes


def on_rows(site: Site, rows: pd.DataFrame, design: list[str]) -> list[str]:
    notes, location = [], site.locations.column
    if (
        len(site.locations.offsets) > 1
        and not rows[location].isin(list(site.locations.offsets)).all()
    ):
        worst, offset = next(iter(site.locations.offsets.items()))
        notes.append(
            "Where no monitored location is named, the answer is for the worst. "
            f"Overall that is {worst}, at {np.exp(offset):.2f} × the site law."
        )
    if rows[design].isna().any(axis=None):
        notes.append(
            f"Without the whole design ({', '.join(design)}), the answer is from distance and "
            "charge alone."
        )
    return notes


def on_answer(site: Site, distance: float, charge: float, outside: bool) -> list[str]:
    if np.isnan(distance):
        return [f"A charge of {charge:g} at this limit is too far from the records to place."]
    if np.isnan(charge):
        return [
            f"At a distance of {distance:g}, this limit is too far from the records for a charge."
        ]
    least, most = np.exp([site.laws.least[1], site.laws.most[1]])
    notes = []
    if outside:
        notes.append(
            "A shot outside the recorded distances and charges rests on the site law. Confirm it "
            "with a monitored trial."
        )
    if charge < least:
        notes.append(f"A charge under {least:g} is less than any that the site has fired.")
    if charge > most:
        notes.append(f"A charge over {most:g} is more than any that the site has fired.")
    return notes


def on_gap(site: Site, drift: Drift | None, share: float, outside: bool) -> list[str]:
    """Why an answer allows only this `share` of the site law's charge, if that is much less."""
    if not share < _WELL_UNDER:
        return []
    reasons = [
        "it takes the most cautious of the model and both laws"
        if outside
        else "it follows the readings near this distance and charge",
        "its bound must also hold at every smaller charge and greater distance",
    ]
    if drift:
        reasons.insert(0, "it allows for the latest blasts, which read high")
    if len(site.locations.offsets) > 1:
        reasons.append("the law averages over the locations")
    where = "outside" if outside else "inside"
    return [
        f"An answer {where} the data is much stricter than the site law's: {'; '.join(reasons)}."
    ]


def summary(site: Site, drift: Drift | None) -> list[str]:
    laws = site.laws
    sentences = []
    if laws.attenuates:
        sentences.append(f"Site law, from {laws.blasts} blasts: {formula(site)}.")
    try:
        require_bound(site, 0.95)
        require_charge_law(site)
    except InputError as refusal:
        return [*sentences, str(refusal)]
    return [*sentences, str(drift)] if drift else sentences
