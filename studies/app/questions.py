"""The questions on the page: for each, its command, its form, and the files that it can write."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from studies.app.forms import Field, Typed
from studies.app.sites import Site
from studies.blasting.limits.standards import STANDARDS, names_of_standards
from wrf.text import as_text

if TYPE_CHECKING:
    from studies.records.records import Schema

READING = "reading"
"""The field that chooses between vibration and airblast. It is not an option of the command."""
FILES = ("data", "stopes")
"""The fields that take an upload. The file is stored in the site's folder of the same name."""
_MAX_INPUTS_SHOWN = 4  # if a recipe has more inputs, its numeric ones start collapsed
_CONFIDENCES = {"0.9": "90%", "0.95": "95%", "0.99": "99%"}


@dataclass(frozen=True)
class FormContext:
    """What a form is built from: the site, its model and its options."""

    site: Site
    model: Any
    """The site's predictor, or None if it has no records that can be read."""
    options: dict[str, Any]
    """The options in site.toml."""

    @property
    def schema(self) -> Schema | None:
        return self.model.schema if self.model else None

    def with_unit(self, label: str, role: str) -> str:
        """The label, followed by the records' unit for that role or for the `target`."""
        if not (schema := self.schema):
            return label
        unit = schema.units.get(schema.target if role == "target" else schema.roles.get(role, ""))
        return f"{label} ({unit})" if unit else label


@dataclass(frozen=True)
class Output:
    """A file that the same question can write."""

    label: str
    option: str
    """The command's option that takes the file's path."""
    suffix: str
    """A PNG is shown with the answer, and the others are opened or saved."""
    applies: Callable[[FormContext, Typed], object] = lambda context, typed: True
    """Whether the file is offered, given the site and the form's values."""
    command: str = ""
    """The command that writes the file, if it is not the question's own."""


@dataclass(frozen=True)
class Question:
    """A screen with a form, which a command answers."""

    title: str
    purpose: str
    button: str
    command: str
    fields: Callable[[FormContext], list[Field]]
    outputs: dict[str, Output]
    needs_records: bool = True
    words: tuple[str, ...] = ()
    """Command-line arguments that the command always gets."""


def _charge_form(context: FormContext) -> list[Field]:
    distance_hint = "Several make a table and a chart, as in 200, 300, 400."
    if not context.model:
        distance_hint = "With their unit, as in 200 m, 300 m, 400 m."
    reading_choices = {"": "Ground vibration", "airblast": "Airblast"}
    offers_airblast = context.site.study.name == "ppv"
    return [
        Field(
            "distance",
            context.with_unit("Distances", "distance"),
            distance_hint,
            error_pattern="distance",
        ),
        _limit_field(context, "Limit", is_required="limit" not in context.options),
        *([Field(READING, "The limit is on", choices=reading_choices)] if offers_airblast else []),
        *_blast_input_fields(context, with_location=True),
        Field(
            "charge",
            context.with_unit("Charge per delay", "charge"),
            "In place of distances: find the nearest safe distance for this charge.",
            "amount",
            is_extra=True,
        ),
        *_extra_blast_fields(context),
    ]


def _plan_form(context: FormContext) -> list[Field]:
    coordinate_boxes = [
        Field("easting", "Easting", kind="number", is_required=True),
        Field("northing", "Northing", kind="number", is_required=True),
        Field("level", "Level", kind="number"),
    ]
    place_hint = (
        "On the receptors' grid, or click on the map. The level is for tunnels and streets."
    )
    return [
        Field(
            "at",
            "Place of the shot",
            place_hint,
            parts=coordinate_boxes,
            joiner=",",
            is_remembered=False,
            error_pattern="easting comes",
        ),
        Field(
            "charge",
            context.with_unit("Charge per delay", "charge"),
            "Optional: pass or fail the charge that you have in mind.",
            "amount",
            is_remembered=False,
        ),
        *(
            replace(each, is_remembered=False)
            for each in _blast_input_fields(context, with_location=False)
        ),
        replace(_limit_field(context, "Limit for every receptor"), is_extra=True),
        *_extra_blast_fields(context),
    ]


