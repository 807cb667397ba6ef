"""The commands that read a site's records: a run, `compare` and `inspect`."""

from __future__ import annotations

from typing import Any

from studies.cli.output import note, print_json, progress
from studies.spec.options import Options, options_from
from studies.spec.study import Study
from studies.store.home import Home
from studies.store.site_file import read_site_file


def _options(study: Study, given: dict[str, Any]) -> Options:
    """Click has already put site.toml's options among those that are `given`."""
    site = read_site_file(Home(given["home"]), study.name)
    stored = {"decisions": site.decisions, "site_options": site.without_passwords}
    return options_from(study.layout, given | stored)


def run_study(study: Study, as_json: bool, **given: Any) -> None:
    from studies.running.cores import warm_up
    from wrf.processes import SpareCores

    options = _options(study, given)
    with SpareCores(options.jobs) as cores:
        warm_up(cores)
        from studies.cli.ending import print_ending
        from studies.cli.inspection import tell_what_was_read
        from studies.training.plan import Plan, gather_records

        plan = Plan(study, options, gather_records(study, options))
        tell_what_was_read(plan.records)
        with progress() as step:
            from studies.running.steps import carry_out

            result = carry_out(plan, step, cores)
    for text in result["notes"]:
        note(text)
    if as_json:
        print_json(result)
    else:
        print_ending(study, options, result)


def inspect_records(study: Study, as_json: bool, **given: Any) -> None:
    from studies.cli.inspection import show_records
    from studies.training.plan import gather_records

    records = gather_records(study, _options(study, given))
    show_records(records, records.findings, as_json)
