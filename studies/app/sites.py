"""The page's sites and laboratories, its simulated samples, and its edits to a site.toml.

Each site is a home, that is, a folder with its own site.toml and results. It is the folder that the
page was started in, or a folder directly inside that one. A *field* is blasting or backfill.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit.items import AoT

from studies.findings import Decision, Decisions, folded
from studies.home.folder import Home
from studies.home.site_file import (
    SETTLED,
    SITE_FILE,
    SiteFile,
    parse_site_file,
    read_decision,
    read_site_file,
)
from studies.home.user_files import replace_whole
from studies.spec.study import Study, shipped
from wrf.errors import InputError
from wrf.identity import file_digest, fingerprint
from wrf.paths import files_folder

FIELDS = {"blasting": ("ppv", "airblast"), "backfill": ("backfill",)}
"""Each field's studies. Questions go to the first, unless a site has only airblast records."""
SHEETS = "sheets"
"""A site's subfolder for uploaded records."""
RECEPTORS = "receptors"
"""A site's subfolder for uploaded receptors and tables of limits."""
SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".csv", ".tsv", ".txt")
"""The kinds of file that can be uploaded."""
_START_FOLDER_SLUG = "~"
"""The name in a URL of the folder that the page was started in."""

_MAX_NAME_LENGTH = 60
_RESERVED_NAMES = r"con|prn|aux|nul|(com|lpt)\d|mlruns|wrf-runs|site(?=\.toml)|mlflow(?=\.db)"
"""A pattern for the names that Windows or a home uses for something else."""


@dataclass(frozen=True)
class Site:
    """A home, and the field whose screens show it. Each request makes a new one."""

    field: str
    slug: str
    """The site's name in a URL."""
    folder: Path

    @cached_property
    def home(self) -> Home:
        return Home(self.folder)

    @cached_property
    def study_names(self) -> set[str]:
        """The names of the studies that were run here, or that have a table in site.toml."""
        names = {each.kind for each in self.home.survey().studies}
        with suppress(InputError):  # the site's screens report an unreadable site.toml
            _, tables = parse_site_file(self.home)
            names.update(tables)
        return names

    @cached_property
    def study(self) -> Study:
        """The study that answers this site's questions."""
        if self.field == "blasting" and "ppv" not in self.study_names:
            with suppress(InputError):
                has_own_sheet = read_site_file(self.home, "airblast").has_own("airblast", "data")
                if has_own_sheet or self.home.studies_of_kind("airblast"):
                    return shipped("airblast")
        return shipped(FIELDS[self.field][0])

    @property
    def toml(self) -> SiteFile:
        """What site.toml says for the site's study, read afresh."""
        return read_site_file(self.home, self.study.name)

    @property
    def name(self) -> str:
        with suppress(InputError):
            return str(self.toml.options.get("site", self.folder.name))
        return self.folder.name

    @property
    def sheet(self) -> Path | None:
        """The file of the site's records: the one that site.toml names, or else the last run's."""
        return self.toml.data or next(iter(self.sheets_of_runs), None)

    @property
    def sheets_of_runs(self) -> list[Path]:
        """The sheet of the latest run on each set of records here, if it can still be found."""
        files = (each.data_file for each in self.home.latest_per_site(self.study.name))
        return [path for file in files if file and (path := file.find(self.folder))]

    @property
    def other_sheets(self) -> list[Path]:
        """The site's sheets that are not in use, starting with the one that was replaced last."""
        replaced_sheets = [self.folder / each for each in self.recall(SHEETS).get("earlier", ())]
        paths = dict.fromkeys([*replaced_sheets, *self.uploaded(SHEETS), *self.sheets_of_runs])
        current_sheet = self.sheet
        return [path for path in paths if path.is_file() and path != current_sheet]

    @property
    def receptors_file(self) -> Path | None:
        return self.toml.options.get("receptors")

    @property
    def receptors_folder(self) -> Path:
        """The folder of the receptors' file, and of the tables of limits that it names."""
        return self.receptors_file.parent if self.receptors_file else self.folder / RECEPTORS

    @cached_property
    def digest(self) -> str:
        """A hash of site.toml, the sheet and the receptors, to tell when one has changed."""
        files = (self.folder / SITE_FILE, self.sheet, self.receptors_file)
        return fingerprint([file_digest(each) for each in files if each and each.is_file()])[:12]

    def uploaded(self, folder: str) -> list[Path]:
        """The workbooks and text tables in one of the site's subfolders, the newest first."""
        files = filter(Path.is_file, (self.folder / folder).glob("*"))
        table_files = [path for path in files if path.suffix.lower() in SUFFIXES]
        return sorted(table_files, key=lambda path: path.stat().st_mtime, reverse=True)

    def relative(self, path: Path) -> str:
        """A path for site.toml. One inside the site is relative, so that the site can be moved."""
        is_inside = path.is_relative_to(self.folder)
        return (path.relative_to(self.folder) if is_inside else path).as_posix()

    def set_options(self, options: dict[str, Any], study: str | None = None) -> None:
        """Write options to site.toml, in the table of `study` if given. None removes an option."""
        site_study = self.study.name
        # With no `study`, an option goes at the top level. It goes in the table of the site's study
        # instead if the other field also uses this folder, or if that table already sets it.
        is_folder_shared = bool(self.study_names - set(FIELDS[self.field]))
        with editing(self.home) as edit:
            for key, value in options.items():
                table = site_study if is_folder_shared or edit.has(key, site_study) else None
                edit.set(key, value, study or table)

    def state_file(self, name: str) -> Path:
        """The path of a file in which the page keeps its own state for this site."""
        return files_folder(self.folder) / "page" / f"{self.field}-{name}"

    def recall(self, name: str) -> dict[str, Any]:
        """The values that `remember` last stored under this name; empty if there are none."""
        with suppress(OSError, ValueError):
            return json.loads(self.state_file(f"{name}.json").read_text())
        return {}

    def remember(self, name: str, values: dict[str, Any]) -> None:
        """Store values between requests, such as what was last typed in a form."""
        path = self.state_file(f"{name}.json")
        with suppress(OSError):  # a home that is read-only still answers
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_whole(path, lambda draft: draft.write_text(json.dumps(values)))


