"""A run from end to end. Whatever an earlier run finished is kept, and the rest is done now.

scikit-learn, Matplotlib and MLflow take seconds to import. Each is imported only at the step that
needs it, so that the worker processes start first, and a finished study returns quickly.

The home is the user's folder of studies. A `StudySummary` describes a study, as stored there.
"""

from __future__ import annotations

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import optuna
import pandas as pd
from optuna.exceptions import StorageInternalError
from optuna.trial import FrozenTrial
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from studies.home.folder import MODEL, REPORT, SECTIONS, Home, StudySummary
from studies.home.site_file import checked_site_file
from studies.legacy.homes import plan_after_upgrade
from studies.runs import warm_up
from studies.runs.plan import Plan, gather_records
from studies.runs.summary import (
    RunResult,
    comparison_settings,
    delete_refit,
    result_of,
    with_run_details,
    write_study,
)
from studies.spec.options import options_from
from studies.spec.provenance import METHOD
from studies.spec.study import Study
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.parallel import SpareCores, Task, one_blas_thread
from wrf.paths import masked, without_passwords
from wrf.sqlite import absolute_url, file_of, is_new, sqlite_url
from wrf.tuning.space import FIXABLE
from wrf.tuning.storage import Store, check_identity, swarm_rules_of
from wrf.tuning.trials import complete_trials, warn_of_kept_trials

if TYPE_CHECKING:
    from studies.runs.candidates import Training
    from studies.runs.comparison import Comparison
    from studies.runs.mlflow_pages import Experiments
    from studies.runs.scoring import Outcome
    from studies.runs.sections import Report

_MOST_ROWS_FOR_PROCESSES = 20_000
"""A larger table gets no workers: threads already fill the cores, and each worker needs a copy."""
_STORAGE_ERRORS = (OSError, sqlite3.Error, SQLAlchemyError, StorageInternalError)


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
        `weightings`, `metrics` and `sampler` take objects of your own.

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
    arguments: dict[str, Any] = options  # `Options` checks them
    site_file = checked_site_file(Home(arguments.get("home", ".")), study)
    site_defaults = options_from(study.layout, site_file.options)
    fixed_hyperparameters = {name: arguments.pop(name) for name in FIXABLE if name in arguments}
    space = arguments.get("space", site_defaults.space)
    arguments["space"] = replace(space, **fixed_hyperparameters)
    arguments["roles"] = {**site_defaults.roles, **arguments.get("roles", {})}
    arguments |= {"decisions": site_file.decisions, "site_options": site_file.without_passwords}
    if data is not None:
        arguments["data"] = data
        if isinstance(data, pd.DataFrame) or site_file.names_another_file(data):
            arguments.setdefault("sheet", None)  # site.toml's worksheet is of another file
    run_options = replace(site_defaults, **arguments)
    return cast(RunResult, run_plan(Plan(study, run_options, gather_records(study, run_options))))


def run_plan(
    plan: Plan,
    show_step: Callable[[str], None] = lambda text: None,
    cores: SpareCores | None = None,
) -> dict[str, Any]:
    """Run the plan and return its result. `show_step` is called with a description of each step.

    The processes of `cores` are stopped before this returns.
    """
    options, home = plan.options, Home(plan.options.home)
    cores = cores or SpareCores(options.jobs)
    if len(plan.records) > _MOST_ROWS_FOR_PROCESSES:
        cores.close()
    storage_url = absolute_url(options.storage or sqlite_url(home.optuna_db))
    requested_uri = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    tracking_uri = absolute_url(requested_uri or sqlite_url(home.mlflow_db))
    if storage_url == tracking_uri:
        raise InputError("Optuna and MLflow cannot share a database. Give --storage another one.")
    with ExitStack() as mlflow_sessions, _explaining_failures(storage_url, tracking_uri):
        if "mlflow" in sys.modules:  # the user's autologging must not record the run's fits
            from wrf.tracking.session import mlflow_session

            mlflow_sessions.enter_context(mlflow_session(warn_if_not_paused=True))
        if options.added:
            from studies.runs.candidates import fingerprint_additions

            plan = replace(plan, additions=fingerprint_additions(plan))
        plan, notes = plan_after_upgrade(plan, home)
        if earlier := home.find_undamaged(plan.name):
            check_identity(plan.name, earlier.identity, plan.identity)
            # If Optuna's database is lost, only the summary says which swarm equations were used.
            # A summary that does not say is from a release that had only the improved ones.
            plan = replace(plan, original_swarm_rules=earlier.result.get("swarm_rules", "improved"))
            notes += _notes_on_missing_additions(plan, earlier)
        if options.added and options.compare:
            from studies.runs.candidates import refuse_taken_names
            from studies.runs.comparison import reserved_names

            refuse_taken_names([*options.rivals, *options.weightings], reserved_names(plan))
        check_tracking(tracking_uri)
        with cores:
            store = Store(storage_url)
            steps = _Steps(plan, home, store, tracking_uri, mlflow_sessions, show_step, cores)
            summary = steps.resume()
    return {
        **summary.result,
        **(summary.compared if options.compare else {}),
        "links": _links(summary, home, tracking_uri),
        "notes": notes,
        "storage": masked(storage_url),
        "tracking_uri": masked(tracking_uri),
        "report": str(home.folder_of(plan.name) / REPORT),
    }


