"""Allow, Accept and Vary."""

import pytest

from app.api.http.negotiation import SCORES_FORMATS, chart_format, negotiate
from app.api.openapi.examples import BASELINE
from mahal.errors import NotAcceptableError
from tests.servers import ok


def test_allow_lists_every_method_of_a_path(server):
    paths = ok(server.http.get("/openapi.json"))["paths"] | {"/": ["get", "head"], "/static/pumps.csv": ["get", "head"]}
    for path, methods in paths.items():
        reply = server.http.patch(path.replace("{", "").replace("}", ""))
        assert (reply.status_code, reply.headers["allow"]) == (405, ", ".join(sorted(methods)).upper()), path


@pytest.mark.parametrize(
    "accept, want",
    [
        ("application/json;q=0, */*", "csv"),
        ("application/*;q=0, text/csv;q=0, text/html;q=0, */*", "svg"),
        ("application/json;q=0.2, text/csv; Q=0.3", "csv"),
        ("text/html, application/json;q=0.5, */*;q=0", "html"),
        ("text/*, text/csv;q=0.000", "html"),
    ],
)
def test_weights_order_and_exclude_formats(accept, want):
    assert negotiate(accept, SCORES_FORMATS) == want


@pytest.mark.parametrize("accept", ["*/*;q=0", "application/json;q=0", "application/*;q=0,text/*;q=0,image/*;q=0,*/*"])
def test_nothing_is_sent_that_accept_excludes(accept):
    with pytest.raises(NotAcceptableError):
        negotiate(accept, SCORES_FORMATS)


def test_a_chart_follows_the_weights():
    for accept in "", "*/*", "application/json", "image/*", "image/png;q=0":
        assert chart_format(accept) == "svg"
    for accept in "image/png", "image/svg+xml;q=0", "image/png;q=0.9, image/*;q=0.5":
        assert chart_format(accept) == "png"


def test_negotiated_replies_vary(server):
    model = f"models/{server.fit(BASELINE['data'], BASELINE['columns'])['name']}"
    for path in "detect", "distances", f"{model}/score", f"{model}/whiten":
        for accept in "*/*", "text/csv", "text/csv;q=0":
            reply = server.http.post(f"/api/v1/{path}", json=BASELINE, headers={"accept": accept})
            assert (reply.status_code, reply.headers["vary"]) == (406 if "q=0" in accept else 200, "Accept")
