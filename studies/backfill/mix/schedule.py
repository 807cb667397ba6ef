"""A recipe for each stope, with the binder that it takes and what that costs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, parse_settings
from studies.backfill.mix.mixes import on_flows, tabulate
from studies.backfill.mix.question import (
    Question,
    Requirement,
    read_requirements,
    solids_cap,
    strictest,
    tonnes_of_binder,
)
from studies.backfill.mix.search import Found, Search
from studies.backfill.model.flow import FlowLimit
from studies.backfill.reading.flow import FLOW_TESTS, SLUMP, YIELD_STRESS
from studies.backfill.reading.layout import AGE, LAYOUT, SOLIDS, STRENGTH
from studies.backfill.reading.wide import days_in_heading
from studies.backfill.recipes import Recipes
from studies.backfill.side_columns import doubt_of, may_be_a_factor, mentioned, on_notes
from studies.findings import (
    Decisions,
    Finding,
    HasFindings,
    OpenPointError,
    caution,
    detail,
    name_lines,
    open_point,
    quoted,
    require_settled,
)
from studies.records.columns import (
    SIGNS,
    factorize_names,
    heading_of,
    holds_numbers,
    quantities,
    unit_of,
)
from studies.records.dates import is_date, read_dates
from studies.records.records import Schema
from studies.records.roles import match_name
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.reading import CHOOSE_SHEET_BY_OPTION, read_matching_sheet
from wrf.tables.table import Column, Table

# JOINED stopes: A mine's list of stopes, with a row for each requirement.

_LEAST, _MOST = r"min|minimum|least|lower", r"max|maximum|most|upper"
_STOPE, _NAME = r"stopes?|tajeo|caseron|realce|chantier|采场", r"name|id|no|nr|number|ref|code"
_NO_STRENGTH = r"tensile|shear|age|date|by|days?$|tonnes|volume"
_TONNES, _NOT_OF_FILL = r"tonnes?|tons?|tonnage|toneladas|mass|^t$", r"ore|mined|binder|cement"
_WET = r"wet|slurry|paste|pulp"


def _says(words: str, unless: str = "") -> Callable[[Column], bool]:
    def test(column: Column) -> bool:
        own = heading_of(column).words
        return mentions(own, words) and not mentions(own, unless)

    return test


def _is_in(kind: str, column: Column) -> bool:
    return (unit := unit_of(column)) is not None and kind_of(unit) == kind


def _is_strength(column: Column) -> bool:
    if unit_of(column) and not _is_in("pressure", column):
        return False
    is_named = _says("|".join([*STRENGTH.names, r"require\w*|target"]), _NO_STRENGTH)(column)
    return is_named or (_is_in("pressure", column) and days_in_heading(column.name) is not None)


_MEANINGS: dict[str, Callable[[Column], bool]] = {
    YIELD_STRESS.name: lambda c: YIELD_STRESS.is_named_by(c) and not _says(_LEAST)(c),
    SLUMP.name: lambda c: SLUMP.is_named_by(c) and not _says(_MOST)(c),
    "solids": lambda c: heading_of(c).rank(SOLIDS) is not None and not _says(_LEAST)(c),
    "safety factor": _says(r"safety|f ?o ?s|^(s ?f|f ?s)$"),
    "strength": _is_strength,
    "age": lambda c: _is_in("time", c) or heading_of(c).rank(AGE) is not None or _says("age")(c),
    "volume": lambda c: _is_in("volume", c) or _says(r"volumen?|vol")(c),
    "tonnes": lambda c: (_is_in("mass", c) or _says(_TONNES)(c)) and not _says(_NOT_OF_FILL)(c),
    "stope": _says(rf"^({_STOPE})( ({_NAME}))?$|^({_NAME}|location|pour|panel|level)$"),
}
"""Each column takes the first that fits."""
_OF_SEVERAL_COLUMNS = ("strength", "solids", *(each.name for each in FLOW_TESTS))


@dataclass(frozen=True)
class Stope:
    source: str
    name: str
    lines: list[int]
    requirements: list[tuple[int, Amount, Amount | None]]
    """Each one's line, strength and age."""
    limits: dict[str, list[Amount]]
    """On the solids, the slump and the yield stress."""
    safety_factor: float
    settings: dict[str, float | str]
    tonnes: float
    """NaN if it is not given, as is the `volume`, in m³."""
    volume: float

    def question(
        self,
        common: Question,
        limits: tuple[FlowLimit, ...],
        recipes: Recipes,
        safety_factor: float,
    ) -> Question:
        """With what is asked of every stope, and its own `limits` on flow. The stricter holds."""
        requirements: list[Requirement] = []
        factor = max(safety_factor, self.safety_factor) if safety_factor >= 1 else safety_factor
        for line, strength, age in self.requirements:
            with on_lines(self.source, [line]):
                requirements += read_requirements(strength, age, recipes.programme, factor)
        with on_lines(self.source, self.lines):
            caps = [solids_cap(float(each), recipes) for each in self.limits["solids"]]
            for name in self.settings.keys() & common.settings.keys():
                if self.settings[name] != common.settings[name]:
                    raise InputError(f"'{name}' is not what --set gives. Leave one of them out.")
        slackest_first = sorted([*common.flow_limits, *limits], key=lambda each: -each.stiffness)
        return Question(
            strictest(requirements),
            {**common.settings, **self.settings},
            min(filter(None, [common.max_solids, *caps]), default=None),
            tuple({each.flow.kind: each for each in slackest_first}.values()),
        )


