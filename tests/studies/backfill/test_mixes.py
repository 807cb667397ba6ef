from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import studies
from studies.backfill import STUDY
from studies.backfill.check import _baseline_predictions
from studies.backfill.fitting import BASELINE_PREDICTIONS
from studies.backfill.present.charts import strength_against_age
from studies.records.reading import read_records
from wrf import InputError, WeightedForestRegressor
from wrf.plots.style import png
from wrf.saving.archive import load_model, save_model

TABLE = STUDY.simulate(0)
RATIO, AGE, UCS = "Tailings to cement ratio", "Curing age (days)", "UCS (MPa)"


def forest(records):
    model = WeightedForestRegressor(30, 10, weighting="uniform", random_state=0)
    return model.fit(records.X, records.y, groups=records.groups)


def fitted(source):
    return STUDY.field().predictor(read_records(source, STUDY.layout))


def on_a_forest(source):
    records = read_records(source, STUDY.layout)
    return STUDY.field().fit(records, forest(records), seed=0, n_jobs=1)


@pytest.fixture(scope="module")
def predictor():
    return fitted(TABLE)


def test_the_simulated_programme_is_the_published_design():
    records = read_records(TABLE, STUDY.layout)
    assert (len(records), len(np.unique(records.groups))) == (288, 96)
    assert records.schema.roles == {"age": AGE, "binder": RATIO, "solids": "Solids content"}


def test_the_lower_bound_holds_for_new_specimens_weak_and_strong(predictor):
    new = pd.concat([STUDY.simulate(seed) for seed in range(1, 6)], ignore_index=True)
    held = new[UCS] >= predictor.predict(new)["lower"]
    assert 0.93 < held.mean() < 0.99
    assert held.groupby(new[RATIO]).mean().min() > 0.9


def test_the_answer_lies_between_the_leanest_batched_mix_that_is_enough_and_the_next(predictor):
    tested = TABLE[TABLE[AGE] == 28]
    enough = tested[np.minimum(predictor.predict(tested)["lower"], tested[UCS]) >= 1.2]
    found = predictor.mixes(1.2, 28)
    best, batched = found.table.iloc[0], found.nearest_batched.iloc[0]
    assert batched[RATIO] == enough[RATIO].max() == 6 < best[RATIO] < 8
    assert batched["batched"] and not best["batched"]
    assert 1.2 <= best["lower"] < 1.21
    assert best["binder_percent"] == pytest.approx(100 / (1 + best[RATIO]))
    assert predictor.mixes("1200 kPa", "4 weeks").table.iloc[0].equals(best)


def test_a_forests_steps_are_not_taken_for_a_saving_between_the_levels():
    stepped = on_a_forest(TABLE)
    settings = {"Cement type": "Portland", "Fine tailings share": 0, "solids": 0.7}
    ends = TABLE[(TABLE[AGE] == 28) & TABLE[RATIO].isin([4, 6]) & (TABLE["Solids content"] == 0.7)]
    rich, lean = stepped.predict(ends.iloc[[0, 8]])["lower"]
    best = stepped.mixes(rich**0.9 * lean**0.1, 28, settings=settings).table.iloc[0]
    assert 4 < best[RATIO] < 4.4  # the forest itself is level as far as 5


def test_settings_narrow_the_search(predictor):
    found = predictor.mixes(
        0.8, 28, settings={"Cement type": "Portland"}, max_solids=70, safety_factor=1.5
    )
    assert found.required == pytest.approx(1.2)
    assert set(found.table["Cement type"]) == {"Portland"}
    assert found.table["Solids content"].max() == 0.7
    assert found.table["lower"].min() >= 1.2


def test_with_prices_the_cheapest_comes_first(predictor):
    best = predictor.mixes(1.2, 28, costs={"Portland": 100, "Slag blend": 300}).table.iloc[0]
    assert best["Cement type"] == "Portland"
    assert best["cost_per_tonne"] == pytest.approx(100 / (1 + best[RATIO]))


def test_between_tested_ages_a_forest_follows_log_age_and_not_its_own_step():
    answer = on_a_forest(TABLE).predict(TABLE.iloc[[0, 0, 0]].assign(**{AGE: [7, 20, 28]}))
    early, middle, late = answer["prediction"]
    assert (middle - early) / (late - early) == pytest.approx(
        np.log(21 / 8) / np.log(29 / 8), rel=1e-3
    )
    assert not answer["outside"].any()


