"""The questions on the page: for each, its command, its form, and the files that it can write.

A column's role is what it holds, such as "distance" or "age". The target is the column to predict.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from studies.app.forms import Field, FormValues
from studies.app.sites import Site
from studies.blasting.limits.standards import STANDARDS, names_of_standards
from wrf.text import as_text

QUANTITY_FIELD = "reading"
"""The name of the field that chooses between vibration and airblast. No command has that option."""
FILE_FIELDS = ("data", "stopes")
"""The names of the fields that take an upload, and of the site's subfolders that store it."""
_MAX_INPUTS_EXPANDED = 4
"""With more inputs than this besides binder and age, the numeric ones are collapsed."""
_CONFIDENCE_LABELS = {"0.9": "90%", "0.95": "95%", "0.99": "99%"}

# Shorthands that make a `Field`
_collapsed_field = partial(Field, is_collapsed=True)
_required_number = partial(Field, kind="number", is_required=True)

_SAFETY_FACTOR = _collapsed_field(
    "safety-factor", "Safety factor", "Multiplies the strength.", "number"
)
_WORKSHEET = _collapsed_field(
    "sheet", "Worksheet", "Its name, if that workbook has several.", error_pattern="has no sheet"
)


@dataclass(frozen=True)
class FormContext:
    """What a form is built from."""

    site: Site
    options: dict[str, Any]
    """The options in the site's site.toml."""
    model: Any = None
    """The site's predictor, or None if it has no records that can be read."""

    def with_unit(self, label: str, role: str) -> str:
        """The label, followed by the records' unit for that role or for the `target`."""
        if not self.model:
            return label
        schema = self.model.schema
        unit = schema.units.get(schema.target if role == "target" else schema.roles.get(role))
        return f"{label} ({unit})" if unit else label

    def lacks_role(self, role: str) -> bool:
        """Whether there are records, and none of their columns has this role."""
        return bool(self.model) and role not in self.model.schema.roles


@dataclass(frozen=True)
class Output:
    """A file that a question can write beside its answer."""

    label: str
    option: str
    """The command's option that takes the file's path."""
    suffix: str
    """A PNG is shown with the answer, and the others are opened or saved."""
    is_offered: Callable[[FormContext, FormValues], bool] = lambda context, typed: True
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
    """The command's name, and any options that it always gets."""
    fields: Callable[[FormContext], list[Field]]
    outputs: dict[str, Output]
    """The files that it can write, by their names in the URL."""
    needs_records: bool = True
    """Whether the form is withheld until the site has a sheet."""


def _charge_form(context: FormContext) -> list[Field]:
    distance_hint = "Several make a table and a chart, as in 200, 300, 400."
    if not context.model:
        distance_hint = "With their unit, as in 200 m, 300 m, 400 m."
    fields = [
        Field("distance", context.with_unit("Distances", "distance"), distance_hint),
        _limit_field(context, "Limit", is_required="limit" not in context.options),
    ]
    if context.site.study.name == "ppv":
        quantities = {"": "Ground vibration", "airblast": "Airblast"}
        fields.append(Field(QUANTITY_FIELD, "The limit is on", choices=quantities))
    charge_hint = "In place of distances: find the nearest safe distance for this charge."
    charge = _charge_field(context, charge_hint, is_collapsed=True)
    fields += _blast_input_fields(context, with_location=True)
    return [*fields, charge, *_collapsed_blast_fields(context)]


def _plan_form(context: FormContext) -> list[Field]:
    axes = [_required_number("easting", "Easting"), _required_number("northing", "Northing")]
    axes.append(Field("level", "Level", kind="number"))  # the elevation
    hint = "On the receptors' grid, or click on the map. The level is for tunnels and streets."
    place = Field("at", "Place of the shot", hint, parts=axes, joiner=",")
    shot_fields = [
        replace(place, error_pattern="easting comes"),
        _charge_field(context, "Optional: pass or fail the charge that you have in mind."),
        *_blast_input_fields(context, with_location=False),
    ]
    # The last shot's values must not be taken for this one's.
    shot_fields = [replace(each, is_remembered=False) for each in shot_fields]
    limit = _limit_field(context, "Limit for every receptor", is_collapsed=True)
    return [*shot_fields, limit, *_collapsed_blast_fields(context)]


