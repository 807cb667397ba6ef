"""How a command's options are settled: by the command line, and failing that by site.toml."""

import csv
import io
from collections import Counter
from difflib import get_close_matches
from typing import Any

import click

from studies.store.site_file import SITE_FILE, SiteFile
from wrf.errors import InputError

_OF_THE_RECORDS = ("data", "sheet")


def typed_options(
    command: click.Command, words: list[str], parent: click.Context
) -> dict[str, Any]:
    """What the command line gives, as it is written. No option may overwrite itself."""
    context = click.Context(command, parent, resilient_parsing=True)
    typed, _, order = command.make_parser(context).parse_args(list(words))
    for option, count in Counter(order).items():
        if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
            raise InputError(f"{option.opts[0]} is given {count} times, but takes only one value.")
    return {
        key: typed[option.name] for key, option in options_of(command).items() if option in order
    }


def options_of(command: click.Command) -> dict[str, click.Parameter]:
    """By their keys in site.toml."""
    return {option.opts[0].lstrip("-"): option for option in command.params}


def keys_of(commands: click.Group) -> set[str]:
    """The options of all of a study's commands."""
    return {key for each in (commands, *commands.commands.values()) for key in options_of(each)}


def require_known(keys: set[str], known: set[str], table: str | None = None) -> None:
    """A misspelt limit must not be passed over."""
    for key in sorted(keys - known):
        near = get_close_matches(key.lstrip("-").replace("_", "-").lower(), known, n=1)
        advice = f"Did you mean '{near[0]}'?" if near else "Otherwise remove it."
        if table:
            advice = f"of {table}. If it is another study's, move it above [{table}]. {advice}"
        else:
            advice = f"of any study. {advice}"
        raise InputError(f"{SITE_FILE} has '{key}', which is not an option {advice}")


def defaults_for(command: click.Command, typed: dict[str, Any], site: SiteFile) -> dict[str, Any]:
    """The command's `default_map`."""
    given = dict(site.options)
    if command.name == "predict" or ("data" in typed and site.names_another_file(typed["data"])):
        given = {key: value for key, value in given.items() if key not in _OF_THE_RECORDS}
    return {
        str(option.name): _as_typed(key, given[key], option)
        for key, option in options_of(command).items()
        if key in given
    }


def further_limits(typed: dict[str, Any], defaults: dict[str, Any]) -> list[str]:
    """The site's limits apply beside those that are typed, where any other default gives way."""
    return [f"--limit={limit}" for limit in defaults.get("limit", ())] if "limit" in typed else []


def _as_typed(key: str, value: object, option: click.Parameter) -> str | list[str]:
    """As text, so that click checks it as it would the command line's."""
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
