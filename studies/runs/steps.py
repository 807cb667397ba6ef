"""A run from end to end. Whatever an earlier run finished is kept, and the rest is done now."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import pandas as pd
from optuna.exceptions import StorageInternalError
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from studies.home.folder import REPORT, Finished, Home
from studies.home.picking import successor_name
from studies.home.site_file import read_site_file
from studies.runs import MOST_ROWS_SHARED, warm_up
from studies.runs.plan import Plan, gather_records
from studies.runs.summary import RunResult, run_now
from studies.spec.options import options_from
from studies.spec.provenance import EDITION, METHOD
from studies.spec.study import Study
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.parallel import SpareCores, Task
from wrf.paths import masked, without_passwords
from wrf.sqlite import absolute_url, file_of, is_new, sqlite_url
from wrf.tuning.space import FIXABLE
from wrf.tuning.storage import Store, check_identity, rules_of
from wrf.tuning.trials import complete_trials, warn_of_kept_trials

if TYPE_CHECKING:
    from studies.runs.candidates import Training
    from studies.runs.mlflow_pages import Experiments


# JOINED tracker: MLflow, for one run. It takes seconds to import and open, so that waits until it is needed.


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
            from studies.runs.mlflow_pages import Experiments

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


# JOINED failures: Failures of disks, databases and servers, as messages that hold no password.

_FAILURES = (OSError, sqlite3.Error, SQLAlchemyError, StorageInternalError)


@contextmanager
def explained(storage: str, tracking_uri: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as failure:
        from wrf.tracking.runs import MlflowException  # a run imports MLflow as late as it can

        failures = (*_FAILURES, MlflowException)
        if not isinstance(failure, failures):
            raise
        cause: BaseException = failure
        while isinstance(cause.__cause__, failures):
            cause = cause.__cause__
        if isinstance(cause, DBAPIError):
            cause = cause.orig or cause
        reason = without_passwords(str(cause).strip(), storage, tracking_uri).partition("\n")[0]
        raise InputError(
            f"Could not store the study: {reason.rstrip('.')}. Its trials go to {masked(storage)} "
            f"and its runs to {masked(tracking_uri)}. Nothing finished is lost: put this right, "
            "and the same command will resume."
        ) from None


# JOINED upgrading: A sheet that an earlier release read differently gets a new study, and the user is told why.


def after_upgrade(plan: Plan, home: Home) -> tuple[Plan, list[str]]:
    """The plan, under a new name if the old study has the one asked for; and the reason."""
    asked_name = plan.options.name
    older = [
        each
        for each in home.finished(plan.study.name)
        if each.method < METHOD and asked_name in (None, each.name) and _read_otherwise(plan, each)
    ]
    if not older:
        return plan, []
    if asked_name:
        name = successor_name(asked_name, plan.identity["data"])
        plan = replace(plan, options=replace(plan.options, name=name))
    if home.find_sound(plan.name):
        return plan, []
    return plan, [_reason(plan, older[0])]


def _read_otherwise(plan: Plan, earlier: Finished) -> bool:
    same_reading = all(earlier.identity[key] == plan.identity[key] for key in ("data", "columns"))
    if same_reading or earlier.result["source"] != plan.records.source:
        return False
    # Format 1 kept nothing by which to tell an edit.
    return earlier.data_file is None or earlier.data_file.digest == plan.data_digest


def _reason(plan: Plan, earlier: Finished) -> str:
    schema, then = plan.records.schema, earlier.result
    facts = {
        "rows": (then["rows"], len(plan.records)),
        "target": (then["target"], schema.target),
        "inputs": (", ".join(then["inputs"]), ", ".join(schema.inputs)),
        "group": (then["group"], schema.group),
    }
    changes = [f"{what}: {old} then, {new} now" for what, (old, new) in facts.items() if old != new]
    cause = "This release" if earlier.data_file else "Either it has been edited, or this release"
    return (
        f"An earlier release made {earlier.name} from {then['source']}. {cause} reads it "
        f"differently ({'; '.join(changes) or 'in some values, roles or units'}). So {plan.name} "
        "is a new study, and the old one is kept."
    )


# JOINED steps: A run from end to end. Whatever an earlier run finished is kept, and the rest is done now.

_COMPARE_OPTIONS = ("repeats", "sampler_seeds")


def run(
    study: Study, data: str | Path | pd.DataFrame | None = None, **options: object
) -> RunResult:
    """Run or resume a study: tune, compare and log its models, and write its report.

    Parameters
    ----------
    study
        The kind of study, such as `studies.ppv.STUDY`.
    data
        A CSV or Excel file, or a DataFrame. By default site.toml's, or else a simulated site.
    options
        The command's options, with `_` for `-`, such as `trials`, `target` and `home`. `--study` is
        `name`, the columns' options are `roles={"distance": "…"}`, the ranges are
        `space=wrf.SearchSpace(…)`, and `compare=True` is the `compare` command. `rivals`,
        `weightings`, `metrics` and `sampler` take your own.

    Returns
    -------
    What --json prints, as a dictionary.

    Examples
    --------
    >>> import studies.ppv
    >>> result = studies.run(studies.ppv.STUDY, "simulated-season.csv", trials=5)
    >>> result["rows"], result["answering"]
    (160, 'site_model')
    """
    given: dict[str, Any] = options  # `Options` checks them
    fixed = {name: given.pop(name) for name in FIXABLE if name in given}
    site = read_site_file(Home(given.get("home", ".")), study.name)
    default = options_from(study.layout, site.options)
    given["space"] = replace(given.get("space", default.space), **fixed)
    given["roles"] = {**default.roles, **given.get("roles", {})}
    given |= {"decisions": site.decisions, "site_options": site.without_passwords}
    if data is not None:
        given["data"] = data
        if isinstance(data, pd.DataFrame) or site.names_another_file(data):
            given.setdefault("sheet", None)
    chosen = replace(default, **given)
    return cast(RunResult, carry_out(Plan(study, chosen, gather_records(study, chosen))))


def carry_out(
    plan: Plan, step: Callable[[str], None] = lambda text: None, cores: SpareCores | None = None
) -> dict[str, Any]:
    """Run the plan, telling each `step`. `cores` may have been started already, and are closed."""
    options, home = plan.options, Home(plan.options.home)
    cores = cores or SpareCores(options.jobs)
    if len(plan.records) > MOST_ROWS_SHARED:
        cores.close()
    storage = absolute_url(options.storage or sqlite_url(home.optuna_db))
    tracking = absolute_url(
        options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or sqlite_url(home.mlflow_db)
    )
    if storage == tracking:
        raise InputError("Optuna and MLflow cannot share a database. Give --storage another one.")
    with Tracker(tracking, step) as tracker, explained(storage, tracking):
        if options.added:
            from studies.runs.candidates import fingerprint_additions

            plan = replace(plan, additions=fingerprint_additions(plan))
        plan, notes = after_upgrade(plan, home)
        if earlier := home.find_sound(plan.name):
            check_identity(plan.name, earlier.identity, plan.identity)
            # These are the rules to go on with, should Optuna's database have been lost.
            plan = replace(plan, began_with=earlier.result.get("swarm_rules", "improved"))
            notes += _additions_left_out(plan, earlier)
        tracker.check()
        with cores:
            finished = _resume(plan, home, Store(storage), tracker, step, cores)
    return {
        **finished.result,
        **(finished.compared if options.compare else {}),
        "links": _links(finished, home, tracking),
        "notes": notes,
        "storage": masked(storage),
        "tracking_uri": masked(tracking),
        "report": str(home.folder_of(plan.name) / REPORT),
    }


def _links(finished: Finished, home: Home, tracking: str) -> dict[str, str]:
    """On the port where the home's `ui` is serving, or else where it would."""
    from wrf.tracking.ui import USUAL_PORT, on_port, port_of

    if tracking != sqlite_url(home.mlflow_db):
        return finished.result["links"]
    port = port_of(home.mlflow_db) or finished.site_options.get("port", USUAL_PORT)
    return on_port(finished.result["links"], port)


