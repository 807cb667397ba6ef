"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from studies.cli.output import AS_JSON, VERBOSE
from studies.spec.options import Options
from studies.spec.study import Study
from wrf.choices import FORESTS, SAMPLER_NAMES, SWARM_RULES, WEIGHTINGS
from wrf.tuning.space import SearchSpace

Decorator = Callable[[Any], Any]
FILE_PATH = click.Path(dir_okay=False, path_type=Path)


def with_options(*options: Decorator) -> Decorator:
    """One decorator that adds all of these options, in this order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def is_on_command_line(name: str) -> bool:
    """Whether the option came from the command line, and not from site.toml or a default."""
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def split_pairs(_: Any, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """A click callback that turns repeated `NAME=VALUE` texts into a dictionary."""
    parts = [pair.rpartition("=") for pair in pairs]
    if not all(name.strip() for name, _, _ in parts):
        raise click.BadParameter(f"write each as {option.metavar}.")
    settings = {name.strip(): value for name, _, value in parts}
    if len(settings) < len(parts):
        raise click.BadParameter("the same name is given twice.")
    return settings


def _store_in_context(context: click.Context, option: click.Parameter, is_set: bool) -> bool:
    """A click callback for a flag that the printing code reads from the context."""
    context.meta[option.opts[0]] = is_set
    return is_set


home_option = click.option(
    "--home",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for results, and of site.toml.  [default: the current one]",
)
verbose_option = click.option(
    VERBOSE,
    is_flag=True,
    expose_value=False,
    callback=_store_in_context,
    help="Also print the details.",
)
json_option = click.option(
    AS_JSON, "as_json", is_flag=True, callback=_store_in_context, help="Print one JSON object."
)
study_option = with_options(
    click.option(
        "--study", "name", help="Ask this study, as it was run.  [default: the current one]"
    ),
    verbose_option,
)
"""--study and --verbose, for a command that uses a finished study."""
site_option = click.option(
    "--site", metavar="NAME", help="The site's name, to be printed.  [default: the records' file]"
)
confidence_option = click.option(
    "--confidence",
    default=0.95,
    show_default=True,
    help="The chance that a new result lies within the bound.",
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
sheet_option = click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
split_option = click.option(
    "--split-column", metavar="COL", help="Marks each row as train or test."
)


def data_options(study: Study) -> Decorator:
    """The options that name the records and their columns."""
    layout = study.layout
    default_note = "[default: a simulated site]" if study.simulate else "[required]"
    return with_options(
        click.option(
            "--data",
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE",
            help=f"A CSV or Excel table. `python -m studies.samples` writes some.  {default_note}",
        ),
        sheet_option,
        click.option("--target", metavar="COL", help=f"The column of {layout.target.label}."),
        click.option("--inputs", metavar="A,B,...", help="The columns to predict from."),
        click.option(
            "--group", metavar="COL", help="Rows with the same value here stay in one fold."
        ),
        *(
            click.option(role.option, metavar="COL", help=f"The column of {role.label}.")
            for role in layout.roles
        ),
    )


def run_option(flag: str, help_text: str, value_type: Any = None) -> Decorator:
    """A run's option. Its default is the like-named attribute of `Options` or `SearchSpace`."""
    name = flag.removeprefix("--").replace("-", "_")
    default = getattr(Options if hasattr(Options, name) else SearchSpace, name)
    return click.option(flag, default=default, type=value_type, show_default=True, help=help_text)


def run_options(folds: int) -> Decorator:
    """The options of a run. `folds` is the study's default number of folds."""
    return with_options(
        run_option("--trials", "Tuning trials in all. A larger number extends the study."),
        click.option("--folds", default=folds, show_default=True, help="Cross-validation folds."),
        run_option("--seed", "Fixes every random choice."),
        run_option("--test-size", "The share of rows held out."),
        split_option,
        run_option("--sampler", "What proposes the trials.", click.Choice(SAMPLER_NAMES)),
        run_option("--forest", "mixed is more accurate, and slower.", click.Choice(FORESTS)),
        run_option("--weighting", "The tree weighting used in tuning.", click.Choice(WEIGHTINGS)),
        run_option("--max-trees", "The most trees searched."),
        run_option(
            "--max-depth",
            "The greatest depth searched.  [default: 10 to 20, by the table's size]",
            int,
        ),
        run_option("--min-gamma", "The least γ.  [default: 0.001; mixed, 0.08]", float),
        run_option("--max-gamma", "The greatest γ searched."),
        run_option("--trees", "Fixes the number of trees.  [default: tuned]", int),
        run_option("--depth", "Fixes the trees' depth.  [default: tuned]", int),
        run_option("--gamma", "Fixes γ.  [default: tuned]", float),
        run_option("--swarm-size", "Agents in a search for tree weights."),
        run_option("--iterations", "The most generations in a search for tree weights."),
        run_option(
            "--swarm-rules",
            "The swarms' update equations.  "
            "[default: published for weights, improved for --sampler]",
            click.Choice(SWARM_RULES),
        ),
        click.option(
            "--study", "name", help="The study's name.  [default: from the data and settings]"
        ),
        run_option("--jobs", "Cores to use; -1 for all. Results do not depend on it."),
        home_option,
        click.option("--storage", metavar="URL", help="Optuna's database: SQLite or PostgreSQL."),
        click.option("--tracking-uri", metavar="URI", help="An MLflow server or SQLite file."),
        json_option,
        verbose_option,
    )
