"""Options that the blasting commands share. Nothing heavy is imported here."""

from contextlib import suppress
from pathlib import Path

import click

from studies.cli.options import Decorator, is_typed, with_options
from studies.store.home import Home
from studies.store.site_file import read_site_file
from wrf.errors import InputError

A_FILE = click.Path(dir_okay=False, path_type=Path)


def _place(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[float, ...] | None:
    if text is None:
        return None
    with suppress(ValueError):
        if len(numbers := tuple(map(float, text.split(",")))) in (2, 3):
            return numbers
    raise InputError(
        f"Write --at as EAST,NORTH or EAST,NORTH,LEVEL, such as 451000,5620000, and not as {text}."
    )


at_option = click.option(
    "--at",
    metavar="EAST,NORTH[,LEVEL]",
    callback=_place,
    help="Where the shot is, on the receptors' grid.",
)


def receptors_option(required: bool) -> Decorator:
    return click.option(
        "--receptors",
        type=A_FILE,
        required=required,
        help="A table of name, distance or coordinates, and limit.",
    )


def require_page(output: Path | None) -> None:
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"It is a web page, so its name must end in .html, not {output}.")


new_site_options = with_options(
    click.option("--new-site", is_flag=True, help="Answer with no records, from published laws."),
    click.option("--law", metavar="K,b", help="With --new-site: a median law of your own."),
    click.option(
        "--law-units",
        type=click.Choice(["metric", "us"]),
        help="Those of --law: mm/s or kPa, m and kg; or in/s or psi, ft and lb.",
    ),
)


def require_new_site_options(new_site: bool, law: str | None, name: str | None, home: Path) -> None:
    if is_typed("law") and not new_site:
        raise InputError("--law is for a site with no records, so add --new-site.")
    if is_typed("law_units") and not law:
        raise InputError("--law-units are those of --law, so add that.")
    if new_site and name:
        raise InputError("--new-site uses no study, so leave out one of the two.")
    if new_site and (sheet := _sheet_with_rows(home)):
        raise InputError(
            f"The site has records in {sheet.name}, which may allow far less. Leave out "
            "--new-site, or for another site give --home a folder of its own."
        )


def _sheet_with_rows(home: Path) -> Path | None:
    """The one that site.toml names. Before the first blast it may be absent, or only headings."""
    from wrf.tables.reading import read_table

    site = read_site_file(Home(home), click.get_current_context().obj.name)
    with suppress(InputError):
        if site.data and len(read_table(site.data)):
            return site.data
    return None
