"""A mix for each of a list of stopes, with the tonnes of binder that it takes and their cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount
from studies.backfill.policy import CautiousModel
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
from studies.backfill.search import Search
from studies.findings import Finding, HasFindings, caution, quoted
from wrf.errors import InputError

STOPE_COLUMNS = ["stope", "requirements", "dry_tonnes", "binder_tonnes", "cost", "problem"]
"""The columns of `Schedule.table` that do not describe the mix."""
_USUAL_SPECIFIC_GRAVITY = 2.7
_MAX_NAMES = 8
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
        columns = self.table.filter(["binder_tonnes", "cost"]).dropna(axis=1, how="all")
        return {str(name): float(each.sum()) for name, each in columns.items()}


def stope_questions(
    stopes: Stopes,
    common: Question,
    safety_factor: float,
    recipes: Recipes,
    flow_limit: Callable[[FlowTest, Amount], FlowLimit],
) -> list[Question]:
    """A question for each stope: `common`, with the stope's requirements and settings.

    Where the stope has its own limit or safety factor as well, the stricter holds.
    """
    questions = []
    for stope in stopes.stopes:
        requirements: list[Requirement] = []
        # A `safety_factor` below 1 is kept, so that `read_requirements` refuses it.
        factor = max(safety_factor, stope.safety_factor) if safety_factor >= 1 else safety_factor
        for line, strength, age in stope.requirements:
            with locating_errors(stopes.source, [line]):
                requirements += read_requirements(strength, age, recipes.programme, factor)
        with locating_errors(stopes.source, stope.lines):
            limits = [
                flow_limit(test, amount)
                for test in FLOW_TESTS
                for amount in stope.limits[test.name]
            ]
            caps = [solids_cap(float(each), recipes) for each in stope.limits["solids"]]
            for name, value in stope.settings.items():
                if common.settings.get(name, value) != value:
                    raise InputError(f"'{name}' is not what --set gives. Leave one of them out.")
        lenient_first = sorted([*common.flow_limits, *limits], key=lambda each: -each.stiffness)
        strictest_by_test = {each.flow.test: each for each in lenient_first}
        question = replace(
            common,
            requirements=strictest(requirements),
            settings={**common.settings, **stope.settings},
            max_solids=min(filter(None, [common.max_solids, *caps]), default=None),
            flow_limits=tuple(strictest_by_test.values()),
        )
        questions.append(question)
    return questions


def make_schedule(
    model: CautiousModel, stopes: Stopes, questions: list[Question], specific_gravity: float | None
) -> Schedule:
    search = Search(model, questions)
    ranked_mixes = search.rank_mixes()
    best_mixes = ranked_mixes[np.unique(ranked_mixes.question_ids, return_index=True)[1]]
    table = pd.DataFrame({"stope": [each.name for each in stopes.stopes]})
    table["requirements"] = [each.in_words(search.schema) for each in questions]
    findings = [*stopes.findings, *search.findings()]
    if len(best_mixes):
        mixes = search.tabulate(best_mixes).set_axis(best_mixes.question_ids)
        tonnages, tonnage_findings = _tonnages(search, mixes, stopes, specific_gravity)
        table = table.join(mixes).join(tonnages)
        findings += tonnage_findings
        if weakening_stopes := list(table["stope"][table["weakens"].eq(True)]):
            text = "weakens later. If the fill must last, add a requirement for that age too."
            findings.append(caution(f"The mix for {_list_names(weakening_stopes)} {text}"))
    table["problem"] = [search.refusals.get(index) for index in table.index]
    if refused_stopes := [stopes.stopes[index] for index in sorted(search.refusals)]:
        text = f"There is no mix for {_list_names([each.name for each in refused_stopes])}."
        findings.insert(0, caution(text, [line for each in refused_stopes for line in each.lines]))
    return Schedule(table, findings, questions)


def _list_names(names: list[str]) -> str:
    if (omitted_count := len(names) - _MAX_NAMES) > 0:
        return f"{', '.join(map(repr, names[:_MAX_NAMES]))} and {omitted_count:,} more"
    return quoted(names)


def _tonnages(
    search: Search, mixes: pd.DataFrame, stopes: Stopes, specific_gravity: float | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """The columns `dry_tonnes`, `binder_tonnes` and, with prices, `cost`; and findings.

    There are no columns if no stope has a size. Dry density converts between tonnes and volume.
    """
    schema = search.schema
    stope_table = pd.DataFrame(map(vars, stopes.stopes)).loc[mixes.index]
    tonnes, volumes = stope_table["tonnes"].to_numpy(), stope_table["volume"].to_numpy()
    if np.isnan(tonnes).all() and np.isnan(volumes).all():
        return pd.DataFrame(index=mixes.index), []
    if specific_gravity is not None and not 1 < specific_gravity < 8:
        raise InputError(f"A specific gravity lies between 1 and 8, unlike {specific_gravity:g}.")
    solids_column = search.recipes.solids
    constant_solids = schema.constants.get(solids_column, np.nan)
    solids = np.zeros(len(mixes)) + mixes.get(solids_column, constant_solids)
    solids = np.asarray(np.where(solids > 1, solids / 100, solids), dtype=float)  # as a fraction
    # The dry density of a saturated paste, in tonnes to the cubic metre.
    dry_density = 1 / (1 / (specific_gravity or _USUAL_SPECIFIC_GRAVITY) + (1 - solids) / solids)
    tonnes = tonnes * solids if stopes.are_tonnes_wet else tonnes
    dry_tonnes = np.where(np.isnan(tonnes), volumes * dry_density, tonnes)
    # The basis is `tonne` of dry solids or `m3` of fill, and `stope_sizes` are in that unit.
    basis, binder_per_unit = tonnes_of_binder(mixes, search.binder, schema)
    volumes_or_estimates = np.where(np.isnan(volumes), dry_tonnes / dry_density, volumes)
    stope_sizes = dry_tonnes if basis == "tonne" else volumes_or_estimates
    table = pd.DataFrame({"dry_tonnes": dry_tonnes}, mixes.index)
    table["binder_tonnes"] = stope_sizes * binder_per_unit
    if search.prices is not None:
        table["cost"] = stope_sizes * mixes[f"cost_per_{basis}"]

    findings = []
    has_binder_tonnes = table["binder_tonnes"].notna()
    uses_density = has_binder_tonnes & np.isnan(tonnes if basis == "tonne" else volumes)
    if specific_gravity is None and uses_density.any():
        text = (
            f"The tonnes of binder assume solids with a specific gravity of "
            f"{_USUAL_SPECIFIC_GRAVITY:g}. Give yours with --specific-gravity."
        )
        findings.append(caution(text))
    if uncounted_stopes := list(stope_table["name"][~has_binder_tonnes]):
        text = "since its size, or the records' dose or solids, does not tell its binder."
        findings.append(caution(f"The totals leave out {_list_names(uncounted_stopes)}, {text}"))
    return table, findings
