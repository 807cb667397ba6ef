"""Set WRF_TEST_SCREENSHOTS to a folder to keep pictures of what these tests see."""

import os
import re
import shlex
import signal
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pypdfium2
import pytest
from driving import (
    CLEAN,
    MODELS,
    UNREADABLE_NUMBER,
    answer,
    description_of,
    follow_instructions,
    free_port,
    serving,
)
from playwright.sync_api import expect

from studies.blasting.present.printouts import shot_sheet
from studies.findings import caution
from studies.ppv import STUDY
from studies.report.pages import advice_of, first_page, render_evidence, render_report
from studies.spec.provenance import Provenance
from studies.spec.study import Advice, Section
from wrf.plots.style import colour_of, new_figure
from wrf.text import number_text

WEIGHTINGS = MODELS[:7]
HUNDRED_TRIALS = ("--data", CLEAN, "--trials", 100, "--max-trees", 12)


def keep(page, name):
    if folder := os.environ.get("WRF_TEST_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(folder, f"{name}.png"))


def visit(page, link):
    page.goto("about:blank")
    page.goto(link)


def assert_in_sight(locator):
    expect(locator).to_be_in_viewport(ratio=0.9)


def assert_links_show_their_content(page, result, links):
    visit(page, links["models"])
    expect(page.get_by_text("MLflow Assistant")).to_be_visible()
    ranked = sorted(result["models"].items(), key=lambda model: model[1]["cv"]["rmse"])
    for place, (name, model) in enumerate(ranked):
        row = page.locator(f'.ag-row[row-index="{place}"]')
        assert_in_sight(row.get_by_role("link", name=name, exact=True))
        for part in ("cv", "test"):
            cell = row.locator(f'[col-id*="{part}_rmse"]')
            assert_in_sight(cell)
            assert float(cell.inner_text()) == pytest.approx(model[part]["rmse"], rel=1e-3)
    assert_in_sight(page.locator('.ag-row[row-index="0"]').get_by_text("chosen"))
    answering = [name for name, _ in ranked].index(result["answering"])
    assert_in_sight(page.locator(f'.ag-row[row-index="{answering}"]').get_by_text("answering"))
    standing = f"current: {result['study']}"
    assert_in_sight(page.locator('.ag-row[row-index="0"]').get_by_text(standing))
    keep(page, "models")

    visit(page, links["weightings"])
    charts = page.locator(".js-plotly-plot")
    for chart, metric in ((charts.nth(0), "fitness"), (charts.nth(1), "weight")):
        # Each line is drawn twice: as logged, and smoothed.
        expect(chart.locator(".scatterlayer .js-line")).to_have_count(2 * len(WEIGHTINGS))
        assert_in_sight(chart)
        lines = {line["name"]: line for line in chart.evaluate("plot => plot.data")[::2]}
        for name in ("gwo", "woa", "tsa", "exact"):
            assert lines[name]["marker"]["color"] == colour_of(name)
            assert_in_sight(page.get_by_text(f"{name} ({metric})"))
        if metric == "fitness":
            assert len(set(lines["exact"]["y"])) == 1 < len(set(lines["gwo"]["y"]))
            assert lines["exact"]["x"][-1] >= lines["gwo"]["x"][-1]
    assert_in_sight(page.get_by_text(standing))
    keep(page, "weightings")

    visit(page, links["weightings"].replace("CHART", "TABLE"))
    for column, value in result["best_params"].items():
        cells = page.locator(f'.ag-row [col-id*="{column}"]')
        expect(cells).to_have_text([str(value)] * len(WEIGHTINGS))
        assert_in_sight(cells.first)
    assert_in_sight(page.locator('.ag-row [col-id*="test_rmse"]').first)

    visit(page, links["trials"])
    for place in range(len(result["best_params"])):
        points = charts.nth(place).locator(".scatterlayer .point")
        expect(points).to_have_count(100)
        assert_in_sight(charts.nth(place))
        colours = Counter(points.evaluate_all("all => all.map(point => point.style.fill)"))
        assert sorted(colours.values()) == [1, 99]
    assert_in_sight(page.get_by_text(standing))
    keep(page, "trials")

    visit(page, links["studies"].replace("/runs?", "/models?").partition("&")[0])
    expect(page.locator(".ag-row").get_by_text(standing)).to_be_in_viewport()

    # The plain address lists the studies too, in case MLflow drops its views.
    for link in (links["studies"].partition("&")[0], links["studies"]):
        visit(page, link)
        assert_in_sight(page.get_by_role("link", name=standing).locator(".."))
    error = result["models"][result["answering"]]["test"]["rmse"]
    shown = {"`answering`": result["answering"], "trials": "100", "seed": "0"}
    for column, text in (shown | {"answering_test_rmse": str(error)[:5]}).items():
        cell = page.locator(f'.ag-row[row-index="0"] [col-id*="{column}"]')
        assert_in_sight(cell)
        expect(cell).to_contain_text(text)
    keep(page, "studies")


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.slow
def test_ui_opens_the_first_link_and_each_shows_its_content(home, page, tmp_path, monkeypatch):
    result, port = answer(*HUNDRED_TRIALS, "--home", home), free_port()
    moved = home.rename(tmp_path / "moved home")
    opened = tmp_path / "opened"
    note_link = f"import sys, pathlib; pathlib.Path({str(opened)!r}).write_text(sys.argv[1])"
    monkeypatch.setenv("BROWSER", shlex.join([sys.executable, "-c", note_link]) + " %s")
    command = [sys.executable, "-m", "studies.ppv", "ui", "--home", moved, "--port", port]
    with serving(command, port) as server:
        processes = [server, *server.children(recursive=True)]
        sockets = [each for one in processes for each in connections(one)]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        links = {name: link.replace(":5000", f":{port}") for name, link in result["links"].items()}
        assert_links_show_their_content(page, result, links)
        assert opened.read_text() == links["models"]
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
        assert not any(process.is_running() for process in processes)


def connections(process):
    with suppress(psutil.NoSuchProcess):  # the one that stands in for a browser
        return process.net_connections()
    return []


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.slow
def test_the_links_show_their_content_on_a_tracking_server(home, page, empty_store, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
    with serving([*command, "--backend-store-uri", empty_store], port, cwd=tmp_path):
        uri = f"http://127.0.0.1:{port}"
        result = answer(*HUNDRED_TRIALS, "--home", home, "--tracking-uri", uri)
        assert_links_show_their_content(page, result, result["links"])
        assert "upper" in follow_instructions(description_of(result["run_id"], uri))


def test_optuna_dashboard_opens_the_same_storage(finished, home, page):
    port, program = free_port(), Path(sys.executable).with_name("optuna-dashboard")
    with serving([program, "sqlite:///mlruns/optuna.db", "--port", port], port, cwd=home):
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_text(re.compile(re.escape(finished[1]["study"]) + "$")).click()
        expect(page.get_by_text("Best Trial").first).to_be_visible()
        keep(page, "dashboard")


class Sheet(str):
    """The text of a printed page, in which a PDF reader can only guess at the spaces."""

    def __contains__(self, words):
        return "".join(words.split()) in "".join(self.split())


def printed(page):
    """The text of each page of A4, and the smallest type on any, in points."""
    texts, sizes = [], set()
    for sheet in pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True)):
        assert sheet.get_size() == pytest.approx((595, 842), abs=1)
        texts.append(Sheet(sheet.get_textpage().get_text_range()))
        for each in sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_TEXT]):
            sizes.add(each.get_font_size() * each.get_matrix().a)
        for each in sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]):
            # A figure's smallest type is of 8 points, at its own dots to the inch.
            sizes.add(8 * new_figure()[0].dpi * each.get_matrix().a / 72 / each.get_px_size()[0])
    return texts, min(sizes)


