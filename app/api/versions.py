"""Routes that list, export and delete stored models."""

from fastapi import APIRouter, Response

from app.api.binding import Cached, Conditions, Name, Paging, Range, Shared, Version
from app.api.replies import document_reply
from app.api.schemas import SummaryPage
from app.registry import Page, is_among
from mahal.document import ModelDocument

router = APIRouter(prefix="/api/v1/models")


@router.get("", response_model=SummaryPage)
def list_models(page: Paging, runtime: Shared) -> Page:
    """List the newest version of each model, by name."""
    return runtime.registry.list_models(page.limit, page.cursor)


@router.get("/{name}", response_model=ModelDocument)
async def get_model(name: Name, which: Version, cached: Cached, runtime: Shared) -> Response:
    """The model document, which is also the export."""
    reply = document_reply(stored := await runtime.find(name, which.version))
    return Response(None, 304, {"etag": reply.headers["etag"]}) if is_among(stored.version, cached) else reply


@router.get("/{name}/versions", response_model=SummaryPage)
def list_versions(name: Name, page: Paging, runtime: Shared) -> Page:
    """List the model's versions, oldest first."""
    return runtime.registry.list_versions(name, page.limit, page.cursor)


@router.delete("/{name}", status_code=204)
def delete_model(name: Name, which: Version, expected: Conditions, runtime: Shared) -> None:
    """Delete the model, or with `version` that one alone, unless it has an alias. Numbers are never used again."""
    runtime.registry.delete(name, which.version, expected=expected)


@router.delete("/{name}/versions", status_code=204)
def delete_versions(name: Name, which: Range, expected: Conditions, runtime: Shared) -> None:
    """Delete the versions from `first` to `last`, unless one of them has an alias."""
    runtime.registry.delete(name, range(which.first, which.last + 1), expected=expected)
