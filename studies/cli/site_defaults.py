"""Turns the options in site.toml into a command's defaults."""

import csv
import io
from collections import Counter
from pathlib import Path
from typing import Any

import click

from studies.home.folder import Home
from studies.home.site_file import SITE_FILE, checked_site_file
from studies.spec.study import Study
from wrf.errors import InputError


def site_defaults(
    command: click.Command, typed_options: dict[str, Any], study: Study
) -> dict[str, Any]:
    """The command's `default_map`. `typed_options` are those on its command line."""
    home = Home(typed_options.get("home") or ".")
    if Path(SITE_FILE).is_file() and not (home.folder / SITE_FILE).exists():
        raise InputError(
            f"The {SITE_FILE} in this folder would not be read, since --home is {home.folder}. "
            "Move it there or, if it is another site's, put an empty one there."
        )
    site_file = checked_site_file(home, study)
    keys = set(site_file.options)
    has_other_data = "data" in typed_options and site_file.names_another_file(typed_options["data"])
    if has_other_data or command.name == "predict":
        keys -= {"data", "sheet"}  # they name the site's records, which this command does not read
    return {
        str(option.name): _as_text(site_file.options[_key(option)], option)
        for option in command.params
        if _key(option) in keys
    }


def split_arguments(
    command: click.Command, arguments: list[str], parent: click.Context
) -> tuple[dict[str, Any], list[str]]:
    """The typed options' texts by their keys in site.toml, and any subcommand with its arguments.

    Nothing is converted or run. A repeated option that takes only one value is refused.
    """
    context = click.Context(command, parent, resilient_parsing=True)
    values, subcommand_arguments, options = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(options).items():
        if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
            raise InputError(f"{option.opts[0]} is given {count} times, but takes only one value.")
    return {_key(option): values[str(option.name)] for option in options}, subcommand_arguments


def _key(option: click.Parameter) -> str:
    """An option's key in site.toml, which is its longest name without the leading dashes."""
    return max(option.opts, key=len).lstrip("-")


def _as_text(value: object, option: click.Parameter) -> str | list[str]:
    """A TOML value as it would be typed, so that click checks it in the same way."""
    values = [str(each) for each in (value if isinstance(value, list) else [value])]
    if option.multiple:
        return values
    if option.name == "inputs" and isinstance(value, list):
        line = io.StringIO()  # CSV quotes any column name that has a comma
        csv.writer(line, lineterminator="").writerow(values)
        return line.getvalue()
    if len(values) > 1:
        raise InputError(f"In {SITE_FILE}, '{_key(option)}' takes only one value.")
    return values[0]