@dataclass(frozen=True)
class Stopes:
    source: str
    stopes: list[Stope]
    are_tonnes_wet: bool
    findings: list[Finding]


@contextmanager
def on_lines(source: str, lines: list[int]) -> Iterator[None]:
    """Say where in the list a refusal's cause is."""
    try:
        yield
    except InputError as error:
        cause = error.findings[0].text if isinstance(error, OpenPointError) else error
        point = open_point(f"In {source}, on {name_lines(lines)}: {cause}", lines)
        raise OpenPointError([point]) from error


def read_stopes(
    source: Path | str | pd.DataFrame, schema: Schema, sheet: str | None, decisions: Decisions
) -> Stopes:
    """Whatever cannot be read is refused, since a requirement that is lost would go unmet.

    The units of `schema` include those of the slump and the yield stress.
    """
    table, columns = read_matching_sheet(
        source, sheet, lambda each: (each, _cast(each, schema)), CHOOSE_SHEET_BY_OPTION
    )
    unread = table.broken | table.suspect
    require_settled(
        open_point(f"In {table.name}, line {line} cannot be read: {why}. Correct it.", [line])
        for line, why in unread.items()
    )
    require_settled(on_notes(table, decisions, any_number=True))
    findings = [*map(detail, table.notes), *_on_unused(table, columns, decisions)]
    if skipped := [line for line, why in table.skipped.items() if "'total" not in why.lower()]:
        text = f"In {table.name}, no stope is read on {name_lines(skipped)}."
        findings.append(caution(text, skipped))
    is_used = np.any([each.given for each in table.columns.values()], axis=0)
    names = pd.Series(columns["stope"][0].labels)[is_used]
    if pd.isna(names.iloc[0]):
        raise InputError(f"In {table.name}, line {table.lines[is_used][0]} names no stope.")
    if len(unnamed := table.lines[is_used][names.isna()]):
        text = f"With no name, {name_lines(unnamed)} of {table.name} count for the stope above."
        findings.append(caution(text, unnamed))
    names = names.ffill()
    rows_of = names.groupby(factorize_names(names.to_numpy()), sort=False).groups.values()
    stopes = [_stope(table, columns, schema, names[rows[0]], list(rows)) for rows in rows_of]
    for limit in stopes[0].limits:
        if 0 < len(free := [each for each in stopes if not each.limits[limit]]) < len(stopes):
            lines = [each.lines[0] for each in free]
            text = (
                f"{table.name} limits the {limit} for other stopes, but not on {name_lines(lines)}."
            )
            findings.append(caution(text, lines))
    return Stopes(table.name, stopes, any(map(_says(_WET, "dry"), columns["tonnes"])), findings)


