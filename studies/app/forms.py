"""A form's fields, and how the values typed in them become command-line arguments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from studies.app.wording import options_in
from studies.records.units import parse_quantity
from wrf.errors import InputError

Typed = Mapping[str, str]
"""What the user typed in a form: each field's name → its text."""


@dataclass(frozen=True)
class Field:
    """One labelled item on a form, with one input box or several."""

    name: str
    """The command's option. `set:Binder` gives `--set Binder=…`, and `age.2` a second `--age`."""
    label: str
    hint: str = ""
    kind: Literal["text", "amount", "number", "date", "file"] = "text"
    """An amount may have a unit, and a number may not."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """Each value → its label. For a file, these are the earlier uploads."""
    suggestions: Mapping[str, str] = field(default_factory=dict)
    """Like `choices`, but the user may also type another value."""
    separator: str = ""
    """A pattern that separates several values, for an option that may be repeated."""
    parts: Sequence["Field"] = ()
    """The input boxes of a field that has several, such as an easting and a northing."""
    joiner: str = ""
    """The text that joins the parts into one value. If empty, each part gives its own option."""
    is_required: bool = False
    """A part is required only once another part is filled in."""
    is_extra: bool = False
    """Whether the field is in the collapsed “More choices” section until it has a value."""
    is_remembered: bool = True
    """Whether the last value is filled in again. False where an old value could mislead."""
    error_pattern: str = ""
    """A command's error message that matches this pattern is about this field."""

    @property
    def option(self) -> str:
        return re.split("[:.]", self.name)[0]

    @property
    def boxes(self) -> Sequence["Field"]:
        return self.parts or [self]

    def is_filled(self, typed: Typed) -> bool:
        return any(typed.get(box.name, "").strip() for box in self.boxes)


class FormError(InputError):
    """Mistakes in a form. `mistakes` has what is wrong with each field, by its name."""

    def __init__(self, mistakes: dict[str, str]) -> None:
        super().__init__(" ".join(mistakes.values()))
        self.mistakes = mistakes


def typed_in(fields: Sequence[Field], submitted: Mapping[str, str]) -> dict[str, str]:
    """The `submitted` values that belong to these fields and are not empty."""
    names = [box.name for each in fields for box in each.boxes]
    return {name: submitted[name] for name in names if submitted.get(name, "").strip()}


def words_of(fields: Sequence[Field], typed: Typed) -> list[str]:
    """The command-line arguments. An empty field gives none, so its default applies."""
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
            # With `--option=value`, a value that starts with a dash is not read as an option.
            yield f"--{box.option}={column}={value}" if column else f"--{box.option}={value}"


def _check(box: Field, text: str) -> None:
    """Check a value before the command does, since here it is known which field is wrong."""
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
    labelled_fields = [
        box for each in fields for box in (*(() if each.joiner else each.parts), each)
    ]
    return {box.option: box.label for box in reversed(labelled_fields)}


def field_at_fault(refusal: str, fields: Sequence[Field], typed: Typed) -> Field | None:
    """The field that a command's error message is about, if that can be told.

    That is the field whose option the message names. Failing that, it is the only filled field
    whose `error_pattern` matches the message, or whose value the message quotes.
    """
    for option in options_in(refusal):
        with_option = [
            each for each in fields if option in {box.option for box in (each, *each.parts)}
        ]
        with_column = [
            each
            for each in with_option
            if (name := each.name.partition(":")[2]) and name in refusal
        ]
        if with_option:
            return (with_column or with_option)[0]
    filled_fields = [each for each in fields if each.is_filled(typed)]
    quoted_fields = [each for each in filled_fields if _is_quoted(each, refusal, typed)]
    matching_fields = [
        each
        for each in filled_fields
        if each.error_pattern and re.search(each.error_pattern, refusal, re.I)
    ]
    both = [each for each in quoted_fields if each in matching_fields]
    return next(
        (
            candidates[0]
            for candidates in (both, matching_fields, quoted_fields)
            if len(candidates) == 1
        ),
        None,
    )


def _is_quoted(field: Field, refusal: str, typed: Typed) -> bool:
    """Whether the message repeats the field's value, or quotes a part such as the value's unit."""
    texts = list(filter(None, (typed.get(box.name, "").strip() for box in field.boxes)))
    quoted_parts = [
        "".join(each) for each in re.findall(r"'([^']+)'|Cannot convert (\S+)", refusal)
    ]
    return any(
        re.search(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)", refusal)
        or any(re.search(rf"(?<![^\W\d]){re.escape(part)}(?!\w)", text) for part in quoted_parts)
        for text in texts
    )
