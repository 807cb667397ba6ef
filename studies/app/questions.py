"""The questions on the page: each one's command, its form, and what it has to print."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from studies.app.forms import Field, Typed
from studies.app.sites import Site
from studies.app.uploads import uploaded
from studies.blasting.limits.standards import STANDARDS, names_of_standards
from wrf.text import as_text

if TYPE_CHECKING:
    from studies.records.records import Schema

READING = "reading"
"""The field that picks the study to ask, and so is no option of its command."""
FILES = ("data", "stopes")
"""The fields that take an upload, each into a folder of its name."""
_MOST_INPUTS_SHOWN = 4
_CONFIDENCES = {"0.9": "90%", "0.95": "95%", "0.99": "99%"}


@dataclass(frozen=True)
class Known:
    """What a form is made from."""

    site: Site
    model: Any
    """None if the site has no records that can be read."""
    options: dict[str, Any]
    """Those of site.toml."""

    @property
    def schema(self) -> Schema | None:
        return self.model.schema if self.model else None

    def with_unit(self, label: str, role: str) -> str:
        """With the records' unit for that role, or for the `target`."""
        if not (schema := self.schema):
            return label
        unit = schema.units.get(schema.target if role == "target" else schema.roles.get(role, ""))
        return f"{label} ({unit})" if unit else label


@dataclass(frozen=True)
class Output:
    """A file that the same question can write."""

    label: str
    option: str
    suffix: str
    """A PNG is shown with the answer, and the others are opened or saved."""
    applies: Callable[[Known, Typed], object] = lambda known, typed: True
    command: str = ""
    """If it is not the question's own."""


@dataclass(frozen=True)
class Question:
    title: str
    purpose: str
    button: str
    command: str
    fields: Callable[[Known], list[Field]]
    outputs: dict[str, Output]
    needs_records: bool = True
    words: tuple[str, ...] = ()


def _charge(known: Known) -> list[Field]:
    unit = "Several make a table and a chart, as in 200, 300, 400."
    if not known.model:
        unit = "With their unit, as in 200 m, 300 m, 400 m."
    readings = {"": "Ground vibration", "airblast": "Airblast"}
    is_either = known.site.study.name == "ppv"
    return [
        Field("distance", known.with_unit("Distances", "distance"), unit, about="distance"),
        _limit(known, "Limit", is_required="limit" not in known.options),
        *([Field(READING, "The limit is on", choices=readings)] if is_either else []),
        *_blast_settings(known, with_location=True),
        Field(
            "charge",
            known.with_unit("Charge per delay", "charge"),
            "In place of distances: find the nearest safe distance for this charge.",
            "amount",
            is_extra=True,
        ),
        *_blast_extras(known),
    ]


def _plan(known: Known) -> list[Field]:
    place = [
        Field("easting", "Easting", kind="number", is_required=True),
        Field("northing", "Northing", kind="number", is_required=True),
        Field("level", "Level", kind="number"),
    ]
    where = (
        "On the receptors' grid, or by a click on the map. The level is for tunnels and streets."
    )
    return [
        Field(
            "at",
            "Place of the shot",
            where,
            parts=place,
            joiner=",",
            is_of_one_day=True,
            about="easting comes",
        ),
        Field(
            "charge",
            known.with_unit("Charge per delay", "charge"),
            "Optional: pass or fail the charge that you have in mind.",
            "amount",
            is_of_one_day=True,
        ),
        *(replace(e, is_of_one_day=True) for e in _blast_settings(known, with_location=False)),
        replace(_limit(known, "Limit for every receptor"), is_extra=True),
        *_blast_extras(known),
    ]


def _month(known: Known) -> list[Field]:
    days = [Field("from", "First day", kind="date"), Field("to", "Last day", kind="date")]
    limit = _limit(known, "Limit for every reading")
    return [
        Field("period", "Period", "Leave it empty for every reading.", parts=days, about="period"),
        replace(limit, is_extra="receptors" in known.options),
        *_other_file(known, "Readings"),
    ]


def _limit(known: Known, label: str, is_required: bool = False) -> Field:
    kinds = [True] if known.site.study.name == "airblast" else [False, True]
    names = [name for airblast in kinds for name in names_of_standards(airblast)]
    hint = "A number with its unit, or a standard from the list. Part several with semicolons."
    return Field(
        "limit",
        label,
        hint,
        suggestions={name: STANDARDS[name].source for name in names},
        separator=r"\s*;\s*",
        is_required=is_required,
        about=r"\blimit\b",
    )


def _blast_settings(known: Known, with_location: bool) -> list[Field]:
    if not known.model:
        return []
    scale = known.model.scale
    places = [scale.location] if with_location and scale.location else []
    kinds = [name for name in scale.kinds if name not in scale.unconfirmed]
    design = _settings(known, scale.design, "Any")
    return [
        *_settings(known, [*places, *kinds], "The worst"),
        *(replace(each, is_extra=True) for each in design),
    ]


