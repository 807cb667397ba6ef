"""The folder, beside MLflow's database, that holds our files."""

from pathlib import Path

_USUAL, _ASIDE = "mlruns", "wrf-runs"


def files_folder(home: Path) -> Path:
    """`mlruns`; or `wrf-runs` where `mlruns` is a file-based MLflow store of the user's.

    Such a store takes every folder in it for an experiment, so ours would break it.
    """
    usual, aside = home / _USUAL, home / _ASIDE
    if aside.is_dir():
        return aside
    is_a_store = any(usual.glob("*/meta.yaml"))
    holds_ours = (usual / "studies").is_dir() or any(usual.glob("wrf-*"))
    return aside if is_a_store and not holds_ours else usual
