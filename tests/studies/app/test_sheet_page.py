import io
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from driving import MODELS, answer, call
from visiting import KEY, TO_TYPE, Visitor, season

from studies.app.sites import Site, editing
from studies.app.uploads import headings_and_rows, joined_workbook, tables_in
from studies.findings import Decision
from studies.home.folder import Home
from studies.home.site_file import read_site_file

CHARGE = {"distance": "400", "limit": "5"}


def site_file(visitor):
    return tomllib.loads((visitor.folder / "site.toml").read_text())


def change(visitor, **choices):
    form = {name: value for kind, each in choices.items() for name, value in _named(kind, each)}
    return visitor.post("", form | {"action": "columns"})


def _named(kind, choices):
    return [(f"{kind}:{heading}", value) for heading, value in choices.items()]


@pytest.mark.slow
def test_an_open_point_is_a_question_beside_its_rows_and_next_weeks_sheet_keeps_the_reply(visitor):
    visitor.add("blasting", "Pit")
    page = visitor.upload(season(6, [7]))
    point = page.html.partition('class="point"')[2].partition("</section>")[0]
    assert "What does “see diary” mean?" in point and point.count("<tr") == 2
    assert "B002" in point and "Rose Cottage" in point and not TO_TYPE.search(page.text)
    asked = visitor.ask("charge", CHARGE)
    assert "no answer until" in asked.text and "max charge" not in asked.text

    assert "max charge" in visitor.reply(asked, 2, 'It was "off".').text
    entry = {"word": "see diary", "means": "no result", "covers": ["B002"]}
    assert site_file(visitor)["settled"] == [entry | {"reason": 'It was "off".'}]
    assert "ready for questions" in visitor.upload(season(7, [7]), "week 2.csv").text
    again = visitor.upload(season(8, [7, 31]), "week 3.csv")
    assert "only for B008" in again.text


@pytest.mark.slow
def test_two_tabs_cannot_give_one_point_two_replies_and_a_reply_can_be_withdrawn(visitor):
    visitor.add("blasting", "Pit")
    page = visitor.upload(season(4, [7]))
    visitor.reply(page, 2)
    settled = visitor.reply(page, 2)
    assert "has been settled meanwhile" in visitor.reply(page, 0).text
    assert len(site_file(visitor)["settled"]) == 1
    page = visitor.post("", {"action": "withdraw", "reply": settled.values("reply")[0]})
    assert "What does “see diary” mean?" in page.text and not site_file(visitor).get("settled")


@pytest.mark.slow
def test_roles_and_units_are_changed_for_the_commands_too(visitor):
    visitor.add("blasting", "Pit")
    page = visitor.upload(season(6).replace("Charge per delay (kg)", "Zorp"))
    assert "It cannot be used yet" in page.text and "B001" in page.text
    assert not TO_TYPE.search(page.text)
    page = change(visitor, use={"Zorp": "charge-column"}, unit={"Zorp": "lb"})
    assert (page.chosen("use:Zorp"), page.chosen("unit:Zorp")) == ("Charge per delay", "lb")
    page = change(visitor, use={"Holes": "no input"}, unit={"Zorp": "kg"})
    assert page.chosen("use:Holes") == "Not an input"
    read = answer("inspect", "--home", visitor.folder)
    assert read["units"][read["roles"]["charge"]] == "kg" and "Holes" not in read["inputs"]
    assert change(visitor, use={"Holes": "input"}).chosen("use:Holes") == "Another input"
    assert "stays the blast" in change(visitor, use={"Shot No": "no input"}).mistakes["columns"]
    twice = change(visitor, use={"Holes": "group", "Date": "group"})
    assert twice.mistakes == {"columns": "Only one column can be the blast."}
    assert twice.chosen("use:Holes") == "Blast"
    assert "It cannot be used yet" in visitor.post("", {"action": "reset"}).text


