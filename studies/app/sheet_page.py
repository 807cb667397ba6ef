"""The Sheet screen: it takes the site's records, and lets the user change roles and units.

A column's role is what it holds, such as the distance. The target is the column to predict, and
the group is the column that names each row's blast or mix. "ppv" is the study of ground vibration.
"""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from flask import abort, request
from flask.typing import ResponseReturnValue

from studies.app.open_points import arrange_findings, decisions_from_form
from studies.app.rendering import TextTable, redirect_to, render_screen
from studies.app.sites import SHEETS, Site, editing
from studies.app.uploads import joined_workbook, store_upload, tables_in, upload_of
from studies.app.wording import options_in
from studies.current import answering, latest_study, options_now
from studies.findings import Decision
from studies.home.site_file import read_site_file
from studies.records.columns import holds_numbers, unit_of
from studies.records.layout import Role
from studies.records.records import Records
from studies.records.roles import match_name
from studies.records.tidying import with_settled_units
from studies.records.units import find_unit, units_like
from studies.runs.plan import gather_records
from studies.spec.options import Options, options_from, reading_keys
from studies.spec.provenance import Provenance
from studies.spec.study import shipped
from wrf.errors import InputError
from wrf.tables.table import Table

# A column's *use* is either a role's key in site.toml, such as `distance-column`, or one of these.
INPUT = "input"
NO_INPUT = "no input"
AIRBLAST = "airblast"  # the target of the airblast study, and also that study's name


@dataclass(frozen=True)
class ColumnUse:
    """A column of the sheet, with its role and unit as the screen shows them."""

    heading: str
    name: str
    """The heading, with the unit that the user gave the column, if any."""
    use: str
    """Its role or other use, which is empty if it is not known."""
    unused_reason: str
    """Why the column is not an input, or empty."""
    unit: str
    unit_choices: list[str]
    """The units that it can be given. A column of text has none."""


@dataclass
class ParsedSheet:
    """The result of reading the sheet. A sheet that is refused may still have a `table` to show."""

    table: Table | None = None
    worksheets: list[str] = field(default_factory=list)
    worksheet: str = ""
    """The worksheet that was read or that site.toml names, if any."""
    records: Records | None = None
    provenance: Provenance = field(default_factory=Provenance)
    refusal: str = ""


def sheet(site: Site) -> ResponseReturnValue:
    """Show how the sheet is read, after making any change that a form asks for."""
    mistakes = {}
    if request.method == "POST":
        action = request.form.get("action", "")
        try:
            _change_sheet(site, action)
            return redirect_to("sheet", done=action)
        except InputError as refusal:
            mistakes[action] = str(refusal)
    status = 400 if mistakes else 200
    if not (path := site.sheet):
        return render_screen("sheet", mistakes=mistakes), status
    parsed = _read_sheet(site, path)
    records, table = parsed.records, parsed.table
    rows = TextTable.as_written(table, range(len(table))) if table else None
    left_out = _left_out(parsed)
    provenance = replace(parsed.provenance, source=records.source if records else "")
    findings = arrange_findings(parsed.provenance.findings, site, provenance)
    earlier_to_join = None
    if findings.open_points or parsed.refusal:  # a sheet of only new rows cannot answer by itself
        earlier_to_join, _ = _joined_to_earlier(site, path) or (None, None)
    page = render_screen(
        "sheet",
        [left_out, *findings.tables, *([rows] if rows else [])],
        mistakes=mistakes,
        path=path,
        other_sheets=site.other_sheets,
        earlier_to_join=earlier_to_join,
        parsed=parsed,
        rows=rows,
        first_row=max(request.args.get("start", 0, int), 0),
        unused_lines={line for line, extent, _ in left_out.rows if extent == "the row"},
        left_out=left_out,
        columns=_column_uses(site, parsed),
        main_roles=_main_roles(site, records) if records else {},
        uses=_uses_offered(site),
        has_changed_columns=_has_changed_columns(site),
        findings=findings,
        replies=site.toml.decisions.entries,
    )
    return page, status


