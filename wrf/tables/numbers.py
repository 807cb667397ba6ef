"""Reading the number in a cell, as numbers are written in different countries."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from wrf.typing import Bools, Floats

Cell = str | float
"""Text, or a number that a workbook stores as a number."""

UNSAVED_FORMULA = "(formula with no saved value)"
ERROR_TEXTS = frozenset(
    {"#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"}
    | {"#¡div/0!", "#¡valor!", "#valor!", "#¡ref!", "#n/d", "#nv", "#wert!", "#bezug!", "#valeur!"}
    | {UNSAVED_FORMULA}
)
"""The texts, in lower case, of cells whose value a spreadsheet failed to compute."""
_BLANK_MARKS = ("", "-", "--", "---", "–", "—", "?", ".")
MISSING_TEXTS = frozenset(
    {*_BLANK_MARKS, *ERROR_TEXTS, "na", "n/a", "n.a.", "n.a", "n/d", "s/d", "nan", "null"}
)
"""The texts that mean a missing value, in a column of numbers or of text."""
NO_NUMBER_TEXTS = MISSING_TEXTS | {"nil", "none", "missing", "no data", "tbd", "unknown"}
"""The texts that mean a missing number. In a column of text, `None` can be a real value."""
FOOTNOTE_OR_ABOUT_MARK = re.compile(
    r"^[*†‡~≈∼]+ ?(?=[\d.<>])|(?<=\d) ?[*†‡§!?]+$|(?<=\d)(?<!^10)[¹²³⁴-⁹]\)?$"
)
"""A footnote's mark or a sign for "about", neither of which changes the number."""

_SIMPLE_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_NUMBER_WITH_AFFIXES = re.compile(
    r"(?P<before>[<>≤≥]=?|) ?(?P<sign>[-+]?)(?P<digits>\d[\d.,]*|[.,]\d+)"
    r"(?P<exponent>[eE][-+]?\d+|) ?(?P<after>(?:[^\W\d]|[%°'])\D*[123]?|)"
)
_SUPERSCRIPT_OR_SUBSCRIPT = re.compile(r"[\d.,][¹²³⁰⁴-⁹₀-₉]")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_PLUS_OR_MINUS = re.compile(r"(?<=\d) ?(±|\+/-) ?[\d.,]+(?![\d.,]| ?%)")


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """For these marks, matches digits that are ungrouped, in threes, or grouped the Indian way."""
    in_threes = rf"[1-9]\d{{0,2}}(\{thousands}\d{{3}})+"
    in_indian_groups = rf"[1-9]\d?(\{thousands}\d\d)+\{thousands}\d{{3}}"  # as in 1,23,456
    return re.compile(rf"(\d*|{in_threes}|{in_indian_groups})(\{decimal}\d*)?")


_DIGITS_WITH_DECIMAL_POINT = _digits_pattern(".", ",")
_DIGITS_WITH_DECIMAL_COMMA = _digits_pattern(",", ".")


