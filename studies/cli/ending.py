"""How a run ends in the terminal: the models, then the answer, then the next command to type."""

from pathlib import Path
from typing import Any

import oslex
import pandas as pd

from studies.cli.output import print_findings, print_table, say
from studies.cli.ui import print_links
from studies.findings import Finding, at_level, texts
from studies.report.model_names import in_few_words
from studies.spec.options import Options
from studies.spec.study import Study
from studies.store.answering import pick
from studies.store.home import Home
from wrf.errors import InputError


def print_ending(study: Study, options: Options, result: dict[str, Any]) -> None:
    """`result` is what --json prints."""
    advice = result["advice"]
    _print_models(study, result)
    in_advice = {*advice["answer"], *advice["notes"]}
    say("\n".join([*(each for each in result["summary"] if each not in in_advice), ""]))
    print_links(result, Path(options.home))
    findings = list(map(Finding.from_json, result["findings"]))
    cautions = texts(at_level(findings, "caution"))
    basis = [each for each in advice["notes"] if each not in cautions]
    say("\n".join(["", "WHAT THE ANSWER RESTS ON", *basis]))
    answer = "\n".join(["", advice["title"].upper(), *advice["answer"], ""])
    if advice["table"]:
        print_table(pd.DataFrame(advice["table"]), answer)
        say("\n".join(["", *advice["key"], ""]) if advice["key"] else "")
    else:
        say(answer)
    print_findings(at_level(findings, "caution", "detail"), say)
    say(f"Report: {result['report']}")
    where = _way_to(study, Path(options.home), result["study"])
    for purpose, words in advice["next_steps"].items():
        say(f"Next, {purpose}:\n  {study.program} {oslex.join([*words, *where])}")
    if points := at_level(findings, "open"):
        say("")
        print_findings(points, say)


def _print_models(study: Study, result: dict[str, Any]) -> None:
    if not result["models"]:
        say(f"\nStudy {result['study']}")
        return
    unit = f", errors in {result['unit']}" if result["unit"] else ""
    title = f"\nStudy {result['study']}: {result['trials']} trials{unit}"
    print_table(models_table(study, result), title)
    say("")


def models_table(study: Study, result: dict[str, Any]) -> pd.DataFrame:
    """The best first."""
    table = pd.DataFrame(
        {
            "model": name,
            "what it is": in_few_words(name, study, result.get("added", [])),
            "CV RMSE": scores["cv"]["rmse"],
            "test RMSE": scores["test"]["rmse"],
            "test R²": scores["test"]["r2"],
        }
        for name, scores in result["models"].items()
    )
    return table.sort_values("CV RMSE", kind="stable")


def _way_to(study: Study, home: Path, name: str) -> list[str]:
    """The options without which a question would not reach this study."""
    words = [] if home == Path() else ["--home", str(home)]
    try:
        is_default = pick(Home(home), study.name, None).name == name
    except InputError:
        is_default = False
    return words if is_default else [*words, "--study", name]
