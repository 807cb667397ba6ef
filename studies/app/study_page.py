"""The Study screen: the run, its models, its report and MLflow."""

import re
from contextlib import suppress
from typing import Any

from flask import current_app, g, request
from flask.typing import ResponseReturnValue

from studies.app.forms import Field, filled_values, labels_of
from studies.app.question_page import send_output
from studies.app.questions import Output
from studies.app.rendering import TextTable, file_response, redirect_to, render_screen
from studies.app.sites import Site
from studies.cli.run_output import models_table
from studies.current import answering
from studies.findings import at_level
from studies.home.folder import REPORT
from studies.report.wording import in_few_words
from studies.spec.options import Options
from wrf.errors import InputError

# In the sentences of a run's summary, these words are followed by a model's short name.
_MODEL_IN_A_SENTENCE = re.compile(r"\b(answers is|that of|But|so) (\w+)")


def study(site: Site) -> ResponseReturnValue:
    """Show the last run, after starting or stopping one if the form asks."""
    subprocesses = current_app.config["SUBPROCESSES"]
    default_trials = site.toml.options.get("trials", Options.trials)
    hint = f"How many settings of the forest to try. By default, {default_trials}."
    trials_field = Field("trials", "Trials", hint, "number")
    g.labels = labels_of(
        [trials_field]
    )  # messages name the field by its label, and not as --trials
    typed = filled_values([trials_field], request.form)
    mistakes = {}
    if request.form.get("action") == "stop":
        subprocesses.stop_run(site)
        return redirect_to("study")
    if request.method == "POST" and site.sheet:
        try:
            trials = typed.get("trials", "")
            if trials and not trials.isdecimal():
                raise InputError(f"'{trials}' is not a whole number.")
            Options(trials=int(trials or Options.trials))  # refuses a number that is out of range
            subprocesses.start_run(site, trials)
            return redirect_to("study")
        except InputError as refusal:
            mistakes[trials_field.name] = str(refusal)
    progress = subprocesses.progress(site)
    last_study = next(iter(site.home.latest_per_site(site.study.name)), None)
    result = last_study.result if last_study else {}
    models = _models_table(site, result) if result.get("models") else None
    return render_screen(
        "study",
        [models] if models else [],
        field=trials_field,
        typed=typed or {"trials": progress.trials},
        mistakes=mistakes,
        progress=progress,
        may_stop=subprocesses.has_live_run(site),
        last_study=last_study,
        is_outdated=bool(last_study) and _is_outdated(site),
        models=models,
        summary=_summary(site, result),
    )


def _models_table(site: Site, result: dict[str, Any]) -> TextTable:
    """The models, each under its description. The last column has the short name used in MLflow."""
    table = models_table(site.study, result)
    short_names = table["model"]
    table["model"] = [text[0].upper() + text[1:] for text in table.pop("what it is")]
    table["short name"] = short_names
    unit_remark = f", with errors in {result['unit']}" if result.get("unit") else ""
    return TextTable.from_frame(f"The models, the best first{unit_remark}", table)


def _summary(site: Site, result: dict[str, Any]) -> list[str]:
    """The run's sentences on its models, with the main models described, and not named."""

    def with_description(match: re.Match[str]) -> str:
        preceding_words, name = match.groups()
        # The main models are the one that answers questions, and the best in cross-validation.
        if name not in (result.get("answering"), result.get("chosen")):
            return match[0]
        return f"{preceding_words} “{in_few_words(name, site.study, result.get('added', []))}”"

    # The summary also answers the run's own question, which this screen does not show.
    answer_sentences = result.get("advice", {}).get("answer", [])
    sentences = [each for each in result.get("summary", []) if each not in answer_sentences]
    return [_MODEL_IN_A_SENTENCE.sub(with_description, each) for each in sentences]


def _is_outdated(site: Site) -> bool:
    """Whether questions need a refit of the last run's model, or are refused altogether."""
    with suppress(InputError):
        current = answering(site.study, site.home)
        return bool(current.refit or at_level(current.provenance.findings, "open"))
    return True


def report(site: Site) -> ResponseReturnValue:
    """The report of the last run or, with `current` in the address, of the sheet as it is now."""
    if "current" in request.args:
        arguments = ["report", f"--home={site.folder}"]
        return send_output(site.study, arguments, Output("Report", "output", ".html"))
    summary = answering(site.study, site.home, refits=False).summary
    content = (site.home.folder_of(summary.name) / REPORT).read_bytes()
    return file_response(content, "Report", ".html")


def mlflow(site: Site) -> ResponseReturnValue:
    """POST starts MLflow. GET shows a notice, which reloads until it can redirect to MLflow."""
    subprocesses = current_app.config["SUBPROCESSES"]
    if request.method == "POST":
        subprocesses.start_mlflow(site)
        return redirect_to("mlflow")
    if not subprocesses.has_live_mlflow(site):
        raise InputError("MLflow is not running. Open it from the Study page, after a run.")
    link = subprocesses.mlflow_link(site)
    text = "This takes some seconds. It will open in this tab."
    page = render_screen("message", title="Starting MLflow", text=text)
    page.headers["Refresh"] = f"0; url={link}" if link else "1"
    return page
