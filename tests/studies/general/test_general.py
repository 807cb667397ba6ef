import io
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from driving import CLEAN, call

import studies
from studies.cli.main import command_line
from studies.general import LAYOUT, STUDY
from studies.general.predictor import GeneralField
from studies.records.reading import read_records
from wrf.learners import LEARNERS

NEGATIVE = CLEAN.parent / "negative_target.csv"


def general(*words):
    return CliRunner().invoke(command_line(STUDY), list(map(str, words)), catch_exceptions=False)


def predictor_of(table):
    records, field = read_records(table, LAYOUT, target="settlement"), GeneralField()
    model = field.models(records.schema, 0, 1)["stacked"].fit(records.X, records.y)
    return field.fit(records, model, seed=0, n_jobs=1)


@pytest.mark.usefixtures("blank_model_figures")
def test_a_negative_target_is_predicted_with_no_word_of_any_field(tmp_path):
    table = pd.read_csv(NEGATIVE)
    table[:90].to_csv(tmp_path / "known.csv", index=False)
    table[90:].to_csv(tmp_path / "new.csv", index=False)
    small = ("--trials", 2, "--max-trees", 4, "--folds", 2, "--home", tmp_path)
    ran = general("--data", tmp_path / "known.csv", "--target", "settlement", *small)
    asked = general("predict", "--data", tmp_path / "new.csv", "--home", tmp_path)
    answer = pd.read_csv(io.StringIO(asked.stdout))
    assert answer["prediction"].min() < -5
    assert (answer["prediction"] - answer["settlement"]).std() < 0.3 * table["settlement"].std()
    assert answer["settlement"].between(answer["lower"], answer["upper"]).mean() >= 0.85
    loaded = studies.load(STUDY, tmp_path).predict(table[90:])
    assert loaded["upper"].tolist() == pytest.approx(answer["upper"].tolist())

    page = next(tmp_path.glob("mlruns/studies/*/report.html")).read_text("utf-8")
    helps = [general(*words, "--help").stdout for words in ([], ["predict"], ["compare"])]
    said = " ".join([ran.output, asked.output, re.sub(r'(src|href)="[^"]*"', "", page), *helps])
    words = r"\b(mix|mixes|blast\w*|binder|strength|specimens?|site(?!\.toml)|engineer|one-sided)\b"
    assert not re.findall(words, said, re.IGNORECASE)


def test_the_target_must_be_named():
    result = general("inspect", "--data", NEGATIVE)
    assert result.exit_code == 2 and "--target" in result.stderr


def test_an_input_that_explains_nearly_everything_is_kept_but_a_copy_is_not():
    table = pd.read_csv(NEGATIVE).eval("y = 1 + 3*a + 0.01*b").eval("inches = y / 25.4")
    records = read_records(table.drop(columns="settlement"), LAYOUT, target="y")
    assert records.schema.inputs == ["a", "b", "c"]


def test_the_backfill_study_refuses_a_negative_target_and_names_this_one():
    result = call("inspect", "--data", NEGATIVE, "--target", "settlement", kind="backfill")
    assert result.exit_code == 2 and "python -m studies.general" in result.stderr


def test_the_interval_covers_new_rows_and_misses_on_both_sides():
    rng, misses = np.random.default_rng(0), []
    for _ in range(40):
        table = pd.DataFrame({"a": rng.normal(size=360)})
        table["settlement"] = 3 * table["a"] + rng.lognormal(0, 0.8, 360)
        records, new = read_records(table[:60], LAYOUT, target="settlement"), table[60:]
        model = LEARNERS["cart"](0).fit(records.X, records.y)
        answer = GeneralField().fit(records, model, seed=0, n_jobs=1).predict(new, 0.9)
        y = new["settlement"]
        misses.append([(y < answer["lower"]).mean(), (y > answer["upper"]).mean()])
    assert np.mean(misses, axis=0) == pytest.approx([0.05, 0.05], abs=0.015)


def test_too_few_rows_give_a_prediction_without_an_interval_and_say_why():
    table = pd.read_csv(NEGATIVE)[:16]
    predictor = predictor_of(table)
    assert predictor.predict(table).isna().all().tolist() == [False, True, True, False]
    assert "needs 39" in predictor.cautions(table)[0]
    assert predictor.predict(table, 0.882).notna().all(axis=None)


def test_rows_unlike_the_data_are_flagged():
    table = pd.read_csv(NEGATIVE).assign(soil=["clay", "sand"] * 60)
    predictor = predictor_of(table)
    rows = table.loc[[0] * 4].assign(a=[0, 30, np.nan, 0], soil=["clay", "clay", "clay", "peat"])
    assert predictor.predict(rows)["outside"].tolist() == [False, True, True, True]
    with pytest.raises(ValueError, match="needs the column 'b'"):
        predictor.predict(table.rename(columns={"b": "B2"}))
