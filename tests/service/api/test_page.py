"""The page and Swagger UI, in a real browser that can reach only the service."""

import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from app.api.page import FILES
from tests.servers import ROOT, Server, environment, ok, refused
from tests.service.api.tour import routes_of

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
PUMPS = (ROOT / "examples/pumps.csv").read_bytes()
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, OFFLINE, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a policy violation or a request that leaves the machine."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: line.type != "error" or "status of 4" in line.text or faults.append(line.text))
        page.on("request", lambda sent: re.match(r"http://127\.0\.0\.1:|blob:|data:", sent.url) or faults.append(sent))
        yield page
    assert not faults


def report(page):
    return page.frame_locator("#report")


def expect_flags(page, scores):
    expect(report(page).locator("h1")).to_have_text(f"{scores['n_outliers']} of {scores['n_rows']} rows flagged")


def choose(page, name, content):
    page.get_by_label("Choose a file").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def save_and_run_curl(page, folder, **settings):
    page.get_by_role("button", name="Save model").click()
    expect(page.locator("#curl")).to_be_visible()
    line, variables = page.locator("#curl").inner_text(), environment(**settings) | {"no_proxy": "*"}
    return json.loads(subprocess.run(["sh", "-c", line], cwd=folder, env=variables, capture_output=True).stdout)


def test_the_page_covers_no_other_path(server):
    assert "unsafe" not in server.http.get("/").headers["content-security-policy"]
    assert "swagger" in server.http.get("/docs").text
    for path in "/nowhere", "/static/nowhere.js", "/static/", "/static/%00":
        refused(server.http.get(path), 404)
    assert (FILES / "pumps.csv").read_bytes() == PUMPS


def test_from_the_example_to_scores(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    page.get_by_role("button", name="Try the example").click()
    expect_flags(page, server.detect(PUMPS))
    expect(report(page).locator("svg")).to_have_count(5)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_label("Method").select_option("classical")
    page.get_by_label("Name rows by").select_option("reading")
    page.get_by_role("checkbox", name="temperature").uncheck()
    page.get_by_label("Alpha").fill("0.2")
    page.get_by_label("Alpha").press("Enter")
    options = {"method": "classical", "id": "reading", "exclude": "temperature", "alpha": 0.2}
    expect_flags(page, server.detect(PUMPS, **options))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download scores").click()
    assert download.value.path().read_bytes() == server.post("detect", PUMPS, format="csv", **options).content


def test_odd_names_stay_text_down_to_the_shell(page, server, tmp_path):
    name, column = "it's $(echo x) `y`.csv", '<img src=x onerror=alert(1)>, "a"'
    content = PUMPS.replace(b"temperature", '"{}"'.format(column.replace('"', '""')).encode())
    (tmp_path / name).write_bytes(content)
    page.goto(server.url)
    choose(page, name, content)
    expect(report(page).locator("dl")).to_contain_text(column)
    page.get_by_role("checkbox", name=column).uncheck()
    expect(report(page).locator("dl")).to_contain_text("2 features")
    assert save_and_run_curl(page, tmp_path)["n_rows"] == 200


def test_a_dropped_file_with_a_bad_cell_can_be_put_right(page, server):
    content = PUMPS.replace(b"28.77", b"about 12")
    page.goto(server.url)
    transfer = page.evaluate_handle("new DataTransfer()")
    transfer.evaluate("(transfer, text) => transfer.items.add(new File([text], 'bad.csv'))", content.decode())
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
    expect(page.get_by_role("alert")).to_have_text(refused(server.post("detect", content), 422))
    page.get_by_role("checkbox", name="flow").uncheck()
    expect_flags(page, server.detect(content, exclude="flow"))


def test_it_asks_for_the_key_and_keeps_it_out_of_the_curl_line(page):
    with Server(api_key="sesame") as server:
        page.goto(server.url)
        page.get_by_role("button", name="Try the example").click()
        for key, problem in ("guess", "needs a key"), ("sesame", "wrong"):
            expect(page.get_by_role("alert")).to_contain_text(problem)
            page.get_by_label("API key").fill(key)
            page.get_by_label("API key").press("Enter")
        page.get_by_label("Name rows by").select_option("reading")
        expect(report(page).locator("table")).to_contain_text("R088")
        assert save_and_run_curl(page, ROOT / "examples", api_key="sesame")["id"][0] == "R001"
        assert "sesame" not in page.content()


def test_try_it_out_succeeds_on_every_route(page):
    with Server() as server:
        routes = routes_of(ok(server.http.get("/openapi.json")))
        page.goto(f"{server.url}/docs")
        statuses = {}
        for method, path, _ in routes:
            block = page.locator(f'.opblock-{method}:has([data-path="{path}"])')
            for button in ".opblock-summary-control", ".try-out__btn", ".execute":
                block.locator(button).dispatch_event("click")  # A mouse would wait for each animation.
            statuses[method, path] = block.locator(".live-responses-table tbody .response-col_status").text_content()
            block.locator(".opblock-summary-control").dispatch_event("click")
        assert {route: status for route, status in statuses.items() if not status.startswith("2")} == {}
