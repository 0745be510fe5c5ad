"""JSON text, cut into pieces that are each quick to parse.

Every JSON parser holds the GIL, so one call on a large body would stall all other requests.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from mahal.errors import TooLargeError, UnreadableError
from mahal.tables.columns import Floats
from mahal.tables.json_numbers import plain_numbers
from mahal.tables.options import Limits
from mahal.tables.text import text_start

_SHORT = 2048
_PIECE = 2**18
_SPACE = re.compile(rb"[ \t\r\n]*")
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_KEY = re.compile(rb"(%s)[ \t\r\n]*:[ \t\r\n]*" % _STRING)
_ROWS = re.compile(rb"\[\s*\[")
_SCALAR = re.compile(rb"%s|[-+.\w]+" % _STRING)
# With these, a run of digits becomes zeros, a point stays, and anything else becomes a space.
_DIGIT_RUNS = bytes(
    ord("0") if byte in b"0123456789" else byte if byte == ord(".") else ord(" ") for byte in range(256)
)


@dataclass(frozen=True)
class Container:
    """An array or an object that is not parsed yet. Its members lie in `spans`, cut at commas or lines."""

    body: bytes
    brackets: bytes
    spans: list[tuple[int, int]]
    lines: bool = False
    # Each span as an array, if all of them have proved to be rows of plain numbers.
    rows: list[Floats] | None = None

    def piece(self, span: tuple[int, int]) -> bytes:
        """Some of the members, as a JSON document."""
        members: bytes | memoryview = memoryview(self.body)[span[0] : span[1]]
        if self.lines:
            members = b",".join(line for line in bytes(members).splitlines() if line and not line.isspace())
        return b"".join((self.brackets[:1], members, self.brackets[1:]))

    def parse(self, span: tuple[int, int]) -> Any:
        return _loads(self.piece(span), self.body, span[0] - 1)

    def first_byte(self) -> bytes:
        at = _skip(self.body, self.spans[0][0])
        return self.body[at : at + 1]


def outline(body: bytes, limits: Limits) -> Any:
    """The document, with `Container`s in place of its long parts. JSON Lines give an array."""
    if len(body) < _SHORT and body.count(b"[") + body.count(b"{") <= limits.max_nesting:
        # After NaN, a byte order mark, several lines or a real fault, the long way tells which it is.
        with suppress(ValueError):
            return _loads_quickly(body)
    start = _skip(body, text_start(body))
    value, end = _value(body, start, limits, walk=True)
    after = _skip(body, end)
    if after == len(body):
        return value
    if not {10, 13} & set(body[end:after]) or body[after] != body[start]:
        raise _invalid(body, after, "there is more after the end of the value")
    return Container(body, b"[]", list(_line_spans(body, start)), lines=True)


def loaded(value: Any) -> Any:
    """Plain Python values, from a part of an outline."""
    if isinstance(value, dict):
        return {key: loaded(member) for key, member in value.items()}
    if not isinstance(value, Container):
        return value
    pieces = map(value.parse, value.spans)
    if value.brackets == b"{}":
        return {key: member for piece in pieces for key, member in piece.items()}
    return [member for piece in pieces for member in piece]


def _loads_quickly(text: bytes) -> Any:
    if b" 0000000000000000000" in text.translate(_DIGIT_RUNS):
        raise ValueError("orjson would round a whole number beyond 64 bits to a float")
    return orjson.loads(text)


def _loads(text: bytes, body: bytes, offset: int) -> Any:
    try:
        return _loads_quickly(text)
    except ValueError:
        from pydantic_core import from_json  # Slower, but exact, and it takes the NaN that Python writes.

    try:
        value = from_json(text)
        # A whole number beyond the range of a float would fail later, far from its cause.
        if not re.search(rb"[\[,:]\s*-?\d{309}", text):
            return value
        reason, at = "a number is too large", 0
    except ValueError as error:
        found = re.fullmatch(r"(.*) at line (\d+) column (\d+)", str(error))
        reason, line, column = found.groups() if found else (str(error), 1, 1)
        at = sum(len(row) + 1 for row in text.split(b"\n")[: int(line) - 1]) + int(column) - 1
    raise _invalid(body, offset + at, reason)


def _invalid(body: bytes, at: int, reason: str) -> UnreadableError:
    at = max(at, 0)
    line = 1 + sum(body.count(b"\n", start, min(at, start + _PIECE)) for start in range(0, at, _PIECE))
    near = body[max(0, at - 20) : at + 20].decode(errors="replace")
    return UnreadableError(f"The JSON is not valid at line {line:,}, near {near!r}: {reason}. Correct it.")


def _skip(body: bytes, at: int) -> int:
    space = _SPACE.match(body, at)
    return space.end() if space else at


def _value(body: bytes, at: int, limits: Limits, walk: bool, level: int = 0) -> tuple[Any, int]:
    """The value that begins at a byte, and the byte after it."""
    if walk and body.startswith(b"{", at):
        return _members(body, at, limits, level)
    if walk and (numbers := _plain_rows(body, at, limits)):
        return numbers
    if body.startswith((b"[", b"{"), at):
        return _cut(body, at, limits, level)
    if scalar := _SCALAR.match(body, at):
        return _loads(b"[%s]" % scalar[0], body, at - 1)[0], scalar.end()
    raise _invalid(body, at, "a value is expected")


def _members(body: bytes, at: int, limits: Limits, level: int) -> tuple[dict[str, Any], int]:
    members: dict[str, Any] = {}
    at = _skip(body, at + 1)
    if body.startswith(b"}", at):
        return members, at + 1
    for count in range(limits.max_columns + 1):
        if not (key := _KEY.match(body, at)):
            raise _invalid(body, at, "a name in double quotes is expected")
        name = _loads(key[1], body, at)
        members[name], at = _value(body, key.end(), limits, name == "data" and level < 2, level + 1)
        at = _skip(body, at)
        if body.startswith(b"}", at):
            break
        if not body.startswith(b",", at):
            raise _invalid(body, at, "a comma or a closing brace is expected")
        at = _skip(body, at + 1)
        limits.check_shape(0, count + 2)
    return members, at + 1


def _plain_rows(body: bytes, start: int, limits: Limits) -> tuple[Container, int] | None:
    """Rows of numbers need no following of brackets: guess the cuts, and parsing every piece proves them right."""
    if not _ROWS.match(body, start):
        return None
    blocks: list[Floats] = []
    array, begin, n_rows = Container(body, b"[]", [], rows=blocks), start + 1, 0
    while True:
        stop = min(begin + _PIECE, len(body))
        ends = [at for mark in b'"}' if (at := body.find(mark, begin, stop)) >= 0]
        is_last = bool(ends) or stop == len(body)
        end = body.rfind(b"]", begin, min(ends, default=stop)) if is_last else body.rfind(b"],", begin, stop) + 1
        if end <= begin or (block := plain_numbers(array.piece((begin, end)), as_rows=True)) is None:
            return None
        limits.check_shape(n_rows := n_rows + len(block), block.shape[1])
        array.spans.append((begin, end))
        blocks.append(block)
        if is_last:
            return array, end + 1
        begin = end + 1


def _cut(body: bytes, start: int, limits: Limits, level: int) -> tuple[Container, int]:
    """Follow the brackets to the end of a container, and cut it at one of its own commas in each window."""
    spans: list[tuple[int, int]] = []
    begin = at = start + 1
    depth = 1
    in_string, size = False, _PIECE // 16  # Most containers are short, so the first look is too.
    while at < len(body):
        window = _unescaped(body, at, size)
        places, steps, in_string = _brackets(window, in_string)
        depths = depth + np.cumsum(steps)
        closed = np.flatnonzero(depths == 0)[:1]
        deepest = int(depths[: closed[0] if len(closed) else None].max(initial=depth))
        if level + deepest > limits.max_nesting:
            raise TooLargeError(f"The JSON is nested over {limits.max_nesting} levels deep. Send a flat table.")
        if len(closed):
            end = at + int(places[closed[0]])
            brackets = b"[]" if body[start] == ord("[") else b"{}"
            if body[end] != brackets[1] or (spans and _skip(body, begin) == end):
                raise _invalid(body, end, "this bracket is not expected")
            return Container(body, brackets, [*spans, (begin, end)]), end + 1

        # Just after a member closes, or else, among plain values, the last comma that is not in a string.
        if len(closers := places[depths == 1]):
            comma = _skip(body, at + int(closers[-1]) + 1)
        else:
            last = window.rfind(b",") if depth == 1 and not len(places) else -1
            comma = at + last if last >= 0 and window.count(b'"', last) % 2 == in_string else len(body)
        if size == _PIECE and body.startswith(b",", comma) and _skip(body, begin) < comma:
            spans.append((begin, comma))
            begin = comma + 1
        depth = int(depths[-1]) if len(depths) else depth
        at, size = at + len(window), _PIECE
    raise _invalid(body, len(body), "it ends before its brackets are closed")


def _unescaped(body: bytes, at: int, size: int) -> bytes:
    """A window in which every quote opens or closes a string. It never ends within an escape."""
    window = body[at : at + size]
    if b"\\" in window:
        window = window.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    return window + b"_" if window.endswith(b"\\") else window


def _brackets(window: bytes, in_string: bool) -> tuple[NDArray[np.intp], NDArray[np.intp], bool]:
    """Where brackets are outside strings, +1 or −1 for each, and whether the window ends in a string."""
    raw = np.frombuffer(window, np.uint8)
    # One scratch array serves every step, as getting fresh memory would take longer than the steps.
    scratch = np.empty(1 + len(raw), np.uint8)
    marks, flags = scratch[1:], scratch[1:].view(np.bool_)
    np.bitwise_or(raw, 0x20, out=marks)  # Square brackets become braces,
    marks -= ord("{")  # braces become 0 and 2,
    marks &= ~np.uint8(2)  # and both become 0.
    places = np.flatnonzero(np.equal(marks, 0, out=flags))
    if in_string or b'"' in window:
        scratch[0] = in_string
        np.equal(raw, ord('"'), out=flags)
        inside = np.bitwise_xor.accumulate(np.bitwise_xor.reduceat(scratch, np.append(0, places + 1)))
        places, in_string = places[inside[:-1] == 0], bool(inside[-1])
    return places, np.where(raw[places] | 0x20 == ord("{"), 1, -1), in_string


def _line_spans(body: bytes, start: int) -> Iterator[tuple[int, int]]:
    while start < len(body):
        end = body.find(b"\n", start + _PIECE) + 1 or len(body)
        yield start, end
        start = end
