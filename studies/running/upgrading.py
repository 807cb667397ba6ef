"""A sheet that an earlier release read differently gets a new study, and the user is told why."""

from dataclasses import replace

from studies.spec.provenance import METHOD
from studies.store.home import Home
from studies.store.refitting import successor_name
from studies.store.summary import Finished
from studies.training.plan import Plan


def after_upgrade(plan: Plan, home: Home) -> tuple[Plan, list[str]]:
    """The plan, under a new name if the old study has the one asked for; and the reason."""
    asked_name = plan.options.name
    older = [
        each
        for each in home.finished(plan.study.name)
        if each.method < METHOD and asked_name in (None, each.name) and _read_otherwise(plan, each)
    ]
    if not older:
        return plan, []
    if asked_name:
        name = successor_name(asked_name, plan.identity["data"])
        plan = replace(plan, options=replace(plan.options, name=name))
    if home.find_sound(plan.name):
        return plan, []
    return plan, [_reason(plan, older[0])]


def _read_otherwise(plan: Plan, earlier: Finished) -> bool:
    same_reading = all(earlier.identity[key] == plan.identity[key] for key in ("data", "columns"))
    if same_reading or earlier.result["source"] != plan.records.source:
        return False
    # Format 1 kept nothing by which to tell an edit.
    return earlier.data_file is None or earlier.data_file.digest == plan.data_digest


def _reason(plan: Plan, earlier: Finished) -> str:
    schema, then = plan.records.schema, earlier.result
    facts = {
        "rows": (then["rows"], len(plan.records)),
        "target": (then["target"], schema.target),
        "inputs": (", ".join(then["inputs"]), ", ".join(schema.inputs)),
        "group": (then["group"], schema.group),
    }
    changes = [f"{what}: {old} then, {new} now" for what, (old, new) in facts.items() if old != new]
    cause = "This release" if earlier.data_file else "Either it has been edited, or this release"
    return (
        f"An earlier release made {earlier.name} from {then['source']}. {cause} reads it "
        f"differently ({'; '.join(changes) or 'in some values, roles or units'}). So {plan.name} "
        "is a new study, and the old one is kept."
    )
