"""A recipe for each stope, with the binder that it takes and what that costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.backfill.mix.mixes import on_flows, tabulate
from studies.backfill.mix.pricing import tonnes_of_binder
from studies.backfill.mix.question import Question
from studies.backfill.mix.search import Found, Search
from studies.backfill.mix.stopes import Stopes
from studies.findings import Finding, HasFindings, caution, detail
from studies.records.roles import quoted
from wrf.errors import InputError

USUAL_SPECIFIC_GRAVITY = 2.7
_MOST_NAMED = 8


@dataclass(frozen=True)
class Schedule(HasFindings):
    """The answer of `BackfillPredictor.schedule`.

    Attributes
    ----------
    table
        A row for each stope, in the file's order: `stope`, its `requirements` in words, and its
        best mix in the columns of `Mixes.table`. Then come `dry_tonnes`, `binder_tonnes` and
        `cost`, where they are known. A stope with no mix has only a `problem`.
    findings
        What to know before acting on it. `notes` has their texts.
    questions
        What was asked for each stope.
    """

    table: pd.DataFrame
    findings: list[Finding]
    questions: list[Question]

    @property
    def totals(self) -> dict[str, float]:
        """`binder_tonnes` and `cost`, over the stopes that have them."""
        known = self.table.filter(["binder_tonnes", "cost"]).dropna(axis=1, how="all")
        return {str(name): float(each.sum()) for name, each in known.items()}


OF_THE_STOPE = ["stope", "requirements", "dry_tonnes", "binder_tonnes", "cost", "problem"]
"""The columns that are not of its mix."""


def make_schedule(
    search: Search, listed: Stopes, questions: list[Question], specific_gravity: float | None
) -> Schedule:
    schema = search.recipes.schema
    asked = [place for place, each in enumerate(questions) if each.requirements]
    answers = dict(zip(asked, search.leanest([questions[at] for at in asked], 1), strict=True))
    found = {place: each for place, each in answers.items() if isinstance(each, Found)}
    table = pd.DataFrame(
        {
            "stope": [each.name for each in listed.stopes],
            "requirements": [each.in_words(schema) for each in questions],
        }
    )
    findings = [detail(str(search.binder)), *listed.findings, *on_flows(questions)]
    if found:
        firsts = [replace(e, mixes=e.mixes[:1], later=e.later[:1]) for e in found.values()]
        mixes = tabulate(search, firsts).set_axis(list(found))
        sizes, on_sizes = _sizes(search, mixes, listed, specific_gravity)
        table = table.join(mixes).join(sizes)
        findings += [*on_sizes, *_on_stopes(table, list(found.values()))]
    problems = [answers.get(place, "It has no strength to reach.") for place in table.index]
    table["problem"] = [None if isinstance(each, Found) else str(each) for each in problems]
    if len(lacking := table["stope"][table["problem"].notna()]):
        lines = [line for place in lacking.index for line in listed.stopes[place].lines]
        findings.insert(0, caution(f"There is no mix for {_named(lacking)}.", lines))
    return Schedule(table, findings, questions)


def _on_stopes(table: pd.DataFrame, found: Sequence[Found]) -> list[Finding]:
    findings = list(dict.fromkeys(finding for each in found for finding in each.findings))
    if len(weakening := table["stope"][table["weakens"].eq(True)]):
        text = "weakens later. If the fill must last, add a requirement for that age too."
        findings.insert(0, caution(f"The mix for {_named(weakening)} {text}"))
    return findings


def _named(stopes: pd.Series) -> str:
    more = len(stopes) - _MOST_NAMED
    if more > 0:
        return f"{', '.join(map(repr, stopes[:_MOST_NAMED]))} and {more:,} more"
    return quoted(stopes)


def _sizes(
    search: Search, mixes: pd.DataFrame, listed: Stopes, specific_gravity: float | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """`dry_tonnes`, `binder_tonnes` and `cost`. Tonnes and volume follow from each other."""
    schema, stopes = search.recipes.schema, [listed.stopes[place] for place in mixes.index]
    tonnes, volumes = np.array([(each.tonnes, each.volume) for each in stopes]).T
    is_sized = np.isfinite(tonnes) | np.isfinite(volumes)
    if not is_sized.any():
        return pd.DataFrame(index=mixes.index), []
    if specific_gravity is not None and not 1 < specific_gravity < 8:
        raise InputError(f"A specific gravity lies between 1 and 8, unlike {specific_gravity:g}.")
    column = schema.roles.get("solids", "")
    solids = np.zeros(len(mixes)) + mixes.get(column, schema.constants.get(column, np.nan))
    solids = np.asarray(np.where(solids > 1, solids / 100, solids), dtype=float)
    # Of a saturated paste, in tonnes of solids to the cubic metre.
    density = 1 / (1 / (specific_gravity or USUAL_SPECIFIC_GRAVITY) + (1 - solids) / solids)
    tonnes = tonnes * solids if listed.are_tonnes_wet else tonnes
    dry = np.where(np.isnan(tonnes), volumes * density, tonnes)
    per, doses = tonnes_of_binder(mixes, search.binder, schema)
    sizes = dry if per == "tonne" else np.where(np.isnan(volumes), dry / density, volumes)
    table = pd.DataFrame({"dry_tonnes": dry, "binder_tonnes": sizes * doses}, mixes.index)
    if search.costs is not None:
        table["cost"] = sizes * mixes[f"cost_per_{per}"]

    findings, is_known = [], table["binder_tonnes"].notna()
    is_converted = is_known & np.isnan(tonnes if per == "tonne" else volumes)
    if specific_gravity is None and is_converted.any():
        text = (
            f"The tonnes of binder assume solids with a specific gravity of "
            f"{USUAL_SPECIFIC_GRAVITY:g}. Give yours with --specific-gravity."
        )
        findings.append(caution(text))
    if not is_known.all():
        lacking = pd.Series([each.name for each in stopes])[~is_known.to_numpy()]
        text = "since its size, or the records' dose or solids, does not tell its binder."
        findings.append(caution(f"The totals leave out {_named(lacking)}, {text}"))
    return table, findings
