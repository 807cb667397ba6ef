"""Airblast: overpressure against cube-root scaled distance."""

from dataclasses import replace

from studies.blasting.commands import COMMANDS
from studies.blasting.layout import LAYOUT, OVERPRESSURE
from studies.cli.main import main
from studies.spec.study import Study


def field():
    from studies.blasting.field import BlastField  # imported late, to keep --help quick

    return BlastField(scaling=1 / 3)


STUDY = Study(
    name="airblast",
    title="Airblast",
    layout=replace(LAYOUT, target=OVERPRESSURE),
    folds=4,
    field=field,
    commands=COMMANDS,
)

if __name__ == "__main__":
    main(STUDY)
