"""The commands that read a site's records: a run, `compare` and `inspect`."""

from __future__ import annotations

import csv
from dataclasses import fields
from typing import Any

from studies.cli.output import note, print_json, progress
from studies.spec.options import Options
from studies.spec.study import Study
from wrf.tuning.space import SearchSpace


def _options(study: Study, given: dict[str, Any]) -> Options:
    given = {key: value for key, value in given.items() if value is not None}
    flags = {role.name: f"{role.name}_column" for role in study.layout.roles}
    roles = {role: given.pop(flag) for role, flag in flags.items() if flag in given}
    ranges = {each.name: given.pop(each.name) for each in fields(SearchSpace) if each.name in given}
    if "inputs" in given:
        given["inputs"] = next(csv.reader([given["inputs"]], skipinitialspace=True))
    return Options(roles=roles, space=SearchSpace(**ranges), **given)


def run_study(study: Study, as_json: bool, **given: Any) -> None:
    from studies.cli.ending import print_ending
    from studies.cli.inspection import tell_what_was_read
    from studies.training.plan import Plan, gather_records

    options = _options(study, given)
    plan = Plan(study, options, gather_records(study, options))
    tell_what_was_read(plan.records)
    with progress() as step:
        from studies.running.steps import carry_out

        result = carry_out(plan, step)
    for text in result["notes"]:
        note(text)
    if as_json:
        print_json(result)
    else:
        print_ending(study, options, result)


def inspect_records(study: Study, as_json: bool, **given: Any) -> None:
    from studies.cli.inspection import show_records
    from studies.training.plan import gather_records

    show_records(gather_records(study, _options(study, given)), as_json)
