"""A check as one web page, to be sent to a regulator or printed on A4."""

import base64
from datetime import date

import jinja2

from studies.blasting.compliance.answers import Compliance
from studies.blasting.compliance.drawing import charts
from studies.blasting.compliance.tables import findings, listing
from studies.records.cells import as_text
from wrf.plots.style import png
from wrf.uncertainty.outliers import UNUSUAL

_MOST_ROWS_BEFORE_THE_CHARTS = 40


def compliance_page(found: Compliance, site: str | None) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("studies.blasting.compliance", "."),
        autoescape=True,
        trim_blocks=True,
    )
    pages.filters["cell"] = as_text
    images = {name: base64.b64encode(png(each)).decode() for name, each in charts(found).items()}
    return pages.get_template("page.html.jinja").render(
        found=found,
        site=site or found.source,
        today=date.today().isoformat(),
        tables=findings(found),
        images=images,
        everything=listing(found.readings, found.logs).assign(status=found.readings["status"]),
        unusual=UNUSUAL,
        most_before_charts=_MOST_ROWS_BEFORE_THE_CHARTS,
    )