def _month_check_form(context: FormContext) -> list[Field]:
    days = [Field("from", "First day", kind="date"), Field("to", "Last day", kind="date")]
    period = Field("period", "Period", "Leave it empty for every reading.", parts=days)
    has_receptors = "receptors" in context.options
    limit = _limit_field(context, "Limit for every reading", is_collapsed=has_receptors)
    return [period, limit, _file_to_check_field(context, "Readings"), _WORKSHEET]


def _charge_field(context: FormContext, hint: str, **attributes: Any) -> Field:
    label = context.with_unit("Charge per delay", "charge")
    return Field("charge", label, hint, "amount", **attributes)


def _limit_field(context: FormContext, label: str, **attributes: Any) -> Field:
    names = names_of_standards(airblast=True)  # every site may ask about airblast
    if context.site.study.name == "ppv":
        names = [*names_of_standards(airblast=False), *names]
    standards = {name: STANDARDS[name].source for name in names}
    hint = "A number with its unit, or a standard from the list. Separate several with semicolons."
    return Field("limit", label, hint, suggestions=standards, separator=r"\s*;\s*", **attributes)


def _blast_input_fields(context: FormContext, with_location: bool) -> list[Field]:
    """The fields that fix the monitor's location, the kind of blast and its design."""
    if not context.model:
        return []
    scale = context.model.scale  # has the names of those columns
    columns = [scale.location] if with_location and scale.location else []
    # A kind of blast is unconfirmed until the user says that it is known before the shot.
    columns += [name for name in scale.kinds if name not in scale.unconfirmed]
    fields = [_input_field(context, name, "The worst", is_collapsed=False) for name in columns]
    return fields + [_input_field(context, name, "Any", is_collapsed=True) for name in scale.design]


def _collapsed_blast_fields(context: FormContext) -> list[Field]:
    hint = "For a limit that depends on it. By default, as recorded."
    fields = [_collapsed_field("frequency", "Frequency (Hz)", hint, "number")]
    if not context.site.sheet:
        hint = "A median law, in place of the published ones."
        constants = [_required_number("K", "K"), _required_number("b", "b")]
        units = {"": "", "metric": "mm/s or kPa, m, kg", "us": "in/s or psi, ft, lb"}
        fields.append(
            _collapsed_field("law", "A law of your own", hint, parts=constants, joiner=",")
        )
        fields.append(_collapsed_field("law-units", "Units of that law", choices=units))
    return [*fields, _confidence_field(context)]


def _mix_form(context: FormContext) -> list[Field]:
    fields = _requirement_fields(context, is_required="strength" not in context.options)
    fields += _recipe_fields(context, "Any")
    return [*fields, *_pumping_fields(context), *_collapsed_mix_fields(context)]


def _ready_day_form(context: FormContext) -> list[Field]:
    label = context.with_unit("Strength", "target")
    strength = Field("strength", label, kind="amount", is_required=True)
    recipe = [replace(each, is_collapsed=False) for each in _recipe_fields(context, "")]
    return [strength, *recipe, _SAFETY_FACTOR, _confidence_field(context)]


def _stopes_form(context: FormContext) -> list[Field]:
    hint = (
        "A row for each requirement, under the headings Stope, Strength (kPa) and Age (days). "
        "Tonnes, or Volume (m3), is optional."
    )
    paths = [context.options.get("stopes"), *context.site.uploaded("stopes")]
    files = {str(path): path.name for path in paths if path}
    stopes = Field("stopes", "List of stopes", hint, "file", files, is_required=True)
    return [
        replace(stopes, error_pattern=r"\bline"),
        *_recipe_fields(context, "Any"),
        *_pumping_fields(context),
        *_collapsed_mix_fields(context),
        _collapsed_field("specific-gravity", "Specific gravity", "Of the solids.", "number"),
        _WORKSHEET,
    ]