def sites_in(start_folder: Path) -> list[Site]:
    paths = _paths_by_slug(start_folder)
    return [site for slug, path in paths.items() for site in _sites_of(slug, path)]


def find_site(start_folder: Path, field: str, slug: str) -> Site | None:
    folder = _paths_by_slug(start_folder).get(slug)
    sites = _sites_of(slug, folder) if folder else []
    return next((each for each in sites if each.field == field), None)


def _paths_by_slug(start_folder: Path) -> dict[str, Path]:
    """The start folder and its entries. Symbolic links are left out, as they may lead anywhere."""
    entries = [each for each in sorted(start_folder.iterdir()) if not each.is_symlink()]
    return {_START_FOLDER_SLUG: start_folder} | {each.name: each for each in entries}


def _sites_of(slug: str, folder: Path) -> list[Site]:
    """A site for each field that has studies here. A site.toml that names none gives both."""
    with suppress(OSError):  # a folder that may not be read
        candidates = [Site(field, slug, folder) for field in FIELDS]
        sites = [each for each in candidates if each.study_names & set(FIELDS[each.field])]
        return sites or (candidates if (folder / SITE_FILE).is_file() else [])
    return []


def create_site(start_folder: Path, field: str, name: str) -> Site:
    """Create a site in a new folder, which is named after it."""
    name = " ".join(name.split())
    if not (slug := safe_name(name)):
        raise InputError("Give it a name, with a letter or a digit in it.")
    try:
        (start_folder / slug).mkdir()
    except FileExistsError:
        raise InputError(f"There is a folder '{slug}' already. Choose another name.") from None
    site = Site(field, slug, start_folder / slug)
    with editing(site.home) as edit:
        edit.set("site", name)
        edit.table(FIELDS[field][0])  # an empty table, which marks the site's field
    return site


def safe_name(name: str) -> str:
    """A form of `name` that every system allows for a file or folder. It may be empty.

    >>> safe_name("Carrière: nord/sud?"), safe_name(".."), safe_name("NUL")
    ('Carrière- nord-sud', '', 'NUL-')
    """
    cleaned = re.sub(r"[^\w .,()&+'-]", "-", unicodedata.normalize("NFC", name))
    cleaned = cleaned[:_MAX_NAME_LENGTH].strip(" .-")
    return re.sub(rf"(?i)^({_RESERVED_NAMES})(?=\.|$)", r"\1-", cleaned)


@dataclass(frozen=True)
class Sample:
    """A simulated site to try the page on, with its questions filled in."""

    name: str
    field: str
    description: str
    files: dict[str, str]
    """A folder of the site → the sample sheet to put in it."""
    form_values: dict[str, dict[str, str]]
    """A question's name → what is typed in its form. The sample opens on the first."""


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


