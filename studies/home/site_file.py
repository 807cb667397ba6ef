"""site.toml: a home's default options, and the user's decisions on doubts about the sheet.

Commands read the file and never write it.
"""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from studies.findings import NONE_SETTLED, TOPICS, Decision, Decisions
from studies.home.folder import Home
from studies.spec.study import SHIPPED
from wrf.errors import InputError
from wrf.paths import masked

SITE_FILE = "site.toml"
SETTLED = "settled"
"""The name of the TOML array that holds the decisions."""
_QUESTION_OPTIONS = ("at", "charge", "set", "from", "to", "study", "new-site")
_COMMAND_LINE_ONLY = (*_QUESTION_OPTIONS, "output", "chart", "map", "home")
_FILE_OPTIONS = ("data", "receptors", "stopes")
_MOST_BYTES = 5_000_000


@dataclass(frozen=True)
class SiteFile:
    """What site.toml says for one study. It is empty if the home has no such file."""

    options: dict[str, Any] = field(default_factory=dict)
    """Each option's value, by its name without dashes. Paths are resolved against the home."""
    decisions: Decisions = NONE_SETTLED
    keys_by_table: dict[str, set[str]] = field(default_factory=dict)
    """A study's name → the options in its TOML table, such as `[ppv]`."""

    @property
    def data(self) -> Path | None:
        return Path(str(self.options["data"])) if "data" in self.options else None

    def has_own(self, kind: str, key: str) -> bool:
        """Whether the option `key` is in the TOML table of the study `kind`, not at top level."""
        return key in self.keys_by_table.get(kind, ())

    def names_another_file(self, data: str | Path) -> bool:
        """Whether site.toml names a file other than `data`. Its `sheet` then does not apply."""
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
    top_level = _parsed(home.folder / SITE_FILE)
    tables = {
        key: top_level.pop(key) for key in list(top_level) if isinstance(top_level[key], dict)
    }
    for name in tables.keys() - {kind, *SHIPPED}:
        _require_study(name, home)
    keys = {name: set(table) - {SETTLED} for name, table in tables.items()}
    study_table = tables.get(kind, {})
    entries = [
        entry for part in (top_level, study_table) for entry in _as_list(part.pop(SETTLED, []))
    ]
    options = {
        key: _checked_option(key, value, home) for key, value in (top_level | study_table).items()
    }
    return SiteFile(options, Decisions(tuple(map(read_decision, entries))), keys)


def studies_named(home: Home) -> set[str]:
    """The names of the studies that have a table in site.toml."""
    top_level = _parsed(home.folder / SITE_FILE)
    return {key for key in top_level if isinstance(top_level[key], dict)}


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
    (topic,), covers = topics, tuple(map(str, _as_list(fields.get("covers", []))))
    return Decision(
        topic, str(fields[topic]), str(fields["means"]), covers, str(fields.get("reason", ""))
    )


def _parsed(path: Path) -> dict[str, Any]:
    if not path.exists():
        if (misnamed := path.with_name(f"{SITE_FILE}.txt")).exists():
            raise InputError(f"{misnamed} is not read under that name. Take the .txt off.")
        return {}
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is too large: the limit is {_MOST_BYTES:,} bytes.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in UTF-8. Save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as mistake:
        raise InputError(
            f'{path} cannot be read: {mistake}. Write each key once, as name = "text", with '
            "straight quotation marks, and with / for \\ in a path."
        ) from None


def _require_study(name: str, home: Home) -> None:
    if name == SETTLED:
        raise InputError(f"In {SITE_FILE}, write [[{SETTLED}]] with two pairs of brackets.")
    if not home.finished(name):
        raise InputError(
            f"{SITE_FILE} has a table [{name}], but there is no such study. The studies are "
            f"{', '.join(SHIPPED)}."
        )


def _checked_option(key: str, value: object, home: Home) -> object:
    if key in _COMMAND_LINE_ONLY:
        raise InputError(
            f"'{key}' belongs to one question, so it cannot stand in {SITE_FILE}. Give it on the "
            f"command line, as --{key}."
        )
    values = _as_list(value)
    if not values or not all(isinstance(each, str | int | float) for each in values):
        raise InputError(f"In {SITE_FILE}, '{key}' must be a text, a number or a list of those.")
    resolved = [_resolved_against_home(key, each, home) for each in values]
    return resolved if isinstance(value, list) else resolved[0]


def _resolved_against_home(key: str, value: object, home: Home) -> object:
    """Resolve a file's name against the home, whichever folder the command is given in.

    A `limit` may be a file or a value, so it is resolved only if such a file exists.
    """
    if key not in (*_FILE_OPTIONS, "limit"):
        return value
    path = home.folder / Path(str(value)).expanduser()
    return path if key in _FILE_OPTIONS or path.is_file() else value


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
