"""The order of the report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from studies.answers.coverage import from_rows
from studies.current import Current, Refit
from studies.home.exhibits import save_exhibits
from studies.report import sections as run_sections
from studies.report.first_page import advice_of, as_section, first_page
from studies.report.papers import best_weighted_forest, study_a, study_b, study_c, verdict
from studies.report.rendering import (
    EVIDENCE,
    FOR_THE_ENGINEER,
    evidence_in,
    render_evidence,
    render_report,
)
from studies.report.terms import terms
from studies.spec.advice import Advice
from studies.spec.study import Section, Study, by_file_name
from studies.training.choice import Outcome
from studies.training.compare import Comparison
from wrf.plots.style import png, start_drawing
from wrf.processes import SpareCores
from wrf.tables import write_csv

# JOINED page: The order of the report.

_COMPARISON = "The comparison of models, for the researcher"


@dataclass(frozen=True)
class Report:
    html: str
    tables: dict[str, pd.DataFrame]
    images: dict[str, bytes]
    shared_sections: list[Section]
    """All but the field's own, which its saved model can give again."""
    advice: Advice

    def save_exhibits(self, path: Path) -> None:
        save_exhibits(self.shared_sections, path)

    def write(self, folder: Path) -> None:
        (folder / "report.html").write_text(self.html, encoding="utf-8")
        for kind in ("tables", "figures"):
            (folder / kind).mkdir()
        for name, caption in by_file_name(self.tables).items():
            write_csv(self.tables[caption], folder / "tables" / f"{name}.csv")
        for name, caption in by_file_name(self.images).items():
            (folder / "figures" / f"{name}.png").write_bytes(self.images[caption])


def start_report(
    outcome: Outcome, found: Comparison | None, cores: SpareCores
) -> Callable[[], Report]:
    """Begin to draw its figures. The function that is returned waits for them."""
    plan, records = outcome.plan, outcome.plan.records
    advice = advice_of(plan.study, outcome.predictor, outcome.provenance)
    of_field = plan.study.field().sections(outcome.predictor, records)
    checks = [run_sections.bound_checked(outcome.coverage), run_sections.data_read(records)]
    to_type = [*run_sections.what_to_type(records), run_sections.repeating(outcome)]
    comparison = _comparison(outcome, found)
    checks.append(terms([*of_field, *checks, *comparison], advice.terms))
    sections = [as_section(advice), *of_field, *checks, *to_type, *comparison]
    figures = {caption: draw for part in sections for caption, draw in part.figures.items()}
    drawn = start_drawing(cores, figures, first=True)

    parts = {EVIDENCE: [*of_field, *checks], FOR_THE_ENGINEER: to_type, _COMPARISON: comparison}
    page = first_page(plan.study, outcome.provenance, advice, outcome.coverage)
    tables = {caption: table for part in sections for caption, table in part.tables.items()}

    def finish() -> Report:
        images = {caption: image.result() for caption, image in drawn.items()}
        html = render_report(page, images, render_evidence(parts, images))
        return Report(html, tables, images, [*checks, *to_type, *comparison], advice)

    return finish


def _comparison(outcome: Outcome, found: Comparison | None) -> list[Section]:
    if not outcome.models:
        return []
    scores, figures = run_sections.comparison(outcome), run_sections.figures(outcome)
    if found is None:
        return [scores, *figures]
    papers = [paper(outcome, found) for paper in (study_a, best_weighted_forest, study_b, study_c)]
    return [verdict(outcome, found), scores, *figures, *papers]


# JOINED as_asked: A finished study's report, with a first page for the user's own question.


def report_as_asked(
    current: Current, stored: str, site: str | None, asked: Mapping[str, object]
) -> tuple[str, Advice]:
    """The HTML, and the advice in it. The `stored` report's evidence serves until a refit."""
    study, provenance = current.study, current.provenance
    advice = advice_of(study, current.predictor, provenance, **asked)
    page = first_page(study, provenance, advice, from_rows(current.coverage), site)
    evidence = _evidence(study, current.refit, advice) if current.refit else evidence_in(stored)
    return render_report(page, _drawn([advice.detail]), evidence), advice


def _evidence(study: Study, refit: Refit, advice: Advice) -> str:
    """Without the comparison of models, which takes a run."""
    sections = [
        *study.field().sections(refit.predictor, refit.records),
        run_sections.bound_checked(from_rows(refit.coverage)),
        run_sections.data_read(refit.records),
    ]
    sections.append(terms(sections, advice.terms))
    parts = {EVIDENCE: sections, FOR_THE_ENGINEER: run_sections.what_to_type(refit.records)}
    return render_evidence(parts, _drawn(sections))


def _drawn(sections: list[Section]) -> dict[str, bytes]:
    return {caption: png(draw()) for each in sections for caption, draw in each.figures.items()}
