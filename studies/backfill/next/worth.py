"""What testing a mix is worth: by how much it should lower the cost of the cheapest assured one.

This is the knowledge gradient (Frazier, Powell and Dayanik 2009), on the strength model's own
posterior. Mixes are chosen one at a time, each given those before it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import ndtri, stdtrit

from studies.backfill.mix.question import Question
from studies.backfill.model import terms as causes
from studies.backfill.model.strength import StrengthModel
from studies.backfill.next.ranges import Ranges, weighable
from studies.backfill.recipes import Recipes
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_fitting import Loadings
from wrf.uncertainty.gaussian_terms import Term

# JOINED lines: Where the cheapest assured mix may lie: on a few lines, along which only the binder changes.

_BEYOND = 1.35
"""With no range given, the binder may go this many times beyond what was tested."""
_COARSE_STEPS, _STEP, _MOST_STEPS = 9, 0.025, 80
_LEVELS_OF_SOLIDS, _MOST_LINES, _MOST_RECIPES = 17, 4, 150
_AS_CHEAP = 0.03


@dataclass(frozen=True)
class Lines:
    mixes: pd.DataFrame
    """Every input but the age. Each line's mixes are together, the cheapest first."""
    costs: Floats
    """Lines × steps, in logarithms."""
    saved_by_flow: float = 0.0
    """The same for what thicker paste should save, once more readings narrow the bound on flow."""


def promising_lines(
    recipes: Recipes,
    question: Question,
    ranges: Ranges,
    costs_of: Callable[[pd.DataFrame], Floats],
    margins_of: Callable[[pd.DataFrame], Floats],
    unmeasured: int,
    count: int,
) -> Lines:
    """`margins_of` gives the log of each mix's expected strength over the most that it needs.

    Readings of flow are yet to come from the `unmeasured` mixes, and from `count` new ones.
    """
    binder = recipes.binder
    assert binder
    tested = recipes.table[binder.column][recipes.table[binder.column] > 0]
    usual = tuple(weighable(np.array([tested.min() / _BEYOND, tested.max() * _BEYOND])))
    span = ranges.spans.get(binder.column, usual)
    if span[0] == span[1]:
        raise InputError(f"'{binder.column}' is what is sought, so give it a --range or nothing.")

    def along(starts: pd.DataFrame, steps: int) -> Lines:
        mixes = starts.loc[starts.index.repeat(steps)].reset_index(drop=True)
        doses = weighable(np.geomspace(span[0], span[1], steps)).clip(*span)
        doses = np.tile(doses[:: -1 if binder.is_inverse else 1], len(starts))
        for part in (*binder.blend.added, *binder.blend.included):  # The blend stays as it is.
            scaled = weighable((mixes[part] * doses / mixes[binder.column]).to_numpy())
            mixes[part] = scaled.clip(*ranges.spans.get(part, (0, np.inf)))
        mixes[binder.column] = doses
        return Lines(mixes, np.log(costs_of(mixes)).reshape(-1, steps))

    starts = _starts(recipes, question, ranges)
    coarse = along(starts, _COARSE_STEPS)
    needs = least_cost(margins_of(coarse.mixes).reshape(coarse.costs.shape), coarse.costs)
    nearest = np.abs(coarse.costs - needs[:, None]).argmin(axis=1)
    enough = coarse.mixes.iloc[_COARSE_STEPS * np.arange(len(starts)) + nearest]
    now, later = (_room_to_pump(enough, question, n) for n in (unmeasured, unmeasured + count))
    if not (pumps := later >= 0).any():
        limits = " and ".join(map(str, question.flow_limits))
        raise InputError(
            f"No mix within these ranges is expected to have {limits}. Allow a wetter paste, as "
            "with --range solids=66:72."
        )
    best = _thickest_of_the_cheapest(starts[pumps], pd.Series(needs)[pumps], recipes)
    steps = min(int(np.log(span[1] / span[0]) / _STEP) + 2, _MOST_STEPS)
    own = np.flatnonzero(_but_for_solids(starts, recipes).pipe(lambda each: each == each[best[0]]))
    own = own[np.argsort(needs[own])]
    saved = least_cost(now[own], needs[own]) - least_cost(later[own], needs[own])
    return replace(along(starts.loc[best[:_MOST_LINES]], steps), saved_by_flow=float(saved))


