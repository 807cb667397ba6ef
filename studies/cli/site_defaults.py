"""Turns the options in site.toml into a command's defaults. The command line wins over them."""

import csv
import io
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import click

from studies.home.folder import Home
from studies.home.site_file import SITE_FILE, SiteFile, read_site_file
from studies.spec.study import SHIPPED, Study, shipped
from wrf.errors import InputError

CommandLine = Callable[[Study], click.Group]
"""The function that builds the commands of a study."""


def site_defaults(
    command: click.Command, words: list[str], context: click.Context, command_line: CommandLine
) -> tuple[dict[str, Any], list[str]]:
    """The command's `default_map`, and further words to put before the typed `words`.

    An option on the command line replaces the same option in site.toml, except for --limit: limits
    from both apply, so the site's are returned as further words.
    """
    typed_options = parse_words(command, words, context).options
    home = Home(typed_options.get("home") or ".")
    if Path(SITE_FILE).is_file() and not (home.folder / SITE_FILE).exists():
        raise InputError(
            f"The {SITE_FILE} in this folder would not be read, since --home is {home.folder}. "
            "Move it there or, if it is another site's, put an empty one there."
        )
    site_file = read_site_file(home, context.obj.name)
    _refuse_unknown_keys(site_file, context, command_line)
    values = dict(site_file.options)
    if command.name == "predict" or (
        "data" in typed_options and site_file.names_another_file(typed_options["data"])
    ):
        # The site's `data` and `sheet` name its records, and this command reads another file.
        values = {key: value for key, value in values.items() if key not in ("data", "sheet")}
    defaults = {
        str(option.name): _as_text(key, values[key], option)
        for key, option in _options_by_key(command).items()
        if key in values
    }
    site_limits = defaults.get("limit", ()) if "limit" in typed_options else ()
    return defaults, [f"--limit={limit}" for limit in site_limits]


class ParsedWords(NamedTuple):
    """A command line as the parser splits it, before any value is converted or checked."""

    options: dict[str, Any]
    """The value of each option that is given, by the option's key in site.toml."""
    leftover: list[str]
    """The words that are neither options nor their values: a subcommand and all that follows it."""
    asks_for_help: bool


def parse_words(command: click.Command, words: list[str], parent: click.Context) -> ParsedWords:
    """Parse `words` without running anything. A repeated single-valued option is refused."""
    context = click.Context(command, parent, resilient_parsing=True)
    values, leftover, order = command.make_parser(context).parse_args(list(words))
    for option, count in Counter(order).items():
        if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
            raise InputError(f"{option.opts[0]} is given {count} times, but takes only one value.")
    options = _options_by_key(command)
    given = {key: values[option.name] for key, option in options.items() if option in order}
    return ParsedWords(given, leftover, any("--help" in option.opts for option in order))


def _options_by_key(command: click.Command) -> dict[str, click.Parameter]:
    """An option's key in site.toml is its name without the dashes."""
    return {option.opts[0].lstrip("-"): option for option in command.params}


def _keys_of(group: Any) -> set[str]:
    """The keys of all options of all of a study's commands."""
    return {key for each in (group, *group.commands.values()) for key in _options_by_key(each)}


def _refuse_unknown_keys(
    site_file: SiteFile, context: click.Context, command_line: CommandLine
) -> None:
    """Refuse a key of site.toml that is no option, since it could be a misspelt limit."""
    known_keys = _keys_of(context.command)
    for study_name, table_keys in site_file.keys_by_table.items():
        if study_name == context.obj.name or study_name in SHIPPED:
            valid_keys = (
                known_keys
                if study_name == context.obj.name
                else _keys_of(command_line(shipped(study_name)))
            )
            message_ending = (
                f"of {study_name}. If it is another study's, move it above [{study_name}]."
            )
            _require_known(table_keys, valid_keys, message_ending)
    # A key at the top level of the file may be an option of another study.
    if not known_keys >= site_file.options.keys():
        known_keys.update(*(_keys_of(command_line(shipped(name))) for name in SHIPPED))
        _require_known(set(site_file.options), known_keys, "of any study.")


def _require_known(keys: set[str], known_keys: set[str], message_ending: str) -> None:
    for key in sorted(keys - known_keys):
        matches = get_close_matches(key.lstrip("-").replace("_", "-").lower(), known_keys, n=1)
        advice = f"Did you mean '{matches[0]}'?" if matches else "Otherwise remove it."
        raise InputError(
            f"{SITE_FILE} has '{key}', which is not an option {message_ending} {advice}"
        )


def _as_text(key: str, value: object, option: click.Parameter) -> str | list[str]:
    """A TOML value as it would be typed, so that click checks it in the same way."""
    values = [str(each) for each in (value if isinstance(value, list) else [value])]
    if option.multiple:
        return values
    if key == "inputs" and isinstance(value, list):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(values)
        return line.getvalue()
    if len(values) > 1:
        raise InputError(f"In {SITE_FILE}, '{key}' takes only one value.")
    return values[0]
