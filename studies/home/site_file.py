"""Reads site.toml: default options, and the user's decisions on doubts about the sheet.

The file is in the home, which is the folder of the user's studies. A table such as `[ppv]` applies
to one kind of study. `SHIPPED` names the kinds that come with the package.
"""

import json
import tomllib
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from studies.findings import NONE_SETTLED, TOPICS, Decision, Decisions
from studies.home.folder import Home
from studies.spec.options import reading_keys
from studies.spec.study import SHIPPED, Study, shipped
from wrf.errors import InputError
from wrf.paths import expand_tilde, masked

SITE_FILE = "site.toml"
SETTLED = "settled"
"""The name of the TOML array that holds the decisions."""
_COMMAND_LINE_ONLY = "at charge set from to study new-site output chart map home"
"""The options that site.toml must not set, since each belongs to a single question."""
_SHARED_OPTIONS = """
    data split-column trials folds seed test-size sampler forest weighting max-trees max-depth
    min-gamma max-gamma trees depth gamma swarm-size iterations swarm-rules repeats sampler-seeds
    study jobs home storage tracking-uri json verbose output width port no-browser
"""
"""The options of the commands that every study has, except those that name columns."""
_FILE_OPTIONS = ("data", "receptors", "stopes")
_MAX_BYTES = 5_000_000


@dataclass(frozen=True)
class SiteFile:
    """What site.toml says for one study. It is empty if the home has no such file."""

    options: dict[str, Any] = field(default_factory=dict)
    """Each option's value, by a key such as `test-size`. The files of `_FILE_OPTIONS` and of
    `limit` are resolved against the home."""
    decisions: Decisions = NONE_SETTLED
    keys_by_table: dict[str, set[str]] = field(default_factory=dict)
    """A study's name → the options in its TOML table, such as `[ppv]`."""

    @property
    def data(self) -> Path | None:
        """The file of records."""
        return self.options.get("data")

    def has_own(self, kind: str, key: str) -> bool:
        """Whether the option `key` is in the TOML table of the study `kind`, not at top level."""
        return key in self.keys_by_table.get(kind, ())

    def names_another_file(self, data: str | Path) -> bool:
        """Whether site.toml names a file other than `data`, so its `sheet` does not apply."""
        return self.data is not None and self.data.resolve() != Path(data).resolve()

    @property
    def without_passwords(self) -> dict[str, Any]:
        """The options as JSON values with passwords masked, so that they can be stored."""
        values = json.loads(json.dumps(self.options, default=str))
        return {
            key: masked(each) if isinstance(each, str) else each for key, each in values.items()
        }


def read_site_file(home: Home, kind: str) -> SiteFile:
    """The file's top level, overridden by the table of the study whose name is `kind`."""
    top_level, tables = parse_site_file(home)
    if SETTLED in tables:
        raise InputError(f"In {SITE_FILE}, write [[{SETTLED}]] with two pairs of brackets.")
    for name in tables.keys() - {kind, *SHIPPED}:
        if not home.studies_of_kind(name):
            raise InputError(
                f"{SITE_FILE} has a table [{name}], but there is no such study. The studies are "
                f"{', '.join(SHIPPED)}."
            )
    keys_by_table = {name: set(table) - {SETTLED} for name, table in tables.items()}
    study_table = tables.get(kind, {})
    entries = _as_list(top_level.pop(SETTLED, [])) + _as_list(study_table.pop(SETTLED, []))
    values = top_level | study_table
    options = {key: _checked_value(key, value, home) for key, value in values.items()}
    return SiteFile(options, Decisions(tuple(map(read_decision, entries))), keys_by_table)


def checked_site_file(home: Home, study: Study) -> SiteFile:
    """As `read_site_file`, but a key that is no option is refused: it may be a misspelt limit.

    The table of another study that does not come with the package is not checked.
    """
    site_file = read_site_file(home, study.name)
    for name, keys in site_file.keys_by_table.items():
        if name in (study.name, *SHIPPED):
            table_study = study if name == study.name else shipped(name)
            study_phrase = f"{name}. If it is another study's, move it above [{name}]"
            _require_known(keys, option_keys(table_study), study_phrase)
    # A key at the top level may be another study's. Other studies are imported only to check that.
    if other_keys := site_file.options.keys() - option_keys(study):
        known_keys = option_keys(study).union(*(option_keys(shipped(name)) for name in SHIPPED))
        _require_known(other_keys, known_keys, "any study")
    return site_file