def _next_mixes_form(context: FormContext) -> list[Field]:
    fields = _requirement_fields(context, is_required="strength" not in context.options)
    fields.append(_required_number("count", "Number of mixes", error_pattern="number of"))
    roles = [role for role in ("binder", "solids") if not context.lacks_role(role)]
    fields += [_range_field(context, role) for role in roles]
    if not context.model:
        binder_types = Field("range:type", "Types of binder", "Optional, as in GU, Slag.")
        remark = "With it, the sheet has a column for that test."
        max_solids, *test_limits = _pumping_fields(context)
        test_limits = [replace(each, hint=f"{each.hint} {remark}") for each in test_limits]
        return [*fields, binder_types, replace(max_solids, is_collapsed=True), *test_limits]
    recipe = [replace(each, is_collapsed=True) for each in _recipe_fields(context, "Any")]
    return [*fields, *recipe, *_pumping_fields(context), *_collapsed_mix_fields(context)]


def _plant_check_form(context: FormContext) -> list[Field]:
    fields = _requirement_fields(context, is_required=False)
    fields.append(_file_to_check_field(context, "Results"))
    return [*fields, _WORKSHEET, _confidence_field(context)]


def _requirement_fields(context: FormContext, is_required: bool) -> list[Field]:
    """Up to three pairs of a strength and an age. `is_required` is_offered to the first pair."""
    required_amount = partial(Field, kind="amount", is_required=True)
    strength_label = context.with_unit("Strength", "target")
    age_label = context.with_unit("Age", "age") if context.model else "Age (days)"

    def pair(suffix: str, label: str, **attributes: Any) -> Field:
        parts = [required_amount(f"strength{suffix}", strength_label)]
        if not context.lacks_role("age"):
            parts.append(required_amount(f"age{suffix}", age_label))
        pattern = r"\b(strength|age)\b"
        return Field(f"pair{suffix}", label, parts=parts, error_pattern=pattern, **attributes)

    first = pair("", "Requirement", is_required=is_required)
    second = pair(".2", "Second requirement", hint="Optional, such as a plug at 7 days.")
    third = pair(".3", "Third requirement", is_collapsed=True)
    return [first] if context.lacks_role("age") else [first, second, third]


def _range_field(context: FormContext, role: str) -> Field:
    """The range within which the next mixes may vary their binder or their solids."""
    if context.model:
        column = context.model.schema.roles[role]
        label = context.model.schema.label(column)
    else:
        column, label = role, f"{role.capitalize()} (%)"
    ends = [_required_number(f"{role}-from", "From"), _required_number(f"{role}-to", "To")]
    field = Field(f"range:{column}", f"{label}, to try", "Optional.", parts=ends, joiner=":")
    if role == "binder" and not context.model:
        return replace(field, hint="", is_required=True)
    return field


def _recipe_fields(context: FormContext, empty_label: str) -> list[Field]:
    """A field for each input but age. The binder's is collapsed, as it is usually solved for."""
    if not context.model:
        return []
    schema = context.model.schema
    names = [name for name in schema.inputs if name != schema.roles.get("age")]
    expanded_names = [name for name in names if name != schema.roles.get("binder")]
    if len(expanded_names) > _MAX_INPUTS_EXPANDED:
        expanded_names = schema.text_inputs
    return [_input_field(context, name, empty_label, name not in expanded_names) for name in names]


def _input_field(context: FormContext, name: str, empty_label: str, is_collapsed: bool) -> Field:
    """The `--set` field of an input.

    `empty_label` labels the choice of no value, as “Any”. Without one, the field's hint does not
    call it optional.
    """
    model = context.model
    field = Field(f"set:{name}", model.schema.label(name), is_collapsed=is_collapsed)
    if levels := model.schema.levels.get(name):
        return replace(field, choices={"": empty_label} | {each: each for each in levels})
    # A backfill model may lack its records. Its `programme` still has the mixes that were tested.
    recorded_inputs = model.records.X if model.records else model.programme.table
    values = recorded_inputs[name]
    hint = f"Recorded: {as_text(float(values.min()))} to {as_text(float(values.max()))}."
    return replace(field, hint=f"Optional. {hint}" if empty_label else hint)


