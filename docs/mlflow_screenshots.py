"""Makes the manual's pictures of MLflow, from a study of simulated records. It needs Chromium.

python docs/mlflow_screenshots.py
"""

import shutil
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

import requests
from playwright.sync_api import sync_playwright
from requests.adapters import HTTPAdapter, Retry

import studies
from studies.ppv import STUDY
from wrf.tracking.ui import LOCAL_SERVER, start_server

WINDOW = {"width": 1440, "height": 900}
LAST_TO_APPEAR = {
    "models": ".ag-row a",
    "weightings": ".js-plotly-plot >> nth=1 >> .js-line",
    "trials": ".js-plotly-plot >> nth=2 >> .point",
}


def run_study(home: Path) -> dict[str, str]:
    """Run a study of a simulated site, and return its links to MLflow's views."""
    sheet = home / "sim_north_june.csv"
    STUDY.simulate(2).to_csv(sheet, index=False)
    return studies.run(STUDY, sheet, home=home)["links"]


def photograph(links: dict[str, str], address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, selector in LAST_TO_APPEAR.items():
            page = browser.new_page(viewport=WINDOW)
            page.set_default_timeout(120_000)
            page.goto(links[name].replace(LOCAL_SERVER, address))
            page.locator(selector).first.wait_for(state="attached")
            page.wait_for_timeout(2000)
            page.screenshot(path=Path(__file__).with_name(f"mlflow-{name}.png"))
            page.close()


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, patient = f"http://127.0.0.1:{port}", requests.Session()
    patient.mount(address, HTTPAdapter(max_retries=Retry(120, backoff_factor=1, backoff_max=1)))
    with TemporaryDirectory() as home:
        links = run_study(Path(home))
        with start_server(Path(home, "mlflow.db"), port) as server:
            try:
                patient.get(f"{address}/health")
                photograph(links, address)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
