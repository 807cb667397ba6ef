"""The page of the study: its run, its models, its report and MLflow."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict

from flask import current_app, g, jsonify, request
from flask.typing import ResponseReturnValue

from studies.app.asking import Asking
from studies.app.forms import Field, labels_of, words_of
from studies.app.pages.frame import download, go, in_turn, of_site, show
from studies.app.pages.question import file_of, typed_in
from studies.app.questions import Output, Question
from studies.app.runs import Programs
from studies.app.showing import Shown
from studies.app.sites import Site
from studies.findings import at_level
from studies.spec.options import Options
from wrf.errors import InputError

_REPORT = Question("Report", "", "", "report", lambda known: [], {})


@of_site.route("/study", methods=["GET", "POST"])
@in_turn
def study(site: Site) -> ResponseReturnValue:
    from studies.cli.run_output import models_table

    programs, mistakes = _programs(), {}
    usual = site.file.options.get("trials", Options.trials)
    hint = f"How many settings of the forest to try. By default, {usual}."
    field = Field("trials", "Trials", hint, "number")
    g.labels, typed = labels_of([field]), typed_in([field], request.form)
    if request.form.get("action") == "stop":
        programs.stop_run(site)
        return go("site.study")
    if request.method == "POST" and site.sheet:
        try:
            words_of([field], typed)
            if trials := typed.get("trials", "").strip():
                _check_trials(trials)
            programs.start_run(site, trials)
            return go("site.study")
        except InputError as refusal:
            mistakes[field.name] = str(refusal)
    progress, last = programs.progress(site), next(iter(site.home.current(site.study.name)), None)
    models = None
    if last and last.result.get("models"):
        unit = f", with errors in {last.result['unit']}" if last.result.get("unit") else ""
        models = Shown.of(
            f"The models, the best first{unit}", models_table(site.study, last.result)
        )
    return show(
        "study",
        [models] if models else [],
        field=field,
        typed=typed or {"trials": progress.trials},
        mistakes=mistakes,
        progress=progress,
        may_stop=programs.is_ours(site),
        last=last,
        is_behind=last and _is_behind(site),
        models=models,
    )


def _check_trials(trials: str) -> None:
    if not trials.isdecimal():
        raise InputError(f"'{trials}' is not a whole number.")
    Options(trials=int(trials))


def _is_behind(site: Site) -> bool:
    """Whether the sheet, or what is said of it, has changed since the last run."""
    from studies.current import answering

    with suppress(InputError):
        current = answering(site.study, site.home, None)
        return bool(current.refit or at_level(current.provenance.findings, "open"))
    return True


@of_site.get("/study/progress")
def progress() -> ResponseReturnValue:
    return jsonify(asdict(_programs().progress(g.site)))


@of_site.get("/study/report")
@in_turn
def report(site: Site) -> ResponseReturnValue:
    from studies.current import answering
    from studies.home.folder import REPORT

    if "current" in request.args:
        return file_of(Asking(site, _REPORT), Output("Report", "output", ".html"), {})
    finished = answering(site.study, site.home, None, refits=False).finished
    content = (site.home.folder_of(finished.name) / REPORT).read_bytes()
    return download(content, "Report", ".html", to_save="save" in request.args)


@of_site.route("/study/mlflow", methods=["GET", "POST"])
@in_turn
def mlflow(site: Site) -> ResponseReturnValue:
    programs = _programs()
    if request.method == "POST":
        programs.start_mlflow(site)
        return go("site.mlflow")
    if not programs.has_mlflow(site):
        raise InputError("MLflow is not running. Open it from the Study page, after a run.")
    link = programs.mlflow_link(site)
    text = "This takes some seconds. It will open in this tab."
    page = show("message", title="Starting MLflow", text=text)
    page.headers["Refresh"] = f"0; url={link}" if link else "1"
    return page


def _programs() -> Programs:
    return current_app.config["PROGRAMS"]
