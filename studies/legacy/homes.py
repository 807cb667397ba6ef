"""Studies that earlier releases left in a home: reading them, and re-running them.

A *home* is the folder that holds a user's studies. A study of format 1, from release 0.1.0, stored
no records or digests, and only the name of its sheet. Slow imports are inside functions, since the
`list` command reads every summary.
"""

from __future__ import annotations

import html
import re
import shlex
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studies.findings import caution
from studies.home.folder import MODEL_OF_FORMAT_1, REPORT, Home, StudySummary
from studies.spec.options import options_from, values_in_command
from studies.spec.provenance import METHOD
from studies.spec.study import Study
from wrf.errors import InputError
from wrf.identity import fingerprint

if TYPE_CHECKING:
    from studies.records.records import Records
    from studies.runs.plan import Plan
    from wrf.tracking.runs import StudyRuns
    from wrf.typing import Floats

DESCRIPTION_OF_FORMAT_1 = (
    "The study. Its report is under Artifacts; its models and trials are nested below it."
)
"""The description that format 1 gave a study's MLflow run. No user wrote it, so it may be
overwritten or removed."""


class _SummaryOfFormat1(StudySummary):
    model_file = MODEL_OF_FORMAT_1

    def damaged_files(self, folder: Path) -> list[str]:
        """With no digests, only a file that is missing or cut short can be noticed."""
        is_whole = {
            self.model_file: zipfile.is_zipfile(folder / self.model_file),
            REPORT: _report_in(folder).rstrip().endswith(b"</html>"),
        }
        return [file for file in is_whole if not is_whole[file]]


def older_summary(stored: dict[str, Any], folder: Path) -> StudySummary:
    """A summary of format 1 or 2, completed with what today's summaries have."""
    guessed_column_notes = stored["result"].get("guesses", ())
    stored["findings"] = [caution(guess).as_json() for guess in guessed_column_notes]
    if stored["format"] > 1:
        return StudySummary(**stored)
    # Format 1 wrote the study's options only in its report, under "To repeat this".
    options_match = re.search(rb"<td>options</td><td>(.*?)</td>", _report_in(folder))
    arguments = shlex.split(html.unescape(options_match[1].decode())) if options_match else []
    # A name that does not end in the study's fingerprint was chosen by the user.
    if not stored["name"].endswith(fingerprint(stored["identity"])[:8]):
        arguments.append(f"--study={stored['name']}")
    stored["site"] = stored.pop("origin")
    # `method` is the version of the way in which sheets are read and models are fitted.
    stored |= {"method": 1, "run_at": stored["finished_at"], "command": arguments}
    return _SummaryOfFormat1(**stored)


def consecutive_targets(home: Home, summary: StudySummary, records: Records) -> list[Floats]:
    """Two n × 2 arrays of consecutive target values: of `records`, and of a study of format 1.

    Format 1 stored the target values only with its logged predictions. Single values recur by
    chance, so sites are compared by pairs.
    """
    import numpy as np
    import pandas as pd

    run_id = summary.result["models"]["uniform"]["run_id"]  # the equally weighted forest's run
    for path in home.folder.glob(f"mlruns/*/{run_id}/artifacts/predictions.csv"):
        with suppress(ValueError, KeyError):
            logged_targets = pd.read_csv(path)["measured"].to_numpy(dtype=float)
            return [np.column_stack([y[:-1], y[1:]]) for y in (records.measured.y, logged_targets)]
    raise InputError(f"The readings of {summary.name} are not in {home.folder}.")


def find_sheet(study: Study, home: Home, summary: StudySummary) -> tuple[Path | None, bool | None]:
    """The sheet of a study of format 1, and whether it has been edited. Either may be unknown.

    The sheet is sought in the home, in the working folder, and beside the other studies' sheets.
    """
    from studies.runs.plan import gather_records

    options = values_in_command(summary.command)
    if "data" not in options:
        return None, None
    summaries, _ = home.survey()
    other_sheets = [each.data_file.find(home.folder) for each in summaries if each.data_file]
    folders = [home.folder, Path.cwd(), *(sheet.parent for sheet in other_sheets if sheet)]
    paths = [folder / options["data"] for folder in dict.fromkeys(folders)]
    original_paths = [path for path in paths if _was_read_from(summary, path)]
    for path in filter(Path.is_file, original_paths + paths):
        records = None
        with suppress(InputError):
            records = gather_records(study, options_from(study.layout, options | {"data": path}))
        if records and records.fingerprint == summary.identity["data"]:
            return path, False
        if path in original_paths or (records and _is_of_site(home, summary, records)):
            # The file was edited, or this release reads it differently.
            # A file that is newer than the model was edited.
            model_path = home.model_of(summary)
            is_newer = model_path.exists() and path.stat().st_mtime > model_path.stat().st_mtime
            return path, True if is_newer else None
    return None, None


