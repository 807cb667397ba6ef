"""What no heading tells is found by units and values, and whatever is only guessed is shown."""

import numpy as np
import pandas as pd
import pytest
from simulated_sheets import (
    HOUSES,
    PER_SHOT,
    SHOT,
    UCS,
    B,
    D,
    Q,
    S,
    T,
    U,
    V,
    assert_lab,
    assert_site,
    said,
)

from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.general import LAYOUT as GENERAL
from studies.records.reading import read_records
from wrf.errors import InputError

SITE = pd.DataFrame({"Blast": SHOT, "Distance (m)": D, "MIC (kg)": Q, "PPV (mm/s)": V})
LAB = pd.DataFrame({"Binder (%)": B, "Solids (%)": S, "Age": T, "UCS (MPa)": U})
MIX = np.repeat(np.arange(12), 3)


def noise(rows, scatter):
    return np.random.default_rng(5).lognormal(0, scatter, rows)


def test_only_inputs_that_are_no_known_setting_are_called_assumed():
    names = ["Burden (m)", "Hole damp (m)", "Heitto (m)"]
    table = SITE.assign(**dict(zip(names, PER_SHOT.T, strict=True)))
    records = read_records(table, PPV)
    assert_site(records, names)
    assert said(
        records, "'Hole damp (m)' and 'Heitto (m)' are inputs on the assumption", "--inputs"
    )
    assert not said(records, "Burden")
    assert not said(read_records(table, PPV, inputs=names), "assumption")
    assert not said(read_records(table, GENERAL, target="PPV"), "assumption")


def test_a_role_that_an_assumed_input_may_have_is_named():
    records = read_records(LAB.rename(columns={"Binder (%)": "Sideaine (%)"}), BACKFILL)
    assert said(records, "'Sideaine (%)'", "--binder-column")
    assert not said(records, "--solids-column")


def test_required_roles_are_guessed_from_their_units_and_sizes():
    table = SITE.set_axis(["Blast", "Etäisyys (m)", "Panos (kg)", "Heilahdus (mm/s)"], axis=1)
    table["Etu (m)"], table["Ohjearvo (mm/s)"] = PER_SHOT[:, 0], 20
    records = read_records(table, PPV)
    assert_site(records, ["Etu (m)"])
    for option in ("--target", "--distance-column", "--charge-column"):
        assert said(records, "as a guess", option)


@pytest.mark.parametrize(
    "masses",
    [
        {"Panos (kg)": Q, "Kenttä (kg)": 3 * Q + SHOT},
        {"Total charge (kg)": Q},
        {"Charge per hole (kg)": Q},
        {"Kenttä (kg)": 40 * Q},
        {"Panos": Q},
    ],
)
def test_a_charge_is_not_guessed_from_a_doubtful_column(masses):
    with pytest.raises(InputError, match="--charge-column"):
        read_records(SITE.drop(columns="MIC (kg)").assign(**masses), PPV)


@pytest.mark.parametrize("heading", ["Tensile strength (MPa)", "Modulus (MPa)", "Lujuus"])
def test_another_result_is_not_guessed_to_be_the_strength(heading):
    with pytest.raises(InputError, match="--target"):
        read_records(LAB.rename(columns={"UCS (MPa)": heading}), BACKFILL)


def test_the_customary_ages_are_an_age_under_any_heading():
    records = read_records(LAB.rename(columns={"Age": "Ikä (vrk)"}), BACKFILL)
    assert_lab(records)
    assert said(records, "'Ikä (vrk)'", "as a guess", "--age-column")


def test_names_that_differ_within_each_blast_are_locations():
    names = np.array(["Koulu", "Kirkko", "Talo"])
    records = read_records(SITE.assign(Piste=names[HOUSES], Kivi=names[SHOT % 3]), PPV)
    assert records.schema.roles["location"] == "Piste"
    assert said(records, "'Piste'", "as a guess", "--location-column")


@pytest.mark.parametrize("names", [SHOT, [f"RL{400 + shot}" for shot in SHOT]])
def test_an_unknown_column_of_blast_names_joins_rows_that_lie_apart(names):
    by_monitor = np.argsort(HOUSES, kind="stable")
    records = read_records(SITE.drop(columns="Blast").assign(Kenttä=names).iloc[by_monitor], PPV)
    assert records.groups.tolist() == (SHOT[by_monitor] - 1).tolist()
    assert "Kenttä" in records.unused and said(records, "'Kenttä'", "--group")


def test_what_rises_with_the_target_within_a_group_is_a_result():
    site = SITE.assign(Siirtymä=V * noise(45, 0.4) / 90, Korkeusero=D * noise(45, 0.3) / 20)
    assert_site(read_records(site, PPV), ["Korkeusero"])
    lab = LAB.assign(Kimmo=U * noise(36, 0.12) * 150, Kuona=noise(12, 0.5)[MIX])
    assert_lab(read_records(lab, BACKFILL), ["Kuona"])


def test_lettered_specimens_do_not_part_a_named_mix():
    table = LAB.assign(Resepti=MIX + 1).loc[LAB.index.repeat(3)]
    table["Kappale"], table["UCS (MPa)"] = np.tile(["A", "B", "C"], 36), UCS.ravel()
    assert_lab(read_records(table, BACKFILL), specimens=3)


def test_a_factor_with_every_age_at_each_value_stays_an_input_of_a_named_mix():
    table = LAB.assign(Mix=MIX + 1).loc[LAB.index.repeat(2)]
    table["Säilytys"], table["UCS (MPa)"] = np.tile(["vesi", "ilma"], 36), UCS[:, :, :2].ravel()
    assert_lab(read_records(table, BACKFILL), ["Säilytys"], specimens=2)


def test_what_the_age_decides_does_not_part_a_mix():
    assert_lab(read_records(LAB.assign(Puristin=np.where(T > 7, 2, 1)), BACKFILL), ["Puristin"])


def test_numbered_specimens_do_not_part_a_named_mix():
    table = LAB.assign(Resepti=MIX + 1).loc[LAB.index.repeat(3)]
    table["Kappale"], table["UCS (MPa)"] = np.tile([1, 2, 3], 36), UCS.ravel()
    records = read_records(table, BACKFILL)
    assert_lab(records, ["Kappale"], specimens=3)
    assert said(records, "'Kappale'", "assumption")


def test_an_ingredient_that_changes_within_a_mix_is_only_assumed():
    table = LAB.assign(**{"Water content (%)": (100 - S) * noise(36, 0.02), "Slag": MIX % 2})
    records = read_records(table, BACKFILL)
    assert_lab(records, ["Water content (%)", "Slag"])
    assert said(records, "'Water content (%)' is an input on the assumption")