def _month_form(context: FormContext) -> list[Field]:
    days = [Field("from", "First day", kind="date"), Field("to", "Last day", kind="date")]
    limit = _limit_field(context, "Limit for every reading")
    return [
        Field(
            "period",
            "Period",
            "Leave it empty for every reading.",
            parts=days,
            error_pattern="period",
        ),
        replace(limit, is_extra="receptors" in context.options),
        *_data_file_fields(context, "Readings"),
    ]


def _limit_field(context: FormContext, label: str, is_required: bool = False) -> Field:
    # An airblast site is offered only airblast standards, and a vibration site both kinds.
    airblast_flags = [True] if context.site.study.name == "airblast" else [False, True]
    names = [name for airblast in airblast_flags for name in names_of_standards(airblast)]
    hint = "A number with its unit, or a standard from the list. Separate several with semicolons."
    return Field(
        "limit",
        label,
        hint,
        suggestions={name: STANDARDS[name].source for name in names},
        separator=r"\s*;\s*",
        is_required=is_required,
        error_pattern=r"\blimit\b",
    )


def _blast_input_fields(context: FormContext, with_location: bool) -> list[Field]:
    if not context.model:
        return []
    scale = context.model.scale
    location_columns = [scale.location] if with_location and scale.location else []
    kind_columns = [name for name in scale.kinds if name not in scale.unconfirmed]
    design_fields = _input_fields(context, scale.design, "Any")
    return [
        *_input_fields(context, [*location_columns, *kind_columns], "The worst"),
        *(replace(each, is_extra=True) for each in design_fields),
    ]


def _extra_blast_fields(context: FormContext) -> list[Field]:
    hint = "For a limit that depends on it. By default, as recorded."
    fields = [Field("frequency", "Frequency (Hz)", hint, "number", error_pattern="frequency")]
    if not context.site.sheet:
        law = [Field(name, name, kind="number", is_required=True) for name in ("K", "b")]
        units = {"": "", "metric": "mm/s or kPa, m, kg", "us": "in/s or psi, ft, lb"}
        hint = "A median law, in place of the published ones."
        fields += [
            Field(
                "law", "A law of your own", hint, parts=law, joiner=",", error_pattern=r"\blaw\b"
            ),
            Field("law-units", "Units of that law", choices=units),
        ]
    return [*(replace(each, is_extra=True) for each in fields), _confidence_field(context)]


def _mix_form(context: FormContext) -> list[Field]:
    return [
        *_requirement_fields(context, is_required="strength" not in context.options),
        *_recipe_fields(context, "Any"),
        *_pumping_fields(context),
        *_extra_mix_fields(context),
    ]


def _day_form(context: FormContext) -> list[Field]:
    strength = context.with_unit("Strength", "target")
    return [
        Field("strength", strength, kind="amount", is_required=True),
        *(replace(each, is_extra=False) for each in _recipe_fields(context, "")),
        _safety_factor_field(),
        _confidence_field(context),
    ]


def _stopes_form(context: FormContext) -> list[Field]:
    hint = (
        "A row for each requirement, under the headings Stope, Strength (kPa) and Age (days). "
        "Tonnes, or Volume (m3), is optional."
    )
    files = {str(each): each.name for each in context.site.uploaded("stopes")}
    if default_file := context.options.get("stopes"):
        files = {str(default_file): default_file.name} | files
    gravity = Field("specific-gravity", "Specific gravity", "Of the solids.", "number")
    return [
        Field(
            "stopes",
            "List of stopes",
            hint,
            "file",
            files,
            is_required=True,
            error_pattern=r"\bline",
        ),
        *_recipe_fields(context, "Any"),
        *_pumping_fields(context),
        *_extra_mix_fields(context),
        replace(gravity, is_extra=True, error_pattern="gravity"),
        _worksheet_field(),
    ]


