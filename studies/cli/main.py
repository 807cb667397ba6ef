"""A study's command line."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import oslex

from studies.cli import options as site_options
from studies.cli.commands import export, list_studies, report_command, ui
from studies.cli.options import (
    data_options,
    home_option,
    is_typed,
    json_option,
    run_options,
    setting,
    split_option,
    verbose_option,
)
from studies.cli.output import AS_JSON, note, open_transcript, print_json, progress
from studies.findings import OpenPointError
from studies.home.folder import Home
from studies.home.site_file import SITE_FILE, read_site_file
from studies.spec.options import Options, options_from
from studies.spec.study import SHIPPED, Study, shipped
from wrf.errors import InputError

# JOINED runs: The commands that read a site's records: a run, `compare` and `inspect`.


def _options(study: Study, given: dict[str, Any]) -> Options:
    """Click has already put site.toml's options among those that are `given`."""
    site = read_site_file(Home(given["home"]), study.name)
    stored = {"decisions": site.decisions, "site_options": site.without_passwords}
    return options_from(study.layout, given | stored)


def run_study(study: Study, as_json: bool, **given: Any) -> None:
    from studies.runs import warm_up
    from wrf.processes import SpareCores

    options = _options(study, given)
    with SpareCores(options.jobs) as cores:
        warm_up(cores)
        from studies.cli.run_output import print_ending, tell_what_was_read
        from studies.runs.plan import Plan, gather_records

        plan = Plan(study, options, gather_records(study, options))
        tell_what_was_read(plan.records)
        with progress() as step:
            from studies.runs.steps import carry_out

            result = carry_out(plan, step, cores)
    for text in result["notes"]:
        note(text)
    if as_json:
        print_json(result)
    else:
        print_ending(study, options, result)


def inspect_records(study: Study, as_json: bool, **given: Any) -> None:
    from studies.cli.run_output import show_records
    from studies.runs.plan import gather_records

    records = gather_records(study, _options(study, given))
    show_records(records, records.findings, as_json)


# JOINED main: A study's command line.

_MISTAKE, _INTERRUPTED = 2, 130


class _Commands(click.Group):
    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        with _mistakes_told(context):
            typed = site_options.typed_options(self, words, context)
            if not set(words) & {*self.commands, *context.help_option_names}:
                context.default_map = self._defaults(context, self, typed)
        return super().parse_args(context, words)

    def resolve_command(self, context: click.Context, words: list[str]) -> Any:
        name, command, words = super().resolve_command(context, words)
        if name and command and not set(words) & {*context.help_option_names}:
            typed = site_options.typed_options(command, words, context)
            defaults = self._defaults(context, command, typed)
            context.default_map = {name: defaults}
            words = [*site_options.further_limits(typed, defaults), *words]
        return name, command, words

    def invoke(self, context: click.Context) -> Any:
        with _mistakes_told(context):
            return super().invoke(context)

    def _defaults(
        self, context: click.Context, command: click.Command, typed: dict[str, Any]
    ) -> dict[str, Any]:
        home = Home(typed.get("home") or ".")
        if Path(SITE_FILE).is_file() and not (home.folder / SITE_FILE).exists():
            raise InputError(
                f"The {SITE_FILE} in this folder would not be read, since --home is {home.folder}. "
                "Move it there or, if it is another site's, put an empty one there."
            )
        site = read_site_file(home, context.obj.name)
        known = site_options.keys_of(self)
        for name, keys in site.keys_by_table.items():
            if name == context.obj.name:
                site_options.require_known(keys, known, name)
            elif name in SHIPPED:
                theirs = site_options.keys_of(command_line(shipped(name)))
                site_options.require_known(keys, theirs, name)
        if not known >= site.options.keys():  # the top level also serves the other studies
            known.update(*(site_options.keys_of(command_line(shipped(each))) for each in SHIPPED))
            site_options.require_known(set(site.options), known)
        return site_options.defaults_for(command, typed, site)


@contextmanager
def _mistakes_told(context: click.Context) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly on it
    except (InputError, OSError) as mistake:
        if open_transcript():
            raise
        if isinstance(mistake, OpenPointError) and context.meta.get(AS_JSON):
            print_json({"findings": [point.as_json() for point in mistake.findings]})
        note(f"Error: {mistake}")
        context.exit(_MISTAKE)


def command_line(study: Study) -> click.Group:
    about = f"{study.title}. With no command: tune, compare and track models of your records."

    @click.group(
        cls=_Commands,
        invoke_without_command=True,
        help=about,
        context_settings={"obj": study, "help_option_names": ["-h", "--help"]},
    )
    @data_options(study)
    @run_options(study.folds)
    @click.pass_context
    def commands(context: click.Context, **given: Any) -> None:
        if context.invoked_subcommand is None:
            run_study(study, **given)
        elif any(map(is_typed, given)):
            raise InputError(f"Put the options after the command `{context.invoked_subcommand}`.")

    @commands.command()
    @data_options(study)
    @run_options(study.folds)
    @setting("--repeats", Options, "Of the cross-validation of the whole procedure.")
    @setting("--sampler-seeds", Options, "For each of firefly, TPE and random search.")
    def compare(**given: Any) -> None:
        """Run everything in the three published studies, too."""
        run_study(study, compare=True, **given)

    @commands.command()
    @data_options(study)
    @setting("--seed", Options, "As in the run, whose test rows do not choose the inputs.")
    @setting("--test-size", Options, "As in the run.")
    @split_option
    @home_option
    @json_option
    @verbose_option
    def inspect(**given: Any) -> None:
        """Show what is read: columns, roles, units, rows left out."""
        inspect_records(study, **given)

    # A study's own command replaces the shared one of the same name.
    for command in (list_studies, report_command(), export, ui, *study.commands):
        commands.add_command(command)
    return commands


def _stop(*_: object) -> None:
    # Libraries can swallow KeyboardInterrupt, and a run survives being cut off anywhere.
    show_cursor = b"\x1b[?25h" if os.isatty(2) else b""
    os.write(2, show_cursor + b"\nStopped. Nothing finished is lost: the same command resumes.\n")
    os._exit(_INTERRUPTED)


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
    if study.program == Study.program:
        study = replace(study, program=oslex.join(["python", sys.argv[0]]))
    signal.signal(signal.SIGINT, _stop)
    # The libraries make millions of lasting objects, which the collector would search for seconds.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        command_line(study)()
    finally:
        gc.freeze()
