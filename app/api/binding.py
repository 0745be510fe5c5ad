"""Parameters for the routes that FastAPI binds itself: those that take no table."""

from typing import Annotated

from fastapi import Depends, Header, Path, Query, Request

from app.api.calls import expected_by
from app.api.catalog import NAME_PATTERN, checked_name
from app.api.options import PageOptions, VersionOptions
from app.api.runtime import Runtime
from app.registry import Expected
from mahal.options import require_once


async def _runtime(request: Request) -> Runtime:
    require_once(request.query_params.multi_items())  # FastAPI would take the last of two values.
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _name(
    request: Request,
    name: Annotated[
        str, Path(json_schema_extra={"pattern": NAME_PATTERN}, openapi_examples={"pump": {"value": "pump"}})
    ],
) -> str:
    request.scope["mahal.facts"]["model"] = checked_name(name)
    return name


async def _expected(
    request: Request,
    if_match: Annotated[str | None, Header(description="Write only if the newest version has this ETag.")] = None,
) -> Expected:
    return expected_by(if_match and ",".join(request.headers.getlist("if-match")))


Shared = Annotated[Runtime, Depends(_runtime)]
Name = Annotated[str, Depends(_name)]
IfMatch = Annotated[Expected, Depends(_expected)]
Version = Annotated[VersionOptions, Query()]
Paging = Annotated[PageOptions, Query()]
