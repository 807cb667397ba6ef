"""A report as HTML: its first page, which is fitted to one sheet of A4, and the rest.

The first page holds the answer, which a user may ask for again with other options. The evidence
is marked off in the HTML, so that a later report can reuse it.

The advice is that answer, as the study's field of engineering words it. The provenance says which
study and records the answer rests on. The coverage is how often the model's 95% bound held.
"""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import jinja2
import pandas as pd

from studies.answers.amounts import missing_unit_notes
from studies.answers.coverage import describe_coverage
from studies.findings import at_level, caution, no_answer_sentence, texts
from studies.report.columns import blocks_of, row_heights
from studies.report.wording import for_readers
from studies.spec.provenance import Provenance
from studies.spec.study import Advice, Predictor, Section, Study
from wrf.plots.style import png
from wrf.tables.delimited import csv_bytes
from wrf.text import as_text

# The titles of the report's parts after the answer.
EVIDENCE = "The evidence"
FOR_THE_ENGINEER = "For whoever runs the study"

# A user's text is escaped, so it can never hold these HTML comments.
_EVIDENCE_BEGINS = "<!-- evidence -->"
_EVIDENCE_ENDS = "<!-- /evidence -->"

# What fits on A4 besides the page's headings, in the widest of the common system fonts.
_LINES_PER_PAGE = 47
_CHARACTERS_PER_LINE = 98
_CHARACTERS_PER_TITLE_LINE = 50

# Heights, in lines of text.
_PARAGRAPH_GAP = 0.3
_ROW_PADDING = 0.3
_TITLE_LINE_HEIGHT = 1.5

# What stays on the first page even if the page then overflows.
_FEWEST_ROWS = 3
_FEWEST_CAUTIONS = 1


@dataclass(frozen=True)
class FirstPage:
    """What the first page shows. What does not fit is in `overleaf`."""

    study: Study
    site: str
    facts: dict[str, str]
    """The lines under the title, by their labels."""
    warnings: list[str]
    """Cautions on the study and its records, such as that the records are simulated."""
    coverage_sentences: list[str]
    """Sentences on how often the bound held."""
    advice: Advice
    rows_shown: int
    cautions_shown: int

    @property
    def table(self) -> pd.DataFrame:
        return self.advice.table.head(self.rows_shown)

    @property
    def cautions(self) -> list[str]:
        return self.advice.cautions[: self.cautions_shown]

    @property
    def overleaf(self) -> Section:
        """The next page: the other cautions, the whole table if it was cut, and the detail."""
        advice, detail = self.advice, self.advice.detail
        tables = {advice.caption: advice.table} if len(advice.table) > self.rows_shown else {}
        paragraphs = advice.cautions[self.cautions_shown :] + detail.paragraphs
        return replace(detail, paragraphs=paragraphs, tables=tables | detail.tables)


def advice_of(
    study: Study, predictor: Predictor, provenance: Provenance | None = None, **question: object
) -> Advice:
    """The field's advice on `question`, or general advice if the field gives none.

    While the records have an open point, a finding that stops every answer, the advice says instead
    how to settle that point.
    """
    provenance = provenance or getattr(predictor, "provenance", None) or Provenance()
    if open_points := at_level(provenance.on_records, "open"):
        return Advice("Open points", [no_answer_sentence(open_points)], findings=open_points)
    if advise := getattr(study.field(), "advice", None):
        advice = advise(predictor, **question)
    else:
        advice = _general_advice(study, predictor)
    unit_notes = missing_unit_notes(advice.amounts, predictor.schema)
    # Pages and the terminal show the provenance's findings separately, so they are dropped here.
    advice_findings = [each for each in advice.findings if each not in provenance.findings]
    return replace(advice, findings=[*map(caution, unit_notes), *advice_findings])


def as_section(advice: Advice) -> Section:
    """The advice's tables and figures, to be written as files."""
    tables = {advice.caption: advice.table} if len(advice.table) else {}
    numbers = {} if advice.numbers is None else {advice.caption: advice.numbers}
    detail = advice.detail
    return replace(detail, tables=tables | detail.tables, numbers=numbers | detail.numbers)


def for_terminal(advice: Advice, coverage: pd.DataFrame) -> dict[str, object]:
    """The advice as JSON values, so that a finished study can print it without its model."""
    return {
        "title": advice.title,
        "answer": advice.answer,
        "table": advice.table.map(as_text).to_dict("list"),
        "key": advice.table_notes,  # explains the table's symbols
        "notes": [*describe_coverage(coverage), *advice.basis, *advice.cautions],
        "next_steps": advice.next_steps,
    }


