"""Describes what each route can answer.

A route's problems follow from what it takes. Its headers and examples are recorded from a running service, by
`python -m tests.service.api.tour`.
"""

import json
from collections import defaultdict
from functools import cache
from pathlib import Path

from app.api.http import problems
from app.api.http.access import PROBES
from app.api.openapi.operations import Json, schema_named
from mahal import errors
from mahal.errors import MahalError

RECORDED = Path(__file__).with_name("recorded.json")
CREATING_ROUTES = "fit", "put_model"
# The problems that a route's parameters and body do not tell.
FURTHER_ERRORS: dict[str, list[type[MahalError]]] = {
    "put_model": [errors.InvalidModelError],
    **{name: [errors.BusyError, errors.StorageError] for name in ("ready", "server_ready")},
    "repository_index": [errors.StorageError],
    **{name: [errors.TooFewRowsError] for name in ("detect", "fit", "refit", "update", "drift", "distances")},
    **{name: [errors.InUseError] for name in ("delete_model", "delete_versions")},
}
HEADERS = {
    "X-Request-ID": "The request's own, or a new one. The log lines hold it too.",
    "ETag": "The version, for If-Match and If-None-Match.",
    "Location": "Where to read the new version.",
    "Vary": "The format depends on Accept.",
    "Content-Disposition": "A name for the file. With JSON, only an export has one.",
    "Content-Security-Policy": "With a report or an SVG chart: nothing in it may run or load.",
    "Content-Description": "With a report or an SVG chart: Swagger UI is to offer it as a file.",
    "Inference-Header-Content-Length": "With binary outputs: the length of the JSON before them.",
    "X-Mahal-Omitted": "With a table other than JSON: how many last items each list in these headers lacks, as JSON.",
    "WWW-Authenticate": "The key is a bearer token.",
    "Retry-After": "Seconds to wait.",
}
METADATA = "With a table other than JSON: this part of the result, where it has one. Lists are JSON, and may be cut."


def responses(method: str, path: str, operation: Json) -> Json:
    """Return an operation's responses by status: its success, and each refusal that it can give."""
    name = operation["operationId"]
    status, success = next(iter(operation["responses"].items()))
    recorded = _recorded()["replies"].get(name, {})
    success |= {"description": "Done.", "headers": _headers(*recorded.get("headers", ()))}
    if "body" in recorded:
        success["content"]["application/json"]["example"] = recorded["body"]
    found = {status: success}
    if method == "get" and "if-none-match" in _parameters(operation):
        found["304"] = {"description": "If-None-Match has this version's ETag.", "headers": _headers("ETag")}
    codes = defaultdict(list)
    for error in _errors(method, path, operation):
        codes[problems.STATUSES[error]].append(error.code)
    return found | {str(status): _refusal(path, status, codes[status]) for status in sorted(codes)}


def components() -> Json:
    """Return the headers and the examples that the responses refer to."""
    values = _recorded()["headers"] | {name: text for each in problems.HEADERS.values() for name, text in each.items()}
    headers = {
        name: {"description": HEADERS.get(name, METADATA), "schema": {"type": "string"}, "example": value}
        for name, value in values.items()
    }
    return {"headers": headers, "examples": {name: {"value": body} for name, body in _recorded()["problems"].items()}}


def _errors(method: str, path: str, operation: Json) -> list[type[MahalError]]:
    """List the errors that an operation can raise."""
    name = operation["operationId"]
    parameters = _parameters(operation)
    if path in PROBES:
        return FURTHER_ERRORS.get(name, [])
    takes_bytes = "requestBody" in operation and "alias" not in parameters
    names_model = not parameters.isdisjoint({"name", "model"})
    applies: dict[type[MahalError], bool] = {
        errors.UnreadableError: takes_bytes,
        errors.UnauthenticatedError: path != "/metrics",
        errors.ForbiddenError: True,
        errors.NotFoundError: names_model and name not in CREATING_ROUTES,
        errors.NotAcceptableError: "format" in parameters,
        errors.StaleVersionError: "if-match" in parameters,
        errors.TooLargeError: takes_bytes,
        errors.UnsupportedFormatError: takes_bytes,
        errors.InvalidOptionError: bool(parameters),
        errors.UnusableDataError: takes_bytes and method == "post",
        errors.BusyError: takes_bytes,
        errors.StorageError: names_model or takes_bytes or "cursor" in parameters,
    }
    return [error for error in applies if applies[error]] + FURTHER_ERRORS.get(name, [])


def _refusal(path: str, status: int, codes: list[str]) -> Json:
    is_inference = problems.is_inference(path)
    content: Json = {"schema": schema_named("InferenceError" if is_inference else "Problem")}
    names = {code: example_name(path, code) for code in codes if example_name(path, code) in _recorded()["problems"]}
    if names:
        content["examples"] = {code: {"$ref": f"#/components/examples/{name}"} for code, name in names.items()}
    return {
        "description": f"Refused as {' or '.join(f'`{code}`' for code in codes)}.",
        "headers": _headers(*problems.HEADERS.get(status, ())),
        "content": {"application/json" if is_inference else problems.MEDIA_TYPE: content},
    }


def example_name(path: str, code: str) -> str:
    return f"v2-{code}" if problems.is_inference(path) else code


def _parameters(operation: Json) -> set[str]:
    return {each["name"].lower() for each in operation.get("parameters", ())}


def _headers(*names: str) -> Json:
    return {name: {"$ref": f"#/components/headers/{name}"} for name in ("X-Request-ID", *names)}


@cache
def _recorded() -> Json:
    recorded: Json = json.loads(RECORDED.read_bytes())
    return recorded
