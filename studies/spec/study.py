"""What a study declares. Nothing heavy is imported here, so that --help stays quick."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar, runtime_checkable

from studies.findings import Finding, at_level, texts
from studies.records.layout import Layout

if TYPE_CHECKING:
    import click
    import pandas as pd
    from matplotlib.figure import Figure

    from studies.findings import Finding
    from studies.records.records import Records, Schema
    from wrf.typing import Regressor


# JOINED field: What the shared workflow asks of a field, and of the model that is saved for use.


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
        """Predict each row, with a bound.

        Parameters
        ----------
        X
            The planned rows.
        confidence
            The share of new measurements for which the bound should hold.

        Returns
        -------
        `prediction`, `upper` or `lower`, and `outside`, on the index of `X`.
        """

    def cautions(self, X: pd.DataFrame, confidence: float = 0.95) -> list[str]:
        """What to know before acting on `predict`.

        Parameters
        ----------
        X, confidence
            As for `predict`.

        Returns
        -------
        Sentences.
        """

    def summary(self) -> list[str]:
        """What the model has found.

        Returns
        -------
        A few sentences, for the terminal and the report.
        """


def findings_of_fit(records: Records, predictor: Predictor) -> tuple[Finding, ...]:
    """Those of reading the records, and the predictor's own `findings` on them if it has any."""
    return tuple(dict.fromkeys([*records.findings, *getattr(predictor, "findings", ())]))


Answering = TypeVar("Answering", bound=Predictor)
"""The class of a field's model for use."""


class Field(Protocol[Answering]):
    """What one field of engineering knows. Thin records never make these methods fail.

    `examples/piles.py` has a whole one.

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
        """The field's own models, which compete with the weighted forests.

        Parameters
        ----------
        schema
            The records' columns.
        seed, n_jobs
            The study's seed, and the threads that a model may use.

        Returns
        -------
        Unfitted estimators, by name. One that has `fit_records` is given whole records, with their
        dates and censored rows.
        """

    def fit(
        self, records: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> Answering:
        """Put a bound on a model.

        Parameters
        ----------
        records, model
            The records, and the model that has been fitted on exactly those.
        seed, n_jobs
            As for `models`.

        Returns
        -------
        The model for use.
        """

    def assess(
        self, train: Records, test: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """Check how often the 95% bound holds on rows that it has not seen.

        Parameters
        ----------
        train, test
            The training rows and the held-out ones.
        model
            It has been fitted on `train`.
        seed, n_jobs
            As for `models`.

        Returns
        -------
        `where`, `rows` and `coverage`, for each part of the records that was checked.
        """

    def sections(self, predictor: Answering, records: Records) -> list[Section]:
        """The field's part of the report.

        Parameters
        ----------
        predictor, records
            The model for use, and the records that it was fitted on.

        Returns
        -------
        The sections, in order.
        """


# JOINED study: What a study declares. Nothing heavy is imported here, so that --help stays quick.

SHIPPED = ("ppv", "airblast", "backfill", "general")
"""The studies that come with the package. They may share a home, and its site.toml."""


def shipped(name: str) -> Study:
    """One of those, for code that it is itself built on."""
    return pkgutil.resolve_name(f"studies.{name}:STUDY")


@dataclass(frozen=True)
class Study(Generic[Answering]):
    """One application of the shared workflow, such as `studies.ppv.STUDY`.

    Parameters
    ----------
    name, title
        Its name in the home folder, and in the report.
    layout
        How to find the columns in a user's table.
    folds
        Of cross-validation, unless a run gives others.
    field
        Returns what the field knows: its models, its bound and its part of the report.
    simulate
        Returns a simulated table for a seed, for runs without --data.
    commands
        The study's own questions, beside the shared commands.
    program
        How its commands are started, for the messages that suggest one.
    disclaimer
        Printed in the report.
    own_model
        The one of its field's `models` that always answers, and that needs no forests beside it.
        Without one, the model with the least cross-validated error answers.
    model_names
        Each of its field's `models` by name, and what it is in a few words.
    own_model_yields
        Whether, on these training records, the best rival answers unless it is clearly worse.
    learns_from_floors
        Whether its own model can answer when every result lay below what could be measured.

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
    field: Callable[[], Field[Answering]]
    simulate: Callable[[int], pd.DataFrame] | None = None
    commands: tuple[click.Command, ...] = ()
    program: str = "python YOUR_SCRIPT"
    disclaimer: str = "It is a planning aid: the site's permit and its engineer govern."
    own_model: str | None = None
    model_names: tuple[tuple[str, str], ...] = ()
    own_model_yields: Callable[[Records], bool] | None = None
    learns_from_floors: bool = False


# JOINED section: A part of the report.


@dataclass(frozen=True)
class Section:
    """Plain text, tables and figures. Captions are the keys, and name the logged files too."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Shown without their index."""
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    """Each is drawn when it is needed, so that they are not all in memory at once."""
    numbers: dict[str, pd.DataFrame] = field(default_factory=dict)
    """For a table whose cells join a number to a mark or a range: the same in plain numbers."""


def by_file_name(captions: Iterable[str]) -> dict[str, str]:
    """The captions, each under a plain name of its own."""
    named: dict[str, str] = {}
    for caption in captions:
        name = re.sub(r"[^a-z0-9]+", "_", caption.lower()).strip("_")[:80] or "untitled"
        named[f"{name}__{len(named)}" if name in named else name] = caption
    return named


ANSWER_IN_DETAIL = "The answer in detail"


def _empty_table() -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame()


@dataclass(frozen=True)
class Advice:
    """All text is in whole sentences, for a reader who knows no statistics."""

    title: str
    answer: list[str]
    """The first sentence is the one to remember."""
    caption: str = ""
    table: pd.DataFrame = field(default_factory=_empty_table)
    """The rows that matter most come first, since a long one is continued overleaf."""
    numbers: pd.DataFrame | None = None
    """The same in plain numbers, if its cells join a number to a mark."""
    key: list[str] = field(default_factory=list)
    """How to read the table."""
    basis: list[str] = field(default_factory=list)
    """What the answer rests on."""
    findings: list[Finding] = field(default_factory=list)
    """Those of these records and this question, the gravest first."""
    not_for: list[str] = field(default_factory=list)
    """What the answer may not be used for, each to follow the words "Not for"."""
    amounts: list[str] = field(default_factory=list)
    """The columns, beside the target, whose units a reader needs."""
    terms: dict[str, str] = field(default_factory=dict)
    """The field's own words, spelled out."""
    detail: Section = field(default_factory=lambda: Section(ANSWER_IN_DETAIL))
    next_steps: dict[str, list[str]] = field(default_factory=dict)
    """What to do next → the words of that command, after the program's name."""

    @property
    def cautions(self) -> list[str]:
        return texts(at_level(self.findings, "caution"))


@runtime_checkable
class Advises(Protocol):
    """A field that answers a question of its own, and not only with predictions."""

    def advice(self, predictor: object, **asked: object) -> Advice:
        """`asked` holds the options of the field's `report` command. With none, give examples."""
