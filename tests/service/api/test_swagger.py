"""Swagger UI and ReDoc, in a real browser."""

import codecs
import io
import json
import re
import zipfile
from itertools import permutations

import pytest
from playwright.sync_api import expect

from app.api.openapi.examples import BASELINE, NEW_ROWS
from tests.servers import ROOT, Server, ok
from tests.service.api.tour import routes_of

PUMPS = (ROOT / "examples/pumps.csv").read_bytes()
JSON, FORM, BYTES = "application/json", "multipart/form-data", "application/octet-stream"


class Operation:
    def __init__(self, page, method, path):
        self.page = page
        self.block = page.locator(f'.opblock-{method}:has([data-path="{path}"])')
        self.media_type = self.block.locator(".opblock-section-request-body select.content-type")
        self.examples = self.block.locator(".opblock-section-request-body .examples-select-element")
        self.status = self.block.locator(".live-responses-table tbody .response-col_status")
        self.press(".opblock-summary-control", ".try-out__btn")

    def press(self, *buttons):
        for button in buttons:
            self.block.locator(button).dispatch_event("click")  # A mouse would wait for each animation.

    def close(self):
        self.press(".try-out__btn.cancel", ".opblock-summary-control")

    def upload(self, content, media_type=FORM):
        self.media_type.select_option(media_type)
        file = {"name": "table.csv", "mimeType": "text/csv", "buffer": content}
        self.block.locator("input[type=file]").set_input_files(file)

    def choose(self, name, value):
        self.block.locator(f'tr[data-param-name="{name}"] select').select_option(value)

    def field(self, name):
        return self.block.locator(f'tr[data-param-name="{name}"] input')

    def fill(self, name, text):
        self.field(name).fill(text)
        self.field(name).blur()  # Swagger UI would otherwise take up the text after a pause.

    def each_example(self):
        """Choose each of the body's examples in turn. An operation with no choice has one."""
        self.block.locator(".execute").wait_for()
        labels = self.examples.locator("option").all_text_contents()
        for label in labels:
            self.examples.select_option(label=label)
            yield label
        if not labels:
            yield None

    def execute(self):
        with self.page.expect_response(re.compile("")):
            self.press(".execute")
        return self.status.text_content()

    def reply(self):
        return json.loads(self.block.locator(".live-responses-table pre").first.text_content())

    def expect_to_be_asked_for_a_file(self):
        self.press(".execute")
        expect(self.block.get_by_role("alert")).to_contain_text("Choose a file")
        expect(self.status).to_have_count(0)


def timeless(content):
    """A workbook says when it was made, to the second."""
    if not content.startswith(b"PK"):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        return {name: book.read(name) for name in book.namelist() if name != "docProps/core.xml"}


def test_every_example_works_from_top_to_bottom_twice_and_leaves_the_quick_starts_model_alone(page):
    with Server() as server:
        pump = ok(server.http.post("/api/v1/models/pump/fit", content=PUMPS), 201)
        page.goto(f"{server.url}/docs")
        expect(page.locator(".opblock-summary-description").first).to_have_text("Detect")
        assert page.locator(".opblock-summary-description").all_text_contents()[:3] == ["Detect", "Fit", "Score"]
        methods = [each.lower() for each in page.locator(".opblock-summary-method").all_text_contents()]
        paths = page.locator(".opblock-summary [data-path]").evaluate_all("all => all.map(each => each.dataset.path)")
        shown = list(zip(methods, paths, strict=True))
        assert sorted(shown) == sorted(route[:2] for route in routes_of(ok(server.http.get("/openapi.json"))))
        for lap in 1, 2:
            for method, path in shown:
                operation = Operation(page, method, path)
                for example in operation.each_example():
                    assert operation.execute().startswith("2"), (lap, method, path, example)
                operation.close()
        assert ok(server.http.get("/api/v1/models/pump")) == pump


def test_the_series_example_has_its_own_model_and_a_stream(page):
    with Server() as server:
        page.goto(f"{server.url}/docs")
        for route, status in ("fit", "201"), ("score", "200"):
            operation = Operation(page, "post", f"/api/v1/models/{{name}}/{route}")
            operation.examples.select_option("series")
            expect(operation.field("name")).to_have_value("example-series")
            assert operation.execute() == status
        assert operation.reply()["outliers"] == [2] and len(operation.reply()["episodes"]) == 1
        (model,) = ok(server.http.get("/api/v1/models"))["items"]
        (stream,) = ok(server.http.get("/api/v1/models/example-series/streams"))["items"]
        assert (model["name"], stream["name"]) == ("example-series", "line-1")
        operation.fill("name", "mine")
        operation.examples.select_option("rows")
        assert operation.execute() == "404"
        expect(operation.field("name")).to_have_value("mine")


@pytest.mark.parametrize("media_type", [FORM, BYTES])
@pytest.mark.parametrize("button", [".opblock-summary-control", ".try-out__btn"])
def test_a_file_that_is_no_longer_shown_is_asked_for(page, server, media_type, button):
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", "/api/v1/detect")
    operation.upload(PUMPS, media_type)
    assert operation.execute() == "200"
    n_rows = operation.reply()["n_rows"]
    expect(operation.block.locator(".reset")).to_have_count(0)
    operation.press(button, button)
    expect(operation.media_type).to_have_value(media_type)
    operation.expect_to_be_asked_for_a_file()
    operation.upload(PUMPS, media_type)
    expect(operation.block.get_by_role("alert")).to_have_count(0)
    assert operation.execute() == "200" and operation.reply()["n_rows"] == n_rows


