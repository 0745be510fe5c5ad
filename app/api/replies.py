"""Results as responses: which format, and with which headers."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from app.api.capacity import STALL_SECONDS, Capacity
from app.api.metadata_headers import metadata_headers
from app.registry import Stored
from mahal import Model, Result, Scores, tables
from mahal.errors import NotAcceptableError, TooLargeError, quoted
from mahal.options import ScoresFormat

FormatT = TypeVar("FormatT", bound=str)
MEDIA_TYPES = {name: tables.MEDIA_TYPES[name] for name in ("json", "csv", "arrow", "parquet", "xlsx")} | {
    "html": "text/html",
    "svg": "image/svg+xml",
    "png": "image/png",
}
# Reports and charts hold users' text, so nothing in them may run or load.
INERT = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
LEAST_WEIGHT = 0.001  # RFC 9110 gives q three decimals.
PIECE_BYTES, MOST_BYTES = 2**20, 2**30


class Counted(NamedTuple):
    """A response, and what it adds to the metrics."""

    response: Response
    n_rows: int
    n_flagged: int

    @classmethod
    def of(cls, response: Response, scores: Scores, is_streamed: bool) -> "Counted":
        """A stream's repeated batch has been counted already."""
        if is_streamed and any(note.code == "repeated_batch" for note in scores.notes):
            return cls(response, 0, 0)
        return cls(response, scores.n_rows, scores.n_outliers)


@dataclass(eq=False)
class FullScores(Result):
    """For the Python client: a table form that has all that the JSON form has, for every row."""

    noun = Scores.noun

    scores: Scores

    def to_document(self) -> dict[str, Any]:
        return self.scores.to_document()

    def to_columns(self) -> dict[str, Any]:
        columns, explained = self.scores.row_lists(), self.scores.explanations
        if self.scores.options.rows == "flagged":
            columns["reason"] = self.scores.reasons_by_row()
        if explained is not None:
            columns |= explained.main_causes(self.scores.n_rows)
            numbers = explained.packed()
            ends = np.zeros(self.scores.n_rows + 1, np.int64)
            ends[explained.rows + 1] = numbers.shape[1]
            parts = ends.cumsum(), numbers[np.argsort(explained.rows)].ravel()
            columns["explanation"] = pa.LargeListArray.from_arrays(*map(tables.arrow_array, parts))
        return columns

    def metadata(self) -> dict[str, Any]:
        model = self.scores.model if self.scores.require_rows().is_training else None
        return self.scores.metadata() | {"fit": model and model.to_document()}


def reply(result: Result, form: ScoresFormat, in_pieces: bool = False) -> Response:
    """`in_pieces` is for a thread of the server, which must not hold the GIL for long."""
    headers = None if form == "json" else _file_headers(result, form)
    body = tables.write_json(result.to_document(), in_pieces) if in_pieces and form == "json" else result.encode(form)
    if len(body) > MOST_BYTES:
        raise TooLargeError(
            f"The reply would be over the limit of {MOST_BYTES:,} bytes. Send fewer rows, or use format=arrow."
        )
    response = Response(body, 200, headers, MEDIA_TYPES[form])
    response.raw_headers.append((b"vary", b"Accept"))
    return response


def document_reply(stored: Stored[Model], status: int = 200) -> Response:
    return Response(stored.document, status, {"etag": f'"{stored.version}"'}, MEDIA_TYPES["json"])


def json_reply(value: object) -> Response:
    return Response(tables.write_json(value), media_type=MEDIA_TYPES["json"])


@lru_cache(maxsize=128)
def negotiate(accept: str, offered: Collection[FormatT]) -> FormatT:
    """The offered format that the Accept header likes best. The first wins a tie."""
    ranges = _weights(accept)
    if ranges.get("*/*"):
        # Some HTTP libraries list pages and images by default, so with a wildcard those must be asked for by format.
        ranges = {each: q for each, q in ranges.items() if not (q and each.startswith(("text/html", "image/")))}
    return _best(offered, ranges, accept)


def chart_format(accept: str) -> Literal["svg", "png"]:
    """`chart` asks for an image, so one that Accept does not mention will do, as the last choice."""
    return _best(("svg", "png"), {"*/*": LEAST_WEIGHT / 2} | _weights(accept), accept)


def _weights(accept: str) -> dict[str, float]:
    ranges: dict[str, float] = {}
    for item in (accept.lower().strip() or "*/*").split(","):
        media_range, *parameters = (part.strip() for part in item.split(";"))
        text = next((each[2:] for each in parameters if each.startswith("q=")), "1")
        weight = float(text) if text.replace(".", "", 1).isdecimal() else 1.0
        ranges[media_range] = max(weight, ranges.get(media_range, 0))
    return ranges


def _best(offered: Collection[FormatT], ranges: Mapping[str, float], accept: str) -> FormatT:
    def liking(name: str) -> float:
        media_type = MEDIA_TYPES[name]
        for closeness, each in enumerate((media_type, media_type.partition("/")[0] + "/*", "*/*")):
            if each in ranges:
                return ranges[each] * (1 - closeness * 1e-6)
        return 0

    if not liking(best := max(offered, key=liking)):
        types = ", ".join(MEDIA_TYPES[name] for name in offered)
        raise NotAcceptableError(f"No format suits Accept {quoted(accept)}. Accept one of: {types}.")
    return best


class Paced(Response):
    """A large response, sent as fast as the client takes it and counted as buffered until then."""

    def __init__(self, response: Response, capacity: Capacity) -> None:
        self.status_code, self.raw_headers, self.body = response.status_code, response.raw_headers, response.body
        self.background, self._capacity = None, capacity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = len(self.body)
        self._capacity.free_bytes -= size
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for start in range(0, size, PIECE_BYTES):
                end = start + PIECE_BYTES
                async with asyncio.timeout(STALL_SECONDS):
                    await send({"type": "http.response.body", "body": self.body[start:end], "more_body": end < size})
        except TimeoutError:
            raise ClientDisconnect from None
        finally:
            self._capacity.free_bytes += size


def _file_headers(result: Result, form: ScoresFormat) -> dict[str, str]:
    """A browser shows reports and charts, and saves the rest. The file's name holds none of the user's text."""
    if form not in ("html", "svg", "png"):
        disposition = f'attachment; filename="{result.noun}.{form}"'
        return metadata_headers(result.metadata()) | {"content-disposition": disposition}
    headers = {"content-disposition": f'inline; filename="{"report" if form == "html" else "chart"}.{form}"'}
    # Swagger UI offers a download under that name only with this description. It shows a PNG as a picture.
    return (
        headers
        if form == "png"
        else headers | {"content-security-policy": INERT, "content-description": "File Transfer"}
    )