def first_page(
    study: Study,
    provenance: Provenance,
    advice: Advice,
    coverage: pd.DataFrame,
    site: str | None = None,
) -> FirstPage:
    """Fit the advice on one page, without the clauses that tell the user what to type.

    The `site` in its title is by default the sheet's name.
    """
    dates = " to ".join(dict.fromkeys(provenance.dates)) if provenance.dates else "with no dates"
    facts = {
        "Records": f"{provenance.source}, {provenance.rows:,} rows, {dates}",
        "Written": f"{date.today().isoformat()}, from the study {provenance.study}",
    }
    # The subsets where the bound held too seldom are left out: the coverage sentences name them.
    cautions_on_study = at_level(replace(provenance, weak_spots=()).findings, "caution")
    cautions = map(caution, for_readers(advice.cautions))
    advice = replace(
        advice,
        answer=for_readers(advice.answer) or advice.answer,
        table_notes=for_readers(advice.table_notes),
        basis=for_readers(advice.basis),
        findings=[*at_level(advice.findings, "open"), *cautions],
    )
    page = FirstPage(
        study,
        site or provenance.source,
        facts,
        for_readers(texts(cautions_on_study)),
        describe_coverage(coverage),
        advice,
        rows_shown=len(advice.table),
        cautions_shown=len(advice.cautions),
    )
    # Rows of the table move to the next page before any caution does.
    while _height_in_lines(page) > _LINES_PER_PAGE and page.rows_shown > _FEWEST_ROWS:
        page = replace(page, rows_shown=page.rows_shown - 1)
    while _height_in_lines(page) > _LINES_PER_PAGE and page.cautions_shown > _FEWEST_CAUTIONS:
        page = replace(page, cautions_shown=page.cautions_shown - 1)
    return page


def render_evidence(parts: Mapping[str, list[Section]], images: Mapping[str, bytes]) -> str:
    """The HTML after the answer. `parts` are keyed by title, `images` by caption."""
    nonempty_parts = {title: sections for title, sections in parts.items() if sections}
    return render("evidence.html.jinja", parts=nonempty_parts, images=images)


def render_report(page: FirstPage, images: Mapping[str, bytes], evidence_html: str | None) -> str:
    marked_evidence = evidence_html and f"{_EVIDENCE_BEGINS}{evidence_html}{_EVIDENCE_ENDS}"
    return render("report.html.jinja", page=page, images=images, evidence=marked_evidence)


def evidence_in(report: str) -> str | None:
    """The HTML of a report's evidence, or None if the report does not mark it off."""
    return report.partition(_EVIDENCE_BEGINS)[2].partition(_EVIDENCE_ENDS)[0] or None


def render(template: str, package: str = "studies.report", /, **values: object) -> str:
    """Render a template from the `templates` folder of `package`, or else of this package."""
    loaders = [jinja2.PackageLoader(each) for each in (package, "studies.report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, trim_blocks=True
    )
    environment.filters.update(blocks=blocks_of, csv=csv_bytes, cell=as_text)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(values)


def draw_figures(sections: list[Section]) -> dict[str, bytes]:
    """Each figure of these sections as the bytes of a PNG, by its caption."""
    return {caption: png(draw()) for each in sections for caption, draw in each.figures.items()}


def _general_advice(study: Study, predictor: Predictor) -> Advice:
    schema = predictor.schema
    inputs = ", ".join(map(schema.label, schema.inputs))
    steps = {}
    if any(command.name == "predict" for command in study.commands):
        steps["to predict the rows of a file"] = ["predict", "--data", "planned.csv"]
    return Advice(
        "What the model can tell",
        [f"It predicts {schema.label(schema.target)} from {inputs}.", *predictor.summary()],
        not_for=[
            "rows unlike those on record, of which its bound promises nothing",
            "proving that changing an input will change the result",
        ],
        next_steps=steps,
    )


def _height_in_lines(page: FirstPage) -> float:
    """An estimate, without the headings, for which `_LINES_PER_PAGE` already allows."""
    advice = page.advice
    paragraphs = [
        *map(" ".join, (page.warnings, advice.answer, page.coverage_sentences, advice.basis)),
        *advice.table_notes,
    ]
    page_texts = [*page.facts.values(), *paragraphs, *page.cautions, *advice.not_for]
    lines: float = sum(math.ceil(len(text) / _CHARACTERS_PER_LINE) for text in page_texts)
    lines += _PARAGRAPH_GAP * len(paragraphs)
    lines += _TITLE_LINE_HEIGHT * (len(page.study.title + page.site) // _CHARACTERS_PER_TITLE_LINE)
    if page.table.empty:
        return lines
    heights = [height for block in blocks_of(page.table) for height in row_heights(block)]
    return lines + sum(heights) + _ROW_PADDING * len(heights)