def _cast(table: Table, schema: Schema) -> dict[str, list[Column]]:
    """Meaning → its columns. One that names another of the model's inputs is a setting."""
    found: dict[str, list[Column]] = {name: [] for name in (*_MEANINGS, "setting", "unused")}
    roles = [schema.roles.get(role) for role in ("age", "solids")]
    settable = [name for name in (*schema.inputs, *schema.constants) if name not in roles]
    for column in table.columns.values():
        meaning = next((name for name, fits in _MEANINGS.items() if fits(column)), "unused")
        if match_name(column.name, settable):
            meaning = "setting"
        if column.given.any():
            found[meaning].append(column)
    for meaning in ("stope", "strength"):
        if not found[meaning]:
            raise InputError(
                f"{table.name} has no column for the {meaning}. It needs 'Stope', 'Strength (kPa)' "
                f"and 'Age (days)', and has {quoted(table.columns)}."
            )
    found["stope"].sort(key=lambda column: not _says(_STOPE)(column))
    found["unused"] += found["stope"][1:]
    for meaning in _MEANINGS.keys() - {*_OF_SEVERAL_COLUMNS, "stope"}:
        if len(found[meaning]) > 1:
            rivals = quoted(each.name for each in found[meaning])
            raise InputError(
                f"In {table.name}, {rivals} could each be the {meaning}. "
                "Keep one such column, with a row for each requirement."
            )
    return found


def _on_unused(
    table: Table, columns: dict[str, list[Column]], decisions: Decisions
) -> list[Finding]:
    unused = [each for each in columns["unused"] if doubt_of(each).meaning(decisions) is None]
    require_settled(
        doubt_of(each).ask(
            f"In {table.name}, '{each.name}' may hold a requirement, but is not understood. Put "
            f"each under {headings}, and take it out of that column."
        )
        for each in unused
        if (headings := _may_belong_under(each, columns, decisions))
    )
    names = [each.name for each in unused]
    return [caution(f"Not used in {table.name}: {quoted(names)}.")] if names else []


def _may_belong_under(
    column: Column, columns: dict[str, list[Column]], decisions: Decisions
) -> str:
    """The headings under which it would ask more of a stope than is read, if there are any."""
    if _is_in("pressure", column) or any(mentioned(column, "kPa")):
        return "'Strength' or 'Max yield stress'"
    if may_be_a_factor(column):
        return "'Safety factor'"
    is_a_name = any(column is each for each in columns["stope"])
    if holds_numbers(column) and not (
        unit_of(column) or is_date(column) or is_a_name or _says(_TONNES)(column)
    ):
        return "'Strength', 'Age (days)' or 'Safety factor'"
    ages = [convert(quantities(c), unit_of(c) or "days", "days") for c in columns["age"]]
    ages += [np.where(c.given, days_in_heading(c.name) or 0, 0) for c in columns["strength"]]
    spans = [np.array([min(each, default=np.nan) for each in mentioned(column, "days")])]
    if is_date(column):
        days = read_dates(column, decisions).days
        spans += [days - read_dates(c, decisions).days for c in columns["unused"] if is_date(c)]
    is_sooner = (np.array(spans) > 0) & (np.array(spans) < np.fmax.reduce(ages))
    return "'Age (days)'" if is_sooner.any() else ""


def _stope(
    table: Table, columns: dict[str, list[Column]], schema: Schema, name: str, rows: list[int]
) -> Stope:
    lines, requirements = [int(table.lines[row]) for row in rows], []
    for row, line in zip(rows, lines, strict=True):
        with on_lines(table.name, [line]):
            requirements += [(line, *each) for each in _requirements(columns, row, schema)]

    def cells(meaning: str) -> list[tuple[float, str | None]]:
        return [_cell(each, row) for each in columns[meaning] for row in rows if each.given[row]]

    def size(meaning: str, unit: str) -> float:
        sizes = {convert(value, own or unit, unit) for value, own in cells(meaning)}
        sized = {table.lines[r] for c in columns[meaning] for r in rows if c.given[r]}
        ages = [age for line, _, age in requirements if line in sized]
        if len(sizes) > 1 or (len(sized) > 1 and len(set(ages)) < len(ages)):
            raise InputError(
                f"Several rows of {name} give a size. If they are parts of it, or other stopes, "
                "name them apart. If not, give its total once."
            )
        return sizes.pop() if sizes else np.nan

    with on_lines(table.name, lines):
        limits: dict[str, list[Amount]] = {"solids": [value for value, _ in cells("solids")]}
        for test in FLOW_TESTS:
            limits[test.name] = [
                _amount(each, row, test.name, schema)
                for each in columns[test.name]
                for row in rows
                if each.given[row]
            ]
        settings: dict[str, str] = {}
        for column in columns["setting"]:
            if len(texts := {column.text[row] for row in rows if column.given[row]}) > 1:
                raise InputError(f"The rows of {name} differ in '{column.name}'.")
            if texts:
                settings[column.name] = texts.pop()
        factor = max((value for value, _ in cells("safety factor")), default=1.0)
        sizes = size("tonnes", "t"), size("volume", "m³")
        chosen = parse_settings(settings, schema, LAYOUT)
        return Stope(table.name, name, lines, requirements, limits, factor, chosen, *sizes)


