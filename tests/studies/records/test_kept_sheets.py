"""Simulated sheets as sites and laboratories keep them, each with what a person would read."""

import numpy as np
import openpyxl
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

FIRED = pd.Timestamp("2025-03-13") + pd.to_timedelta(3 * SHOT, "D")
CAST = pd.Timestamp("2025-03-13") + pd.to_timedelta(np.repeat(np.arange(12), 3), "D")
PLACES = np.array(["School", "Farm", "Mill"])[HOUSES]
HERTZ = np.random.default_rng(4).uniform(8, 60, (45, 3)).round(1)


def units_of(records, *roles):
    schema = records.schema
    return [schema.units.get(name) for name in (schema.target, *map(schema.roles.get, roles))]


def test_an_event_list_with_a_peak_and_a_frequency_for_each_channel(text):
    columns = {
        "Date/Time": FIRED.strftime("%b %d /%y 13:05:22"),
        "Serial No.": "BE" + (11840 + HOUSES).astype(str).astype(object),
    }
    for at, channel in enumerate(("Tran", "Vert", "Long")):
        columns |= {f"{channel} Peak (mm/s)": PARTS[:, at], f"{channel} ZC Freq (Hz)": HERTZ[:, at]}
    columns |= {"Mic Peak (pa.(L))": (2e-5 * 10 ** (AIR / 20)).round(1), "Location": PLACES}
    records = read_records(text(columns | {"Distance (m)": D, "Charge Weight (kg)": Q}), PPV)
    assert_site(records, ["Location"])
    assert np.isfinite(records.days).all()


def test_a_swedish_log(text):
    columns = {"Salva": SHOT, "Datum": FIRED.strftime("%Y-%m-%d"), "Mätpunkt": PLACES}
    columns |= {
        "Avstånd (m)": D,
        "Samverkande laddning (kg)": Q,
        "Total laddning (kg)": Q * 20 + SHOT * 7,
    }
    columns |= {"Svängningshastighet (mm/s)": V, "Riktvärde (mm/s)": np.array([18, 35, 35])[HOUSES]}
    path = text(columns, encoding="cp1252", sep=";", decimal=",")
    assert_site(read_records(path, PPV), ["Mätpunkt", "Total laddning (kg)"])


def test_an_american_shot_report_with_units_in_the_cells(text):
    columns = {"Shot #": SHOT, "Shot Date": FIRED.strftime("%m/%d/%Y"), "Shot Time": "1:05 PM"}
    columns |= {"Blaster in Charge": np.array(["JD", "MK"])[SHOT % 2], "Nearest Structure": PLACES}
    columns |= {"Dist. to Seis.": [f"{d:.0f} ft" for d in D], "Max Lbs/8ms": Q}
    columns |= {"SD": (D / Q**0.5).round(1), "PPV": [f"{v} ips" for v in V], "Air (dBL)": AIR}
    records = read_records(text(columns), PPV)
    assert_site(records, ["Nearest Structure"])
    assert units_of(records, "distance", "charge") == ["in/s", "ft", "lb"]


def test_a_chinese_paper_with_the_total_charge_first(text):
    columns = {"序号": np.arange(1, 46), "总药量/kg": Q * 11 + SHOT**2, "最大段药量/kg": Q}
    columns |= {"水平距离/m": D, "高程差/m": PER_SHOT[:, 0] * 10, "峰值振速/(cm·s-1)": V}
    records = read_records(text(columns | {"主频/Hz": HERTZ[:, 0]}, encoding="gb18030"), PPV)
    assert_site(records, ["总药量/kg", "高程差/m"])
    assert units_of(records, "distance", "charge") == ["cm/s", "m", "kg"]


def test_an_indian_paper_with_predictions_beside_the_readings(text):
    law = (1140 * (D / Q**0.5) ** -1.6).round(2)
    columns = {"Sl. No.": np.arange(1, 46), "Burden, m": PER_SHOT[:, 0], "Qmax, kg": Q}
    columns |= {"Radial distance, m": D, "Measured PPV, mm/s": V, "PPV by USBM, mm/s": law}
    columns |= {"ANN PPV, mm/s": (V * np.random.default_rng(5).lognormal(0, 0.2, 45)).round(2)}
    columns |= {"% deviation": (100 * (law - V) / V).round(1)}
    assert_site(read_records(text(columns), PPV), ["Burden, m"])


