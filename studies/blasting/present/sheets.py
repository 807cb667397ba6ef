"""The shot sheet: a plan on one page of A4, for the shotfirer to sign."""

from datetime import date

import numpy as np

from studies.blasting.check.answer import Compliance
from studies.blasting.fitted import Fitted
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.cases import recorded_shots
from studies.blasting.plan.shot import ShotPlan
from studies.blasting.present.charts import charts
from studies.blasting.present.maps import draw_shot
from studies.blasting.present.tables import (
    brief_table,
    by_blast,
    by_receptor,
    every_reading,
    strictest_first,
    tables_of,
    verdict_of,
)
from studies.blasting.receptors import Receptors
from studies.findings import at_level, texts
from studies.report.pages import render
from studies.report.wording import for_readers
from wrf.plots.style import png, shorten
from wrf.text import plain
from wrf.uncertainty.outliers import UNUSUAL

# JOINED sheet: The shot sheet: a plan on one page of A4, for the shotfirer to sign.

# What the page holds beside its map, in lines of the widest of the usual fonts.
_LINES, _LETTERS, _ROW_HEIGHT = 30, 100, 1.3
_FEWEST_ROWS, _LONGEST_NAME = 3, 48


def shot_sheet(
    fitted: Fitted,
    plan: ShotPlan,
    receptors: Receptors,
    at: tuple[float, ...] | None,
    site: str | None,
) -> str:
    """The page as HTML. Its table of receptors gives way before any caution does."""
    scale, provenance = fitted.scale, plan.provenance
    title = f"Shot sheet: {site or provenance.source}"
    verdict = verdict_of(plan, scale)
    cautions = for_readers(texts(at_level([*provenance.findings, *plan.findings], "caution")))
    lines = sum(1 + len(text) // _LETTERS for text in (*verdict, *cautions, 2 * title))
    table, rest = brief_table(plan, scale, max(int((_LINES - lines) / _ROW_HEIGHT), _FEWEST_ROWS))
    table["receptor"] = [shorten(name, _LONGEST_NAME) for name in table["receptor"]]
    picture = None
    if at is not None and np.isfinite(receptors.points).any():
        order = [receptors.names.index(each.name) for each in strictest_first(plan)]
        size = receptors.metres_per_unit
        points, shots = receptors.points[order, :2] / size, recorded_shots(fitted)[:, :2] / size
        picture = png(draw_shot(np.array(at[:2]), points, len(table), shots, receptors.grid_unit))
        table.insert(0, "no.", range(1, len(table) + 1))
    return render(
        "shot.html.jinja",
        "studies.blasting",
        title=title,
        outcome=plan.verdict or "",
        verdict=verdict,
        facts=_facts(plan, at, receptors, scale),
        picture=picture,
        cautions=cautions,
        table=table,
        rest=rest,
        today=date.today().isoformat(),
    )


def _facts(
    plan: ShotPlan, at: tuple[float, ...] | None, receptors: Receptors, scale: LogScale
) -> dict[str, str]:
    governing, unit = strictest_first(plan)[0], receptors.grid_unit
    third = "level"
    if receptors.by_depth or "shot_depth" in scale.schema.roles:
        third = "depth or level" if (receptors.levels > 0).any() else "depth"
    axes = zip(("easting", "northing", third), at or (), strict=False)
    place = ", ".join(f"{axis} {plain(value, 10)} {unit or ''}".strip() for axis, value in axes)
    limit = governing.limits[plan.limited_by]
    if governing.frequency and plan.limited_by == "vibration":
        limit += f", at {governing.frequency}"
    return {
        "Shot": place or "at the distances in the table",
        **({"Kind of blast": plan.kind.replace(" = ", ": ")} if plan.kind else {}),
        "Governing limit": limit,
        "Confidence": f"{plan.confidence * 100:g}% of readings should stay under each limit",
        "Study": plan.provenance.title,
    }


# JOINED page: A check as one web page, to be sent to a regulator or printed on A4.


def compliance_page(found: Compliance, site: str | None) -> str:
    quantities = " and ".join(sorted((part.scale.quantity for part in found.parts), reverse=True))
    # How the study was fitted has no bearing on whether these readings met their limits.
    warnings = ["The site's records are simulated."] if found.provenance.simulated else []
    return render(
        "monthly.html.jinja",
        "studies.blasting",
        title=f"Blast {quantities}: {site or found.source}",
        found=found,
        gaps=for_readers(found.gaps),
        cautions=for_readers(warnings + texts(at_level(found.findings, "caution"))),
        details=for_readers(texts(at_level(found.findings, "open", "detail"))),
        tables={"Each blast": by_blast(found)}
        | tables_of(found)
        | {"By month and receptor": by_receptor(found)},
        images={name: png(each) for part in found.parts for name, each in charts(part).items()},
        limits=sum(len(part.limits) for part in found.parts),
        everything=every_reading(found),
        unusual=UNUSUAL,
        today=date.today().isoformat(),
    )
