"""A check as one web page, to be sent to a regulator or printed on A4."""

from datetime import date

from studies.blasting.compliance.answers import Compliance
from studies.blasting.compliance.drawing import charts
from studies.blasting.compliance.tables import by_blast, by_receptor, every_reading, tables_of
from studies.findings import at_level, texts
from studies.report.rendering import render
from studies.report.wording import for_readers
from wrf.plots.style import png
from wrf.uncertainty.outliers import UNUSUAL


def compliance_page(found: Compliance, site: str | None) -> str:
    quantities = " and ".join(sorted((part.logs.quantity for part in found.parts), reverse=True))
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
