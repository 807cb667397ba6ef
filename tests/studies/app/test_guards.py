import io
import re

import pytest
from visiting import KEY, ORIGIN, season

from studies.app.sites import safe_name

MARKUP = "<img src=x onerror=alert()>"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("start", ["", "/wrong", f"/{KEY}x", f"/{KEY[:-1]}", "/é", f"/x/{KEY}"])
def test_nothing_is_served_or_changed_without_the_key(visitor, start):
    for path in ("/", "/static/page.css", "/blasting/~/"):
        assert visitor.get(start + path).status == 403
    assert visitor.post(f"{start}/", {"field": "blasting", "name": "Pit"}).status == 403
    assert KEY not in visitor.get(f"{start}/").html and not list(visitor.home.iterdir())
    assert visitor.get(f"/{KEY}/static/page.css").status == 200


@pytest.mark.parametrize("host", ["site.example:8000", "localhost:8000", "127.0.0.1:1", ""])
def test_another_host_name_is_refused_even_with_the_key(visitor, host):
    for path in ("", "/", "/static/page.css", "/blasting/~", "/nowhere"):
        response = visitor.client.get(f"/{KEY}{path}", base_url=ORIGIN, headers={"Host": host})
        assert response.status_code == 403 and KEY not in f"{response.headers}{response.text}"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:5000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_change_that_another_site_asks_for_is_refused(visitor, headers):
    form = {"field": "blasting", "name": "Pit"}
    assert visitor.post(f"/{KEY}/", form, headers=headers).status == 403
    assert not list(visitor.home.iterdir())
    ours = {"Origin": ORIGIN, "Sec-Fetch-Site": "same-origin"}
    assert visitor.post(f"/{KEY}/", form, headers=ours).status == 200


def test_a_link_alone_changes_nothing(pit):
    before = files_in(pit.home)
    for address in (f"/{KEY}/?sample=quarry", "?action=reset", "study?trials=1", "study/mlflow"):
        pit.get(address)
    assert pit.get(f"/{KEY}/stop").status == pit.get("settle").status == 405
    assert files_in(pit.home) == before and not (
        pit.subprocesses.runs or pit.subprocesses.mlflow_servers
    )


def test_no_page_may_load_from_elsewhere_be_framed_or_pass_its_address_on(pit):
    sheet = "ask/plan/shot-sheet?easting=451000&northing=5620000"
    for address in (f"/{KEY}/", "", "receptors", sheet, "nowhere", "/"):
        page = pit.get(address)
        policy = page.response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "http" not in policy and not re.search("script-src[^;]*unsafe", policy)
        assert page.response.headers["Referrer-Policy"] == "same-origin"
        assert not re.findall(r'(?:src|href|action)="(?:\w+:)?//', page.html)


@pytest.mark.parametrize("name", ["../../out.csv", "..\\..\\out.csv", "/out.csv", "C:\\out.CSV"])
def test_an_upload_stays_in_its_folder_whatever_its_name(visitor, name):
    visitor.add("blasting", "Pit")
    visitor.upload("a,b\n1,2\n3,4\n", name)
    (kept,) = visitor.home.parent.rglob("*.csv")
    assert kept.parent == visitor.folder / "sheets"


@pytest.mark.parametrize("name", ["../Pit", "a/b", "mlruns", "site.toml", ".hidden", "é" * 300])
def test_a_site_is_a_new_folder_in_the_home_whatever_its_name(visitor, name):
    visitor.post(f"/{KEY}/", {"field": "backfill", "name": name})
    (made,) = visitor.home.parent.rglob("site.toml")
    assert made.parent == visitor.home / safe_name(name) != visitor.home / name


def test_no_address_or_link_leads_out_of_the_home(visitor, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / "site.toml").write_text("")
    visitor.add("blasting", "Pit")
    (visitor.folder / "sheets").symlink_to(outside)
    assert "leads out" in visitor.upload(season()).mistakes["upload"]
    assert not list(outside.iterdir())
    (visitor.home / "link").symlink_to(tmp_path)
    for slug in ("..", "%2e%2e", "link"):
        assert visitor.get(f"/{KEY}/blasting/{slug}/").status == 404
    (other := outside / "other.csv").write_text(season())
    (visitor.folder / "sheets").unlink()
    assert visitor.post("", {"action": "earlier", "path": str(other)}).status == 400
    page = visitor.ask("check", {"data": str(other), "limit": "1"})
    assert list(page.mistakes.values()) == ["That file is no longer there. Choose it again."]