def _left_out(parsed: ParsedSheet) -> TextTable:
    """Each row and cell that is not used, with its reason, in the order of the file."""
    records, table = parsed.records, parsed.table
    reason_by_line = {each.line: each.reason for each in records.left_out} if records else {}
    reason_by_line |= table.skipped if table else {}
    rows = [[str(line), "the row", reason] for line, reason in reason_by_line.items()]
    if records:
        rows += [[str(each.line), "a cell", each.reason] for each in records.cells_left_out]
    return TextTable("Left out", ["line", "what", "why"], sorted(rows, key=lambda row: int(row[0])))


def _change_sheet(site: Site, action: str) -> None:
    """Do what one of the screen's forms asks."""
    form, path = request.form, site.sheet
    if action in ("upload", "earlier"):  # "earlier" goes back to one of the site's other sheets
        chosen_path = Path(form.get("path", ""))
        if upload := upload_of("file"):
            chosen_path = store_upload(site, SHEETS, *upload)
        elif chosen_path not in (path, *site.other_sheets):
            raise InputError("Choose a file first.")
        _adopt_sheet(site, chosen_path)
    elif action == "join" and path:
        if not (earlier_and_content := _joined_to_earlier(site, path)):
            raise InputError("The sheet has changed meanwhile, so nothing was added.")
        earlier, content = earlier_and_content
        _adopt_sheet(site, store_upload(site, SHEETS, f"{earlier.stem}.xlsx", io.BytesIO(content)))
    elif action == "worksheet":
        site.set_options({"sheet": form.get("worksheet") or None})
    elif action == "columns" and path:
        parsed = _read_sheet(site, path)
        if parsed.table is None:
            raise InputError(parsed.refusal)
        uses, units = _changed_in_form("use"), _changed_in_form("unit")
        if missing_headings := {*uses, *units} - set(parsed.table.columns):
            heading = min(missing_headings)
            raise InputError(f"The sheet has changed meanwhile, and has no column '{heading}'.")
        _change_uses(site, parsed, uses)
        _change_units(site, units)
    elif action == "reset":
        _reset_columns(site)
    elif action == "withdraw":
        with editing(site.home) as edit:
            for reply in decisions_from_form("reply"):
                edit.withdraw(reply, site.study.name)
    else:
        abort(400)


def _read_sheet(site: Site, path: Path) -> ParsedSheet:
    """Read the sheet just as the site's questions read it."""
    parsed, tables = ParsedSheet(), {}
    study, site_file = site.study, site.toml
    try:
        tables = tables_in(path)
        options = options_now(study, latest_study(study, site.home, site_file), site_file, path)
        parsed.records = gather_records(study, options)
        parsed.provenance = answering(study, site.home).provenance
    except InputError as refusal:
        parsed.refusal = str(refusal)
    # Show the worksheet that was read, or else the one in site.toml, or else the longest.
    source = parsed.records.source if parsed.records else None
    names = [name for name, table in tables.items() if table.name == source]
    names += [name for name in tables if name == site_file.options.get("sheet")]
    parsed.worksheets, parsed.worksheet = list(tables), next(iter(names), "")
    parsed.table = tables[names[0]] if names else max(tables.values(), key=len, default=None)
    return parsed


def _adopt_sheet(site: Site, path: Path) -> None:
    """Make a sheet the site's records. The user's decisions and column roles carry over."""
    tables = tables_in(path)
    if site.sheet and site.sheet != path:
        earlier_paths = [site.relative(each) for each in (site.sheet, *site.other_sheets)]
        site.remember(SHEETS, {"earlier": earlier_paths})
    options: dict[str, Any] = {"data": site.relative(path)}
    if site.toml.options.get("sheet") not in tables:
        options["sheet"] = None
    is_first_sheet = site.study.name == "ppv" and site.sheet is None
    # A first sheet that has only airblast makes this a site of airblast.
    if is_first_sheet and not _can_read("ppv", path) and _can_read(AIRBLAST, path):
        site.set_options(options, AIRBLAST)
        with editing(site.home) as edit:
            if not edit.table("ppv"):  # even an empty table would mark a site of vibration
                del edit.document["ppv"]
    else:
        site.set_options(options)


def _can_read(study: str, path: Path) -> bool:
    with suppress(InputError):
        return bool(gather_records(shipped(study), Options(data=path)))
    return False


