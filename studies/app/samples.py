"""Simulated sites to try the page on, each with a question filled in."""

from dataclasses import dataclass
from importlib import resources
from itertools import count
from pathlib import Path

from studies.app.sites import RECEPTORS, SHEETS, Site, create_site, find_site


@dataclass(frozen=True)
class Sample:
    name: str
    field: str
    about: str
    files: dict[str, str]
    """Its folder in the site → its sheet among the package's samples."""
    typed: dict[str, dict[str, str]]
    """By question. The first is the one that the sample opens on."""


_AT_28_DAYS = {"strength": "800", "age": "28"}
SAMPLES = {
    "quarry": Sample(
        "Simulated quarry",
        "blasting",
        "40 blasts and four neighbours",
        {SHEETS: "simulated-season.csv", RECEPTORS: "simulated-receptors.csv"},
        {
            "plan": {"easting": "451000", "northing": "5620000"},
            "charge": {"distance": "200, 300, 400, 500, 600", "limit": "5 mm/s"},
            "check": {"from": "2026-03-01", "to": "2026-03-31"},
        },
    ),
    "laboratory": Sample(
        "Simulated laboratory",
        "backfill",
        "12 paste mixes and four stopes",
        {SHEETS: "simulated-paste.csv", "stopes": "simulated-stopes.csv"},
        {
            "mix": _AT_28_DAYS | {"max-yield-stress": "300 Pa"},
            "day": {"strength": "600", "set:Binder (%)": "6.5", "set:Solids (%)": "74"},
            "next": _AT_28_DAYS | {"count": "4"},
        },
    ),
    "plant": Sample(
        "Simulated plant",
        "backfill",
        "a log of 300 batches",
        {SHEETS: "simulated-plant.csv"},
        {"plant": {"strength": "330", "age": "28"}, "day": {"strength": "280"}},
    ),
}
_OPTIONS = {SHEETS: "data", RECEPTORS: "receptors"}


def sample_site(home: Path, sample: Sample) -> Site:
    """The one that was made before, or else a new one."""
    if site := find_site(home, sample.field, sample.name):
        return site
    names = (f"{sample.name} {number}" if number > 1 else sample.name for number in count(1))
    site = create_site(home, sample.field, next(n for n in names if not (home / n).exists()))
    for folder, name in sample.files.items():
        path = site.folder / folder / name
        path.parent.mkdir()
        path.write_bytes(resources.files("studies.samples").joinpath(name).read_bytes())
        if folder in _OPTIONS:
            site.set_options({_OPTIONS[folder]: site.relative(path)})
    for question, typed in sample.typed.items():
        site.remember(question, typed)
    return site
