"""Simulated sheets with the usual traps, under other headings and in other languages."""

import numpy as np
import pandas as pd
import pytest
from simulated_sheets import (
    AGES,
    AIR,
    BINDER,
    HOUSES,
    MIXES,
    PARTS,
    PER_SHOT,
    SHOT,
    SOLIDS,
    SUM,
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
from studies.records.reading import read_records
from wrf.errors import InputError


def test_german_copy_of_the_target_in_another_unit(text):
    columns = {"Sprengung": SHOT, "Entfernung [m]": D, "Lademenge [kg]": Q, "vmax [mm/s]": V}
    columns |= {"Messwert US": (V / 25.4).round(4), "Vorgabe [m]": PER_SHOT[:, 0]}
    assert_site(read_records(text(columns, sep=";", decimal=","), PPV), ["Vorgabe [m]"])


def test_polish_decibels_and_a_share_of_the_limit(text):
    columns = {"Odległość (m)": D, "Q (kg)": Q, "PPV (mm/s)": V, "Podmuch dB(C)": AIR}
    columns["Wykorzystanie normy"] = (100 * V / 12.5).round()
    assert_site(read_records(text(columns, encoding="cp1250", sep=";", decimal=","), PPV))


def test_french_components_with_an_unnamed_sum(text):
    columns = {"Tir": SHOT, "Distance (m)": D, "Charge unitaire (kg)": Q, "Vitesse (mm/s)": SUM}
    columns |= {f"Voie {place + 1}": PARTS[:, place] for place in range(3)}
    records = read_records(text(columns), PPV)
    assert_site(records, y=SUM)
    assert said(records, "vector sum") and not said(records, "taken as the largest")


def test_spanish_loading_density_is_no_charge(text):
    columns = {"Distancia (m)": D, "Carga (kg/ml)": PER_SHOT[:, 0], "VPP (mm/s)": V}
    with pytest.raises(InputError, match="--charge-column"):
        read_records(text(columns), PPV)


def test_american_pounds_per_foot_beside_the_true_charge(text):
    columns = {"Shot": SHOT, "Dist (ft)": D, "Max charge (lb/ft)": PER_SHOT[:, 0], "W (lb)": Q}
    assert_site(read_records(text(columns | {"PPV (ips)": V}), PPV), ["Max charge (lb/ft)"])


def test_portuguese_results_of_the_blast(text):
    columns = {"Nº do desmonte": SHOT, "Distância (m)": D, "Carga por espera (kg)": Q}
    columns |= {"Vibração (mm/s)": V, "Ultralançamento (m)": PER_SHOT[:, 0] * 20}
    columns |= {"Fragmentação P80 (cm)": PER_SHOT[:, 1] * 9, "Afastamento (m)": PER_SHOT[:, 2]}
    path = text(columns, encoding="cp1252", sep=";", decimal=",")
    assert_site(read_records(path, PPV), ["Afastamento (m)"])


def test_a_pit_and_a_serial_number_beside_the_monitor(text):
    columns = {"Shot": SHOT, "Pit location": np.array(["East", "West"])[SHOT % 2]}
    columns |= {"Seismograph": np.array(["School", "Farm", "Mill"])[HOUSES]}
    columns |= {"Unit S/N": np.array([18211, 18214, 20977])[HOUSES]}
    records = read_records(text(columns | {"Distance": D, "MIC": Q, "PPV": V}), PPV)
    assert_site(records, ["Pit location", "Seismograph"])
    assert records.schema.roles["location"] == "Seismograph"


def test_italian_comments_above_and_among_the_rows(text):
    above = "// Cava Nord, rilievi, marzo, aprile, maggio\n#operatore,strumento,taratura,note\n"
    path = text({"Distanza (m)": D, "Carica (kg)": Q, "Velocità (mm/s)": V}, above)
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:9], "#300,50,99.9", *lines[9:]]))
    assert_site(read_records(path, PPV))


