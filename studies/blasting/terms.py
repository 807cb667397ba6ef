"""The blaster's words, spelled out for the reader of a report."""

from studies.blasting.readings import Logs

_TERMS = {
    "95% line": "A law raised so far that 95 in 100 readings should lie under it.",
    "blast effect": "The part of the scatter that all the readings of one blast share.",
    "charge per delay": "The most explosive that is fired at one instant of a blast.",
    "K, b and a": "A law's level, its fall with distance, and its rise with charge.",
    "receptor": "A house or another place that has a limit.",
    "scaled distance": "The distance, D, divided by a root of the charge per delay, Q.",
    "site law": "The straight line, in logarithms, of the readings against distance and charge.",
    "site model": "The site law, with allowances for each location, the latest blasts, the design "
    "and the number of records. The charges come from it.",
    "USBM": "The United States Bureau of Mines, whose law takes the square root of the charge.",
}
_OF_VIBRATION = {"PPV": "Peak particle velocity: the greatest speed at which the ground moves."}
_OF_AIRBLAST = {"airblast": "The peak pressure of the wave that a blast sends through the air."}


def terms_of(logs: Logs) -> dict[str, str]:
    return _TERMS | (_OF_AIRBLAST if logs.is_airblast else _OF_VIBRATION)


def reading_in_words(logs: Logs) -> str:
    if logs.is_airblast:
        return "airblast (peak air overpressure)"
    return "ground vibration (peak particle velocity, PPV)"
