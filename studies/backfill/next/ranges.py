"""The ranges within which mixes may be proposed, and the doses that can be weighed out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.stats import qmc

from studies.answers.amounts import parse_settings
from studies.backfill.reading.layout import BINDER, LAYOUT, SOLIDS
from studies.records.columns import read_heading
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.typing import Floats

# JOINED ranges: The ranges within which mixes may be proposed, and the doses that can be weighed out.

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


# JOINED spread: Mixes that are spread over their ranges, where no model can yet tell which are best.

_SOLIDS_FOR_STRENGTH, _SOLIDS_FOR_FLOW = (1, 1, 0, 1, 0.5), (0.25, 0.75, 1, 0, 1, 0)
"""Each mix's place in the range of solids, in turn. The thickest paste needs the least binder, so
most mixes are cast there, unless it is yet to be learned how thick a paste will pump.
Then the solids must not move with the dose, or the effect of one would be taken for the other's."""
_FEWEST_DOSES = 2


def spread_mixes(ranges: Ranges, count: int, schema: Schema, tests_flow: bool) -> pd.DataFrame:
    """For each type, doses in equal ratios from the least to the most: strength follows a power."""
    binder, solids = schema.roles.get("binder", ""), schema.roles.get("solids", "")
    low, high = ranges.spans.get(binder, (0, 0))
    if low == high:
        raise InputError(
            "Say how much binder the mixes may hold, as in --range binder=3:9 --range solids=70:78."
        )
    types = pd.DataFrame(product(*ranges.levels.values()), columns=list(ranges.levels))
    if count < _FEWEST_DOSES * len(types):
        raise InputError(
            f"Each type of mix needs two doses of binder, so --count must be at least "
            f"{_FEWEST_DOSES * len(types)}."
        )
    counts = [len(part) for part in np.array_split(range(count), len(types))]
    mixes = types.loc[types.index.repeat(counts)].reset_index(drop=True)
    others = [name for name in ranges.spans if name not in (binder, solids)]
    # Sobol's points fill a box evenly. The first is a corner, and its opposite is added.
    places = qmc.Sobol(len(others) + 1, scramble=False).random_base2(count.bit_length())[:, 1:]
    shares = dict(zip(others, np.insert(places, 1, 1, axis=0)[:count].T, strict=True))
    turns = _SOLIDS_FOR_FLOW if tests_flow else _SOLIDS_FOR_STRENGTH
    by_type = [_by_dose(np.resize(turns, each)) for each in counts]
    if tests_flow:
        by_type[1::2] = [1 - each for each in by_type[1::2]]
    shares[solids] = np.concatenate(by_type)
    for name, (least, most) in ranges.spans.items():
        if name == binder:
            doses = _doses(least, most, counts)
        else:
            doses = least + shares[name] * (most - least)
        mixes[name] = weighable(doses).clip(least, most)
    return mixes.drop_duplicates(ignore_index=True)


def _doses(least: float, most: float, counts: list[int]) -> np.ndarray:
    """Two doses cannot show a bend, so types that have only two take turns among more."""
    if min(counts) > _FEWEST_DOSES:
        return np.concatenate([np.geomspace(least, most, each) for each in counts])
    doses = np.geomspace(least, most, sum(counts))
    return np.concatenate([doses[start :: len(counts)] for start in range(len(counts))])


def _by_dose(turns: np.ndarray) -> np.ndarray:
    """The first two turns go to the leanest mix and the richest."""
    return np.concatenate([turns[:1], turns[2:], turns[1:2]])
