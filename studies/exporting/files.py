"""Which files an export holds."""

import warnings
from pathlib import Path

from studies.current import Current, answering
from studies.exporting import latex
from studies.exporting.folder import fill
from studies.report.advising import advice_of, as_section
from studies.spec.options import COLUMN_WIDTH
from studies.spec.provenance import Provenance
from studies.spec.section import Section, by_file_name
from studies.spec.study import Study
from studies.store.exhibits import load_exhibits
from studies.store.home import EXHIBITS, RECORDS, Home
from wrf.errors import InputError
from wrf.plots.journal import set_in_column, vector_file
from wrf.saving.archive import load_model
from wrf.tables.writing import csv_bytes

DOCUMENT = "all.tex"
_NARROWEST, _WIDEST = 75, 190


def export(
    study: Study,
    output: str | Path,
    home: str | Path = ".",
    name: str | None = None,
    *,
    width: float = COLUMN_WIDTH,
) -> list[Path]:
    """Write a finished study's tables as CSV and LaTeX, and its figures as PDF and SVG.

    It replaces an earlier export in the same folder, and refuses to overwrite any other file.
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
        Of the figures, in millimetres.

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
    return export_study(current, Path(output).expanduser(), width)


def export_study(current: Current, output: Path, width: float) -> list[Path]:
    study, finished, provenance = current.study, current.finished, current.provenance
    if not _NARROWEST <= width <= _WIDEST:
        raise InputError(f"The width must be from {_NARROWEST} to {_WIDEST} mm, not {width:g}.")
    if EXHIBITS not in finished.digests:
        raise InputError(
            f"An earlier release ran {finished.name}, and did not keep the data of its figures. "
            f"{provenance.refit}"
        )
    stored, predictor = current.home.folder_of(finished.name), current.predictor
    advice = advice_of(study, predictor, provenance)
    sections = [as_section(advice), *load_exhibits(stored / EXHIBITS)]
    sections += study.field().sections(predictor, load_model(stored / RECORDS))
    files = _files(sections, provenance, width)
    try:
        fill(output, files, provenance.as_json())
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or output}: {error.strerror}.") from error
    return [output / file for file in files]


def _files(sections: list[Section], provenance: Provenance, width: float) -> dict[str, bytes]:
    tables = {caption: table for each in sections for caption, table in each.tables.items()}
    figures = {caption: draw for each in sections for caption, draw in each.figures.items()}
    numbers = tables | {caption: t for each in sections for caption, t in each.numbers.items()}
    files, table_files, figure_files, text = {}, {}, {}, ""
    for name, caption in by_file_name(tables).items():
        source = latex.tabular(tables[caption])
        text += source
        files[f"tables/{name}.csv"] = csv_bytes(numbers[caption])
        files[f"tables/{name}.tex"] = source.encode()
        table_files[caption] = f"tables/{name}.tex"
    for name, caption in by_file_name(figures).items():
        figure = set_in_column(figures[caption](), width)
        for kind in ("pdf", "svg"):
            files[f"figures/{name}.{kind}"] = vector_file(figure, kind)
        figure_files[caption] = f"figures/{name}.pdf"
    files[DOCUMENT] = latex.document(provenance.sentences, table_files, figure_files, text).encode()
    return files
