"""A site's sheet as the page shows it: its rows as written, and each column's role and unit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from studies.app.sites import Site, editing
from studies.app.wording import options_in
from studies.app.workbooks import workbook
from studies.current import answering, latest_study, options_now
from studies.findings import Decision, Finding, at_level, texts
from studies.home.site_file import read_site_file
from studies.records.columns import heading_in_unit, holds_numbers, unit_of, with_settled_units
from studies.records.layout import Role
from studies.records.records import Records
from studies.records.roles import match_name
from studies.records.units import find_unit, units_like
from studies.runs.plan import gather_records
from studies.spec.options import Options, options_from, reading_keys
from studies.spec.study import shipped
from wrf.errors import InputError
from wrf.tables.reading import read_grids, table_of
from wrf.tables.table import Column, Table
from wrf.text import plain

INPUT, NO_INPUT, AIRBLAST = "input", "no input", "airblast"
"""What a column may be, beside the roles, which go by their keys in site.toml."""


@dataclass(frozen=True)
class ColumnUse:
    heading: str
    """As written."""
    name: str
    """As the records have it: with the unit that the user gave it, if any."""
    use: str
    """Empty if it is not known."""
    why: str
    unit: str
    units: list[str]
    """Those that it could have. None for text."""


@dataclass
class Reading:
    """What is made of the sheet. One that is refused still shows its rows."""

    table: Table | None = None
    worksheets: list[str] = field(default_factory=list)
    worksheet: str = ""
    records: Records | None = None
    findings: list[Finding] = field(default_factory=list)
    refusal: str = ""


def tables_in(path: Path) -> dict[str, Table]:
    """Each worksheet that holds a table, by its name. A text file's has none."""
    grids, refusals = read_grids(path, None)
    tables: dict[str, Table] = {}
    errors: list[InputError] = [*refusals]
    for grid in grids:
        try:
            tables[grid.sheet or ""] = table_of(grid)
        except InputError as error:
            errors.append(error)
    if not tables:
        raise InputError(" ".join(map(str, errors[:1])) or f"{path.name} has no visible sheet.")
    return tables


def read_sheet(site: Site, path: Path) -> Reading:
    """As the site's questions read it."""
    reading, tables = Reading(), {}
    try:
        tables = tables_in(path)
        reading.records = gather_records(site.study, _options(site, path))
        reading.findings = answering(site.study, site.home, None).provenance.findings
    except InputError as refusal:
        reading.refusal = str(refusal)
    source = reading.records.source if reading.records else None
    read = [name for name, table in tables.items() if table.name == source]
    asked = [name for name in tables if name == site.file.options.get("sheet")]
    if shown := read or asked or sorted(tables, key=lambda name: -len(tables[name])):
        reading.table, reading.worksheets = tables[shown[0]], list(tables)
        reading.worksheet = shown[0] if read or asked else ""
    return reading


def _options(site: Site, path: Path) -> Options:
    file = site.file
    return options_now(site.study, latest_study(site.study, site.home, file), file, path)


def adopt_sheet(site: Site, path: Path) -> None:
    """Make it the site's records. Its replies and its columns' roles carry over."""
    tables = tables_in(path)
    options: dict[str, Any] = {"data": site.relative(path)}
    if site.file.options.get("sheet") not in tables:
        options["sheet"] = None
    is_first = site.study.name == "ppv" and site.sheet is None
    if is_first and not _reads("ppv", path) and _reads(AIRBLAST, path):
        site.set_options(options, AIRBLAST)
        with editing(site.home) as edit:
            if not edit.table("ppv"):
                del edit.document["ppv"]
    else:
        site.set_options(options)


def as_plain_rows(table: Table) -> tuple[list[str], list[list[str]]]:
    """Its headings and its rows, in a form that reads the same in any other file."""
    columns = table.columns.values()
    rows = zip(*map(_plain_cells, columns), strict=True)
    return list(map(_with_unit, columns)), list(map(list, rows))


def _with_unit(column: Column) -> str:
    unit = unit_of(column)
    return heading_in_unit(column.name, unit) if unit and column.caption else column.name


