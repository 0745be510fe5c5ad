"""Shows the page how a table is read. This route is the page's own, and no part of the documented API."""

from dataclasses import asdict, replace

from fastapi import APIRouter, Response

from app.api.dispatch.calls import Call
from app.api.dispatch.routing import CallRoute
from app.api.http.replies import json_reply
from app.api.jobs.job import Job
from app.api.openapi.operations import described
from app.reading import read
from mahal.fitting.preview import preview as preview_of
from mahal.options import TableOptions
from mahal.tables import read_table
from mahal.tables.inputs import as_table, read_options

router = APIRouter(prefix="/api/v1", route_class=CallRoute)


@router.post("/preview", include_in_schema=False, **described(None))
async def preview(call: Call) -> Response:
    return await call.run(_preview)


def _preview(job: Job) -> Response:
    file, media_type = job.payload()
    table, options = read(file, media_type, TableOptions, job.raw_options, job.limits)
    how = replace(read_options(options), verbatim=("all",), all_verbatim=True)
    verbatim = read_table(file, media_type, how, job.limits)
    return json_reply(asdict(preview_of(as_table(table, options), verbatim, file)))