def test_a_chilean_workbook_with_a_title_and_a_block_of_merged_cells(workbook):
    def change(sheet):
        sheet.insert_rows(1, 3)
        sheet["A1"], sheet["A2"], sheet["B2"] = "REGISTRO DE VIBRACIONES", "Faena:", "Mina Sur"
        for top in range(5, 50, 3):
            for letter in "ABC":
                sheet.merge_cells(f"{letter}{top}:{letter}{top + 2}")
        sheet["A51"], sheet["F51"] = "Máximo", float(V.max())

    columns = {"N° Tronadura": SHOT, "Fecha": FIRED, "Kg/retardo": Q, "Punto de medición": PLACES}
    columns |= {"Distancia [m]": D, "VPP [mm/s]": V, "Cumple": np.where(V < 5, "Sí", "No")}
    assert_site(read_records(workbook(columns, change), PPV), ["Punto de medición"])


def test_a_heading_for_each_month_among_the_rows(text):
    path = text({"Blast": SHOT, "Distance (m)": D, "MIC (kg)": Q, "PPV (mm/s)": V})
    header, *rows = path.read_text().splitlines()
    months = {"March 2025": rows[:15], "April 2025": rows[15:30], "May 2025": rows[30:]}
    blocks = [f"{month},,,\n{header}\n" + "\n".join(each) for month, each in months.items()]
    path.write_text("\n,,,\n".join(blocks))
    assert_site(read_records(path, PPV))


def test_a_german_report_with_a_share_of_the_guide_value(text):
    guide = (5 + (HERTZ[:, 0] - 8) / 4).round(1)
    columns = {
        "Spreng-Nr.": SHOT,
        "Messstelle": PLACES,
        "Entf. [m]": D,
        "Lmax je Zündzeitstufe [kg]": Q,
    }
    columns |= {f"v{axis} [mm/s]": PARTS[:, at] for at, axis in enumerate("xyz")}
    columns |= {"f [Hz]": HERTZ[:, 0], "Anhaltswert [mm/s]": guide}
    columns |= {
        "Ausschöpfung [%]": (100 * V / guide).round(),
        "KBFmax": (0.4 * V * np.random.default_rng(6).lognormal(0, 0.15, 45)).round(2),
    }
    records = read_records(text(columns, encoding="cp1252", sep=";", decimal=","), PPV)
    assert_site(records, ["Messstelle"])
    assert records.schema.roles["location"] == "Messstelle"


def test_a_database_export_in_snake_case(text):
    columns = {
        "reading_id": 90210 + 3 * np.arange(45),
        "blast_id": 700 + SHOT,
        "station_name": PLACES,
    }
    columns |= {"created_at": FIRED.strftime("%Y-%m-%dT13:05:00Z"), "distance_m": D}
    columns |= {"charge_per_delay_kg": Q, "ppv_mms": V, "pvs_mms": SUM, "is_exceedance": V > 5}
    columns |= {
        "powder_factor_kg_m3": PER_SHOT[:, 0] / 5,
        "deleted": False,
        "battery_v": (6 + HERTZ[:, 0] / 100).round(2),
    }
    assert_site(read_records(text(columns), PPV), ["station_name", "powder_factor_kg_m3"])


def test_a_charge_per_hole_is_not_the_charge_per_delay(text):
    columns = {"Shot": SHOT, "Distance (m)": D, "Kg per hole": Q / 2, "Holes per delay": 2}
    with pytest.raises(InputError, match="--charge-column"):
        read_records(text(columns | {"PPV (mm/s)": V}), PPV)