def _blast_extras(known: Known) -> list[Field]:
    hint = "For a limit that depends on it. By default, as recorded."
    fields = [Field("frequency", "Frequency (Hz)", hint, "number", about="frequency")]
    if not known.site.sheet:
        law = [Field(name, name, kind="number", is_required=True) for name in ("K", "b")]
        units = {"": "", "metric": "mm/s or kPa, m, kg", "us": "in/s or psi, ft, lb"}
        hint = "A median law, in place of the published ones."
        fields += [
            Field("law", "A law of your own", hint, parts=law, joiner=",", about=r"\blaw\b"),
            Field("law-units", "Units of that law", choices=units),
        ]
    return [*(replace(each, is_extra=True) for each in fields), _confidence(known)]


def _mix(known: Known) -> list[Field]:
    return [
        *_requirements(known, is_required="strength" not in known.options),
        *_recipe(known, "Any"),
        *_pumping(known),
        *_mix_extras(known),
    ]


def _day(known: Known) -> list[Field]:
    strength = known.with_unit("Strength", "target")
    return [
        Field("strength", strength, kind="amount", is_required=True),
        *(replace(each, is_extra=False) for each in _recipe(known, "")),
        _safety_factor(),
        _confidence(known),
    ]


def _stopes(known: Known) -> list[Field]:
    hint = (
        "A row for each requirement, under the headings Stope, Strength (kPa) and Age (days). "
        "Tonnes, or Volume (m3), is optional."
    )
    files = {str(each): each.name for each in uploaded(known.site, "stopes")}
    if named := known.options.get("stopes"):
        files = {str(named): named.name} | files
    gravity = Field("specific-gravity", "Specific gravity", "Of the solids.", "number")
    return [
        Field("stopes", "List of stopes", hint, "file", files, is_required=True, about=r"\bline"),
        *_recipe(known, "Any"),
        *_pumping(known),
        *_mix_extras(known),
        replace(gravity, is_extra=True, about="gravity"),
        _worksheet(),
    ]


def _next(known: Known) -> list[Field]:
    schema, ranges = known.schema, []
    for role in ("binder", "solids"):
        if schema and role not in schema.roles:
            continue
        name = schema.roles[role] if schema else role
        ends = [
            Field(f"{role}-{end}", end.capitalize(), kind="number", is_required=True)
            for end in ("from", "to")
        ]
        label = schema.label(name) if schema else f"{role.capitalize()} (%)"
        is_needed = not schema and role == "binder"
        ranges.append(
            Field(
                f"range:{name}",
                f"{label}, to try",
                "" if is_needed else "Optional.",
                parts=ends,
                joiner=":",
                is_required=is_needed,
                about=re.escape(label),
            )
        )
    types = Field("range:type", "Types of binder", "Optional, as in GU, Slag.")
    return [
        *_requirements(known, is_required="strength" not in known.options),
        Field("count", "Number of mixes", kind="number", is_required=True, about="number of"),
        *ranges,
        *([replace(each, is_extra=True) for each in _recipe(known, "Any")] if schema else [types]),
        *(_pumping(known) if schema else map(_before_any_test, _pumping(known))),
        *(_mix_extras(known) if schema else []),
    ]


def _plant(known: Known) -> list[Field]:
    return [*_requirements(known, False), *_other_file(known, "Results"), _confidence(known)]


def _requirements(known: Known, is_required: bool) -> list[Field]:
    has_age = not known.schema or "age" in known.schema.roles
    strength = known.with_unit("Strength", "target")
    age = known.with_unit("Age", "age") if known.schema else "Age (days)"
    fields = []
    for number, label in enumerate(["Requirement", "Second requirement", "Third requirement"], 1):
        suffix = f".{number}" if number > 1 else ""
        parts = [
            Field(f"strength{suffix}", strength, kind="amount", is_required=True),
            Field(f"age{suffix}", age, kind="amount", is_required=has_age),
        ]
        fields.append(
            Field(
                f"requirement{suffix}",
                label,
                "Optional, such as a plug at 7 days." if number == 2 else "",
                parts=parts if has_age else parts[:1],
                is_required=is_required and number == 1,
                is_extra=number > 2,
                about=r"\b(strength|age)\b",
            )
        )
    return fields if has_age else fields[:1]


def _recipe(known: Known, unset: str) -> list[Field]:
    if not (schema := known.schema):
        return []
    names = [name for name in schema.inputs if name != schema.roles.get("age")]
    shown = [name for name in names if name != schema.roles.get("binder")]
    shown = shown if len(shown) <= _MOST_INPUTS_SHOWN else schema.text_inputs
    fields = _settings(known, names, unset)
    return [replace(e, is_extra=name not in shown) for e, name in zip(fields, names, strict=True)]


def _settings(known: Known, names: Iterable[str], unset: str) -> list[Field]:
    """`unset` says what an input is taken as while it is left empty."""
    schema, records, fields = known.model.schema, getattr(known.model, "records", None), []
    table = records.X if records else known.model.programme.table
    for name in names:
        field = Field(f"set:{name}", schema.label(name), about=re.escape(name))
        if levels := schema.levels.get(name):
            fields.append(replace(field, choices={"": unset} | {each: each for each in levels}))
            continue
        span = " to ".join(as_text(float(each)) for each in table[name].agg(["min", "max"]))
        fields.append(replace(field, hint=f"{'Optional. ' if unset else ''}Recorded: {span}."))
    return fields


