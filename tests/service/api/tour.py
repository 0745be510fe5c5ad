"""Sends every route its example from the OpenAPI document, and each kind of bad request.

Run as a module, it records the answers as the document's examples.
"""

import json
from collections import defaultdict
from typing import NamedTuple

import httpx
import numpy as np

from app.api.openapi import outcomes
from app.api.openapi.examples import BASELINE, MODEL
from tests.servers import Server, ok

KEY, SCORE_KEY, MOST_BYTES = "write", "score", 2**20
# These belong to HTTP itself, or are the same on every reply.
PLAIN_HEADERS = {"date", "server", "content-length", "content-type", "x-content-type-options"}


class Route(NamedTuple):
    method: str
    path: str
    operation: dict

    @property
    def name(self):
        return self.operation["operationId"]

    @property
    def parameters(self):
        return {each["name"].lower(): each for each in self.operation.get("parameters", ())}

    def send(self, server, headers=None, place=None, **changes):
        """The document's example, but for the changes."""
        examples = {name: example_of(each) for name, each in self.parameters.items() if has_example(each)}
        query = {name: value for name, value in examples.items() if self.parameters[name]["in"] == "query"}
        changes.setdefault("params", query)
        if "requestBody" in self.operation and "content" not in changes:
            changes.setdefault("json", example_of(self.operation["requestBody"]["content"]["application/json"]))
        url = self.path.format(**examples | (place or {}))
        return server.http.request(self.method, url, headers=headers, **changes)


class Answer(NamedTuple):
    route: Route
    reply: httpx.Response
    code: str | None


def has_example(part):
    return "example" in part or "examples" in part


def example_of(part):
    return part["example"] if "example" in part else next(iter(part["examples"].values()))["value"]


def routes_of(document):
    """In an order in which each example finds what it needs."""
    routes = [Route(method, path, each) for path, item in document["paths"].items() for method, each in item.items()]
    first = {"fit": -2, "put_alias": -1, "put_model": 1}
    others = sorted((each for each in routes if each.method != "delete"), key=lambda each: first.get(each.name, 0))
    return others + sorted((each for each in routes if each.method == "delete"), key=lambda each: -len(each.path))


def bad_requests(route):
    """Each with the code of the problem that it is meant to cause, if the route minds it at all."""
    yield "unauthenticated", {"headers": {"authorization": ""}}
    yield "forbidden", {"headers": {"authorization": f"Bearer {SCORE_KEY}"}}
    if route.name == "delete_versions":
        yield "in-use", {"params": {"last": 1}}
        yield "stale-version", {"headers": {"if-match": '"99"'}, "params": {"first": 2, "last": 2}}
    if "name" in route.parameters:
        yield "invalid-option", {"place": {"name": "-pump"}}
        yield "not-found", {"place": {"name": "valve"}}
    elif route.parameters:
        yield "invalid-option", {"params": {"colour": "red"}}
    if "model" in route.parameters:
        yield "not-found", {"params": {"model": "valve"}}
    if route.name == "delete_model":
        yield "in-use", {"params": {"version": "live"}, "place": {"name": MODEL}}
        yield "in-use", {"place": {"name": MODEL}}
        yield "stale-version", {"headers": {"if-match": '"99"'}, "params": {"force": True}}
    if "if-match" in route.parameters:
        yield "stale-version", {"headers": {"if-match": '"99"'}}
    if "if-none-match" in route.parameters:
        yield "stale-version", {"headers": {"if-none-match": "*"}}
    if "requestBody" in route.operation:
        yield "not-acceptable", {"headers": {"accept": "application/xml"}}
        yield "unreadable", {"content": b"\x1f\x8b", "headers": {"content-encoding": "gzip"}}
        yield "too-large", {"content": bytes(MOST_BYTES + 1)}
        yield "unsupported-format", {"headers": {"content-encoding": "br"}}
        if route.path.startswith("/v2"):
            yield "unusable-data", {"json": {"inputs": [{"name": "a", "shape": [1], "datatype": "FP64", "data": [1]}]}}
        else:
            yield "unusable-data", {"json": {"data": [{"flow": "high"}, {"flow": "low"}]}}
            for rows in [], [[None, None]], BASELINE["data"][:1]:
                yield "too-few-rows", {"json": BASELINE | {"data": rows}}