def _pumping_fields(context: FormContext) -> list[Field]:
    """The limits on pumping. With records, a limit is collapsed unless they hold its flow test."""
    from studies.backfill.reading.flow import flow_headings

    limits = [
        Field("max-solids", "Highest solids (%)", kind="number"),
        Field("max-yield-stress", "Highest yield stress", "Optional, such as 300 Pa.", "amount"),
        Field("min-slump", "Lowest slump", "Optional, such as 180 mm.", "amount"),
    ]
    if not context.model:
        return limits
    records = context.model.records
    # `beside` has the measurements that the records hold in addition to the target.
    test_names = flow_headings(records.beside if records else ())  # such as "slump"
    tested_limits = [each for each in limits if any(name in each.label for name in test_names)]
    return [replace(each, is_collapsed=each not in tested_limits) for each in limits]


def _collapsed_mix_fields(context: FormContext) -> list[Field]:
    hint = "For a tonne. Or one for each type or part, as in GU=140; Slag=170."
    price = _collapsed_field("cost", "Price of binder", hint, separator=r"\s*;\s*|,\s+")
    return [replace(price, error_pattern="price|cost"), _SAFETY_FACTOR, _confidence_field(context)]


def _confidence_field(context: FormContext) -> Field:
    """The site's default comes first. Its value is empty, so that it gives no option."""
    default = str(context.options.get("confidence", 0.95))
    choices = {"": _CONFIDENCE_LABELS.get(default, default)}
    choices |= {value: label for value, label in _CONFIDENCE_LABELS.items() if value != default}
    return _collapsed_field("confidence", "Confidence", choices=choices)


def _file_to_check_field(context: FormContext, label: str) -> Field:
    """The choice of the file to check: the site's sheet, or an upload with newer rows."""
    sheet = context.site.sheet
    files = {"": "Those in the site's sheet"} if sheet else {}
    files |= {str(each): each.name for each in context.site.uploaded("data")}
    return Field("data", label, "", "file", files, is_required=not sheet)


_WALL_CHART = Output(
    "Chart for the wall", "chart", ".pdf", lambda _, typed: "," in typed.get("distance", "")
)
_PIT_MAP = Output("Map of the pit", "map", ".pdf", lambda _, typed: "easting" in typed)
_CURVES = Output("Curing curves", "chart", ".png", lambda context, _: not context.lacks_role("age"))
_REPORT = Output("Full report", "output", ".html", command="report")
QUESTIONS = {
    "blasting": {
        "charge": Question(
            "Charge table",
            "The largest charge per delay at each distance, for one limit.",
            "Get the charge table",
            "charge",
            _charge_form,
            {"wall-chart": _WALL_CHART},
            needs_records=False,
        ),
        "plan": Question(
            "Plan a shot",
            "The largest charge per delay that suits every receptor at once.",
            "Plan the shot",
            "plan --verbose",
            _plan_form,
            {"shot-sheet": Output("Shot sheet", "output", ".html"), "pit-map": _PIT_MAP},
            needs_records=False,
        ),
        "check": Question(
            "Check a month",
            "What was measured, against its limits: vibration and airblast together.",
            "Check the readings",
            "check",
            _month_check_form,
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
            {"curves": _CURVES, "report": _REPORT},
        ),
        "day": Question(
            "Ready day",
            "The first day from which a mix is strong enough, and stays so.",
            "Find the day",
            "days",
            _ready_day_form,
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
            _next_mixes_form,
            {"lab-sheet": Output("Sheet for the laboratory", "output", ".csv")},
            needs_records=False,
        ),
        "plant": Question(
            "Plant's chart",
            "Whether every batch is strong enough, and whether strength is slipping.",
            "Check the log",
            "check",
            _plant_check_form,
            {
                "chart": Output("Strength against date", "output", ".png"),
                "page": Output("Page to print", "output", ".html"),
            },
        ),
    },
}
"""`blasting` or `backfill` → its questions, by their names in the URL."""
