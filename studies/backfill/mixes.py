"""The leanest mix that is enough, among those that were batched and between them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.candidates import (
    CHORD,
    FAMILY,
    RECIPE,
    Settings,
    batched,
    by_column,
    narrowed,
    solids_cap,
)
from studies.backfill.leaning import ASSURED, RANK, leanest_between
from studies.backfill.metering import metering_of
from studies.backfill.pricing import Costs, cost_of
from studies.backfill.programme import listing
from studies.backfill.recipes import Recipes
from studies.findings import Finding, HasFindings, caution, detail
from studies.questions.amounts import with_unit
from wrf.data.arrays import Bools
from wrf.errors import InputError

_SHOWN = 5
_METERINGS_IN_A_RANGE = 5
_ANSWER = ["prediction", "lower", "measured", "batched"]


@dataclass(frozen=True)
class Mixes(HasFindings):
    """The answer of `BackfillPredictor.mixes`.

    Attributes
    ----------
    required
        The strength asked for, times the safety factor.
    age
        In the records' unit. None where they have no age column.
    table
        The best first: the inputs, `prediction`, `lower`, `measured` if the mix was tested at this
        age, and `batched`, which is false for a mix that lies between batched ones.
    findings
        What to know before acting on it. `notes` has their texts.
    nearest_batched
        In the same columns, the batched mix that is enough and is most like the first, if any is.
    """

    required: float
    age: float | None
    table: pd.DataFrame
    findings: list[Finding]
    nearest_batched: pd.DataFrame


@dataclass(frozen=True)
class Search:
    """One question, put to one model."""

    predict: Callable[[pd.DataFrame], pd.DataFrame]
    recipes: Recipes
    is_smooth: bool
    required: float
    age: float | None
    costs: Costs | None

    def leanest(self, settings: Settings, max_solids: float | None) -> Mixes:
        recipes, binder = self.recipes, self._binder
        if binder.kind is None:
            raise InputError(str(binder))
        settings = by_column(settings, recipes)
        made, on_ages = self._tried(batched(recipes, settings, self.age))
        made, on_setting = self._that_set(made)
        notes = on_ages + on_setting
        made = made.assign(**self._answered(made))
        made[CHORD] = np.log(made["lower"].clip(lower=1e-12))
        failed, sound = self._surprises(made)

        def judge(rows: pd.DataFrame) -> pd.DataFrame:
            return self._assured(rows.assign(**self._answered(rows)), failed, sound)

        # Format 1 dropped the specimens that never set, so it cannot tell where it is safe.
        interpolates = len(recipes.programme.unset) > 0
        points = judge(narrowed(made, recipes, settings, max_solids, interpolates))
        free = [n for n in recipes.table if n not in settings and points[n].nunique() > 1]
        points = self._ranked(self._where_some_are_enough(points, free))
        enough = points[points[ASSURED] >= self.required]
        if interpolates:
            between = leanest_between(
                points, recipes, self.required, lambda rows: self._ranked(judge(rows))
            )
            enough = pd.concat([enough, between])
        enough = enough.iloc[np.lexsort([-enough["lower"], enough[RANK].round(9)])]
        # Of a family's mixes between the batched ones, only the best is worth showing.
        enough = enough[enough["batched"] | ~enough[FAMILY].duplicated()].reset_index(drop=True)

        if others := [name for name in free if name not in recipes.schema.roles.values()]:
            notes.append(
                caution(
                    f"This assumes that you are free to choose {' and '.join(others)}. If you are "
                    "not, give yours with --set."
                )
            )
        notes = [detail(str(binder)), *notes, *map(caution, self._on_weakening(enough.head(1)))]
        nearest = self._nearest_batched(enough, self._assured(made, failed, sound), max_solids)
        return Mixes(self.required, self.age, self._shown(enough.head(_SHOWN)), notes, nearest)

    @property
    def _binder(self) -> Binder:
        assert self.recipes.binder
        return self.recipes.binder

    @cached_property
    def _record(self) -> pd.DataFrame:
        return policy.track_record(self.recipes, self.age or 0.0)

    @property
    def _when(self) -> str:
        if self.age is None:
            return ""
        schema = self.recipes.schema
        return f" at an age of {with_unit(self.age, schema.roles['age'], schema)}"

    def _tried(self, points: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
        untried = policy.too_lean_for_its_age(self.recipes, points)
        note = (
            f"Mixes that are leaner than any whose strength is known{self._when}: {untried.sum()}. "
            "They are not offered. Test them at that age."
        )
        return points[~untried], [caution(note)] if untried.any() else []

    def _that_set(self, points: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
        unset = self._record["unset"].to_numpy()[points[RECIPE]]
        if unset.all():
            raise InputError(f"None of these mixes is known to have set{self._when}.")
        note = (
            f"Mixes that are not known to have set{self._when}: {unset.sum()}. Nothing between "
            "them and the next mix that set is offered."
        )
        return points[~unset].reset_index(drop=True), [caution(note)] if unset.any() else []

    def _answered(self, points: pd.DataFrame) -> pd.DataFrame:
        return self.predict(points[self.recipes.schema.inputs])

    def _surprises(self, points: pd.DataFrame) -> tuple[Bools, Bools]:
        """The recipes that measured too low although the model says enough, and the sound ones."""
        failed, sound = np.zeros((2, len(self.recipes.table)), dtype=bool)
        low = self._record["next"].to_numpy()[points[RECIPE]] < self.required
        failed[points[RECIPE]] = low & (points[CHORD] >= np.log(self.required))
        sound[points[RECIPE]] = ~failed[points[RECIPE]]
        return failed, sound

    def _assured(self, points: pd.DataFrame, failed: Bools, sound: Bools) -> pd.DataFrame:
        record = self._record.reindex(points[RECIPE]).set_axis(points.index)
        between = (points[RECIPE] < 0).to_numpy()
        if not self.is_smooth:
            straight = np.fmin(points["lower"], np.exp(points[CHORD]))
            points = points.assign(lower=points["lower"].where(~between, straight))
        # A mix that fell short in the laboratory is not offered, whatever the model says.
        assured = np.fmin(points["lower"], record["next"])
        barred = points["outside"].to_numpy(copy=True)
        barred[between] |= policy.towards_failures(self.recipes, points[between], failed, sound)
        answer = {ASSURED: assured.where(~barred, 0), "measured": record["measured"]}
        return points.assign(**answer, batched=~between)

    def _where_some_are_enough(self, points: pd.DataFrame, free: list[str]) -> pd.DataFrame:
        if points["outside"].all():
            raise InputError(f"Nothing like these mixes was tested{self._when}.")
        enough = points[ASSURED] >= self.required
        if not enough.any():
            nearest, schema = points.loc[points[ASSURED].idxmax()], self.recipes.schema
            recipe = ", ".join(f"{name} = {listing(nearest[[name]])}" for name in free)
            assured = with_unit(float(f"{nearest[ASSURED]:.3g}"), schema.target, schema)
            raise InputError(
                f"No tested mix reaches {with_unit(self.required, schema.target, schema)}"
                f"{self._when} with this confidence. The nearest is assured of {assured}: "
                f"{recipe or 'the only one tested'}."
            )
        return points[points[FAMILY].isin(points[FAMILY][enough])].reset_index(drop=True)

    def _ranked(self, points: pd.DataFrame) -> pd.DataFrame:
        if self.costs is None:
            return points.assign(**{RANK: self._binder.amounts(points)})
        return points.assign(
            **{RANK: cost_of(points, self.costs, self._binder, self.recipes.schema)}
        )

    def _nearest_batched(
        self, enough: pd.DataFrame, made: pd.DataFrame, max_solids: float | None
    ) -> pd.DataFrame:
        """Of the best mix's family if it can be, and then with the settings if it can be."""
        best, recipes = enough.iloc[0], self.recipes
        made = made[(made[ASSURED] >= self.required) & made[FAMILY].isin(enough[FAMILY])]
        if max_solids is not None:
            made = made[made[recipes.schema.roles["solids"]] <= solids_cap(max_solids, recipes)]
        doses = recipes.table[recipes.moving]
        # A dose that varies only by metering must not decide which mix is nearest.
        least = doses.max() * [
            _METERINGS_IN_A_RANGE * metering_of(n, recipes.schema) for n in doses
        ]
        ranges = (doses.max() - doses.min()).clip(lower=least)
        gaps = (made[doses.columns] - best[doses.columns].astype(float)) / ranges
        keys = [
            (gaps**2).sum(axis=1),
            ~made[RECIPE].isin(enough[RECIPE]),
            made[FAMILY] != best[FAMILY],
        ]
        return self._shown(made.iloc[np.lexsort(keys)[:1]].reset_index(drop=True))

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        binder, schema = self._binder, self.recipes.schema
        table = table[[*schema.inputs, *_ANSWER]]
        if (share := binder.share(table)) is not None:
            table = table.assign(binder_percent=100 * share)
        return (
            table if self.costs is None else table.join(cost_of(table, self.costs, binder, schema))
        )

    def _on_weakening(self, best: pd.DataFrame) -> list[str]:
        """Strength may fall with age, as it does under sulphate attack."""
        recipes, schema = self.recipes, self.recipes.schema
        families, (own,) = recipes.families(best)
        ages = np.unique(recipes.ages_of(families == own))
        if self.age is None or not len(later := ages[ages > self.age]):
            return []
        aged = best.iloc[[0] * len(later)].assign(**{schema.roles["age"]: later})
        answer = self._answered(aged.reset_index(drop=True))
        weaker = (answer["lower"] < self.required) & (
            answer["prediction"] < best["prediction"].item()
        )
        if not weaker.any():
            return []
        age = with_unit(later[weaker][0], schema.roles["age"], schema)
        return [
            f"The first mix weakens later: at an age of {age} it is no longer assured of this "
            "strength. If the fill must last so long, ask for that age."
        ]
