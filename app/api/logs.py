"""One JSON object a line, on standard error. Never a key, a query or a cell."""

import logging
import sys
import traceback
from datetime import UTC, datetime

import orjson


class RemoteError(Exception):
    """A failure in a worker process. Its argument is the `trace` of that failure."""


def log(level: str, event: str, **fields: object) -> None:
    line = {"time": datetime.now(UTC), "level": level, "event": event, **fields}
    sys.stderr.write(orjson.dumps(line, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE).decode())


def trace(error: BaseException) -> dict[str, object]:
    """Where an error came from. Its message is left out, as it may quote the caller's data."""
    if isinstance(error, RemoteError):
        return dict(error.args[0])
    frames = traceback.extract_tb(error.__traceback__)
    return {"error": type(error).__name__, "trace": [f"{each.filename}:{each.lineno} {each.name}" for each in frames]}


class Handler(logging.Handler):
    """Passes other libraries' records to `log`."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        log(record.levelname.lower(), record.getMessage(), logger=record.name, **(trace(error) if error else {}))