def _requirements(
    columns: dict[str, list[Column]], row: int, schema: Schema
) -> list[tuple[Amount, Amount | None]]:
    """A heading such as `UCS 7d` gives its own age."""
    ages = [_cell(each, row) for each in columns["age"] if each.given[row]]
    age = f"{ages[0][0]} {ages[0][1] or ''}" if ages else None
    found: list[tuple[Amount, Amount | None]] = []
    for column in (each for each in columns["strength"] if each.given[row]):
        strength, days = _amount(column, row, schema.target, schema), days_in_heading(column.name)
        if days is None and age is None and schema.roles.get("age") in schema.inputs:
            raise InputError("The strength has no age. Give it in a column 'Age (days)'.")
        found.append((strength, age if days is None else days))
    if age and not found:
        raise InputError("There is an age, but no strength.")
    days = convert(ages[0][0], ages[0][1] or "days", "days") if ages else None
    if age and not any(own in (age, days) for _, own in found):
        raise InputError(
            f"'{columns['age'][0].name}' gives an age for which there is no strength. Give each "
            "requirement a row, with its 'Strength' and its 'Age (days)'."
        )
    return found


def _amount(column: Column, row: int, name: str, schema: Schema) -> Amount:
    """A cell with no unit of its own stays bare, so that 0.8 under `kPa` is still doubted."""
    value, unit = _cell(column, row)
    if unit and name in schema.units and not find_unit(column.affixes[row].lstrip(SIGNS)):
        return convert(value, unit, schema.units[name])
    return f"{value} {unit or ''}"


def _cell(column: Column, row: int) -> tuple[float, str | None]:
    """Its number, and the unit of the cell or else of the column."""
    column.check()
    value, affix, heading = (
        column.amounts[row],
        column.affixes[row].lstrip(SIGNS),
        heading_of(column),
    )
    if not value > 0 or (affix and not find_unit(affix)):
        raise InputError(f"{column.quote(row)} under '{column.name}' is not a number above zero.")
    unit = find_unit(affix) or unit_of(column)
    if unit is None and (unknown := heading.other_unit or heading.aside):
        raise InputError(f"'{unknown}' in the heading '{column.name}' is not a known unit.")
    return float(value), unit


# JOINED schedule: A recipe for each stope, with the binder that it takes and what that costs.

USUAL_SPECIFIC_GRAVITY = 2.7
_MOST_NAMED = 8


@dataclass(frozen=True)
class Schedule(HasFindings):
    """The answer of `BackfillPredictor.schedule`.

    Attributes
    ----------
    table
        A row for each stope, in the file's order: `stope`, its `requirements` in words, and its
        best mix in the columns of `Mixes.table`. Then come `dry_tonnes`, `binder_tonnes` and
        `cost`, where they are known. A stope with no mix has only a `problem`.
    findings
        What to know before acting on it. `notes` has their texts.
    questions
        What was asked for each stope.
    """

    table: pd.DataFrame
    findings: list[Finding]
    questions: list[Question]

    @property
    def totals(self) -> dict[str, float]:
        """`binder_tonnes` and `cost`, over the stopes that have them."""
        known = self.table.filter(["binder_tonnes", "cost"]).dropna(axis=1, how="all")
        return {str(name): float(each.sum()) for name, each in known.items()}


OF_THE_STOPE = ["stope", "requirements", "dry_tonnes", "binder_tonnes", "cost", "problem"]
"""The columns that are not of its mix."""


