"""Which files an export holds."""

import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from studies.current import Current, answering
from studies.home.folder import EXHIBITS, RECORDS, Home
from studies.home.user_files import require_replaceable, unedited_files, write_files
from studies.report.evidence import load_exhibits
from studies.report.pages import advice_of, as_section
from studies.spec.options import COLUMN_WIDTH
from studies.spec.provenance import Provenance
from studies.spec.study import Section, Study, by_file_name
from wrf.errors import InputError
from wrf.plots.journal import set_in_column, vector_file
from wrf.saving.archive import load_model
from wrf.tables.delimited import csv_bytes
from wrf.text import as_text

CONTENTS = "export.json"
"""Says what was exported, with a digest of each file, by which a later export knows its own."""

_OUR_NAMES = re.compile(r"((tables|figures)/)?\w+\.(csv|tex|pdf|svg)")


def fill(folder: Path, files: Mapping[str, bytes], about: Mapping[str, object]) -> None:
    """Write `files`, by their names within `folder`, and remove what only an earlier export had."""
    listing = folder / CONTENTS
    require_replaceable(listing, files)
    for name in unedited_files(listing).keys() - files.keys():
        if _OUR_NAMES.fullmatch(name):
            (folder / name).unlink()
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_files(listing, files, about)


# JOINED latex: Tables as LaTeX that needs no package, and a document that shows them with the figures.

_ROWS_PER_PAGE = 40
_LONGEST_UNWRAPPED = 30
_WRAPPED_SHARE = 0.7  # of the line, for all the columns of long text together
_WRAPPED_LETTERS = 95  # that fit on such a line

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_MATH = {"µ": "mu", "×": "times", "÷": "div", "·": "cdot", "±": "pm", "√": "surd", "≈": "approx"}
_MATH |= {"≤": "leq", "≥": "geq", "→": "rightarrow", "∞": "infty"}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_SPELLINGS = {
    **{sign: f"\\{sign}" for sign in "%_&#${}"},
    # After a row's end LaTeX would take the first two for arguments. The third forms ligatures.
    **{sign: f"{{{sign}}}" for sign in "[*`"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"$\\{name}$" for sign, name in (_GREEK | _MATH).items()},
    **{sign: f"$^{{{power}}}$" for sign, power in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True)},
    **{sign: f"$_{index}$" for index, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{'"': "''", "“": "``", "”": "''", "‘": "`", "’": "'", "−": "$-$"},
    **{"–": r"\textendash{}", "—": r"\textemdash{}"},
    **{"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"},
    **{"°": r"$^\circ$", "…": r"\ldots{}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}"},
}

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=12mm,includefoot]{geometry}
\usepackage{graphicx}
\setlength{\parindent}{0pt}
\setlength{\tabcolsep}{4pt}
% A table that is wider than the page is shrunk to fit.
\newsavebox{\tablebox}
\AddToHook{env/tabular/before}{\begin{lrbox}{\tablebox}}
\AddToHook{env/tabular/after}{\end{lrbox}%
  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\usebox{\tablebox}}}"""


def escape(text: str) -> str:
    """Text that LaTeX prints as it stands. Other scripts, such as Chinese, are left as they are."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    spelt = "".join(_spelling(sign) for sign in words if sign.isprintable())
    return re.sub(r"-(?=-)", "-{}", spelt)  # two hyphens would print as a dash


def _spelling(sign: str) -> str:
    parts = unicodedata.normalize("NFD", sign)
    letter, marks = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{letter}}}"
    return _SPELLINGS.get(sign, sign)


def tabular(table: pd.DataFrame) -> str:
    """A `tabular`. A long table becomes several, so that pages can break between them."""
    heading = _row(escape(str(name)) for name in table.columns)
    rows = [_row(map(_cell, row)) for row in table.itertuples(index=False, name=None)]
    opening = [f"\\begin{{tabular}}{{{_alignments(table)}}}", r"\hline", heading, r"\hline"]
    return "\n".join(
        "\n".join([*opening, *rows[start : start + _ROWS_PER_PAGE], r"\hline", "\\end{tabular}\n"])
        for start in range(0, max(len(rows), 1), _ROWS_PER_PAGE)
    )


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(value: object) -> str:
    if not isinstance(value, int | float) or isinstance(value, bool) or not math.isfinite(value):
        return escape(as_text(value))
    digits, _, exponent = as_text(value).partition("e")
    if exponent:
        return f"${digits} \\times 10^{{{int(exponent)}}}$"
    return digits.replace("-", "$-$")


def _alignments(table: pd.DataFrame) -> str:
    """Numbers to the right and text to the left. Long text wraps."""
    lengths = [max(map(len, map(as_text, column)), default=0) for _, column in table.items()]
    letters = max(sum(n for n in lengths if n > _LONGEST_UNWRAPPED), _WRAPPED_LETTERS)
    alignments = ""
    for dtype, length in zip(table.dtypes, lengths, strict=True):
        if length > _LONGEST_UNWRAPPED:
            alignments += f"p{{{_WRAPPED_SHARE * length / letters:.2f}\\linewidth}}"
        else:
            alignments += "r" if dtype.kind in "iuf" else "l"
    return alignments


def document(
    about: list[str], tables: Mapping[str, str], figures: Mapping[str, str], text: str
) -> str:
    """Every table and figure under its caption. Both map captions to files.

    `text` is all that the tables hold.
    """
    body = [f"{escape(sentence)}\n" for sentence in about]
    for caption, file in tables.items():
        body += [f"\\subsection*{{{escape(caption)}}}", f"{{\\scriptsize\\input{{{file}}}\\par}}"]
    for caption, file in figures.items():
        body += [f"\\subsection*{{{escape(caption)}}}", f"\\includegraphics{{{file}}}"]
    # pdfLaTeX stops at a character that it has no font for, so there it prints the code instead.
    foreign = sorted({ord(sign) for sign in "".join([text, *body]) if not sign.isascii()})
    codes = [f"  \\DeclareUnicodeCharacter{{{code:04X}}}{{[U+{code:04X}]}}" for code in foreign]
    declarations = [r"\ifdefined\pdftexversion", *codes, r"\fi"] if codes else []
    return "\n".join([_PREAMBLE, *declarations, r"\begin{document}", *body, "\\end{document}\n"])


# JOINED files: Which files an export holds.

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
        source = tabular(tables[caption])
        text += source
        files[f"tables/{name}.csv"] = csv_bytes(numbers[caption])
        files[f"tables/{name}.tex"] = source.encode()
        table_files[caption] = f"tables/{name}.tex"
    for name, caption in by_file_name(figures).items():
        figure = set_in_column(figures[caption](), width)
        for kind in ("pdf", "svg"):
            files[f"figures/{name}.{kind}"] = vector_file(figure, kind)
        figure_files[caption] = f"figures/{name}.pdf"
    files[DOCUMENT] = document(provenance.sentences, table_files, figure_files, text).encode()
    return files
