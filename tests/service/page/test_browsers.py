"""The page gives what it shows, in Chromium and in Firefox."""

import base64
import io
import re
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect
from pytest import approx
from selenium.webdriver import ActionChains, Keys

from tests.servers import ROOT, Server, new_name, ok, wait_until

PUMPS = (ROOT / "examples/pumps.csv").read_bytes()
# Few rows and one feature, as a report's time goes on its charts.
FLOWS = b"reading,site,flow\n" + b"".join(line.rsplit(b",", 2)[0] + b"\n" for line in PUMPS.splitlines()[1:61])

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def locked():
    with Server(api_key="sesame") as server:
        yield server


def headline(scores):
    return f"{scores['n_outliers']} of {scores['n_rows']} rows flagged"


def stored(server, name):
    return ok(server.http.get(f"/api/v1/models/{name}"))


def save(user, name):
    user.type("#name", name)
    user.press("#save")
    return user["#curl"].text


def test_the_example_leads_to_the_users_own_table_with_flags(user, server):
    user.press("#example")
    scores = server.detect(PUMPS, id="reading")
    assert user.report("h1").startswith(headline(scores))
    assert "R088" in user.report("table")
    original = pd.read_csv(io.BytesIO(PUMPS))
    table = pd.read_excel(io.BytesIO(user.download("all", "pumps-with-flags.xlsx")), engine="openpyxl")
    pd.testing.assert_frame_equal(table[original.columns], original)
    flags = table["is_outlier"]
    assert flags.tolist() == scores["is_outlier"] == table["cause"].notna().tolist()
    user.select("#format", "csv")
    for what, name, rows in ("flagged", "pumps-flagged.csv", flags), ("normal", "pumps-cleaned.csv", ~flags):
        assert pd.read_csv(io.BytesIO(user.download(what, name)))["reading"].tolist() == list(original["reading"][rows])


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_every_flagged_row_is_printed(user):
    user.choose("flows.csv", FLOWS)
    user.type("#alpha", "0.95")
    shown = re.findall(r"R\d{3}", user.report("table"))
    pdf = base64.b64decode(user.driver.print_page())
    printed = subprocess.check_output(["pdftotext", "-", "-"], input=pdf).decode()
    assert len(shown) > 50  # More than a page holds.
    assert set(re.findall(r"R\d{3}", printed)) == set(shown)
    assert "Save model" not in printed


def test_a_phone_in_dark_mode_shows_the_answer_on_its_first_screen(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(server.url)
    page.set_input_files("#file", {"name": "long " * 40, "mimeType": "text/csv", "buffer": FLOWS})
    expect(page.locator("#report h1")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for body in page.locator("body").all():  # The page's and the report's.
        colour = body.evaluate("(body) => getComputedStyle(body).backgroundColor")
        assert max(map(int, re.findall(r"\d+", colour))) < 64


def test_a_download_follows_an_alpha_that_was_just_typed_and_a_bad_one_gives_nothing(user, server):
    user.open("flows.csv", FLOWS)
    before, expected = user.report("h1"), headline(server.detect(FLOWS, alpha=0.4))
    user.type("#alpha", "0,4")
    assert expected in user.download("report", "flows-report.html").decode()
    assert expected in user.report("h1") != before
    for alpha in "", "5":
        user.type("#alpha", alpha)
        user.wait()
        assert "Alpha must lie between 0 and 1" in user["#problem"].text
        assert not (user["#report"].is_displayed() or user["#download-all"].is_enabled() or user["#save"].is_enabled())


def test_another_file_never_gets_the_results_of_the_one_before(user, server):
    name, shorter = new_name(), b"\n".join(FLOWS.splitlines()[:41])
    user.hold("source=first")
    user.choose("first.csv", FLOWS)
    wait_until(lambda: user.script("return window.isHeld"))
    user.type("#name", name)
    user["#save"].click()
    user.choose("second.csv", shorter)
    user.script("release()")
    assert "of 40 rows" in user.report("h1")
    assert "Saving was stopped" in user["#problem"].text
    assert server.http.get(f"/api/v1/models/{name}").status_code == 404
    assert len(pd.read_excel(io.BytesIO(user.download("all", "second-with-flags.xlsx")), engine="openpyxl")) == 40


def test_a_model_is_saved_once_and_replaced_only_when_the_user_agrees(user, server):
    name = new_name()
    user.open("flows.csv", FLOWS)
    user.type("#name", name)
    ActionChains(user.driver).double_click(user["#save"]).perform()
    user.wait()
    line = user["#curl"].text
    user.open("other.csv", FLOWS.replace(b"flow", b"level"))
    save(user, name)
    assert name in user["#question"].text
    user.press("#cancel")
    assert stored(server, name)["version"] == 1
    user.press("#save")
    user.press("#replace")
    assert stored(server, name)["version"] == 2
    assert user.run(line)["distance"] == approx(server.score({"name": name}, FLOWS, version=1)["distance"][:1])


def test_file_names_give_distinct_model_names(user):
    files = [
        "данные.csv",
        "замеры.csv",
        "流量 2024.csv",
        "Größe.csv",
        "café (1).csv",
        "a" * 70 + "1",
        "a" * 70 + "2",
        "!",
    ]
    names = user.script("return import('/static/names.js').then((it) => arguments[0].map(it.modelNameOf))", files)
    assert len(set(names)) == len(files)
    assert all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) for name in names)
    assert names[2].startswith("table-2024-")
    assert names[4] == "cafe-1"


