"""Everything that can be refused. A message names the cause, then the remedy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """Where in a table something is wrong. Rows count from 0, as in results."""

    row: int | None = None
    column: str | None = None


class MahalError(Exception):
    """The root of the tree. `code` is stable, so programs may branch on it."""

    code: str

    def __init__(self, message: str, places: Sequence[Place] = ()) -> None:
        super().__init__(message)
        self.places = tuple(places)


class UnreadableError(MahalError):
    code = "unreadable"


class UnsupportedFormatError(MahalError):
    code = "unsupported-format"


class NotAcceptableError(MahalError):
    code = "not-acceptable"


class TooLargeError(MahalError):
    code = "too-large"


class UnusableDataError(MahalError):
    code = "unusable-data"


class TooFewRowsError(UnusableDataError):
    code = "too-few-rows"


class InvalidOptionError(MahalError):
    code = "invalid-option"


class InvalidModelError(MahalError):
    code = "invalid-model"


class NotFoundError(MahalError):
    code = "not-found"


class InUseError(MahalError):
    code = "in-use"


class StaleVersionError(MahalError):
    code = "stale-version"


class UnauthenticatedError(MahalError):
    code = "unauthenticated"


class ForbiddenError(MahalError):
    code = "forbidden"


class BusyError(MahalError):
    code = "busy"


class StorageError(MahalError):
    code = "storage-unavailable"


class ClusterError(MahalError):
    code = "cluster-unavailable"


class ServiceError(MahalError):
    """A client got no answer, or one that is none of the others."""

    code = "internal"


def error_with_code(code: str) -> type[MahalError]:
    kinds = (each for each in globals().values() if isinstance(each, type) and issubclass(each, MahalError))
    return next((kind for kind in kinds if vars(kind).get("code") == code), ServiceError)


def quoted(text: object, limit: int = 60) -> str:
    """Users' text for a message: short, on one line, with control characters escaped."""
    whole = str(text)
    return repr(whole if len(whole) <= limit else whole[:limit] + "…")


def listed(names: Iterable[object], limit: int = 8) -> str:
    """A few quoted names, and a count of the others."""
    everything = list(names)
    shown = ", ".join(map(quoted, everything[:limit]))
    return shown if len(everything) <= limit else f"{shown} and {len(everything) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
