"""Shows findings on a screen, beside the rows that they concern, and saves the user's replies.

An open point is a finding that stops the answer until the user settles it. Its `ways` are the
possible replies, each a `Decision` that can be written to site.toml.
"""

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
from studies.current import LINES_IN_EARLIER_SHEET
from studies.findings import TOPICS, Decision, Finding, name_lines
from studies.spec.provenance import STUDY_PREFIX
from wrf.errors import InputError
from wrf.tables.table import Table

_PROMPTS = {
    "word": "What does “{}” mean?",
    "name": "Which place is “{}”?",
    "column": "Which is true of “{}”?",
    "rows": "Which is true of these rows?",
    "change": "Which is true of the change from {} on?",
    "shot": "Which is true of the shot?",
}
"""The topic of a decision → the prompt above the possible replies."""


@dataclass(frozen=True)
class ShownFinding:
    """An open point or a caution, with the rows that it concerns."""

    finding: Finding
    rows: TextTable | None = None

    @property
    def prompt(self) -> str:
        reply = self.finding.ways[0]
        return _PROMPTS[reply.topic].format(reply.subject)

    @property
    def replies_json(self) -> str:
        """The possible replies as JSON, which the form sends back."""
        return json.dumps(list(map(asdict, self.finding.ways)))


@dataclass
class FindingsShown:
    """The findings of a screen, by where they are shown."""

    open_points: list[ShownFinding] = field(default_factory=list)
    cautions: list[ShownFinding] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    study_title: str = ""
    """The line that names the study and its sheet."""

    @property
    def tables(self) -> list[TextTable]:
        return [each.rows for each in (*self.open_points, *self.cautions) if each.rows]


def arrange_findings(
    findings: Iterable[Finding], site: Site, question_files: Sequence[Path] = (), source: str = ""
) -> FindingsShown:
    """Sort findings by where they are shown, and look up the rows that they concern.

    `question_files` are the files given in the question's form. `source` is the name of the table
    that the records were read from.
    """
    shown, cached_tables_in = FindingsShown(), cache(tables_in)
    for each in dict.fromkeys(findings):
        if each.level == "detail":
            if each.text.startswith(STUDY_PREFIX):
                shown.study_title = shown.study_title or each.text
            else:
                shown.details.append(each.text)
            continue
        rows = None
        if each.lines and (each.level == "open" or each.ways):
            with suppress(InputError):
                if path := _file_of(each, site, question_files):
                    rows = _rows_of(each, cached_tables_in(path), source)
        (shown.open_points if each.level == "open" else shown.cautions).append(
            ShownFinding(each, rows)
        )
    return shown


def settle(site: Site) -> ResponseReturnValue:
    """Write the chosen reply to site.toml, and return to the screen that asked for it."""
    form = request.form
    replies = decisions_from_form("ways")
    if (index := form.get("way", -1, int)) not in range(len(replies)):
        raise InputError("Choose one of the replies, and then save it.")
    reply = replace(replies[index], reason=form.get("reason", "").strip())
    with editing(site.home) as edit:
        edit.settle(reply, replies, site.study.name)
    return_address = form.get("back", "")
    is_within_page = (
        return_address.startswith(f"{request.script_root}/") and return_address.isprintable()
    )
    return redirect(return_address, 303) if is_within_page else go("sheet")


def decisions_from_form(input_name: str) -> list[Decision]:
    """The decisions that a form has sent back, as JSON, in the input of this name."""
    try:
        decisions = [Decision.from_json(each) for each in json.loads(request.form[input_name])]
        if all(each.topic in TOPICS and (each.subject + each.means).strip() for each in decisions):
            return decisions
    except (ValueError, LookupError, TypeError):
        pass
    abort(400)


def _file_of(finding: Finding, site: Site, question_files: Sequence[Path]) -> Path | None:
    """The file that a finding's line numbers refer to.

    That is the last file named in the finding's text. If none is named, it is the question's first
    file, or else the site's sheet, or else its receptors.
    """
    if LINES_IN_EARLIER_SHEET in finding.text:
        # The finding is about rows missing from today's sheet, so its lines are in an older upload.
        files = [each for each in site.uploaded(SHEETS) if each != site.sheet]
        return next((each for each in files if f"from {each.name}" in finding.text), None)
    files = [each for each in (*question_files, site.sheet, site.receptors) if each]
    files_in_text = [each for each in files if each.name in finding.text]
    if files_in_text:
        return max(files_in_text, key=lambda each: finding.text.rindex(each.name))
    return files[0] if files else None


def _rows_of(finding: Finding, tables: Mapping[str, Table], source: str) -> TextTable | None:
    """The rows on a finding's lines. None if it is not known which worksheet is meant."""
    matching_tables = [
        each for each in tables.values() if each.name == source or each.name in finding.text
    ]
    if not matching_tables and len(tables) > 1:
        return None
    table, lines = (matching_tables or list(tables.values()))[0], set(finding.lines)
    rows = [row for row, line in enumerate(table.lines.tolist()) if line in lines]
    title = f"{table.name}, {name_lines(lines)}"
    return replace(TextTable.as_written(table, rows), title=title) if rows else None
