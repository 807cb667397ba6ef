"""Shows findings on a screen, beside the rows that they concern, and saves the user's replies.

An open point is a finding that stops the answer until the user settles it. Its `ways` are the
possible replies, each a `Decision` that can be written to site.toml. A caution is a finding that
is shown with the answer, and a detail is one that is shown on request.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from flask import abort, redirect, request
from werkzeug import Response

from studies.app.rendering import TextTable, redirect_to
from studies.app.sites import Site, editing
from studies.app.uploads import tables_in
from studies.current import LINES_IN_EARLIER_SHEET
from studies.findings import TOPICS, Decision, Finding, at_level, name_lines, texts
from studies.spec.provenance import STUDY_PREFIX, Provenance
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
    rows: TextTable | None
    """None if they were not found, or if it is a caution that takes no reply."""

    @property
    def prompt(self) -> str:
        """The question above the possible replies, which share a topic and a subject."""
        reply = self.finding.ways[0]
        return _PROMPTS[reply.topic].format(reply.subject)


@dataclass(frozen=True)
class ArrangedFindings:
    """The findings of a screen, by where they are shown."""

    open_points: list[ShownFinding]
    cautions: list[ShownFinding]
    details: list[str]
    study_title: str
    """The line that names the study and its sheet."""

    @property
    def tables(self) -> list[TextTable]:
        return [each.rows for each in (*self.open_points, *self.cautions) if each.rows]


def arrange_findings(
    findings: list[Finding], site: Site, provenance: Provenance, question_files: Sequence[Path] = ()
) -> ArrangedFindings:
    """Sort findings by where they are shown, and look up the rows that are shown with them.

    `provenance` names the site's records, and has the findings on them. Other findings may concern
    the `question_files`, which were given in the question's form.
    """
    cached_tables_in = cache(tables_in)

    def with_rows(finding: Finding) -> ShownFinding:
        if finding.lines and (finding.level == "open" or finding.ways):
            files = () if finding in provenance.findings else question_files
            with suppress(InputError):
                if path := _file_of(finding, site, files):
                    rows = _rows_of(finding, cached_tables_in(path), provenance.source)
                    return ShownFinding(finding, rows)
        return ShownFinding(finding, None)

    details = texts(at_level(findings, "detail"))
    return ArrangedFindings(
        open_points=list(map(with_rows, at_level(findings, "open"))),
        cautions=list(map(with_rows, at_level(findings, "caution"))),
        details=[text for text in details if not text.startswith(STUDY_PREFIX)],
        study_title=next((text for text in details if text.startswith(STUDY_PREFIX)), ""),
    )


def settle(site: Site) -> Response:
    """Write the chosen reply to site.toml, and return to the screen that asked for it.

    The form has the replies offered (`ways`), the chosen one's index (`way`) and a URL (`back`).
    """
    form = request.form
    replies = decisions_from_form("ways")
    reply_index = form.get("way", -1, int)
    if reply_index not in range(len(replies)):
        raise InputError("Choose one of the replies, and then save it.")
    reply = replace(replies[reply_index], reason=form.get("reason", "").strip())
    with editing(site.home) as edit:
        edit.settle(reply, replies, site.study.name)
    return_url = form.get("back", "")
    is_within_page = return_url.startswith(f"{request.script_root}/") and return_url.isprintable()
    return redirect(return_url, 303) if is_within_page else redirect_to("sheet")


def decisions_from_form(input_name: str) -> list[Decision]:
    """The decisions that a form has sent back, as JSON, in the input of this name."""
    with suppress(ValueError, LookupError, TypeError):
        decisions = [Decision.from_json(each) for each in json.loads(request.form[input_name])]
        if all(each.topic in TOPICS and (each.subject + each.means).strip() for each in decisions):
            return decisions
    abort(400)


def _file_of(finding: Finding, site: Site, question_files: Sequence[Path]) -> Path | None:
    """The file that a finding's line numbers refer to.

    That is the last file named in the finding's text. If none is named, it is the question's first
    file, or else the site's sheet, or else its receptors.
    """
    if LINES_IN_EARLIER_SHEET in finding.text:
        # The finding is about rows missing from today's sheet, so its lines are in an older one.
        sheets = (each for each in site.other_sheets if f"from {each.name}" in finding.text)
        return next(sheets, None)
    files = [each for each in (*question_files, site.sheet, site.receptors_file) if each]
    return max(files, key=lambda each: finding.text.rfind(each.name), default=None)


def _rows_of(finding: Finding, tables: Mapping[str, Table], source: str) -> TextTable | None:
    """The rows on a finding's lines, or None if they are not found.

    `tables` are a file's worksheets, and `source` names the table that the records were read from.
    Of several worksheets, the first is used that is the `source` or that the finding names.
    """
    candidates, text = list(tables.values()), finding.text
    if len(candidates) > 1:
        candidates = [each for each in candidates if each.name == source or each.name in text]
    if not candidates:
        return None
    table, lines = candidates[0], set(finding.lines)
    indices = [index for index, line in enumerate(table.lines.tolist()) if line in lines]
    title = f"{table.name}, {name_lines(lines)}"
    return replace(TextTable.as_written(table, indices), title=title) if indices else None
