"""Routes that judge rows."""

from typing import get_args

from fastapi import APIRouter, Response

from app.api.calls import Call, Effort
from app.api.openapi import BASELINE, NAME, NEW_ROWS, VERSION, described, table_body
from app.api.replies import json_reply, negotiate, reply
from app.api.routing import CallRoute
from app.api.schemas import DriftReply, ScoresReply, WhitenedReply
from app.service import monitoring, scoring, whitening
from app.service.model import Model
from app.service.options import (
    DetectOptions,
    DriftOptions,
    ScoreOptions,
    ScoresFormat,
    TableFormat,
    WhitenOptions,
)
from app.service.scores import Scores

router = APIRouter(prefix="/api/v1", route_class=CallRoute, tags=["Scoring"])
TABLE_FORMATS, SCORES_FORMATS = get_args(TableFormat), get_args(ScoresFormat)
# In multiplications, counting a row's p-value and text as 400, and each group's own overhead as 200,000.
INSTANT_WORK, LIGHT_WORK = 2e6, 2e9


@router.post("/detect", **described(ScoresReply, options=DetectOptions, body=table_body(BASELINE)))
async def detect(call: Call) -> Response:
    """Fit on the rows and flag those same rows. Nothing is stored."""
    table, options = await call.table(DetectOptions)
    form = _format(call, options)
    return await call.run(
        "heavy" if options.lof else "light", lambda: _counted(call, scoring.detect(table, options), form)
    )


@router.post(
    "/models/{name}/score",
    **described(ScoresReply, parameters=[NAME, VERSION], options=ScoreOptions, body=table_body(NEW_ROWS)),
)
async def score(call: Call) -> Response:
    """Score new rows and flag those past the model's cutoff. Fit the model first."""
    model = await call.model()
    table, options = await call.table(ScoreOptions, model.group_by)
    form = _format(call, options)
    effort = effort_of(model, table.n_rows, is_plain=form in TABLE_FORMATS and not options.explain)
    return await call.run(effort, lambda: _counted(call, scoring.score(model, table, options), form))


@router.post(
    "/models/{name}/drift",
    **described(DriftReply, parameters=[NAME, VERSION], options=DriftOptions, body=table_body(BASELINE)),
)
async def drift(call: Call) -> Response:
    """Test whether a batch has moved away from the model."""
    model = await call.model()
    table, options = await call.table(DriftOptions, model.group_by)
    return await call.run("light", lambda: json_reply(monitoring.drift(model, table, options)))


@router.post(
    "/models/{name}/whiten",
    **described(WhitenedReply, parameters=[NAME, VERSION], options=WhitenOptions, body=table_body(NEW_ROWS)),
)
async def whiten(call: Call) -> Response:
    """Rotate the rows to the model's principal axes and scale them. A row's length is then its distance."""
    model = await call.model()
    table, options = await call.table(WhitenOptions, model.group_by)
    form = options.format or negotiate(call.header(b"accept") or "", TABLE_FORMATS)
    return await call.run("light", lambda: reply(whitening.whiten(model, table), form))


def effort_of(model: Model, n_rows: int, *, is_plain: bool = True) -> Effort:
    work = len(model.populations) * (n_rows * (len(model.features) ** 2 + 400) + 200_000)
    return "instant" if is_plain and work < INSTANT_WORK else "light" if work < LIGHT_WORK else "heavy"


def _format(call: Call, options: ScoreOptions) -> ScoresFormat:
    if options.format:
        return options.format
    accept = call.header(b"accept") or ""
    return ("png" if accept == "image/png" else "svg") if options.chart else negotiate(accept, SCORES_FORMATS)


def _counted(call: Call, scores: Scores, form: ScoresFormat) -> Response:
    response = reply(scores, form)
    call.count(scores)
    return response
