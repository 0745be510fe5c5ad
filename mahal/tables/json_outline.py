"""Outline a JSON document: parse it with its long arrays set aside, to be parsed in pieces.

Pieces stay in the processor's cache, and their Python objects are freed as soon as they are columns. Nothing here
follows JSON's syntax: it guesses where an array ends and where to cut it. If every piece parses, and so does the rest
of the document, the guesses were right. Otherwise `WrongGuessError` asks for the document to be parsed whole.
"""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahal.errors import UnreadableError
from mahal.tables.columns import Floats
from mahal.tables.json_numbers import plain_numbers
from mahal.tables.json_syntax import parse
from mahal.tables.options import Limits

# Below this many bytes, setting an array aside takes longer than parsing it.
_SHORT = 2048
# Pieces of 128 to 512 KiB are the fastest. Records in one piece take over three times as long.
_PIECE = 2**18
# How far to look for a cut: the most columns allowed, at 100 bytes each. It bounds how long the GIL is held.
_REACH = 2**20
_LINE_FEED, _RETURN = b"\n\r"
_OPENING = re.compile(rb'\[\s*+(?:(?P<row>\[)|(?P<record>\{\s*+"[^"]*+"))?')
_AFTER_VALUE, _AFTER_ROW, _AFTER_LINE = re.compile(rb","), re.compile(rb"\]\s*+,"), re.compile(rb"[\r\n]")
_LAST_ROW, _LAST_RECORD = re.compile(rb"(?s).*\]\s*+\]"), re.compile(rb"(?s).*\}\s*+\]")
_DATA_KEY = re.compile(rb'"data"\s*:\s*\Z')
# Where JSON Lines lack the comma that would make them an array. Strings hold no line ends.
_BETWEEN_RECORDS = re.compile(rb"\}(?=[ \t]*+[\r\n]\s*+[^\s\]])")
_BETWEEN_ROWS = re.compile(rb"\](?=[ \t]*+[\r\n]\s*+[^\s\]])")
# Begins the string that stands for an array. No input can foresee it.
_PLACEHOLDER = secrets.token_hex(8)


class WrongGuessError(Exception):
    """Says that the document is not laid out as it seemed, or is not valid."""


@dataclass
class LongArray:
    """Stands for an array in the body that is parsed a piece at a time."""

    body: bytes
    # Where the members are in the body, a piece at a time.
    spans: list[tuple[int, int]]
    limits: Limits
    # The members, of shape (values,) or (rows, columns), if they are all numbers.
    numbers: Floats | None = None
    # Whether the members are the lines of JSON Lines.
    is_lines: bool = False

    def piece(self, start: int, end: int) -> bytes:
        """Return the members between two offsets as the text of an array."""
        return b"".join((b"[", memoryview(self.body)[start:end], b"]"))

    def blocks(self) -> Iterator[list[Any]]:
        """Yield the members as Python values, a piece at a time."""
        self.limits.check_plain(len(self.body))
        for start, end in self.spans:
            if self.is_lines:
                members = self._parse_lines(start, end)
            else:
                members = _parse_guess(self.piece(start, end), self.limits)
                if not members:
                    raise WrongGuessError  # A comma with nothing after it.
            if members:
                yield members

    def _parse_lines(self, start: int, end: int) -> Any:
        text = self.piece(start, end)
        text = _BETWEEN_RECORDS.sub(b"},", text) if b"{" in text else _BETWEEN_ROWS.sub(b"],", text)
        try:
            return parse(text, self.limits)
        except UnreadableError:  # Again below the earlier lines, so that the error has the line's number in the file.
            return parse(b"\n" * self.body.count(b"\n", 0, start) + text, self.limits)


def outline(body: bytes, limits: Limits) -> Any:
    """Parse a document, with a `LongArray` for each long array of numbers, for a long table, or for JSON Lines."""
    if (_LINE_FEED in body or _RETURN in body) and _is_lines(body, limits):
        return LongArray(body, _spans(body, 0, len(body), _AFTER_LINE), limits, is_lines=True)
    if len(body) < _SHORT:
        return parse(body, limits)
    arrays: dict[str, LongArray] = {}
    rest: list[bytes | memoryview] = []
    done = 0
    for array in _long_arrays(body, limits):
        placeholder = f"{_PLACEHOLDER}{len(arrays)}"
        arrays[placeholder] = array
        rest += [memoryview(body)[done : array.spans[0][0] - 1], f'"{placeholder}"'.encode()]
        done = array.spans[-1][1] + 1
    if not arrays:
        return parse(body, limits)
    rest.append(memoryview(body)[done:])
    limits.check_plain(sum(map(len, rest)))
    document = _restored(_parse_guess(b"".join(rest), limits), arrays, depth=3)  # As deep as data.data.column.
    if arrays:
        raise WrongGuessError
    return document


