"""Scores batches that go on from the rows before, which the registry keeps, and defines the streams' own routes."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeVar

from fastapi import APIRouter, Path, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from app.api.catalog import NAME_PATTERN, checked_name, episode_text
from app.api.dispatch.binding import Name, Paging, Shared
from app.api.dispatch.calls import MOST_ATTEMPTS, Call
from app.api.http.replies import Counted
from app.api.jobs.job import Job, StreamState
from app.api.openapi.schemas import StreamPage
from app.registry import Page
from mahal import Model
from mahal.errors import BusyError, quoted
from mahal.series.stream import Stream

T = TypeVar("T")

router = APIRouter(prefix="/api/v1/models")


class Scored(NamedTuple):
    """A batch's answer, the version that scored it, and its stream's state and open episode after it."""

    answer: Counted
    version: int
    state: bytes = b""
    episode: str | None = None

    @classmethod
    def of(cls, answer: Counted, version: int, stream: Stream[Model] | None) -> "Scored":
        """Collect what is to be stored of the stream, if there is one."""
        return cls(answer, version, stream.state, episode_text(stream.episode)) if stream else cls(answer, version)


class StreamName(NamedTuple):
    """The name of a stream that a job found in the body. The job then needs that stream's state before it can score."""

    name: str


ScoreJob = Callable[[Job], Scored | StreamName]


@router.get("/{name}/streams", response_model=StreamPage)
def list_streams(name: Name, page: Paging, runtime: Shared) -> Page:
    """List the model's streams, by name, each with its open episode. Their rows are never given out."""
    return runtime.registry.streams.list(name, page.limit, page.cursor)


@router.delete("/{name}/streams/{stream}", status_code=204)
def reset_stream(
    name: Name, stream: Annotated[str, Path(json_schema_extra={"pattern": NAME_PATTERN})], runtime: Shared
) -> None:
    """Forget the stream's rows and open episodes, if it has any. Its next batch begins a new series."""
    runtime.registry.streams.reset(name, checked_name(stream, "stream"))


async def answer_score(call: Call, work: ScoreJob) -> Response:
    """Score a batch, as the next one of its stream if the query or the body names one."""
    stream = dict(call.raw_options).get("stream")
    if stream is not None:
        return await _advance(call, stream, work)
    outcome = await call.run(work, await call.stored(), is_score=True)
    if isinstance(outcome, StreamName):
        return await _advance(call, outcome.name, work)
    call.count(outcome.answer)
    return outcome.answer.response


async def _advance(call: Call, stream: str, work: ScoreJob) -> Response:
    """Score a batch from the stream's state and store the next state. If another came between, start over."""
    name = call.name
    stored = await call.stored()
    checked_name(stream, "stream")
    await call.read_body()
    call.stop_on_hang_up()
    # A stream's batches take turns within a process, so that only other processes can force a retry.
    async with call.runtime.turn((name, stream)):
        for _ in range(MOST_ATTEMPTS):
            state = await _in_turn(call, call.registry.streams.read, name, stream)
            call.stream_state = StreamState(stream, state)
            scored = await call.run(work, stored, is_score=True)
            assert isinstance(scored, Scored)
            if await _in_turn(call, _store, call, call.stream_state, scored):
                return scored.answer.response
            stored = await call.stored(fresh=True)
    raise BusyError(f"Stream {quoted(stream)} keeps being advanced by others. Try again.")


async def _in_turn(call: Call, action: Callable[..., T], *arguments: object) -> T:
    """Call the database in a thread, once the streams' lane has room."""
    async with call.runtime.capacity.streams.turn():
        return await run_in_threadpool(action, *arguments)


def _store(call: Call, before: StreamState, after: Scored) -> bool:
    """Store the next state, unless another came between. Count the rows here, as no hang-up cancels this thread."""
    if call.has_left:
        raise ClientDisconnect
    is_stored = call.registry.streams.swap(
        call.name, after.version, before.name, before.state, after.state, after.episode
    )
    if is_stored:
        call.count(after.answer)
    return is_stored