@pytest.mark.slow
def test_saving_confirms_a_guessed_role_and_an_input_is_left_out_of_airblast_too(visitor):
    visitor.add("blasting", "Pit")
    assert "as a guess" in visitor.upload(season(4).replace("Monitor,", "Where measured,")).text
    assert "as a guess" not in change(visitor, use={"Holes": "no input"}).text
    options = read_site_file(Home(visitor.folder), "airblast").options
    assert options["location-column"] == "Where measured" and "Holes" not in options["inputs"]


@pytest.mark.slow
def test_a_sheet_of_new_rows_alone_can_be_added_to_the_earlier_ones(lab):
    headings, *rows = (lab.folder / "sheets" / "lab.csv").read_text().split("\n")
    lab.upload("\n".join(["Trials of May", "", headings, *rows]), "titled.csv")
    more = [row.replace("P0", "Q0").replace(",5,", ",5.5,") for row in rows[3:6]]
    page = lab.upload("\n".join([headings, *more]), "round 2.csv")
    assert "further rows for titled.csv?" in page.text and not TO_TYPE.search(page.text)
    assert "Results used 180" in lab.post("", {"action": "join"}).text
    assert "Trials of May" in pd.read_excel(
        lab.folder / "sheets" / "titled.xlsx", engine="openpyxl"
    )
    assert "further rows" not in lab.upload("\n".join([headings, *rows[:9]]), "part.csv").text


@pytest.mark.slow
def test_a_tab_saves_only_what_it_has_changed(pit):
    change(pit, use={"Holes": "no input"})
    stale = {"use:Holes": "input", "was-use:Holes": "input", "unit:Holes": "m"}
    assert pit.post("", stale | {"action": "columns"}).chosen("use:Holes") == "Not an input"


@pytest.mark.slow
def test_a_worksheet_is_chosen_from_a_list_and_forgotten_when_a_later_file_lacks_it(visitor):
    book, table = io.BytesIO(), pd.read_csv(io.StringIO(season(5)))
    with pd.ExcelWriter(book) as writer:
        table.head(16).to_excel(writer, sheet_name="Old", index=False)
        table.to_excel(writer, sheet_name="New", index=False)
    visitor.add("blasting", "Pit")
    assert "Several sheets" in visitor.upload(book.getvalue(), "log.xlsx").text
    assert "Results used 20" in visitor.post("", {"action": "worksheet", "worksheet": "New"}).text
    assert "Results used 24" in visitor.upload(season(6)).text


def test_rows_that_a_newer_sheet_lacks_are_shown_and_the_earlier_sheet_can_be_had_back(pit):
    page = pit.upload(season(7), "short.csv")
    point = page.html.partition('class="point"')[2].partition("</section>")[0]
    assert point.count(">B008<") == 4 and not TO_TYPE.search(page.text)
    back = {"action": "earlier", "path": str(pit.folder / "sheets" / "log.csv")}
    assert "ready for questions" in pit.post("", back).text


@pytest.mark.slow
def test_a_log_of_airblast_alone_is_asked_as_such(visitor):
    visitor.add("blasting", "Pit")
    visitor.upload(
        pd.read_csv(io.StringIO(season(6))).drop(columns="PPV (mm/s)").to_csv(index=False)
    )
    assert "limit (dB)" in visitor.ask("charge", {"distance": "400", "limit": "125"}).text


@pytest.mark.slow
def test_a_limit_on_airblast_does_not_make_it_a_log_of_airblast_alone(pit):
    text = (pit.folder / "site.toml").read_text().replace("[ppv]", "[airblast]\nlimit = 120")
    (pit.folder / "site.toml").write_text(text)
    assert "limit (mm/s)" in pit.ask("charge", CHARGE).text
    assert (
        "limit (dB)"
        in pit.ask("charge", {"distance": "400", "limit": "125", "reading": "airblast"}).text
    )


@pytest.mark.slow
def test_the_folder_that_the_page_starts_in_is_a_site_too(home):
    visitor = Visitor(home, "/blasting/~")
    assert f"/{KEY}/blasting/~/" in visitor.get(f"/{KEY}/").html
    assert "clean.csv" in visitor.get().text
    assert "The comparison of models" in visitor.get(visitor.get("study").link("Open the")).text
    shown = call("charge", "--distance", 400, "--limit", 5, "--home", home).stdout.splitlines()
    assert " ".join(shown[3].split()) in visitor.ask("charge", CHARGE).text


