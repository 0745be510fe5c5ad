"""The statuses, codes, headers and examples in the OpenAPI document, against a running service."""

import json
import re

import jsonschema_rs
import pytest

from app.api.openapi.outcomes import RECORDED
from tests.service.api.tour import headers_of, record, routes_of, tour

REMEDY = "run: python -m tests.service.api.tour && make openapi"


@pytest.fixture(scope="module")
def toured(server):
    return tour(server)


def test_routes_answer_just_the_listed_statuses_and_codes(toured):
    document, answers = toured
    listed = {
        (route.name, int(status), code)
        for route in routes_of(document)
        for status, response in route.operation["responses"].items()
        for code in re.findall("`(.+?)`", response["description"]) or [None]
        if status != "503"  # It takes an overload or an outage, which have tests of their own.
    }
    answered = {(route.name, reply.status_code, code) for route, reply, code in answers}
    assert (answered - listed, listed - answered) == (set(), set())


def test_replies_have_just_the_listed_headers(toured):
    sent, listed = {}, {}
    for route, reply, _ in toured[1]:
        key = route.name, reply.status_code
        sent[key] = sent.get(key, set()) | set(headers_of(reply))
        listed[key] = set(route.operation["responses"][str(reply.status_code)]["headers"])
    assert sent == listed, REMEDY


def test_json_replies_fit_their_schemas(toured):
    document, answers = toured
    for route, reply, _ in answers:
        if reply.content and (media_type := reply.headers.get("content-type", "")).endswith("json"):
            schema = route.operation["responses"][str(reply.status_code)]["content"][media_type]["schema"]
            jsonschema_rs.validate(schema | {"components": document["components"]}, reply.json())


def test_the_examples_are_what_the_service_answers(toured):
    def steady(recorded):
        """Without times, last digits and the titles of statuses, which differ between machines and Pythons."""
        text = re.sub(r'\d{4}-\d\d-\d\dT[\d:.]+|"title": ".+?"', "", json.dumps(recorded))
        number = r"-?\d+\.\d+(?:e[-+]?\d+)?"
        return re.sub(number, "", text), [float(each) for each in re.findall(number, text)]

    (text, numbers), (kept_text, kept_numbers) = steady(record(toured[1])), steady(json.loads(RECORDED.read_text()))
    assert text == kept_text and numbers == pytest.approx(kept_numbers, rel=1e-3, abs=1e-6), REMEDY
