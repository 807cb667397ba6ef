"""A run from end to end. Whatever an earlier run finished is kept, and the rest is done now."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from studies.papers.edition import EDITION
from studies.running.cores import MOST_ROWS_SHARED, warm_up
from studies.running.failures import explained
from studies.running.keeping import run_now
from studies.running.tracker import Tracker
from studies.running.upgrading import after_upgrade
from studies.spec.options import options_from
from studies.spec.provenance import METHOD
from studies.spec.result import RunResult
from studies.spec.study import Study
from studies.store.home import REPORT, Home
from studies.store.site_file import read_site_file
from studies.store.summary import Finished
from studies.training.plan import Plan, gather_records
from wrf.databases.sqlite import absolute_url, sqlite_url
from wrf.databases.urls import masked
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.processes import SpareCores
from wrf.tuning.space import FIXABLE
from wrf.tuning.storage import Store, check_identity, rules_of
from wrf.tuning.trials import complete_trials, warn_of_kept_trials

if TYPE_CHECKING:
    from studies.tracking.experiments import Experiments
    from studies.training.candidates import Training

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
            from studies.training.additions import fingerprint_additions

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
    from wrf.tracking.ui import port_of
    from wrf.tracking.views import USUAL_PORT, on_port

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
        from studies.training.candidates import Procedure, Training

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
            from studies.tracking.current import make_current

            earlier = run_now(plan, home, earlier)
            home.record(earlier)
            return make_current(tracker.runs(plan), plan.study.title, home, earlier)
        if earlier and earlier.compared and earlier.result["trials"] == len(trials):
            plan = _with_comparison(plan, earlier)

        from studies.papers.comparison import compare
        from studies.report.page import start_report
        from studies.tracking.model_images import start_images
        from studies.training.candidates import Candidates
        from studies.training.choice import choose, optimum_of, score_models, without_forests
        from wrf.threads import one_blas_thread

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
            from studies.running.results import finish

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