def test_untested_rows_are_flagged(predictor):
    rows = TABLE.iloc[[0] * 4].assign(
        **{AGE: [3, 28, 28, 28], RATIO: [4, 14, 4, np.nan], "Cement type": "Portland"}
    )
    assert predictor.predict(rows)["outside"].tolist() == [True, True, False, True]
    with pytest.raises(InputError, match="needs values for 'Cement type'"):
        predictor.predict(rows.drop(columns="Cement type"))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"strength": 9}, f"No tested mix reaches 9 MPa .* nearest .* {RATIO} = 4"),
        ({"age": None}, "at what age"),
        ({"age": 3}, "beyond those tested for these mixes: 7, 28, 60"),
        ({"settings": {"Cement type": "Lime"}}, "never tested.*Portland, Slag blend"),
        ({"settings": {"age": 7}}, "cannot be set"),
        ({"max_solids": 0.6}, "Tested: 0.68, 0.7, 0.72"),
        ({"costs": {"Portland": 100}}, "every binder type"),
        ({"safety_factor": 0.5}, "at least 1"),
        ({"settings": {"solids": 0.75}}, "0.75 was never tested.*0.68, 0.7, 0.72"),
    ],
)
def test_what_cannot_be_answered_is_explained(predictor, question, message):
    with pytest.raises(InputError, match=message):
        predictor.mixes(**{"strength": 1, "age": 28} | question)


def test_pooled_tailings_are_searched_one_at_a_time():
    weak = TABLE[TABLE[RATIO] < 10].assign(**{UCS: TABLE[UCS] / 2, "p": 9.0, "q": 3.0})
    predictor = fitted(pd.concat([TABLE.assign(p=2.0, q=7.0), weak]))
    with pytest.raises(InputError, match=r"pool 2 tailings.*--set 'p=VALUE', from: 2, 9"):
        predictor.mixes(0.6, 28)
    strong, feeble = (predictor.mixes(0.6, 28, settings={"p": p}).table for p in (2, 9))
    assert (strong[RATIO][0], set(strong["q"])) == (10, {7})
    assert feeble[RATIO][0] < 10
    assert predictor.predict(weak.head(1).assign(p=8.9))["outside"].item()


def test_parts_of_a_recipe_that_move_together_are_not_tailings():
    slag = 50 * (TABLE["Cement type"] != "Portland")
    share = 100 * TABLE[RATIO] / (1 + TABLE[RATIO])
    predictor = fitted(TABLE.assign(**{"Tailings (%)": share, "Slag (%)": slag}))
    assert predictor.programme.tailings == []
    assert 6 <= predictor.mixes(1.2, 28).table[RATIO][0] < 8


def test_columns_that_restate_the_binder_do_not_hide_its_effect():
    water = (1 / TABLE["Solids content"] - 1) * (1 + TABLE[RATIO])
    restated = {"Water/cement": water, "Tailings (%)": 100 * TABLE[RATIO] / (1 + TABLE[RATIO])}
    table = TABLE.assign(**restated, **{RATIO: 100 / (1 + TABLE[RATIO])})
    best = fitted(table.rename(columns={RATIO: "Binder (%)"})).mixes(1.2, 28).table.iloc[0]
    assert 100 / 9 < best["binder_percent"] <= 100 / 7


def test_a_bare_age_is_in_days_whatever_the_records_use():
    in_weeks = TABLE.assign(**{AGE: TABLE[AGE] / 7}).rename(columns={AGE: "Age (weeks)"})
    assert fitted(in_weeks).mixes(0.3, 7).age == 1
    assert fitted(TABLE.rename(columns={AGE: "Age"})).mixes(1.2, "4 weeks").age == 28


def test_records_of_one_age_answer_for_that_age_only(predictor):
    table = TABLE[TABLE[AGE] == 28].drop(columns=AGE)
    one_age = fitted(table.rename(columns={UCS: "UCS 28d (MPa)"}))
    best = one_age.mixes(1, 28).table.iloc[0]
    assert best[RATIO] == pytest.approx(predictor.mixes(1, 28).table[RATIO][0], rel=0.05)
    assert best["lower"] >= 1
    assert fitted(table).mixes(1).table[RATIO][0] == best[RATIO]
    with pytest.raises(InputError, match="--age must be 28"):
        one_age.mixes(1, 7)
    planned = TABLE.drop(columns=UCS).head(2)
    assert one_age.predict(planned.tail(1))["lower"].item() > 0
    for model in (one_age, fitted(TABLE[TABLE[AGE] == 28])):
        with pytest.raises(InputError, match=r"only results at 28 days, but .* asks for 7"):
            model.predict(planned)


@pytest.mark.filterwarnings("error")
def test_long_headings_leave_room_for_the_chart():
    recipe = ["Cement type", "Solids content"]
    predictor = fitted(TABLE.rename(columns={n: f"{n} ({'as batched ' * 9})" for n in recipe}))
    figure = strength_against_age(predictor.cautious_model, predictor.mixes(1, 28).table, 0.95)
    png(figure)
    assert figure.axes[0].get_position().width > 0.5
    assert figure.axes[0].get_legend().get_window_extent().x1 <= figure.bbox.x1


