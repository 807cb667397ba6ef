"""A finished study's report, with a first page for the user's own question."""

from collections.abc import Mapping

from studies.current import Current, Refit
from studies.questions.coverage import from_rows
from studies.report import run_sections
from studies.report.advising import advice_of
from studies.report.first_page import first_page
from studies.report.rendering import (
    EVIDENCE,
    FOR_THE_ENGINEER,
    evidence_in,
    render_evidence,
    render_report,
)
from studies.report.terms import terms
from studies.spec.advice import Advice
from studies.spec.section import Section
from studies.spec.study import Study
from wrf.plots.style import png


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
