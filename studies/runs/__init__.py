"""A run tunes, compares and logs a study's models. `steps` calls the other modules in order.

A command such as `predict` that must refit an outdated model uses only `plan`, `candidates` and
`scoring`. This module is quick to import, so that a run's worker processes can start first.
"""

from wrf.parallel import SpareCores


def warm_up(cores: SpareCores) -> None:
    """Start the worker processes now, since their imports take over a second."""
    cores.prepare("studies.runs.candidates", "wrf.plots.style")