def _plain_cells(column: Column) -> list[str]:
    """Numbers lose their file's decimal commas, which would be in doubt beside other numbers."""
    return [
        plain(number, 12) if math.isfinite(number) and "," in text else text
        for text, number in zip(column.text, column.numbers, strict=True)
    ]


def joined(site: Site, earlier: Path, later: Path) -> bytes | None:
    """A workbook of the rows of both, if the later holds only new rows under the same headings.

    None also if either has notes or totals among its rows, since those could not be kept.
    """
    tables = [table for path in (earlier, later) for table in tables_in(path).values()]
    if len(tables) > 2 or any(e.skipped or e.broken or e.suspect for e in tables):
        return None
    if tables[1].titles not in ((), tables[0].titles):  # a title may give a unit or an age
        return None
    if any(column.ambiguity for table in tables for column in table.columns.values()):
        return None
    parts = [as_plain_rows(with_settled_units(each, site.file.decisions)) for each in tables]
    fewer, headings = sorted((each for each, _ in parts), key=len)
    old, new = (
        [tuple(dict(zip(own, row, strict=True)).get(name, "") for name in headings) for row in rows]
        for own, rows in parts
    )
    is_addition = set(fewer) <= set(headings) and not set(old) & set(new)
    return workbook(headings, old + new, titles=tables[0].titles) if is_addition else None


def _reads(study: str, path: Path) -> bool:
    with suppress(InputError):
        return bool(gather_records(shipped(study), Options(data=path)))
    return False


def _roles(site: Site) -> dict[str, Role]:
    layout = site.study.layout
    roles = {
        role.option.removeprefix("--"): role
        for role in (layout.target, *layout.roles, layout.group)
    }
    return roles | ({AIRBLAST: shipped(AIRBLAST).layout.target} if site.study.name == "ppv" else {})


def main_roles(site: Site, records: Records) -> dict[str, str]:
    """What a user should look over first: each role's words → its column, with its unit."""
    schema, layout = records.schema, site.study.layout
    columns = {layout.target: schema.target}
    columns |= {role: schema.roles.get(role.name, "") for role in layout.roles if not role.partner}
    return {
        role.label.capitalize(): schema.label(name)
        + ("" if role.text or name in schema.units else ", with no unit")
        for role, name in columns.items()
        if name
    }


def uses_offered(site: Site) -> dict[str, str]:
    """Each use that a column may be given → its words."""
    roles = {key: role.label.capitalize() for key, role in _roles(site).items()}
    return roles | {INPUT: "Another input", NO_INPUT: "Not an input"}


def column_uses(site: Site, reading: Reading) -> list[ColumnUse]:
    assert reading.table is not None
    written, records, roles = reading.table, reading.records, _roles(site)
    settled = written
    with suppress(InputError):  # the refusal says why
        settled = with_settled_units(written, site.file.decisions)
    uses = _uses_found(site, records) if records else _uses_asked(site, settled)
    found = []
    for heading, column in zip(written.columns, settled.columns.values(), strict=True):
        use, unit = uses.get(column.name, ""), unit_of(column) or ""
        why = records.unused.get(column.name, "") if records and use == NO_INPUT else ""
        units = list(roles[use].units) if use in roles else units_like(unit or None)
        if not holds_numbers(column, share=0) or (use in roles and roles[use].text):
            units = []
        units = list(dict.fromkeys([*filter(None, [unit]), *units]))
        found.append(ColumnUse(heading, column.name, use, why, unit, units))
    return found


def _uses_found(site: Site, records: Records) -> dict[str, str]:
    schema, keys = records.schema, {role.name: key for key, role in _roles(site).items()}
    uses = dict.fromkeys(records.unused, NO_INPUT) | dict.fromkeys(schema.inputs, INPUT)
    if site.study.name == "ppv" and (airblast := _airblast_column(site)):
        uses[airblast] = AIRBLAST
    if schema.group:
        uses[schema.group] = "group"
    uses |= {column: keys[role] for role, column in schema.roles.items()}
    return uses | {schema.target: "target"}


