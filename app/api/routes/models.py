"""Defines the routes that store models. Each is followed by its job."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

import mahal
from app.api import catalog
from app.api.catalog import Draft
from app.api.dispatch.calls import MOST_ATTEMPTS, Call
from app.api.dispatch.routing import CallRoute
from app.api.http.replies import document_reply
from app.api.jobs.job import Job
from app.api.openapi.examples import BASELINE, NEW_ROWS, READINGS
from app.api.openapi.operations import IF_MATCH, NAME, described, schema_named, table_body
from app.api.options import RefitOptions, StoredUpdateOptions
from app.api.routes.refitting import refitted
from app.registry import Expected, check_expected
from mahal.document.schema import ModelDocument
from mahal.errors import BusyError, StaleVersionError, quoted
from mahal.options import FitOptions, Options

router = APIRouter(prefix="/api/v1/models", route_class=CallRoute)
_WRITE = [NAME, IF_MATCH, IF_MATCH | {"name": "If-None-Match", "description": "With *, only create the model."}]
_DOCUMENT = {
    "required": True,
    "description": "A document that GET gave, as JSON or as a file, or just a `mean` and a `covariance`.",
    "content": {
        "application/json": {
            "schema": {"$ref": "#/components/schemas/ModelDocument"},
            "example": {
                "features": ["flow", "pressure"],
                "mean": [30.6, 4.08],
                "covariance": [[2.3, 0.32], [0.32, 0.047]],
                "n_rows": 500,
            },
        },
        "multipart/form-data": {"schema": schema_named("TableForm")},
    },
}


@router.post(
    "/{name}/fit",
    **described(ModelDocument, status=201, parameters=_WRITE, options=FitOptions, body=table_body(BASELINE, READINGS)),
)
async def fit(call: Call) -> Response:
    """Fit the model's next version, creating the model if needed.

    With `time`, the model is one of a series. Choose that example under **Examples**.
    """
    return await _store(call, call.name, await call.run(_fit), call.expected)


def _fit(job: Job) -> Draft:
    return catalog.draft_of(mahal.fit(*job.table(FitOptions)))


@router.post(
    "/{name}/refit",
    **described(ModelDocument, status=201, parameters=_WRITE, options=RefitOptions, body=table_body(BASELINE)),
)
async def refit(call: Call) -> Response:
    """Fit the next version with the options of the newest, or of `version`. Options that are sent override them."""
    stored = await call.stored(fresh=True)
    return await _store(call, call.name, await call.run(_refit, stored), call.expected)


def _refit(job: Job) -> Draft:
    return catalog.draft_of(refitted(job))


@router.post(
    "/{name}/update",
    **described(ModelDocument, status=201, parameters=_WRITE, options=StoredUpdateOptions, body=table_body(NEW_ROWS)),
)
async def update(call: Call) -> Response:
    """Fold new rows into the model's next version.

    These models refuse, and need a refit: `method=shrinkage`, and known parameters with no `n_rows`.
    """
    name = call.name
    expected = call.expected
    await call.read_body()
    call.stop_on_hang_up()
    # Updates of one model take turns within a process, so that only other processes can force a retry.
    async with call.runtime.turn(name):
        for _ in range(MOST_ATTEMPTS):
            newest = await run_in_threadpool(call.registry.get, name, fresh=True)
            check_expected(name, newest.version, expected)
            with suppress(StaleVersionError):
                draft = await call.run(_update, newest)
                return await _store(call, name, draft, {newest.version})
    raise BusyError(f"Model {quoted(name)} keeps being changed by others. Try again.")


def _update(job: Job) -> Draft:
    model = job.model()
    table, options = job.table(StoredUpdateOptions, model.expected)
    draft = catalog.draft_of(model.update(table, options), before=model)
    return draft._replace(updates_kept=options.keep_versions)


@router.put("/{name}", **described(ModelDocument, status=201, parameters=_WRITE, body=_DOCUMENT))
async def put_model(call: Call) -> Response:
    """Store a document as the next version: an import, a rollback, or a known mean and covariance.

    Known parameters need only `mean` and `covariance`. `features` names the columns. With `n_rows`, the cutoff allows
    for the sample's size, and the model can be updated.
    """
    return await _store(call, call.name, await call.run(partial(_import, call.name)), call.expected)


def _import(name: str, job: Job) -> Draft:
    text, _ = job.payload()
    Options.parse(job.raw_options)
    model = mahal.load(text)
    is_own = model.name == name and 0 < (model.version or 0) < 10**15
    origin = model.origin.then("restore", model.version) if is_own else model.origin.then("import", None)
    return catalog.draft_of(replace(model, origin=origin))


async def _store(call: Call, name: str, draft: Draft, expected: Expected) -> Response:
    """Store a draft as the model's next version, and return its document."""

    def build(version: int) -> tuple[bytes, dict[str, Any]]:
        if call.has_left:  # It may have waited long for other writers.
            raise ClientDisconnect
        return draft.finished(name, version)

    stored = await run_in_threadpool(call.registry.add, name, build, expected=expected, updates_kept=draft.updates_kept)
    response = document_reply(stored, 201)
    root = call.scope.get("root_path", "")
    response.headers["location"] = f"{root}{router.prefix}/{stored.name}?version={stored.version}"
    return response
