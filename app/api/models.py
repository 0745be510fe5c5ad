"""Routes that store and list models."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from app.api.calls import Call
from app.api.jobs import Job
from app.api.openapi import BASELINE, IF_MATCH, NAME, NEW_ROWS, VERSION, described, table_body
from app.api.replies import json_reply
from app.api.routing import CallRoute
from app.api.schemas import SummaryPage
from app.errors import BusyError, StaleVersionError, quoted
from app.registry import Expected, Page, Stored, check_expected
from app.service import catalog, fitting, monitoring
from app.service.catalog import Draft
from app.service.loading import import_model
from app.service.model import Model
from app.service.options import FitOptions, Options, PageOptions, UpdateOptions, VersionOptions
from app.service.schemas import ModelDocument

MOST_ATTEMPTS = 100

router = APIRouter(prefix="/api/v1/models", route_class=CallRoute, tags=["Models"])
_WRITE = [NAME, IF_MATCH]
_DOCUMENT = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"$ref": "#/components/schemas/ModelDocument"},
            "example": {
                "features": ["flow", "pressure"],
                "mean": [30.6, 4.08],
                "covariance": [[2.3, 0.32], [0.32, 0.047]],
                "n_rows": 500,
            },
        }
    },
}


@router.post(
    "/{name}/fit",
    **described(ModelDocument, status=201, parameters=_WRITE, options=FitOptions, body=table_body(BASELINE)),
)
async def fit(call: Call) -> Response:
    """Fit the model's next version, creating the model if needed."""
    return await _store(call, call.name, await call.run(_fit), call.expected)


def _fit(job: Job) -> Draft:
    return catalog.draft_of(fitting.fit(*job.table(FitOptions)))


@router.post(
    "/{name}/update",
    **described(ModelDocument, status=201, parameters=_WRITE, options=UpdateOptions, body=table_body(NEW_ROWS)),
)
async def update(call: Call) -> Response:
    """Fold new rows into the model's next version."""
    name, expected = call.name, call.expected
    await call.read_body()
    call.stop_on_hang_up()
    # Updates of one model take turns within a process, so that only other processes can force a retry.
    async with call.runtime.turn(name):
        for _ in range(MOST_ATTEMPTS):
            newest = await run_in_threadpool(call.registry.get, name, fresh=True)
            check_expected(name, newest.version, expected)
            with suppress(StaleVersionError):
                return await _store(call, name, await call.run(_update, newest), {newest.version})
    raise BusyError(f"Model {quoted(name)} keeps being changed by others. Try again.")


def _update(job: Job) -> Draft:
    model = job.model()
    return catalog.draft_of(monitoring.update(model, *job.table(UpdateOptions, model.group_by)))


@router.get("", **described(SummaryPage, options=PageOptions))
async def list_models(call: Call) -> Response:
    """List the newest version of each model, by name."""
    page = PageOptions.parse(call.texts)
    return _page(await run_in_threadpool(call.registry.list_models, page.limit, page.cursor))


@router.get("/{name}", **described(ModelDocument, parameters=[NAME, VERSION]))
async def get_model(call: Call) -> Response:
    """The model document, which is also the export."""
    VersionOptions.parse(call.texts)
    return _document(await call.stored(), 200)


@router.put("/{name}", **described(ModelDocument, status=201, parameters=_WRITE, body=_DOCUMENT))
async def put_model(call: Call) -> Response:
    """Store a document as the next version: an import, a rollback, or a known mean and covariance."""
    return await _store(call, call.name, await call.run(_import), call.expected)


def _import(job: Job) -> Draft:
    text, _ = job.payload()
    Options.parse(job.texts)
    return catalog.draft_of(import_model(text))


@router.get("/{name}/versions", **described(SummaryPage, parameters=[NAME], options=PageOptions))
async def list_versions(call: Call) -> Response:
    """List the model's versions, oldest first."""
    page = PageOptions.parse(call.texts)
    return _page(await run_in_threadpool(call.registry.list_versions, call.name, page.limit, page.cursor))


@router.delete(
    "/{name}", **described(None, status=204, parameters=[*_WRITE, VERSION | {"description": "Default: all."}])
)
async def delete_model(call: Call) -> Response:
    """Delete the model, or one version. Version numbers are never used again."""
    version = VersionOptions.parse(call.texts).version
    await run_in_threadpool(call.registry.delete, call.name, version, expected=call.expected)
    return Response(status_code=204)


def _document(stored: Stored[Model], status: int) -> Response:
    return Response(stored.document, status, {"etag": f'"{stored.version}"'}, "application/json")


async def _store(call: Call, name: str, draft: Draft, expected: Expected) -> Response:
    def build(version: int) -> tuple[bytes, dict[str, Any]]:
        if call.has_left:  # It may have waited long for other writers.
            raise ClientDisconnect
        return draft.finished(name, version)

    stored = await run_in_threadpool(call.registry.add, name, build, expected=expected)
    response, root = _document(stored, 201), call.scope.get("root_path", "")
    response.headers["location"] = f"{root}{router.prefix}/{stored.name}?version={stored.version}"
    return response


def _page(page: Page) -> Response:
    return json_reply({"items": page.items, "next": page.next})
