"""Set WRF_TEST_SCREENSHOTS to a folder to keep pictures of what these tests see."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from driving import MODELS, free_port, serving
from playwright.sync_api import expect, sync_playwright

from studies.cli.ui import link

WEIGHTINGS = MODELS[:7]
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1700, "height": 1100})
        page.set_default_timeout(60_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page
        browser.close()


def keep(page, name):
    if folder := os.environ.get("WRF_TEST_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(folder, f"{name}.png"))


def test_the_weightings_compare_side_by_side_in_a_moved_home(finished, home, page):
    result, port = finished[1], free_port()
    command = [sys.executable, "-m", "studies.ppv", "ui", "--home", home, "--port", port]
    with serving([*command, "--no-browser"], port) as server:
        processes = [server, *server.children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}

        page.goto(link(result["experiment_id"], f"http://127.0.0.1:{port}"))
        expect(page.get_by_role("link", name=result["study"])).to_be_visible()
        page.locator('.ag-row [col-id*="Run Name"] button').first.click()
        for name in WEIGHTINGS:
            row = page.locator(".ag-row").filter(
                has=page.get_by_role("link", name=name, exact=True)
            )
            row.locator(".ag-checkbox-input").check()
        keep(page, "runs")

        # As if zoomed out: MLflow hides the list of files unless each run has 500 pixels.
        page.get_by_role("button", name="Close", exact=True).click()
        page.set_viewport_size({"width": 4200, "height": 1500})
        page.get_by_role("button", name="Compare", exact=True).click()
        for name in WEIGHTINGS:
            shown = f"{result['models'][name]['cv']['rmse']:.3f}".rstrip("0")
            expect(page.get_by_role("grid").get_by_text(shown, exact=True).first).to_be_attached()
        keep(page, "compared")
        for plot in ("weights", "measured_vs_predicted"):
            page.get_by_text(f"{plot}.png").click()
            images = page.locator("img[src^='blob:']:visible")
            expect(images).to_have_count(len(WEIGHTINGS))
            images.last.scroll_into_view_if_needed()
            keep(page, plot)
            page.reload()

        page.get_by_role("link", name="gap_to_exact").click()
        expect(page.get_by_text("Comparing 7 Runs")).to_be_visible()
        expect(page.locator(".scatterlayer .trace").first).to_be_attached()
        keep(page, "convergence")


def test_optuna_dashboard_opens_the_same_storage(finished, home, page):
    port, program = free_port(), Path(sys.executable).with_name("optuna-dashboard")
    with serving([program, "sqlite:///mlruns/optuna.db", "--port", port], port, cwd=home):
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_text(re.compile(re.escape(finished[1]["study"]) + "$")).click()
        expect(page.get_by_text("Best Trial").first).to_be_visible()
        keep(page, "dashboard")


def test_the_report_fits_its_page_and_needs_nothing_else(finished, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 900, "height": 1100})
    page.goto(report := Path(finished[1]["report"]).as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [report]
    assert page.locator("h2").first.inner_text() == "The answer"
    assert page.evaluate("document.images.length > 10")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
