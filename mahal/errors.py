"""Define every error that the library and the service raise. A message names the cause, then the remedy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """The row or column of a table where something is wrong. Rows count from 0, as in results."""

    row: int | None = None
    column: str | None = None


class MahalError(Exception):
    """The base class of all errors. `code` is stable, so programs may branch on it."""

    code: str

    def __init__(self, message: str, places: Sequence[Place] = ()) -> None:
        super().__init__(message)
        self.places = tuple(places)


class UnreadableError(MahalError):
    """The input cannot be opened or parsed."""

    code = "unreadable"


class UnsupportedFormatError(MahalError):
    """The input is in a format that is not supported."""

    code = "unsupported-format"


class NotAcceptableError(MahalError):
    """The result cannot be given in any format that the request accepts."""

    code = "not-acceptable"


class TooLargeError(MahalError):
    """The input, or the work that it asks for, is over a limit."""

    code = "too-large"


class UnusableDataError(MahalError):
    """The table was read, but its columns or values cannot be used."""

    code = "unusable-data"


class TooFewRowsError(UnusableDataError):
    """The table has too few usable rows."""

    code = "too-few-rows"


class InvalidOptionError(MahalError):
    """An option is unknown, has a bad value, or conflicts with another."""

    code = "invalid-option"


class InvalidModelError(MahalError):
    """A model document is malformed or inconsistent."""

    code = "invalid-model"


class NotFoundError(MahalError):
    """What the request names, such as a model, a version or an alias, does not exist."""

    code = "not-found"


class InUseError(MahalError):
    """A model or a version cannot be deleted, because something such as an alias depends on it."""

    code = "in-use"


class StaleVersionError(MahalError):
    """The present version is not the one that a conditional request expected."""

    code = "stale-version"


class UnauthenticatedError(MahalError):
    """The request has no valid key."""

    code = "unauthenticated"


class ForbiddenError(MahalError):
    """The request is not allowed for this caller."""

    code = "forbidden"


class BusyError(MahalError):
    """The service has no room for the request now. It may be sent again later."""

    code = "busy"


class StorageError(MahalError):
    """The database cannot be used."""

    code = "storage-unavailable"


class ClusterError(MahalError):
    """The Dask cluster cannot be reached, or cannot finish the work."""

    code = "cluster-unavailable"


class ServiceError(MahalError):
    """A client got no answer, or an answer that stands for none of the other errors."""

    code = "internal"


def error_with_code(code: str) -> type[MahalError]:
    """Return the error class that has this code, or `ServiceError` if none has."""
    kinds = (each for each in globals().values() if isinstance(each, type) and issubclass(each, MahalError))
    return next((kind for kind in kinds if vars(kind).get("code") == code), ServiceError)


def quoted(text: object, limit: int = 60) -> str:
    """Quote users' text for a message: short, on one line, with control characters escaped."""
    whole = str(text)
    return repr(whole if len(whole) <= limit else whole[:limit] + "…")


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Quote the first `limit` names, and count the others."""
    everything = list(names)
    shown = ", ".join(map(quoted, everything[:limit]))
    return shown if len(everything) <= limit else f"{shown} and {len(everything) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
