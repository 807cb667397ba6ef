"""The site models that a bound rests on, and the rows of each. See `policy` for the reasons."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from studies.blasting import policy
from studies.blasting.model.inputs import Places, Shots, marked
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import CHANGES_SINCE, SiteModel, fit_site_model
from studies.blasting.reading.headings import KIND_OF_BLAST
from studies.findings import Ambiguity, Finding, caution, detail, folded, name_lines, open_point
from studies.records.columns import read_heading
from studies.records.records import Records
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.censoring import tobit_imputed
from wrf.uncertainty.outliers import far_below

# JOINED screening: Rows that lie far from the site's law, as one with a mistyped charge or distance does.


def too_low(records: Records, prior: Prior) -> Bools:
    """These are left out, since believing them would allow too much."""
    return _far(records, prior, sign=1)


def too_high(records: Records, prior: Prior) -> Bools:
    """These are only pointed out, since they may be true."""
    return _far(records, prior, sign=-1)


def _far(records: Records, prior: Prior, sign: int) -> Bools:
    """With a sign of −1 everything is mirrored, so that "low" means high."""
    if (records.censoring >= 0).sum() < policy.FEWEST_TO_SHOW_A_SLIP:
        return np.zeros(len(records), dtype=bool)
    scale, blasts = LogScale(records.schema), records.times
    points, levels = scale.shots(records.X), scale.level(records.y)
    shots = Shots.fit(prior, scale, points, levels)
    # With an exponent of its own, a mistyped charge would bend the line towards itself.
    terms, sides = shots.law_terms(points)[:, :1], sign * records.censoring
    labels = Places.fit(scale, records.X, levels).columns(records.X)["location"]
    # A bound says that a row is low only if even the bound itself is.
    values = np.where(sides > 0, tobit_imputed(terms, levels, records.censoring), levels)
    values = sign * (values - shots.expected(points))
    doubts, odd = np.array([prior.b_doubt]), _far_heavier(sign * points[:, 1], blasts)
    scatter, gap = 0.7 * prior.scatter, policy.FAR_FROM_THE_LAW
    low = far_below(terms, doubts, values, blasts, labels, odd, scatter, gap)
    # A reading over the range shares the slip of a blast whose other readings are all too low.
    others = pd.Series(low, dtype=float).where(sides <= 0).groupby(blasts).transform("min")
    return low | ((sides > 0) & (others == 1).to_numpy())


def _far_heavier(charges: Floats, blasts: Ints) -> Bools:
    """The rows whose charge is several times that of every other blast."""
    others = charges[blasts != blasts[charges.argmax()]]
    return charges > (others.max() if len(others) else np.inf) + policy.ODD_CHARGE


# JOINED contrasts: Whether some blasts read apart from the rest, by a regression with one row for each blast.

_PRIOR_BLASTS = 3
_FAINT = 1e-9


@dataclass(frozen=True)
class Contrasts:
    """The blasts, in order, less what their locations, scaled distances and strata explain."""

    residuals: Floats
    basis: Floats
    """Blasts × terms. Its outer product is the regression's hat matrix."""
    squares: float
    freedom: float
    """Those two count the expected scatter as a few more blasts."""
    by_stratum: Floats
    """How far each stratum reads above the first."""

    @classmethod
    def fit(cls, records: Records, prior: Prior, strata: Ints) -> Self:
        """`strata` numbers the rows, from 0, that are already known to differ in level."""
        scale, blasts, scatter = LogScale(records.schema), records.times, prior.scatter * 0.6
        scaled, levels = scale.shots(records.X) @ [1, -prior.scaling], scale.level(records.y)
        filled = tobit_imputed(scaled[:, None], levels, records.censoring)
        rows = pd.DataFrame({"value": filled + prior.b * scaled, "scaled": scaled})
        locations = Places.fit(scale, records.X, levels).columns(records.X)["location"]
        rows -= rows.mean()
        counts = rows.groupby(locations)["value"].transform("size")
        rows -= rows.groupby(locations).transform("sum").div(counts + 1, axis=0)
        others = pd.get_dummies(strata, drop_first=True, dtype=float)
        means = pd.concat([rows, others], axis=1).groupby(blasts).mean().to_numpy()
        values, design = means[:, 0], np.column_stack([np.ones(len(means)), means[:, 1:]])
        ridge = np.full(design.shape[1], 1e-6)
        ridge[1] = (scatter / prior.b_doubt) ** 2
        whitening = np.linalg.inv(np.linalg.cholesky(design.T @ design + np.diag(ridge)))
        basis = design @ whitening.T
        residuals = values - basis @ (values @ basis)
        squares = values @ residuals + _PRIOR_BLASTS * scatter**2
        freedom = len(values) - np.square(basis).sum() + _PRIOR_BLASTS
        by_stratum = np.append(0, (values @ basis @ whitening)[2:])
        return cls(residuals, basis, float(squares), float(freedom), by_stratum)

    def of_spells(self, starts: Ints, ends: Ints) -> tuple[Floats, Floats]:
        """For each run of blasts, how far it reads above the rest, and the error of that."""
        sums = np.cumsum(np.column_stack([self.residuals, self.basis]), axis=0)
        sums = np.vstack([np.zeros(sums.shape[1]), sums])
        within = sums[ends] - sums[starts]
        information = ends - starts - np.square(within[:, 1:]).sum(axis=1) + _FAINT
        shifts = within[:, 0] / information
        variances = (self.squares - shifts**2 * information) / (self.freedom - 1)
        return shifts, np.sqrt(variances / information)

    def chance_alike(self, kinds: Ints) -> float:
        """The p-value of the F test that the blasts of these kinds all read alike."""
        members = pd.get_dummies(kinds, drop_first=True, dtype=float).to_numpy()
        count, known = members.shape[1], self.basis.T @ members
        information = members.T @ members - known.T @ known + 1e-4 * np.eye(count)
        sums = self.residuals @ members
        explained = sums @ np.linalg.solve(information, sums)
        freedom = max(self.freedom - count, 1)
        ratio = explained / count * freedom / (self.squares - explained)
        return float(fdtrc(count, freedom, ratio))