def test_a_brazilian_report_with_units_in_a_second_row(text):
    above = "Fogo;Data;Local;Distância;CME;Vel. resultante;Pressão acústica\n"
    columns = [SHOT, FIRED.strftime("%d/%m/%Y"), PLACES, D, Q, SUM, AIR]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(
        ["", "", "", "m", "kg", "mm/s", "dB(L)"], axis=1
    )
    records = read_records(text(frame, above, encoding="cp1252", sep=";", decimal=","), PPV)
    assert_site(records, ["Local"], y=SUM)
    assert records.schema.meaning == "vector sum"


def test_a_plants_log_of_two_recipes_has_a_group_for_each_batch(text):
    columns = {
        "Pour date": CAST.strftime("%d-%b-%y"),
        "Stope": np.repeat([f"{1200 + 25 * n}-S{n}" for n in range(4)], 9),
    }
    columns |= {
        "Recipe": np.where(B < 6, "Body", "Plug"),
        "Batch No": np.repeat(np.arange(501, 513), 3),
    }
    columns |= {
        "Binder %": B,
        "% Solids": S,
        "Slump (in)": 12 - S / 20 + B / 10,
        "Age": T,
        "UCS (MPa)": U,
    }
    records = read_records(text(columns), BACKFILL)
    assert records.groups.tolist() == np.repeat(np.arange(12), 3).tolist()
    assert set(records.schema.inputs) <= {"Binder %", "% Solids", "Age", "Recipe", "Stope"}
    np.testing.assert_allclose(records.y, U)


def test_a_plants_log_without_batch_names_has_a_group_for_each_day(text):
    columns = {
        "Date cast": CAST.strftime("%Y-%m-%d"),
        "Binder (%)": np.where(B < 6, 4, 7),
        "Solids (%)": 74,
    }
    records = read_records(text(columns | {"Age (days)": T, "UCS (MPa)": U}), BACKFILL)
    assert records.groups.tolist() == np.repeat(np.arange(12), 3).tolist()


def test_a_load_and_a_strength_for_each_age(text):
    columns = {"Mix": MIXES, "Binder (%)": BINDER, "Solids (%)": SOLIDS}
    for at, age in enumerate(AGES):
        columns[f"{age} Day Break Date"] = (CAST[::3] + pd.Timedelta(days=age)).strftime("%Y-%m-%d")
        columns[f"{age} Day Load (kN)"] = (UCS[:, at, 0] * 7.854).round(2)
        columns[f"{age} Day Strength (MPa)"] = UCS[:, at, 0]
    records = read_records(text(columns), BACKFILL)
    assert_lab(records)
    assert records.days.tolist() == (CAST - pd.Timestamp(0)).days.tolist()


def test_a_turkish_thesis_with_a_column_for_each_age(text):
    columns = {"Karışım": MIXES, "Çimento oranı (%)": BINDER, "Katı oranı (%)": SOLIDS}
    columns |= {f"{age} günlük dayanım (MPa)": UCS[:, at, 0] for at, age in enumerate(AGES)}
    assert_lab(read_records(text(columns, encoding="cp1254", sep=";", decimal=","), BACKFILL))


def test_a_russian_journal_with_a_column_for_each_age(text):
    columns = {"№ состава": np.arange(1, 13), "Цемент, %": BINDER, "Содержание твердого, %": SOLIDS}
    columns |= {f"Rсж {age} сут, МПа": UCS[:, at, 0] for at, age in enumerate(AGES)}
    assert_lab(read_records(text(columns, encoding="cp1251", sep=";", decimal=","), BACKFILL))


def test_means_with_their_deviations_in_one_cell(text):
    columns = {"Mix": np.repeat(MIXES, 3), "Binder (wt%)": B, "Cw (%)": S, "Curing time (d)": T}
    cells = [f"{mean} ± {0.06 * mean:.3f}" for mean in U]
    assert_lab(read_records(text(columns | {"UCS (MPa)": cells}), BACKFILL))


