"""A form's fields, and how the values typed in them become a command's arguments."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from studies.app.wording import options_in
from studies.records.units import parse_quantity
from wrf.errors import InputError

FormValues = Mapping[str, str]
"""What the user typed in a form: each input box's name → its text. Empty boxes are left out."""


@dataclass(frozen=True)
class Field:
    """One labelled item on a form, with one input box or several."""

    name: str
    """Usually the command's option: `set:Binder` gives `--set Binder=…`, and `age.2` a second
    `--age`. A field with `parts` gives an option only if it has a `joiner`; else its parts do."""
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
    """The text that joins the parts into one value, such as the comma of `EAST,NORTH`."""
    is_required: bool = False
    """Whether it must be filled in. For a part, that holds only once another part is filled in."""
    is_collapsed: bool = False
    """Whether the field starts in the collapsed “More choices” section. A value, a mistake or a
    warning about it brings it out."""
    is_remembered: bool = True
    """Whether the form opens with the value last typed. False where an old value could mislead."""
    error_pattern: str = ""
    """Matches the errors about this field. By default: its column, or its option's last word."""

    @property
    def option(self) -> str:
        return re.split("[:.]", self.name)[0]

    @property
    def column(self) -> str:
        """The sheet's column that a `set:` or `range:` field is for. Other fields have none."""
        return self.name.partition(":")[2]

    @property
    def boxes(self) -> Sequence["Field"]:
        return self.parts or [self]

    def is_filled(self, typed: FormValues) -> bool:
        return any(box.name in typed for box in self.boxes)


def filled_values(fields: Sequence[Field], submitted: Mapping[str, str]) -> dict[str, str]:
    """The `submitted` values that belong to these fields and are not empty."""
    names = [box.name for each in fields for box in each.boxes]
    return {name: submitted[name].strip() for name in names if submitted.get(name, "").strip()}


def mistakes_in(fields: Sequence[Field], typed: FormValues) -> dict[str, str]:
    """Each field's name → its mistake, for mistakes that can be found without the command."""
    mistakes = {}
    for each in fields:
        try:
            if each.is_filled(typed):
                for box in each.boxes:
                    _validate_box(box, typed.get(box.name, ""))
            elif each.is_required:
                raise InputError("Choose a file." if each.kind == "file" else "Fill this in.")
        except InputError as mistake:
            mistakes[each.name] = str(mistake)
    return mistakes


def _validate_box(box: Field, text: str) -> None:
    if not text:
        if box.is_required:
            raise InputError(f"Fill in “{box.label}” too.")
    elif not text.isprintable():
        raise InputError("This holds a character that cannot be shown. Type it again.")
    elif box.kind == "file" and text not in box.choices:
        raise InputError("That file is no longer there. Choose it again.")
    elif box.kind == "amount":
        parse_quantity(text)
    elif box.kind == "number":
        with suppress(InputError):
            _, unit = parse_quantity(text)
            if not unit:
                return
        raise InputError(f"'{text}' is not a plain number. Write one like 1250 or 12.5.")


def option_values(fields: Sequence[Field], typed: FormValues) -> list[tuple[str, str]]:
    """Each option to give the command, with its value. An empty field gives none."""
    pairs = []
    for each in fields:
        box_texts = [(box, typed[box.name]) for box in each.boxes if box.name in typed]
        if box_texts and each.joiner:
            box_texts = [(each, each.joiner.join(text for _, text in box_texts))]
        for box, text in box_texts:
            values = re.split(box.separator, text) if box.separator else [text]
            prefix = f"{box.column}=" if box.column else ""
            pairs += [(box.option, prefix + value) for value in values if value]
    return pairs


def labels_of(fields: Sequence[Field]) -> dict[str, str]:
    """Each option → the label of the first field or box that gives it."""
    labels: dict[str, str] = {}
    for each in fields:
        for box in [each] if each.joiner else each.boxes:
            labels.setdefault(box.option, box.label)
    return labels


def field_at_fault(message: str, fields: Sequence[Field], typed: FormValues) -> Field | None:
    """The field that a command's error message is about, if that can be told.

    That is the field whose option the message names. Failing that, it is the one filled field that
    the message matches best: first by the field's `error_pattern`, and then by the typed value.
    """
    for option in options_in(message):
        if candidates := [each for each in fields if option in labels_of([each])]:
            return next((each for each in candidates if each.column in message), candidates[0])

    def match_rank(candidate: Field) -> tuple[bool, bool]:
        """Whether the message matches the field's pattern, and whether it mentions its value."""
        keyword = re.escape(candidate.column or candidate.option.split("-")[-1])
        mention = re.search(candidate.error_pattern or keyword, message, re.IGNORECASE)
        values = [typed[box.name] for box in candidate.boxes if box.name in typed]
        return bool(mention), any(_mentions_value(value, message) for value in values)

    matches = [each for each in fields if each.is_filled(typed) and any(match_rank(each))]
    best_rank = max(map(match_rank, matches), default=None)
    best_matches = [each for each in matches if match_rank(each) == best_rank]
    return best_matches[0] if len(best_matches) == 1 else None


def _mentions_value(value: str, message: str) -> bool:
    """Whether the message repeats the value, or quotes a part of it such as its unit."""
    if re.search(rf"(?<![\w.]){re.escape(value)}(?!\w|\.\d)", message):
        return True
    quotes = re.findall(r"'([^']+)'", message) + re.findall(r"Cannot convert (\S+)", message)
    return any(re.search(rf"(?<![^\W\d]){re.escape(each)}(?!\w)", value) for each in quotes)
