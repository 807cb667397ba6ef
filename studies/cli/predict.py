"""The `predict` command, and the options that a study's own questions share with it."""

from __future__ import annotations

import io
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from studies.cli.asking import Picked, with_finished_study
from studies.cli.options import A_FILE, Decorator, confidence_option, sheet_option, with_options
from studies.cli.writing import check_table_output, write_output
from studies.findings import caution
from studies.home.seals import PLACE_FOR_SEAL, sealed

_PART_OF_AN_ANSWER = [
    "early_results",
    "required",
    "chance_of_reaching",
    "upper_recent",
    "verdict",
    "as_measured",
    "chance_of_exceeding",
    "problem",
]
_DIGITS_TO_READ, _DIGITS_TO_KEEP = 4, 8


def predict_command(*field_options: Decorator) -> click.Command:
    """The `predict` command, for a study of your own.

    Parameters
    ----------
    field_options
        Further click options, whose values go to the predictor's `predict` and `cautions`.

    Returns
    -------
    A command for the study's `commands`.

    Examples
    --------
    >>> predict_command(click.option("--safety-factor", default=1.0)).name
    'predict'
    """

    @click.command()
    @click.option("--data", required=True, type=A_FILE, help="The planned rows.")
    @sheet_option
    @confidence_option
    @with_options(*field_options)
    @click.option("--output", type=A_FILE, help="Write here, not to standard output.")
    @with_finished_study
    def predict(
        picked: Picked,
        data: Path,
        sheet: str | None,
        confidence: float,
        output: Path | None,
        **asked: Any,
    ) -> None:
        """Add a prediction and its bound to each planned row, as CSV."""
        from studies.answers.rows import predict_planned
        from wrf.tables import write_csv

        if output:
            check_table_output(output, picked.home, data)
        picked.provenance.require_settled()
        layout = picked.study.layout
        found = predict_planned(picked.predictor, layout, data, confidence, asked, sheet)
        planned, answer = found.planned, found.answer
        picked.printer.add_findings(found.findings)
        is_read = output is None and sys.stdout.isatty()
        for name in answer.select_dtypes("float"):
            digits = _DIGITS_TO_READ if is_read else _DIGITS_TO_KEEP
            answer[name] = [float(f"{value:.{digits}g}") for value in answer[name].tolist()]
        answer["based_on"] = " ".join(picked.printer.provenance.sentences) + PLACE_FOR_SEAL
        # No part of an earlier answer may stay, or an old verdict would stand by a new bound.
        stale = [*answer, *(_PART_OF_AN_ANSWER if "outside" in planned.table else [])]
        echo = planned.table.drop(columns=stale, errors="ignore")
        if replaced := [name for name in planned.table if name not in echo]:
            gave_way = f"The file's own {', '.join(replaced)} gave way to this answer."
            picked.printer.add_findings([caution(gave_way)])
        if output:
            write_output(output, partial(write_csv, echo.join(answer)))
        else:
            text = io.StringIO()
            write_csv(echo.join(answer), text)
            sys.stdout.write(sealed(text.getvalue().encode(), ".csv").decode())

    return predict
