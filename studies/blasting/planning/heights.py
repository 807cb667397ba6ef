"""How far each receptor is above the shot, and whether the question says enough of that."""

import numpy as np
import pandas as pd

from studies.blasting import cautions, policy
from studies.blasting.fitted import Fitted
from studies.blasting.planning.locating import Located
from studies.blasting.reading.levels import ALONG_THE_GROUND, could_matter, is_horizontal
from studies.findings import Ambiguity, Finding, caution, detail
from studies.questions.amounts import with_unit
from wrf.data.arrays import Floats

_ONE_SIDED = Ambiguity("shot", "levels", (ALONG_THE_GROUND,))
_STRAIGHT = "straight line"
_SAME_LENGTH = 0.02


def rises_to(located: Located, shot: Floats, level: float) -> tuple[Floats, list[Finding]]:
    """In metres, as are `shot` and `level`. It is 0 where a distance stays along the ground."""
    fitted, names = located.fitted, np.array(located.receptors.names)
    along = np.linalg.norm(shot - located.points, axis=1)
    recorded, levels = _recorded_rises(fitted), _levels(located)
    by_depth = located.receptors.by_depth or "shot_depth" in fitted.logs.schema.roles
    found = []
    if by_depth and not (levels > 0).any():  # all is measured down from the surface
        level, levels = -abs(level), np.nan_to_num(levels)
    elif by_depth and abs(level) < np.nanmin(np.abs(levels - level)):
        level, levels = -abs(level), np.zeros_like(levels)
        text = (
            "The records give depths and the receptors levels, so the shot's third number may be "
            "either. It is taken as a depth, which puts the shot nearer."
        )
        found.append(caution(text))
    rises = np.where(np.isfinite(along), levels - level, 0.0)
    if (shallower := located.receptors.covers < np.abs(rises)).any():
        rises = np.where(shallower, located.receptors.covers, rises)
        places = cautions.listed(names[shallower].tolist())
        found.append(detail(f"The cover at {places} is less than the shot's depth, so it is used."))
    if (unknown := np.isnan(rises)).any() and (
        np.isfinite([level, *levels]).any() or len(recorded)
    ):
        usual = np.full(unknown.sum(), np.abs(recorded).max() if len(recorded) else np.nan)
        matters = could_matter(usual, along[unknown])
        found.append(_on_one_side(fitted, np.isfinite(level), names[unknown].tolist(), matters))
    rises = np.nan_to_num(rises)
    if not could_matter(rises, along):
        return rises, found
    if fitted.records is not None and not len(recorded):
        return _without_recorded_levels(fitted, rises, found)
    steepest = np.abs(recorded).max() if len(recorded) else np.inf
    least = np.abs(rises[np.isfinite(along)]).min()
    found += _on_odd_level(fitted, least, steepest)
    for name, rise, far in zip(names.tolist(), np.abs(rises), along, strict=True):
        if policy.has_stray_level(rise, least, steepest) and could_matter(rise, far):
            found += _on_stray_level(fitted, name, rise)
    return rises, found


def _levels(located: Located) -> Floats:
    """Each receptor's own, or else its monitor's."""
    fitted, own = located.fitted, located.receptors.levels
    if fitted.records is None or not fitted.logs.location:
        return own
    X = fitted.records.X.iloc[np.argsort(fitted.records.order)]
    monitors = pd.Series(fitted.logs.heights(X, "monitor_level"), X[fitted.logs.location])
    latest = monitors.groupby(level=0).last().reindex(located.locations).to_numpy()
    return np.where(np.isnan(own), latest, own)


def _recorded_rises(fitted: Fitted) -> Floats:
    """Those that the records give, or that their distances show beside their coordinates."""
    if fitted.records is None:
        return np.empty(0)
    logs, X = fitted.logs, fitted.records.X
    rises = logs.heights(X, "monitor_level") - logs.heights(X, "shot_level")
    rises = np.where(np.isnan(rises), logs.heights(X, "shot_depth"), rises)
    if np.isnan(rises).all():
        written, along = _written_and_along(fitted)
        if len(written) and np.median(written / along) > 1 + 2 * _SAME_LENGTH:
            rises = np.sqrt(np.maximum(written**2 - along**2, 0))
    return rises[np.isfinite(rises)]


def _written_and_along(fitted: Fitted) -> tuple[Floats, Floats]:
    """The distances of the rows that have coordinates, and those along the ground, in metres."""
    assert fitted.records is not None
    logs, X = fitted.logs, fitted.records.X
    along = np.linalg.norm(logs.points(X, "shot") - logs.points(X, "monitor"), axis=1)
    return X[logs.distance].to_numpy()[along > 0] * logs.metres_per_distance, along[along > 0]


def _on_one_side(fitted: Fitted, has_shot: bool, names: list[str], matters: bool) -> Finding:
    lack = f"There is no level for {cautions.listed(names) if has_shot else 'the shot'}"
    if not matters or _ONE_SIDED.meaning(fitted.decisions):
        return detail(f"{lack}, so distances are along the ground, which errs on the safe side.")
    remedy = "each receptor one under 'Level'" if has_shot else "it as --at EAST,NORTH,LEVEL"
    return _ONE_SIDED.ask(
        f"{lack}, and here that could matter to the distance. Give {remedy}. "
        "Distances along the ground are shorter, and so allow less."
    )


def _without_recorded_levels(
    fitted: Fitted, rises: Floats, found: list[Finding]
) -> tuple[Floats, list[Finding]]:
    """A law of distances along the ground reads too low at the longer, straight one."""
    column = Ambiguity("column", fitted.logs.distance, (ALONG_THE_GROUND, _STRAIGHT))
    meaning = column.meaning(fitted.decisions)
    if meaning == ALONG_THE_GROUND:
        text = "The recorded distances are along the ground, so the levels are not used."
        return rises * 0, [*found, caution(text)]
    if meaning == _STRAIGHT:
        return rises, found
    if not (len(_written_and_along(fitted)[0]) or is_horizontal(fitted.logs.distance)):
        text = "The records have no levels, so their distances are taken to be straight lines."
        return rises, [*found, caution(text)]
    point = column.ask(
        "The plan has levels, but the records have none, so their distances may be along the "
        "ground. A law of those would allow too much at the longer, straight distance."
    )
    return rises, [*found, point]


def _on_odd_level(fitted: Fitted, least: float, steepest: float) -> list[Finding]:
    if not policy.is_odd_level(least, steepest):
        return []
    odd = Ambiguity(
        "shot", f"{length_text(least, fitted)} from the receptors' level", ("as planned",)
    )
    text = (
        f"The shot is at least {odd.subject}, which is far more than is usual. Check the level in "
        "--at, and that it has the receptors' datum."
    )
    return [] if odd.meaning(fitted.decisions) else [odd.ask(text)]


def _on_stray_level(fitted: Fitted, name: str, rise: float) -> list[Finding]:
    stray = Ambiguity("shot", f"far from the level of {name}", ("as planned",))
    text = (
        f"{name} is {length_text(rise, fitted)} above or below the shot, far more than other "
        "receptors are. If its level is mistyped, the plan does not protect it."
    )
    return [] if stray.meaning(fitted.decisions) else [stray.ask(text)]


def length_text(metres: float, fitted: Fitted) -> str:
    """In the records' unit."""
    logs = fitted.logs
    return with_unit(float(f"{metres / logs.metres_per_distance:.3g}"), logs.distance, logs.schema)