def test_a_dropped_file_is_put_right_with_the_controls_down_to_the_curl_line(user, server):
    name, column = "it's $(echo x) `y`.csv", '<img src=x onerror=alert(1)>, "a"'
    frame = pd.read_csv(io.BytesIO(FLOWS)).assign(**{column: "7", "order_id": [n * n % 101 for n in range(60)]})
    frame.loc[3, column] = "about 12"
    (user.folder / name).write_text(content := frame.to_csv(index=False))
    user.script(
        """const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([arguments[0]], arguments[1], { type: "application/x-unheard-of" }));
        document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));""",
        *(content, name),
    )
    user.wait()
    assert not user["#problem"].text  # The default takes the word for a finding, where a named method refuses it.
    user.script("document.querySelector('#settings').open = true")
    user.select("#method", "mcd")
    user.wait()
    assert "give the column the role “Left out” under “Preview”" in user["#problem"].text
    assert "exclude=" not in user["#problem"].text
    assert column in user["#rows"].text
    user.give(column, "none")
    user.give("order_id", "measurement")
    user.give("flow", "none")
    assert user.run(save(user, model := new_name()))["id"][0] == "R001"
    assert stored(server, model)["features"] == ["order_id"]


def test_reading_controls_keep_the_other_settings_and_move_no_button(user, server):
    book = openpyxl.Workbook()
    for sheet, scale in (book.active, 1), (book.create_sheet("Later"), 100):
        sheet.append(["tag", "code", "site", "flow", "spare"])
        for row in range(40):
            sheet.append([f"t{row}", f"c{row}", "ab"[row % 2], scale * (7 + row * row % 23), row % 7])
    book.save(file := io.BytesIO())
    user.open("book.xlsx", file.getvalue())
    user.select("#id", "code")
    user.select("#group_by", "site")
    place = user["#save"].rect
    user.give("spare", "none")
    user.select("#sheet", "Later")
    user.type("#missing", "800")
    assert user["#save"].rect == place
    user.wait()
    assert user["#rows"].text.splitlines()[-5:-3] == ["t0 c0 a 700 0", "t1 c1 b 1"]
    assert [user[each].get_property("value") for each in ("#id", "#group_by")] == ["code", "site"]
    assert user["#save"].rect == place
    scores = user.run(save(user, model := new_name()))
    assert (stored(server, model)["features"], scores["id"]) == (["flow"], ["c0"])
    assert server.score({"name": model}, {"site": ["a"], "flow": [800]})["distance"] == [None]


def test_a_time_column_is_offered_as_a_series(user, server):
    user.open("log.csv", pd.read_csv(ROOT / "examples/pump-monday.csv").iloc[:400, :2].to_csv(index=False).encode())
    assert user["#alpha"].get_property("value") == "0.025"
    user.press("#accept")
    assert [user[each].get_property("value") for each in ("#alpha", "#time")] == ["0.001", "time"]
    scores = user.run(save(user, new_name()))
    assert scores["alpha"] == 0.001
    assert (scores["episodes"], scores["stream_row"]) == ([], 0)


def test_it_asks_for_the_key_until_it_is_right_and_keeps_it_out_of_the_curl_line(user, locked):
    user.visit(locked)
    user.open("flows.csv", FLOWS)
    for key, problem in ("ses\N{EN DASH}ame", "needs a key"), ("sesame", "That key is wrong"):
        assert problem in user["#problem"].text
        user.type("#key", key + Keys.ENTER)
        user.wait()
    line = save(user, new_name())
    assert user.run(line, api_key="sesame")["id"][0] == "R001"
    assert "sesame" not in user.driver.page_source


def test_a_code_with_a_decimal_comma_and_skipped_rows_lead_to_a_line_that_scores_its_own_row(user, server):
    rows = "".join(f"{5 + row % 7};{row * row % 23},5\n" for row in range(40))
    user.open("lab.csv", f"Title\ncount;level\n9;3,5\n8;-77,9\n{rows}".encode())
    user["#reading summary"].click()
    user.type("#skip_rows", "1")
    user.type("#missing", "-77,9; ND")
    user.wait()
    assert user["#rows"].text.splitlines()[-5:-3] == ["9 3.5", "8"]
    assert user["#codes"].text.startswith("-77,9 is one number")
    line = save(user, name := new_name())
    assert user.run(line)["distance"] == approx(
        server.score({"name": name}, {"count": [9], "level": [3.5]})["distance"]
    )


