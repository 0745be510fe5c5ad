"""Routes that list, export and delete stored models."""

from fastapi import APIRouter, Response

from app.api.binding import IfMatch, Name, Paging, Shared, Version
from app.api.replies import document_reply
from app.api.schemas import SummaryPage
from app.registry import Page
from mahal.document import ModelDocument

router = APIRouter(prefix="/api/v1/models", tags=["Models"])


@router.get("", response_model=SummaryPage)
def list_models(page: Paging, runtime: Shared) -> Page:
    """List the newest version of each model, by name."""
    return runtime.registry.list_models(page.limit, page.cursor)


@router.get("/{name}", response_model=ModelDocument)
async def get_model(name: Name, which: Version, runtime: Shared) -> Response:
    """The model document, which is also the export."""
    return document_reply(await runtime.find(name, which.version))


@router.get("/{name}/versions", response_model=SummaryPage)
def list_versions(name: Name, page: Paging, runtime: Shared) -> Page:
    """List the model's versions, oldest first."""
    return runtime.registry.list_versions(name, page.limit, page.cursor)


@router.delete("/{name}", status_code=204)
def delete_model(name: Name, which: Version, expected: IfMatch, runtime: Shared) -> None:
    """Delete the model, or with `version` that one alone. Version numbers are never used again."""
    runtime.registry.delete(name, which.version, expected=expected)