def sample_site(start_folder: Path, sample: Sample) -> Site:
    """The sample's site, which is created on first use."""
    if site := find_site(start_folder, sample.field, sample.name):
        return site
    names = (f"{sample.name} {number}" if number > 1 else sample.name for number in count(1))
    free_name = next(name for name in names if not (start_folder / name).exists())
    site = create_site(start_folder, sample.field, free_name)
    for folder, name in sample.files.items():
        path = site.folder / folder / name
        path.parent.mkdir()
        path.write_bytes(resources.files("studies.samples").joinpath(name).read_bytes())
        if option := {SHEETS: "data", RECEPTORS: "receptors"}.get(folder):
            site.set_options({option: site.relative(path)})
    for question, typed in sample.form_values.items():
        site.remember(question, typed)
    return site


@dataclass(frozen=True)
class SiteFileEdit:
    """Changes to site.toml. Whatever else the user wrote there stays, comments included."""

    document: tomlkit.TOMLDocument

    def table(self, study: str | None) -> Any:
        """The study's TOML table, which is created if it is missing. For None, the top level."""
        if study and study not in self.document:
            self.document[study] = tomlkit.table()
        return self.document[study] if study else self.document

    def has(self, key: str, study: str) -> bool:
        return key in self.document.get(study, ())

    def set(self, key: str, value: object, study: str | None = None) -> None:
        """Set an option. None removes it, from the study's table or else from the top level."""
        if value is not None:
            self.table(study)[key] = value
        else:
            self.table(study if study and self.has(key, study) else None).pop(key, None)

    def settle(self, reply: Decision, offered_replies: Sequence[Decision], study: str) -> None:
        """Add the user's reply to a doubt about the sheet, unless site.toml already has it.

        It is refused if another of the `offered_replies` was saved meanwhile. A decision `covers`
        some groups (blasts or mixes), or applies to all if it names none. Texts are compared
        `folded`: without regard to case or spacing.
        """
        offered_meanings = {folded(each.means) for each in offered_replies}
        groups = {folded(name) for each in offered_replies for name in each.covers}
        decisions = [each for array in self._settled_arrays(study) for each in _decisions(array)]
        for earlier in Decisions(tuple(decisions)).on(reply.topic, reply.subject):
            earlier_groups = set(map(folded, earlier.covers))
            covers_all_of_reply = groups <= earlier_groups if reply.covers else not earlier_groups
            covers_part_of_reply = bool(groups & earlier_groups) or not earlier_groups
            if folded(earlier.means) == folded(reply.means):
                if covers_all_of_reply:
                    return
            elif folded(earlier.means) in offered_meanings and covers_part_of_reply:
                raise InputError(
                    f"'{reply.subject}' has been settled meanwhile, as '{earlier.means}'. To "
                    "change that, withdraw the reply on the Sheet page first."
                )
        self.add(reply)

    def add(self, decision: Decision) -> None:
        (entry,) = tomlkit.parse(f"{decision.as_toml()}\n\n")[SETTLED]
        entries = self.document.setdefault(SETTLED, tomlkit.aot())
        # The user may have written an inline array, and not an array of tables (AoT).
        entries.append(entry if isinstance(entries, AoT) else entry.unwrap())

    def withdraw(self, decision: Decision, study: str) -> None:
        for entries in self._settled_arrays(study):
            while decision in (decisions := _decisions(entries)):
                del entries[decisions.index(decision)]

    def _settled_arrays(self, study: str) -> list[Any]:
        """The `[[settled]]` arrays of decisions, at the top level and in the study's table."""
        parts = (self.document, self.document.get(study, {}))
        return [part[SETTLED] for part in parts if SETTLED in part]


@contextmanager
def editing(home: Home) -> Iterator[SiteFileEdit]:
    """Edit site.toml under a lock, and replace it whole, so that no reader sees half of it."""
    path, lock_folder = home.folder / SITE_FILE, files_folder(home.folder)
    lock_folder.mkdir(exist_ok=True)
    with FileLock(lock_folder / f"{SITE_FILE}.lock"):
        parse_site_file(home)  # called only to raise an InputError if site.toml is unreadable
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        edit = SiteFileEdit(tomlkit.parse(text))
        yield edit
        replace_whole(path, lambda draft: draft.write_bytes(edit.document.as_string().encode()))


def _decisions(entries: Any) -> list[Decision]:
    return list(map(read_decision, entries.unwrap()))
