"""From an empty folder to signed answers, through the real command and a real browser."""

import re

import openpyxl
import pytest
from driving import answer
from playwright.sync_api import expect
from visiting import SAMPLES, season, served

from studies.blasting.charge import as_loaded

DROP = """(form, [name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    form.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
UNNAMED = """[...document.querySelectorAll("input:not([type=hidden]), select, button")]
    .filter(each => !(each.labels.length || each.ariaLabel))
    .filter(each => !(each.matches("button") && each.innerText))
    .filter(each => each.checkVisibility()).map(each => each.outerHTML)"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    home = tmp_path_factory.mktemp("empty")
    with served(home) as (_, address):
        yield home, address


@pytest.fixture
def tab(page, started):
    """It fails on a fault of the script, a breach of the policy, or a request for anything else."""
    faults, address = [], started[1]
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    page.on("request", lambda asked: asked.url.startswith(address) or faults.append(asked.url))
    page.goto(address)
    yield page
    assert faults == []


def assert_sound(page):
    """Each control has a name, and a phone need not scroll sideways."""
    page.wait_for_load_state()
    assert page.evaluate(UNNAMED) == []
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.set_viewport_size({"width": 1440, "height": 900})


def go_to(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)


def opened(page, link):
    with page.expect_popup() as popup:
        page.get_by_role("link", name=link, exact=True).click()
    return popup.value.locator("body")


def tab_to(page, control):
    for _ in range(40):
        if control.evaluate("each => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("The keyboard does not reach it.")


def test_from_an_empty_folder_to_a_shot_sheet_and_a_monthly_page(tab, started):
    home = started[0] / "North Pit"
    assert_sound(tab)
    tab.get_by_label("Name of a new site").fill("North Pit")
    tab.get_by_role("button", name="Add the site").click()
    expect(tab.get_by_text("Drop the site's workbook")).to_be_visible()
    assert_sound(tab)
    tab.locator("[data-drop]").evaluate(DROP, ["week 1.csv", season(22, [7])])

    expect(tab.get_by_text("What does “see diary” mean?")).to_be_visible()
    assert_sound(tab)
    tab.get_by_label("No result").check()
    tab.get_by_label("Your reason").fill("The seismograph was off.")
    tab.get_by_role("button", name="Save the reply").click()
    tab.get_by_role("link", name="the receptors").click()

    tab.get_by_role("button", name="Add a line").click()
    houses = {2: ("Hill Farm", 451380, 5620260, 10), 5: ("Rose Cottage", 450700, 5620330, 5)}
    for line, cells in houses.items():
        for heading, cell in zip(("Name", "Easting", "Northing", "Limit"), cells, strict=True):
            tab.get_by_label(re.compile(rf"^{heading}.*, line {line}$")).fill(str(cell))
    assert_sound(tab)
    tab.get_by_role("button", name="Save the receptors").click()
    expect(tab.get_by_text("The receptors are saved")).to_be_visible()

    go_to(tab, "Plan a shot")
    tab.locator(".past").first.click(force=True)
    expect(tab.get_by_text("Load at most")).to_be_in_viewport()
    at = [
        float(tab.get_by_label(axis, exact=True).input_value()) for axis in ("Easting", "Northing")
    ]
    shots = [tuple(map(float, line.split(",")[2:4])) for line in season(22).splitlines()[1:]]
    assert at == pytest.approx(min(shots), abs=3)
    plan = answer("plan", "--at", f"{at[0]},{at[1]}", "--home", home)
    most = f"Load at most {as_loaded(plan['max_charge']):g} kg per delay."
    expect(tab.locator(".verdict")).to_contain_text(most)
    assert_sound(tab)
    sheet = opened(tab, "Shot sheet")
    for words in ("Shot sheet: North Pit", most, plan["governed_by"], "Shotfirer's signature"):
        expect(sheet).to_contain_text(words)
    tab.get_by_label("Charge per delay").fill("500")
    expect(tab.get_by_text("this is not its answer")).to_be_visible()

    go_to(tab, "Check a month")
    tab.get_by_label("First day").fill("2026-03-01")
    tab.get_by_label("Last day").fill("2026-03-31")
    tab.get_by_role("button", name="Check the readings").click()
    month = answer("check", "--from", "2026-03-01", "--to", "2026-03-31", "--home", home)
    assert month["status"] == "exceeds"
    expect(tab.locator(".verdict p")).to_have_text(month["summary"])
    assert_sound(tab)
    expect(opened(tab, "Monthly page")).to_contain_text(month["summary"][1])


def test_from_an_empty_folder_to_a_mix_by_keyboard_alone(tab, started):
    tab_to(tab, tab.get_by_label("Name of a new laboratory"))
    tab.keyboard.type("Paste lab\n")
    tab_to(tab, tab.get_by_label("Drop the laboratory's"))
    with tab.expect_file_chooser() as chooser:
        tab.keyboard.press("Space")
    chooser.value.set_files(SAMPLES / "simulated-paste.csv")
    tab_to(tab, tab.get_by_role("link", name="find a mix", exact=True))
    tab.keyboard.press("Enter")
    tab_to(tab, strength := tab.get_by_label("Strength (kPa)").first)
    tab.keyboard.type("8oo")
    tab.keyboard.press("Tab")
    tab.keyboard.type("28\n")
    expect(strength).to_have_accessible_description(re.compile("not a known unit"))
    expect(strength).to_be_focused()
    tab.keyboard.press("ControlOrMeta+a")
    tab.keyboard.type("800\n")

    words = ("mix", "--strength", 800, "--age", 28, "--home", started[0] / "Paste lab")
    best = answer(*words, kind="backfill")["mixes"][0]
    expect(tab.locator("#answer tbody td").first).to_have_text(f"{best['Binder (%)']:g}")
    assert_sound(tab)
    assert tab.get_by_alt_text("Curing curves").evaluate("image => image.naturalWidth") > 500
    tab_to(tab, tab.get_by_role("link", name="Save for Excel"))
    with tab.expect_download() as saving:
        tab.keyboard.press("Enter")
    with saving.value.path().open("rb") as file:
        assert openpyxl.load_workbook(file).active["A2"].value == best["Binder (%)"]
