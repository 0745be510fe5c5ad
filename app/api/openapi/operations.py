"""Describes routes that read their own bodies and options."""

import re
from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel

from app.api.catalog import NAME_PATTERN
from app.api.http.negotiation import MEDIA_TYPES
from app.api.openapi.examples import MODEL, SERIES_MODEL
from app.api.options import RefitOptions
from mahal.options import Options
from mahal.tables import MEDIA_TYPES as TABLE_TYPES

Json = dict[str, Any]
NAME: Json = {
    "name": "name",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "pattern": NAME_PATTERN},
}
IF_MATCH: Json = {
    "name": "If-Match",
    "in": "header",
    "description": "Write only if the newest version has this ETag.",
    "schema": {"type": "string"},
}
BINARY = {"type": "string", "format": "binary"}
_COLUMN_LIST_OPTIONS = "columns", "features", "exclude", "keep", "axes"
_DEFAULT = re.compile(r" ?Default: .*| \(default\)")


def schema_named(name: str) -> Json:
    """Return a reference to one of the document's schemas."""
    return {"$ref": f"#/components/schemas/{name}"}


def table_body(example: Json, series: Json | None = None) -> Json:
    """Describe a request body that is a table in any format. Client generators know only these three media types."""
    content = {
        "application/json": {"schema": schema_named("TableBody")} | _examples(example, series),
        "multipart/form-data": {"schema": schema_named("TableForm")},
        "application/octet-stream": {"schema": BINARY},
    }
    description = (
        "A table. In JSON, the value of `data` may also be the whole body. A file's format is found from its bytes, "
        f"and it may also be sent under its own media type: {', '.join(dict.fromkeys(TABLE_TYPES.values()))}."
    )
    return {"required": True, "description": description, "content": content}


def _examples(rows: Json, series: Json | None) -> Json:
    """Describe a body's example, or its two. Our Swagger UI fills in `x-model` as the name when one is chosen."""
    if series is None:
        return {"example": rows}
    examples = {
        "rows": {"summary": f"Rows, for the model {MODEL}", "value": rows, "x-model": MODEL},
        "series": {"summary": f"A series, for the model {SERIES_MODEL}", "value": series, "x-model": SERIES_MODEL},
    }
    return {"examples": examples}


def described(
    reply: type[BaseModel] | None,
    *,
    status: int = 200,
    parameters: Iterable[Json] = (),
    options: type[Options] | None = None,
    body: Json | None = None,
) -> Json:
    """Return the arguments of a route's decorator that describe its reply, parameters, options and body."""
    success: Json = {}
    if options and "format" in options.model_fields:
        formats = get_args(get_args(options.model_fields["format"].annotation)[0])
        success["content"] = {MEDIA_TYPES[name]: {"schema": BINARY} for name in formats if name != "json"}
    extra: Json = {"parameters": [*parameters, *(_query_parameters(options) if options else ())]}
    if body:
        extra["requestBody"] = body
    return {"status_code": status, "response_model": reply, "responses": {status: success}, "openapi_extra": extra}


def _query_parameters(options: type[Options]) -> list[Json]:
    """Describe options as query parameters. Defaults are told in words, as Swagger UI would send them."""
    parameters = []
    for name, field in options.model_json_schema()["properties"].items():
        kinds = [
            {key: value for key, value in each.items() if key not in ("title", "default", "description")}
            for each in field.get("anyOf", [field])
            if each.get("type") != "null"
        ]
        schema: Json = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        description = field["description"]
        if options is RefitOptions and name != "version":
            description = f"{_DEFAULT.sub('', description)} If left out, it is as in the version.".lstrip()
        if name in _COLUMN_LIST_OPTIONS:
            description += ' Put double quotes around a name that holds a comma: "Weight, kg".'
        if name == "chart" and "method" not in options.model_fields:  # It compares two fits, so only detect has it.
            schema["enum"].remove("dd")
        parameters.append({"name": name, "in": "query", "description": description, "schema": schema})
        if options.model_fields[name].is_required():
            parameters[-1]["required"] = True
    return parameters


def table_schemas() -> Json:
    """Return the schemas of JSON tables. They share one array and one object, as generated clients go by type alone."""
    cell = {"type": ["number", "string", "boolean", "null"]}
    part = {"anyOf": [{"type": "array", "items": cell}, schema_named("Record"), cell]}
    return {
        "Record": {"type": "object", "description": "Cells by name.", "additionalProperties": cell},
        "Columns": {"type": "object", "description": "Columns by name, or one record.", "additionalProperties": part},
        "Table": {
            "description": "A list of rows or of records, columns by name, one record, or one row or column.",
            "anyOf": [{"type": "array", "items": part}, schema_named("Columns")],
        },
        "TableBody": {
            "type": "object",
            "description": "Options may stand beside `data`.",
            "properties": {"data": schema_named("Table"), "columns": {"type": "array", "items": {"type": "string"}}},
            "required": ["data"],
        },
        "TableForm": {
            "type": "object",
            "description": "Options may be further fields.",
            "properties": {"file": BINARY},
            "required": ["file"],
        },
    }
