"""Routes that store and list models."""

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from app.api.calls import Call
from app.api.openapi import BASELINE, IF_MATCH, NAME, NEW_ROWS, VERSION, described, table_body
from app.api.replies import json_reply
from app.api.routing import CallRoute
from app.api.schemas import SummaryPage
from app.registry import Page, Stored
from app.service import catalog, fitting, monitoring
from app.service.loading import import_model
from app.service.model import Model
from app.service.options import FitOptions, Options, PageOptions, UpdateOptions
from app.service.schemas import ModelDocument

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
    name = call.name
    table, options = await call.table(FitOptions)
    model = await call.run("light", fitting.fit, table, options)
    return _created(call, await call.run("light", catalog.save, call.registry, name, model, call.expected))


@router.post(
    "/{name}/update",
    **described(ModelDocument, status=201, parameters=_WRITE, options=UpdateOptions, body=table_body(NEW_ROWS)),
)
async def update(call: Call) -> Response:
    """Fold new rows into the model's next version."""
    name = call.name
    group_by = await run_in_threadpool(lambda: call.registry.get(name).model.group_by)
    table, options = await call.table(UpdateOptions, group_by)

    def change(model: Model) -> Model:
        return monitoring.update(model, table, options)

    return _created(call, await call.run("light", catalog.amend, call.registry, name, change, call.expected))


@router.get("", **described(SummaryPage, options=PageOptions))
async def list_models(call: Call) -> Response:
    """List the newest version of each model, by name."""
    page = PageOptions.parse(call.texts)
    return _page(await run_in_threadpool(call.registry.list_models, page.limit, page.cursor))


@router.get("/{name}", **described(ModelDocument, parameters=[NAME, VERSION]))
async def get_model(call: Call) -> Response:
    """The model document, which is also the export."""
    stored = await call.stored()
    Options.parse(call.texts)
    return _document(stored, 200)


@router.put("/{name}", **described(ModelDocument, status=201, parameters=_WRITE, body=_DOCUMENT))
async def put_model(call: Call) -> Response:
    """Store a document as the next version: an import, a rollback, or a known mean and covariance."""
    name, text = call.name, await call.payload(lambda body, _: body)
    Options.parse(call.texts)
    model = await call.run("light", import_model, text)
    return _created(call, await call.run("light", catalog.save, call.registry, name, model, call.expected))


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
    name, version = call.name, call.take_version()
    Options.parse(call.texts)
    # A version never changes, so its own ETag matches for as long as it exists.
    expected = None if call.expected == {version} else call.expected
    await run_in_threadpool(call.registry.delete, name, version, expected=expected)
    return Response(status_code=204)


def _document(stored: Stored[Model], status: int) -> Response:
    return Response(stored.document, status, {"etag": f'"{stored.version}"'}, "application/json")


def _created(call: Call, stored: Stored[Model]) -> Response:
    response, root = _document(stored, 201), call.scope.get("root_path", "")
    response.headers["location"] = f"{root}{router.prefix}/{stored.name}?version={stored.version}"
    return response


def _page(page: Page) -> Response:
    return json_reply({"items": page.items, "next": page.next})