def variants(route):
    """Good requests whose replies have further headers."""
    for form in route.parameters["format"]["schema"]["enum"] if "format" in route.parameters else ():
        yield {"params": {"format": form}}
    if route.name == "score":
        yield {"params": {"format": "csv"}, "place": {"name": "spectra"}}
        yield {"params": {"format": "csv", "stream": "line-1"}, "place": {"name": "series"}}
    if route.path.endswith("/infer"):
        example = example_of(route.operation["requestBody"]["content"]["application/json"])
        yield {"json": example | {"parameters": {"binary_data_output": True}}}
    if route.name == "detect":
        yield {"params": {"format": "csv", "method": "pca"}, "json": training_rows()}
        yield {"params": {"format": "csv", "series": True}, "json": training_rows()}


def training_rows():
    rows = np.random.default_rng(0).multivariate_normal([30.6, 4.08], [[2.3, 0.32], [0.32, 0.047]], 300)
    return {"columns": BASELINE["columns"], "data": rows.round(2).tolist()}


def tour(keyless_server):
    """The document, and the answers."""
    with Server(api_key=KEY, score_key=SCORE_KEY, max_body_bytes=MOST_BYTES) as server:
        server.http.headers.update({"authorization": f"Bearer {KEY}", "x-request-id": "4f2a9c1e7b3d5a60"})
        document = ok(server.http.get("/openapi.json"))
        routes, answers = routes_of(document), []
        for name, options in ("spectra", {"method": "pca"}), ("series", {"series": True}):
            ok(server.http.post(f"/api/v1/models/{name}/fit", json=training_rows(), params=options), 201)

        def note(route, reply, meant=""):
            """The inference protocol's errors have no code, so there only the status is put to the test."""
            code = reply.json().get("type", meant).rpartition(":")[2] if reply.is_error else None
            answers.append(Answer(route, reply, code))

        kept, deleting = ([each for each in routes if (each.method == "delete") == flag] for flag in (False, True))
        for route in kept:
            for changes in {}, *variants(route):
                note(route, route.send(server, **changes))
        for route in routes:
            for meant, changes in bad_requests(route):
                note(route, route.send(server, **changes), meant)
                if route.name in outcomes.CREATING_ROUTES:  # Put back what a request may have changed.
                    server.http.delete("/api/v1/models/valve")
                    routes[0].send(server)
            note(route, route.send(keyless_server, {"origin": "https://other.example"}), "forbidden")
        for route in deleting:
            note(route, route.send(server))
    return document, answers


def headers_of(reply):
    spelled = {name.lower(): name for name in outcomes.HEADERS}
    return {spelled.get(name, name.title()): text for name, text in reply.headers.items() if name not in PLAIN_HEADERS}


def record(answers):
    replies, headers, problems = defaultdict(dict), {}, {}
    for route, reply, code in answers:
        if code:
            problems.setdefault(outcomes.example_name(route.path, code), reply.json())
        elif reply.is_success:
            own, sent = replies[route.name], headers_of(reply)
            own["headers"] = sorted({*own.get("headers", ()), *sent} - {"X-Request-ID"})
            if reply.content and reply.headers["content-type"] == "application/json":
                own.setdefault("body", reply.json())
            headers = sent | headers
    return {"replies": dict(replies), "headers": dict(sorted(headers.items())), "problems": problems}


if __name__ == "__main__":
    with Server() as keyless:
        outcomes.RECORDED.write_text(json.dumps(record(tour(keyless)[1]), indent=1) + "\n")
