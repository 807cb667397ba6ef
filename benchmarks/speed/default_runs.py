"""A default run beside an earlier release's, then a question once its sheet has changed."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openpyxl

from benchmarks.speed.measuring import HERE, Bench, Cost, backfill_lab, blast_site, python

_SEASON = HERE.parents[1] / "studies" / "samples" / "simulated-season.csv"
_CHARGE, _MIX = "charge --distance 300 --limit 10", "mix --strength 1 --age 28"


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    table: Path
    question: str
    options: str = ""


def runs(bench: Bench):
    """A default run in an empty folder, and a question that must first refit.

    Both are divided by the release's run. The runs lack the table's last rows, and one is added
    before each question.
    """
    for case in _cases(bench):
        # The versions take turns, so that a slow spell of the machine falls on both.
        pairs = [[_run(bench, code, case) for code in bench.both()] for _ in range(bench.repeats)]
        ours, theirs = (Cost(*each) for each in np.median(pairs, axis=0))
        home = _home(bench, bench.ours)
        study = _megabytes(home, case)
        lacking = reversed(range(bench.repeats))
        question = np.median([_question_after_a_change(bench, case, rows) for rows in lacking])
        yield {
            "table": case.name,
            "run (s)": ours.seconds,
            "release (s)": theirs.seconds,
            "run ÷": ours.seconds / theirs.seconds,
            "question (s)": question,
            "question ÷": question / theirs.seconds,
            "study (MB)": study,
            "release (MB)": _megabytes(_home(bench, bench.release), case),
            "refit (MB)": _megabytes(home, case) - study,
        }


def _cases(bench):
    site, lab = bench.folder / "site.csv", bench.folder / "lab.csv"
    blast_site(1000).to_csv(site, index=False)
    backfill_lab(100).to_csv(lab, index=False)
    yield Case("simulated PPV, 160 rows", "ppv", _SEASON, _CHARGE)
    yield Case("simulated PPV, 1,000 rows", "ppv", site, _CHARGE)
    yield Case("simulated backfill, 100 rows", "backfill", lab, _MIX)
    if real := bench.real_tables:
        yield Case("quarry, 88 rows", "ppv", real / "quarry.xlsx", _CHARGE)
        table, of_one_tailings = real / "backfill.csv", f"{_MIX} --set Cu=10.54"
        yield Case("backfill, 493 rows", "backfill", table, of_one_tailings, "--target UCS")


def _home(bench, code):
    return bench.folder / f"home of {code.name}"


def _run(bench, code, case):
    shutil.rmtree(home := _home(bench, code), ignore_errors=True)
    home.mkdir()
    _copy_without_last_rows(case.table, home, bench.repeats)
    words = ["--data", case.table.name, *case.options.split()]
    return python("-m", f"studies.{case.kind}", *words, cwd=home, code=code)


def _question_after_a_change(bench, case, lacking):
    home = _home(bench, bench.ours)
    before = _refits(home)
    _copy_without_last_rows(case.table, home, lacking)
    words = case.question.split()
    cost = python("-m", f"studies.{case.kind}", *words, cwd=home, code=bench.ours)
    if _refits(home) == before:
        raise RuntimeError(f"The question on {case.name} made no refit.")
    return cost.seconds


def _refits(home):
    return [path.read_bytes() for path in home.rglob("refit-*")]


def _copy_without_last_rows(table, folder, rows):
    if table.suffix == ".xlsx":
        book = openpyxl.load_workbook(table, data_only=True)
        filled = [row[0].row for row in book.active if any(c.value is not None for c in row)]
        book.active.delete_rows(filled[-1] + 1 - rows, rows)
        book.save(folder / table.name)
    else:
        lines = table.read_bytes().splitlines(keepends=True)
        (folder / table.name).write_bytes(b"".join(lines[: len(lines) - rows]))


def _megabytes(home, case):
    files = (path for path in home.rglob("*") if path.is_file() and path.name != case.table.name)
    return sum(path.stat().st_size for path in files) / 1e6
