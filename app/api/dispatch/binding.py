"""Declares the parameters of the routes that FastAPI binds itself, which are those that take no table."""

from typing import Annotated

from fastapi import Depends, Header, Path, Query, Request

from app.api.catalog import NAME_PATTERN, checked_name
from app.api.dispatch.runtime import Runtime
from app.api.http.conditions import expected_by, unwanted_by
from app.api.options import PageOptions, RangeOptions, VersionOptions
from app.registry import Expected, Versions
from mahal.options import require_once


async def _runtime(request: Request) -> Runtime:
    require_once(request.query_params.multi_items())  # FastAPI would take the last of two values.
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _name(
    request: Request,
    name: Annotated[str, Path(json_schema_extra={"pattern": NAME_PATTERN})],
) -> str:
    request.scope["mahal.facts"]["model"] = checked_name(name)
    return name


async def _expected(
    request: Request,
    if_match: Annotated[
        str | None, Header(description="Write only if the alias, or else the model, has this ETag.")
    ] = None,
    if_none_match: Annotated[str | None, Header(description="With *, write only what does not exist yet.")] = None,
) -> Expected:
    return expected_by(if_match and _joined(request, "if-match"), if_none_match and _joined(request, "if-none-match"))


async def _cached(
    request: Request,
    if_none_match: Annotated[str | None, Header(description="Answer 304 if the version has this ETag.")] = None,
) -> Versions:
    return unwanted_by(_joined(request, "if-none-match")) if if_none_match else ()


def _joined(request: Request, header: str) -> str:
    """Return a header's value, which may have been sent on several lines."""
    return ",".join(request.headers.getlist(header))


Shared = Annotated[Runtime, Depends(_runtime)]
Name = Annotated[str, Depends(_name)]
Conditions = Annotated[Expected, Depends(_expected)]
Cached = Annotated[Versions, Depends(_cached)]
Range = Annotated[RangeOptions, Query()]
Version = Annotated[VersionOptions, Query()]
Paging = Annotated[PageOptions, Query()]