def test_a_press_export_with_each_specimens_measurements(text):
    random, strengths = np.random.default_rng(7), UCS.ravel()
    names = [f"{mix}-{age}{letter}" for mix in MIXES for age in AGES for letter in "ABC"]
    diameter = random.normal(50.8, 0.2, 108).round(2)
    columns = {
        "Sample": names,
        "Cement (%)": B.repeat(3),
        "Solids (%)": S.repeat(3),
        "Age (d)": T.repeat(3),
    }
    columns |= {"Dia. (mm)": diameter, "Ht (mm)": random.normal(101, 0.8, 108).round(1)}
    columns |= {
        "Wt (g)": random.normal(410, 6, 108).round(1),
        "L/D": random.normal(2, 0.02, 108).round(2),
    }
    columns |= {"Peak (N)": (strengths * np.pi * diameter**2 / 4).round(), "UCS (MPa)": strengths}
    columns |= {"Failure mode": random.choice(["Shear", "Cone", "Columnar"], 108)}
    columns |= {"E (MPa)": (150 * strengths * random.lognormal(0, 0.3, 108)).round()}
    assert_lab(read_records(text(columns), BACKFILL), specimens=3)


def test_ages_written_with_their_units(text):
    ages = np.tile(["7 days", "2 weeks", "28 d"], 12)
    columns = {
        "Mix ID": np.repeat(MIXES, 3),
        "Binder": [f"{b:g}%" for b in B],
        "Solids": [f"{s:g} %" for s in S],
    }
    assert_lab(read_records(text(columns | {"Cure": ages, "UCS, MPa": U}), BACKFILL))


def test_a_sheet_with_a_column_for_each_mix_is_refused_as_one(text):
    rows = {"Binder (%)": BINDER, "Solids (%)": SOLIDS}
    rows |= {f"UCS {age} days (MPa)": UCS[:, at, 0] for at, age in enumerate(AGES)}
    frame = pd.DataFrame(rows, index=MIXES).T.reset_index(names="Mix")
    with pytest.raises(InputError, match=r"(?i)transpose"):
        read_records(text(frame), BACKFILL)


def test_a_quebec_sheet_with_a_specified_strength_and_its_share(text):
    columns = {"Recette": np.repeat(MIXES, 3), "Bw (%)": B, "Cw (%)": S, "Temps de cure (j)": T}
    columns |= {"Résistance visée (kPa)": np.where(B < 6, 350, 700), "UCS (MPa)": U}
    columns |= {"Atteinte (%)": (1e5 * U / np.where(B < 6, 350, 700)).round()}
    assert_lab(read_records(text(columns, encoding="cp1252", sep=";", decimal=","), BACKFILL))


def test_a_ratio_of_cement_to_tailings_and_a_mix_that_never_stood(text):
    ratios = np.repeat(["1:20", "1:10", "1:8", "1:4"], 3)
    columns = {"编号": np.arange(1, 13), "灰砂比": ratios, "料浆浓度(%)": SOLIDS}
    columns |= {f"{age}天强度(MPa)": UCS[:, at, 0].astype(object) for at, age in enumerate(AGES)}
    columns["7天强度(MPa)"][0] = "未成型"
    records = read_records(text(columns, encoding="utf-8-sig"), BACKFILL)
    assert records.X["灰砂比"][::9].tolist() == [0.05, 0.1, 0.125, 0.25]
    assert (records.censoring.tolist(), records.y[1:].tolist()) == ([-1] + [0] * 35, U[1:].tolist())
    assert records.schema.inputs == ["灰砂比", "料浆浓度(%)", "Age (days)"]


def test_three_cylinders_in_one_cell_are_refused_with_the_cell(text):
    cells = [" / ".join(map(str, three)) for three in UCS.reshape(36, 3)]
    with pytest.raises(InputError, match=cells[0]):
        read_records(
            text({"Binder (%)": B, "Solids (%)": S, "Age": T, "UCS (MPa)": cells}), BACKFILL
        )


