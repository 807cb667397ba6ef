"""Prints the accuracy tables of docs/benchmarks.md.

FOLDER holds the public tables that `real_tables.py` names. Without PARTS, all are measured.
"""

from pathlib import Path

import click

from benchmarks.protocol import catboost, compare, general_stack
from benchmarks.real_tables import general_tables, r_tables


def _stack_on(tables):
    return compare(tables, {"CatBoost": catboost}, general_stack)


PARTS = {
    "general": lambda folder: _stack_on(general_tables(folder)),
    "development": lambda _: _stack_on(r_tables("development")),
    "unseen": lambda _: _stack_on(r_tables("unseen")),
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(folder, parts):
    for part in parts or PARTS:
        click.echo(f"{part}\n\n{PARTS[part](folder).to_markdown(floatfmt='.3f')}\n")


if __name__ == "__main__":
    main()
