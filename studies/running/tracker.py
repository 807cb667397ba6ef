"""MLflow, for one run. It takes seconds to import and open, so that waits until it is needed."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Self

from studies.training.plan import Plan
from wrf.databases.sqlite import file_of, is_new
from wrf.processes import SpareCores, Task

if TYPE_CHECKING:
    from studies.tracking.experiments import Experiments


class Tracker:
    """A session of MLflow, which ends with the `with` block."""

    def __init__(self, uri: str, step: Callable[[str], None]) -> None:
        self._uri, self._step = uri, step
        self._exits = ExitStack()
        self._runs: Experiments | None = None
        self._in_session = False
        self._opening: Task[None] | None = None

    def __enter__(self) -> Self:
        if "mlflow" in sys.modules:
            self._begin_session(may_be_autologging=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def check(self) -> None:
        """Refuse a store that cannot be used, before any work. A file yet to be made can be."""
        file = file_of(self._uri)
        if file is None or not is_new(file):
            self._begin_session()
            from wrf.tracking.database import check_uri

            check_uri(self._uri)

    def open_ahead(self, cores: SpareCores) -> None:
        """Let a spare core make a new store. It is then also ready to log the trials."""
        self._opening = cores.start(partial(_open, self._uri))

    def runs(self, plan: Plan) -> "Experiments":
        if self._runs is None:
            self._step("Opening MLflow")
            self._begin_session()
            from studies.tracking.experiments import Experiments

            if self._opening:
                self._opening.result()
            self._runs = Experiments.open(plan, self._uri)
        return self._runs

    def _begin_session(self, may_be_autologging: bool = False) -> None:
        from wrf.tracking.session import mlflow_session

        if not self._in_session:
            self._exits.enter_context(mlflow_session(may_be_autologging))
            self._in_session = True


def _open(uri: str) -> None:
    from wrf.tracking.database import prepare
    from wrf.tracking.session import mlflow_session

    with mlflow_session():
        prepare(uri)
