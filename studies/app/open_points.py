"""Findings on a screen: open points beside the rows that they concern, and the user's replies."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

from flask import abort, redirect, request
from flask.typing import ResponseReturnValue

from studies.app.rendering import TextTable, go
from studies.app.sites import SHEETS, Site, editing
from studies.app.uploads import tables_in
from studies.findings import TOPICS, Decision, Finding, name_lines
from wrf.errors import InputError
from wrf.tables.table import Table

_QUESTIONS = {
    "word": "What does “{}” mean?",
    "name": "Which place is “{}”?",
    "column": "Which is true of “{}”?",
    "rows": "Which is true of these rows?",
    "change": "Which is true of the change from {} on?",
    "shot": "Which is true of the shot?",
}
"""The topic of a decision → the question that its form asks."""


@dataclass(frozen=True)
class Point:
    """An open point or a caution, with the rows that it concerns."""

    finding: Finding
    rows: TextTable | None = None

    @property
    def question(self) -> str:
        way = self.finding.ways[0]
        return _QUESTIONS[way.topic].format(way.subject)

    @property
    def ways(self) -> str:
        """The possible replies as JSON, which the form sends back."""
        return json.dumps(list(map(asdict, self.finding.ways)))


@dataclass
class FindingsShown:
    """The findings of a screen, by where they are shown."""

    points: list[Point] = field(default_factory=list)
    cautions: list[Point] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    study: str = ""
    """The line that names the study and its sheet."""

    @property
    def tables(self) -> list[TextTable]:
        return [each.rows for each in (*self.points, *self.cautions) if each.rows]


def arrange_findings(
    findings: Iterable[Finding], site: Site, asked_about: Sequence[Path] = (), source: str = ""
) -> FindingsShown:
    """`asked_about` are the question's own files, and `source` names the records' table."""
    found, tables = FindingsShown(), cache(tables_in)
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


def settle(site: Site) -> ResponseReturnValue:
    """Write the chosen reply to site.toml, and return to the screen that asked for it."""
    form = request.form
    ways = decisions_in("ways")
    if (way := form.get("way", -1, int)) not in range(len(ways)):
        raise InputError("Choose one of the replies, and then save it.")
    reply = replace(ways[way], reason=form.get("reason", "").strip())
    with editing(site.home) as edit:
        edit.settle(reply, ways, site.study.name)
    back = form.get("back", "")
    is_ours = back.startswith(f"{request.script_root}/") and back.isprintable()
    return redirect(back, 303) if is_ours else go("sheet")


def decisions_in(name: str) -> list[Decision]:
    """The decisions that a form has sent back, as JSON, in the field of this name."""
    try:
        found = [Decision.from_json(each) for each in json.loads(request.form[name])]
        if all(each.topic in TOPICS and (each.subject + each.means).strip() for each in found):
            return found
    except (ValueError, LookupError, TypeError):
        pass
    abort(400)


def _file_of(finding: Finding, site: Site, asked_about: Sequence[Path]) -> Path | None:
    """The file whose lines a finding means: the last that it names, or else the first in use."""
    if "(then on line" in finding.text:  # lost rows are only in an earlier sheet
        files = [each for each in site.uploaded(SHEETS) if each != site.sheet]
        return next((each for each in files if f"from {each.name}" in finding.text), None)
    files = [each for each in (*asked_about, site.sheet, site.receptors) if each]
    named = [each for each in files if each.name in finding.text]
    if named:
        return max(named, key=lambda each: finding.text.rindex(each.name))
    return files[0] if files else None


def _rows_of(finding: Finding, tables: Mapping[str, Table], source: str) -> TextTable | None:
    """The rows on a finding's lines. None if it is not known which worksheet is meant."""
    meant = [each for each in tables.values() if each.name == source or each.name in finding.text]
    if not meant and len(tables) > 1:
        return None
    table, lines = (meant or list(tables.values()))[0], set(finding.lines)
    rows = [row for row, line in enumerate(table.lines.tolist()) if line in lines]
    title = f"{table.name}, {name_lines(lines)}"
    return replace(TextTable.as_written(table, rows), title=title) if rows else None
