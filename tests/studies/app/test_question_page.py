import io
import re

import openpyxl
import pytest
from driving import SLIPS, call
from visiting import KEY, SAMPLES, TO_TYPE, Visitor, season

from studies.app.forms import field_at_fault
from studies.app.questions import QUESTIONS, FormContext
from studies.app.sites import SAMPLES as SAMPLE_SITES
from studies.app.sites import find_site
from studies.app.wording import in_page_words

AT = {"easting": "451000", "northing": "5620000"}
LIMIT = {"limit": "50"}
NEED = {"strength": "800", "age": "28"}


def assert_as_printed(page, visitor, words):
    """Each line of the command's answer and cautions is on the page."""
    kind = "ppv" if "blasting" in visitor.site else "backfill"
    result = call(*words, "--home", visitor.folder, kind=kind)
    assert result.exit_code == 0, result.stderr
    lines = (result.stdout + result.stderr).replace("Caution: ", "").splitlines()
    printed = [" ".join(line.split()) for line in lines if line.strip("─ ")]
    assert len(printed) > 2
    shown = page.text.replace(" Save for Excel", "")
    reworded = re.compile(f"{TO_TYPE.pattern}|run the study")
    assert [each for each in printed if each not in shown and not reworded.search(each)] == []
    assert not TO_TYPE.search(page.text)


@pytest.mark.parametrize(
    ("question", "typed", "words"),
    [
        (
            "charge",
            {"distance": "300, 450", "limit": "8; din-dwelling", "set:Monitor": "Hill Farm"},
            "charge|--distance=300,450|--limit=8|--limit=din-dwelling|--set=Monitor=Hill Farm",
        ),
        ("charge", {"charge": "130 lb", "limit": "5"}, "charge|--charge=130 lb|--limit=5"),
        (
            "plan",
            AT | {"charge": "60", "confidence": "0.9"},
            "plan|--at=451000,5620000|--charge=60|--confidence=0.9|--verbose",
        ),
        ("check", {"from": "2026-01-10", "limit": "3"}, "check|--from=2026-01-10|--limit=3"),
    ],
)
@pytest.mark.slow
def test_a_blasting_answer_is_its_commands(pit, question, typed, words):
    page = pit.ask(question, typed)
    assert_as_printed(page, pit, words.split("|"))
    on_paper = page.html.partition('<ul class="on-paper">')[2].partition("</ul>")[0]
    assert all(text in on_paper for name, text in typed.items() if name != "confidence")


@pytest.mark.parametrize(
    ("question", "typed", "words"),
    [
        (
            "mix",
            NEED | {"strength.2": "0.5 MPa", "age.2": "7", "min-slump": "180", "cost": "150"},
            "mix|--strength=800|--age=28|--strength=0.5 MPa|--age=7|--min-slump=180|--cost=150",
        ),
        (
            "day",
            {"strength": "600", "set:Binder (%)": "6.5", "set:Solids (%)": "74"},
            "days|--strength=600|--set=binder=6.5|--set=solids=74",
        ),
        (
            "next",
            NEED | {"count": "2", "binder-from": "4", "binder-to": "8"},
            "next|--strength=800|--age=28|--count=2|--range=binder=4:8",
        ),
        ("plant", NEED | {"strength": "250"}, "check|--strength=250|--age=28"),
    ],
)
def test_a_backfill_answer_is_its_commands(lab, question, typed, words):
    assert_as_printed(lab.ask(question, typed), lab, words.split("|"))


def test_the_first_mix_leads_to_the_day_on_which_it_is_ready(lab):
    mixes = lab.ask("mix", NEED | {"set:Solids (%)": "74", "safety-factor": "1.1"})
    day = lab.get(mixes.link("When is the first mix ready?"))
    assert "From 28 days on, 95% of specimens should reach 880 kPa" in day.text


@pytest.mark.slow
def test_a_schedule_comes_from_an_uploaded_list_and_is_saved_for_excel(lab):
    stopes = (SAMPLES / "simulated-stopes.csv").read_text().replace("920-14", "=3-14")
    page = lab.ask("stopes", {"new-stopes": (io.BytesIO(stopes.encode()), "May.csv")})
    assert_as_printed(page, lab, ["mix", "--stopes", lab.folder / "stopes" / "May.csv"])
    for link in ("Save for Excel", "Schedule in full"):
        headings, first, *_ = lab.get(page.link(link)).cells()
        cells = dict(zip((each.value for each in headings), first, strict=True))
        assert (cells["stope"].value, cells["stope"].data_type) == ("=3-14", "s")
        assert (
            f" {cells['Binder (%)'].value} " in page.text and cells["Binder (%)"].data_type == "n"
        )
    about = [row[0].value for row in lab.get(page.link("Save for Excel")).cells(sheet=1)]
    assert "lab.csv, 144 rows" in about[-1]