def test_turkish_dates_spelt_two_ways(text):
    days = pd.Timestamp("2025-03-13") + pd.to_timedelta(SHOT, "D")
    dates = np.where(HOUSES == 1, days.strftime("%Y-%m-%d"), days.strftime("%d.%m.%Y"))
    columns = {"Atım No": SHOT, "Tarih": dates, "Mesafe (m)": D, "Şarj (kg)": Q}
    path = text(columns | {"Titreşim (mm/s)": V}, encoding="cp1254", sep=";", decimal=",")
    assert_site(read_records(path, PPV))


def test_a_workbook_with_hidden_rows_and_a_stray_format(workbook):
    def change(sheet):
        for row in (5, 6, 7):
            sheet.row_dimensions[row].hidden = True
        sheet["XFD2"].number_format = "0.00"
        sheet["C900000"] = " "

    records = read_records(workbook({"Shot": SHOT, "D": D, "Q": Q, "PPV": V}, change), PPV)
    assert_site(records)
    assert said(records, "idden", "5, 6, 7")


def test_a_workbook_with_errors_and_unsaved_formulas(workbook):
    def change(sheet):
        sheet["D4"], sheet["B9"] = "#DIV/0!", "=SQRT(300^2+40^2)"

    records = read_records(workbook({"Shot": SHOT, "D": D, "Q": Q, "PPV": V}, change), PPV)
    reasons = {entry.line: entry.reason for entry in records.left_out}
    assert "#DIV/0!" in reasons[4] and "formula" in reasons[9]


def test_a_waveform_export(text):
    seconds = np.arange(2048) / 1024
    waves = {
        name: (9 * np.exp(-2 * seconds) * np.sin(hertz * 6.28 * seconds)).round(3)
        for name, hertz in (("Längs (mm/s)", 14), ("Quer (mm/s)", 21), ("Vertikal (mm/s)", 33))
    }
    with pytest.raises(InputError, match="waveform"):
        read_records(text({"Zeit (s)": seconds} | waves, "Gerät;MR3000\n", sep=";"), PPV)


def test_russian_logarithm_of_the_target(text):
    columns = {"Взрыв": SHOT, "Расстояние, м": D, "Масса заряда, кг": Q, "Скорость, мм/с": V}
    path = text(columns | {"lgV": np.log10(V).round(3)}, encoding="cp1251", sep=";", decimal=",")
    assert_site(read_records(path, PPV))


def test_a_second_instrument_that_reads_nearly_the_same(text):
    twin = (V * np.random.default_rng(0).lognormal(0, 0.04, 45)).round(2)
    columns = {"Shot": SHOT, "Distance (m)": D, "MIC (kg)": Q, "PPV (mm/s)": V, "Backup": twin}
    assert_site(read_records(text(columns), PPV))


def test_spanish_column_for_each_age(text):
    columns = {"Mezcla": MIXES, "Cemento (%)": BINDER, "Sólidos (%)": SOLIDS}
    columns |= {f"Resistencia {age} días (MPa)": UCS[:, at, 0] for at, age in enumerate(AGES)}
    records = read_records(text(columns, sep=";", decimal=","), BACKFILL)
    assert_lab(records)
    assert records.schema.units[records.schema.target] == "MPa"


def test_ages_and_cylinders_under_merged_headings(text):
    above = "Mix,Binder (%),Solids (%)" + "".join(f",{age}-day UCS (MPa),,,," for age in AGES)
    rows = [np.c_[UCS[:, at], UCS[:, at].mean(1), UCS[:, at].std(1)].round(3) for at in range(3)]
    frame = pd.DataFrame(np.column_stack([BINDER, SOLIDS, *rows]))
    frame.insert(0, "mix", MIXES)
    frame.columns = ["", "", "", *["A", "B", "C", "Mean", "SD"] * 3]
    assert_lab(read_records(text(frame, above + "\n"), BACKFILL), specimens=3)


