"""Airblast: overpressure against cube-root scaled distance."""

from dataclasses import replace

from studies.cli.main import main
from studies.declaration import Study
from studies.ppv.commands import COMMANDS
from studies.ppv.layout import LAYOUT, OVERPRESSURE


def field():
    from studies.ppv.field import BlastField  # imported late, to keep --help quick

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