def loaded(value: Any) -> Any:
    """Return a part of an outline as plain Python values."""
    if not isinstance(value, LongArray):
        return value
    return _parse_guess(value.piece(value.spans[0][0], value.spans[-1][1]), value.limits)


def _restored(value: Any, arrays: dict[str, LongArray], depth: int) -> Any:
    """Put the arrays in place of their placeholders, wherever a table can be, and remove those from `arrays`."""
    if isinstance(value, str):
        return arrays.pop(value, value)
    if not isinstance(value, dict) or not depth:
        return value
    return {key: _restored(member, arrays, depth - 1 if key == "data" else 0) for key, member in value.items()}


def _parse_guess(text: bytes, limits: Limits) -> Any:
    try:
        return parse(text, limits)
    except UnreadableError:
        raise WrongGuessError from None


def _is_lines(body: bytes, limits: Limits) -> bool:
    """Tell whether the body is JSON Lines: its first line is a list or an object by itself, and another follows."""
    start = len(body[:_SHORT]) - len(body[:_SHORT].lstrip())
    end = _find(body, b"\r", start, _find(body, b"\n", start, len(body)))
    if body[end : end + _SHORT].lstrip()[:1] not in (b"[", b"{"):
        return False
    limits.check_plain(end)
    try:
        return body[:end].rstrip().endswith((b"]", b"}")) and _parse_guess(body[:end], limits) is not None
    except WrongGuessError:
        return False


def _long_arrays(body: bytes, limits: Limits) -> Iterator[LongArray]:
    """Yield the arrays to set aside: long ones of numbers, and the rows or records of the table itself."""
    at = 0
    for _ in range(limits.max_columns):
        start = body.find(b"[", at)
        opening = _OPENING.match(body, start, start + _SHORT) if start >= 0 else None
        if not opening:
            return
        # Numbers end before the next key, or with their object, whose end is seldom far from that key.
        at = _find(body, b'"', start, len(body))
        end = body.rfind(b"]", start, _find(body, b"}", max(start, at - _SHORT), at))
        before = body[max(0, start - _SHORT) : start].rstrip()
        if before and not before.endswith(b":"):
            continue
        is_long = end - start >= _SHORT // 2
        array = _numbers(body, start, end, bool(opening["row"]), limits) if is_long else None
        if array:
            yield array
        elif opening.lastgroup and (not before or _DATA_KEY.search(before)):
            limits.check_plain(len(body))
            last = (_LAST_ROW if opening["row"] else _LAST_RECORD).match(body, start)
            if last:
                # The first key tells the start of a record from an object within one.
                cut = _AFTER_ROW if opening["row"] else re.compile(rb"\}\s*+,(?=\s*+%s)" % re.escape(opening["record"]))
                yield LongArray(body, _spans(body, start + 1, last.end() - 1, cut), limits)
            return


def _numbers(body: bytes, start: int, end: int, as_rows: bool, limits: Limits) -> LongArray | None:
    """Parse the array between the brackets at `start` and `end` as numbers. Return None if it holds anything else."""
    array = LongArray(body, _spans(body, start + 1, end, _AFTER_ROW if as_rows else _AFTER_VALUE), limits)
    blocks: list[Floats] = []
    n_rows = 0
    for first, last in array.spans:
        block = plain_numbers(array.piece(first, last), as_rows) if last - first <= _PIECE + _REACH else None
        if block is None or (blocks and block.shape[1:] != blocks[0].shape[1:]):
            return None
        blocks.append(block)
        n_rows += len(block)
        limits.check_shape(n_rows, block.shape[1] if as_rows else 1)
    array.numbers = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return array


def _spans(body: bytes, start: int, end: int, cut: re.Pattern[bytes]) -> list[tuple[int, int]]:
    """Divide `body[start:end]` into pieces. The last byte that `cut` matches, a comma or a line end, is in neither."""
    spans: list[tuple[int, int]] = []
    while True:
        found = cut.search(body, start + _PIECE, min(end, start + _PIECE + _REACH))
        if not found:
            return [*spans, (start, end)]
        spans.append((start, found.end() - 1))
        start = found.end()


def _find(body: bytes, mark: bytes, start: int, end: int) -> int:
    """Return the offset of the first `mark` from `start`, or `end` if there is none before it."""
    at = body.find(mark, start, end)
    return end if at < 0 else at
