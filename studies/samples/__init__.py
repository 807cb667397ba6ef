"""Simulated sheets to try the commands on. `python -m studies.samples` writes them to a folder."""

from studies.samples.sheets import SHEETS, copy_to

__all__ = ["SHEETS", "copy_to"]
