"""Parse JSON text into Python values, or raise an error that names the place of the fault."""

import re
from collections.abc import Iterable
from typing import Any

import orjson
from pydantic_core import from_json

from mahal.errors import TooLargeError, UnreadableError
from mahal.tables.options import Limits

# Digits become zeros, a point stays, and anything else becomes a space. Searching that is faster than a regex.
_DIGIT_RUNS = re.sub(rb"[^0.]", b" ", re.sub(rb"\d", b"0", bytes(range(256))))
_BEYOND_64_BITS = b" " + b"0" * 19
_BEYOND_FLOATS = re.compile(rb"[\[,:]\s*-?\d{309}")


def parse(text: bytes, limits: Limits) -> Any:
    """Parse JSON with orjson, which is the fastest, or else with pydantic's parser.

    The latter takes NaN and Infinity, and does not round long integers.
    """
    limits.check_json(text)
    if text.translate(_DIGIT_RUNS).find(_BEYOND_64_BITS) < 0:
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            pass  # The other parser reads it, or says why not.
    else:
        number = _BEYOND_FLOATS.search(text)
        if number:
            raise _invalid(text, number.start(), "a number is too large")
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep(limits) from None
        found = re.fullmatch(r"(.*) at line (\d+) column (\d+)", str(error))
        reason, line, column = found.groups() if found else (str(error), "1", "1")
        lines_above = re.match(rb"(?:.*+\n){%d}+" % (int(line) - 1), text)
        line_start = lines_above.end() if lines_above else 0
        raise _invalid(text, line_start + max(int(column) - 1, 0), reason) from None


def check_nesting(values: Iterable[Any], limits: Limits) -> None:
    """Refuse deeply nested values, if they are kept as they were parsed, as printing or pickling recurses."""
    for _ in range(limits.max_nesting):
        nested = [value.values() if type(value) is dict else value for value in values if type(value) in (list, dict)]
        if not nested:
            return
        values = [member for members in nested for member in members]
    raise _too_deep(limits)


def _too_deep(limits: Limits) -> TooLargeError:
    return TooLargeError(f"The JSON is nested over {limits.max_nesting} levels deep. Send a flat table.")


def _invalid(text: bytes, at: int, reason: str) -> UnreadableError:
    line = 1 + text.count(b"\n", 0, at)
    near = text[max(0, at - 20) : at + 20].decode(errors="replace")
    return UnreadableError(f"The JSON is not valid at line {line:,}, near {near!r}: {reason}. Correct it.")