@pytest.mark.parametrize("before, after", list(permutations([JSON, FORM, BYTES], 2)))
def test_another_media_type_starts_afresh(page, server, before, after):
    server.fit(BASELINE["data"], BASELINE["columns"], name="example")
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", "/api/v1/models/{name}/score")
    if before == JSON:
        operation.block.locator("textarea").fill("[[30, 4]]")
    else:
        operation.upload(b"flow,pressure\n30,4\n", before)
    assert operation.execute() == "200" and operation.reply()["n_rows"] == 1
    operation.media_type.select_option(after)
    expect(operation.status).to_have_count(0)
    if after == JSON:
        assert operation.execute() == "200" and operation.reply()["n_rows"] == len(NEW_ROWS["data"])
    else:
        operation.expect_to_be_asked_for_a_file()


def test_an_edited_body_outlasts_its_panel(page, server):
    server.fit(BASELINE["data"], BASELINE["columns"], name="example")
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", "/api/v1/models/{name}/score")
    operation.block.locator("textarea").fill("[[30, 4]]")
    operation.press(".opblock-summary-control", ".opblock-summary-control")
    assert operation.execute() == "200" and operation.reply()["n_rows"] == 1


def test_numbers_may_have_an_exponent(page, server):
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", "/api/v1/detect")
    operation.fill("top", "1e1")
    for text in "1e-3", "2.5E-12":
        operation.fill("alpha", text)
        assert operation.execute() == "200" and operation.reply()["alpha"] == float(text)
    operation.fill("alpha", "1e")
    operation.press(".execute")
    expect(operation.block.locator(".validation-errors")).to_contain_text("must be a number")
    expect(operation.status).to_have_count(0)


@pytest.mark.parametrize("form, media_type", [("html", "text/html"), ("svg", "image/svg+xml"), ("png", "image/png")])
def test_accept_is_refused_just_as_format_is(page, server, form, media_type):
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", "/api/v1/detect")
    operation.choose("rows", "flagged")
    operation.block.locator(".response-control-media-type--accept-controller select").select_option(media_type)
    assert operation.execute() == "422"
    by_format = server.http.post("/api/v1/detect", json=BASELINE, params={"rows": "flagged", "format": form})
    by_accept = server.http.post("/api/v1/detect?keep=all", json=BASELINE, headers={"accept": media_type})
    assert operation.reply()["detail"] == by_format.json()["detail"] == by_accept.json()["detail"]


def test_refit_claims_no_default_of_its_own(page, server):
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", "/api/v1/models/{name}/refit")
    expect(operation.block.locator('tr[data-param-name="method"]')).to_contain_text("as in the version")
    rows = operation.block.locator('tr[data-param-in="query"]', has_text="default")
    assert rows.evaluate_all("all => all.map(each => each.dataset.paramName)") == ["version"]


def test_an_export_is_shown_and_is_saved_under_its_models_name(page, server):
    server.fit(BASELINE["data"], BASELINE["columns"], name="pump.7")
    document = ok(server.http.get("/api/v1/models/pump.7"))
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "get", "/api/v1/models/{name}")
    operation.fill("name", "pump.7")
    assert operation.execute() == "200" and operation.reply() == document
    with page.expect_download() as download:
        operation.press(".download-contents")
    assert download.value.suggested_filename == "pump.7.json"
    assert json.loads(download.value.path().read_bytes()) == document
    page.goto(f"{server.url}/api/v1/models/pump.7")
    assert json.loads(page.locator("pre").text_content()) == document


@pytest.mark.parametrize("route, n", [("distances", 400), ("detect", 32_000)])
def test_a_large_reply_is_shown(page, server, rng, route, n):
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", f"/api/v1/{route}")
    operation.upload(b"a,b\n" + b"".join(b"%f,%f\n" % tuple(row) for row in rng.normal(size=(n, 2))))
    assert operation.execute() == "200"
    assert operation.block.locator(".live-responses-table pre").first.evaluate("pre => pre.textContent.length") > 10**6


def test_each_download_has_curls_bytes(page, server):
    table = PUMPS.decode().replace("north", "nörth").encode("cp1252")
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "post", "/api/v1/detect")
    operation.upload(table)
    for form in "svg", "html", "xlsx", "arrow", "parquet", "csv":
        operation.choose("format", form)
        if form == "csv":  # With the table's own text, it begins with a byte order mark.
            operation.press('tr[data-param-name="keep"] .json-schema-form-item-add')
            operation.fill("keep", "all")
        with page.expect_response(re.compile(f"format={form}")) as sent:
            operation.press(".execute")
        link = operation.block.locator(f'a[download$=".{form}"]')
        with page.expect_download() as download:
            link.click()
        saved, direct = download.value.path().read_bytes(), server.http.post(sent.value.url, content=table)
        assert f'"{download.value.suggested_filename}"' in direct.headers["content-disposition"]
        assert timeless(saved) == timeless(direct.content), form
    assert saved.startswith(codecs.BOM_UTF8)


def test_put_takes_an_uploaded_document(page, server):
    page.goto(f"{server.url}/docs")
    operation = Operation(page, "put", "/api/v1/models/{name}")
    operation.upload(b'{"mean": [7], "covariance": [[1]]}')
    assert operation.execute() == "201" and ok(server.http.get("/api/v1/models/example-known"))["mean"] == [7]


def test_redoc_fetches_nothing_from_outside(browser, server):
    with browser.new_context() as context:
        page, outside = context.new_page(), []
        context.route(lambda url: not url.startswith(server.url), lambda sent: outside.append(sent.abort()))
        page.goto(f"{server.url}/redoc")
        expect(page.get_by_role("heading", name="Detect").first).to_be_visible()
        page.wait_for_load_state("networkidle")
        assert outside == []
