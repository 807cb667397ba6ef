"""Which way up the binder column is, and how much binder its values stand for."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from studies.backfill.programme import is_ingredient
from studies.records.model import Records
from wrf.data.arrays import Floats
from wrf.data.encoding import Encoder
from wrf.uncertainty.least_squares import Line

_TAILINGS_FIRST = re.compile(r"(tail|sand|aggreg).*(cem|bind)|\bt\W?[cb]r?\b", re.IGNORECASE)
_BINDER_FIRST = re.compile(r"(cem|bind).*(tail|sand|aggreg)|\b[cb]\W?[ts]r?\b", re.IGNORECASE)
_WATER = re.compile(r"water|\bw\W?[cb]r?\b", re.IGNORECASE)

_MEANINGS = {
    "tailings to binder": "a ratio of tailings to binder, so higher is leaner",
    "binder to tailings": "a ratio of binder to tailings, so lower is leaner",
    "fraction": "the binder's share of the solids, so lower is leaner",
    "percent": "the binder's percentage of the solids, so lower is leaner",
    "amount": "an amount of binder, so lower is leaner",
    "inverse": "a ratio to the binder, so higher is leaner",
}


@dataclass(frozen=True)
class Binder:
    column: str
    kind: str | None
    """A key of `_MEANINGS`, or None if the header and the strengths do not settle it."""

    @classmethod
    def fit(cls, records: Records, column: str) -> Self:
        """The strengths tell which way is richer. The header and the values tell the scale."""
        values, unit = records.X[column], records.schema.units.get(column, "")
        name, richer = column.replace("_", " "), _richer_direction(records, column)
        ratio = "%" not in unit and "%" not in name
        if richer == 0:
            kind = None
        elif richer < 0:
            # Cement to tailings of 1:4 is often written down as 4.
            plausible = ratio and "kg" not in unit and (values.min() >= 1 or _WATER.search(name))
            kind = (
                ("inverse" if _WATER.search(name) else "tailings to binder") if plausible else None
            )
        elif ratio and _TAILINGS_FIRST.search(name) and values.min() >= 1:
            kind = None
        elif values.max() < 1 and ratio:
            as_ratio = _BINDER_FIRST.search(name) or _TAILINGS_FIRST.search(name)
            kind = "binder to tailings" if as_ratio else "fraction"
        else:
            kind = "percent" if not ratio or (not unit and values.max() <= 40) else "amount"
        return cls(column, kind)

    def share(self, values: Floats) -> Floats | None:
        """Tonnes of binder per tonne of dry solids, if the column tells that."""
        shares = {
            "tailings to binder": 1 / (1 + values),
            "binder to tailings": values / (1 + values),
            "fraction": values,
            "percent": values / 100,
        }
        return shares.get(self.kind or "")

    def richness(self, values: Floats) -> Floats:
        return -values if self.kind in ("tailings to binder", "inverse") else values

    def __str__(self) -> str:
        if self.kind:
            return f"{self.column!r} is read as {_MEANINGS[self.kind]}."
        return (
            f"The records do not show which way {self.column!r} is leaner: it never varies, or "
            "strength does not clearly follow it as its header and values imply. Check "
            "--binder-column."
        )


def _richer_direction(records: Records, column: str) -> int:
    """The sign of the column's effect on strength, other inputs held equal; 0 if unclear."""
    schema = records.schema
    held = {*schema.roles.values(), *schema.text_inputs}
    # Amounts such as water to cement restate the binder, and holding them equal hides its effect.
    apart = [name for name in schema.inputs if name in held or not is_ingredient(name, schema)]
    return _effect_sign(records, column, apart) or _effect_sign(records, column, schema.inputs)


def _effect_sign(records: Records, column: str, inputs: list[str]) -> int:
    encoder = Encoder.fit(records.X[inputs])
    matrix = encoder.encode(records.X[inputs])
    (position,) = np.flatnonzero(encoder.sources == inputs.index(column))
    if np.ptp(matrix[:, position]) == 0:
        return 0
    positive = matrix.min(axis=0) > 0
    matrix[:, positive] = np.log(matrix[:, positive])
    line = Line.fit(matrix - matrix.mean(axis=0), np.sqrt(np.abs(records.y)), records.groups)
    effect = line.coefficients[1 + position]
    return int(np.sign(effect)) if abs(effect) > line.grouped.half_widths(0.95)[1 + position] else 0
