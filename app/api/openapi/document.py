"""Builds the OpenAPI document from what FastAPI makes of the routes, and from rules that hold for all of them."""

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from app.api.openapi import examples, outcomes
from app.api.openapi.operations import Json, table_schemas
from app.api.openapi.schemas import InferenceError, Problem

# The sections are in the order in which a newcomer needs them. The other routes follow under their own tags.
SECTIONS = {
    "Basics": ("detect", "fit", "score"),
    "Monitoring": ("evaluate", "drift", "update", "list_streams", "reset_stream"),
    "Geometry": ("whiten", "distances"),
    "Aliases": ("put_alias", "get_alias", "delete_alias", "list_aliases"),
    "Models": ("refit", "list_models", "list_versions", "delete_versions", "get_model", "put_model", "delete_model"),
}
KEY = {
    "type": "http",
    "scheme": "bearer",
    "description": "The value of MAHAL_API_KEY, with no word before it. MAHAL_SCORE_KEY may only read and score. "
    "If the service has neither, leave this empty.",
}

# Any route takes it. openapi-python-client omits an import where one has several bodies and no optional parameter.
REQUEST_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "Given back in the reply, and logged.",
    "schema": {"type": "string"},
}


def document_of(app: FastAPI) -> Json:
    """Return the app's OpenAPI document."""
    sections = {name: section for section, names in SECTIONS.items() for name in names}
    places = {name: at for at, name in enumerate(sections)}
    routes = [route for route in app.routes if isinstance(route, APIRoute)]
    for route in routes:  # Generated clients name their functions and modules by these.
        route.operation_id = f"{route.name}_version" if "{version}" in route.path else route.name
        route.tags = route.tags or [sections.get(route.name, "Other")]
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=sorted(routes, key=lambda route: places.get(route.name, len(places))),
        separate_input_output_schemas=False,
    )
    schemas = document["components"]["schemas"]
    for name in "HTTPValidationError", "ValidationError":  # FastAPI's own errors are sent as problems too.
        del schemas[name]
    for error in Problem, InferenceError:
        schema = error.model_json_schema(ref_template="#/components/schemas/{model}")
        schemas |= schema.pop("$defs", {}) | {error.__name__: schema}
    schemas |= table_schemas()
    for schema in schemas.values():
        _suit_generators(schema)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            for parameter in operation.get("parameters", ()):
                _suit_generators(parameter["schema"], is_named=False)
                _give_example(parameter, operation["operationId"])
            for content in operation.get("requestBody", {}).get("content", {}).values():
                _suit_generators(content["schema"])
            operation["responses"] = outcomes.responses(method, path, operation)
            if "requestBody" in operation:
                operation.setdefault("parameters", []).append(REQUEST_ID)
    document["components"] |= outcomes.components() | {"securitySchemes": {"key": KEY}}
    document["security"] = [{}, {"key": []}]
    return document


def _give_example(parameter: Json, operation_id: str) -> None:
    """Add the operation's own example to a parameter, or to a required one that has none, the usual example."""
    name = parameter["name"]
    own = examples.OWN_PARAMETERS.get(operation_id, {})
    if name in own:
        parameter["example"] = own[name]
    elif parameter.get("required") and parameter.keys().isdisjoint({"example", "examples"}):
        parameter["example"] = examples.PARAMETERS[name]


def _suit_generators(schema: Json, is_named: bool = True) -> None:
    """Rewrite a schema's constraints in place, in the forms that openapi-python-client reads rightly."""
    if not is_named:  # It names classes by their titles, and those of fields collide.
        schema.pop("title", None)
    if isinstance(schema.get("default"), dict):  # It would skip the model.
        del schema["default"]
    if isinstance(schema.get("const"), int):  # It would take a constant for the only alternative.
        schema["minimum"] = schema["maximum"] = schema.pop("const")
    inner = *schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")
    for each in filter(None, inner):
        _suit_generators(each, is_named=False)
