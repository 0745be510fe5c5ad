"""Logs one JSON object a line on standard error, and never a key, a query or a cell."""

import asyncio
import logging
import sys
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime

import orjson

LINES_AT_ONCE = 8
_AS_LINE = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE


class RemoteError(Exception):
    """A failure in a worker process. Its argument is the `trace` of that failure."""


def log(level: str, event: str, **fields: object) -> None:
    sys.stderr.write(_line(level, event, fields).decode())


class RequestLog:
    """Writes the lines of one turn of the event loop together, as a write is a tenth of a short score."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add(self, fields: Mapping[str, object]) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._write)
        self._lines.append(_line("info", "request", fields))

    def _write(self) -> None:
        lines = self._lines
        self._lines = []
        # A pipe keeps only short writes whole, and several workers may share it.
        for start in range(0, len(lines), LINES_AT_ONCE):
            sys.stderr.write(b"".join(lines[start : start + LINES_AT_ONCE]).decode())


def _line(level: str, event: str, fields: Mapping[str, object]) -> bytes:
    return orjson.dumps({"time": datetime.now(UTC), "level": level, "event": event, **fields}, option=_AS_LINE)


def trace(error: BaseException) -> dict[str, object]:
    """Return an error's type and stack. Its message is left out, as it may quote the caller's data."""
    if isinstance(error, RemoteError):
        return dict(error.args[0])
    frames = traceback.extract_tb(error.__traceback__)
    return {"error": type(error).__name__, "trace": [f"{each.filename}:{each.lineno} {each.name}" for each in frames]}


class Handler(logging.Handler):
    """Passes other libraries' records to `log`."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        log(record.levelname.lower(), record.getMessage(), logger=record.name, **(trace(error) if error else {}))
