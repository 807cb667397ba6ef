"""The report as HTML: the answer, which a user may ask anew, and the evidence, which stays."""

import base64
from collections.abc import Mapping

import jinja2

from studies.report.columns import blocks_of
from studies.report.first_page import FirstPage
from studies.spec.study import Section
from wrf.plots.style import png
from wrf.tables.writing import csv_bytes
from wrf.text import as_text

EVIDENCE, FOR_THE_ENGINEER = "The evidence", "For whoever runs the study"
# A user's text is escaped, so it can never hold these.
_EVIDENCE_BEGINS, _EVIDENCE_ENDS = "<!-- evidence -->", "<!-- /evidence -->"


def render_evidence(parts: Mapping[str, list[Section]], images: Mapping[str, bytes]) -> str:
    """`parts` are by their titles, and `images` by their captions."""
    filled = {title: sections for title, sections in parts.items() if sections}
    return render("evidence.html.jinja", parts=filled, images=images)


def render_report(page: FirstPage, images: Mapping[str, bytes], evidence: str | None) -> str:
    marked = evidence and f"{_EVIDENCE_BEGINS}{evidence}{_EVIDENCE_ENDS}"
    return render("report.html.jinja", page=page, images=images, evidence=marked)


def render_page(title: str, answer: list[str], warnings: list[str], sections: list[Section]) -> str:
    """A page in the report's style, for some other answer."""
    images = {caption: png(draw()) for part in sections for caption, draw in part.figures.items()}
    parts = {"title": title, "answer": answer, "warnings": warnings, "sections": sections}
    return render("page.html.jinja", images=images, **parts)


def evidence_in(report: str) -> str | None:
    """None for a report of the first release, which did not keep it apart from the answer."""
    return report.partition(_EVIDENCE_BEGINS)[2].partition(_EVIDENCE_ENDS)[0] or None


def render(template: str, package: str = "studies.report", /, **values: object) -> str:
    """A template of that package's `templates`, which may use the report's style and parts."""
    loaders = [jinja2.PackageLoader(each) for each in (package, "studies.report")]
    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, trim_blocks=True
    )
    pages.filters |= {"blocks": blocks_of, "base64": _base64, "csv": csv_bytes, "cell": as_text}
    return pages.get_template(template).render(values)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
