"""`next` on the command line. Nothing heavy is imported until it is asked."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.backfill.options import (
    cost_option,
    pumping_options,
    requirement_options,
    safety_option,
)
from studies.cli.asking import pick_study, study_option
from studies.cli.options import home_option, json_option
from studies.cli.output import note, print_findings, print_json, print_table, say
from studies.cli.predict import confidence_option, set_option, split_pairs
from studies.cli.writing import check_table_output, write_output
from studies.store.home import Home
from studies.store.site_file import read_site_file

if TYPE_CHECKING:
    from studies.backfill.next.proposal import Proposal

_OF_A_MODEL = ("confidence", "safety_factor", "costs")


@click.command("next")
@requirement_options
@click.option("--count", type=int, required=True, help="How many mixes to cast.")
@click.option(
    "--range",
    "ranges",
    multiple=True,
    metavar="COL=LOW:HIGH",
    callback=split_pairs,
    help="What the mixes may hold, such as binder=3:9 or type=GU,Slag. Needed with no records.",
)
@confidence_option
@set_option
@safety_option
@pumping_options
@cost_option
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a sheet for the laboratory to fill in, as CSV.",
)
@json_option
@home_option
@study_option
def next_mixes(
    home: Path, name: str | None, output: Path | None, as_json: bool, **asked: Any
) -> None:
    """The mixes whose tests should most lower the cost of the leanest assured one."""
    from studies.backfill.next.first import first_programme

    place = Home(home)
    if output:
        check_table_output(output, place, place.folder)
    if name is None and not _has_records(place):
        found = first_programme(**{key: asked[key] for key in asked if key not in _OF_A_MODEL})
        _write(found, output)
        if as_json:
            print_json({**_as_json(found), "findings": [e.as_json() for e in found.findings]})
        else:
            print_table(*_as_table(found))
            say(f"\n{_outlook(found)}")
        print_findings(found.findings)
        return
    picked = pick_study(home, name)
    found = picked.predictor.next_mixes(**asked)
    picked.answerer.tell(found.findings)
    _write(found, output)
    if as_json:
        picked.answerer.print_json(_as_json(found))
    else:
        picked.answerer.print_table(*_as_table(found), _outlook(found))


def _has_records(home: Home) -> bool:
    sheet = read_site_file(home, "backfill").data
    return bool(home.current("backfill") or home.survey()[1] or (sheet and sheet.is_file()))


def _write(found: Proposal, output: Path | None) -> None:
    from wrf.tables import write_csv

    if output:
        write_output(output, partial(write_csv, found.sheet))
        note(f"Sheet: {output}")


def _as_json(found: Proposal) -> dict[str, object]:
    mixes = json.loads(found.mixes.to_json(orient="records"))
    rest = {"saving": found.saving, "units": found.schema.units, "notes": found.notes}
    return {"mixes": mixes, "names": found.mixes.index.tolist(), **rest}


def _as_table(found: Proposal) -> tuple[Any, str]:
    return found.mixes.reset_index().rename(columns=found.schema.label), "Mixes to cast"


def _outlook(found: Proposal) -> str:
    if found.saving is None:
        return "Run the study on their results, and then ask again."
    return f"Testing them should lower the cost of binder by about {found.saving:.1%}."