def _pumping(known: Known) -> list[Field]:
    """In sight where the records have that test."""
    from studies.backfill.reading.flow import flow_headings

    tested = flow_headings(
        known.model.records.beside if known.model and known.model.records else ()
    )
    limits = [
        Field("max-solids", "Highest solids (%)", kind="number", about="solids"),
        Field(
            "max-yield-stress",
            "Highest yield stress",
            "Optional, such as 300 Pa.",
            "amount",
            about="yield",
        ),
        Field("min-slump", "Lowest slump", "Optional, such as 180 mm.", "amount", about="slump"),
    ]
    return [replace(e, is_extra=not any(test in e.label for test in tested)) for e in limits]


def _before_any_test(limit: Field) -> Field:
    hint = limit.hint and f"{limit.hint} With it, the sheet has a column for that test."
    return replace(limit, hint=hint, is_extra=not hint)


def _mix_extras(known: Known) -> list[Field]:
    hint = "For a tonne. Or one for each type or part, as in GU=140; Slag=170."
    price = Field("cost", "Price of binder", hint, separator=r"\s*;\s*|,\s+", about="price|cost")
    return [replace(price, is_extra=True), _safety_factor(), _confidence(known)]


def _safety_factor() -> Field:
    hint = "Multiplies the strength."
    return Field("safety-factor", "Safety factor", hint, "number", is_extra=True, about="safety")


def _confidence(known: Known) -> Field:
    usual = str(known.options.get("confidence", 0.95))
    others = {value: words for value, words in _CONFIDENCES.items() if value != usual}
    choices = {"": _CONFIDENCES.get(usual, usual)} | others
    return Field("confidence", "Confidence", choices=choices, is_extra=True, about="confidence")


def _other_file(known: Known, label: str) -> list[Field]:
    """For a check, which may be of rows that are not yet in the site's own sheet."""
    sheet = known.site.sheet
    files = {"": "Those in the site's sheet"} if sheet else {}
    files |= {str(each): each.name for each in uploaded(known.site, "data")}
    return [Field("data", label, "", "file", files, is_required=not sheet), _worksheet()]


def _worksheet() -> Field:
    hint = "Its name, if that workbook has several."
    return Field("sheet", "Worksheet", hint, is_extra=True, about="has no sheet")


def _has_ages(known: Known, typed: Typed) -> bool:
    return bool(known.schema and "age" in known.schema.roles)


_REPORT = Output("Full report", "output", ".html", command="report")
QUESTIONS = {
    "blasting": {
        "charge": Question(
            "Charge table",
            "The largest charge per delay at each distance, for one limit.",
            "Get the charge table",
            "charge",
            _charge,
            {
                "wall-chart": Output(
                    "Chart for the wall",
                    "chart",
                    ".pdf",
                    lambda known, typed: "," in typed.get("distance", ""),
                )
            },
            needs_records=False,
        ),
        "plan": Question(
            "Plan a shot",
            "The largest charge per delay that suits every receptor at once.",
            "Plan the shot",
            "plan",
            _plan,
            {
                "shot-sheet": Output("Shot sheet", "output", ".html"),
                "pit-map": Output(
                    "Map of the pit", "map", ".pdf", lambda known, typed: typed.get("easting")
                ),
            },
            needs_records=False,
            words=("--verbose",),
        ),
        "check": Question(
            "Check a month",
            "What was measured, against its limits: vibration and airblast together.",
            "Check the readings",
            "check",
            _month,
            {"monthly-page": Output("Monthly page", "output", ".html")},
            needs_records=False,
        ),
    },
    "backfill": {
        "mix": Question(
            "Find a mix",
            "The leanest mixes that are strong enough, and will pump.",
            "Find the mix",
            "mix",
            _mix,
            {"curves": Output("Curing curves", "chart", ".png", _has_ages), "report": _REPORT},
        ),
        "day": Question(
            "Ready day",
            "The first day from which a mix is strong enough, and stays so.",
            "Find the day",
            "days",
            _day,
            {},
        ),
        "stopes": Question(
            "Stope schedule",
            "A recipe for each stope, with the binder that it takes.",
            "Make the schedule",
            "mix",
            _stopes,
            {"report": _REPORT, "schedule": Output("Schedule in full", "output", ".csv")},
        ),
        "next": Question(
            "Next mixes",
            "The mixes whose tests should save the most binder.",
            "Propose mixes",
            "next",
            _next,
            {"lab-sheet": Output("Sheet for the laboratory", "output", ".csv")},
            needs_records=False,
        ),
        "plant": Question(
            "Plant's chart",
            "Whether every batch is strong enough, and whether strength is slipping.",
            "Check the log",
            "check",
            _plant,
            {
                "chart": Output("Strength against date", "output", ".png"),
                "page": Output("Page to print", "output", ".html"),
            },
        ),
    },
}
"""Field → its questions, by their names in an address."""