def test_the_real_table_gives_a_mix_for_one_tailings(shared):
    predictor = fitted(shared / "data" / "backfill.csv")
    assert predictor.programme.tailings == ["Cu", "Cc", "D10", "SiO2", "CaO", "Al2O3"]
    best = predictor.mixes(1, 28, settings={"Cu": 12.7}).table.iloc[0]
    assert best["D10"] == 0.005
    assert best["lower"] >= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (TABLE[TABLE[AGE] == 28].drop(columns=AGE), "state no age"),
        (TABLE[TABLE[RATIO] == 4].drop(columns=RATIO), "needs the binder"),
    ],
)
def test_thin_records_still_give_a_report(table, reason):
    records = read_records(table, STUDY.layout)
    predictor = fitted(table)
    with pytest.raises(InputError, match=reason):
        predictor.mixes(1, 28)
    assert not STUDY.field().sections(predictor, records)[0].figures


def test_a_saved_predictor_answers_and_draws_with_zero_strengths(tmp_path):
    table = TABLE.assign(**{UCS: TABLE[UCS].where(TABLE[UCS] > 0.4, 0)})
    save_model(fitted(table), tmp_path / "model.zip")
    predictor = load_model(tmp_path / "model.zip")
    assert predictor.predict(table)["lower"].min() == 0
    section, *_ = STUDY.field().sections(predictor, read_records(table, STUDY.layout))
    assert section.tables["Mixes in the chart"][RATIO].tolist() == [4, 6, 8, 10]
    assert png(section.figures["Strength against age"]()).startswith(b"\x89PNG")


def test_no_strength_is_promised_beyond_the_tested_ranges():
    model = studies.load(STUDY, Path(__file__).parents[2] / "data" / "format1")
    tested = model.programme.table
    richest = tested.sort_values("Tailings to cement ratio").head(1)
    richer = richest.assign(**{"Tailings to cement ratio": 0.25})
    edge, beyond = model.predict(pd.concat([richest, richer])).itertuples()
    assert beyond.outside and beyond.prediction > edge.prediction
    assert beyond.lower == pytest.approx(edge.lower)


def test_a_strength_in_the_wrong_unit_is_told_of_the_strongest_mix(predictor):
    messages = []
    for strength in (9, 9000):
        with pytest.raises(InputError) as refusal:
            predictor.mixes(strength, 28)
        messages.append(str(refusal.value).partition("The nearest")[2])
    assert messages[0] and messages[0] == messages[1]


def test_a_forest_checks_a_log_that_repeats_its_records_and_goes_on():
    checked = on_a_forest(TABLE.head(200)).check(TABLE, 0.8, 28)
    assert len(checked.failures) == ((TABLE[AGE] >= 28) & (TABLE[UCS] < 0.8)).sum()


def test_a_forests_check_does_not_depend_on_which_repeat_of_a_mix_comes_first():
    first = TABLE.head(60)
    repeats = first.assign(**{UCS: 1.1 * first[UCS]})
    table = pd.concat([first, repeats], ignore_index=True)
    model = on_a_forest(table.assign(Batch=[f"B{row // 3}" for row in table.index]))
    records, baseline = model.records, model.model.base
    backwards = records.take(np.arange(len(records))[::-1])
    assert len(np.unique(records.beside[BASELINE_PREDICTIONS])) > len(first)
    expected = _baseline_predictions(baseline, records, records.X)
    assert _baseline_predictions(baseline, backwards, records.X) == pytest.approx(expected)


def test_a_type_of_binder_that_is_never_strong_enough_needs_no_price(predictor):
    mixes = predictor.mixes(3.8, 60, costs={"Slag blend": 100}).table
    assert set(mixes["Cement type"]) == {"Slag blend"}


def test_records_of_one_age_check_a_log_and_propose_mixes_but_give_no_day():
    table = TABLE[TABLE[AGE] == 28].drop(columns=AGE).rename(columns={UCS: "UCS 28d (MPa)"})
    one_age = fitted(table)
    checked = one_age.check(table, 0.8)
    assert set(checked.failures["days"]) == {28} and (checked.required, checked.days) == (0.8, 28)
    assert len(one_age.next_mixes(1, count=2).mixes) == 2
    with pytest.raises(InputError, match="one age"):
        one_age.days(1)


def test_a_dose_by_volume_is_priced_by_volume():
    table = TABLE.assign(**{RATIO: 1300 / (1 + TABLE[RATIO])})
    model = fitted(table.rename(columns={RATIO: "Binder (kg/m³)"}))
    best = model.mixes(1, 28, costs=150).table.iloc[0]
    assert best["cost_per_m3"] == pytest.approx(0.15 * best["Binder (kg/m³)"])
    with pytest.raises(InputError, match="above zero"):
        model.mixes(1, 28, costs=0)