def test_an_upload_never_replaces_a_file_and_is_kept_once(pit):
    first = (pit.folder / "sheets" / "log.csv").read_bytes()
    for _ in range(2):
        pit.upload("a,b\n1,2\n3,4\n")
    kept = {path.name: path.read_bytes() for path in (pit.folder / "sheets").iterdir()}
    assert kept == {"log.csv": first, "log (2).csv": b"a,b\n1,2\n3,4\n"}
    assert "already" in pit.add("backfill", "Pit").mistakes["name"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("site.toml", "data = 1", "not a workbook"),
        ("log.csv", "", "empty"),
        ("log.xlsx", b"PK\x03\x04 cut short", "Cannot open log.xlsx"),
        ("log.csv", ",".join(["a"] * 501) + "\n" + ",".join(["1"] * 501), "limit of 500 columns"),
    ],
)
def test_a_file_that_the_readers_refuse_leaves_nothing_behind(pit, name, content, cause):
    before = files_in(pit.home)
    assert cause in pit.upload(content, name).mistakes["upload"]
    assert files_in(pit.home) == before


def test_an_upload_over_the_readers_limit_is_refused_unread(pit):
    kind, size = "multipart/form-data; boundary=x", {"CONTENT_LENGTH": "200000000"}
    page = pit.post("", b"", content_type=kind, environ_overrides=size)
    assert page.status == 413 and "over the limit of 100,000,000 bytes" in page.text


def test_a_reply_returns_only_to_a_page_of_ours(visitor):
    visitor.add("blasting", "Pit")
    form = {"ways": visitor.upload(season(4, [3])).values("ways")[0], "way": 0}
    address, back = f"/{KEY}/blasting/Pit/settle", {"back": "https://site.example/"}
    response = visitor.client.post(address, base_url=ORIGIN, data=form | back)
    assert response.location == f"/{KEY}/blasting/Pit/"


def test_a_reply_that_is_not_one_of_those_offered_is_not_saved(visitor):
    visitor.add("blasting", "Pit")
    before = files_in(visitor.home)
    way = '[{"topic": "%s", "subject": "a", "means": "b", "covers": [], "reason": ""}]'
    for ways, chosen in (("[", 0), (way % "limit", 0), (way % "word", 1)):
        assert visitor.post("settle", {"ways": ways, "way": chosen}).status == 400
    assert files_in(visitor.home) == before


def test_users_text_stays_text_on_pages_and_in_workbooks(visitor):
    visitor.post(f"/{KEY}/", {"field": "blasting", "name": MARKUP})
    visitor.site = f"/blasting/{safe_name(MARKUP)}"
    sheet = season(4, [3]).replace("Hill Farm", MARKUP).replace("Holes", f"Holes {MARKUP}")
    asked = visitor.upload(sheet, f"{MARKUP}.csv")
    pages = [asked, visitor.reply(asked, 2, MARKUP), visitor.get(f"/{KEY}/")]
    names = [MARKUP, "=1+1", "{=2+2}", "Église", "3-14", "007"]
    cells = [cell for name in names for cell in (name, "500", "10")]
    grid = {"action": "grid", "based-on": "", "cell": cells}
    pages.append(visitor.post("receptors", grid | {"heading": ["Name", "Distance", "Limit"]}))
    pages.append(visitor.ask("charge", {"distance": MARKUP, "limit": MARKUP}))
    plan = visitor.ask("plan", {})
    for page in (*pages, plan, visitor.get(plan.link("Shot sheet"))):
        assert MARKUP in page.text and MARKUP not in page.html
    saved = [row[0] for row in visitor.get(plan.link("Save for Excel")).cells()[1:]]
    assert {(cell.value, cell.data_type) for cell in saved} == {(name, "s") for name in names}


def test_what_is_typed_is_never_taken_for_an_option(pit, tmp_path):
    page = pit.ask("charge", {"distance": "300,400", "limit": f"--chart={tmp_path}/out.png"})
    assert page.mistakes and not (tmp_path / "out.png").exists()
    page = pit.post("ask/check", {"new-data": (io.BytesIO(season(2).encode()), "--help.csv")})
    assert "Blasts in help.csv" in page.text
