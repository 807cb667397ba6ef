from dataclasses import replace
from datetime import date

import numpy as np
from matplotlib.text import Text

from studies.blasting import new_site


def test_the_chart_says_what_it_holds_for_and_draws_nothing_more_generous(season):
    dated = replace(season.provenance, dates=("2026-01-03", "2026-05-19"))
    model, design = replace(season, provenance=dated), {"location": "Rose Cottage"}
    figure = model.charge_chart([300, 600], "din-dwelling", design=design, frequency=30, site="Pit")
    words = " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")
    facts = ["Pit", "Rose Cottage", "DIN 4150-3", "10 mm/s", "30 Hz", "95%", "Signed"]
    for fact in (*facts, "2026-01-03 to 2026-05-19", date.today().isoformat()):
        assert fact in words
    for line in figure.axes[0].lines:
        distances, charges = line.get_data()
        allowed = season.charge_table(distances, 10, design=design)["max_charge"]
        assert not (charges > allowed).any()


def test_the_line_drops_where_the_limit_steps_down():
    figure = new_site().charge_chart(["200 ft", "400 ft"], "osmre")
    distances, charges = figure.axes[0].lines[0].get_data()
    (drop,) = np.flatnonzero(np.diff(charges) < 0)
    assert distances[drop : drop + 2].round(2).tolist() == [91.44, 91.44]
