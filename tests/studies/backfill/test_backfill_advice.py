import pandas as pd
import pytest
from driving import CLEAN, UNREADABLE_NUMBER

from studies.backfill import STUDY
from studies.records.reading import read_records
from studies.report.pages import advice_of, for_terminal
from wrf import InputError

COVERAGE = pd.DataFrame({"where": ["rows"], "rows": [40], "coverage": [0.95]})


def fitted(source):
    return STUDY.field().predictor(read_records(source, STUDY.layout))


@pytest.fixture(scope="module")
def twelve():
    return fitted(CLEAN.parent / "lab" / "twelve_mixes.csv")


@pytest.fixture(scope="module")
def pooled():
    """Two tailings, of which the finer is far weaker. One is known by a float with a long tail."""
    rows = [
        (d10, 1 / ratio, age, 20_000 * gain * age**0.4 / ratio**1.5 * (1 + (ratio + age) % 3 / 30))
        for d10, gain in ((0.005000000000000004, 0.2), (0.02, 1))
        for ratio in (4, 6, 10, 15)
        for age in (7, 14, 28)
    ]
    return fitted(
        pd.DataFrame(rows, columns=["D10", "Cement to tailings", "Age (days)", "UCS (kPa)"])
    )


def test_twelve_mixes_give_the_leanest_for_each_example_strength(twelve):
    advice = advice_of(STUDY, twelve)
    binder = twelve.schema.roles["binder"]
    leanest = [twelve.mixes(each, 28).table.at[0, binder] for each in advice.table.iloc[:, 0]]
    assert advice.table[twelve.schema.label(binder)].tolist() == leanest and len(leanest) > 1
    assert "at 28 days" in advice.answer[0] and "only an example" in advice.answer[0]
    assert "12 mixes" in advice.basis[0]


def test_the_answer_itself_asks_for_a_trial_batch_of_a_mix_that_was_never_batched(twelve):
    between, batched = (advice_of(STUDY, twelve, strength=each, age=28) for each in (800, 50))
    assert "trial batch" in between.answer[0] and "trial batch" not in batched.answer[0]


def test_a_strength_out_of_reach_is_the_answer_but_a_wrong_unit_is_a_mistake(twelve):
    advice = advice_of(STUDY, twelve, strength="90 MPa", age=28)
    assert advice.table.empty and "The nearest is assured of" in advice.answer[0]
    with pytest.raises(InputError, match="kg"):
        advice_of(STUDY, twelve, strength="1 kg", age=28)


def test_each_tailings_has_its_own_mix_or_a_reason(pooled):
    both = advice_of(STUDY, pooled, strength=1200, age=28)
    assert both.table["tailings: D10"].tolist() == pytest.approx([0.005, 0.02])
    coarse = pooled.mixes(1200, 28, settings={"D10": 0.02}).table
    assert both.table["Cement to tailings"][1] == coarse["Cement to tailings"][0]
    assert not UNREADABLE_NUMBER.findall(str(for_terminal(both, COVERAGE)))

    one = advice_of(STUDY, pooled, strength=5000, age=28)
    (lacking,) = one.detail.tables.values()
    assert one.table["tailings: D10"].tolist() == [0.02] and "reaches 5000 kPa" in lacking["why"][0]


def test_a_named_tailings_gets_its_leanest_mixes(pooled):
    advice = advice_of(STUDY, pooled, strength=1200, age=28, settings={"D10": 0.005})
    lower = pooled.mixes(1200, 28, settings={"D10": 0.005}).table["lower"]
    assert advice.table["lower bound (kPa)"].tolist() == lower.tolist()
    with pytest.raises(InputError, match=r"never tested.* Tested: 0\.005, 0\.02"):
        advice_of(STUDY, pooled, strength=1200, age=28, settings={"D10": 0.01})


def test_a_plant_that_has_weakened_gets_an_example_that_it_can_still_reach():
    advice = advice_of(STUDY, fitted(CLEAN.parent / "lab" / "plant_log.csv"))
    assert len(advice.table) and "Strength has fallen" in advice.cautions[0]


def test_a_legend_gives_ratios_as_a_laboratory_says_them(pooled):
    figure = STUDY.field().sections(pooled, pooled.records)[0].figures["Strength against age"]()
    names = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert names == ["1:15", "1:10", "1:6", "1:4"]


@pytest.fixture(scope="module")
def two_binders():
    """The leanest slag mix had not set at 7 days."""
    rows = [
        (kind, dose, age, gain * dose**1.5 * age**0.4 * (1 + (dose + age) % 3 / 30))
        for kind, gain in (("GU", 15), ("Slag", 17))
        for dose in (3, 5, 7, 9)
        for age in (7, 14, 28)
    ]
    rows[12] = ("Slag", 3, 7, "did not set")
    return fitted(
        pd.DataFrame(rows, columns=["Binder type", "Binder (%)", "Age (days)", "UCS (kPa)"])
    )


def test_each_sentence_that_offers_a_mix_names_its_type_of_binder(two_binders):
    fixed = advice_of(STUDY, two_binders, strength=800, age=28, settings={"Binder type": "GU"})
    assert "use the mix with Binder type = GU, Binder (%) = " in fixed.answer[0]
    free = advice_of(STUDY, two_binders, strength=800, age=28)
    assert "enough is the mix with Binder type = Slag, Binder (%) = 7," in free.table_notes[0]


def test_the_evidence_counts_the_specimens_that_never_set(two_binders, pooled):
    assert "too weak to test: 1." in advice_of(STUDY, two_binders).basis[1]
    assert "too weak" not in str(advice_of(STUDY, pooled).basis)


STOPES = pd.DataFrame({"Stope": ["S1", "S2"], "Strength (kPa)": [500, 800], "Age (days)": 28})


@pytest.mark.parametrize("question", [{}, {"strength": 800, "age": 28}, {"stopes": STOPES}])
def test_with_prices_the_caption_says_cheapest(twelve, question):
    advice = STUDY.field().advice
    assert advice(twelve, **question).caption.startswith("The leanest mix")
    assert advice(twelve, **question, costs=150).caption.startswith("The cheapest mix")


def test_with_prices_the_caption_for_several_tailings_says_cheapest(pooled):
    advice = advice_of(STUDY, pooled, strength=1200, age=28, costs=150)
    assert advice.caption.startswith("The cheapest mix")


def test_advice_is_not_for_pumping_unless_every_stope_has_a_limit_on_flow():
    sheet = pd.read_csv(CLEAN.parent / "lab" / "twelve_mixes.csv")
    predictor = fitted(sheet.assign(**{"Slump (mm)": 950 - 10 * sheet["Solids (%)"]}))

    def warns(slumps):
        stopes = STOPES.assign(**{"Min slump (mm)": slumps})
        return "whether a mix will pump" in STUDY.field().advice(predictor, stopes=stopes).not_for

    assert warns([None, None]) and warns([150, None]) and not warns([150, 150])


def test_a_short_heading_is_explained_under_the_table(twelve):
    sheet = pd.read_csv(CLEAN.parent / "lab" / "twelve_mixes.csv")
    short = fitted(sheet.rename(columns={twelve.schema.roles["age"]: "Days"}))
    for question in ({}, {"strength": 800, "age": 28}):
        assert "Days is the age" in " ".join(advice_of(STUDY, short, **question).table_notes)
        assert "is the age" not in " ".join(advice_of(STUDY, twelve, **question).table_notes)