# JOINED chronology: What the order of the blasts may tell: nothing, a lasting change, or a sudden quiet spell.

_LASTING = "lasting"
_GOLDEN = (5**0.5 - 1) / 2
_LEAST_SPREAD, _NEARLY = 0.05, 0.4
_EDGES, _LATEST_EDGES, _MOST_WATCHED = 60, 30, 12


def order_ignored(records: Records) -> Records:
    """The same rows in an order that follows from their values, however the sheet was sorted.

    The blasts are dealt so that any first few span the charges. The bound is calibrated on each
    as predicted from those before it, which would otherwise always be an extrapolation.
    """
    distances, charges = LogScale(records.schema).shots(records.X).round(9).T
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
    locations, found = LogScale(records.schema).locations(records.X), []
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
    charges = pd.Series(LogScale(records.schema).shots(records.X)[:, 1]).groupby(times).mean()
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


# JOINED kinds: Which columns of a sheet tell the kind of blast, and which of those may raise an answer.

A_KIND, NO_KIND = "kind of blast", "no kind of blast"

_MOST_COLUMNS, _MOST_KINDS, _MOST_UNCONFIRMED_KINDS = 3, 20, 5
_NEARLY_ALL = 0.9
_CODES = {0.0, 1.0, 2.0, 3.0}


def with_kinds(records: Records, prior: Prior, eras: Ints) -> LogScale:
    """The records' columns, with those that are kinds of blast told from the design."""
    scale, X = LogScale(records.schema), records.X
    cells = {name: each for name, each in marked(X[scale.design]).items() if each.nunique() > 1}
    said = {name: ambiguity(name).meaning(records.decisions) for name in cells}
    confirmed = [
        name
        for name, each in cells.items()
        if each.nunique() <= _MOST_KINDS
        and (said[name] == A_KIND or (said[name] is None and _says_so(name)))
    ]
    possible = [
        name
        for name, each in cells.items()
        if name not in confirmed and said[name] is None and _may_be_kinds(records, name, each)
    ]
    chances = {}
    if possible:
        contrasts = Contrasts.fit(records, prior, strata_of(X, confirmed, eras))
        for name in possible:
            of_blasts = cells[name].groupby(records.times).first()
            chances[name] = contrasts.chance_alike(pd.factorize(of_blasts)[0])
    parting = [n for n in sorted(chances, key=chances.__getitem__) if chances[n] < policy.PARTING]
    unconfirmed = tuple(parting[: max(_MOST_COLUMNS - len(confirmed), 0)])
    return replace(scale, kinds=(*confirmed, *unconfirmed), unconfirmed=unconfirmed)


