"""The ranges within which mixes may be proposed, and the doses that can be weighed out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from studies.backfill.layout import BINDER, LAYOUT, SOLIDS
from studies.records.headings import read_heading
from studies.records.model import Schema
from studies.records.planned import parse_settings
from wrf.data.arrays import Floats
from wrf.errors import InputError

AskedRanges: TypeAlias = Mapping[str, str | Sequence[float | str]]
"""Column → `"3:9"` or `(3, 9)`; or for text, `"GU,Slag"` or a list."""
_USUAL_HEADINGS = {"binder": "Binder (%)", "solids": "Solids (%)", "type": "Binder type"}


@dataclass(frozen=True)
class Ranges:
    """Under the schema's columns, and in its units."""

    spans: dict[str, tuple[float, float]]
    levels: dict[str, list[str]]

    def capped(self, solids: str | None, cap: float | None) -> "Ranges":
        """Without the solids contents that will not pump."""
        if cap is None or solids not in self.spans:
            return self
        low, high = self.spans[solids]
        if cap < low:
            raise InputError(
                f"The range of '{solids}' starts at {low:g}, above the cap of {cap:g}."
            )
        return replace(self, spans=self.spans | {solids: (low, min(high, cap))})


def read_ranges(ranges: AskedRanges, settings: Mapping[str, object], schema: Schema) -> Ranges:
    """A setting is a range of one value. Either may be of a column that the records never vary."""
    texts = [name for name, value in schema.constants.items() if isinstance(value, str)]
    free = replace(
        schema,
        inputs=[*schema.inputs, *schema.constants],
        text_inputs=[*schema.text_inputs, *texts],
        levels=schema.levels | {name: [str(schema.constants[name])] for name in texts},
        constants={},
    )
    found = Ranges({}, {})
    asked = [(key, _ends(given), True) for key, given in ranges.items()]
    for key, ends, is_range in [*asked, *((k, [v], False) for k, v in settings.items())]:
        if key.casefold() == "type" and len(named := _type_columns(free)) == 1:
            key = named[0]
        read = [parse_settings({key: end}, free, LAYOUT).popitem() for end in ends or [""]]
        name, values = read[0][0], [value for _, value in read]
        if name in found.spans or name in found.levels:
            raise InputError(f"'{name}' is given twice. Give it one --range, or one --set.")
        if name == schema.roles.get("age"):
            raise InputError("Give the age with --age, beside its --strength.")
        if name in free.text_inputs:
            found.levels[name] = list(dict.fromkeys(map(str, values)))
            continue
        low, high = float(values[0]), float(values[-1])
        most = 100 if schema.units.get(name) == "%" else np.inf
        is_too_low = low <= 0 if name in schema.roles.values() else low < 0
        if len(values) != 1 + is_range or is_too_low or not low <= high <= most or np.isinf(high):
            raise InputError(
                f"'{name}' cannot be {':'.join(map(str, ends))}. Write a range as LOW:HIGH, such "
                "as binder=3:9, with amounts that a mix can hold."
            )
        found.spans[name] = (low, high)
    return found


def schema_before_records(ranges: AskedRanges, settings: Mapping[str, object], unit: str) -> Schema:
    """The columns that the user names, with the usual headings for `binder` and `solids`."""
    given = {key: _ends(value) for key, value in ranges.items()}
    given |= {key: [value] for key, value in settings.items()}
    inputs, texts, roles, units = [], [], {"age": "Age (days)"}, {"Age (days)": "days"}
    for key, ends in given.items():
        name = _USUAL_HEADINGS.get(key.strip().casefold(), key.strip())
        if not all(re.match(r"[-+.]?\d", str(end).strip()) for end in ends):
            texts.append(name := "Binder type" if name == "Binder (%)" else name)
        heading = read_heading(name)
        for role in (BINDER, SOLIDS) if name not in texts else ():
            if heading.rank(role) is not None:
                roles.setdefault(role.name, name)
        inputs.append(name)
        units |= {name: heading.unit} if heading.unit else {}
    target = f"UCS ({unit})"
    units[target] = unit
    return Schema(target, [*dict.fromkeys(inputs), roles["age"]], texts, "Mix ID", roles, units)


def _type_columns(schema: Schema) -> list[str]:
    return [name for name in schema.text_inputs if re.search(r"(?i)(binder|cement).type", name)]


def _ends(given: str | Sequence[float | str]) -> list[object]:
    if not isinstance(given, str):
        return list(given)
    return [end.strip() for end in given.split(":" if ":" in given else ",")]


def weighable(doses: Floats | float) -> Floats:
    """To three figures."""
    scales = 10.0 ** (2 - np.floor(np.log10(np.fmax(doses, 1e-9))))
    return (np.round(doses * scales) / scales).round(9)
