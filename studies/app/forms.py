"""A form's fields, and how what is typed in them becomes the words of a command."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from studies.app.wording import options_in
from studies.records.units import parse_quantity
from wrf.errors import InputError

Typed = Mapping[str, str]
"""What a form holds, by its fields' names."""


@dataclass(frozen=True)
class Field:
    name: str
    """Its command's option. `set:Binder` gives `--set Binder=…`, and `age.2` a second `--age`."""
    label: str
    hint: str = ""
    kind: Literal["text", "amount", "number", "date", "file"] = "text"
    """An amount may have a unit, and a number may not."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """Value → its words. For a file, those that were uploaded before."""
    suggestions: Mapping[str, str] = field(default_factory=dict)
    separator: str = ""
    """A pattern that parts several values, for an option that may be repeated."""
    parts: Sequence["Field"] = ()
    joiner: str = ""
    """Makes one value of the parts. Without it, each gives its own option."""
    is_required: bool = False
    """For a part: once any other part is filled in."""
    is_extra: bool = False
    """Kept out of sight until it is wanted."""
    is_of_one_day: bool = False
    """It is not filled in again, or yesterday's shot could be signed for today's."""
    about: str = ""
    """A pattern for the words by which a refusal shows that it is about this field."""

    @property
    def option(self) -> str:
        return re.split("[:.]", self.name)[0]

    @property
    def boxes(self) -> Sequence["Field"]:
        return self.parts or [self]

    def is_filled(self, typed: Typed) -> bool:
        return any(typed.get(box.name, "").strip() for box in self.boxes)


class FormError(InputError):
    """Field's name → what is wrong with it."""

    def __init__(self, mistakes: dict[str, str]) -> None:
        super().__init__(" ".join(mistakes.values()))
        self.mistakes = mistakes


def words_of(fields: Sequence[Field], typed: Typed) -> list[str]:
    """An empty field gives none, so site.toml and the command's defaults apply as usual."""
    words: list[str] = []
    mistakes = {}
    for each in fields:
        try:
            words += _words(each, typed)
        except InputError as mistake:
            mistakes[each.name] = str(mistake)
    if mistakes:
        raise FormError(mistakes)
    return words


def _words(field: Field, typed: Typed) -> Iterator[str]:
    if not field.is_filled(typed):
        if field.is_required:
            raise InputError("Choose a file." if field.kind == "file" else "Fill this in.")
        return
    values = []
    for box in field.boxes:
        if text := typed.get(box.name, "").strip():
            _check(box, text)
            values.append((box, text))
        elif box.is_required:
            raise InputError(f"Fill in “{box.label}” too.")
    if field.joiner:
        values = [(field, field.joiner.join(text for _, text in values))]
    for box, text in values:
        column = box.name.partition(":")[2]
        for value in filter(None, re.split(box.separator, text)) if box.separator else [text]:
            # With `=`, no value can be taken for an option.
            yield f"--{box.option}={column}={value}" if column else f"--{box.option}={value}"


def _check(box: Field, text: str) -> None:
    """As the command would, but here it is known which field is wrong."""
    if not text.isprintable():
        raise InputError("This holds a character that cannot be shown. Type it again.")
    if box.kind == "file" and text not in box.choices:
        raise InputError("That file is no longer there. Choose it again.")
    if box.kind in ("amount", "number"):
        try:
            unit = parse_quantity(text)[1]
        except InputError:
            if box.kind == "amount":
                raise
            unit = "unknown"
        if unit and box.kind == "number":
            raise InputError(f"'{text}' is not a plain number. Write one like 1250 or 12.5.")


def labels_of(fields: Sequence[Field]) -> dict[str, str]:
    """Option → the label of its first field."""
    every = [box for each in fields for box in (*(() if each.joiner else each.parts), each)]
    return {box.option: box.label for box in reversed(every)}


def field_at_fault(refusal: str, fields: Sequence[Field], typed: Typed) -> Field | None:
    """The one whose option the refusal names; or else the only one whose words it has."""
    for option in options_in(refusal):
        named = [e for e in fields if option in {box.option for box in (e, *e.parts)}]
        by_column = [e for e in named if (name := e.name.partition(":")[2]) and name in refusal]
        if named:
            return (by_column or named)[0]
    filled = [each for each in fields if each.is_filled(typed)]
    quoting = [each for each in filled if _is_quoted(each, refusal, typed)]
    about = [each for each in filled if each.about and re.search(each.about, refusal, re.I)]
    both = [each for each in quoting if each in about]
    return next((found[0] for found in (both, about, quoting) if len(found) == 1), None)


def _is_quoted(field: Field, refusal: str, typed: Typed) -> bool:
    """Whether the refusal repeats what was typed there, or quotes a part of it such as its unit."""
    texts = list(filter(None, (typed.get(box.name, "").strip() for box in field.boxes)))
    parts = ["".join(each) for each in re.findall(r"'([^']+)'|Cannot convert (\S+)", refusal)]
    return any(
        re.search(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)", refusal)
        or any(re.search(rf"(?<![^\W\d]){re.escape(part)}(?!\w)", text) for part in parts)
        for text in texts
    )
