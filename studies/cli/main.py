"""Builds and runs a study's command line. The run, `compare` and `inspect` are defined here."""

import gc
import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click
import oslex

from studies.cli.commands import export, list_studies, report_command, ui
from studies.cli.options import (
    data_options,
    home_option,
    is_on_command_line,
    json_option,
    run_option,
    run_options,
    split_option,
    verbose_option,
)
from studies.cli.output import (
    AS_JSON,
    TRANSCRIPT,
    Transcript,
    current_transcript,
    note,
    print_json,
    progress,
)
from studies.cli.site_defaults import site_defaults, split_arguments
from studies.findings import OpenPointError
from studies.home.folder import Home
from studies.home.site_file import read_site_file
from studies.spec.options import Options, options_from
from studies.spec.study import Study
from wrf.errors import InputError, describe_os_error

_EXIT_CODE_OF_USER_ERROR = 2
_EXIT_CODE_OF_CTRL_C = 130
_STDERR_FD = 2


def main(study: Study) -> None:
    """Run the command line of `study` on this program's arguments, and exit.

    Parameters
    ----------
    study
        The study whose commands the program is to have.

    Examples
    --------
    A script that ends in `main(STUDY)` is a program like `python -m studies.ppv`:

    >>> import subprocess
    >>> script = "import studies.ppv; studies.main(studies.ppv.STUDY)"
    >>> b"charge" in subprocess.check_output([sys.executable, "-c", script, "--help"])
    True
    """
    if study.program == Study.program:  # the default: the study names no command that starts it
        study = replace(study, program=oslex.join(["python", sys.argv[0]]))
    signal.signal(signal.SIGINT, _exit_at_once)
    # Imports create millions of lasting objects. Frequent garbage collection would cost seconds.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        command_line(study)()
    finally:
        gc.freeze()  # skips a slow garbage collection at exit


def run_for_web_page(study: Study, arguments: Sequence[str], transcript: Transcript) -> None:
    """Run a command in this process, and collect its output in `transcript`.

    Any error that the user can correct is raised as `InputError`.
    """
    TRANSCRIPT.set(transcript)
    try:
        command_line(study).main(arguments, study.program, standalone_mode=False)
    except click.UsageError as mistake:  # remove click's quotation marks around an option's name
        raise InputError(re.sub(r"'(--[\w-]+)'", r"\1", mistake.format_message())) from None
    except OSError as error:
        raise InputError(describe_os_error(error)) from error
    finally:
        TRANSCRIPT.set(None)


def command_line(study: Study) -> click.Group:
    """All of the study's commands, as one click group."""
    description = f"{study.title}. With no command: tune, compare and track models of your records."

    @click.group(
        cls=_StudyGroup,
        invoke_without_command=True,
        help=description,
        context_settings={"obj": study, "help_option_names": ["-h", "--help"]},
    )
    @data_options(study)
    @run_options(study.folds)
    @click.pass_context
    def group(context: click.Context, **option_values: Any) -> None:
        if context.invoked_subcommand is None:
            _run_study(study, **option_values)
        elif any(map(is_on_command_line, option_values)):
            raise InputError(f"Put the options after the command `{context.invoked_subcommand}`.")

    @group.command()
    @data_options(study)
    @run_options(study.folds)
    @run_option("--repeats", "How often to cross-validate the whole procedure.")
    @run_option("--sampler-seeds", "How many seeds for each of firefly, TPE and random.")
    def compare(**option_values: Any) -> None:
        """Run the study, with every comparison in the three papers."""
        _run_study(study, compare=True, **option_values)

    @group.command()
    @data_options(study)
    @run_option("--seed", "The run's seed. Its test rows are ignored in choosing inputs.")
    @run_option("--test-size", "The run's share of rows held out.")
    @split_option
    @home_option
    @json_option
    @verbose_option
    def inspect(as_json: bool, **option_values: Any) -> None:
        """Show what is read: columns, roles, units, rows left out."""
        from studies.cli.run_output import print_inspection
        from studies.runs.plan import gather_records

        print_inspection(gather_records(study, _gather_options(study, option_values)), as_json)

    # A study's own command replaces the shared one of the same name.
    for command in (list_studies, report_command(), export, ui, *study.commands):
        group.add_command(command)
    return group


def _run_study(study: Study, as_json: bool, **option_values: Any) -> None:
    from studies.runs import warm_up
    from wrf.parallel import SpareCores

    options = _gather_options(study, option_values)
    with SpareCores(options.jobs) as cores:
        warm_up(cores)  # the workers start while this process imports the slow modules
        from studies.cli.run_output import note_records_summary, print_result
        from studies.runs.plan import Plan, gather_records

        plan = Plan(study, options, gather_records(study, options))
        note_records_summary(plan.records)
        with progress() as step:
            from studies.runs.steps import run_plan

            result = run_plan(plan, step, cores)
    for text in result["notes"]:
        note(text)
    if as_json:
        print_json(result)
    else:
        print_result(study, options, result)


def _gather_options(study: Study, option_values: dict[str, Any]) -> Options:
    """The options of a run. Click has already merged site.toml's into `option_values`."""
    site_file = read_site_file(Home(option_values["home"]), study.name)
    from_site_file = {"decisions": site_file.decisions, "site_options": site_file.without_passwords}
    return options_from(study.layout, option_values | from_site_file)


class _StudyGroup(click.Group):
    """Takes defaults from site.toml, and prints the user's mistakes without a traceback."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        with _printing_user_errors(context):
            typed_options, subcommand_arguments = split_arguments(self, arguments, context)
            starts_a_run = not subcommand_arguments and "help" not in typed_options
            if starts_a_run:
                context.default_map = site_defaults(self, typed_options, context.obj)
        return super().parse_args(context, arguments)

    def resolve_command(self, context: click.Context, arguments: list[str]) -> Any:
        name, command, arguments = super().resolve_command(context, arguments)
        if name and command:
            typed_options, _ = split_arguments(command, arguments, context)
            defaults = {}
            if "help" not in typed_options:
                defaults = site_defaults(command, typed_options, context.obj)
            context.default_map = {name: defaults}
            if "limit" in typed_options:  # a typed limit applies as well as those in site.toml
                arguments = [f"--limit={each}" for each in defaults.get("limit", ())] + arguments
        return name, command, arguments

    def invoke(self, context: click.Context) -> Any:
        with _printing_user_errors(context):
            return super().invoke(context)


@contextmanager
def _printing_user_errors(context: click.Context) -> Iterator[None]:
    """Print an error that the user can correct, and exit. For the web page, raise it instead."""
    try:
        yield
    except BrokenPipeError:
        raise  # click exits without a message when the pipe is closed
    except (InputError, OSError) as error:
        if current_transcript():
            raise
        if isinstance(error, OpenPointError) and context.meta.get(AS_JSON):
            print_json({"findings": [point.as_json() for point in error.findings]})
        note(f"Error: {error}")
        context.exit(_EXIT_CODE_OF_USER_ERROR)


def _exit_at_once(*_: object) -> None:
    """Exit on Ctrl-C without raising KeyboardInterrupt, which some libraries catch and ignore.

    No clean-up is needed, since a run can resume from any point.
    """
    show_cursor = b"\x1b[?25h" if os.isatty(_STDERR_FD) else b""
    message = b"\nStopped. Nothing finished is lost: the same command resumes.\n"
    os.write(_STDERR_FD, show_cursor + message)
    os._exit(_EXIT_CODE_OF_CTRL_C)