def _joined_to_earlier(site: Site, path: Path) -> tuple[Path, bytes] | None:
    """The previous sheet and a workbook of both, if the sheet at `path` has only new rows."""
    earlier = next(iter(site.other_sheets), None)
    with suppress(InputError):
        if earlier and (content := joined_workbook(site, earlier, path)):
            return earlier, content
    return None


def _roles(site: Site) -> dict[str, Role]:
    """The roles that a column can be given, by their keys in site.toml.

    A vibration site also has `AIRBLAST`, which is written as the airblast study's `target`.
    """
    layout = site.study.layout
    all_roles = (layout.target, *layout.roles, layout.group)
    roles = {role.option.removeprefix("--"): role for role in all_roles}
    if site.study.name == "ppv":
        roles[AIRBLAST] = shipped(AIRBLAST).layout.target
    return roles


def _main_roles(site: Site, records: Records) -> dict[str, str]:
    """The label of the target and of each role → its column and unit, for the user to look over.

    Roles that come in pairs, such as an easting with its `partner` the northing, are left out.
    """
    schema, layout = records.schema, site.study.layout
    columns = {layout.target: schema.target}
    columns |= {role: schema.roles.get(role.name, "") for role in layout.roles if not role.partner}
    descriptions = {}
    for role, name in columns.items():
        if name:
            remark = "" if role.text or name in schema.units else ", with no unit"
            descriptions[role.label.capitalize()] = schema.label(name) + remark
    return descriptions


def _uses_offered(site: Site) -> dict[str, str]:
    """Each use that a column can be given → its label."""
    roles = {key: role.label.capitalize() for key, role in _roles(site).items()}
    return roles | {INPUT: "Another input", NO_INPUT: "Not an input"}


def _column_uses(site: Site, parsed: ParsedSheet) -> list[ColumnUse]:
    if parsed.table is None:
        return []
    table, records, roles = parsed.table, parsed.records, _roles(site)
    with suppress(InputError):  # `parsed.refusal` already has this error
        table = with_settled_units(table, site.toml.decisions)
    uses = _uses_in_records(site, records) if records else _uses_in_site_file(site, table)
    column_uses = []
    for heading, column in zip(parsed.table.columns, table.columns.values(), strict=True):
        use, unit = uses.get(column.name, ""), unit_of(column) or ""
        unused_reason = records.unused.get(column.name, "") if records and use == NO_INPUT else ""
        choices = list(roles[use].units) if use in roles else units_like(unit or None)
        has_any_number = holds_numbers(column, share=0)
        if not has_any_number or (use in roles and roles[use].text):
            choices = []
        if unit:
            choices = list(dict.fromkeys([unit, *choices]))
        column_uses.append(ColumnUse(heading, column.name, use, unused_reason, unit, choices))
    return column_uses


def _uses_in_records(site: Site, records: Records) -> dict[str, str]:
    """Each column's name → its use in the records."""
    schema = records.schema
    key_by_role = {role.name: key for key, role in _roles(site).items()}
    uses = dict.fromkeys(records.unused, NO_INPUT) | dict.fromkeys(schema.inputs, INPUT)
    if site.study.name == "ppv" and (airblast_column := _airblast_column(site)):
        uses[airblast_column] = AIRBLAST
    if schema.group:
        uses[schema.group] = "group"
    uses |= {column: key_by_role[role] for role, column in schema.roles.items()}
    return uses | {schema.target: "target"}


def _airblast_column(site: Site) -> str | None:
    """The column that the airblast study would take as its target, if any."""
    study, site_file = shipped(AIRBLAST), read_site_file(site.home, AIRBLAST)
    option_values = site_file.options | {"data": site.sheet, "decisions": site_file.decisions}
    with suppress(InputError):
        return gather_records(study, options_from(study.layout, option_values)).schema.target
    return None


def _uses_in_site_file(site: Site, table: Table) -> dict[str, str]:
    """Each column that site.toml gives a role → that role, even if the table lacks the column."""
    options, uses = site.toml.options, {}
    for key in _roles(site).keys() & options.keys():
        with suppress(InputError):
            name = str(options[key])
            uses[match_name(name, table.columns) or name] = key
    return uses


