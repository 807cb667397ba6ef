"""Tables and findings, made ready for a template."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from studies.app.sites import SHEETS, Site
from studies.app.uploads import uploaded
from studies.app.workbooks import is_number
from studies.findings import Finding, name_lines
from wrf.errors import InputError
from wrf.text import as_text

if TYPE_CHECKING:
    import pandas as pd

    from wrf.tables.table import Table


@dataclass(frozen=True)
class Shown:
    """A table as text."""

    title: str
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, title: str, table: pd.DataFrame) -> Shown:
        rows = table.itertuples(index=False, name=None)
        return cls(title.strip(), list(map(str, table)), [list(map(as_text, row)) for row in rows])

    @classmethod
    def as_written(cls, table: Table, rows: Iterable[int]) -> Shown:
        """Those rows of a user's file, each after its line."""
        columns = [column.text for column in table.columns.values()]
        cells = [[str(table.lines[row]), *(each[row] for each in columns)] for row in rows]
        return cls(table.name, ["line", *table.columns], cells)

    @property
    def numeric(self) -> list[bool]:
        """Whether each column is mostly of numbers, and so is set to the right."""
        columns = list(zip(*self.rows, strict=True)) or [()] * len(self.headings)
        cells = ([cell.lstrip("<>") for cell in each if cell not in ("", "–")] for each in columns)
        return [2 * sum(map(is_number, each)) > len(each) for each in cells]


@dataclass(frozen=True)
class Point:
    """A finding that takes a reply, or that is open, beside the rows that it concerns."""

    finding: Finding
    rows: Shown | None = None

    @property
    def ways(self) -> str:
        """For its form to send back."""
        return json.dumps(list(map(asdict, self.finding.ways)))


@dataclass
class Told:
    points: list[Point] = field(default_factory=list)
    cautions: list[Point] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    study: str = ""

    @property
    def tables(self) -> list[Shown]:
        return [each.rows for each in (*self.points, *self.cautions) if each.rows]


def told(
    findings: Iterable[Finding], site: Site, asked_about: Sequence[Path] = (), source: str = ""
) -> Told:
    """`asked_about` are the question's own files, and `source` the table that the records read."""
    from studies.app.sheet import tables_in

    found, tables = Told(), cache(tables_in)
    for each in dict.fromkeys(findings):
        if each.level == "detail":
            if each.text.startswith("Study: "):
                found.study = found.study or each.text
            else:
                found.details.append(each.text)
            continue
        rows = None
        if each.lines and (each.level == "open" or each.ways):
            with suppress(InputError):
                if path := _file_of(each, site, asked_about):
                    rows = _rows_of(each, tables(path), source)
        (found.points if each.level == "open" else found.cautions).append(Point(each, rows))
    return found


def _file_of(finding: Finding, site: Site, asked_about: Sequence[Path]) -> Path | None:
    """The last that its text names; or else the one that was checked, or the records."""
    if "(then on line" in finding.text:  # lost rows are only in an earlier sheet
        files = [each for each in uploaded(site, SHEETS) if each != site.sheet]
        return next((each for each in files if f"from {each.name}" in finding.text), None)
    files = [each for each in (*asked_about, site.sheet, site.receptors) if each]
    named = [each for each in files if each.name in finding.text]
    return max(named, key=lambda each: finding.text.rindex(each.name), default=None) or next(
        iter(files), None
    )


def _rows_of(finding: Finding, tables: Mapping[str, Table], source: str) -> Shown | None:
    """None where it is not known which worksheet the lines are of."""
    meant = [each for each in tables.values() if each.name == source or each.name in finding.text]
    if not meant and len(tables) > 1:
        return None
    table, lines = (meant or list(tables.values()))[0], set(finding.lines)
    rows = [row for row, line in enumerate(table.lines.tolist()) if line in lines]
    title = f"{table.name}, {name_lines(lines)}"
    return replace(Shown.as_written(table, rows), title=title) if rows else None
