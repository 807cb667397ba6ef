"""What a study declares, and what the shared workflow asks of its field.

A field is a branch of engineering, such as blasting. The home is the user's folder of studies. A
bound is a one-sided limit that a new measurement stays within, at a stated confidence.

Nothing slow is imported here, so that --help stays quick.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from studies.findings import Finding, at_level, texts
from studies.records.layout import Layout

if TYPE_CHECKING:
    import click
    import pandas as pd
    from matplotlib.figure import Figure

    from studies.records.records import Records, Schema
    from wrf.typing import Regressor

SHIPPED = ("ppv", "airblast", "backfill", "general")
"""The studies that come with the package. They may share a home, and its site.toml."""

ANSWER_IN_DETAIL = "The answer in detail"
"""The title of the section after the report's first page."""

PredictorT = TypeVar("PredictorT", bound="Predictor")


@dataclass(frozen=True)
class Study(Generic[PredictorT]):
    """One application of the shared workflow, such as `studies.ppv.STUDY`.

    Parameters
    ----------
    name, title
        A short name for this kind of study, such as "ppv", and its heading in the report.
    layout
        How to find the columns in a user's table.
    folds
        The number of cross-validation folds, unless a run gives another.
    field
        Returns the `Field`: its models, its bound and its part of the report.
    simulate
        Returns a simulated table for a seed, for runs without --data.
    commands
        The commands that only this study has, beside the shared ones.
    program
        How its commands are started, for the messages that suggest one.
    disclaimer
        Printed in the report.
    field_model
        The name of the model in `Field.models` that answers, subject to `field_model_must_win`.
        It needs no forests, so it answers on few records too. If it is None, the model with the
        least cross-validated error answers, among those that can be saved.
    model_names
        For each model in `Field.models`, a pair: its name, and a description in a few words.
    field_model_must_win
        A function that says whether, on the given training records, `field_model` must clearly beat
        the best other model in order to answer.
    fits_all_left_censored
        Whether `field_model` can answer when every result is left-censored, such as readings
        that are all below the monitor's trigger level.

    Examples
    --------
    >>> import studies.general
    >>> capacity = studies.Role("target", "capacity", ("capacity",), required=True)
    >>> layout = Layout(capacity, roles=(), group=studies.Role("group", "site", text=True))
    >>> piles = Study("piles", "Pile capacity", layout, folds=4, field=studies.general.STUDY.field)
    """

    name: str
    title: str
    layout: Layout
    folds: int
    field: Callable[[], Field[PredictorT]]
    simulate: Callable[[int], pd.DataFrame] | None = None
    commands: tuple[click.Command, ...] = ()
    program: str = "python YOUR_SCRIPT"
    disclaimer: str = "It is a planning aid: the site's permit and its engineer govern."
    field_model: str | None = None
    model_names: tuple[tuple[str, str], ...] = ()
    field_model_must_win: Callable[[Records], bool] | None = None
    fits_all_left_censored: bool = False


