from dataclasses import replace
from datetime import time

import numpy as np
import pytest

from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.headings import OVERPRESSURE
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.records.reading import read_records
from wrf.errors import InputError


@pytest.mark.parametrize(
    ("names", "units"),
    [
        ("blast_id|distance_m|charge_per_delay_kg|ppv_mm_s", "m kg mm/s"),
        ("BlastNo|DistanceM|MaxChargeKg|PPV mm/sec", "m kg mm/s"),
        ("SHOT NUMBER|DISTANCE, FT|LBS PER DELAY|PPV IN/S", "ft lb in/s"),
        ("Shot|Distance in feet|Max lbs per 8 ms|Peak Particle Velocity (ips)", "ft lb in/s"),
        ("Round|R [m]|W [kg]|V [cm/s]", "m kg cm/s"),
        ("Event|Distance (D) (m)|Charge (Q) (kg/delay)|Measured PPV (mm s-1)", "m kg mm/s"),
        ("Blast ref.|Radial distance (m)|Max. instantaneous charge (kg)|PVS (mm/s)", "m kg mm/s"),
        ("Shot|Hole-to-monitor distance (m)|Qd (kg)|Geophone peak (mm/s)", "m kg mm/s"),
        ("Shot|Distance (ft)|MCW (lb)|Amplitude (in/s)", "ft lb in/s"),
        ("N° de tir|Distance (m)|Charge unitaire (kg)|Vitesse (mm/s)", "m kg mm/s"),
        ("Sprengung Nr.|Abstand in m|Lademenge in kg|Schwinggeschwindigkeit mm/s", "m kg mm/s"),
        ("Desmonte|Distância (m)|Carga por espera (kg)|Vibração (mm/s)", "m kg mm/s"),
        ("Взрыв|Расстояние, м|Масса заряда, кг|Скорость, мм/с", "m kg mm/s"),
        ("炮次|爆心距/m|最大单段药量/kg|峰值振速/(cm·s-1)", "m kg cm/s"),
    ],
)
def test_the_names_that_sites_use(site, names, units):
    group, distance, charge, target = site.columns = names.split("|")
    schema = read_records(site, PPV).schema
    assert (schema.group, schema.target) == (group, target)
    assert schema.roles == {"distance": distance, "charge": charge}
    assert [schema.units.get(name) for name in (distance, charge, target)] == units.split()


@pytest.mark.parametrize(
    "names",
    [
        "Cement content (%)|Solid content (%)|Curing time (days)|UCS (kPa)",
        "tailings_to_cement|mass_concentration|curing_days|strength_mpa",
        "OPC %|Pulp density (%)|Test day|Peak stress (kPa)",
        "Binder|Solids|Day|UCS 28 days",
        "Binder|Concentration (%)|Break age|UCS",
        "C/T|Cw|Age (d)|Unconfined compressive strength",
        "Cemento (%)|% sólidos|Edad (días)|Resistencia (MPa)",
    ],
)
def test_the_names_that_laboratories_use(lab, names):
    binder, solids, age, target = lab.columns = names.split("|")
    lab["Cement grade"], lab["Binder type"] = np.tile([32.5, 42.5], 18), ["OPC", "Slag"] * 18
    lab["T (°C)"], lab["Water/cement"] = np.tile([20, 30, 25], 12), np.tile([1.5, 2, 3], 12)
    schema = read_records(lab, BACKFILL).schema
    assert schema.roles == {"age": age, "binder": binder, "solids": solids}
    assert (schema.target, schema.text_inputs) == (target, ["Binder type"])


@pytest.mark.parametrize(
    "name",
    [
        "Total charge (kg)",
        "Charge per hole (kg)",
        "Charge length (m)",
        "Max holes per delay",
        "Max delay",
        "D (mm)",
        "T",
        "Blastability index",
        "P-wave velocity (m/s)",
        "Joint frequency",
        "Rock UCS (MPa)",
        "Air deck (m)",
    ],
)
def test_a_design_column_is_an_input_and_takes_no_role(site, name):
    site[name] = np.random.default_rng(0).uniform(1, 9, len(site))
    schema = read_records(site, PPV).schema
    assert schema.roles == {"distance": "D (m)", "charge": "Q (kg)"}
    assert schema.inputs == ["D (m)", "Q (kg)", name]


@pytest.mark.parametrize(
    "name",
    [
        "PPV (T)",
        "Vector sum",
        "Radial",
        "ZC Freq",
        "Mic (dB)",
        "Mic Peak",
        "Hz",
        "Peak (Hz)",
        "Airblast",
        "Accel (g)",
        "Estimated PPV",
        "PPV limit",
        "Max allowed charge (kg)",
        "SD",
        "Log distance",
        "Station",
        "Sl. No.",
        "Record ID",
        "Unnamed: 0",
    ],
)
def test_what_would_give_the_answer_away_or_means_nothing_is_no_input(site, name):
    site[name] = np.random.default_rng(0).uniform(1, 9, len(site))
    records = read_records(site, PPV)
    assert (records.schema.target, records.schema.inputs) == ("PPV", ["D (m)", "Q (kg)"])
    assert name in records.unused


