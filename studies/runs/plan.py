"""What a run will do, worked out and checked before anything is written.

A censored result is only a limit on the true value, such as a reading below a monitor's trigger
level. A swarm is an optimiser of the forest's tree weights, and a rival is an untuned model.
"""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from studies.records.held_out import FEWEST_GROUPS, FEWEST_ROWS
from studies.records.reading import read_records
from studies.records.records import Records
from studies.samples import is_sample
from studies.spec.options import Options
from studies.spec.study import Study
from wrf.choices import name_of
from wrf.data.splits import Split, hold_out
from wrf.errors import InputError
from wrf.identity import file_digest, fingerprint
from wrf.tuning.space import FIXABLE, SearchSpace, identity_of


@dataclass(frozen=True)
class Plan:
    """A study's records and options, and the split, identity and name derived from them."""

    study: Study
    """The kind of study, such as `studies.ppv.STUDY`. `Plan.name` names it on these records."""
    options: Options
    records: Records
    original_swarm_rules: str = "published"
    """What `swarm_rules` was when the study was first run, so that a resumed study keeps them."""
    additions: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each rival, weighting and metric that the user added."""
    data_digest: str | None = None
    """The data file's digest. It is taken once, since the user may edit the file during a run."""

    def __post_init__(self) -> None:
        if self.data_path and self.data_digest is None:
            object.__setattr__(self, "data_digest", file_digest(self.data_path))
        records = self.records
        # Python gives the undecodable bytes of a file's name as surrogates.
        if any("\ud800" <= character <= "\udfff" for character in records.source):
            raise InputError(f"The name of {records.source} is not valid UTF-8. Rename the file.")
        is_all_left_censored = (records.censoring < 0).all()  # each true value is below its limit
        is_usable_though_censored = is_all_left_censored and self.study.fits_all_left_censored
        if not (len(self.measured) or is_usable_though_censored):
            raise InputError(f"{records.source} has no measured value, but only bounds on them.")
        if len(records) >= FEWEST_ROWS and not (np.ptp(records.y) or is_usable_though_censored):
            raise InputError(f"{records.schema.target!r} never varies: there is nothing to model.")
        if self.options.split_column and not all(map(len, self.split)):
            raise InputError(
                f"'{self.options.split_column}' marks {len(self.split[0]):,} measured rows for "
                f"training and {len(self.split[1]):,} for testing. Mark some for each."
            )
        # With too few records for forests, a field's model, such as the site model, may answer.
        if self.why_too_few and (self._asks_for_forests or not self.study.field_model):
            raise InputError(self.why_too_few)

    @property
    def _asks_for_forests(self) -> bool:
        """Whether an option was given that only makes sense if the forests are tuned."""
        options = self.options
        fixes_hyperparameter = any(getattr(options.space, name) is not None for name in FIXABLE)
        needs_scoring = options.compare or options.split_column or options.added
        return bool(fixes_hyperparameter or needs_scoring or self.folds > self.study.folds)

    @cached_property
    def why_too_few(self) -> str | None:
        """Why forests cannot be tuned and scored on these records, if they cannot."""
        records, n_groups = self.measured, len(np.unique(self.measured.groups))
        if len(records) < FEWEST_ROWS:
            return (
                f"Too few rows: {records.source} has {len(records)} with a measured value, and "
                f"the forests need at least {FEWEST_ROWS}."
            )
        if n_groups < FEWEST_GROUPS or len(np.unique(self.train.groups)) < self.folds:
            return (
                f"Too few independent rows: {records.source} has {n_groups} groups of rows that "
                f"belong together, too few for a held-out part and {self.folds} folds. Add "
                "records, or lower --folds."
            )
        return None

    @property
    def folds(self) -> int:
        return self.options.folds or self.study.folds

    @property
    def trials(self) -> int:
        """The number of trials to run, which is 1 if every hyperparameter is fixed."""
        return self.options.space.trials_worth_running(self.options.trials)

    @property
    def swarm_rules(self) -> str:
        """The update equations of the swarms that weight the trees: "published" or "improved"."""
        return self.options.swarm_rules or self.original_swarm_rules

    @cached_property
    def measured(self) -> Records:
        """The uncensored rows, on which models are scored."""
        return self.records.measured

    @cached_property
    def split(self) -> Split:
        """The indices of the training rows and of the test rows, among the measured rows."""
        if self.records.test_lines is not None:
            is_test = np.isin(self.measured.lines, self.records.test_lines)
            return np.flatnonzero(~is_test), np.flatnonzero(is_test)
        return hold_out(self.measured.groups, self.options.test_size, self.options.seed)

    @cached_property
    def train(self) -> Records:
        return self.measured.take(self.split[0])

    @cached_property
    def test(self) -> Records:
        return self.measured.take(self.split[1])

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The records' fingerprint and the options that make this a different study.

        The number of trials, the user's rivals and metrics, and `compare` only extend a study.
        """
        schema, options = self.records.schema, self.options
        n_rows = len(self.measured if self.why_too_few else self.train)
        max_depth = options.space.depth_for(n_rows or 1)
        # Only these fields are hashed, so that adding one to `Schema` renames no stored study.
        columns = (schema.target, schema.inputs, schema.group, schema.roles, schema.units)
        identity: dict[str, Any] = {
            "kind": self.study.name,
            "data": self.records.fingerprint,
            "columns": fingerprint(columns)[:16],
            "folds": self.folds,
            "seed": options.seed,
            "test_size": options.test_size,
            "sampler": name_of(options.sampler),
            "weighting": options.weighting,
            **identity_of(replace(options.space, max_depth=max_depth), options.forest),
        }
        # These options were added later. Defaults are omitted, so older studies keep their names.
        for name in ("swarm_size", "iterations", "swarm_rules"):
            if getattr(options, name) != getattr(Options, name):
                identity[name] = getattr(options, name)
        if options.split_column:
            identity["split_column"] = fingerprint(self.split[1])[:16]  # of the test rows
            identity["test_size"] = round(len(self.test) / len(self.measured), 4)
        if options.weighting in options.weightings:
            identity["own_weighting"] = self.additions.get(f"weighting {options.weighting}")
        return identity

    @property
    def name(self) -> str:
        """The name that the user gave, or one made from the sheet's name and the identity."""
        if self.options.name:
            return self.options.name
        stem = self.data_path.stem if self.data_path else "table"
        data_name = "simulated" if self.records.simulated else stem[:40]
        return f"{self.study.name}-{data_name}-{fingerprint(self.identity)[:8]}"

    @property
    def target_label(self) -> str:
        """The target's name with its unit."""
        return self.records.schema.label(self.records.schema.target)

    @property
    def data_path(self) -> Path | None:
        data = self.options.data
        return Path(data) if isinstance(data, str | Path) else None

    @property
    def dates(self) -> list[str] | None:
        """The first and the last date in the records, or None if they have no dates."""
        days = self.records.days[np.isfinite(self.records.days)].astype("datetime64[D]")
        return [str(days.min()), str(days.max())] if len(days) else None

    def command(self, n_trials: int) -> list[str]:
        """The arguments that reproduce this study, except --data, defaults and Python objects."""
        options = self.options
        defaults = {**vars(Options(folds=self.study.folds)), **asdict(SearchSpace())}
        values = {**vars(options), **asdict(options.space), "folds": self.folds, "trials": n_trials}
        # Besides the trials, the settings to repeat are those in the identity.
        identity_keys = [key for key in self.identity if key in values and key != "data"]
        setting_names = [*identity_keys, "trials"]
        # A command line cannot give a sampler or a swarm that the user wrote in Python.
        if not isinstance(options.sampler, str):
            setting_names.remove("sampler")
        if options.weighting in options.weightings:
            setting_names.remove("weighting")
        values_by_option = {
            "sheet": options.sheet,
            "target": options.target,
            "inputs": _as_csv_line(options.inputs) if options.inputs else None,
            "group": options.group,
            **{f"{role}_column": column for role, column in options.roles.items()},
            **{key: values[key] for key in setting_names if values[key] != defaults[key]},
            "study": options.name,
        }
        return [
            f"--{name.replace('_', '-')}={value}"
            for name, value in values_by_option.items()
            if value is not None
        ]


def gather_records(study: Study, options: Options) -> Records:
    """Read the user's records, or simulate a site's if no data were given."""
    source = options.data
    if source is None:
        if study.simulate is None:
            raise InputError("Give the records with --data FILE.")
        source = study.simulate(options.seed)
    records = read_records(
        source,
        study.layout,
        sheet=options.sheet,
        target=options.target,
        inputs=options.inputs,
        group=options.group,
        roles=options.roles,
        split=options.split_column,
        test_size=options.test_size,
        seed=options.seed,
        decisions=options.decisions,
    )
    if options.data is None:
        return replace(records, source="a simulated site", simulated=True)
    if isinstance(source, str | Path) and is_sample(Path(source)):
        return replace(records, simulated=True)
    return records


def _as_csv_line(names: Sequence[str]) -> str:
    """The names as a value for --inputs. A name that holds a comma is quoted."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()