def least_cost(margins: Floats, costs: Floats, allowed: Bools | None = None) -> Floats:
    """For each line, on the last axis: the cost at which its margin first reaches 0.

    Where it never does, the richest mix's cost is raised by what it lacks.
    """
    costs = np.broadcast_to(costs, margins.shape)
    allowed = np.broadcast_to(True if allowed is None else allowed, margins.shape)
    enough = (margins >= 0) & allowed
    first = enough.argmax(axis=-1)[..., None]

    def at(values: np.ndarray, back: int) -> np.ndarray:
        return np.take_along_axis(values, (first - back).clip(0), axis=-1)[..., 0]

    is_crossing = at(allowed, 1) & (at(margins, 1) < 0)
    share = is_crossing * at(margins, 0) / np.maximum(at(margins, 0) - at(margins, 1), 1e-12)
    crossing = at(costs, 0) - share * (at(costs, 0) - at(costs, 1))
    lack = -np.where(allowed, margins, margins.min(axis=-1, keepdims=True)).max(axis=-1)
    return np.where(enough.any(axis=-1), crossing, costs[..., -1] + np.maximum(lack, 0))


def _starts(recipes: Recipes, question: Question, ranges: Ranges) -> pd.DataFrame:
    """The recipes that fit the question, each at every solids content that it allows."""
    assert recipes.binder
    binder, solids = recipes.binder, recipes.schema.roles.get("solids", "")
    fixed: dict[str, float | str] = {n: v[0] for n, v in ranges.spans.items() if v[0] == v[1]}
    fixed |= {name: levels[0] for name, levels in ranges.levels.items() if len(levels) == 1}
    starts = recipes.table[recipes.matching({n: fixed[n] for n in fixed if n in recipes.table})]
    starts = starts[starts[binder.column] > 0].dropna(subset=recipes.moving)
    for name in starts.columns.intersection(list(ranges.levels)):
        starts = starts[starts[name].isin(ranges.levels[name])]
    if starts.empty:
        raise InputError("No mix on record is of these types. Ask for one type at a time.")
    for name in starts.columns.intersection(list(ranges.spans)).drop(binder.column, "ignore"):
        ends = [starts.assign(**{name: end}) for end in ranges.spans[name]]
        starts = pd.concat([starts[starts[name].between(*ranges.spans[name])], *ends])
    if not binder.blend.added and not binder.blend.included:
        starts = starts.assign(**{binder.column: starts[binder.column].iloc[0]})
    if solids not in starts:
        return starts.drop_duplicates(ignore_index=True)
    low, high = ranges.spans.get(solids, (starts[solids].min(), starts[solids].max()))
    if question.max_solids is not None and solids not in ranges.spans:
        low, high = min(low, question.max_solids), min(high, question.max_solids)
    starts = starts.drop(columns=solids).drop_duplicates()
    count = _LEVELS_OF_SOLIDS if len(starts) < _MOST_RECIPES else 3
    levels = np.unique(weighable(np.linspace(low, high, count)).clip(low, high))
    return starts.merge(pd.DataFrame({solids: levels}), how="cross")[recipes.table.columns]


def _room_to_pump(mixes: pd.DataFrame, question: Question, more_batches: int) -> Floats:
    """The least share of a limit on flow that each bound leaves. Under 0, a limit is broken."""
    room = np.ones(len(mixes))
    for limit in question.flow_limits:
        age, sign = limit.flow.recipes.programme.age, limit.flow.kind.sign
        bounds = limit.bounds(mixes.assign(**{age: 0.0} if age else {}), more_batches)[:, 1]
        room = np.minimum(room, np.nan_to_num(sign * (1 - bounds / limit.value), nan=-1))
    return room


def _but_for_solids(starts: pd.DataFrame, recipes: Recipes) -> pd.Series:
    """A number for each recipe, whatever its solids content."""
    others = starts.columns.drop(recipes.schema.roles.get("solids", ""), errors="ignore")
    return starts.groupby(list(others), dropna=False).ngroup()


def _thickest_of_the_cheapest(starts: pd.DataFrame, needs: pd.Series, recipes: Recipes) -> pd.Index:
    """One solids content for each recipe, the cheapest recipe first."""
    solids = recipes.schema.roles.get("solids", "")
    if solids in starts:
        others = _but_for_solids(starts, recipes)
        is_cheap = needs <= needs.groupby(others).transform("min") + _AS_CHEAP
        needs = needs[starts[solids][is_cheap].groupby(others).idxmax()]
    return needs.sort_values(kind="stable").index


