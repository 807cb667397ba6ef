"""Side by side with an earlier release. Each function yields the rows of one table."""

import shutil

from benchmarks.speed.measuring import (
    Bench,
    backfill_lab,
    blast_site,
    python,
    receptors,
    without_blasts,
)

_RUN_SIZES = (100, 1000)
_SMALL, _LARGE = 100, 100_000
_REPEATS = 3
_TABLES = {"ppv": blast_site, "backfill": backfill_lab}
_IMPORTS = "import mlflow, sklearn, optuna"
_QUESTIONS = {
    "--help": "--help",
    "inspect": "inspect --data table.csv",
    "predict": "predict --data planned.csv",
    "report": "report",
    "list": "list",
    "the same run again": "--data table.csv",
    "charge": "charge --distance 300 --limit 10",
}


def runs(bench: Bench):
    """A default run in an empty folder. The target is 0.55, and the goal 0.36."""
    for kind in _TABLES:
        for rows in _RUN_SIZES:
            ours, theirs = (_run(bench, code, kind, rows) for code in bench.both())
            yield _row(f"{kind}, {rows:,} rows", ours, theirs)


def questions(bench: Bench):
    """PPV questions on 100 rows. None may be slower; `charge` and `plan` under half the imports."""
    places = {code: _place(bench, code, "ppv", _SMALL) for code in bench.both()}
    for code, place in places.items():
        if not (place / "mlruns").exists():
            _run(bench, code, "ppv", _SMALL)
        blast_site(20, seed=1).to_csv(place / "planned.csv", index=False)
        receptors().to_csv(place / "receptors.csv", index=False)

    def ask(code, words):
        command = ("-m", "studies.ppv", *words.split())
        return python(*command, cwd=places[code], code=code, repeats=_REPEATS)

    imports = python("-c", _IMPORTS, repeats=_REPEATS).seconds
    yield {"case": _IMPORTS, "ours (s)": imports}
    for name, words in _QUESTIONS.items():
        ours, theirs = (ask(code, words) for code in places)
        yield _row(name, ours, theirs) | {"÷ imports": ours.seconds / imports}
    plan = ask(bench.ours, "plan --receptors receptors.csv").seconds
    yield {"case": "plan", "ours (s)": plan, "÷ imports": plan / imports}


def longer(bench: Bench):
    """PPV on 100 rows. Targets: `compare` 1, with a goal of 0.6; `--trials 1500` 0.5."""
    for words in ("--trials 1500", "compare"):
        ours, theirs = (_run(bench, code, "ppv", _SMALL, words) for code in bench.both())
        yield _row(words, ours, theirs)


def large(bench: Bench):
    """PPV on 100,000 rows of six continuous inputs, with no blasts. Targets: 0.6 and 1,536 MiB."""
    measured = {}
    for name, code in zip(("ours", "release"), bench.both(), strict=True):
        place = bench.folder / f"large {name}"
        place.mkdir()
        without_blasts(_LARGE).to_csv(place / "table.csv", index=False)
        run = measured[name] = python("-m", "studies.ppv", "--data=table.csv", cwd=place, code=code)
        shutil.rmtree(place)  # its models take gigabytes
        yield {"case": name, "time (s)": run.seconds, "CPU (s)": run.cpu, "peak (MiB)": run.mib}
    ratios = (ours / theirs for ours, theirs in zip(*measured.values(), strict=True))
    yield dict(zip(("case", "time (s)", "CPU (s)", "peak (MiB)"), ("÷", *ratios), strict=True))


def _place(bench, code, kind, rows, words=""):
    place = bench.folder / f"{code.name} {kind} {rows} {words}".strip()
    place.mkdir(exist_ok=True)
    return place


def _run(bench, code, kind, rows, words=""):
    place = _place(bench, code, kind, rows, words)
    _TABLES[kind](rows).to_csv(place / "table.csv", index=False)
    return python("-m", f"studies.{kind}", *words.split(), "--data=table.csv", cwd=place, code=code)


def _row(case, ours, theirs):
    times = {"ours (s)": ours.seconds, "release (s)": theirs.seconds}
    return {"case": case, **times, "÷": ours.seconds / theirs.seconds}
