from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real tables, which are not ours to distribute."""
    if not SHARED.is_dir():
        pytest.skip("the real tables in ../shared are not here")
    return SHARED
