"""What the order of the blasts may tell: nothing, a lasting change, or a sudden quiet spell."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.site_model.contrasts import Contrasts
from studies.blasting.site_model.fitting import CHANGES_SINCE
from studies.findings import Ambiguity, Finding, caution, detail, name_lines, open_point
from studies.findings.decisions import folded
from studies.records.model import Records
from wrf.data.arrays import Bools, Ints

_LASTING = "lasting"
_GOLDEN = (5**0.5 - 1) / 2
_LEAST_SPREAD, _NEARLY = 0.05, 0.4
_EDGES, _LATEST_EDGES, _MOST_WATCHED = 60, 30, 12


def order_ignored(records: Records) -> Records:
    """The same rows in an order that follows from their values, however the sheet was sorted.

    The blasts are dealt so that any first few span the charges. The bound is calibrated on each
    as predicted from those before it, which would otherwise always be an extrapolation.
    """
    distances, charges = Logs(records.schema).shots(records.X).round(9).T
    others = pd.util.hash_pandas_object(records.X, index=False).to_numpy()
    records = records.take(np.lexsort([others, records.censoring, records.y, distances, charges]))
    blasts = np.unique(pd.factorize(records.groups)[0] * _GOLDEN % 1, return_inverse=True)[1]
    records = replace(records, groups=blasts).take(np.argsort(blasts, kind="stable"))
    return replace(records, order=np.arange(len(records)), timing="none")


def with_changes(records: Records) -> tuple[Records, list[Finding]]:
    """The records, with the number of lasting changes that the user declares after each row."""
    since, found = np.zeros(len(records)), []
    for subject in dict.fromkeys(each.subject for each in records.decisions.on("change")):
        if _change(subject).meaning(records.decisions) is None:
            continue
        before = _before(records, subject)
        if before is None:
            found.append(
                open_point(
                    f"site.toml has a lasting change at '{subject}', which the records cannot "
                    "place in time. Name the first blast after it or, if the sheet has dates, its "
                    "day, as in 2026-04-01."
                )
            )
        elif before.all():
            text = (
                f"There is no blast on record since the lasting change at {subject}, so the answer "
                "is for the site as it was. Monitor the next blast as a trial."
            )
            found.append(caution(text))
        else:
            since += before
            text = f"The site's level is that of the blasts since the lasting change at {subject}."
            found.append(detail(text))
    return replace(records, beside={**records.beside, CHANGES_SINCE: since}), found


def quiet_spells(records: Records, prior: Prior, strata: Ints) -> tuple[Bools, list[Finding]]:
    """The rows of blasts in a row that are too quiet, everywhere or at a location, and cautions."""
    quiet, shift = _quietest(records, prior, strata, everywhere=True)
    if quiet.any():
        return quiet, [_on_spell(records, quiet, shift, None)]
    locations, found = Logs(records.schema).locations(records.X), []
    counts = locations.value_counts()
    watched = counts[counts >= 2 * policy.FEWEST_BESIDE_A_SPELL].index[:_MOST_WATCHED]
    for name in watched if len(counts) > 1 else ():
        rows = np.flatnonzero(locations == name)
        here, shift = _quietest(records.take(rows), prior, strata[rows], everywhere=False)
        if here.any():
            quiet[rows[here]] = True
            found.append(_on_spell(records.take(rows), here, shift, name))
    return quiet, found


def _quietest(
    records: Records, prior: Prior, strata: Ints, everywhere: bool
) -> tuple[Bools, float]:
    """The rows of the spell that is most clearly too quiet, if any is, and by how much."""
    times, count = records.times, int(records.times.max()) + 1
    edges = np.union1d(np.linspace(0, count, _EDGES).round(), np.arange(count)[-_LATEST_EDGES:])
    starts, ends = edges.astype(int)[np.array(np.triu_indices(len(edges), 1))]
    sizes = ends - starts
    fit = (sizes >= policy.SHORTEST_SPELL) & (count - sizes >= policy.FEWEST_BESIDE_A_SPELL)
    fit &= sizes <= policy.LONGEST_SPELL * count
    fit &= everywhere | ((ends == count) & (sizes > policy.SHORTEST_SPELL))
    if not fit.any():
        return np.zeros(len(records), dtype=bool), 0.0
    starts, ends, sizes = starts[fit], ends[fit], sizes[fit]
    shifts, errors = Contrasts.fit(records, prior, strata).of_spells(starts, ends)
    charges = pd.Series(Logs(records.schema).shots(records.X)[:, 1]).groupby(times).mean()
    sums = np.append(0, np.cumsum(charges - charges.mean()))
    spread = np.sqrt(sizes * (count - sizes) / count) * max(charges.std(), _LEAST_SPREAD)
    heavier = (sums[ends] - sums[starts]) / spread
    evidence = policy.sudden_quiet(shifts, errors, heavier, is_latest=ends == count)
    if evidence.max() <= (0 if everywhere else policy.MORE_FOR_ONE_LOCATION):
        return np.zeros(len(records), dtype=bool), 0.0
    # Where it began is seldom sharp, so the longest that is nearly as likely is taken.
    spell = np.where(evidence > evidence.max() - _NEARLY, sizes, 0).argmax()
    return (times >= starts[spell]) & (times < ends[spell]), float(shifts[spell])


def _on_spell(records: Records, rows: Bools, shift: float, location: str | None) -> Finding:
    times = records.times
    first, where = np.where(rows, times, np.inf).argmin(), f" at {location}" if location else ""
    text = (
        f"{len(set(times[rows]))} blasts in a row read about {np.exp(shift):.1f} times as high as "
        f"the others{where}, from {name_lines([records.lines[first]])} on. Check their units and "
        "the monitors. The answer is no higher than without them."
    )
    if not location and rows[times.argmax()] and (name := records.group_names[first]):
        text += (
            " If the site has changed for good, say so in site.toml: under [[settled]], "
            f'change = "{name}" and means = "{_LASTING}".'
        )
        return _change(str(name)).offer(text, records.lines[rows])
    return caution(text, records.lines[rows])


def _change(subject: str) -> Ambiguity:
    return Ambiguity("change", subject, (_LASTING,))


def _before(records: Records, subject: str) -> Bools | None:
    """The rows before a blast or a day. None if it is neither, or the sheet cannot tell."""
    named = np.array([folded(str(name)) == folded(subject) for name in records.group_names])
    if named.any() and records.timing != "none":
        return records.times < records.times[named].min()
    day = pd.to_datetime(subject, format="%Y-%m-%d", errors="coerce")
    if pd.isna(day) or np.isnan(records.days).all():
        return None
    later = records.days >= (day - pd.Timestamp(0)).days
    return records.times < records.times[later].min(initial=len(records))
