"""Files made from a finished study, with no run and no database.

They are the study's report with a first page for the user's own question, and its tables and
figures as files for a paper. A report's evidence is everything after the pages of advice.
"""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path

from studies.answers.coverage import coverage_from_json
from studies.current import Current, answering
from studies.home.folder import RECORDS, SECTIONS, Home
from studies.home.user_files import require_replaceable, unedited_files, write_files
from studies.report import latex, pages
from studies.report.evidence import (
    by_file_name,
    evidence_sections,
    load_sections,
    notes_on_sheet,
)
from studies.spec.options import FIGURE_WIDTH_MM
from studies.spec.provenance import Provenance
from studies.spec.study import Advice, Section, Study
from wrf.errors import InputError
from wrf.paths import expand_tilde
from wrf.plots.journal import set_in_column, vector_file
from wrf.saving.archive import load_model
from wrf.tables.delimited import csv_bytes

_LISTING_NAME = "export.json"
"""The file that lists the exported files with their digests, to tell them from the user's."""

_EXPORTED_NAME = re.compile(r"((tables|figures)/)?\w+\.(csv|tex|pdf|svg)")
"""Only a file with such a name is ever deleted, whatever the listing says."""
DOCUMENT = "all.tex"
"""The LaTeX document that shows every table and figure."""
_MIN_WIDTH_MM, _MAX_WIDTH_MM = 75, 190  # from a journal's narrow column to its full page


def export(
    study: Study,
    output: str | Path,
    home: str | Path = ".",
    name: str | None = None,
    *,
    width: float = FIGURE_WIDTH_MM,
) -> list[Path]:
    """Write a finished study's tables as CSV and LaTeX, and its figures as PDF and SVG.

    It replaces an earlier export in the same folder, and refuses to overwrite a user's file.
    It warns if the data file has changed since the fit.

    Parameters
    ----------
    study
        The kind of study, such as `studies.ppv.STUDY`.
    output
        The folder to write to. It is made if need be.
    home
        The folder that the study was run in.
    name
        The study's name. By default, the one that was last run on real records.
    width
        The figures' width, in millimetres.

    Returns
    -------
    The files written.

    Examples
    --------
    >>> import studies.ppv
    >>> result = studies.run(studies.ppv.STUDY, "simulated-quarry.csv", trials=5)
    >>> Path("paper/tables/scores.csv") in export(studies.ppv.STUDY, "paper", name=result["study"])
    True
    """
    current = answering(study, Home(home), name, refits=False)
    if current.provenance.stale:
        warnings.warn(" ".join(current.provenance.sentences), stacklevel=2)
    return export_study(current, expand_tilde(output), width)


def export_study(current: Current, output: Path, width: float) -> list[Path]:
    """As `export`, for a study that has already been picked."""
    study, summary, provenance = current.study, current.summary, current.provenance
    if not _MIN_WIDTH_MM <= width <= _MAX_WIDTH_MM:
        allowed_range = f"from {_MIN_WIDTH_MM} to {_MAX_WIDTH_MM} mm"
        raise InputError(f"The width must be {allowed_range}, not {width:g}.")
    if SECTIONS not in summary.digests:
        raise InputError(
            f"An earlier release ran {summary.name}, and did not keep the data of its figures. "
            f"{provenance.refit}"
        )
    folder, predictor = current.home.folder_of(summary.name), current.predictor
    advice = pages.advice_of(study, predictor, provenance)
    sections = [pages.as_section(advice), *load_sections(folder / SECTIONS)]
    sections += study.field().sections(predictor, load_model(folder / RECORDS))
    files = _files(sections, provenance, width)
    try:
        write_export(output, files, provenance.as_json())
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or output}: {error.strerror}.") from error
    return [output / file for file in files]


def report_for_question(
    current: Current, stored_report: Path, site: str | None, question: Mapping[str, object]
) -> tuple[str, Advice]:
    """The report's HTML with a first page that answers `question`, and that page's advice.

    The evidence is copied from the run's `stored_report`. After a refit the evidence is made
    again, without the comparison of models, which only a run can make. `site` goes in the title.
    """
    study, coverage = current.study, coverage_from_json(current.coverage)
    advice = pages.advice_of(study, current.predictor, current.provenance, **question)
    evidence: str | None
    if refit := current.refit:
        sections = study.field().sections(refit.predictor, refit.records)
        sections = sections + evidence_sections(coverage, refit.records, sections, advice.terms)
        parts = {pages.EVIDENCE: sections, pages.FOR_THE_ENGINEER: notes_on_sheet(refit.records)}
        evidence = pages.render_evidence(parts, pages.draw_figures(sections))
    else:
        evidence = pages.evidence_in(stored_report.read_text("utf-8"))
    page = pages.first_page(study, current.provenance, advice, coverage, site)
    return pages.render_report(page, pages.draw_figures([advice.detail]), evidence), advice


def write_export(folder: Path, files: Mapping[str, bytes], metadata: Mapping[str, object]) -> None:
    """Write `files`, by their names within `folder`, and `metadata` in the listing.

    An earlier export's other files are deleted, unless they have been edited.
    """
    listing = folder / _LISTING_NAME
    require_replaceable(listing, files)
    for name in unedited_files(listing).keys() - files.keys():
        if _EXPORTED_NAME.fullmatch(name):
            (folder / name).unlink()
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_files(listing, files, metadata)


def _files(sections: list[Section], provenance: Provenance, width: float) -> dict[str, bytes]:
    """The content of each file to export, by its path within the folder."""
    tables = {caption: table for each in sections for caption, table in each.tables.items()}
    # A table may have a version with plain numbers, which is then the one for the CSV file.
    numeric_tables = {
        caption: table for each in sections for caption, table in each.numbers.items()
    }
    figures = {caption: draw for each in sections for caption, draw in each.figures.items()}
    files, table_files, figure_files = {}, {}, {}
    for name, caption in by_file_name(tables).items():
        table_files[caption] = f"tables/{name}.tex"
        files[f"tables/{name}.csv"] = csv_bytes(numeric_tables.get(caption, tables[caption]))
        files[f"tables/{name}.tex"] = latex.tabular(tables[caption]).encode()
    for name, caption in by_file_name(figures).items():
        figure_files[caption] = f"figures/{name}.pdf"
        figure = set_in_column(figures[caption](), width)
        for extension in ("pdf", "svg"):
            files[f"figures/{name}.{extension}"] = vector_file(figure, extension)
    tables_latex = "".join(files[name].decode() for name in table_files.values())
    document = latex.document(provenance.sentences, table_files, figure_files, tables_latex)
    return files | {DOCUMENT: document.encode()}
