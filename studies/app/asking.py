"""A question from the page, put to its command."""

from __future__ import annotations

import gc
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from studies.app.forms import Field, FormError, Typed, field_at_fault, words_of
from studies.app.questions import READING, Known, Output, Question
from studies.app.sites import Site
from studies.blasting.limits.options import as_limit
from studies.cli.main import command_line
from studies.cli.output import Transcript, transcribed
from studies.current import answering
from studies.findings import Finding, OpenPointError, at_level
from studies.spec.study import Study, shipped
from wrf.errors import InputError

ONE_AT_A_TIME = threading.RLock()
"""Matplotlib, and modules that are half imported, cannot serve two threads."""
_HEAVY = (
    "studies.runs.scoring",
    "studies.blasting.field",
    "studies.backfill.field",
    "studies.backfill.present.tables",
    "studies.blasting.present.sheets",
)


def warm_up() -> None:
    """Import what the questions need, while the user reads the first page."""
    for module in _HEAVY:
        with ONE_AT_A_TIME:
            import_module(module)
    gc.freeze()  # or the collector would search their objects in the middle of an answer


def run_command(study: Study, words: Sequence[str], transcript: Transcript) -> None:
    """In this process. Whatever the user can put right is an `InputError`."""
    try:
        with transcribed(transcript):
            command_line(study).main(list(words), study.program, standalone_mode=False)
    except click.UsageError as mistake:
        raise InputError(mistake.format_message().replace("'--", "--").replace("':", ":")) from None
    except OSError as error:
        raise InputError(f"{error.strerror}: {error.filename}.") from error


@dataclass
class Reply:
    """An answer, or why there is none."""

    transcript: Transcript | None = None
    findings: list[Finding] = field(default_factory=list)
    mistakes: dict[str, str] = field(default_factory=dict)
    """By the name of the field that each stands beside."""
    refusal: str = ""
    """One that is about no single field."""


class Asking:
    """One question at one site."""

    def __init__(self, site: Site, question: Question) -> None:
        self.site, self.question, self.has_sheet = site, question, site.sheet is not None
        self.before = Reply()
        """What the records have to say before anything is asked."""
        model = None
        if self.has_sheet:
            try:
                current = answering(site.study, site.home, None)
                model = current.predictor
                self.before.findings = at_level(current.provenance.findings, "open")
            except InputError as refusal:
                self.before.refusal = str(refusal)
        self.known = Known(site, model, site.file.options)

    @cached_property
    def fields(self) -> list[Field]:
        return self.question.fields(self.known)

    def outputs(self, typed: Typed) -> dict[str, Output]:
        offered = self.question.outputs.items()
        return {name: each for name, each in offered if each.applies(self.known, typed)}

    def reply(self, typed: Typed) -> Reply:
        transcript = Transcript()
        try:
            self._run(self.question.command, typed, self.question.words, transcript)
        except OpenPointError as refusal:
            point, *others = refusal.findings
            is_of_question = not (others or point.ways or point.lines or self.before.findings)
            if is_of_question and (at := field_at_fault(point.text, self.fields, typed)):
                return Reply(mistakes={at.name: point.text})
            return Reply(findings=refusal.findings)
        except FormError as refusal:
            return Reply(mistakes=refusal.mistakes)
        except InputError as refusal:
            text = str(refusal)
            if text != self.before.refusal and (at := field_at_fault(text, self.fields, typed)):
                return Reply(mistakes={at.name: text})
            return Reply(refusal=text)
        return Reply(transcript, transcript.findings)

    def file(self, output: Output, typed: Typed) -> bytes:
        """What the command writes when it is also asked for this output."""
        with TemporaryDirectory() as aside:
            path = Path(aside, f"answer{output.suffix}")
            command = output.command or self.question.command
            self._run(command, typed, [f"--{output.option}={path}"], Transcript())
            return path.read_bytes()

    def _run(self, command: str, typed: Typed, more: Sequence[str], transcript: Transcript) -> None:
        site, options = self.site, [each for each in self.fields if each.name != READING]
        words = [*map(self._from_site, words_of(options, typed)), *more, f"--home={site.folder}"]
        if command == "check" and not typed.get("data"):
            words.append(f"--data={site.sheet}")
        if command in ("charge", "plan") and not self.has_sheet:
            words.append("--new-site")
        is_airblast = len(options) < len(self.fields) and typed.get(READING)
        study = shipped("airblast") if is_airblast else site.study
        run_command(study, [command, *words], transcript)

    def _from_site(self, word: str) -> str:
        """A table of limits lies beside the receptors, wherever the page was started."""
        option, _, value = word.partition("=")
        if option != "--limit":
            return word
        return f"{option}={as_limit(value, self.site.receptors_folder)}"
