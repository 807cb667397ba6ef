"""Using the page as a browser does, but in this process."""

import html
import io
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openpyxl

from studies import samples
from studies.app.runs import Subprocesses
from studies.app.server import create_app

SAMPLES = Path(samples.__file__).parent
KEY, ORIGIN = "the-key", "http://127.0.0.1:8000"
TO_TYPE = re.compile(r"(?<![\w-])--[a-z]|python -m|site\.toml|`")


def season(blasts=12, see_diary=()):
    """The first blasts of the simulated quarry, with a word for the reading on some lines."""
    lines = (SAMPLES / "simulated-season.csv").read_text().splitlines()[: 1 + 4 * blasts]
    rows = [line.split(",") for line in lines]
    for line in see_diary:
        rows[line - 1][10] = "see diary"
    return "".join(",".join(row) + "\n" for row in rows)


class Page:
    def __init__(self, response):
        self.response, self.status = response, response.status_code

    @property
    def html(self):
        return self.response.text

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    @property
    def mistakes(self):
        """By the id of the field that each stands beside."""
        found = re.findall(r'class="mistake" id="(.*?)-mistake"[^>]*>(.*?)</p>', self.html, re.S)
        return {field: html.unescape(text) for field, text in found}

    def values(self, name):
        inputs = re.findall(rf'<input[^>]* name="{re.escape(name)}"[^>]* value="(.*?)"', self.html)
        return list(map(html.unescape, inputs))

    def chosen(self, name):
        select = self.html.partition(f'<select name="{name}"')[2].partition("</select>")[0]
        return next(iter(re.findall(r"<option[^>]* selected>(.*?)<", select)), None)

    def link(self, words):
        found = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>{re.escape(words)}', self.html)
        return html.unescape(found[1])

    def cells(self, sheet=0):
        """Of a workbook."""
        return list(openpyxl.load_workbook(io.BytesIO(self.response.data)).worksheets[sheet].rows)


class Visitor:
    """A tab. Its addresses are within the site that it last added."""

    def __init__(self, home, site=""):
        self.home, self.site, self.subprocesses = home, site, Subprocesses()
        app = create_app(home, KEY, self.subprocesses, stop=lambda: None)
        app.testing = True
        self.client = app.test_client()

    @property
    def folder(self):
        return self.home / self.site.split("/")[2].replace("~", "")

    def get(self, address="", **options):
        is_whole = address.startswith("/")
        path = address if is_whole else f"/{KEY}{self.site}/{address}"
        return Page(self.client.open(path, base_url=ORIGIN, follow_redirects=True, **options))

    def post(self, address, form, **options):
        return self.get(address, method="POST", data=form, **options)

    def add(self, field, name):
        self.site = f"/{field}/{name}"
        return self.post(f"/{KEY}/", {"field": field, "name": name})

    def upload(self, content, name="log.csv", address="", action="upload"):
        content = content.encode() if isinstance(content, str) else content
        return self.post(address, {"action": action, "file": (io.BytesIO(content), name)})

    def ask(self, question, typed):
        return self.post(f"ask/{question}", typed)

    def reply(self, page, way, reason=""):
        form = {"ways": page.values("ways")[0], "back": page.values("back")[0]}
        return self.post("settle", form | {"way": way, "reason": reason})


@contextmanager
def served(home, **options):
    """The real command, and the address that it prints."""
    command = [sys.executable, "-m", "studies.app", "--no-browser", "--home", str(home)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            yield server, server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGTERM)
