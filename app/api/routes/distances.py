"""Defines the route that measures rows against each other."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from app.api.catalog import checked_name
from app.api.dispatch.calls import Call
from app.api.dispatch.routing import CallRoute
from app.api.http.negotiation import TABLE_FORMATS, negotiate
from app.api.http.replies import reply
from app.api.jobs.job import Job, ModelNeededError
from app.api.openapi.operations import described, table_body
from app.reading import read
from mahal.document.schema import NoteDocument
from mahal.document.strict import StrictDocument
from mahal.options import Metric, MetricOptions
from mahal.pairwise import column_of_strings, pairwise_distances
from mahal.tables.inputs import Expected

router = APIRouter(prefix="/api/v1", route_class=CallRoute)
EXAMPLE_TABLE = {"columns": ["maths", "physics"], "data": [[70, 65], [90, 95], [65, 60], [85, 90], [60, 75]]}


class DistancesReply(StrictDocument):
    metric: Metric
    distances: Annotated[
        list[list[float | None]],
        Field(description="A row for each row of the table, and a column for each of `to`. Null if KL is infinite."),
    ]
    features: list[str]
    notes: list[NoteDocument]


@router.post("/distances", **described(DistancesReply, options=MetricOptions, body=table_body(EXAMPLE_TABLE)))
async def distances(call: Call) -> Response:
    """Measure the distances between all rows, or from each row to chosen ones. Nothing is stored."""
    return await call.run(_distances)


def _distances(job: Job) -> Response:
    body, media_type = job.payload()
    table, options = read(body, media_type, MetricOptions, job.raw_options, job.limits)
    strings = column_of_strings(table, options)
    if strings:  # Only now is its name known, and its digits are text.
        table, _ = read(body, media_type, MetricOptions, job.raw_options, job.limits, Expected(strings))
    form = options.format or negotiate(job.header(b"accept") or "", TABLE_FORMATS)
    if options.model is not None and not job.key:
        raise ModelNeededError(checked_name(options.model), options.version)
    model = job.model() if job.key else None
    return reply(pairwise_distances(table, options, model, job.limits), form)
