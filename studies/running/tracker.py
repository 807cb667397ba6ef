"""MLflow, for one run. It takes seconds to import and open, so that waits until it is needed."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from studies.training.plan import Plan
from wrf.databases.sqlite import file_of, is_new

if TYPE_CHECKING:
    from studies.tracking.experiments import Experiments


class Tracker:
    """A session of MLflow, which ends with the `with` block."""

    def __init__(self, uri: str, step: Callable[[str], None]) -> None:
        self._uri, self._step = uri, step
        self._exits = ExitStack()
        self._runs: Experiments | None = None
        self._in_session = False

    def __enter__(self) -> Self:
        if "mlflow" in sys.modules:  # the user may have switched autologging on
            self._begin_session()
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

    def runs(self, plan: Plan) -> "Experiments":
        if self._runs is None:
            self._step("Opening MLflow")
            self._begin_session()
            from studies.tracking.experiments import Experiments

            self._runs = Experiments.open(plan, self._uri)
        return self._runs

    def _begin_session(self) -> None:
        from wrf.tracking.session import mlflow_session

        if not self._in_session:
            self._exits.enter_context(mlflow_session())
            self._in_session = True
