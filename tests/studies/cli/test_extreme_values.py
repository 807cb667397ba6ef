"""Values that no measurement can have are refused in plain words, without Python's warnings."""

import shlex
from xml.etree import ElementTree

import pytest
from driving import call

from studies import samples

CHARGE, MIX = "charge --distance 300 --limit 5", "mix --strength 800 --age 28"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    samples.copy_to(folder)
    season = (folder / "simulated-season.csv").read_text().splitlines()
    (folder / "season.csv").write_text("\n".join(season[:49]))
    (folder / "site.toml").write_text(
        '[ppv]\ndata = "season.csv"\nreceptors = "simulated-receptors.csv"\n'
        '[backfill]\ndata = "simulated-paste.csv"\n'
    )
    return folder


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        ("ppv", "charge --distance 1e308 --limit 5", "too large"),
        ("ppv", "charge --distance 300 --limit 1e308", "too large"),
        ("ppv", "charge --charge 1e308 --limit 5", "too large"),
        ("ppv", "plan --at 1e308,1e308", "too large"),
        ("ppv", f"{CHARGE} --set Holes=1e308", "too large"),
        ("ppv", f"{CHARGE} --set Holes=0", "above zero"),
        ("ppv", f"{CHARGE} --set Holes=-1", "above zero"),
        ("backfill", "mix --strength 1e308 --age 28", "too large"),
        ("backfill", f"{MIX} --cost 1e308", "too large"),
        ("backfill", f"{MIX} --safety-factor 1e308", "too large"),
    ],
)
def test_an_impossible_value_is_refused(site, kind, line, cause):
    result = call(*shlex.split(line), "--home", site, kind=kind)
    assert result.exit_code == 2 and cause in result.stderr


def test_too_many_distances_are_refused_with_the_limit(site):
    distances = ", ".join(map(str, range(100, 18_100)))
    result = call("charge", "--distance", distances, "--limit", 5, "--home", site)
    assert result.exit_code == 2 and "at most 1,000 distances, not 18,000" in result.stderr


def test_a_control_character_in_the_sites_name_leaves_a_chart_valid(site, tmp_path):
    words = ("--distance", "200,400", "--limit", 5, "--site", "North\x01Pit", "--home", site)
    call("charge", *words, "--chart", tmp_path / "wall.svg")
    assert ElementTree.parse(tmp_path / "wall.svg").getroot().tag.endswith("svg")
