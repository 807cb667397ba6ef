"""Options that several commands share."""

import csv
import io
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from studies.cli.output import AS_JSON, VERBOSE
from studies.home.site_file import SITE_FILE, SiteFile
from studies.spec.options import Options
from studies.spec.study import Study
from wrf.choices import FORESTS, SAMPLER_NAMES, SWARM_RULES, WEIGHTINGS
from wrf.errors import InputError
from wrf.tuning.space import SearchSpace

# JOINED options: Options that several commands share.

Decorator = Callable[[Any], Any]

home_option = click.option(
    "--home",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for results, and of site.toml.  [default: the current one]",
)
split_option = click.option(
    "--split-column", metavar="COL", help="Marks each row as train or test."
)


def _kept_as(key: str) -> Callable[[click.Context, click.Parameter, bool], bool]:
    """A callback for a flag that the printing must know of, wherever it happens."""

    def keep(context: click.Context, _: click.Parameter, given: bool) -> bool:
        context.meta[key] = given
        return given

    return keep


verbose_option = click.option(
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_kept_as(VERBOSE),
    help="Also print the details.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_kept_as(AS_JSON), help="Print one JSON object."
)


def is_typed(name: str) -> bool:
    """Whether the option came from the command line, and not from site.toml or a default."""
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def with_options(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


FILE_PATH = click.Path(dir_okay=False, path_type=Path)


def split_pairs(_: Any, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    parts = [pair.rpartition("=") for pair in pairs]
    if not all(name.strip() for name, _, _ in parts):
        raise click.BadParameter(f"write each as {option.metavar}.")
    settings = {name.strip(): value for name, _, value in parts}
    if len(settings) < len(parts):
        raise click.BadParameter("the same name is given twice.")
    return settings


confidence_option = click.option(
    "--confidence", default=0.95, show_default=True, help="That the truth lies within the bound."
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="COL=VALUE",
    callback=split_pairs,
    help="Fix another input. May be repeated.",
)
chart_option = click.option("--chart", type=FILE_PATH, help="Draw a chart to this PNG, PDF or SVG.")


study_option = with_options(
    click.option("--study", "name", help="Ask this one, as it was.  [default: the current one]"),
    verbose_option,
)


site_option = click.option(
    "--site", metavar="NAME", help="The site's name, to be printed.  [default: the records' file]"
)


sheet_option = click.option("--sheet", metavar="NAME", help="The workbook's sheet.")


def data_options(study: Study) -> Decorator:
    layout = study.layout
    default = "[default: a simulated site]" if study.simulate else "[required]"
    return with_options(
        click.option(
            "--data",
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE",
            help=f"A CSV or Excel table. `python -m studies.samples` writes some.  {default}",
        ),
        click.option("--sheet", metavar="NAME", help="The workbook's sheet."),
        click.option("--target", metavar="COL", help=f"The column of {layout.target.label}."),
        click.option("--inputs", metavar="A,B,...", help="The columns to predict from."),
        click.option("--group", metavar="COL", help="Rows that share it are never split."),
        *(
            click.option(role.option, metavar="COL", help=f"The column of {role.label}.")
            for role in layout.roles
        ),
    )


def setting(flag: str, defaults: type, text: str, kind: Any = None) -> Decorator:
    """An option whose default is that of the same field of `defaults`."""
    default = getattr(defaults, flag.removeprefix("--").replace("-", "_"))
    return click.option(flag, default=default, type=kind, show_default=True, help=text)


def run_options(folds: int) -> Decorator:
    return with_options(
        setting("--trials", Options, "The study's total; a larger one extends it."),
        click.option("--folds", default=folds, show_default=True, help="Of cross-validation."),
        setting("--seed", Options, "Fixes every random choice."),
        setting("--test-size", Options, "The share of rows held out."),
        split_option,
        setting("--sampler", Options, "What proposes the trials.", click.Choice(SAMPLER_NAMES)),
        setting("--forest", Options, "mixed is more accurate, and slower.", click.Choice(FORESTS)),
        setting("--weighting", Options, "The one used in tuning.", click.Choice(WEIGHTINGS)),
        setting("--max-trees", SearchSpace, "The most trees searched."),
        setting("--max-depth", SearchSpace, "[default: 10 to 20, by the table's size]", int),
        setting("--min-gamma", SearchSpace, "The least γ.  [default: 0.001; mixed, 0.08]", float),
        setting("--max-gamma", SearchSpace, "The greatest γ searched."),
        setting("--trees", SearchSpace, "Fixes the number of trees.  [default: tuned]", int),
        setting("--depth", SearchSpace, "Fixes the trees' depth.  [default: tuned]", int),
        setting("--gamma", SearchSpace, "Fixes γ.  [default: tuned]", float),
        setting("--swarm-size", Options, "Agents in a search for tree weights."),
        setting("--iterations", Options, "The most generations of that search."),
        setting(
            "--swarm-rules",
            Options,
            "[default: published for weights, improved for --sampler]",
            click.Choice(SWARM_RULES),
        ),
        click.option("--study", "name", help="Its name.  [default: from the data and settings]"),
        setting("--jobs", Options, "Cores to use; -1 for all. Results do not depend on it."),
        home_option,
        click.option("--storage", metavar="URL", help="Optuna's database: SQLite or PostgreSQL."),
        click.option("--tracking-uri", metavar="URI", help="An MLflow server or SQLite file."),
        json_option,
        verbose_option,
    )


# JOINED site_options: How a command's options are settled: by the command line, and failing that by site.toml.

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