def test_settings_outlast_a_failure_of_the_service_and_the_same_file_chosen_again(user):
    user.open("flows.csv", FLOWS)
    user.script(
        "const send = fetch; window.fetch = async () => ((window.fetch = send), new Response('', { status: 502 }))"
    )
    user.select("#method", "classical")
    user.wait()
    assert "502" in user["#problem"].text
    user.press("#retry")
    assert "of 60 rows" in user.report("h1")
    assert not user["#retry"].is_displayed()
    user.choose("flows.csv", b"\n".join(FLOWS.splitlines()[:41]))
    wait_until(lambda: "of 40 rows" in user.report("h1"))
    assert user["#method"].get_property("value") == "classical"


def test_each_role_reaches_the_model_and_its_curl_line(user, server, rng):
    wind = rng.uniform(3, 12, 200).round(1)
    frame = pd.DataFrame({"tag": [f"t{row}" for row in range(200)], "serial": rng.permutation(200), "wind": wind})
    frame["power"] = (wind**2 + rng.normal(size=200)).round(1)
    frame["heading"] = rng.normal(0, 20, 200).round() % 360
    frame = frame.assign(gear=rng.integers(1, 4, 200), site=["a", "b"] * 100, crew=["x", "x", "y", "y"] * 50)
    user.open("turbine.csv", frame.to_csv(index=False).encode())
    assert not user["#rows"].is_displayed()
    assert list(user.roles().values()) == ["id", *["measurement"] * 5, "label", "label"]
    given = {"serial": "id", "wind": "context", "heading": "degrees", "gear": "label", "crew": "none"}
    for column, role in given.items():
        user.give(column, role)
    assert user.roles() == given | {"tag": "none", "power": "measurement", "site": "label"}
    scores = user.run(save(user, name := new_name()))
    model = stored(server, name)
    assert (model["features"], model["categories"]) == (["power", "heading"], ["gear", "site"])
    assert (model["context"], model["origin"]["options"]["circular"]) == (["wind"], ["heading:360"])
    assert scores["distance"] == approx(server.score({"name": name}, frame[:1].to_dict("list"))["distance"])
    user.press("#series")
    assert (user.roles()["heading"], user.roles()["wind"]) == ("none", "context")


@pytest.mark.parametrize("sites", [("001", "002"), ("False", "True"), ("100000000001", "100000000002")])
def test_the_curl_line_has_a_full_row_with_its_group_as_the_file_spells_it(user, sites):
    rows = "".join(f"{sites[row % 2]},{row * row % 23}\n" for row in range(60))
    user.open("sites.csv", f"site,flow\n,5\n{rows}".encode())
    user.select("#group_by", "site")
    assert user.run(save(user, new_name()))["distance"][0] > 0


def test_a_sheet_that_the_file_no_longer_has_can_be_given_up(user):
    def workbook(*titles):
        with pd.ExcelWriter(file := io.BytesIO()) as writer:
            for title in titles:
                pd.read_csv(io.BytesIO(FLOWS)).to_excel(writer, sheet_name=title, index=False)
        return file.getvalue()

    user.open("book.xlsx", workbook("Q1", "Q2"))
    user["#reading summary"].click()
    user.select("#sheet", "Q2")
    assert "Sheet Q2" in user.report()
    user.choose("book.xlsx", workbook("Q1"))
    wait_until(lambda: "no sheet 'Q2'" in user["#problem"].text)
    user.select("#sheet", "")
    assert "Sheet Q1" in user.report()


def test_the_offer_of_a_series_keeps_the_machines_apart(user, rng):
    times = pd.date_range("2024-03-01", periods=300, freq="min").repeat(3)
    frame = pd.DataFrame({"time": times, "machine": [*"ABC"] * 300, "heat": [20, 50, 80] * 300 + rng.normal(size=900)})
    frame.loc[601:660:3, "heat"] += 30  # That is what C usually reads.
    user.open("plant.csv", frame.to_csv(index=False).encode())
    user.press("#accept")
    assert user["#group_by"].get_property("value") == "machine"
    assert user.roles() == {"time": "time", "machine": "group", "heat": "measurement"}
    assert "B 2024-03-01 03:20" in user.report("table")
    user.select("#group_by", "")
    assert "within its machine" not in user.report()


def test_spectra_with_a_row_for_each_wavelength_can_be_turned(user, rng):
    wavelengths = np.arange(900, 1100, 4)
    spectra = np.sin(wavelengths / 20) * rng.normal(1, 0.05, (40, 1)) + rng.normal(0, 0.01, (40, 50))
    spectra[17, 20:26] += 0.3
    frame = pd.DataFrame(spectra.T, pd.Index(wavelengths, name="nm"), [f"S{at}" for at in range(40)])
    user.open("spectra.csv", frame.to_csv().encode())
    assert user["#curves"].is_displayed()
    user.press("#turn")
    assert "of 40 rows" in user.report("h1")
    assert user.report("tbody .id") == "S17"
    assert not user["#curves"].is_displayed()


def test_a_download_numbers_its_rows_as_the_report_does(user):
    user.open("titled.csv", b"Pumps\n\n" + PUMPS)
    user.select("#format", "csv")
    flagged = pd.read_csv(io.BytesIO(user.download("flagged", "titled-flagged.csv")), index_col="reading")
    assert "row" not in flagged
    assert flagged.loc["R088", "line"] == 91
    assert "R088 91" in user.report("table")
