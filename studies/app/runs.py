"""Starts and watches a study's run, and MLflow's server, as subprocesses of the web page.

The subprocess of a run executes this module. It writes its progress into the site's folder, and
holds a file lock there until it ends. So any tab, even after a restart, can show the progress.
"""

import gc
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from studies.app.sites import Site
from studies.cli.commands import links_of_latest
from studies.cli.main import run_for_web_page
from studies.cli.output import Transcript
from studies.spec.options import reading_keys
from wrf.errors import InputError

LOOPBACK = "127.0.0.1"
PROGRESS = "run"
"""The name under which `Site.remember` stores the progress of a run."""
_NOT_INHERITED = ("data", "study", "trials", "repeats", "sampler-seeds")
"""Options of the last run that are never passed on to a new run."""
_LOCK_WAIT_SECONDS = 3
"""A run waits this long for its lock, which the server takes briefly to test for a run."""


@dataclass(frozen=True)
class Progress:
    """How far a site's last run has come."""

    step: str = ""
    """What the run last said that it was doing, or empty if there has been no run."""
    share: float = 0.0
    """The fraction of the step that is done, or 0 for a step that does not count its parts."""
    trials: str = ""
    """The number of trials as the user typed it, or empty for the default."""
    is_finished: bool = False
    refusal: str = ""
    """The error message, if the run was refused."""
    is_running: bool = False

    @property
    def was_cut_off(self) -> bool:
        return bool(self.step) and not (self.is_running or self.is_finished or self.refusal)


def run_lock(site: Site, timeout: float) -> FileLock:
    """The lock that a live run holds. The system frees it however the run ends."""
    return FileLock(site.state_file("run.lock"), timeout)


@dataclass
class Subprocesses:
    """The subprocesses that this server has started, and so may stop."""

    runs: dict[Site, subprocess.Popen[bytes]] = field(default_factory=dict)
    mlflow_servers: dict[Path, tuple[subprocess.Popen[bytes], int]] = field(default_factory=dict)
    """A site's folder → its MLflow server and port."""

    def progress(self, site: Site) -> Progress:
        """The state of the site's run, even of one that another server started."""
        is_running = self.has_live_run(site)
        if not is_running and site.recall(PROGRESS):
            try:  # If the lock cannot be taken, another server's run holds it.
                with run_lock(site, timeout=0):
                    pass
            except Timeout:
                is_running = True
        progress = Progress(**site.recall(PROGRESS))
        has_ended = progress.is_finished or bool(progress.refusal)  # its process exits a bit later
        return replace(progress, is_running=is_running and not has_ended)

    def has_live_run(self, site: Site) -> bool:
        """Whether a run that this server started for the site is still going."""
        return site in self.runs and self.runs[site].poll() is None

    def start_run(self, site: Site, trials: str) -> None:
        """Start a run, or resume one that was cut off."""
        if self.progress(site).is_running:
            return
        site.remember(PROGRESS, {"step": "Reading the sheet", "trials": trials})
        arguments = [*_inherited_options(site), f"--data={site.sheet}", f"--home={site.folder}"]
        arguments += [f"--trials={trials}"] if trials else []
        command = [sys.executable, "-m", "studies.app.runs", site.field, str(site.folder)]
        self.runs[site] = subprocess.Popen([*command, *arguments], stdin=subprocess.DEVNULL)

    def stop_run(self, site: Site) -> None:
        if self.has_live_run(site):
            self.runs[site].terminate()
            self.runs[site].wait()

    def start_mlflow(self, site: Site) -> None:
        if self.has_live_mlflow(site):
            return
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        arguments = ["ui", "--no-browser", f"--port={port}", f"--home={site.folder}"]
        command = [sys.executable, "-m", f"studies.{site.study.name}", *arguments]
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self.mlflow_servers[site.folder] = server, port

    def has_live_mlflow(self, site: Site) -> bool:
        server, _ = self.mlflow_servers.get(site.folder, (None, None))
        return server is not None and server.poll() is None

    def mlflow_link(self, site: Site) -> str | None:
        """The link to the site's models, or None while MLflow is still starting."""
        _, port = self.mlflow_servers[site.folder]
        with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
            return next(iter(links_of_latest(site.home, site.study.name, port).values()))
        return None

    def stop_all(self) -> None:
        servers = [server for server, _ in self.mlflow_servers.values()]
        for process in [*self.runs.values(), *servers]:
            if process.poll() is None:
                with suppress(psutil.Error):  # on Windows, a process's children outlive it
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.terminate()
                process.terminate()


def _inherited_options(site: Site) -> list[str]:
    """The last run's options, without `_NOT_INHERITED` and those since changed in site.toml."""
    if not (studies := site.home.latest_per_site(site.study.name)):
        return []
    last_study = studies[0]
    options_now, options_at_run = site.toml.options, last_study.site_options
    keys = [*options_now, *reading_keys(site.study.layout)]
    changed_keys = [key for key in keys if options_now.get(key) != options_at_run.get(key)]
    dropped_prefixes = tuple(f"--{key}=" for key in (*_NOT_INHERITED, *changed_keys))
    return [each for each in last_study.command if not each.startswith(dropped_prefixes)]


def _run(site: Site, arguments: list[str]) -> None:
    """Run the study's command, and store its `Progress` at each step and at the end."""
    progress = site.recall(PROGRESS)

    def record_step(step: str) -> None:
        counts = re.fullmatch(r".*: (?P<done>\d+) of (?P<total>\d+)", step)
        fraction_done = int(counts["done"]) / int(counts["total"]) if counts else 0.0
        progress.update(step=step, share=fraction_done)
        site.remember(PROGRESS, progress)

    try:
        run_for_web_page(site.study, arguments, Transcript(on_step=record_step))
        progress["is_finished"] = True
    except InputError as refusal:
        progress["refusal"] = str(refusal)
    site.remember(PROGRESS, progress)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # exit at once; a run can resume from any point
    gc.set_threshold(100_000)  # frequent garbage collection would slow the imports
    field_name, folder, *arguments = sys.argv[1:]
    site = Site(field_name, slug="", folder=Path(folder))
    with suppress(Timeout), run_lock(site, _LOCK_WAIT_SECONDS):
        _run(site, arguments)