def _airblast_column(site: Site) -> str | None:
    study, file = shipped(AIRBLAST), read_site_file(site.home, AIRBLAST)
    named = file.options | {"data": site.sheet, "decisions": file.decisions}
    with suppress(InputError):
        return gather_records(study, options_from(study.layout, named)).schema.target
    return None


def _uses_asked(site: Site, table: Table) -> dict[str, str]:
    options, uses = site.file.options, {}
    for key in _roles(site).keys() & options.keys():
        with suppress(InputError):
            uses[match_name(str(options[key]), table.columns) or ""] = key
    return uses


def change_columns(
    site: Site, reading: Reading, uses: Mapping[str, str], units: Mapping[str, str]
) -> None:
    """`uses` and `units` hold only what the user has changed, by the columns' headings.

    A role that was only a guess, and that the user has let stand, is confirmed.
    """
    columns = {each.heading: each for each in column_uses(site, reading)}
    offered, study = uses_offered(site), site.study.name
    if unknown := (uses.keys() | units.keys()) - columns.keys():
        raise InputError(f"The sheet has changed meanwhile, and has no column '{min(unknown)}'.")
    roles = [use for use in uses.values() if use not in (INPUT, NO_INPUT, "")]
    if twice := [use for use in roles if roles.count(use) > 1 or use not in offered]:
        raise InputError(f"Only one column can be the {offered.get(twice[0], 'same').lower()}.")

    asked = _uses_asked(site, reading.table) if reading.table else {}
    for heading, use in uses.items():
        column, role = columns[heading], _roles(site).get(columns[heading].use)
        is_kept = role and (use == INPUT or role.required or column.use == "group")
        if role and is_kept and use not in roles and not {column.use} & {*roles, *asked.values()}:
            raise InputError(
                f"'{heading}' stays the {role.label} until another column is given that role."
            )
    options: dict[str, Any] = {key: None for name, key in asked.items() if name in {"", *uses}}
    doubts = texts(at_level(reading.findings, "open", "caution"))
    in_doubt = {option for text in doubts for option in options_in(text)} & offered.keys()
    options |= {e.use: h for h, e in columns.items() if e.use in in_doubt and h not in uses}
    options |= {use: heading for heading, use in uses.items() if use in roles}
    added = [columns[heading].name for heading, use in uses.items() if use == INPUT]
    dropped = [columns[h].name for h, use in uses.items() if use in (NO_INPUT, "target", AIRBLAST)]
    inputs = reading.records.schema.inputs if reading.records else []
    if inputs and (added or NO_INPUT in uses.values() or "inputs" in site.file.options):
        options["inputs"] = [n for n in dict.fromkeys([*inputs, *added]) if n not in dropped]
    if airblast := options.pop(AIRBLAST, None):
        site.set_options({"target": airblast}, AIRBLAST)
    if "target" in options:  # the rest holds for airblast too
        site.set_options({"target": options.pop("target")}, study)
    site.set_options(options)
    with editing(site.home) as edit:
        for heading, unit in units.items():
            for earlier in _unit_decisions(site, heading):
                edit.withdraw(earlier, study)
            if find_unit(unit):
                edit.add(Decision("column", heading, unit))


def reset_columns(site: Site) -> None:
    """Let every role and unit be found from the headings again."""
    site.set_options(dict.fromkeys(set(reading_keys(site.study.layout)) - {"sheet"}))
    with editing(site.home) as edit:
        for decision in _unit_decisions(site):
            edit.withdraw(decision, site.study.name)
        if edit.has("target", AIRBLAST):
            edit.set("target", None, AIRBLAST)


def has_changed_columns(site: Site) -> bool:
    keys = set(reading_keys(site.study.layout)) - {"sheet"}
    file = site.file
    return bool(
        keys & file.options.keys() or file.has_own(AIRBLAST, "target") or _unit_decisions(site)
    )


def _unit_decisions(site: Site, heading: str | None = None) -> list[Decision]:
    return [each for each in site.file.decisions.on("column", heading) if find_unit(each.means)]