def test_a_workbook_with_a_cover_a_gain_and_a_hidden_column(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Paste fill trials", "Rev", 3])
    sheet = book.create_sheet("Results")
    sheet.append(["Trial", "Binder", "Solids", "Compressive strength (MPa)", None, None, "Gain"])
    sheet.append([None, None, None, "7d", "14d", "28d", "7d/28d"])
    sheet.merge_cells("D1:F1")
    for mix in range(12):
        strengths = UCS[mix, :, 0]
        gain = strengths[0] / strengths[2]
        sheet.append([f"T{mix}", BINDER[mix] / 100, SOLIDS[mix] / 100, *strengths, gain])
        for letter in "BCG":
            sheet[f"{letter}{mix + 3}"].number_format = "0.0%"
    sheet.column_dimensions["E"].hidden = True
    book.save(tmp_path / "trials.xlsx")
    records = read_records(tmp_path / "trials.xlsx", BACKFILL)
    assert_lab(records)
    assert units_of(records, "binder", "solids") == ["MPa", "%", "%"]


def test_an_australian_log_with_the_headroom_under_a_limit(text):
    limits = np.array([5, 10, 25])[HOUSES]
    columns = {"Blast ID": SHOT, "Fired": FIRED.strftime("%a %d/%m/%Y"), "Monitor": PLACES}
    columns |= {"Dist": D, "MIC": Q, "Vib (mm/s)": V, "Headroom": (limits - V).round(2)}
    records = read_records(text(columns | {"Criterion": limits}), PPV)
    assert_site(records, ["Monitor"])
    assert records.days.tolist() == (FIRED - pd.Timestamp(0)).days.tolist()
    assert "Headroom" in read_records(text(columns | {"Raja": limits}), PPV).unused


def test_an_instruments_settings(text):
    columns = {"Event": SHOT, "Range (m)": D, "Max kg/delay": Q, "Geophone peak (mm/s)": V}
    columns |= {"Sample rate": 1024 * (1 + HOUSES % 2), "Record time (s)": 3 + HOUSES % 2}
    assert_site(read_records(text(columns), PPV))


def test_french_directions_by_their_letters(text):
    columns = {"N° de tir": SHOT, "Distance (m)": D, "Charge unitaire (kg)": Q}
    columns |= {f"Vitesse {axis} (mm/s)": PARTS[:, at] for at, axis in enumerate("LTV")}
    assert_site(read_records(text(columns), PPV))


def test_sets_of_specimens_with_running_numbers(text):
    columns = {"Set No": np.repeat(np.arange(2301, 2313), 3), "Cement (%)": B, "Solids (%)": S}
    assert_lab(read_records(text(columns | {"Age (days)": T, "Strength (MPa)": U}), BACKFILL))


def test_what_is_measured_at_each_break_of_a_named_mix(text):
    random = np.random.default_rng(9)
    columns = {"Mix": np.repeat(MIXES, 3), "Binder (%)": B, "Solids (%)": S, "Age": T, "UCS": U}
    columns["Moisture at break (%)"] = (100 - S - random.uniform(0, 3, 36)).round(1)
    columns["Secant E50"] = (120 * U * random.lognormal(0, 0.25, 36)).round()
    assert_lab(read_records(text(columns), BACKFILL))


def test_a_factor_of_an_orthogonal_array_is_no_measurement(text):
    first, second = np.divmod(np.arange(81) // 3, 9)
    columns = {"Binder (%)": 4 + first, "Age": AGES[second % 3], "Retarder": second // 3}
    strengths = (1 + first) * np.random.default_rng(9).lognormal(0, 0.3, 81)
    assert "Retarder" in read_records(text(columns | {"UCS": strengths}), BACKFILL).schema.inputs


def test_a_group_that_the_user_names_is_not_divided_into_batches(text):
    columns = {"Recipe": np.where(B < 6, "Body", "Plug"), "Batch": np.repeat(np.arange(12), 3)}
    columns |= {"Cast": CAST.strftime("%Y-%m-%d"), "Binder (%)": B, "Age": T, "UCS": U}
    assert len(set(read_records(text(columns), BACKFILL, group="Recipe").groups)) == 2
    del columns["Batch"]
    assert len(set(read_records(text(columns), BACKFILL).groups)) == 12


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
