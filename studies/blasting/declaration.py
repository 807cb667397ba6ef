"""Declares a study of ground vibration, airblast or the like. No slow library is imported here."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from studies.blasting.commands import commands_for
from studies.blasting.model.priors import Prior
from studies.blasting.reading.layout import LAYOUT
from studies.records.layout import Role
from studies.spec.study import Study

if TYPE_CHECKING:
    from studies.blasting.predictor import BlastPredictor
    from studies.spec.study import Field

# The key of each model that only blasting has, and its description in the report.
_MODEL_NAMES = (
    ("site_law", "scaled-distance law alone"),
    ("site_model", "law, plus place, time and design"),
)


def blast_study(name: str, title: str, target: Role, prior: Prior) -> Study[BlastPredictor]:
    """A study of any reading that falls as a power of scaled distance.

    Parameters
    ----------
    name, title
        The study's name in the site's folder, and its title in the report.
    target
        How the reading's column is recognised.
    prior
        The published law that the site model starts from.

    Returns
    -------
    A study with every command of `studies.ppv`, for `studies.main` or `studies.run`.

    Examples
    --------
    >>> from studies.blasting import AIRBLAST, OVERPRESSURE
    >>> highwall = replace(AIRBLAST, K=0.536, b=0.794)
    >>> blast_study("highwall", "Highwall airblast", OVERPRESSURE, highwall).name
    'highwall'
    """

    def load_field() -> Field[BlastPredictor]:
        """The models that are particular to blasting. Importing them is slow, so it is put off."""
        from studies.blasting.field import BlastField

        return BlastField(prior)

    layout, commands = replace(LAYOUT, target=target), commands_for(prior)
    return Study(
        name,
        title,
        layout,
        folds=4,
        field=load_field,
        commands=commands,
        field_model="site_model",
        model_names=_MODEL_NAMES,
        fits_all_left_censored=True,  # a run goes ahead even if every reading is below the trigger
    )