def option_keys(study: Study) -> set[str]:
    """The options of all of a study's commands, without their leading dashes."""
    options = [option for command in study.commands for option in command.params]
    command_keys = {flag.lstrip("-") for option in options for flag in option.opts}
    return command_keys.union(_SHARED_OPTIONS.split(), reading_keys(study.layout))


def read_decision(entry: object) -> Decision:
    """The decision that one `[[settled]]` entry states."""
    fields = dict(entry) if isinstance(entry, dict) else {}
    topics = [topic for topic in TOPICS if topic in fields]
    if unknown_keys := sorted(fields.keys() - {*TOPICS, "means", "covers", "reason"}):
        raise InputError(
            f"'{unknown_keys[0]}' has no place in a [[{SETTLED}]] entry of {SITE_FILE}. If it is "
            "an option, move it above the first line in brackets."
        )
    if len(topics) != 1 or "means" not in fields:
        raise InputError(
            f"Each [[{SETTLED}]] entry of {SITE_FILE} needs 'means' and just one of "
            f"{', '.join(TOPICS)}. One has {', '.join(fields) or 'no keys'}."
        )
    subject, reason = str(fields[topics[0]]), str(fields.get("reason", ""))
    covers = tuple(map(str, _as_list(fields.get("covers", []))))
    return Decision(topics[0], subject, str(fields["means"]), covers, reason)


def parse_site_file(home: Home) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values at the file's top level, and its tables by name. Only the syntax is checked."""
    path = home.folder / SITE_FILE
    if not path.exists():
        if (misnamed := path.with_name(f"{SITE_FILE}.txt")).exists():
            raise InputError(f"{misnamed} is not read under that name. Take the .txt off.")
        return {}, {}
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is too large: the limit is {_MAX_BYTES:,} bytes.")
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in UTF-8. Save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as mistake:
        raise InputError(
            f'{path} cannot be read: {mistake}. Write each key once, as name = "text", with '
            "straight quotation marks, and with / for \\ in a path."
        ) from None
    tables = {key: value for key, value in document.items() if isinstance(value, dict)}
    return {key: value for key, value in document.items() if key not in tables}, tables


def _require_known(keys: set[str], known_keys: set[str], study_phrase: str) -> None:
    """Refuse a key that is not in `known_keys`, as "not an option of `study_phrase`"."""
    if unknown_keys := keys - known_keys:
        key = min(unknown_keys)
        matches = get_close_matches(key.lstrip("-").replace("_", "-").lower(), known_keys, n=1)
        advice = f"Did you mean '{matches[0]}'?" if matches else "Otherwise remove it."
        fault = f"{SITE_FILE} has '{key}', which is not an option of {study_phrase}."
        raise InputError(f"{fault} {advice}")


def _checked_value(key: str, value: object, home: Home) -> object:
    """An option's value. A file of data is sought in the home, not the working directory."""
    if key in _COMMAND_LINE_ONLY.split():
        raise InputError(
            f"'{key}' belongs to one question, so it cannot stand in {SITE_FILE}. Give it on the "
            f"command line, as --{key}."
        )
    values = _as_list(value)
    if not values or not all(isinstance(each, str | int | float) for each in values):
        raise InputError(f"In {SITE_FILE}, '{key}' must be a text, a number or a list of those.")
    if key in _FILE_OPTIONS:
        if len(values) > 1:
            raise InputError(f"In {SITE_FILE}, '{key}' takes only one value.")
        return home.folder / expand_tilde(str(values[0]))
    if key == "limit":  # each limit is either a file's name or a value
        paths = {each: home.folder / expand_tilde(str(each)) for each in values}
        values = [paths[each] if paths[each].is_file() else each for each in values]
    return values if isinstance(value, list) else values[0]


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