def make_schedule(
    search: Search, listed: Stopes, questions: list[Question], specific_gravity: float | None
) -> Schedule:
    schema = search.recipes.schema
    asked = [place for place, each in enumerate(questions) if each.requirements]
    answers = dict(zip(asked, search.leanest([questions[at] for at in asked], 1), strict=True))
    found = {place: each for place, each in answers.items() if isinstance(each, Found)}
    table = pd.DataFrame(
        {
            "stope": [each.name for each in listed.stopes],
            "requirements": [each.in_words(schema) for each in questions],
        }
    )
    findings = [detail(str(search.binder)), *listed.findings, *on_flows(questions)]
    if found:
        firsts = [replace(e, mixes=e.mixes[:1], later=e.later[:1]) for e in found.values()]
        mixes = tabulate(search, firsts).set_axis(list(found))
        sizes, on_sizes = _sizes(search, mixes, listed, specific_gravity)
        table = table.join(mixes).join(sizes)
        findings += [*on_sizes, *_on_stopes(table, list(found.values()))]
    problems = [answers.get(place, "It has no strength to reach.") for place in table.index]
    table["problem"] = [None if isinstance(each, Found) else str(each) for each in problems]
    if len(lacking := table["stope"][table["problem"].notna()]):
        lines = [line for place in lacking.index for line in listed.stopes[place].lines]
        findings.insert(0, caution(f"There is no mix for {_named(lacking)}.", lines))
    return Schedule(table, findings, questions)


def _on_stopes(table: pd.DataFrame, found: Sequence[Found]) -> list[Finding]:
    findings = list(dict.fromkeys(finding for each in found for finding in each.findings))
    if len(weakening := table["stope"][table["weakens"].eq(True)]):
        text = "weakens later. If the fill must last, add a requirement for that age too."
        findings.insert(0, caution(f"The mix for {_named(weakening)} {text}"))
    return findings


def _named(stopes: pd.Series) -> str:
    more = len(stopes) - _MOST_NAMED
    if more > 0:
        return f"{', '.join(map(repr, stopes[:_MOST_NAMED]))} and {more:,} more"
    return quoted(stopes)


def _sizes(
    search: Search, mixes: pd.DataFrame, listed: Stopes, specific_gravity: float | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """`dry_tonnes`, `binder_tonnes` and `cost`. Tonnes and volume follow from each other."""
    schema, stopes = search.recipes.schema, [listed.stopes[place] for place in mixes.index]
    tonnes, volumes = np.array([(each.tonnes, each.volume) for each in stopes]).T
    is_sized = np.isfinite(tonnes) | np.isfinite(volumes)
    if not is_sized.any():
        return pd.DataFrame(index=mixes.index), []
    if specific_gravity is not None and not 1 < specific_gravity < 8:
        raise InputError(f"A specific gravity lies between 1 and 8, unlike {specific_gravity:g}.")
    column = schema.roles.get("solids", "")
    solids = np.zeros(len(mixes)) + mixes.get(column, schema.constants.get(column, np.nan))
    solids = np.asarray(np.where(solids > 1, solids / 100, solids), dtype=float)
    # Of a saturated paste, in tonnes of solids to the cubic metre.
    density = 1 / (1 / (specific_gravity or USUAL_SPECIFIC_GRAVITY) + (1 - solids) / solids)
    tonnes = tonnes * solids if listed.are_tonnes_wet else tonnes
    dry = np.where(np.isnan(tonnes), volumes * density, tonnes)
    per, doses = tonnes_of_binder(mixes, search.binder, schema)
    sizes = dry if per == "tonne" else np.where(np.isnan(volumes), dry / density, volumes)
    table = pd.DataFrame({"dry_tonnes": dry, "binder_tonnes": sizes * doses}, mixes.index)
    if search.costs is not None:
        table["cost"] = sizes * mixes[f"cost_per_{per}"]

    findings, is_known = [], table["binder_tonnes"].notna()
    is_converted = is_known & np.isnan(tonnes if per == "tonne" else volumes)
    if specific_gravity is None and is_converted.any():
        text = (
            f"The tonnes of binder assume solids with a specific gravity of "
            f"{USUAL_SPECIFIC_GRAVITY:g}. Give yours with --specific-gravity."
        )
        findings.append(caution(text))
    if not is_known.all():
        lacking = pd.Series([each.name for each in stopes])[~is_known.to_numpy()]
        text = "since its size, or the records' dose or solids, does not tell its binder."
        findings.append(caution(f"The totals leave out {_named(lacking)}, {text}"))
    return table, findings