@pytest.mark.parametrize(
    ("question", "typed", "label", "cause"),
    [
        ("plan", AT | {"easting": "451000,5"}, "Place of the shot", "not a plain number"),
        ("plan", {"easting": "451000"}, "Place of the shot", "Fill in “Northing” too"),
        ("plan", {"charge": "60"}, "Place of the shot", "Say where the shot is"),
        ("plan", AT | {"charge": "sixty"}, "Charge per delay", "not a number"),
        ("plan", AT | {"charge": "60 m"}, "Charge per delay", "Cannot convert"),
        ("charge", {"distance": "300", "limit": "din-house"}, "Limit", "din-house"),
        ("charge", {"distance": "3oo", "limit": "5"}, "Distances", "oo"),
        ("charge", {"distance": "300"}, "Limit", "Fill this in"),
        ("check", {"from": "2026-02-01", "to": "2026-01-01"}, "Period", "No reading"),
        ("mix", {"strength": "800", "age.2": "7"}, "Requirement", "Fill in “Age (days)” too"),
        ("mix", NEED | {"strength": "1.2"}, "Requirement", "1.2"),
        ("mix", NEED | {"cost": "cheap"}, "Price of binder", "cheap"),
        ("mix", NEED | {"cost": "-5"}, "Price of binder", "above zero"),
        ("mix", NEED | {"safety-factor": "0.5"}, "Safety factor", "0.5"),
        ("day", {"strength": "600", "set:Binder (%)": "5"}, "Solids (%)", "Say which mix"),
        ("next", NEED | {"count": "2.5"}, "Number of mixes", "2.5"),
    ],
)
def test_a_mistake_stands_beside_its_field_and_what_was_typed_stays(
    pit, lab, question, typed, label, cause
):
    page = (pit if question in QUESTIONS["blasting"] else lab).ask(question, typed)
    (field, mistake), *_ = page.mistakes.items()
    box = page.html.partition(f'id="{field}-mistake"')[0].rpartition('class="field"')[2]
    assert re.search(r"<(?:legend|label)[^>]*>(.*?)<", box)[1].startswith(label)
    assert cause in mistake and not TO_TYPE.search(page.text)
    assert all(page.values(name) == [text] for name, text in typed.items())


def test_the_worksheet_is_not_blamed_for_every_message_that_says_sheet(visitor):
    visitor.add("blasting", "Pit")
    context = FormContext(find_site(visitor.home, "blasting", "Pit"), {})
    fields, typed = QUESTIONS["blasting"]["check"].fields(context), {"sheet": "May"}
    assert field_at_fault("Correct the sheet.", fields, typed) is None
    assert field_at_fault("a.xlsx has no sheet 'May'.", fields, typed).label == "Worksheet"


@pytest.mark.slow
def test_a_form_is_remembered_by_a_later_page_but_never_a_shot(pit):
    pit.ask("charge", {"distance": "300", "limit": "7"})
    pit.ask("plan", AT | {"charge": "60", "limit": "7"})
    later = Visitor(pit.home, pit.site)
    assert later.get("ask/charge").values("limit") == ["7"]
    plan = later.get("ask/plan")
    assert [plan.values(name) for name in ("limit", "charge", "easting")] == [["7"], [""], [""]]


def test_a_sheet_to_sign_is_never_of_another_answer_than_the_one_shown(pit):
    shown = pit.ask("plan", AT)
    pit.upload("Name,Distance (m),Limit (mm/s)\nFarm,900,10\n", "houses.csv", "receptors")
    for link in ("Shot sheet", "Save for Excel"):
        page = pit.get(shown.link(link))
        assert "have changed since you asked" in page.text and "at Farm" in page.text
    assert "Shotfirer's signature" in pit.get(page.link("Shot sheet")).text


def test_an_option_of_the_site_applies_and_is_shown(pit):
    text = (pit.folder / "site.toml").read_text()
    (pit.folder / "site.toml").write_text(f'limit = "2 mm/s"\nconfidence = 0.9\n{text}')
    page = pit.ask("charge", {"distance": "300", "limit": "10"})
    assert "own limit: 2 mm/s" in page.text and "at 90% confidence" in page.text
    assert "(kg) outside the data 300 2 " in page.text


def test_questions_before_any_records(visitor):
    visitor.add("blasting", "Pit")
    typed = {"distance": "300 m", "limit": "10 mm/s"}
    words = ["charge", "--new-site", "--distance=300 m", "--limit=10 mm/s"]
    assert_as_printed(visitor.ask("charge", typed), visitor, words)
    assert "Add the receptors" in visitor.get("ask/plan").text
    visitor.upload("Name,Distance (m),Limit (mm/s)\nFarm,300,10\n", "houses.csv", "receptors")
    assert "Load at most 29 kg" in visitor.ask("plan", {}).text
    visitor.add("backfill", "Lab")
    assert "Add the sheet" in visitor.get("ask/mix").text
    assert "the sheet has a column for that test" in visitor.get("ask/next").text
    page = visitor.ask("next", NEED | {"count": "3", "binder-from": "3", "binder-to": "9"})
    headings, first, *_ = visitor.get(page.link("Sheet for the laboratory")).cells()
    assert headings[-1].value == "UCS (kPa)" and [each.value for each in first] == [
        "M01",
        3,
        7,
        None,
    ]


