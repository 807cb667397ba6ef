"""The site models that a bound rests on, and the rows of each. See `policy` for the reasons."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from studies.blasting.chronology import order_ignored, quiet_spells, with_changes
from studies.blasting.kinds import strata_of, with_kinds
from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.screening import too_high, too_low
from studies.blasting.site_model.contrasts import Contrasts
from studies.blasting.site_model.fitting import CHANGES_SINCE, fit_site_model
from studies.blasting.site_model.model import SiteModel
from studies.findings import Finding
from studies.records.model import Records
from wrf.data.arrays import Bools, Ints


@dataclass(frozen=True)
class Screened:
    """A site's records, once the user's decisions are applied and its slips are found."""

    logs: Logs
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
        logs = with_kinds(unordered, prior, _eras(unordered))
        levelled = _levelled(unordered, logs, prior)
        low = too_low(levelled, prior)
        high = np.zeros_like(low)
        high[~low] = too_high(levelled.take(np.flatnonzero(~low)), prior)
        used = dated.take(np.sort(unordered.beside["row"][~low]).astype(int))
        return cls(logs, prior, levelled, low, high, used, findings)

    def model(self) -> SiteModel:
        """Of all the rows, with their order ignored. No answer is less cautious than its own."""
        return fit_site_model(order_ignored(self.used), self.logs, self.prior)

    def other_models(self) -> tuple[tuple[SiteModel, ...], list[Finding]]:
        """Those that can only raise the bound, and what was found on the way."""
        used, logs, prior, models = self.used, self.logs, self.prior, []
        if logs.unconfirmed:
            models.append(fit_site_model(order_ignored(used), logs, prior, logs.unconfirmed))
        if used.timing == "none" or not used.times.any():
            return tuple(models), []
        quiet, findings = quiet_spells(used, prior, _strata(used, logs))
        if quiet.any():
            used = used.take(np.flatnonzero(~quiet))
            models.append(fit_site_model(order_ignored(used), logs, prior))
        return (*models, fit_site_model(used, logs, prior)), findings


def _eras(records: Records) -> Ints:
    return records.beside[CHANGES_SINCE].astype(int)


def _strata(records: Records, logs: Logs) -> Ints:
    return strata_of(records.X, list(logs.kinds), _eras(records))


def _levelled(records: Records, logs: Logs, prior: Prior) -> Records:
    """Else a quiet kind of blast would look like a slip, and a light, loud one like no law."""
    strata = _strata(records, logs)
    if not strata.any():
        return records
    offsets = Contrasts.fit(records, prior, strata).by_stratum[strata]
    offsets -= np.median(offsets)
    blasts = np.bincount(strata[np.unique(records.groups, return_index=True)[1]], None, len(strata))
    # A slip in the only blast of its kind would pass for that kind's own level.
    offsets = np.where(blasts[strata] > 1, offsets, np.maximum(offsets, 0))
    return replace(records, y=logs.reading(logs.level(records.y) - offsets))