def check_tracking(uri: str) -> None:
    """Refuse an unusable MLflow server or database.

    A new SQLite file is not checked, which spares the slow import of MLflow.
    """
    file = file_of(uri)
    if file is None or not is_new(file):
        from wrf.tracking.database import check_uri

        check_uri(uri)


@dataclass
class _Steps:
    """The steps of one run, in order, and what they share."""

    plan: Plan
    home: Home
    store: Store
    """Optuna's database."""
    tracking_uri: str
    mlflow_sessions: ExitStack
    """Keeps this package's MLflow settings in force, from MLflow's first use to the run's end."""
    show_step: Callable[[str], None]
    cores: SpareCores
    _database_task: Task[None] | None = None
    """The task that prepares MLflow's database, once it has been started."""

    def resume(self) -> StudySummary:
        """Do whichever steps are not finished, and mark the study as its site's current one."""
        optuna_study = self.store.open_study(
            self.plan.name, self.plan.identity, self.plan.swarm_rules
        )
        self.plan = plan = replace(self.plan, original_swarm_rules=swarm_rules_of(optuna_study))
        self._tune(optuna_study)
        with self.store.lock(f"results of {plan.name}"):
            trials = complete_trials(optuna_study)
            revision = _revision(plan, trials)
            earlier = self.home.find_undamaged(plan.name)
            if earlier and earlier.revision == revision and self._is_complete(earlier):
                delete_refit(plan, self.home)
                summary = with_run_details(plan, self.home, earlier)
            else:
                # A run that adds no trials must not lose the study's comparison.
                if earlier and earlier.compared and earlier.result["trials"] == len(trials):
                    self.plan = _with_comparison(plan, earlier)
                summary = self._score_and_log(optuna_study, trials, revision)

            from studies.runs.mlflow_pages import make_current

            summary = make_current(self._experiments, plan.study.title, self.home, summary)
            self.home.write_summary(summary)
            return summary

    @cached_property
    def _training(self) -> Training:
        """The tuner and the untuned models. The first access starts the worker processes."""
        warm_up(self.cores)
        from studies.runs.candidates import Procedure, Training

        training = Training(Procedure.of(self.plan), self.plan.train, self.cores)
        # A worker imports MLflow and makes a new database, while this process tunes.
        self._database_task = self.cores.start(partial(_prepare_database, self.tracking_uri))
        return training

    @cached_property
    def _experiments(self) -> Experiments:
        """The study's runs in MLflow. The first access imports MLflow."""
        self.show_step("Opening MLflow")
        from studies.runs.mlflow_pages import Experiments
        from wrf.tracking.session import mlflow_session

        self.mlflow_sessions.enter_context(mlflow_session())
        if self._database_task:
            self._database_task.result()
        return Experiments.open(self.plan, self.tracking_uri)

    def _tune(self, optuna_study: optuna.Study) -> None:
        plan, n_finished = self.plan, len(complete_trials(optuna_study))
        warn_of_kept_trials(optuna_study, plan.options.sampler)
        if plan.why_too_few or n_finished >= plan.trials:
            return
        if n_finished:
            self.show_step(f"Resuming after trial {n_finished}")
        self.show_step("Growing a forest for each fold")
        self._training.tuner.run(
            self.store,
            optuna_study,
            plan.trials,
            plan.options.sampler,
            progress=lambda n_done: self.show_step(f"Tuning: {n_done} of {plan.trials}"),
        )

    def _is_complete(self, summary: StudySummary) -> bool:
        """Whether the study's files and MLflow runs all exist, with any comparison requested."""
        options = self.plan.options
        has_comparison = comparison_settings(options).items() <= summary.compared.items()
        if options.compare and not has_comparison:
            return False
        if not summary.run_ids or self.home.damaged_files(summary):
            return False
        logged_run_ids = self._experiments.main.run_ids() | self._experiments.trials.run_ids()
        return set(summary.run_ids) <= logged_run_ids

    def _score_and_log(
        self, optuna_study: optuna.Study, trials: list[FrozenTrial], revision: str
    ) -> StudySummary:
        """Score and compare the models, write the report, store the study, and log it."""
        from studies.runs.candidates import Tuned
        from studies.runs.comparison import compare
        from studies.runs.figures import start_drawing_images
        from studies.runs.scoring import (
            choose_and_refit,
            least_fitness,
            outcome_without_forests,
            score_models,
        )
        from studies.runs.sections import Report

        plan, show_step, cores = self.plan, self.show_step, self.cores
        models, image_tasks, comparison = {}, [], None
        with one_blas_thread():
            if plan.why_too_few:
                outcome = outcome_without_forests(plan, cores)
            else:
                show_step("Weighting the trees")
                tuned = Tuned(self._training, trials)
                models = score_models(plan, tuned, cores, show_step, self.store, revision)
                image_tasks = start_drawing_images(plan, models, least_fitness(models), cores)
                show_step("Refitting the model that answers on all rows, and checking its bound")
                outcome = choose_and_refit(plan, trials, models, cores)
                if plan.options.compare:
                    comparison = compare(outcome, tuned, optuna_study, revision, show_step, cores)
                    models = comparison.models
                    new_models = {key: models[key] for key in models if key not in outcome.models}
                    best_fitness = least_fitness(models)
                    image_tasks += start_drawing_images(plan, new_models, best_fitness, cores)
            report = Report(outcome, comparison, cores)
            experiments = self._experiments  # MLflow is imported while the workers draw

            from studies.runs.mlflow_runs import log_study, log_trials

            show_step("Writing the report")
            report.finish()
            # A hundred trials take as long to log as all the other runs, so a worker logs them.
            log = partial(log_trials, experiments.trials.destination, trials)
            trials_task = cores.start(log, first=True)
            summary = self._write_to_home(outcome, comparison, report, revision)
            show_step("Logging to MLflow")
            runs, model_path = experiments.main, self.home.folder_of(plan.name) / MODEL
            summary = log_study(runs, summary, outcome, models, report, image_tasks, model_path)
            return replace(summary, run_ids=sorted(runs.run_ids() | trials_task.result()))

    def _write_to_home(
        self, outcome: Outcome, comparison: Comparison | None, report: Report, revision: str
    ) -> StudySummary:
        """Store the study in the home. It then answers questions, even if the logging fails."""
        from studies.report.evidence import save_sections
        from studies.runs.papers import comparison_result

        result = result_of(outcome) | report.as_json()
        files: dict[str, Callable[[Path], object]] = {
            SECTIONS: partial(save_sections, report.sections_to_store),
            REPORT: partial(Path.write_bytes, data=report.html.encode()),
        }
        summary = write_study(self.plan, self.home, outcome.predictor, files, revision, result)
        if comparison:
            compared = comparison_result(outcome, comparison, result["summary"])
            summary = replace(summary, compared=compared)
        self.home.write_summary(summary)
        return summary