# JOINED worth: What testing a mix is worth: by how much it should lower the cost of the cheapest assured one.
#
# This is the knowledge gradient (Frazier, Powell and Dayanik 2009), on the strength model's own
# posterior. Mixes are chosen one at a time, each given those before it.

SPECIMENS = 3
"""Of each mix at each age."""
_OUTCOMES, _SPARE_CANDIDATES = 64, 8
_BATCHES_FOR_THE_LAW = 4
_ROUGHNESS = 0.5
"""In standard units: how far what the model's anchors leave unexplained is alike."""


@dataclass(frozen=True)
class Posterior:
    """Of the log strength of some mixes. Rows run over the mixes, and within each over the ages."""

    margins: Floats
    """Outcomes × rows: the median over the requirement, after each way that tests may come out."""
    covariance: Floats
    """Of what tests could teach."""
    scatter: Floats
    """The variance of one specimen from a new batch."""
    noise: Floats
    """Mixes × ages × ages: the covariance of a batch's mean results."""
    freedom: float
    freedom_of_a_mix: float
    stretch: float

    @classmethod
    def of(cls, model: StrengthModel, rows: pd.DataFrame, margins: Floats, batches: int) -> Self:
        """`margins` is mixes × ages, and the model has seen so many `batches`."""
        gaussian, columns = model.gaussian, model.columns(rows)
        is_fresh = np.array([term.memory == 0 for term in gaussian.terms])
        loaded = Loadings.of([_as_it_will_prove(term, batches) for term in gaussian.terms], columns)
        misfit = Loadings.of(gaussian.terms, columns).prior_variances - loaded.prior_variances
        lasting = loaded.at_lag(np.array(1))
        covariance = lasting @ lasting.T - lasting @ gaussian.posterior.explained @ lasting.T
        kinds = [values for name, values in columns.items() if name.startswith("material")]
        places = np.column_stack([columns["numbers"] / _ROUGHNESS, *(9.0 * k for k in kinds)])
        rough = np.sqrt(loaded.own_variances[~is_fresh].sum(axis=0) + misfit.sum(axis=0))
        covariance += np.outer(rough, rough) * np.exp(-cdist(places, places, "sqeuclidean") / 2)

        shared = np.hstack(
            [each for each, own in zip(loaded.features, is_fresh, strict=True) if own]
        )
        shared, own = shared.reshape(*margins.shape, -1), loaded.own_variances[is_fresh].sum(axis=0)
        of_means = (own / SPECIMENS).reshape(*margins.shape, 1) * np.eye(margins.shape[1])
        scatter = loaded.prior_variances[is_fresh].sum(axis=0)
        noise, outcomes = shared @ shared.mT + of_means, np.tile(margins.ravel(), (_OUTCOMES, 1))
        freedom = gaussian.freedom
        return cls(outcomes, covariance, scatter, noise, freedom, freedom / batches, model.stretch)

    def after(self, mix: int, draws: Floats) -> Self:
        """Once a batch of this mix has been tested. `draws` are its errors: outcomes × ages."""
        shifts, gains = self._news(mix, draws)
        return replace(
            self,
            margins=self.margins + shifts,
            covariance=self.covariance - gains.T @ gains,
            freedom=self.freedom + self.freedom_of_a_mix,
        )

    def assured(
        self, confidence: float, mix: int | None = None, draws: Floats | None = None
    ) -> Floats:
        """Outcomes × mixes: the least margin of their bounds, perhaps with one more mix tested."""
        margins, variances = self.margins, self.covariance.diagonal()
        if mix is not None and draws is not None:
            shifts, gains = self._news(mix, draws)
            margins, variances = margins + shifts, variances - np.square(gains).sum(axis=0)
        squares = self.scatter * stdtrit(self.freedom, confidence) ** 2
        squares = squares + variances.clip(0) * ndtri(confidence) ** 2
        below = self.stretch * np.sign(confidence - 0.5) * np.sqrt(squares)
        return (margins - below).reshape(len(margins), len(self.noise), -1).min(axis=2)

    def _news(self, mix: int, draws: Floats) -> tuple[Floats, Floats]:
        ages = self.noise.shape[1]
        own = slice(mix * ages, (mix + 1) * ages)
        factor = np.linalg.cholesky(self.covariance[own, own] + self.noise[mix])
        gains = solve_triangular(factor, self.covariance[own], lower=True)
        return draws @ gains, gains


