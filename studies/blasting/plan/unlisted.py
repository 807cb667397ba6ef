"""Finds the places that are usually monitored, but are missing from a plan's receptors.

Such a place has no limit, so the plan does not protect it. A location is a monitor's name in the
records. An open point is a finding that stops the plan until the user has settled it.
"""

from collections.abc import Iterator

import numpy as np

from studies.blasting import policy
from studies.blasting.fitted import FittedSite
from studies.blasting.place_names import possible_aliases
from studies.blasting.plan.question import MatchedReceptors, PlanQuestion, monitor_points
from studies.blasting.receptors import NEARBY, blank_limit, nearest_to
from studies.findings import Finding, caution, detail


def unlisted_monitor_findings(
    question: PlanQuestion, charge: float, limit: float
) -> Iterator[Finding]:
    """Findings on such places. Only those that could exceed `limit` get more than a detail.

    `charge` is what the plan allows, and `limit` is the strictest limit of any receptor.
    """
    matched, fitted = question.primary, question.primary.fitted
    scale, records = fitted.scale, fitted.records
    if records is None or not scale.location:
        return
    monitored_names = _usually_monitored(fitted)
    unlisted_names = list(_unlisted(monitored_names, matched))
    # Unless most monitored places are listed, the list is taken to be a deliberate choice.
    may_be_forgotten = 2 * len(unlisted_names) < len(monitored_names)
    unprotected_names = []
    for name in unlisted_names:
        is_there = (records.X[scale.location] == name).to_numpy()
        usual_distance = records.X[scale.distance][is_there].median()
        metres = np.linalg.norm(monitor_points(fitted).loc[name] - question.shot_metres[0])
        distance = metres / scale.metres_per_distance if metres > 0 else usual_distance
        row = fitted.read_design({**matched.design, scale.location: name})
        row = scale.moved(row, np.log([[distance, charge]]))
        log_bound = fitted.bound.expected_and_bounds(row, np.array([question.confidence]))[1].item()
        share_over_limit = (records.y[is_there] > limit).mean()
        others_distance = records.X[scale.distance][~is_there].median()
        is_near_field = policy.is_near_field(usual_distance, others_distance, share_over_limit)
        ambiguity = blank_limit(scale.quantity, name)
        text = (
            f"{name} is usually monitored, but is not a receptor, so the plan does not protect it."
        )
        is_at_risk = log_bound > scale.to_log(np.array(limit))
        if not is_at_risk or is_near_field or ambiguity.meaning(fitted.decisions):
            yield detail(text)
        elif may_be_forgotten:
            yield ambiguity.ask(f"{text} If it has a limit, add it to the receptors by this name.")
        else:
            unprotected_names.append(name)
    if unprotected_names:
        yield caution(
            "Usually monitored, but not listed as a receptor, and so not protected by this plan: "
            f"{', '.join(unprotected_names)}."
        )


def _usually_monitored(fitted: FittedSite) -> list[str]:
    """The locations that were measured at a large share of the blasts."""
    records = fitted.records
    assert records is not None
    locations = fitted.scale.locations(records.X)
    blast_counts = {name: len(set(records.groups[locations == name])) for name in fitted.locations}
    fewest_blasts = policy.USUALLY_MONITORED * len(set(records.groups))
    return [name for name, count in blast_counts.items() if count >= fewest_blasts]


def _unlisted(location_names: list[str], matched: MatchedReceptors) -> Iterator[str]:
    """These locations, except those that a receptor is, or may be."""
    fitted, points = matched.fitted, monitor_points(matched.fitted)
    # A receptor that is no location is answered as the worst one, which covers its own monitor.
    is_unmatched = matched.locations.isna().to_numpy()
    unmatched_names = matched.receptors.names_where(is_unmatched)
    listed_names = matched.locations.dropna().tolist()
    for name in location_names:
        if name in listed_names:
            continue
        (metres,) = nearest_to(points.loc[[name]].to_numpy(), matched.points[is_unmatched])[1]
        if metres > NEARBY and not possible_aliases(name, unmatched_names, fitted.decisions):
            yield name
