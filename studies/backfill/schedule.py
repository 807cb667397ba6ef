"""A mix for each of a list of stopes, with the tonnes of binder that it takes and their cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount
from studies.backfill.pumping import FlowLimit
from studies.backfill.question import (
    Question,
    Requirement,
    read_requirements,
    solids_cap,
    strictest,
    tonnes_of_binder,
)
from studies.backfill.reading.flow import FLOW_TESTS, FlowTest
from studies.backfill.reading.stopes import Stopes, locating_errors
from studies.backfill.recipes import Recipes
from studies.backfill.search import Search, Solution, flow_findings
from studies.findings import Finding, HasFindings, caution, detail, quoted
from wrf.errors import InputError

STOPE_COLUMNS = ["stope", "requirements", "dry_tonnes", "binder_tonnes", "cost", "problem"]
"""The columns of `Schedule.table` that do not describe the mix."""
_USUAL_SPECIFIC_GRAVITY = 2.7
_MOST_NAMED = 8
"""A message names at most this many stopes."""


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
        What to know before acting on the answer. `notes` has their texts.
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


def stope_questions(
    stopes: Stopes,
    common: Question,
    safety_factor: float,
    recipes: Recipes,
    flow_limit: Callable[[FlowTest, Amount], FlowLimit],
) -> list[Question]:
    """Each stope's own requirements and limits, joined to the `common` ones. The stricter holds."""
    questions = []
    for stope in stopes.stopes:
        requirements: list[Requirement] = []
        # A factor below 1 is passed on as it is, to be refused.
        factor = max(safety_factor, stope.safety_factor) if safety_factor >= 1 else safety_factor
        for line, strength, age in stope.requirements:
            with locating_errors(stopes.source, [line]):
                requirements += read_requirements(strength, age, recipes.programme, factor)
        with locating_errors(stopes.source, stope.lines):
            limits = [flow_limit(t, each) for t in FLOW_TESTS for each in stope.limits[t.name]]
            caps = [solids_cap(float(each), recipes) for each in stope.limits["solids"]]
            for name, value in stope.settings.items():
                if common.settings.get(name, value) != value:
                    raise InputError(f"'{name}' is not what --set gives. Leave one of them out.")
        most_lenient_first = sorted(
            [*common.flow_limits, *limits], key=lambda each: -each.stiffness
        )
        question = Question(
            strictest(requirements),
            {**common.settings, **stope.settings},
            min(filter(None, [common.max_solids, *caps]), default=None),
            tuple({each.flow: each for each in most_lenient_first}.values()),
        )
        questions.append(question)
    return questions


def make_schedule(
    search: Search, stopes: Stopes, questions: list[Question], specific_gravity: float | None
) -> Schedule:
    indices_with_requirements = [index for index, each in enumerate(questions) if each.requirements]
    answers = dict(
        zip(
            indices_with_requirements,
            search.solve([questions[index] for index in indices_with_requirements], 1),
            strict=True,
        )
    )
    solutions = {index: each for index, each in answers.items() if isinstance(each, Solution)}
    table = pd.DataFrame({"stope": [each.name for each in stopes.stopes]})
    table["requirements"] = [each.in_words(search.schema) for each in questions]
    findings = [detail(str(search.binder)), *stopes.findings, *flow_findings(questions)]
    if solutions:
        best = [
            replace(e, mixes=e.mixes[:1], weakest_later=e.weakest_later[:1])
            for e in solutions.values()
        ]
        mixes = search.tabulate(best).set_axis(list(solutions))
        tonnages, tonnage_findings = _tonnages(search, mixes, stopes, specific_gravity)
        table = table.join(mixes).join(tonnages)
        findings += tonnage_findings
        if weakening_stopes := list(table["stope"][table["weakens"].eq(True)]):
            text = "weakens later. If the fill must last, add a requirement for that age too."
            findings.append(caution(f"The mix for {_list_names(weakening_stopes)} {text}"))
        findings += [finding for each in best for finding in each.findings]
    problems = [answers.get(index, "It has no strength to reach.") for index in table.index]
    table["problem"] = [None if isinstance(each, Solution) else str(each) for each in problems]
    if stopes_without_mix := [
        each for index, each in enumerate(stopes.stopes) if index not in solutions
    ]:
        lines = [line for each in stopes_without_mix for line in each.lines]
        text = f"There is no mix for {_list_names([each.name for each in stopes_without_mix])}."
        findings.insert(0, caution(text, lines))
    return Schedule(table, findings, questions)


def _list_names(names: list[str]) -> str:
    if (more := len(names) - _MOST_NAMED) > 0:
        return f"{', '.join(map(repr, names[:_MOST_NAMED]))} and {more:,} more"
    return quoted(names)


def _tonnages(
    search: Search, mixes: pd.DataFrame, stopes: Stopes, specific_gravity: float | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """`dry_tonnes`, `binder_tonnes` and `cost`. Dry density converts between tonnes and volume."""
    schema, solved_stopes = search.schema, [stopes.stopes[index] for index in mixes.index]
    tonnes, volumes = np.array([(each.tonnes, each.volume) for each in solved_stopes]).T
    if np.isnan(tonnes).all() and np.isnan(volumes).all():
        return pd.DataFrame(index=mixes.index), []
    if specific_gravity is not None and not 1 < specific_gravity < 8:
        raise InputError(f"A specific gravity lies between 1 and 8, unlike {specific_gravity:g}.")
    column = search.recipes.solids
    solids = np.zeros(len(mixes)) + mixes.get(column, schema.constants.get(column, np.nan))
    solids = np.asarray(np.where(solids > 1, solids / 100, solids), dtype=float)
    # The dry density of a saturated paste, in tonnes to the cubic metre.
    density = 1 / (1 / (specific_gravity or _USUAL_SPECIFIC_GRAVITY) + (1 - solids) / solids)
    tonnes = tonnes * solids if stopes.are_tonnes_wet else tonnes
    dry_tonnes = np.where(np.isnan(tonnes), volumes * density, tonnes)
    basis, doses = tonnes_of_binder(mixes, search.binder, schema)
    sizes = (
        dry_tonnes
        if basis == "tonne"
        else np.where(np.isnan(volumes), dry_tonnes / density, volumes)
    )
    table = pd.DataFrame({"dry_tonnes": dry_tonnes, "binder_tonnes": sizes * doses}, mixes.index)
    if search.costs is not None:
        table["cost"] = sizes * mixes[f"cost_per_{basis}"]

    findings, is_known = [], table["binder_tonnes"].notna()
    is_converted = is_known & np.isnan(tonnes if basis == "tonne" else volumes)
    if specific_gravity is None and is_converted.any():
        text = (
            f"The tonnes of binder assume solids with a specific gravity of "
            f"{_USUAL_SPECIFIC_GRAVITY:g}. Give yours with --specific-gravity."
        )
        findings.append(caution(text))
    if uncounted_stopes := [each.name for each in compress(solved_stopes, ~is_known)]:
        text = "since its size, or the records' dose or solids, does not tell its binder."
        findings.append(caution(f"The totals leave out {_list_names(uncounted_stopes)}, {text}"))
    return table, findings