def is_shorter_or_of_another_site(home: Home, summary: StudySummary, records: Records) -> bool:
    """Whether the study is of format 1, and `records` are of another site or have fewer rows.

    Rows that this release leaves out are counted as present.
    """
    if summary.format > 1:
        return False
    row_count = len(records) + len(records.left_out)
    return row_count < summary.result["rows"] or not _is_of_site(home, summary, records)


def plan_after_upgrade(plan: Plan, home: Home) -> tuple[Plan, list[str]]:
    """The plan and its notes, given that an earlier release may have read its sheet differently.

    Such a sheet gets a new study, and a note says why until that study exists. If the old study has
    the name that the user requested, the plan is returned under a new name.
    """
    requested_name = plan.options.name
    outdated_studies = [
        each
        for each in home.studies_of_kind(plan.study.name)
        if each.method < METHOD
        and requested_name in (None, each.name)
        and _is_read_differently(plan, each)
    ]
    if not outdated_studies:
        return plan, []
    if requested_name:
        name = f"{requested_name}-{plan.identity['data'][:8]}"
        plan = replace(plan, options=replace(plan.options, name=name))
    if home.find_undamaged(plan.name):
        return plan, []
    return plan, [_why_a_new_study(plan, outdated_studies[0])]


def links_of_format_1(summary: StudySummary) -> dict[str, str]:
    """The MLflow link to the runs of a study of format 1, which stored only its experiment's id."""
    from wrf.tracking.ui import LOCAL_SERVER, experiment_path

    return {"runs": LOCAL_SERVER + experiment_path(summary.result["experiment_id"])}


def supersede_nested_trials(runs: StudyRuns) -> None:
    """Mark as superseded the tuning and trial runs that format 1 put in the main experiment."""
    # A slot is the label of a run within its study, such as `trial/3`.
    for slot_prefix in ("tuning", "trial/"):
        runs.supersede(slot_prefix)


def _report_in(folder: Path) -> bytes:
    return (folder / REPORT).read_bytes() if (folder / REPORT).is_file() else b""


def _was_read_from(summary: StudySummary, path: Path) -> bool:
    """Whether the study's sheet was at `path`. Format 1 made the site's id from that path."""
    sheet_name, target = summary.result["source"], summary.result["target"]
    return fingerprint(str(path.resolve()), sheet_name, target)[:16] == summary.site


def _is_of_site(home: Home, summary: StudySummary, records: Records) -> bool:
    from studies.home.sites import site_of

    return site_of(home, summary.kind, records, records.fingerprint) == summary.site


def _is_read_differently(plan: Plan, earlier: StudySummary) -> bool:
    """Whether the plan may have the same sheet as `earlier`, but finds other records in it."""
    has_same_records = all(
        earlier.identity[key] == plan.identity[key] for key in ("data", "columns")
    )
    if has_same_records or earlier.result["source"] != plan.records.source:
        return False
    # Format 1 kept no digest by which to tell that the file was edited.
    return earlier.data_file is None or earlier.data_file.digest == plan.data_digest


def _why_a_new_study(plan: Plan, earlier: StudySummary) -> str:
    schema, old_result = plan.records.schema, earlier.result
    old_and_new = {
        "rows": (old_result["rows"], len(plan.records)),
        "target": (old_result["target"], schema.target),
        "inputs": (", ".join(old_result["inputs"]), ", ".join(schema.inputs)),
        "group": (old_result["group"], schema.group),
    }
    changes = [
        f"{label}: {old} then, {new} now" for label, (old, new) in old_and_new.items() if old != new
    ]
    cause = "This release" if earlier.data_file else "Either it has been edited, or this release"
    return (
        f"An earlier release made {earlier.name} from {old_result['source']}. {cause} reads it "
        f"differently ({'; '.join(changes) or 'in some values, roles or units'}). So {plan.name} "
        "is a new study, and the old one is kept."
    )
