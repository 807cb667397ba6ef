"""Makes the screenshots in mlflow.md, from three studies of simulated records. It needs Chromium.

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
    "weightings-table": ".ag-row a",
    "trials": ".js-plotly-plot >> nth=2 >> .point",
    "studies": ".ag-row a",
}


def run_studies(home: Path) -> dict[str, str]:
    """Two sites; the first gains rows, and that study is then extended. Returns its links."""
    north, south = STUDY.simulate(2), STUDY.simulate(1)
    tables = {"sim_north_may": north[:80], "sim_south": south, "sim_north_june": north}
    for name, table in tables.items():
        table.to_csv(file := home / f"{name}.csv", index=False)
        studies.run(STUDY, file, trials=20, home=home)
    return studies.run(STUDY, file, trials=100, home=home)["links"]


def photograph(links: dict[str, str], address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        table = {"weightings-table": links["weightings"].replace("CHART", "TABLE")}
        for name, link in (links | table).items():
            page = browser.new_page(viewport=WINDOW)
            page.set_default_timeout(120_000)
            page.goto(link.replace(LOCAL_SERVER, address))
            page.locator(LAST_TO_APPEAR[name]).first.wait_for(state="attached")
            page.wait_for_timeout(2000)
            page.screenshot(path=Path(__file__).with_name(f"mlflow-{name}.png"))
            page.close()


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, patient = f"http://127.0.0.1:{port}", requests.Session()
    patient.mount(address, HTTPAdapter(max_retries=Retry(120, backoff_factor=1, backoff_max=1)))
    with TemporaryDirectory() as home:
        links = run_studies(Path(home))
        with start_server(Path(home, "mlflow.db"), port) as server:
            try:
                patient.get(f"{address}/health")
                photograph(links, address)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
