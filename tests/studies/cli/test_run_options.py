"""Each option of a run takes effect. One run has them all, and its trials are worked out again."""

import optuna
import pandas as pd
import pytest
from driving import CLEAN, MODEL_RUNS, REPORT, answer, artifact, blank_figures_in, call

from wrf import SearchSpace, tune

SPACE = SearchSpace(max_trees=8, max_depth=3, min_gamma=0.5, max_gamma=0.6)
SETTINGS = {"folds": 3, "trials": 4, "seed": 5, "sampler": "gwo", "weighting": "r2"}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    tuning = ("--folds", 3, "--trials", 4, "--seed", 5, "--sampler", "gwo", "--weighting", "r2")
    ranges = ("--max-trees", 8, "--max-depth", 3, "--min-gamma", 0.5, "--max-gamma", 0.6)
    rest = ("--test-size", 0.4, "--jobs", 1, "--home", tmp_path_factory.mktemp("options"))
    with blank_figures_in(MODEL_RUNS, REPORT):
        return answer("--data", CLEAN, *tuning, *ranges, *rest)


def held_out(result):
    path = artifact(result, result["models"]["exact"]["run_id"], "predictions.csv")
    return pd.read_csv(path)["split"] == "test"


def trials_of(result):
    return optuna.load_study(study_name=result["study"], storage=result["storage"]).trials


def tuned_again(result, **changes):
    train = pd.read_csv(CLEAN)[~held_out(result)]
    X, y, groups = train[result["inputs"]], train[result["target"]], train[result["group"]]
    return tune(X, y, groups=groups, space=SPACE, **{**SETTINGS, **changes}).trials


def test_test_size_sets_the_share_held_out(result, finished):
    assert held_out(result).mean() == pytest.approx(0.4, abs=0.03)
    assert held_out(finished[1]).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("other", [{"sampler": "tpe"}, {"seed": 0}])
def test_the_sampler_and_the_seed_propose_the_trials(result, other):
    proposed = [trial.params for trial in trials_of(result)]
    assert proposed == [trial.params for trial in tuned_again(result)]
    assert proposed != [trial.params for trial in tuned_again(result, **other)]


@pytest.mark.parametrize("other", [{"weighting": "exact"}, {"folds": 4}])
def test_the_weighting_and_the_folds_score_the_trials(result, other):
    errors = pytest.approx([trial.value for trial in trials_of(result)])
    assert [trial.value for trial in tuned_again(result)] == errors
    assert [trial.value for trial in tuned_again(result, **other)] != errors


def test_the_ranges_bound_the_search(result):
    ranges = {name: (d.low, d.high) for name, d in trials_of(result)[0].distributions.items()}
    assert ranges == {"n_estimators": (1, 8), "max_depth": (1, 3), "gamma": (0.5, 0.6)}


@pytest.mark.parametrize(
    ("kind", "target", "roles"),
    [
        ("ppv", "PPV", ["distance", "charge", "location"]),
        ("backfill", "UCS", ["age", "binder", "solids"]),
    ],
)
def test_columns_and_the_sheet_can_be_named(tmp_path, kind, target, roles):
    table = pd.read_csv(CLEAN).set_axis(["lot", "first", "second", target], axis=1)
    table = table.assign(second=table["second"] / 20, third=[68, 70, 72] * 20)
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        table.to_excel(book, sheet_name="May", index=False)
        table[:45].to_excel(book, sheet_name="June", index=False)
    columns = dict(zip(roles, ["first", "second", "third"], strict=True))
    words = [word for role, column in columns.items() for word in (f"--{role}-column", column)]
    words += ["--data", tmp_path / "book.xlsx", "--sheet", "June", "--group", "lot"]
    read = answer("inspect", *words, kind=kind)
    assert (read["rows"], read["group"]) == (45, "lot")
    assert columns.items() <= read["roles"].items()


def test_help_lists_the_options_of_a_run():
    shown = call("--help").stdout
    assert all(f"--{name}" in shown for name in SETTINGS)


def test_inspect_reads_the_split_column_as_a_run_does(tmp_path):
    pd.read_csv(CLEAN).assign(Use=["train", "test"] * 30).to_csv(tmp_path / "a.csv", index=False)
    read = answer("inspect", "--data", tmp_path / "a.csv", "--split-column", "Use")
    assert "Use" not in read["inputs"] and any("parts a blast" in note for note in read["notes"])
