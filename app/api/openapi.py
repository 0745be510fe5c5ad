"""Describes routes that read their own bodies and options."""

from collections.abc import Iterable
from typing import Any, get_args

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel

from app.api import problems
from app.api.catalog import NAME_PATTERN
from app.api.replies import MEDIA_TYPES
from app.api.schemas import Problem
from mahal.options import Options
from mahal.tables import MEDIA_TYPES as TABLE_TYPES

Json = dict[str, Any]
NAME: Json = {
    "name": "name",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "pattern": NAME_PATTERN},
    "example": "pump",
}
IF_MATCH: Json = {
    "name": "If-Match",
    "in": "header",
    "description": "Write only if the newest version has this ETag.",
    "schema": {"type": "string"},
}
BINARY = {"type": "string", "format": "binary"}
BASELINE = {
    "columns": ["flow", "pressure"],
    "data": [
        *([30.1, 4.02], [31.4, 4.19], [29.2, 3.85], [32.6, 4.41], [30.8, 4.05], [28.7, 3.83], [31.9, 4.22]),
        *([29.8, 4.01], [33.1, 4.39], [30.4, 4.11], [27.9, 3.68], [31.1, 4.17], [29.5, 3.88], [32.2, 4.33]),
        [28.4, 4.9],
    ],
}
NEW_ROWS = {"data": [{"flow": 30.5, "pressure": 4.07}, {"flow": 33.0, "pressure": 3.6}]}


def table_body(example: Json) -> Json:
    """A request body that is a table in any format."""
    table = {"$ref": "#/components/schemas/Table"}
    wrapped = {
        "type": "object",
        "description": "Options may stand beside `data`.",
        "properties": {"data": table, "columns": {"type": "array", "items": {"type": "string"}}},
        "required": ["data"],
    }
    rows = [example["columns"], *example["data"]] if "columns" in example else []
    rows = rows or [list(example["data"][0]), *(list(record.values()) for record in example["data"])]
    content: Json = {
        "application/json": {"schema": {"anyOf": [wrapped, table]}, "example": example},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}},
        "text/csv": {"schema": {"type": "string"}, "example": "".join(",".join(map(str, row)) + "\n" for row in rows)},
    }
    content |= {each: {"schema": BINARY} for each in TABLE_TYPES.values() if each not in content}
    return {"required": True, "content": content}


def described(
    reply: type[BaseModel] | None,
    *,
    status: int = 200,
    parameters: Iterable[Json] = (),
    options: type[Options] | None = None,
    body: Json | None = None,
) -> Json:
    """The arguments of a route's decorator."""
    success: Json = {"description": "Done."}
    if options and "format" in options.model_fields:
        formats = get_args(get_args(options.model_fields["format"].annotation)[0])
        success["content"] = {MEDIA_TYPES[name]: {"schema": BINARY} for name in formats if name != "json"}
    extra: Json = {"parameters": [*parameters, *(_query_parameters(options) if options else ())]}
    if body:
        extra["requestBody"] = body
    return {"status_code": status, "response_model": reply, "responses": {status: success}, "openapi_extra": extra}


def document_of(app: FastAPI) -> Json:
    """The app's OpenAPI document, with what all routes share: errors, keys and the table schema."""
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    document["components"]["schemas"] |= problem.pop("$defs") | {"Problem": problem, "Table": _table_schema()}
    for name in "HTTPValidationError", "ValidationError":  # FastAPI's own errors are sent as problems too.
        del document["components"]["schemas"][name]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"key": []}]
    plain_error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    for path, operations in document["paths"].items():
        content: Json = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        if path.startswith("/v2"):
            content = {"application/json": {"schema": plain_error}}
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused, and nothing changed.", "content": content}
            operation["responses"]["503"] = {"description": "Busy, or the database is down.", "content": content}
    return document


def _query_parameters(options: type[Options]) -> list[Json]:
    """Defaults are told in words, as Swagger UI would send them, and some conflict with other choices."""
    parameters = []
    for name, field in options.model_json_schema()["properties"].items():
        schema = {
            key: value
            for key, value in field.get("anyOf", [field])[0].items()
            if key not in ("title", "default", "description")
        }
        parameters.append({"name": name, "in": "query", "description": field["description"], "schema": schema})
    return parameters


def _table_schema() -> Json:
    cell = {"type": ["number", "string", "boolean", "null"]}
    row, record = {"type": "array", "items": cell}, {"type": "object", "additionalProperties": cell}
    shapes = {
        "Rows": {"type": "array", "items": row},
        "Records": {"type": "array", "items": record},
        "Columns": {"type": "object", "additionalProperties": {"anyOf": [row, record]}},
        "One record": record,
        "One row or column": row,
    }
    return {"anyOf": [{"title": title} | shape for title, shape in shapes.items()]}