class Field(Protocol[PredictorT]):
    """A field's models, bound and report sections. `examples/piles.py` has a full example.

    In each method, `schema` describes the records' columns, `seed` is the study's seed, and
    `n_jobs` is the number of threads that a model may use.
    No method may fail for having too few records.

    A field may also have a method `advice(predictor, **options)`. It returns the `Advice` for the
    report's first page. The options are the `report` command's; without any it gives an example.

    Examples
    --------
    A run asks its field for these, in this order:

    >>> import studies.ppv
    >>> field, records = studies.ppv.STUDY.field(), studies.load(studies.ppv.STUDY).records
    >>> model = field.models(records.schema, seed=0, n_jobs=1)["site_model"].fit_records(records)
    >>> train, test = records.take(list(range(8))), records.take(list(range(8, 12)))
    >>> list(field.assess(train, test, model, seed=0, n_jobs=1))
    ['where', 'rows', 'coverage']
    >>> predictor = field.fit(records, model, seed=0, n_jobs=1)
    >>> sections = field.sections(predictor, records)
    """

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Regressor]:
        """The field's estimators by name, unfitted, to compete with the weighted forests.

        An estimator with `fit_records` is given whole records, with dates and censored rows.
        """

    def fit(
        self, records: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> PredictorT:
        """The predictor that answers: `model`, already fitted on `records`, with a bound added."""

    def assess(
        self, train: Records, test: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """How often the 95% bound holds on rows that it was not fitted on.

        `model` was fitted on `train`, so it can be checked on `test`. A field may instead join the
        two parts, and refit to predict later rows from earlier ones.

        The table has a row for each subset that was checked: `where` describes the subset, `rows`
        is its size, and `coverage` is the fraction of its rows that stayed within the bound.
        """

    def sections(self, predictor: PredictorT, records: Records) -> list[Section]:
        """The field's part of the report on `predictor`, which was fitted on `records`."""


class Predictor(Protocol):
    """What `studies.load` returns: a model with its bound. Each field adds its own questions.

    A class of your own needs a tag: see `studies.stored`, and `examples/piles.py`.

    Examples
    --------
    >>> import pandas as pd
    >>> import studies.ppv
    >>> model = studies.load(studies.ppv.STUDY)
    >>> planned = pd.DataFrame({"distance": [400], "charge": [60]})
    >>> list(model.predict(planned))
    ['prediction', 'upper', 'outside']
    >>> notes = model.summary() + model.cautions(planned)
    """

    @property
    def schema(self) -> Schema:
        """The records' columns, with their roles and units."""

    def predict(self, X: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
        """The columns `prediction`, `upper` or `lower`, and `outside`, for the planned rows `X`.

        `outside` marks a row that lies outside the range of the records.
        `confidence` is the fraction of new measurements for which the bound should hold.
        """

    def cautions(self, X: pd.DataFrame, confidence: float = 0.95) -> list[str]:
        """What to know before acting on `predict` for the same `X` and `confidence`."""

    def summary(self) -> list[str]:
        """A few sentences on what the model has found, for the terminal and the report."""


@dataclass(frozen=True)
class Section:
    """A part of the report. Captions are the keys of tables and figures, and name their files."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The tables are shown without their index."""
    figures: Mapping[str, Callable[[], Figure]] = field(default_factory=dict)
    """A figure is drawn only when needed, so that the figures are not all in memory at once."""
    numbers: dict[str, pd.DataFrame] = field(default_factory=dict)
    """For export, a numeric copy of each table whose cells are text such as "12*" or a range."""


def _empty_table() -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame()


@dataclass(frozen=True)
class Advice:
    """A field's answer on the report's first page, for a reader who knows no statistics."""

    title: str
    answer: list[str]
    """Whole sentences, of which the first is set in bold."""
    caption: str = ""
    """The table's caption."""
    table: pd.DataFrame = field(default_factory=_empty_table)
    """The rows that matter most come first, since a long table continues on the next page."""
    numbers: pd.DataFrame | None = None
    """For export, a numeric copy of the table, if its cells are text such as "12*"."""
    table_notes: list[str] = field(default_factory=list)
    """Sentences under the table, on how to read it."""
    basis: list[str] = field(default_factory=list)
    """Sentences on the data and the assumptions behind the answer."""
    findings: list[Finding] = field(default_factory=list)
    """Cautions and other messages on these records and this question, the most serious first."""
    not_for: list[str] = field(default_factory=list)
    """What the answer may not be used for, each to follow the words "Not for"."""
    amounts: list[str] = field(default_factory=list)
    """The headings of the inputs whose values the answer quotes. A missing unit gets a caution."""
    terms: dict[str, str] = field(default_factory=dict)
    """The field's technical terms, and what each means."""
    detail: Section = field(default_factory=lambda: Section(ANSWER_IN_DETAIL))
    """The section that follows the first page."""
    next_steps: dict[str, list[str]] = field(default_factory=dict)
    """A description of each next step → the arguments of the command that takes it."""

    @property
    def cautions(self) -> list[str]:
        return texts(at_level(self.findings, "caution"))


def shipped(name: str) -> Study:
    """The `SHIPPED` study of this name. It is imported only now, which avoids an import cycle."""
    return pkgutil.resolve_name(f"studies.{name}:STUDY")


def findings_of_fit(records: Records, predictor: Predictor) -> tuple[Finding, ...]:
    """The findings from reading the records, and the predictor's `findings` if it has any."""
    return tuple(dict.fromkeys([*records.findings, *getattr(predictor, "findings", ())]))
