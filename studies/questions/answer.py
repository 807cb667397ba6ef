"""The answer for planned rows: a table and its findings, which are worked out together."""

from dataclasses import dataclass

import pandas as pd

from studies.findings import Finding, HasFindings


@dataclass(frozen=True)
class Answer(HasFindings):
    """A predictor's `answer` returns it. Its `predict` is the table, and `cautions` the notes."""

    table: pd.DataFrame
    findings: list[Finding]
