"""Swagger UI and ReDoc, in a real browser."""

import codecs
import io
import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.servers import ROOT, Server, ok
from tests.service.api.tour import routes_of

PUMPS = (ROOT / "examples/pumps.csv").read_bytes()


class Operation:
    def __init__(self, page, method, path):
        self.block = page.locator(f'.opblock-{method}:has([data-path="{path}"])')
        self.press(".opblock-summary-control", ".try-out__btn")

    def press(self, *buttons):
        for button in buttons:
            self.block.locator(button).dispatch_event("click")  # A mouse would wait for each animation.

    def upload(self, content):
        self.block.locator(".opblock-section-request-body select.content-type").select_option("multipart/form-data")
        file = {"name": "table.csv", "mimeType": "text/csv", "buffer": content}
        self.block.locator("input[type=file]").set_input_files(file)

    def choose(self, name, value):
        self.block.locator(f'tr[data-param-name="{name}"] select').select_option(value)

    def execute(self):
        self.press(".execute")
        return self.block.locator(".live-responses-table tbody .response-col_status").text_content()


def timeless(content):
    """A workbook says when it was made, to the second."""
    if not content.startswith(b"PK"):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        return {name: book.read(name) for name in book.namelist() if name != "docProps/core.xml"}


def test_every_example_works_after_the_quick_start_and_leaves_its_model_alone(page):
    with Server() as server:
        pump = ok(server.http.post("/api/v1/models/pump/fit", content=PUMPS), 201)
        page.goto(f"{server.url}/docs")
        expect(page.locator(".opblock-summary-description").first).to_have_text("Detect")
        assert page.locator(".opblock-summary-description").all_text_contents()[:3] == ["Detect", "Fit", "Score"]
        for method, path, _ in routes_of(ok(server.http.get("/openapi.json"))):
            if method in ("post", "put"):  # The others have no body, and the tour sends their examples.
                operation = Operation(page, method, path)
                assert operation.execute().startswith("2"), (method, path)
                operation.press(".opblock-summary-control")
        assert ok(server.http.get("/api/v1/models/pump")) == pump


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
            operation.block.locator('tr[data-param-name="keep"] input').fill("all")
            # Swagger UI takes up typing after a pause. The page's timers fire in order, however slow the machine is.
            page.evaluate("new Promise((resolve) => setTimeout(resolve, 500))")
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
    assert operation.execute() == "201" and ok(server.http.get("/api/v1/models/example"))["mean"] == [7]


def test_redoc_fetches_nothing_from_outside(browser, server):
    with browser.new_context() as context:
        page, outside = context.new_page(), []
        context.route(lambda url: not url.startswith(server.url), lambda sent: outside.append(sent.abort()))
        page.goto(f"{server.url}/redoc")
        expect(page.get_by_role("heading", name="Detect").first).to_be_visible()
        page.wait_for_load_state("networkidle")
        assert outside == []