def _change_uses(site: Site, parsed: ParsedSheet, new_uses: Mapping[str, str]) -> None:
    """Write the uses that the user has changed, by heading, to site.toml.

    A role that was only guessed from the sheet is written too, since saving the form confirms it.
    """
    columns = {each.heading: each for each in _column_uses(site, parsed)}
    uses_in_file = _uses_in_site_file(site, parsed.table) if parsed.table else {}
    roles = _roles(site)
    new_roles = [use for use in new_uses.values() if use in roles]
    for heading, use in new_uses.items():
        if new_roles.count(use) > 1:
            raise InputError(f"Only one column can be the {roles[use].label}.")
        # A role that was detected from a heading is detected again, unless another column gets it.
        old_use = columns[heading].use
        is_detected_again = old_use in roles and old_use not in (*new_roles, *uses_in_file.values())
        if is_detected_again and use not in roles:
            role = roles[old_use]
            if use == INPUT or role.required or old_use == "group":
                condition = "until another column is given that role"
                raise InputError(f"'{heading}' stays the {role.label} {condition}.")

    # Remove the roles of changed or missing columns, confirm the guessed roles, and add the new.
    kept_headings = columns.keys() - new_uses.keys()
    outdated_roles = [use for name, use in uses_in_file.items() if name not in kept_headings]
    options: dict[str, Any] = dict.fromkeys(outdated_roles)  # None removes an option
    # The warning about a guessed role names that role's option.
    guessed_roles = roles.keys() & options_in(" ".join(parsed.provenance.warnings))
    for heading, column in columns.items():
        if column.use in guessed_roles and heading not in new_uses:
            options[column.use] = heading
    options |= {use: heading for heading, use in new_uses.items() if use in roles}

    use_by_name = {columns[heading].name: use for heading, use in new_uses.items()}
    changes_inputs = INPUT in new_uses.values() or NO_INPUT in new_uses.values()
    if parsed.records and (changes_inputs or "inputs" in site.toml.options):
        added_inputs = [name for name, use in use_by_name.items() if use == INPUT]
        inputs = dict.fromkeys(parsed.records.schema.inputs + added_inputs)
        non_input_uses = (NO_INPUT, "target", AIRBLAST)
        options["inputs"] = [name for name in inputs if use_by_name.get(name) not in non_input_uses]
    # Vibration and airblast each have their own target, and share the other roles.
    if airblast_heading := options.pop(AIRBLAST, None):
        site.set_options({"target": airblast_heading}, AIRBLAST)
    if "target" in options:
        site.set_options({"target": options.pop("target")}, site.study.name)
    site.set_options(options)


def _change_units(site: Site, units: Mapping[str, str]) -> None:
    """Write each changed unit, by heading, to site.toml. An empty unit removes the entry."""
    with editing(site.home) as edit:
        for heading, unit in units.items():
            for old_decision in _unit_decisions(site, heading):
                edit.withdraw(old_decision, site.study.name)
            if find_unit(unit):
                edit.add(Decision("column", heading, unit))


def _reset_columns(site: Site) -> None:
    """Let every role and unit be found from the headings again."""
    site.set_options(dict.fromkeys(set(reading_keys(site.study.layout)) - {"sheet"}))
    with editing(site.home) as edit:
        for decision in _unit_decisions(site):
            edit.withdraw(decision, site.study.name)
        if edit.has("target", AIRBLAST):
            edit.set("target", None, AIRBLAST)


def _has_changed_columns(site: Site) -> bool:
    """Whether site.toml sets any column's role or unit."""
    keys = set(reading_keys(site.study.layout)) - {"sheet"}
    has_roles = bool(keys & site.toml.options.keys()) or site.toml.has_own(AIRBLAST, "target")
    return has_roles or bool(_unit_decisions(site))


def _unit_decisions(site: Site, heading: str | None = None) -> list[Decision]:
    return [each for each in site.toml.decisions.on("column", heading) if find_unit(each.means)]


def _changed_in_form(attribute: str) -> dict[str, str]:
    """Each heading → its new `use` or `unit`, if that differs from what the form was shown with.

    Leaving out the rest keeps the changes that were made meanwhile in another tab.
    """
    form = request.form
    return {
        name.removeprefix(f"{attribute}:"): value
        for name, value in form.items()
        if name.startswith(f"{attribute}:") and value != form.get(f"was-{name}")
    }
