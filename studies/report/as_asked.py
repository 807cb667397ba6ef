"""A finished study's report, with a first page for the user's own question. Nothing is refitted."""

from collections.abc import Mapping

import pandas as pd

from studies.report.advising import advice_of
from studies.report.first_page import first_page
from studies.report.rendering import evidence_in, render_report
from studies.spec.advice import Advice
from studies.spec.field import Predictor
from studies.spec.provenance import Provenance
from studies.spec.study import Study
from studies.store.summary import Finished
from wrf.plots.style import png


def report_as_asked(
    study: Study,
    finished: Finished,
    predictor: Predictor,
    provenance: Provenance,
    stored: str,
    site: str | None,
    asked: Mapping[str, object],
) -> tuple[str, Advice]:
    """The HTML, and the advice in it. `stored` is the report whose evidence is kept."""
    advice = advice_of(study, predictor, **asked)
    coverage = pd.DataFrame(finished.result["coverage"]).astype({"coverage": float})
    page = first_page(study, provenance, advice, coverage, site)
    images = {caption: png(draw()) for caption, draw in advice.detail.figures.items()}
    return render_report(page, images, evidence_in(stored)), advice