def test_the_report_fits_a_phone_prints_whole_and_needs_nothing_else(finished, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report := Path(finished[1]["report"]).as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [report]
    assert page.evaluate("document.images.length > 10")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("#first-page .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.evaluate(
        "[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))"
    )
    with page.expect_download() as saving:
        page.get_by_text("Save as CSV").first.click()
    rows = pd.read_csv(saving.value.path())
    assert len(rows) == finished[1]["rows"]

    pages, smallest = printed(page)
    assert smallest >= 7 and not UNREADABLE_NUMBER.findall(page.inner_text("body"))
    assert "load at most" in pages[0] and STUDY.disclaimer in pages[0]
    assert "Contents" in pages[1] and "Contents" not in pages[0]
    ends = [" ".join(map(number_text, row)) for row in rows.iloc[:, -4:].to_numpy()]
    with_rows = [text for text in pages if any(end in text for end in ends)]
    assert len(with_rows) > 1 and all("ln reading" in text for text in with_rows)
    assert all(any(end in text for text in with_rows) for end in ends)


def long_named_receptors():
    rng = np.random.default_rng(0)
    bearings, distances = rng.uniform(0, 2 * np.pi, 30), rng.uniform(350, 900, 30)
    school = "St Bartholomew the Less Church of England Primary School"
    return pd.DataFrame(
        {
            "Name": [f"{number} Upper Quarry Lane, {school}" for number in range(30)],
            "Easting (m)": 451000 + distances * np.cos(bearings),
            "Northing (m)": 5620000 + distances * np.sin(bearings),
            "Limit (mm/s)": rng.choice(["din-dwelling", "osmre", "5"], 30),
            "Airblast limit (dB)": 125,
        }
    )


def test_the_pages_of_thirty_long_names_fit_a_phone_and_their_first_sheet(season, page):
    houses, at = long_named_receptors(), (451000, 5620000)
    site = "The North-Eastern Aggregates and Roadstone Company Limited, Upper Llanfair Quarry"
    plan = season.plan(houses, at, 60)
    shot = shot_sheet(plan, site)
    readings = pd.DataFrame({"Monitor": houses["Name"], "PPV (mm/s)": [40] + [1] * 29})
    month = season.compliance_page(season.check(readings, receptors=houses), site)
    page.set_viewport_size({"width": 390, "height": 800})
    for content, headline in ((month, ".breaches"), (shot, ".verdict")):
        page.set_content(content)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert_in_sight(page.locator(headline))
    (sheet,), smallest = printed(page)
    assert "Shotfirer's signature" in sheet and plan.governed_by in sheet and smallest >= 7

    advice = advice_of(STUDY, season, receptors=houses, at=at)
    wide = advice.table.assign(**{"airblast limit": "125 dB", "limited by": "vibration"})
    coverage = pd.DataFrame({"where": ["rows"], "rows": [40], "coverage": [0.95]})
    first = first_page(STUDY, Provenance(rows=40), replace(advice, table=wide), coverage, site)
    page.set_content(render_report(first, {}, None))
    assert STUDY.disclaimer in printed(page)[0][0]


def test_what_a_sheet_has_no_room_for_goes_overleaf_and_is_not_shrunk(page):
    wide = pd.DataFrame({f"learner_{n}": [0.001234] for n in range(30)})
    evidence = render_evidence({"Evidence": [Section("Wide", tables={"Wide": wide})]}, {})
    for rows, cautions in ((60, 3), (9, 30)):
        table = pd.DataFrame(
            {"house": [f"Number {n} Quarry Lane" for n in range(rows)], "charge": 1.5}
        )
        notes = [f"Caution {n} is " + "rather long, " * 12 + "too." for n in range(cautions)]
        advice = Advice(
            "Title",
            ["Load little."],
            "Houses",
            table,
            findings=list(map(caution, notes)),
            not_for=["fun"],
        )
        coverage = pd.DataFrame({"where": ["rows"], "rows": [40], "coverage": [0.95]})
        first = first_page(STUDY, Provenance(rows=40), advice, coverage)
        page.set_content(render_report(first, {}, evidence))
        pages, smallest = printed(page)
        assert smallest >= 7 and "learner_29" in pages[-1]
        assert STUDY.disclaimer in pages[0] and "The next page has" in pages[0]
        assert "Caution 2 is" in pages[0]
        assert not [text for text in [*table["house"], *notes] if text not in Sheet("".join(pages))]
