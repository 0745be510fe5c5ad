"""Defines the routes that judge rows. Each is followed by its job."""

from functools import lru_cache
from typing import cast

from fastapi import APIRouter, Response

import mahal
from app.api.dispatch.calls import Call
from app.api.dispatch.routing import CallRoute
from app.api.http.negotiation import SCORES_FORMATS, TABLE_FORMATS, chart_format, negotiate
from app.api.http.replies import Counted, FullScores, json_reply, reply
from app.api.jobs.job import Job
from app.api.openapi.examples import BASELINE, LABELLED_ROWS, NEW_READINGS, NEW_ROWS
from app.api.openapi.operations import NAME, described, table_body
from app.api.openapi.schemas import DriftReply, EvaluationReply, ScoresReply, WhitenedReply
from app.api.options import StoredDriftOptions, StoredEvaluateOptions, StoredScoreOptions, WhitenOptions
from app.api.routes import streams
from mahal import Evaluation, Model, Scores
from mahal.options import DetectOptions, EvaluationFormat, Rows, ScoreOptions, ScoresFormat

router = APIRouter(prefix="/api/v1", route_class=CallRoute)


@router.post("/detect", **described(ScoresReply, options=DetectOptions, body=table_body(BASELINE)))
async def detect(call: Call) -> Response:
    """Fit on the rows and flag those same rows. Nothing is stored."""
    answer = await call.run(_detect)
    call.count(answer)
    return answer.response


def _detect(job: Job) -> Counted:
    table, options = job.table(DetectOptions)
    form = _format(job, options)
    return _answer(job, mahal.detect(table, options), form)


@router.post(
    "/models/{name}/score",
    **described(ScoresReply, parameters=[NAME], options=StoredScoreOptions, body=table_body(NEW_ROWS, NEW_READINGS)),
)
async def score(call: Call) -> Response:
    """Score new rows and flag those past the model's cutoff. Fit the model first.

    With `stream`, the rows of a series go on from those sent before. Choose that example under **Examples**.
    """
    return await streams.answer_score(call, _score)


def _score(job: Job) -> streams.Scored | streams.StreamName:
    assert job.key
    model = job.model()
    table, options = job.table(StoredScoreOptions, model.expected)
    if options.stream is not None and not job.stream:
        return streams.StreamName(options.stream)
    stream = model.stream(job.stream.state) if job.stream else None
    form = _format(job, options)
    scores = (stream or model).score(table, options)
    return streams.Scored.of(_answer(job, scores, form), job.key.version, stream)


@router.post(
    "/models/{name}/drift",
    **described(DriftReply, parameters=[NAME], options=StoredDriftOptions, body=table_body(BASELINE)),
)
async def drift(call: Call) -> Response:
    """Test whether a batch has moved away from the model. A `method=shrinkage` model refuses."""
    return await call.run(_drift, await call.stored())


def _drift(job: Job) -> Response:
    model = job.model()
    return json_reply(model.drift(*job.table(StoredDriftOptions, model.expected)).to_document())


@router.post(
    "/models/{name}/evaluate",
    **described(EvaluationReply, parameters=[NAME], options=StoredEvaluateOptions, body=table_body(LABELLED_ROWS)),
)
async def evaluate(call: Call) -> Response:
    """Score rows whose `label` is known, and say what each alpha would catch and cost. Nothing is stored."""
    return await call.run(_evaluate, await call.stored())


def _evaluate(job: Job) -> Response:
    model = job.model()
    table, options = job.table(StoredEvaluateOptions, model.expected)
    form = options.format or negotiate(job.header(b"accept") or "", Evaluation.formats)
    return reply(model.evaluate(table, options), cast(EvaluationFormat, form))


@router.post(
    "/models/{name}/whiten",
    **described(WhitenedReply, parameters=[NAME], options=WhitenOptions, body=table_body(NEW_ROWS)),
)
async def whiten(call: Call) -> Response:
    """Rotate the rows to the model's principal axes and scale them. A row's length is then its distance."""
    return await call.run(_whiten, await call.stored())


def _whiten(job: Job) -> Response:
    model = job.model()
    table, options = job.table(WhitenOptions, model.expected)
    form = options.format or negotiate(job.header(b"accept") or "", TABLE_FORMATS)
    return reply(model.whiten(table, options), form)


def _format(job: Job, options: ScoreOptions) -> ScoresFormat:
    """Return the reply's format, from the options or else from the Accept header."""
    if options.format:
        return options.format
    accept = job.header(b"accept") or ""
    form: ScoresFormat = chart_format(accept) if options.chart else negotiate(accept, SCORES_FORMATS)
    if form != "json":  # What Accept chooses must pass the same check as `format`. JSON suits every option.
        _check_format(form, options.keep, options.rows)
    return form


@lru_cache(maxsize=64)
def _check_format(form: ScoresFormat, keep: tuple[str, ...] | None, rows: Rows) -> None:
    ScoreOptions.of({"format": form, "keep": keep, "rows": rows})


def _answer(job: Job, scores: Scores[Model], form: ScoresFormat) -> Counted:
    is_full = form == "arrow" and b"detail=full" in job.headers.get(b"accept", b"")
    response = reply(FullScores(scores) if is_full else scores, form, job.is_in_thread)
    return Counted.of(response, scores)
