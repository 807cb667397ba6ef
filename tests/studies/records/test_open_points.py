"""What the reader cannot place is asked about, and any of the ways that it offers settles it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import for_use

from studies import airblast, backfill, ppv, samples
from studies.backfill.reading.layout import LAYOUT as LAB
from studies.blasting.reading.layout import LAYOUT as SITE
from studies.findings import Decision, Decisions, OpenPointError, at_level
from studies.records.planned import read_planned
from studies.records.reading import read_records
from studies.records.results import read_target
from wrf.errors import InputError

DATA = Path(__file__).parents[2] / "data"
SLIPS = DATA / "slips"
PPV, UCS = "PPV (mm/s)", "UCS (MPa)"


def points(records):
    return at_level(records.findings, "open")


def read(table, layout, *ways):
    return read_records(table, layout, decisions=Decisions(ways))


def changed(table, rows, **cells):
    table = table.astype(object)
    for column, cell in cells.items():
        table.loc[rows, column] = cell
    return table


def season():
    """Twenty dated blasts, each read at three houses."""
    table = pd.read_csv(SLIPS / "site" / "starred.csv")
    return table.assign(**{PPV: table[PPV].str.rstrip("*").astype(float)})


def programme():
    return pd.read_csv(DATA / "lab" / "twelve_mixes.csv").pipe(
        lambda table: table.rename(columns={table.columns[-1]: UCS})
    )


def test_a_marked_reading_is_that_reading():
    records = read(SLIPS / "site" / "starred.csv", SITE)
    assert (records.y.tolist(), points(records)) == (season()[PPV].tolist(), [])


@pytest.mark.parametrize(
    ("cell", "side"),
    [("approx. 8.4", 0), ("8.4 T", 0), ("8.4 clipped", 1), ("8.4+", 1)],
)
def test_known_words_beside_a_number(cell, side):
    records = read(changed(season(), 4, **{PPV: cell}), SITE)
    assert (records.y[4], records.censoring[4], points(records)) == (8.4, side, [])


@pytest.mark.parametrize(
    "cell",
    [
        "8.4 (est)",
        "below limit",
        "NT, cable cut",
        "see B21",
        "?",
        "#DIV/0!",
        "0.3 zoll/s",
        "8.4/9.1",
        9999,
    ],
)
def test_a_list_of_words_never_decides_that_a_reading_was_low(cell):
    (point,) = points(read(changed(season(), 4, **{PPV: cell}), SITE))
    assert point.lines == (6,)


def test_a_monitor_with_a_flat_battery_says_nothing_of_the_ground():
    records = read(changed(season(), 4, **{PPV: "NT", "Remarks": "battery flat"}), SITE)
    assert ([row.line for row in records.left_out], points(records)) == ([6], [])


@pytest.mark.parametrize(("flag", "sides"), [("Yes", [1, 1]), ("No", [0])])
def test_a_flag_for_clipping(flag, sides):
    table = changed(season().assign(Clipped="No"), [0, 1], Clipped=flag)
    records = read(changed(table, 0, **{PPV: None}), SITE)
    assert (records.censoring[records.lines <= 3].tolist(), points(records)) == (sides, [])
    assert "Clipped" not in records.schema.inputs


@pytest.mark.parametrize(
    ("name", "too_weak", "untested"),
    [
        ("crumbled_yes_lab", 2, 0),
        ("crumbled_yes_plant", 2, 0),
        ("crumbled_no_lab", 3, 4),
        ("crumbled_no_plant", 0, 2),
        ("not_crumbled_remark", 0, 2),
    ],
)
def test_only_what_crumbled_was_too_weak_to_test(name, too_weak, untested):
    records = read(SLIPS / "lab" / f"{name}.csv", LAB)
    assert ((records.censoring < 0).sum(), len(records.left_out)) == (too_weak, untested)
    assert not points(records) and "Crumbled" not in records.schema.inputs


def swapped(table):
    return changed(table, 7, **{"Distance (m)": table[PPV][7], PPV: table["Distance (m)"][7]})


OPEN = {
    "cracked": (lambda: SLIPS / "lab" / "cracked_sulphate.csv", LAB, range(2, 8)),
    "swollen": (lambda: SLIPS / "lab" / "swollen_remark.csv", LAB, [4, 5]),
    "a lone zero": (lambda: SLIPS / "lab" / "zero_cylinder.csv", LAB, [9]),
    "kPa among MPa": (lambda: SLIPS / "lab" / "kpa_rows.csv", LAB, [2, 3, 4]),
    "a hash": (lambda: SLIPS / "site" / "season_hash.csv", SITE, [83]),
    "an unknown flag": (
        lambda: changed(programme().assign(Swollen="No"), 3, **{UCS: None, "Swollen": "Yes"}),
        LAB,
        [5],
    ),
    "a foreign remark": (
        lambda: changed(programme(), 3, **{UCS: None, "Huomautus": "hajosi muotissa"}),
        LAB,
        [5],
    ),
    "a word by a number": (lambda: changed(season(), 7, **{PPV: "8.4 dubious"}), SITE, [9]),
    "no distance": (lambda: changed(season(), 7, **{"Distance (m)": None}), SITE, [9]),
    "no charge": (lambda: changed(season(), 7, **{"Charge per delay (kg)": "85/75"}), SITE, [9]),
    "no age": (lambda: changed(programme(), 7, **{"Age (days)": "28ish"}), LAB, [9]),
    "no binder": (lambda: changed(programme(), 7, **{"Binder (%)": "5 or 7"}), LAB, [9]),
    "no place": (lambda: changed(season(), 7, Monitor=None), SITE, [9]),
    "in the next column": (lambda: changed(season(), 7, **{PPV: None, "Notes": 14.2}), SITE, [9]),
    "a wrong month": (lambda: changed(season(), [6, 7, 8], Date="2026-03-13"), SITE, [8, 9, 10]),
    "negative": (lambda: changed(season(), 7, **{PPV: -12}), SITE, [9]),
    "swapped": (lambda: swapped(season()), SITE, [9]),
    "grams": (lambda: changed(season(), 7, **{"Charge per delay (kg)": 65000}), SITE, [9]),
    "a wrong year": (
        lambda: changed(season(), [57, 58, 59], Date="2025-03-22"),
        SITE,
        [59, 60, 61],
    ),
    "no date or number": (
        lambda: (
            changed(season(), [0, 1, 2], Date=None)
            .drop(columns="Shot No")
            .iloc[np.r_[0:3, 30:60, 3:30]]
        ),
        SITE,
        [2, 3, 4],
    ),
}


@pytest.mark.parametrize("slip", OPEN)
def test_each_way_settles_its_open_point(slip):
    make, layout, lines = OPEN[slip]
    (point,) = points(read(make(), layout))
    assert point.lines == tuple(lines) and point.ways
    for way in point.ways:
        assert not points(read(make(), layout, way)), way


def test_a_word_means_what_the_user_says():
    path = SLIPS / "lab" / "cracked_sulphate.csv"
    records = read(path, LAB, Decision("word", "Cracked", "too weak to test"))
    assert (len(records), (records.censoring < 0).sum()) == (108, 18)


@pytest.mark.parametrize("cells", [{PPV: "dud"}, {"Distance (m)": None}])
def test_leaving_a_result_out_covers_no_later_blast(cells):
    table = changed(season(), 4, **cells)
    way = points(read(table, SITE))[0].ways[-1]
    assert way.covers == ("B02",) and not points(read(table.iloc[::-1], SITE, way))
    assert points(read(changed(table, 58, **cells), SITE, way))[0].lines == (60,)
    renumbered = changed(changed(table, [57, 58, 59], **{"Shot No": "B02"}), 58, **cells)
    assert (60,) in [point.lines for point in points(read(renumbered, SITE, way))]


def test_a_line_with_a_lost_separator_is_open(tmp_path):
    lines = season().to_csv(index=False).splitlines()
    lines[5] = lines[5].replace(",", "", 1)
    (tmp_path / "log.csv").write_text("\n".join(lines))
    assert [point.lines for point in points(read(tmp_path / "log.csv", SITE))] == [(6,)]


def test_a_second_header_in_other_units_is_refused(tmp_path):
    feet = season().rename(columns={"Distance (m)": "Distance (ft)"})
    (tmp_path / "log.csv").write_text(season().to_csv(index=False) + feet.to_csv(index=False))
    with pytest.raises(InputError, match=r"Line 62 .* second header"):
        read(tmp_path / "log.csv", SITE)


def test_remarks_on_blasts_that_are_all_still_to_come_hide_no_result():
    schema = read(season(), SITE).schema
    sheet = read_planned(season().assign(**{PPV: None, "Notes": "north wall"}), schema, SITE).sheet
    assert read_target(sheet.table.columns[PPV], sheet, SITE).findings == []


def test_a_reading_under_the_trigger_needs_no_distance():
    assert not points(read(changed(season(), 7, **{PPV: "<0.5", "Distance (m)": None}), SITE))


def test_a_whole_blasts_explosive_is_not_guessed_to_be_the_charge():
    table = season().rename(columns={"Charge per delay (kg)": "Explosive (kg)"})
    assert 'charge-column = "Explosive (kg)"' in points(read(table, SITE))[0].text
    assert not points(read_records(table, SITE, roles={"charge": "Explosive (kg)"}))


def test_all_guessed_roles_make_one_caution():
    table = season().rename(columns={"Charge per delay (kg)": "Q", "Distance (m)": "D"})
    (guess,) = at_level(read(table, SITE).findings, "caution")
    assert "'Q'" in guess.text and "'D'" in guess.text


@pytest.mark.parametrize(
    ("means", "name"), [("Hill Farm", "Hill Farm"), ("another place", "Hill Fm")]
)
def test_a_settled_name_holds_for_records_and_planned_rows(means, name):
    path, way = SLIPS / "site" / "two_spellings.csv", Decision("name", "hill fm", means)
    records = read(path, SITE, way)
    planned = read_planned(path, records.schema, SITE, decisions=Decisions((way,)))
    assert records.X["Monitor"][57] == planned.X["Monitor"][57] == name


@pytest.mark.parametrize("name", ["monitors_above", "monitors_coded"])
def test_monitors_named_above_their_columns(name):
    records = read(SLIPS / "site" / f"{name}.csv", SITE)
    assert (len(records), records.X["Monitor"].nunique()) == (12, 2)
    assert records.y[:2].tolist() == [0.96, 2.08]


def test_a_sign_in_a_cells_format_makes_a_bound():
    assert read(SLIPS / "site" / "sign_in_format.xlsx", SITE).censoring.tolist() == [1, 0]


def test_blasts_that_triggered_nothing_are_read():
    assert read(SLIPS / "site" / "no_triggers.csv", SITE).censoring.tolist() == [-1] * 4


def test_a_cements_grade_in_chinese_is_not_taken_for_the_target():
    with pytest.raises(InputError, match=r"could each be.*--target"):
        read(SLIPS / "lab" / "grade_zh.csv", LAB)


def test_a_row_number_does_not_part_a_recipes_ages():
    assert len(set(read(SLIPS / "lab" / "mix_rownumber.csv", LAB).groups)) == 4


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("make", "layout", "target"), [(season, SITE, PPV), (programme, LAB, UCS)])
def test_unknown_words_are_open_until_any_way_settles_them(make, layout, target, seed):
    """A question is refused while a point is open, so no answer can rest on the other rows."""
    random, table = np.random.default_rng(seed), make()
    worst = np.argsort(-layout.target.adverse * table[target].to_numpy())
    count = random.integers(1, 20)
    rows = worst[:count] if seed % 2 else random.choice(worst, count, replace=False)
    letters = list("bcdfgkmpqsvzaeiouåßж")
    words = ["".join(random.choice(letters, random.integers(4, 9))) for _ in range(3)]
    cells = random.choice(words, count)
    place = [{target: cells}, {target: None, "Remarks": cells}][seed % 3 == 0]
    table = changed(table, rows, **place)
    found = points(read(table, layout))
    assert sorted(line for point in found for line in point.lines) == sorted(rows + 2)
    ways = [point.ways[random.integers(len(point.ways))] for point in found]
    assert not points(read(table, layout, *ways))


def largest_charge(model):
    return model.max_charge(250, 8.2).max_charge


def test_words_in_place_of_the_highest_readings_never_raise_the_charge():
    table = season()
    worded = changed(table, table[PPV].nlargest(13).index, **{PPV: "offscreen"})
    with pytest.raises(OpenPointError, match="offscreen") as refusal:
        largest_charge(for_use(ppv.STUDY, worded))
    over_range = refusal.value.findings[0].ways[0]
    settled = largest_charge(for_use(ppv.STUDY, worded, [over_range]))
    starred = largest_charge(for_use(ppv.STUDY, SLIPS / "site" / "starred.csv"))
    assert 24 < starred < 48  # the truth is 36 kg
    assert settled < 48


def test_words_in_place_of_the_weakest_cylinders_refuse_a_mix():
    with pytest.raises(OpenPointError, match="cracked"):
        for_use(backfill.STUDY, SLIPS / "lab" / "cracked_sulphate.csv").mixes(600, 28)


SOUND = [
    path
    for folder in ("", "site", "lab", "foreign")
    for path in sorted((DATA / folder).glob("*.*"))
    if path.suffix != ".toml"
    and path.stem not in ("negative_target", "two_distances", "linear_charge", "lab_turkish")
    and path.stem not in ("receptors", "planned_with_limits")
]


def test_sound_sheets_have_nothing_to_settle():
    assert len(SOUND) > 80
    for path in SOUND:
        layout = LAB if "lab" in (path.parent.name, path.name[:3]) else SITE
        assert not points(read(path, layout)), path


@pytest.mark.parametrize("study", [ppv.STUDY, airblast.STUDY, backfill.STUDY])
def test_simulated_sheets_have_nothing_to_settle(study):
    for seed in range(5):
        assert not at_level(read(study.simulate(seed), study.layout).findings, "open", "caution")


@pytest.mark.parametrize(
    ("name", "layout"), [("season", SITE), ("quarry", SITE), ("lab", LAB), ("plant", LAB)]
)
def test_the_samples_have_nothing_to_settle(name, layout):
    assert not points(read(Path(samples.__file__).with_name(f"simulated-{name}.csv"), layout))


def test_real_tables_have_nothing_to_settle(shared):
    sites = ("tunnel.csv", "quarry.xlsx", "erzberg.csv", "erzberg_places.csv")
    for name in (*sites, "backfill.csv", "concrete.xls", "slump.csv"):
        assert not points(read(shared / "data" / name, SITE if name in sites else LAB)), name


def test_an_untouched_log_needs_two_entries(shared):
    path = shared / "data" / "mine_log.csv"
    ways = [point.ways[0] for point in points(read(path, SITE))]
    assert len(ways) == 2 and not points(read(path, SITE, *ways))


@pytest.mark.parametrize(
    ("heading", "remark", "is_asked"),
    [
        ("Status", "estimated", True),
        ("Reading type", "Predicted", True),
        ("Remarks", "monitor off, PPV extrapolated from the school", True),
        ("Remarks", "as predicted", False),
        ("Remarks", "estimated distance", False),
        ("Distance source", "estimated", False),
    ],
)
def test_a_result_that_is_called_an_estimate_is_asked_about(site, heading, remark, is_asked):
    sheet = site.assign(**{heading: ["measured", "measured", remark] * 20})
    assert bool(points(read_records(sheet, SITE))) == is_asked
