"""Makes the picture of the page, from the simulated quarry. It needs Chromium.

python docs/page_screenshot.py
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright


def photograph(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1040})
        page.set_default_timeout(120_000)
        page.goto(address)
        page.get_by_role("button", name="Simulated quarry").click()
        page.get_by_label("Charge per delay").fill("50")
        page.get_by_role("button", name="Plan the shot").click()
        page.get_by_text("50 kg per delay").wait_for()
        page.mouse.move(0, 0)
        page.screenshot(path=Path(__file__).with_name("page-plan.png"))


def main() -> None:
    with TemporaryDirectory() as home:
        command = [sys.executable, "-m", "studies.app", "--no-browser", "--home", home]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                photograph(server.stdout.readline().strip())
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
