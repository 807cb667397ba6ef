"""A run tunes, compares and logs a study's models. `steps` calls the other modules in order.

A question that refits its model uses only `plan`, `candidates` and `scoring`. This module is quick
to import, so that a run's worker processes can start before anything else.
"""

from wrf.parallel import SpareCores


def warm_up(cores: SpareCores) -> None:
    """Start the worker processes now, since their imports take over a second."""
    cores.prepare("studies.runs.candidates", "wrf.plots.style")
