import shutil

import pytest
from visiting import SAMPLES, Visitor, season


@pytest.fixture
def visitor(tmp_path):
    (tmp_path / "home").mkdir()
    return Visitor(tmp_path / "home")


@pytest.fixture(scope="session")
def _sites(tmp_path_factory):
    """Fitted once, since each test's copy keeps the fit."""
    visitor = Visitor(tmp_path_factory.mktemp("sites"))
    visitor.add("blasting", "Pit")
    visitor.upload(season(8))
    receptors = (SAMPLES / "simulated-receptors.csv").read_text()
    visitor.upload(receptors, "houses.csv", "receptors")
    visitor.ask("plan", {"easting": 451000, "northing": 5620000})
    visitor.add("backfill", "Lab")
    visitor.upload((SAMPLES / "simulated-paste.csv").read_text() + "\n", "lab.csv")
    return visitor.home


@pytest.fixture
def pit(_sites, tmp_path):
    return Visitor(shutil.copytree(_sites, tmp_path / "sites"), "/blasting/Pit")


@pytest.fixture
def lab(pit):
    return Visitor(pit.home, "/backfill/Lab")
