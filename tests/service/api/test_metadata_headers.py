"""A reply's head stays under 3 KB, and says what it leaves out."""

import json

import numpy as np
import pandas as pd
import pytest

from app.api.http.metadata_headers import METADATA_BYTES, metadata_headers
from tests.servers import ok
from tests.service.api.test_proxy import proxy_before


def size_of(headers):
    return sum(len(name) + len(value) + 4 for name, value in headers.items())


def assert_accounts_for(headers, lists):
    omitted = json.loads(headers["x-mahal-omitted"])
    for name, whole in lists.items():
        sent = json.loads(headers[f"x-mahal-{name}"])
        assert sent == whole[: len(sent)]
        assert omitted.get(name, 0) == len(whole) - len(sent)


def test_lists_of_any_size_fit_and_every_item_is_sent_or_counted(rng):
    for _ in range(300):
        lists = {
            name: [rng.choice(["a", "키", "😀", "\n"]) * int(2 ** rng.uniform(0, 10)) for _ in range(rng.integers(40))]
            for name in ("episodes", "features", "notes")
        }
        headers = metadata_headers({"model": "m" * 64, "alpha": 1 / 3} | lists)
        assert_accounts_for(headers, lists)
        del headers["x-mahal-omitted"]
        assert size_of(headers) <= METADATA_BYTES


def test_a_long_list_gets_the_room_that_short_ones_leave():
    headers = metadata_headers({"features": ["a" * 97] * 22, "episodes": [], "notes": ["short"], "version": None})
    assert headers["x-mahal-omitted"] == "{}" and "x-mahal-version" not in headers


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_series_with_long_names_and_many_episodes_passes_nginx(server, rng, form):
    names = [f"A sensor with a rather long name, number {at}" for at in range(40)]
    frame = pd.DataFrame(rng.normal(size=(1000, 40)), columns=names)
    frame.iloc[100::40, ::7] += 30
    frame["time"] = pd.date_range("2027-01-20", periods=len(frame), freq="min")
    body = frame.assign(**{f"text {at} " * 9: np.nan for at in range(12)}).to_parquet()
    whole = ok(server.post("detect", body, time="time"))
    with proxy_before(server.port, server.port) as proxy:
        query = {"time": "time", "format": form}
        reply = proxy.post("/api/v1/detect", params=query, content=body, headers={"x-request-id": "r" * 64})
    assert reply.status_code == 200
    assert len("HTTP/1.1 200 OK\r\n\r\n") + size_of(reply.headers) < 3000
    assert json.loads(reply.headers["x-mahal-omitted"])["episodes"] > 0
    assert_accounts_for(reply.headers, {"features": names, "episodes": whole["episodes"], "notes": whole["notes"]})
