"""Writes results as responses, with their headers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from starlette.responses import Response

from app.api.http.metadata_headers import metadata_headers
from app.api.http.negotiation import MEDIA_TYPES
from app.registry import Stored
from mahal import Model, Result, Scores, tables
from mahal.errors import TooLargeError
from mahal.options import ScoresFormat

# Reports and charts hold users' text, so nothing in them may run or load.
INERT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
MOST_REPLY_BYTES = 2**30


class Counted(NamedTuple):
    """A response, and what it adds to the metrics."""

    response: Response
    n_rows: int
    n_flagged: int
    alpha: float

    @classmethod
    def of(cls, response: Response, scores: Scores) -> "Counted":
        """Pair a response with the counts of its scores. A stream's repeated batch has been counted already."""
        if scores.is_repeat:
            return cls(response, 0, 0, scores.alpha)
        return cls(response, scores.n_rows, scores.n_outliers, scores.alpha)


@dataclass(eq=False)
class FullScores(Result):
    """Scores as a table that has, for every row, all that the JSON form has. The Python client asks for it."""

    noun = Scores.noun

    scores: Scores[Model]

    def to_document(self) -> dict[str, Any]:
        return self.scores.to_document()

    def to_columns(self) -> dict[str, Any]:
        columns = self.scores.row_lists()
        explained = self.scores.explanations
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
        facts = self.scores.metadata() | {"fit": model and model.to_document()}
        explained = self.scores.explanations
        if explained is not None:
            facts["texts"] = [cell.to_document() for own in explained.texts.values() for cell in own]
            facts["decimal"] = [explained.decimal]
        return facts | {"cells": self.scores.cells if self.scores.options.cells else None}


def reply(result: Result, form: ScoresFormat, in_pieces: bool = False) -> Response:
    """Return a result as a response. `in_pieces` is for a thread, which must not hold the GIL for long."""
    headers = None if form == "json" else _file_headers(result, form)
    body = tables.write_json(result.to_document(), in_pieces) if in_pieces and form == "json" else result.encode(form)
    if len(body) > MOST_REPLY_BYTES:
        raise TooLargeError(
            f"The reply would be over the limit of {MOST_REPLY_BYTES:,} bytes. Send fewer rows, or use format=arrow."
        )
    response = Response(body, 200, headers, MEDIA_TYPES[form])
    response.raw_headers.append((b"vary", b"Accept"))
    return response


def document_reply(stored: Stored[Model], status: int = 200) -> Response:
    """Return a stored model's document, with its version as the ETag."""
    return Response(stored.document, status, {"etag": f'"{stored.version}"'}, MEDIA_TYPES["json"])


def json_reply(value: object) -> Response:
    return Response(tables.write_json(value), media_type=MEDIA_TYPES["json"])


def _file_headers(result: Result, form: ScoresFormat) -> dict[str, str]:
    """Return headers that make a browser show reports and charts, and save the rest under a name of ours."""
    if form not in ("html", "svg", "png"):
        disposition = f'attachment; filename="{result.noun}.{form}"'
        return metadata_headers(result.metadata()) | {"content-disposition": disposition}
    headers = {"content-disposition": f'inline; filename="{"report" if form == "html" else "chart"}.{form}"'}
    # Swagger UI offers a download under that name only with this description. It shows a PNG as a picture.
    if form != "png":
        headers |= {"content-security-policy": INERT_POLICY, "content-description": "File Transfer"}
    return headers