def _next_form(context: FormContext) -> list[Field]:
    schema, range_fields = context.schema, []
    for role in ("binder", "solids"):
        if schema and role not in schema.roles:
            continue
        name = schema.roles[role] if schema else role
        end_boxes = [
            Field(f"{role}-{end}", end.capitalize(), kind="number", is_required=True)
            for end in ("from", "to")
        ]
        label = schema.label(name) if schema else f"{role.capitalize()} (%)"
        is_needed = not schema and role == "binder"
        range_fields.append(
            Field(
                f"range:{name}",
                f"{label}, to try",
                "" if is_needed else "Optional.",
                parts=end_boxes,
                joiner=":",
                is_required=is_needed,
                error_pattern=re.escape(label),
            )
        )
    binder_types = Field("range:type", "Types of binder", "Optional, as in GU, Slag.")
    return [
        *_requirement_fields(context, is_required="strength" not in context.options),
        Field(
            "count", "Number of mixes", kind="number", is_required=True, error_pattern="number of"
        ),
        *range_fields,
        *(
            [replace(each, is_extra=True) for each in _recipe_fields(context, "Any")]
            if schema
            else [binder_types]
        ),
        *(
            _pumping_fields(context)
            if schema
            else map(_for_new_laboratory, _pumping_fields(context))
        ),
        *(_extra_mix_fields(context) if schema else []),
    ]


def _plant_form(context: FormContext) -> list[Field]:
    return [
        *_requirement_fields(context, False),
        *_data_file_fields(context, "Results"),
        _confidence_field(context),
    ]


def _requirement_fields(context: FormContext, is_required: bool) -> list[Field]:
    has_age = not context.schema or "age" in context.schema.roles
    strength = context.with_unit("Strength", "target")
    age = context.with_unit("Age", "age") if context.schema else "Age (days)"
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
                error_pattern=r"\b(strength|age)\b",
            )
        )
    return fields if has_age else fields[:1]


def _recipe_fields(context: FormContext, empty_label: str) -> list[Field]:
    if not (schema := context.schema):
        return []
    names = [name for name in schema.inputs if name != schema.roles.get("age")]
    expanded_inputs = [name for name in names if name != schema.roles.get("binder")]
    expanded_inputs = (
        expanded_inputs if len(expanded_inputs) <= _MAX_INPUTS_SHOWN else schema.text_inputs
    )
    fields = _input_fields(context, names, empty_label)
    return [
        replace(each, is_extra=name not in expanded_inputs)
        for each, name in zip(fields, names, strict=True)
    ]


def _input_fields(context: FormContext, names: Iterable[str], empty_label: str) -> list[Field]:
    """A `--set` field for each input. `empty_label` labels the choice of no value, as “Any”."""
    schema, records, fields = context.model.schema, getattr(context.model, "records", None), []
    table = records.X if records else context.model.programme.table
    for name in names:
        field = Field(f"set:{name}", schema.label(name), error_pattern=re.escape(name))
        if levels := schema.levels.get(name):
            fields.append(
                replace(field, choices={"": empty_label} | {each: each for each in levels})
            )
            continue
        recorded_range = " to ".join(
            as_text(float(each)) for each in table[name].agg(["min", "max"])
        )
        fields.append(
            replace(field, hint=f"{'Optional. ' if empty_label else ''}Recorded: {recorded_range}.")
        )
    return fields


def _pumping_fields(context: FormContext) -> list[Field]:
    """The limits on pumping. Each starts collapsed, unless the records have results of its test."""
    from studies.backfill.reading.flow import flow_headings

    recorded_tests = flow_headings(
        context.model.records.beside if context.model and context.model.records else ()
    )
    limits = [
        Field("max-solids", "Highest solids (%)", kind="number", error_pattern="solids"),
        Field(
            "max-yield-stress",
            "Highest yield stress",
            "Optional, such as 300 Pa.",
            "amount",
            error_pattern="yield",
        ),
        Field(
            "min-slump",
            "Lowest slump",
            "Optional, such as 180 mm.",
            "amount",
            error_pattern="slump",
        ),
    ]
    return [
        replace(each, is_extra=not any(test in each.label for test in recorded_tests))
        for each in limits
    ]


