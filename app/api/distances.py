"""The route that measures rows against each other."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.api.calls import Call
from app.api.openapi import described, table_body
from app.api.replies import negotiate, reply
from app.api.routing import CallRoute
from app.api.scoring import TABLE_FORMATS
from app.service.catalog import checked_name
from app.service.distances import Metric, MetricOptions, measure, read_request, sides_of
from app.service.schemas import NoteDocument, Part

router = APIRouter(prefix="/api/v1", route_class=CallRoute, tags=["Scoring"])
MARKS = {"columns": ["maths", "physics"], "data": [[70, 65], [90, 95], [65, 60], [85, 90], [60, 75]]}
# In multiplications, counting a distance's text as 100.
LIGHT_WORK = 5e7


class DistancesReply(Part):
    metric: Metric
    distances: Annotated[
        list[list[float | None]],
        Field(description="A row for each row of the table, and a column for each of `to`. Null if KL is infinite."),
    ]
    features: list[str]
    notes: list[NoteDocument]


@router.post("/distances", **described(DistancesReply, options=MetricOptions, body=table_body(MARKS)))
async def distances(call: Call) -> Response:
    """Measure the distances between all rows, or from each row to chosen ones. Nothing is stored."""
    limits, model = call.runtime.limits, None
    table, options = await call.payload(lambda body, media_type: read_request(body, media_type, call.texts, limits))
    form = options.format or negotiate(call.header(b"accept") or "", TABLE_FORMATS)
    if (name := options.model) is not None:
        model = await run_in_threadpool(lambda: call.registry.get(checked_name(name), options.version).model)
    sides = await call.run("light", sides_of, table, options, model, limits)
    width = sides.rows.shape[1]
    work = sides.n_pairs * (width + 100) + (len(sides.rows) + width) * width**2
    return await call.run(
        "light" if work < LIGHT_WORK else "heavy", lambda: reply(measure(sides, options, model), form)
    )
