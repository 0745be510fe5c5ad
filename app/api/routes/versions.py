"""Defines the routes that list, export and delete stored models."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.dispatch.binding import Cached, Conditions, Name, Paging, Range, Shared, Version
from app.api.http.replies import document_reply
from app.api.openapi.schemas import SummaryPage
from app.api.options import DeleteOptions
from app.registry import Page, is_among
from mahal.document.schema import ModelDocument

router = APIRouter(prefix="/api/v1/models")


@router.get("", response_model=SummaryPage)
def list_models(page: Paging, runtime: Shared) -> Page:
    """List the newest version of each model, by name."""
    return runtime.registry.list_models(page.limit, page.cursor)


@router.get("/{name}", response_model=ModelDocument)
async def get_model(name: Name, which: Version, cached: Cached, runtime: Shared) -> Response:
    """The model document, which is also the export."""
    stored = await runtime.find(name, which.version)
    reply = document_reply(stored)
    reply.headers["content-disposition"] = f'inline; filename="{stored.name}.json"'
    # `cached` names the versions that the client already holds, so 304 Not Modified spares sending one again.
    return Response(None, 304, {"etag": reply.headers["etag"]}) if is_among(stored.version, cached) else reply


@router.get("/{name}/versions", response_model=SummaryPage)
def list_versions(name: Name, page: Paging, runtime: Shared) -> Page:
    """List the model's versions, oldest first."""
    return runtime.registry.list_versions(name, page.limit, page.cursor)


@router.delete("/{name}", status_code=204)
def delete_model(name: Name, which: Annotated[DeleteOptions, Query()], expected: Conditions, runtime: Shared) -> None:
    """Delete the model with all its versions, aliases and streams, or with `version` that one alone.

    A model that has an alias needs `force=true`, and a version that has one is refused. Numbers are never used again.
    """
    # `expected` is the request's condition on the present version, which keeps a stale client from deleting.
    runtime.registry.delete(name, which.version, expected=expected, force=which.force)


@router.delete("/{name}/versions", status_code=204)
def delete_versions(name: Name, which: Range, expected: Conditions, runtime: Shared) -> None:
    """Delete the versions from `first` to `last`, unless one of them has an alias."""
    runtime.registry.delete(name, range(which.first, which.last + 1), expected=expected)
