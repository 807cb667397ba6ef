"""Tables as LaTeX that needs no package, and a document that shows them with the figures."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping

import pandas as pd

from wrf.text import as_text

_ROWS_PER_PAGE = 40
"""The most rows in one `tabular`, which LaTeX cannot break across pages."""
_LONGEST_UNWRAPPED_CELL = 30
"""A column wraps if it has a cell of more characters than this."""
_WRAPPED_WIDTH_FRACTION = 0.7
"""The most of the line's width that all the wrapping columns take together."""
_CHARACTERS_IN_WRAPPED_WIDTH = 95
"""The number of characters that fit in that width."""

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK_COMMANDS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_MATH_COMMANDS = {"µ": "mu", "×": "times", "÷": "div", "·": "cdot", "±": "pm", "√": "surd"}
_MATH_COMMANDS |= {"≈": "approx", "≤": "leq", "≥": "geq", "→": "rightarrow", "∞": "infty"}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
"""Unicode's combining accents → LaTeX's commands for them."""
_LATEX_BY_CHARACTER = {
    **{char: f"\\{char}" for char in "%_&#${}"},
    # After a row's end, LaTeX would read [ or * as an argument. The backtick forms ligatures.
    **{char: f"{{{char}}}" for char in "[*`"},
    **{char: f"${char}$" for char in "<>|"},
    **{char: f"$\\{name}$" for char, name in (_GREEK_COMMANDS | _MATH_COMMANDS).items()},
    **{char: f"$^{{{power}}}$" for char, power in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True)},
    **{char: f"$_{index}$" for index, char in enumerate("₀₁₂₃₄₅₆₇₈₉")},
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


def tabular(table: pd.DataFrame) -> str:
    """A `tabular`. A long table becomes several, so that pages can break between them."""
    heading = _row(escape(str(name)) for name in table.columns)
    rows = [_row(map(_cell, row)) for row in table.itertuples(index=False, name=None)]
    opening = [f"\\begin{{tabular}}{{{_alignments(table)}}}", r"\hline", heading, r"\hline"]
    return "\n".join(
        "\n".join([*opening, *rows[start : start + _ROWS_PER_PAGE], r"\hline", "\\end{tabular}\n"])
        for start in range(0, max(len(rows), 1), _ROWS_PER_PAGE)
    )


def document(
    introduction: list[str],
    table_files: Mapping[str, str],
    figure_files: Mapping[str, str],
    tables_source: str,
) -> str:
    """A document with the `introduction`, and then every table and figure under its caption.

    The files are keyed by caption. `tables_source` is the LaTeX of all the tables, which is
    searched for characters that pdfLaTeX cannot print.
    """
    body = [f"{escape(sentence)}\n" for sentence in introduction]
    for caption, file in table_files.items():
        body += [f"\\subsection*{{{escape(caption)}}}", f"{{\\scriptsize\\input{{{file}}}\\par}}"]
    for caption, file in figure_files.items():
        body += [f"\\subsection*{{{escape(caption)}}}", f"\\includegraphics{{{file}}}"]
    # pdfLaTeX stops at a character that it has no font for, so we make it print the code point.
    non_ascii = sorted(ord(char) for char in set(tables_source).union(*body) if not char.isascii())
    substitutes = [
        f"  \\DeclareUnicodeCharacter{{{code:04X}}}{{[U+{code:04X}]}}" for code in non_ascii
    ]
    declarations = [r"\ifdefined\pdftexversion", *substitutes, r"\fi"] if substitutes else []
    return "\n".join([_PREAMBLE, *declarations, r"\begin{document}", *body, "\\end{document}\n"])


def escape(text: str) -> str:
    """The LaTeX that prints this text on one line. Scripts such as Chinese are left unchanged."""
    one_line = " ".join(unicodedata.normalize("NFC", text).split())
    escaped = "".join(_latex_of(char) for char in one_line if char.isprintable())
    return re.sub(r"-(?=-)", "-{}", escaped)  # two hyphens would print as a dash


def _latex_of(char: str) -> str:
    parts = unicodedata.normalize("NFD", char)
    letter, marks = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{letter}}}"
    return _LATEX_BY_CHARACTER.get(char, char)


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
    long_lengths = [length for length in lengths if length > _LONGEST_UNWRAPPED_CELL]
    total_length = max(sum(long_lengths), _CHARACTERS_IN_WRAPPED_WIDTH)
    alignments = ""
    for dtype, length in zip(table.dtypes, lengths, strict=True):
        if length > _LONGEST_UNWRAPPED_CELL:
            width_fraction = _WRAPPED_WIDTH_FRACTION * length / total_length
            alignments += f"p{{{width_fraction:.2f}\\linewidth}}"
        else:
            alignments += "r" if dtype.kind in "iuf" else "l"
    return alignments
