"""Changes to site.toml that the user asks for on the page. The rest stays as they wrote it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit.items import AoT

from studies.findings import Decision, Decisions
from studies.findings.decisions import folded
from studies.store.files import replace_whole
from studies.store.home import Home
from studies.store.site_file import SETTLED, SITE_FILE, read_decision, studies_named
from wrf.databases.folder import files_folder
from wrf.errors import InputError


@dataclass(frozen=True)
class Edit:
    document: tomlkit.TOMLDocument

    def table(self, study: str | None) -> Any:
        """That study's, which is made if need be; or else the top level."""
        if study and study not in self.document:
            self.document[study] = tomlkit.table()
        return self.document[study] if study else self.document

    def has(self, key: str, study: str) -> bool:
        return key in self.document.get(study, ())

    def set(self, key: str, value: object, study: str | None = None) -> None:
        """None removes the option, even where the study only has it from the top level."""
        if value is not None:
            self.table(study)[key] = value
        else:
            self.table(study if study and self.has(key, study) else None).pop(key, None)

    def settle(self, reply: Decision, ways: Sequence[Decision], study: str) -> None:
        """Add the reply, unless the same point has had another of its `ways` meanwhile."""
        rivals = {folded(each.means) for each in ways}
        groups = {folded(name) for each in ways for name in each.covers}
        entries = tuple(each for entries in self._lists(study) for each in _decisions(entries))
        for earlier in Decisions(entries).on(reply.topic, reply.subject):
            covered = set(map(folded, earlier.covers))
            if folded(earlier.means) == folded(reply.means):
                if groups <= covered if reply.covers else not covered:
                    return
            elif folded(earlier.means) in rivals and (groups & covered or not covered):
                raise InputError(
                    f"'{reply.subject}' has been settled meanwhile, as '{earlier.means}'. To "
                    "change that, withdraw the reply on the Sheet page first."
                )
        self.add(reply)

    def add(self, decision: Decision) -> None:
        (entry,) = tomlkit.parse(f"{decision.as_toml()}\n\n")[SETTLED]
        entries = self.document.setdefault(SETTLED, tomlkit.aot())
        entries.append(entry if isinstance(entries, AoT) else entry.unwrap())

    def withdraw(self, decision: Decision, study: str) -> None:
        for entries in self._lists(study):
            while decision in (found := _decisions(entries)):
                del entries[found.index(decision)]

    def _lists(self, study: str) -> list[Any]:
        parts = (self.document, self.document.get(study, {}))
        return [part[SETTLED] for part in parts if SETTLED in part]


@contextmanager
def editing(home: Home) -> Iterator[Edit]:
    """Tabs take turns, and a command never sees half of the file."""
    path, locks = home.folder / SITE_FILE, files_folder(home.folder)
    locks.mkdir(exist_ok=True)
    with FileLock(locks / f"{SITE_FILE}.lock"):
        studies_named(home)  # refuses a file that cannot be read, with the cause
        edit = Edit(tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.exists() else ""))
        yield edit
        replace_whole(path, lambda draft: draft.write_bytes(edit.document.as_string().encode()))


def _decisions(entries: Any) -> list[Decision]:
    return list(map(read_decision, entries.unwrap()))
