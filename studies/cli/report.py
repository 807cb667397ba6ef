"""The `report` command."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import click

from studies.cli.asking import Picked, with_finished_study
from studies.cli.options import Decorator, with_options
from studies.cli.output import note, say
from studies.cli.writing import write_output
from wrf.errors import InputError

site_option = click.option(
    "--site", metavar="NAME", help="The site's name, to be printed.  [default: the records' file]"
)


def report_command(
    *field_options: Decorator,
    read_options: Callable[..., Mapping[str, object]] = lambda picked: {},
) -> click.Command:
    """`read_options` turns the values of `field_options` into arguments of a field's `advice`."""

    @click.command()
    @with_options(*field_options)
    @click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Put it here.")
    @with_finished_study
    def report(
        picked: Picked, output: Path | None, site: str | None = None, **given: object
    ) -> None:
        """Print the path of a study's report, or write one to hand in."""
        stored = _stored_report(picked)
        if output and output.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"The report is a web page, so its name must end in .html, not {output}."
            )
        if output and output.exists() and output.samefile(stored):
            raise InputError(f"{output} is the study's own report. Choose another name.")
        is_asked = site or any(value not in (None, {}, ()) for value in given.values())
        if is_asked or output:
            picked.provenance.require_settled()
        # A copy leaves the terminal's warning behind, so its first page must carry it.
        is_outdated = picked.provenance.stale and picked.finished.format > 1
        if is_asked or picked.refit or (output and is_outdated):
            output = _write_anew(picked, stored, output, site, read_options(picked, **given))
        elif output:
            write_output(output, partial(shutil.copyfile, stored))
        say(str(output or stored))

    return report


def _stored_report(picked: Picked) -> Path:
    from studies.store.home import REPORT

    path = picked.home.folder_of(picked.finished.name) / REPORT
    if REPORT in picked.home.damaged_files(picked.finished):
        raise InputError(
            f"{path} is missing or damaged. Run the study's command again, which rebuilds it."
        )
    return path


def _write_anew(
    picked: Picked, stored: Path, output: Path | None, site: str | None, asked: Mapping[str, object]
) -> Path:
    """By default it goes beside the stored report, under a name that its question alone has."""
    from studies.report.as_asked import report_as_asked
    from wrf.identity import fingerprint

    earlier = "" if picked.refit else stored.read_text("utf-8")
    page, advice = report_as_asked(picked, earlier, site, asked)
    path = output or stored.with_stem(f"report-{fingerprint(repr((site, asked)))[:8]}")
    write_output(path, partial(Path.write_text, data=page, encoding="utf-8"))
    note(advice.answer[0])
    picked.answerer.tell(advice.findings)
    return path
