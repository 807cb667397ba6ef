"""The tasks, and which process gets each."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Self, TypeVar

from joblib import effective_n_jobs

from wrf.processes.messages import BROKEN, receive, request_for, result_in, send

Result = TypeVar("Result")

_MOST_PROCESSES = 3  # each takes some 200 MiB
_PIPE_BYTES = 2**20  # a fitted model is megabytes, and each read waits its turn for the GIL


class Task(Generic[Result]):
    """A call that is made once: by another process, or else here when its result is needed."""

    def __init__(self, cores: "SpareCores", call: Callable[[], Result]) -> None:
        self._cores, self.call = cores, call
        self.sent = False
        """Whether another process is at it."""
        self.reply = b""
        self._results: list[Result] = []

    def result(self) -> Result:
        """The call's result. While another process is at it, this one does other tasks."""
        while other := self._cores.other_task_before(self):
            with suppress(Exception):  # it is raised again, if that result is needed
                other.result()
        if not self._results:
            self._results.append(result_in(self.reply) if self.reply else self.call())
            self.reply = b""
        return self._results[0]


class SpareCores:
    """Up to `n_jobs - 1` other processes, from the first task until the `with` block ends.

    One thread may use it. A task's arguments must not change once it has started.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._count = min(effective_n_jobs(n_jobs) - 1, _MOST_PROCESSES)
        self._waiting: deque[Task] = deque()
        self._changed = threading.Condition()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._feeders: list[threading.Thread] = []
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for process in self._processes:
            process.kill()
        for feeder in self._feeders:
            feeder.join()

    def prepare(self, *modules: str) -> None:
        """Start the processes now, which import `modules` while this one does something else."""
        while len(self._processes) < self._count:
            try:
                self._add_process(modules)
            except OSError:
                self._count = len(self._processes)

    def start(self, call: Callable[[], Result], first: bool = False) -> Task[Result]:
        """Queue `call`: last, or `first`. Only a `partial` of a named function can be sent."""
        task = Task(self, call)
        self.prepare()
        with self._changed:
            if self._processes:
                self._waiting.insert(0 if first else len(self._waiting), task)
            self._changed.notify_all()
        return task

    def other_task_before(self, task: Task) -> Task | None:
        """One to do while `task` is in another process. None, once `task` is in our hands."""
        with self._changed:
            self._changed.wait_for(lambda: not task.sent or self._waiting)
            if task.sent:
                return self._waiting.popleft()
            if task in self._waiting:
                self._waiting.remove(task)
            return None

    def _add_process(self, modules: tuple[str, ...]) -> None:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=_PIPE_BYTES,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self._processes.append(process)
        self._feeders.append(threading.Thread(target=self._feed, args=[process], daemon=True))
        self._feeders[-1].start()

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        with suppress(*BROKEN), process:  # it has been killed
            receive(process.stdout)  # it is ready
            while task := self._next_task():
                try:
                    if request := request_for(task.call):
                        send(request, process.stdin)
                        task.reply = receive(process.stdout)
                finally:
                    with self._changed:
                        task.sent = False
                        self._changed.notify_all()

    def _next_task(self) -> Task | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting)
            if self._closed:
                return None
            task = self._waiting.popleft()
            task.sent = True
            return task
