"""A study's run, and MLflow, as programs of their own beside the page.

A run writes its progress into the home, and holds a lock there while it lives. So any tab, and any
later page, can tell how it stands.
"""

import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock, Timeout

from studies.app.guards import LOOPBACK
from studies.app.sites import Site
from studies.home.picking import options_of
from studies.spec.options import reading_keys

PROGRESS = "run"
_OF_ANOTHER_RUN = ("data", "study", "trials", "repeats", "sampler-seeds")


@dataclass(frozen=True)
class Progress:
    step: str = ""
    share: float = 0.0
    trials: str = ""
    is_finished: bool = False
    refusal: str = ""
    is_running: bool = False

    @property
    def was_cut_off(self) -> bool:
        return bool(self.step) and not (self.is_running or self.is_finished or self.refusal)


def run_lock(site: Site, timeout: float) -> FileLock:
    """The system frees it however its holder ends."""
    return FileLock(site.note_file("run.lock"), timeout)


@dataclass
class Programs:
    """Those that this page has started, and so may stop."""

    runs: dict[Site, subprocess.Popen[bytes]] = field(default_factory=dict)
    mlflows: dict[Path, tuple[subprocess.Popen[bytes], int]] = field(default_factory=dict)

    def progress(self, site: Site) -> Progress:
        is_running = self.is_ours(site)
        if not is_running and site.recall(PROGRESS):
            try:
                with run_lock(site, timeout=0):
                    pass
            except Timeout:
                is_running = True
        found = Progress(**site.recall(PROGRESS))
        has_ended = found.is_finished or found.refusal  # its program takes a moment more
        return replace(found, is_running=is_running and not has_ended)

    def is_ours(self, site: Site) -> bool:
        return site in self.runs and self.runs[site].poll() is None

    def start_run(self, site: Site, trials: str) -> None:
        """The same again resumes it."""
        if self.progress(site).is_running:
            return
        site.remember(PROGRESS, {"step": "Reading the sheet", "trials": trials})
        words = [*_as_before(site), f"--data={site.sheet}", f"--home={site.folder}"]
        words += [f"--trials={trials}"] if trials else []
        program = [sys.executable, "-m", "studies.app.running", site.field, str(site.folder)]
        self.runs[site] = subprocess.Popen([*program, *words], stdin=subprocess.DEVNULL)

    def stop_run(self, site: Site) -> None:
        if self.is_ours(site):
            self.runs[site].terminate()
            self.runs[site].wait()

    def start_mlflow(self, site: Site) -> None:
        if site.folder in self.mlflows and self.mlflows[site.folder][0].poll() is None:
            return
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        words = ["ui", "--no-browser", f"--port={port}", f"--home={site.folder}"]
        program = [sys.executable, "-m", f"studies.{site.study.name}", *words]
        self.mlflows[site.folder] = subprocess.Popen(program, stdin=subprocess.DEVNULL), port

    def has_mlflow(self, site: Site) -> bool:
        return site.folder in self.mlflows and self.mlflows[site.folder][0].poll() is None

    def mlflow_link(self, site: Site) -> str | None:
        """None until it listens."""
        from studies.cli.commands import links_of_latest

        port = self.mlflows[site.folder][1]
        with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
            return next(iter(links_of_latest(site.home, site.study.name, port).values()))
        return None

    def stop_all(self) -> None:
        import psutil

        for program in (*self.runs.values(), *(each for each, _ in self.mlflows.values())):
            if program.poll() is None:
                with suppress(psutil.Error):  # on Windows, a program's children outlive it
                    for each in psutil.Process(program.pid).children(recursive=True):
                        each.terminate()
                program.terminate()


def _as_before(site: Site) -> list[str]:
    """The options of the site's last run, but for those that site.toml has changed since."""
    options, words = site.file.options, []
    for last in site.home.current(site.study.name)[:1]:
        keys = {*reading_keys(site.study.layout), *options}
        changed = [key for key in keys if options.get(key) != last.site_options.get(key)]
        dropped = tuple(f"--{key}=" for key in (*_OF_ANOTHER_RUN, *changed))
        words = [word for word in options_of(site.home, last) if not word.startswith(dropped)]
    return words