def _for_new_laboratory(limit: Field) -> Field:
    """A limit on pumping, as it is offered to a laboratory that has no records yet."""
    hint = limit.hint and f"{limit.hint} With it, the sheet has a column for that test."
    return replace(limit, hint=hint, is_extra=not hint)


def _extra_mix_fields(context: FormContext) -> list[Field]:
    hint = "For a tonne. Or one for each type or part, as in GU=140; Slag=170."
    price = Field(
        "cost", "Price of binder", hint, separator=r"\s*;\s*|,\s+", error_pattern="price|cost"
    )
    return [replace(price, is_extra=True), _safety_factor_field(), _confidence_field(context)]


def _safety_factor_field() -> Field:
    hint = "Multiplies the strength."
    return Field(
        "safety-factor", "Safety factor", hint, "number", is_extra=True, error_pattern="safety"
    )


def _confidence_field(context: FormContext) -> Field:
    default = str(context.options.get("confidence", 0.95))
    other_choices = {value: label for value, label in _CONFIDENCES.items() if value != default}
    choices = {"": _CONFIDENCES.get(default, default)} | other_choices
    return Field(
        "confidence", "Confidence", choices=choices, is_extra=True, error_pattern="confidence"
    )


def _data_file_fields(context: FormContext, label: str) -> list[Field]:
    """The file to check, which may have rows that are not yet in the site's own sheet."""
    sheet = context.site.sheet
    files = {"": "Those in the site's sheet"} if sheet else {}
    files |= {str(each): each.name for each in context.site.uploaded("data")}
    return [Field("data", label, "", "file", files, is_required=not sheet), _worksheet_field()]


def _worksheet_field() -> Field:
    hint = "Its name, if that workbook has several."
    return Field("sheet", "Worksheet", hint, is_extra=True, error_pattern="has no sheet")


def _has_ages(context: FormContext, typed: Typed) -> bool:
    return bool(context.schema and "age" in context.schema.roles)


_REPORT = Output("Full report", "output", ".html", command="report")
QUESTIONS = {
    "blasting": {
        "charge": Question(
            "Charge table",
            "The largest charge per delay at each distance, for one limit.",
            "Get the charge table",
            "charge",
            _charge_form,
            {
                "wall-chart": Output(
                    "Chart for the wall",
                    "chart",
                    ".pdf",
                    lambda context, typed: "," in typed.get("distance", ""),
                )
            },
            needs_records=False,
        ),
        "plan": Question(
            "Plan a shot",
            "The largest charge per delay that suits every receptor at once.",
            "Plan the shot",
            "plan",
            _plan_form,
            {
                "shot-sheet": Output("Shot sheet", "output", ".html"),
                "pit-map": Output(
                    "Map of the pit", "map", ".pdf", lambda context, typed: typed.get("easting")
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
            _month_form,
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
            _mix_form,
            {"curves": Output("Curing curves", "chart", ".png", _has_ages), "report": _REPORT},
        ),
        "day": Question(
            "Ready day",
            "The first day from which a mix is strong enough, and stays so.",
            "Find the day",
            "days",
            _day_form,
            {},
        ),
        "stopes": Question(
            "Stope schedule",
            "A recipe for each stope, with the binder that it takes.",
            "Make the schedule",
            "mix",
            _stopes_form,
            {"report": _REPORT, "schedule": Output("Schedule in full", "output", ".csv")},
        ),
        "next": Question(
            "Next mixes",
            "The mixes whose tests should save the most binder.",
            "Propose mixes",
            "next",
            _next_form,
            {"lab-sheet": Output("Sheet for the laboratory", "output", ".csv")},
            needs_records=False,
        ),
        "plant": Question(
            "Plant's chart",
            "Whether every batch is strong enough, and whether strength is slipping.",
            "Check the log",
            "check",
            _plant_form,
            {
                "chart": Output("Strength against date", "output", ".png"),
                "page": Output("Page to print", "output", ".html"),
            },
        ),
    },
}
"""`blasting` or `backfill` → its questions, by their names in the URL."""