def test_typed_receptors_are_checked_and_a_second_tab_is_warned(pit):
    page = pit.get("receptors")
    form = {"action": "grid", "based-on": "houses.csv", "heading": page.values("heading")}
    cells = page.values("cell")
    wrong = pit.post("receptors", form | {"cell": [c.replace("450700", "45o700") for c in cells]})
    assert "line 3" in wrong.mistakes["grid"] and "45o700" in wrong.values("cell")
    assert set(re.findall(r'line (\d)"[^>]*aria-invalid', wrong.html)) == {"3"}
    pit.upload("Frequency (Hz),Limit (mm/s)\n4,2\n40,2\n", "permit.csv", "receptors", "limits")
    pit.post("receptors", form | {"cell": [c.replace("din-dwelling", "permit.csv") for c in cells]})
    assert "Rose Cottage: 2 mm/s" in pit.ask("plan", AT).text
    assert "another tab" in pit.post("receptors", form | {"cell": cells}).mistakes["grid"]
    assert (pit.folder / "receptors" / "houses.csv").read_text().count("din-dwelling") == 1


@pytest.mark.slow
def test_an_open_point_of_the_question_is_settled_where_it_is_asked(pit):
    page = pit.ask("plan", AT | {"northing": "5602000"})
    assert "Which is true of the shot?" in page.text and "“Place of the shot”" in page.text
    assert "Load at most" in pit.reply(page, 0).text


@pytest.mark.slow
def test_a_caution_that_can_be_settled_takes_a_reply(visitor):
    visitor.add("blasting", "Pit")
    sheet = (SLIPS / "site" / "last_eight_in_lb.csv").read_text()
    page = visitor.upload(sheet)
    assert "say so in a reply." in page.text and not TO_TYPE.search(page.text)
    assert "say so in a reply." not in visitor.reply(page, 0).text


def test_a_caution_on_the_records_shows_their_rows_and_not_those_of_the_file_checked(visitor):
    visitor.add("blasting", "Pit")
    visitor.upload((SLIPS / "site" / "last_eight_in_lb.csv").read_text())
    page = visitor.ask("check", {"new-data": (io.BytesIO(season(40).encode()), "May.csv"), **LIMIT})
    assert "From log.csv, lines" in page.text and "From May.csv, lines" not in page.text


def test_a_check_shows_a_doubt_beside_the_rows_of_the_file_that_was_checked(pit):
    checked = season(9, [35]).encode()
    page = pit.ask("check", {"new-data": (io.BytesIO(checked), "March.csv")})
    assert "B009" in page.html.partition('class="point"')[2].partition("</section>")[0]


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLE_SITES)
def test_each_sample_answers_its_questions_and_gives_each_of_their_files(visitor, sample):
    site = SAMPLE_SITES[sample]
    visitor.site = f"/{site.field}/{site.name}"
    assert "records are simulated" in visitor.post(f"/{KEY}/", {"sample": sample}).text
    starts = {".html": b"<!doctype", ".pdf": b"%PDF", ".png": b"\x89PNG", ".csv": b"PK"}
    listed = visitor.folder / "stopes" / "simulated-stopes.csv"
    stopes = {"stopes": {"stopes": str(listed)}} if listed.exists() else {}
    for name, typed in (site.form_values | stopes).items():
        assert "Print this answer" in visitor.ask(name, typed).text
        for key, output in QUESTIONS[site.field][name].outputs.items():
            file = visitor.get(f"ask/{name}/{key}", query_string=typed)
            assert file.response.data.lstrip().startswith(starts[output.suffix]), (name, key)
    assert "The evidence" in visitor.get(visitor.get("study").link("Open the report")).text


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Name it with --charge-column.", "Name it on the Sheet page."),
        ("3 in all. --group changes that.", "3 in all. Confirm or change that on the Sheet page."),
        ("Say which, with --set 'Mine=VALUE'. Tested", "Say which, with “Mine”. Tested"),
        ("Allow a wetter paste, as with --range solids=66.5:72.", "Allow a wetter paste."),
        ("A--B, `x` and --lane stay.", "A--B, `x` and --lane stay."),
    ],
)
def test_a_message_names_the_pages_fields_and_leaves_users_text_alone(message, shown):
    assert in_page_words(message, {"set": "Mine"}) == shown


def test_saving_the_grid_keeps_a_stricter_limit_in_a_cell_comment(pit):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Name", "Distance (m)", "Limit (mm/s)"])
    book.active.append(["Chapel", 400, 10])
    book.active["C2"].comment = openpyxl.comments.Comment("3 mm/s until repaired", "Engineer")
    book.save(content)
    page = pit.upload(content.getvalue(), "chapel.xlsx", "receptors")
    form = {name: page.values(name) for name in ("based-on", "heading", "cell")}
    assert not pit.post("receptors", form | {"action": "grid"}).mistakes
    assert "may be a stricter limit" in pit.ask("plan", {}).text