def _as_it_will_prove(term: Term, batches: int) -> Term:
    """Among a few mixes, a bend in the law passes for scatter between batches.

    Mixes that lie close together will tell the two apart, so that part is planned for as learnable.
    """
    if term.name != causes.BATCH or term.variance <= causes.USUAL_BATCH_VARIANCE:
        return term
    learnable = min(_BATCHES_FOR_THE_LAW / batches, 1)
    return replace(
        term, variance=term.variance * (causes.USUAL_BATCH_VARIANCE / term.variance) ** learnable
    )


@dataclass(frozen=True)
class Choice:
    mixes: Ints
    saving: float
    """The share of the cost that they should save."""
    is_in_reach: bool
    """Whether some mix is more likely than not to be assured afterwards."""


def choose_mixes(
    posterior: Posterior, costs: Floats, inside: Bools, cast: Ints, count: int, confidence: float
) -> Choice:
    """The first of the posterior's mixes are lines × steps, with these `costs`.

    A mix is offered only `inside` the tested ones. The rest of the posterior's mixes have been
    cast, and `cast` says on which step of a line each lies, or −1.
    """
    rng, ages, on_lines = np.random.default_rng(0), posterior.noise.shape[1], costs.size

    def draws() -> Floats:
        half = rng.standard_normal((_OUTCOMES // 2, ages))
        return np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))

    def by_line(margins: Floats, tested: Bools | None) -> Floats:
        return least_cost(margins[:, :on_lines].reshape(-1, *costs.shape), costs, _between(tested))

    for place, step in enumerate(cast):
        posterior = posterior.after(on_lines + place, draws())
        inside = _with(inside, step) if step >= 0 else inside
    # Results that are awaited are not known yet, but the new mixes must suit any of them.
    before = by_line(posterior.assured(confidence), inside).min(axis=1).mean()
    truths = rng.multivariate_normal(
        np.zeros(len(posterior.covariance)),
        posterior.covariance,
        _OUTCOMES // 2,
        method="eigh",
        check_valid="ignore",
    )
    known = replace(
        posterior,
        margins=posterior.margins + np.vstack([truths, -truths]),
        covariance=0 * posterior.covariance,
    )
    candidates = _near(by_line(known.assured(confidence), None), costs)
    candidates = [mix for mix in candidates if mix not in cast][: 2 * count + _SPARE_CANDIDATES]
    chosen: list[int] = []
    while candidates and len(chosen) < count:
        errors = draws()
        expected = [
            by_line(posterior.assured(confidence, mix, errors), _with(inside, mix))
            .min(axis=1)
            .mean()
            for mix in candidates
        ]
        chosen.append(candidates.pop(int(np.argmin(expected))))
        posterior, inside = posterior.after(chosen[-1], errors), _with(inside, chosen[-1])
    margins = posterior.assured(confidence)
    saving = -np.expm1(by_line(margins, inside).min(axis=1).mean() - before)
    is_in_reach = (margins[:, :on_lines] >= 0).any(axis=1).mean() > 0.5
    return Choice(np.sort(chosen).astype(int), max(float(saving), 0.0), bool(is_in_reach))


def _near(needs: Floats, costs: Floats) -> list[int]:
    """The mixes, by how near they lie to the cheapest that is enough in each of many worlds."""
    line, need = needs.argmin(axis=1), needs.min(axis=1)
    width = max(need.std(), np.diff(costs).mean())
    nearness = 1 / (1 + ((costs[line] - need[:, None]) / width) ** 2)
    density = np.zeros(costs.shape)
    np.add.at(density, line, nearness)
    return np.argsort(-density, axis=None, kind="stable").tolist()


def _with(inside: Bools, mix: int) -> Bools:
    return inside | (np.arange(inside.size) == mix).reshape(inside.shape)


def _between(tested: Bools | None) -> Bools | None:
    """On each line, all from the first of these to the last."""
    if tested is None:
        return None
    return np.maximum.accumulate(tested, 1) & np.maximum.accumulate(tested[:, ::-1], 1)[:, ::-1]
