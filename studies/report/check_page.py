"""The printable page of the `check` command, which judges results against their limits."""

from dataclasses import dataclass, field
from datetime import date

import pandas as pd
from matplotlib.figure import Figure

from studies.report.pages import render
from wrf.plots.style import png


@dataclass(frozen=True, kw_only=True)
class CheckPage:
    """The parts of the page, from top to bottom. Tables and charts are keyed by caption."""

    title: str
    status: str
    """The outcome in one word, as in --json. It sets the colour of the verdict."""
    verdict: str
    """The outcome as a sentence."""
    breaches: list[str] = field(default_factory=list)
    """Sentences on the results that broke a limit or missed a requirement."""
    gaps: list[str] = field(default_factory=list)
    """Sentences on what was not measured or not judged."""
    count_sentences: list[str]
    """Sentences on how many results were checked, and how they came out."""
    cautions: list[str]
    tables: dict[str, pd.DataFrame]
    charts_title: str
    charts: dict[str, Figure]
    method: list[str]
    """Sentences on how the check was made."""
    footnote: str = ""
    appendices: dict[str, pd.DataFrame] = field(default_factory=dict)

    def html(self) -> str:
        images = {caption: png(chart) for caption, chart in self.charts.items()}
        return render("check.html.jinja", page=self, images=images, today=date.today().isoformat())