def test_columns_that_are_known_by_their_values(site):
    site["k"], site["when"] = np.arange(60), "31/01/2024"
    site["z"] = (site["D (m)"] / site["Q (kg)"] ** (1 / 3)).round(1)
    site["Rock"], site["Remarks"] = ["Granite", "granite ", "Shale"] * 20, ["ok", "wet"] * 30
    records = read_records(site, PPV)
    assert set(records.unused) == {"Blast", "k", "when", "z", "Remarks"}
    assert records.X["Rock"].nunique() == 2


def test_a_derived_input_that_is_asked_for_keeps_its_law(site):
    site["z"] = (site["D (m)"] / site["Q (kg)"] ** 0.5).round(1)
    schema = read_records(site, PPV, inputs=["Z"]).schema
    assert schema.inputs == ["z", "D (m)", "Q (kg)"]
    assert schema.derived["z"].powers == {"D (m)": 1, "Q (kg)": -0.5}
    assert schema.derived["z"].factor == pytest.approx(1, abs=1e-3)


def test_a_numbered_monitor_is_a_location_only_when_asked(site):
    site["Monitor"] = [1, 2, 3] * 20
    assert "location" not in read_records(site, PPV).schema.roles
    records = read_records(site, PPV, roles={"location": "monitor"})
    assert records.X["Monitor"][:3].tolist() == ["1", "2", "3"]


@pytest.mark.parametrize("names", [["Tran", "Vert", "Long"], ["X (mm/s)", "Y (mm/s)", "Z (mm/s)"]])
def test_the_largest_component_stands_in_for_the_target(site, names):
    peak = site.pop("PPV").to_numpy()
    site[names] = peak[:, None] * np.tile([[1, 0.5, 0.2], [0.3, -1, 0.9], [0.1, 0.2, 1]], (20, 1))
    records = read_records(site, PPV)
    np.testing.assert_array_equal(records.y, peak)
    assert records.schema.inputs == ["D (m)", "Q (kg)"]


def test_coordinates_are_not_components(site):
    site[["X", "Y", "Z"]] = site.pop("PPV").to_numpy()[:, None] * [1, 2, 3]
    with pytest.raises(InputError, match="--target"):
        read_records(site, PPV)


@pytest.mark.parametrize(
    ("name", "meaning"),
    [("Resultant PPV", "vector sum"), ("PPV vert", "vertical"), ("PPVmax", "largest component")],
)
def test_the_targets_meaning_is_stated(site, name, meaning):
    notes = read_records(site.rename(columns={"PPV": name}), PPV).notes
    assert any(f"taken as the {meaning}" in note for note in notes)


def test_one_distance_in_two_units_is_no_rival(site):
    site["D (ft)"] = site["D (m)"] / 0.3048
    assert read_records(site, PPV).schema.inputs == ["D (m)", "Q (kg)"]


def test_an_airblast_study_reuses_the_layout(samples):
    airblast = replace(PPV, target=OVERPRESSURE)
    schema = read_records(samples / "seismograph_columns.csv", airblast).schema
    assert schema.target == "Air overpressure (dBL)"
    assert schema.inputs == ["Distance (m)", "Charge per delay (kg)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "speed"}, "no column 'speed'.*'PPV'"),
        ({"target": "Rock"}, "must be a number.*'Granite'"),
        ({"inputs": ["PPV"]}, "is the target"),
        ({"target": "D (m)", "roles": {"distance": "d"}}, "two roles"),
        ({"roles": {"age": "Rock"}}, "no role called 'age'"),
    ],
)
def test_mistaken_options_are_explained(site, options, message):
    with pytest.raises(InputError, match=message):
        read_records(site.assign(Rock="Granite"), PPV, **options)


def test_a_total_charge_is_not_the_charge_per_delay(site):
    with pytest.raises(InputError, match="--charge-column"):
        read_records(site.rename(columns={"Q (kg)": "Total charge (kg)"}), PPV)


def test_a_ratio_that_a_spreadsheet_took_for_a_time(lab, tmp_path):
    parts = lab.pop("Binder (%)")
    lab.assign(**{"C:T": [time(1, part) for part in parts]}).to_excel(tmp_path / "lab.xlsx")
    records = read_records(tmp_path / "lab.xlsx", BACKFILL)
    assert records.X[records.schema.roles["binder"]].tolist() == (1 / parts).tolist()


@pytest.mark.parametrize("houses", [51, 5000])
def test_any_number_of_locations_keep_their_role(site, houses):
    site = site.sample(5000, replace=True, random_state=0)
    site["Location"] = [f"House {row % houses}" for row in range(5000)]
    schema = read_records(site, PPV).schema
    assert schema.roles["location"] == "Location"
    assert len(schema.levels["Location"]) == houses
