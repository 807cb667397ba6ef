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
_BACKFILL_QUESTIONS = {
    "mix": "mix --strength 1 --age 28",
    "days": "days --strength 1 --set binder=8 --set solids=73",
    "predict": "predict --data planned.csv",
    "check": "check --data table.csv --strength 1 --age 28",
}
_ON_A_LARGE_TABLE = {
    "a run": "--data table.csv",
    **{name: _QUESTIONS[name] for name in ("inspect", "charge", "predict")},
    "predict, every row": "predict --data table.csv",
}


def questions(bench: Bench):
    """PPV questions on 100 rows."""
    places = _finished(bench, "ppv", _SMALL)
    receptors().to_csv(places[bench.ours] / "receptors.csv", index=False)
    imports = python("-c", _IMPORTS, repeats=_REPEATS).seconds
    yield {"case": _IMPORTS, "ours (s)": imports}
    for name, words in _QUESTIONS.items():
        ours, theirs = (_ask(code, place, "ppv", words) for code, place in places.items())
        yield _row(name, ours, theirs) | {"÷ imports": ours.seconds / imports}
    plan = _ask(bench.ours, places[bench.ours], "ppv", "plan --receptors receptors.csv").seconds
    yield {"case": "plan", "ours (s)": plan, "÷ imports": plan / imports}


def mixes(bench: Bench):
    """Backfill questions, each against the release's `mix`."""
    for rows in _RUN_SIZES:
        places = _finished(bench, "backfill", rows)
        theirs = _ask(bench.release, places[bench.release], "backfill", _BACKFILL_QUESTIONS["mix"])
        for name, words in _BACKFILL_QUESTIONS.items():
            ours = _ask(bench.ours, places[bench.ours], "backfill", words)
            yield _row(f"{name}, {rows:,} rows", ours, theirs)


def longer(bench: Bench):
    """PPV on 100 rows: a long tuning, and `compare`."""
    for words in ("--trials 1500", "compare"):
        ours, theirs = (_run(bench, code, "ppv", _SMALL, words) for code in bench.both())
        yield _row(words, ours, theirs)


def large(bench: Bench):
    """100,000 rows: PPV with no blasts, then 25,000 mixes."""
    places = {code: _place(bench, code, "ppv", _LARGE) for code in bench.both()}
    for place in places.values():
        without_blasts(_LARGE).to_csv(place / "table.csv", index=False)
        blast_site(20, seed=1).to_csv(place / "planned.csv", index=False)
    for name, words in _ON_A_LARGE_TABLE.items():
        ours, theirs = (_ask(code, place, "ppv", words, 1) for code, place in places.items())
        yield _with_memory(name, ours, theirs)
    for place in places.values():
        shutil.rmtree(place)  # its models take gigabytes
    ours, theirs = (_run(bench, code, "backfill", _LARGE) for code in bench.both())
    yield _with_memory("a backfill run", ours, theirs)


def _finished(bench, kind, rows):
    """Each version's folder, with a finished study and a planned file."""
    places = {code: _place(bench, code, kind, rows) for code in bench.both()}
    for code, place in places.items():
        if not (place / "mlruns").exists():
            _run(bench, code, kind, rows)
        _TABLES[kind](20, seed=1).iloc[:, :-1].to_csv(place / "planned.csv", index=False)
    return places


def _ask(code, place, kind, words, repeats=_REPEATS):
    return python("-m", f"studies.{kind}", *words.split(), cwd=place, code=code, repeats=repeats)


def _place(bench, code, kind, rows, words=""):
    place = bench.folder / f"{code.name} {kind} {rows} {words}".strip()
    place.mkdir(exist_ok=True)
    return place


def _run(bench, code, kind, rows, words=""):
    shutil.rmtree(_place(bench, code, kind, rows, words))
    place = _place(bench, code, kind, rows, words)
    _TABLES[kind](rows).to_csv(place / "table.csv", index=False)
    return _ask(code, place, kind, f"{words} --data table.csv", 1)


def _row(case, ours, theirs):
    times = {"ours (s)": ours.seconds, "release (s)": theirs.seconds}
    return {"case": case, **times, "÷": ours.seconds / theirs.seconds}


def _with_memory(case, ours, theirs):
    return _row(case, ours, theirs) | {"ours (MiB)": ours.mib, "release (MiB)": theirs.mib}