def _resume(
    plan: Plan,
    home: Home,
    store: Store,
    tracker: Tracker,
    step: Callable[[str], None],
    cores: SpareCores,
) -> Finished:
    # The late imports spare a finished study the loading of scikit-learn and Matplotlib.
    options = plan.options

    @cache
    def training() -> "Training":
        warm_up(cores)
        from studies.runs.candidates import Procedure, Training

        started = Training.start(Procedure.of(plan), plan.train, cores)
        tracker.open_ahead(cores)
        return started

    study = store.study(plan.name, plan.identity, plan.rules)
    plan = replace(plan, began_with=rules_of(study))
    warn_of_kept_trials(study, options.sampler)
    if not plan.too_few and (kept := len(complete_trials(study))) < plan.trials:
        if kept:
            step(f"Resuming after trial {kept}")
        step("Growing a forest for each fold")
        training().search.run(
            store,
            study,
            plan.trials,
            options.sampler,
            progress=lambda done: step(f"Tuning: {done} of {plan.trials}"),
        )
    with store.lock(f"results of {plan.name}"):
        trials = complete_trials(study)
        tried = [trial.params for trial in trials]
        # The model and the report hold the findings, so they are made anew once one is settled.
        settled = [each.as_toml() for each in options.decisions.entries]
        made_by = (METHOD, plan.rules, plan.additions, *plan.records.notes, *settled)
        revision = fingerprint(plan.identity, tried, plan.records.days, made_by)[:8]
        earlier = home.find_sound(plan.name)
        is_redone = earlier is not None and earlier.revision == revision
        if earlier and is_redone and _is_whole(earlier, plan, home, tracker.runs(plan)):
            from studies.runs.mlflow_pages import make_current

            earlier = run_now(plan, home, earlier)
            home.record(earlier)
            return make_current(tracker.runs(plan), plan.study.title, home, earlier)
        if earlier and earlier.compared and earlier.result["trials"] == len(trials):
            plan = _with_comparison(plan, earlier)

        from studies.runs.candidates import Candidates
        from studies.runs.comparison import compare
        from studies.runs.mlflow_runs import start_images
        from studies.runs.results import start_report
        from studies.runs.scoring import choose, optimum_of, score_models, without_forests
        from wrf.parallel import one_blas_thread

        images, found = {}, None
        # Runs that are already logged will ask for no figures, so none is drawn ahead.
        drawing = SpareCores() if is_redone else cores
        with one_blas_thread():
            if plan.too_few:
                outcome = without_forests(plan, cores)
            else:
                step("Weighting the trees")
                candidates = Candidates.after_tuning(training(), trials)
                models = score_models(plan, candidates, store, revision, step, cores)
                images = start_images(plan, models, optimum_of(models), drawing, with_members=True)
                outcome = choose(plan, candidates, trials, models, step, cores)
            if plan.options.compare:
                found = compare(outcome, study, revision, step, cores)
                optimum = outcome.optimum
                images |= start_images(plan, found.models, optimum, cores, with_members=False)
            finish_report = start_report(outcome, found, cores)
            runs = tracker.runs(plan)  # while the other cores draw
            from studies.runs.results import finish

            step("Writing the report")
            report = finish_report()
            return finish(outcome, found, report, images, home, runs, revision, step, cores)


def _additions_left_out(plan: Plan, earlier: Finished) -> list[str]:
    gone = [name for name in earlier.result.get("added", []) if name not in plan.options.added]
    if not gone:
        return []
    return [
        f"This study was last run with your own {', '.join(gone)}, which this run lacks. So its "
        "report no longer has them; their runs stay in MLflow, marked as superseded."
    ]


def _with_comparison(plan: Plan, earlier: Finished) -> Plan:
    """A plain run that mends or refits a study must not drop its comparison."""
    if plan.options.compare:
        return plan
    kept = {key: earlier.compared[key] for key in _COMPARE_OPTIONS}
    return replace(plan, options=replace(plan.options, compare=True, **kept))


def _is_whole(finished: Finished, plan: Plan, home: Home, runs: "Experiments") -> bool:
    options = plan.options
    asked = {key: getattr(options, key) for key in _COMPARE_OPTIONS} | {"edition": EDITION}
    return (
        bool(finished.run_ids)
        and "advice" in finished.result
        and set(finished.run_ids) <= runs.run_ids()
        and home.is_whole(finished)
        and (not options.compare or all(finished.compared.get(k) == v for k, v in asked.items()))
    )
