"""What seismographs put in a sheet beside their readings: serial numbers, and whole waveforms."""

import numpy as np

from studies.records.layout import mentions
from studies.records.parts import correlation
from studies.records.roles import heading_of
from studies.records.values import quantities, unit_of
from wrf.data.arrays import Floats
from wrf.errors import InputError
from wrf.tables.table import Column, Table

_INSTRUMENT = (
    r"^((vibro|seismo|sismo|velocimetro|accelero)(meter|metro|metre|graph|graphe)?|device|logger"
    r"|unit|\w*gerat|equipo|equipamento|appareil|прибор|仪器)( (no?|nr|num|number))?$"
)
_AXIS = r"x|y|e|n|east\w*|north\w*|este|norte|rechtswert|hochwert"
_FEWEST_SAMPLES = 100


def names_an_instrument(column: Column) -> bool:
    """Whether it holds serial numbers: by its heading, or as a few long numbers that take turns."""
    numbers, words = column.numbers[np.isfinite(column.numbers)], heading_of(column).words
    if not column.is_numeric or (numbers % 1).any() or unit_of(column) or mentions(words, _AXIS):
        return False
    distinct = np.unique(numbers)
    take_turns = np.count_nonzero(np.diff(numbers)) >= 4 * len(distinct)
    are_serials = distinct.min() >= 10_000 and np.mean(distinct % 10 == 0) < 0.5
    return mentions(words, _INSTRUMENT) or bool(take_turns and are_serials)


def refuse_a_waveform(table: Table) -> None:
    """Raise an InputError if the table holds the samples of one event."""
    if len(table) < _FEWEST_SAMPLES:
        return
    series = {
        name: quantities(column) for name, column in table.columns.items() if column.is_numeric
    }
    series = {name: values[np.isfinite(values)] for name, values in series.items()}
    waves = [name for name, values in series.items() if _oscillates(values)]
    if not waves:
        return
    others = [name for name in series if name not in waves and not _never_falls(series[name])]
    # Records need a charge and a reading; a waveform may have the sum of its directions.
    if len(others) < 2:
        raise InputError(
            f"{table.name} is the waveform of one event: '{waves[0]}' swings about zero through "
            f"{len(table):,} samples. Export the seismograph's event list instead, with one row "
            "for each reading, and add each one's distance and charge per delay."
        )


def _oscillates(values: Floats) -> bool:
    signs = np.sign(values[values != 0])
    if np.count_nonzero(np.diff(signs)) < 4:
        return False
    return abs(values.mean()) < 0.3 * values.std() and correlation(values[1:], values[:-1]) > 0.3


def _never_falls(values: Floats) -> bool:
    """As a clock does, or a setting that never changes."""
    return bool((np.diff(values) >= 0).all())
