"""The order of the report, and its rendering."""

import base64
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd

from studies.papers.comparison import Comparison
from studies.records.cells import as_text
from studies.report import run_sections
from studies.report.study_a import best_weighted_forest, study_a
from studies.report.study_b import study_b
from studies.report.study_c import study_c
from studies.report.verdict import verdict
from studies.spec.section import Section, by_file_name
from studies.store.exhibits import save_exhibits
from studies.training.choice import Outcome
from wrf.plots.style import png
from wrf.tables import write_csv

_MOST_ROWS_SHOWN = 300
_MOST_ROWS_UNFOLDED = 45


@dataclass(frozen=True)
class Report:
    html: str
    tables: dict[str, pd.DataFrame]
    images: dict[str, bytes]
    shared_sections: list[Section]
    """All but the field's own, which its saved model can give again."""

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


def build_report(outcome: Outcome, found: Comparison | None) -> Report:
    plan = outcome.plan
    answer = run_sections.answer(outcome)
    rest = [run_sections.data_read(plan.records)]
    if outcome.models:
        rest.append(run_sections.comparison(outcome))
        rest += [verdict(outcome, found)] if found else []
        rest += run_sections.figures(outcome)
    if found:
        papers = (study_a, best_weighted_forest, study_b, study_c)
        rest += [paper(outcome, found) for paper in papers]
    rest.append(run_sections.repeating(outcome))
    sections = [answer, *plan.study.field().sections(outcome.predictor, plan.records), *rest]
    images = {caption: png(draw()) for part in sections for caption, draw in part.figures.items()}
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("studies.report", "."), autoescape=True, trim_blocks=True
    )
    pages.filters["cell"] = as_text
    html = pages.get_template("report.html.jinja").render(
        title=plan.study.title,
        disclaimer=plan.study.disclaimer,
        records=plan.records,
        sections=sections,
        images={caption: base64.b64encode(image).decode() for caption, image in images.items()},
        most_shown=_MOST_ROWS_SHOWN,
        most_unfolded=_MOST_ROWS_UNFOLDED,
    )
    tables = {caption: table for part in sections for caption, table in part.tables.items()}
    return Report(html, tables, images, [answer, *rest])