def strata_of(X: pd.DataFrame, kinds: list[str], eras: Ints) -> Ints:
    """Numbers that are equal for rows of the same kinds, between the same lasting changes."""
    keys = [eras, *(each.astype(str) for each in marked(X[kinds]).values())]
    return pd.Series(eras).groupby(keys).ngroup().to_numpy()


def ambiguity(column: str) -> Ambiguity:
    return Ambiguity("column", column, (A_KIND, NO_KIND))


def _says_so(column: str) -> bool:
    return read_heading(column).rank(KIND_OF_BLAST) is not None


def _may_be_kinds(records: Records, name: str, cells: pd.Series) -> bool:
    """Whether a few words or codes part the blasts, and not the readings of one."""
    by_blast, schema = cells.groupby(records.groups).nunique(), records.schema
    is_coded = name not in schema.units and set(records.X[name].dropna()) <= _CODES
    return bool(
        (name in schema.text_inputs or is_coded)
        and cells.nunique() <= min(_MOST_UNCONFIRMED_KINDS, len(by_blast) / 2)
        and (by_blast == 1).mean() >= _NEARLY_ALL
    )


# JOINED fits: The site models that a bound rests on, and the rows of each. See `policy` for the reasons.


@dataclass(frozen=True)
class Screened:
    """A site's records, once the user's decisions are applied and its slips are found."""

    scale: LogScale
    prior: Prior
    levelled: Records
    """The same rows with their order ignored, as if all were of one kind and one era."""
    too_low: Bools
    too_high: Bools
    """Both are of `levelled`."""
    used: Records
    """Those that are not too low, in the order of the file."""
    findings: list[Finding]

    @classmethod
    def of(cls, records: Records, prior: Prior) -> Self:
        dated, findings = with_changes(records)
        rows = {"row": np.arange(len(dated), dtype=float)}
        unordered = order_ignored(replace(dated, beside=dated.beside | rows))
        scale = with_kinds(unordered, prior, _eras(unordered))
        levelled = _levelled(unordered, scale, prior)
        low = too_low(levelled, prior)
        high = np.zeros_like(low)
        high[~low] = too_high(levelled.take(np.flatnonzero(~low)), prior)
        used = dated.take(np.sort(unordered.beside["row"][~low]).astype(int))
        return cls(scale, prior, levelled, low, high, used, findings)

    def model(self) -> SiteModel:
        """Of all the rows, with their order ignored. No answer is less cautious than its own."""
        return fit_site_model(order_ignored(self.used), self.scale, self.prior)

    def other_models(self) -> tuple[tuple[SiteModel, ...], list[Finding]]:
        """Those that can only raise the bound, and what was found on the way."""
        used, scale, prior, models = self.used, self.scale, self.prior, []
        if scale.unconfirmed:
            models.append(fit_site_model(order_ignored(used), scale, prior, scale.unconfirmed))
        if used.timing == "none" or not used.times.any():
            return tuple(models), []
        quiet, findings = quiet_spells(used, prior, _strata(used, scale))
        if quiet.any():
            used = used.take(np.flatnonzero(~quiet))
            models.append(fit_site_model(order_ignored(used), scale, prior))
        return (*models, fit_site_model(used, scale, prior)), findings


def _eras(records: Records) -> Ints:
    return records.beside[CHANGES_SINCE].astype(int)


def _strata(records: Records, scale: LogScale) -> Ints:
    return strata_of(records.X, list(scale.kinds), _eras(records))


def _levelled(records: Records, scale: LogScale, prior: Prior) -> Records:
    """Else a quiet kind of blast would look like a slip, and a light, loud one like no law."""
    strata = _strata(records, scale)
    if not strata.any():
        return records
    offsets = Contrasts.fit(records, prior, strata).by_stratum[strata]
    offsets -= np.median(offsets)
    blasts = np.bincount(strata[np.unique(records.groups, return_index=True)[1]], None, len(strata))
    # A slip in the only blast of its kind would pass for that kind's own level.
    offsets = np.where(blasts[strata] > 1, offsets, np.maximum(offsets, 0))
    return replace(records, y=scale.reading(scale.level(records.y) - offsets))