def test_the_study_screen_calls_the_models_by_their_plain_names(home):
    page = Visitor(home, "/blasting/~").get("study")
    names = re.findall(r'<td data-heading="model"[^>]*>(.*?)<', page.html)
    assert len(names) == len(MODELS) and "Forest, grey wolf weights" in names
    prose = page.html.partition("</table>")[2]
    assert "The model that answers is “" in prose and "site_model" not in prose


def test_a_broken_site_file_is_explained_and_left_alone(pit):
    (pit.folder / "site.toml").write_text("data = ")
    assert "Pit" in pit.get(f"/{KEY}/").text
    assert "cannot be read" in pit.upload(season()).text
    assert (pit.folder / "site.toml").read_text() == "data = "


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "theirs",
    [
        "# Ours\nlimit  =  '5'  # the permit\n\n[airblast]\nlimit = 120 # dB",
        '[[settled]] # ours\nword = "a"\nmeans = "b"\n\n[ppv]\nseed = 1\n',
        'settled = [{word = "a", means = "b"}]\n',
    ],
)
def test_the_users_own_text_survives_an_edit(tmp_path, theirs, ending):
    (tmp_path / "site.toml").write_bytes(theirs.replace("\n", ending).encode("utf-8-sig"))
    before, reply = (
        read_site_file(Home(tmp_path), "ppv"),
        Decision("word", "é\\", "x", ("1",), "\n"),
    )
    with editing(Home(tmp_path)) as edit:
        edit.set("site", "Pit")
        edit.set("target", "PPV", "ppv")
        edit.settle(reply, [reply], "ppv")
    after, text = read_site_file(Home(tmp_path), "ppv"), (tmp_path / "site.toml").read_text()
    assert after.options == before.options | {"site": "Pit", "target": "PPV"}
    assert after.decisions.entries == (*before.decisions.entries, reply)
    assert all(line.removesuffix("]") in text for line in theirs.splitlines())


def test_edits_at_the_same_time_are_all_kept(tmp_path):
    def add(number):
        with editing(Home(tmp_path)) as edit:
            edit.add(Decision("word", str(number), "no result"))

    with ThreadPoolExecutor(4) as tabs:
        list(tabs.map(add, range(12)))
    assert len(read_site_file(Home(tmp_path), "ppv").decisions.entries) == 12


def test_numbers_keep_their_values_when_copied_from_a_file_with_decimal_commas(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "Shot;Distance;PPV;Charge\nA;1.234;<0,5;1,250 kg\n12, Mill Lane;980,5;2,5;3,5\n"
    )
    _, rows = headings_and_rows(tables_in(path)[""])
    assert rows == [["A", "1234", "<0.5", "1.25 kg"], ["12, Mill Lane", "980.5", "2.5", "3.5"]]


def test_saving_the_roles_forgets_every_column_that_the_sheet_lacks(pit):
    with editing(Home(pit.folder)) as edit:
        edit.set("distance-column", "Range")
        edit.set("charge-column", "Load")
    change(pit)
    assert not {"distance-column", "charge-column"} & site_file(pit).keys()


@pytest.mark.parametrize(("caption", "is_joined"), [("(kPa)", True), ("at 28 days", False)])
def test_sheets_are_not_joined_if_a_second_row_of_headings_would_be_lost(pit, caption, is_joined):
    paths = pit.folder / "old.csv", pit.folder / "new.csv"
    for path, mix in zip(paths, "AB", strict=True):
        rows = "".join(f"{mix}{each},{each},{each}50\n" for each in range(3, 9))
        path.write_text(f"Mix,Binder,UCS\n,(%),{caption}\n{rows}")
    assert bool(joined_workbook(Site("blasting", "", pit.folder), *paths)) == is_joined
