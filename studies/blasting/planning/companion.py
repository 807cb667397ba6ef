"""The study of the same site's other reading: airblast beside vibration, or the reverse."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.fitted import Fitted
from studies.questions.coverage import how_it_held
from studies.store.answering import as_fitted, staleness, with_provenance
from studies.store.home import Home
from wrf.saving.archive import load_model


def find_companion(fitted: Fitted) -> Fitted | None:
    """The latest in the model's home that shares over half of the smaller one's shots."""
    if fitted.provenance.home is None:
        return None
    home, kind = Home(fitted.provenance.home), "ppv" if fitted.logs.is_airblast else "airblast"
    ours = _shots(fitted)
    for finished in home.current(kind):
        if finished.simulated != fitted.provenance.simulated or finished.format == 1:
            continue
        other = load_model(home.model_of(finished))
        theirs = _shots(other)
        if 2 * (ours & theirs).total() > min(ours.total(), theirs.total()):
            with_provenance(other, replace(as_fitted(finished), stale=staleness(home, finished)))
            return other
    return None


def how_its_bound_held(companion: Fitted, home: str | None) -> list[str]:
    """As its own run found, if the home still has that."""
    finished = Home(home).find_sound(companion.provenance.study) if home else None
    if not finished or not finished.result.get("coverage"):
        return []
    return how_it_held(pd.DataFrame(finished.result["coverage"]).astype({"coverage": float}))


def _shots(fitted: Fitted) -> Counter[tuple[float, ...]]:
    """Each reading's distance and charge, roughly enough to survive a change of units."""
    if fitted.records is None:
        return Counter()
    logs = fitted.logs
    metric = np.log([logs.metres_per_distance, logs.kilograms_per_charge])
    return Counter(map(tuple, (logs.shots(fitted.records.X) + metric).round(2).tolist()))