def test_french_specimens_with_their_statistics(text):
    specimens = UCS.reshape(36, 3)
    columns = {"Liant (%)": B, "Solides (%)": S, "Cure (jours)": T}
    columns |= {f"Éprouvette {place + 1}": specimens[:, place] for place in range(3)}
    columns |= {"Résistance moyenne (MPa)": specimens.mean(1).round(3), "Nb": 3}
    columns |= {"Écart-type": specimens.std(1, ddof=1).round(3)}
    columns |= {"CV (%)": (100 * specimens.std(1, ddof=1) / specimens.mean(1)).round(1)}
    assert_lab(read_records(text(columns), BACKFILL), specimens=3)


def test_chinese_column_for_each_age(text):
    columns = {"水泥/%": BINDER, "质量浓度/%": SOLIDS}
    columns |= {f"{age}d抗压强度/MPa": UCS[:, at, 0] for at, age in enumerate(AGES)}
    assert_lab(read_records(text(columns, encoding="gb18030"), BACKFILL))


def test_german_percent_cells_and_serial_dates(workbook):
    def change(sheet):
        for row in sheet["A2:B37"]:
            row[0].number_format, row[1].number_format = "0.0%", "0%"

    cast = 45600 + np.repeat(np.arange(12), 3)
    columns = {"Zement": B / 100, "Feststoffgehalt": S / 100, "Herstelldatum": cast}
    columns |= {"Prüfdatum": cast + T, "Druckfestigkeit (N/mm²)": U}
    records = read_records(workbook(columns, change), BACKFILL)
    assert_lab(records)
    assert records.schema.units["Zement"] == "%"


def test_mexican_units_and_bookkeeping_in_a_windows_encoding(text):
    places = np.random.default_rng(1).choice(["Norte", "Sur", "Centro"], (2, 36))
    columns = {"Nº": np.arange(36) * 3 + 101, "Obra": places[0], "Cliente": places[1]}
    columns |= {"Cemento (%)": B, "Solidos (%)": S, "Edad": T, "Resistencia (kgf/cm²)": U}
    records = read_records(text(columns, encoding="cp1252"), BACKFILL)
    assert_lab(records)
    assert records.schema.units[records.schema.target] == "kgf/cm²"


def test_the_failure_load_under_a_name_of_its_own(text):
    columns = {"Binder (%)": B, "Solids (%)": S, "Age": T, "UCS (MPa)": U}
    columns |= {"Pmax": (U * 7.854).round(2), "Porosity (%)": (48 - 3 * U + S % 3).round(1)}
    assert_lab(read_records(text(columns), BACKFILL))


def test_an_ingredient_in_steps_of_one_beside_a_row_number(text):
    slag = np.arange(20, 50)
    strength = (5 + 0.2 * slag + np.random.default_rng(2).normal(0, 2, 30)).round(1)
    columns = {"Lfd": np.arange(1, 31), "Hüttensand": slag, "Zement": 100 - slag}
    records = read_records(text(columns | {"Druckfestigkeit (MPa)": strength}), BACKFILL)
    assert records.schema.inputs == ["Hüttensand", "Zement"]


def test_a_rival_for_the_target_that_is_an_ingredient(text):
    columns = {"CS": np.tile(np.repeat([0, 2], 3), 6), "Binder (%)": B, "Solids (%)": S}
    records = read_records(text(columns | {"Age": T, "UCS (MPa)": U}), BACKFILL)
    assert_lab(records, ["CS"])


def test_indonesian_fresh_specimens_and_bookkeeping(text):
    sites = np.random.default_rng(3).choice(["A", "B", "C"], 36)
    columns = {"Cement (%)": B, "Solids (%)": S, "Age (hari)": T - 7, "Proyek": sites}
    records = read_records(text(columns | {"UCS (MPa)": U}), BACKFILL)
    assert records.X["Age (hari)"].tolist() == (T - 7).tolist()
    assert len(set(records.groups)) == 12
