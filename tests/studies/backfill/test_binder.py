import pytest

from studies.backfill import STUDY
from studies.backfill.binder import Binder
from studies.records.reading import read_records

TABLE = STUDY.simulate(0)
RATIO = TABLE.pop("Tailings to cement ratio")


def fit(name, values):
    table = TABLE.assign(**{name: values})
    return Binder.of(read_records(table, STUDY.layout, roles={"binder": name}))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Tailings to cement ratio", RATIO),
        ("Cement to tailings, 1 to", RATIO),
        ("Cement/tailings", 1 / RATIO),
        ("CTR", 1 / RATIO),
        ("Binder content (%)", 100 / (1 + RATIO)),
        ("Binder", 100 / (1 + RATIO)),
        ("Binder", 1 / (1 + RATIO)),
    ],
)
def test_every_way_of_writing_it_gives_the_same_binder_per_tonne(name, values):
    binder = fit(name, values)
    assert binder.share(values.to_frame(name)) == pytest.approx(1 / (1 + RATIO))
    assert RATIO[binder.amounts(values.to_frame(name)).argmin()] == 10


@pytest.mark.parametrize(("name", "density"), [("Cement (kg/m3)", 1400), ("Cement (t/m3)", 1.4)])
def test_a_dose_per_volume_has_an_order_but_no_share(name, density):
    binder = fit(name, density / (1 + RATIO))
    assert binder.share(RATIO.to_frame(binder.column)) is None
    assert "lower is leaner" in str(binder)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Binder content (%)", RATIO),
        ("Tailings to cement ratio", 14 - RATIO),
        ("Binder", RATIO.sample(frac=1, random_state=0).to_numpy()),
    ],
)
def test_strengths_that_contradict_the_header_settle_nothing(name, values):
    assert fit(name, values).kind is None


def test_a_ratio_of_water_to_cement_is_leaner_where_it_is_higher():
    binder = fit("Water/cement", RATIO / 4)
    assert binder.is_inverse and binder.share((RATIO / 4).to_frame(binder.column)) is None


def test_slag_is_not_added_to_a_binder_that_includes_it():
    total = 1400 / (1 + RATIO)
    slag = total * (TABLE["Cement type"] != "Portland") / 2
    table = TABLE.assign(**{"Binder (kg/m3)": total, "Slag (kg/m3)": slag})
    binder = Binder.of(read_records(table, STUDY.layout))
    assert binder.amounts(table) == pytest.approx(total) and binder.parts == ["Slag (kg/m3)"]