def _revision(plan: Plan, trials: list[FrozenTrial]) -> str:
    """A digest of all that the models and the report are made from."""
    # The user's decisions are included, since the model and the report hold the open points.
    decisions = [each.as_toml() for each in plan.options.decisions.entries]
    other_parts = (METHOD, plan.swarm_rules, plan.additions, *plan.records.notes, *decisions)
    trial_params = [trial.params for trial in trials]
    return fingerprint(plan.identity, trial_params, plan.records.days, other_parts)[:8]


def _prepare_database(uri: str) -> None:
    from wrf.tracking.database import prepare

    prepare(uri)


def _with_comparison(plan: Plan, earlier: StudySummary) -> Plan:
    """The plan, set to repeat the `earlier` comparison unless it asks for one of its own."""
    if plan.options.compare:
        return plan
    earlier_options = {key: earlier.compared[key] for key in ("repeats", "sampler_seeds")}
    return replace(plan, options=replace(plan.options, compare=True, **earlier_options))


def _notes_on_missing_additions(plan: Plan, earlier: StudySummary) -> list[str]:
    """A note, if the last run had rivals, weightings or metrics that this one lacks."""
    missing = [name for name in earlier.result.get("added", []) if name not in plan.options.added]
    if not missing:
        return []
    return [
        f"This study was last run with your own {', '.join(missing)}, which this run lacks. So its "
        "report no longer has them; their runs stay in MLflow, marked as superseded."
    ]


def _links(summary: StudySummary, home: Home, tracking_uri: str) -> dict[str, str]:
    """The links to MLflow. For the home's own database, they use the `ui` command's port."""
    from wrf.tracking.ui import DEFAULT_PORT, on_port, port_of

    if tracking_uri != sqlite_url(home.mlflow_db):
        return summary.result["links"]
    port = port_of(home.mlflow_db) or summary.site_options.get("port", DEFAULT_PORT)
    return on_port(summary.result["links"], port)


@contextmanager
def _explaining_failures(storage_url: str, tracking_uri: str) -> Iterator[None]:
    """Turn a failure of a disk, a database or a server into a message that holds no password."""
    try:
        yield
    except InputError:
        raise
    except Exception as failure:
        from wrf.tracking.runs import MlflowException

        error_types = (*_STORAGE_ERRORS, MlflowException)
        if not isinstance(failure, error_types):
            raise
        cause: BaseException = failure
        while isinstance(cause.__cause__, error_types):
            cause = cause.__cause__
        if isinstance(cause, DBAPIError):
            cause = cause.orig or cause
        message = without_passwords(str(cause).strip(), storage_url, tracking_uri)
        reason = message.partition("\n")[0]
        raise InputError(
            f"Could not store the study: {reason.rstrip('.')}. Its trials go to "
            f"{masked(storage_url)} and its runs to {masked(tracking_uri)}. Nothing finished is "
            "lost: put this right, and the same command will resume."
        ) from None