def cell_text(cell: Cell) -> str:
    """A cell's text, or its number to at most 15 significant digits."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def read_cell(cell: Cell) -> tuple[float, float, str]:
    """The value if the decimal mark is a point, the value if it is a comma, and the affix.

    A value is NaN if the cell cannot be read that way. The affix is the text around the number,
    such as `<` or `kg`.
    """
    if not isinstance(cell, str):
        return cell, cell, ""
    if _SIMPLE_NUMBER.fullmatch(cell):
        point_index = cell.find(".")
        if point_index < 0:
            return float(cell), float(cell), ""
        if point_index != len(cell) - 4:  # With three digits after it, a point may mark thousands.
            return float(cell), np.nan, ""
    text = FOOTNOTE_OR_ABOUT_MARK.sub("", cell)
    if _SUPERSCRIPT_OR_SUBSCRIPT.search(text):  # Normalising would turn 10³ into 103.
        return np.nan, np.nan, ""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    # Spreadsheets mark a number kept as text with a quote, or write it as ="12".
    text = re.sub(r'^[\'`]|^="(.*)"$', r"\1", text)
    text = re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)  # accountants' negatives
    text = _PLUS_OR_MINUS.sub("", text)
    match = _NUMBER_WITH_AFFIXES.fullmatch(_SPACED_THOUSANDS.sub("", text))
    if not match:
        return np.nan, np.nan, ""

    def value(pattern: re.Pattern[str], thousands: str) -> float:
        if not pattern.fullmatch(match["digits"]):
            return np.nan
        digits = match["digits"].replace(thousands, "").replace(",", ".")
        return float(match["sign"] + digits + match["exponent"])

    return (
        value(_DIGITS_WITH_DECIMAL_POINT, ","),
        value(_DIGITS_WITH_DECIMAL_COMMA, "."),
        match["before"] + match["after"],
    )


class ParsedCells:
    """A column's cells, each read by `read_cell` with a decimal point and with a decimal comma.

    `if_point` and `if_comma` hold the values under each mark, and `affixes` the text around them.
    `stored_fraction_count` counts the non-integers that are stored as numbers, and not as text.
    """

    def __init__(self, cells: np.ndarray) -> None:
        codes, distinct = pd.factorize(cells)
        parsed = np.array([read_cell(cell) for cell in distinct], dtype=object).reshape(-1, 3)
        values = parsed[:, :2].astype(float)
        values[np.isinf(values)] = np.nan
        self.if_point, self.if_comma = values[codes].T
        self.affixes = parsed[codes, 2]
        is_stored_fraction = [isinstance(cell, float) and cell % 1 > 0 for cell in distinct]
        self.stored_fraction_count = np.array(is_stored_fraction, dtype=bool)[codes].sum()

    def votes(self) -> Counter[str]:
        """The evidence for each decimal mark: how many bare numbers can be read only with it."""
        is_valid_with_point = ~np.isnan(self.if_point)
        is_valid_with_comma = ~np.isnan(self.if_comma)
        is_bare = self.affixes == ""
        return Counter(
            point=int((is_valid_with_point & ~is_valid_with_comma & is_bare).sum()),
            comma=int((is_valid_with_comma & ~is_valid_with_point & is_bare).sum()),
        )

    def amounts(self, file_votes: Counter[str], separator: str | None) -> tuple[Floats, Bools]:
        """The numbers, and a mask of those that are unclear because nothing shows the mark.

        `file_votes` is the sum of every column's `votes`, and `separator` is a text file's.
        The column has decimal commas if they are usual in it or in the file, and points do not
        outvote them in it. Otherwise it has decimal points, and `13,14` is not a number.
        """
        if_point, if_comma, votes = self.if_point, self.if_comma, self.votes()
        is_ambiguous = np.abs(if_point - if_comma) > 0
        has_ambiguous_comma = np.abs(if_point) > np.abs(if_comma)  # as in 1,234
        none_unclear = np.zeros_like(is_ambiguous)
        possible_comma_count = votes["comma"] + is_ambiguous.sum()
        # Where most non-integers are stored as numbers, a few texts with commas prove nothing.
        if self.stored_fraction_count > possible_comma_count:
            return if_point, has_ambiguous_comma
        number_count = (np.isfinite(if_point) | np.isfinite(if_comma)).sum()
        has_mostly_commas = votes["comma"] > 0 and 2 * possible_comma_count >= number_count
        file_uses_decimal_commas = file_votes["comma"] > file_votes["point"]
        if votes["comma"] >= votes["point"] and (has_mostly_commas or file_uses_decimal_commas):
            return np.where(np.isnan(if_comma), if_point, if_comma), none_unclear
        file_shows_a_mark = file_votes.total() > 0
        # In a comma-separated file, "1,499" beside a number of 100 or more is 1499.
        if file_shows_a_mark or (separator == "," and (if_point[~is_ambiguous] >= 100).any()):
            return if_point, none_unclear
        # Between semicolons, 1.234 may be 1234. Elsewhere only the likes of 1,234 are unclear.
        return if_point, is_ambiguous if separator == ";" else has_ambiguous_comma
