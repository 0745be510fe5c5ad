"""Routes that judge rows. Each is followed by its job."""

from collections.abc import Callable
from typing import get_args

from fastapi import APIRouter, Response

import mahal
from app.api import streams
from app.api.calls import Call
from app.api.capacity import LOOP_WORK
from app.api.jobs import Job, StreamNeededError
from app.api.openapi import BASELINE, NAME, NEW_ROWS, described, table_body
from app.api.options import StoredDriftOptions, StoredScoreOptions, WhitenOptions
from app.api.replies import Counted, FullScores, chart_format, json_reply, negotiate, reply
from app.api.routing import CallRoute
from app.api.schemas import DriftReply, ScoresReply, WhitenedReply
from mahal import Scores
from mahal.limits import TooMuchWorkError
from mahal.options import DetectOptions, ScoreOptions, ScoresFormat, TableFormat
from mahal.tables import Table

router = APIRouter(prefix="/api/v1", route_class=CallRoute)
TABLE_FORMATS, SCORES_FORMATS = get_args(TableFormat), get_args(ScoresFormat)


@router.post("/detect", **described(ScoresReply, options=DetectOptions, body=table_body(BASELINE)))
async def detect(call: Call) -> Response:
    """Fit on the rows and flag those same rows. Nothing is stored."""
    return counted(call, await call.run(_detect))


def _detect(job: Job) -> Counted:
    table, options = job.table(DetectOptions)
    form = _format(job, options)
    return _answer(job, mahal.detect(table, options), form)


@router.post(
    "/models/{name}/score",
    **described(ScoresReply, parameters=[NAME], options=StoredScoreOptions, body=table_body(NEW_ROWS)),
)
async def score(call: Call) -> Response:
    """Score new rows and flag those past the model's cutoff. Fit the model first."""
    if (stream := dict(call.raw_options).get("stream")) is None:
        try:
            return counted(call, await call.run(_score, await call.stored(), is_score=True))
        except StreamNeededError as needed:  # A stream in the body is known only once that has been read.
            (stream,) = needed.args
    return await streams.advance(call, stream, _score_stream)


def _score(job: Job) -> Counted:
    model = job.model()
    table, options = job.table(StoredScoreOptions, model.expected)
    if options.stream is not None:
        raise StreamNeededError(options.stream)
    return _scored(job, model.score, table, options)


def _score_stream(job: Job) -> streams.Advanced:
    assert job.key and job.stream
    model = job.model()
    table, options = job.table(StoredScoreOptions, model.expected)
    stream = model.stream(job.stream.state)
    answer = _scored(job, stream.score, table, options)
    return streams.Advanced(answer, job.key.version, stream.state)


def _scored(
    job: Job, score: Callable[[Table, ScoreOptions, float | None], Scores], table: Table, options: ScoreOptions
) -> Counted:
    form = _format(job, options)
    if job.most_work and form not in ("json", "csv", "arrow"):
        raise TooMuchWorkError
    # Explanations become Python objects, and making and freeing many of those holds the GIL in a thread too.
    most_work = LOOP_WORK if job.most_work and options.explain else job.most_work
    return _answer(job, score(table, options, most_work), form)


@router.post(
    "/models/{name}/drift",
    **described(DriftReply, parameters=[NAME], options=StoredDriftOptions, body=table_body(BASELINE)),
)
async def drift(call: Call) -> Response:
    """Test whether a batch has moved away from the model. `pca`, pooled and `method=shrinkage` models refuse."""
    return await call.run(_drift, await call.stored())


def _drift(job: Job) -> Response:
    model = job.model()
    return json_reply(model.drift(*job.table(StoredDriftOptions, model.expected)).to_document())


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


def counted(call: Call, answer: Counted) -> Response:
    call.count(answer.n_rows, answer.n_flagged)
    return answer.response


def _format(job: Job, options: ScoreOptions) -> ScoresFormat:
    if options.format:
        return options.format
    accept = job.header(b"accept") or ""
    return chart_format(accept) if options.chart else negotiate(accept, SCORES_FORMATS)


def _answer(job: Job, scores: Scores, form: ScoresFormat) -> Counted:
    is_full = form == "arrow" and b"detail=full" in job.headers.get(b"accept", b"")
    response = reply(FullScores(scores) if is_full else scores, form, job.is_in_thread)
    return Counted.of(response, scores, job.stream is not None)
