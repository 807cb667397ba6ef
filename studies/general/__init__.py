"""Any table with a numeric target: tuned and compared models, and a two-sided interval."""

from __future__ import annotations

from typing import TYPE_CHECKING

from studies.cli.commands import predict_command
from studies.records.layout import Layout, Role
from studies.spec.study import Study
from wrf.saving.tags import register

if TYPE_CHECKING:
    from studies.general.predictor import GeneralPredictor
    from studies.spec.study import Field

# A role is a meaning that a column may have. The target and the group (rows that belong together)
# have no typical headings, so the user must name their columns. `signed` allows negative values.
LAYOUT = Layout(
    target=Role("target", "quantity to predict", required=True, signed=True),
    roles=(),
    group=Role("group", "group", text=True),
    one_input_may_suffice=True,
)


def _field() -> Field[GeneralPredictor]:
    """The object that supplies this study's models, and fits and assesses them."""
    from studies.general.predictor import GeneralField  # imported here, as it is slow to import

    return GeneralField()


# Stored models name their class by this tag.
register({"general-predictor": "studies.general.predictor:GeneralPredictor"}, {})
STUDY = Study(
    name="general",
    title="Any table",
    layout=LAYOUT,
    folds=5,
    field=_field,
    commands=(predict_command(),),
    program="python -m studies.general",
    disclaimer="",
)
