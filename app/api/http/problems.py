"""Writes errors as RFC 9457 problems."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from starlette.responses import Response

from mahal import errors
from mahal.errors import MahalError, Place
from mahal.tables import write_json

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[MahalError], int] = {
    errors.UnreadableError: 400,
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.NotAcceptableError: 406,
    errors.InUseError: 409,
    errors.StaleVersionError: 412,
    errors.TooLargeError: 413,
    errors.UnsupportedFormatError: 415,
    errors.UnusableDataError: 422,
    errors.TooFewRowsError: 422,
    errors.InvalidOptionError: 422,
    errors.InvalidModelError: 422,
    errors.BusyError: 503,
    errors.StorageError: 503,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 406: {"Vary": "Accept"}, 503: {"Retry-After": "2"}}
MOST_PLACES = 5
LONGEST_NAME = 200


def refusal(path: str, error: MahalError) -> Response:
    """Return the response to a request at `path` that raised this error."""
    status = STATUSES[type(error)]
    return problem(path, status, error.code, str(error), error.places, HEADERS.get(status))


def problem(
    path: str,
    status: int,
    code: str,
    detail: str,
    places: Sequence[Place] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Return a problem's response. `places` are the cells at fault."""
    detail = _encodable(detail)
    if is_inference(path):
        # The inference protocol has its own form for errors, and its clients insist on it.
        return Response(write_json({"error": detail}), status, headers, "application/json")
    body: dict[str, object] = {
        "type": f"urn:mahal:problem:{code}",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
    }
    if places:
        body["errors"] = [
            {"row": place.row, "column": place.column and _encodable(place.column[:LONGEST_NAME])}
            for place in places[:MOST_PLACES]
        ]
    return Response(write_json(body), status, headers, MEDIA_TYPE)


def is_inference(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
