"""Pieces of JSON straight to arrays, with no Python object for each number.

Each function gives None for a piece that is not perfectly regular. The ordinary parser then reads it,
or says what is wrong with it.
"""

import re
import threading
from itertools import groupby
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import simdjson
from numpy.typing import NDArray

from mahal.tables.columns import Column, Floats

# simdjson copies nothing but numbers, so this number stands in for null and NaN.
_GAP = -1.2345678e-301
_GAP_TEXT = b" %r " % _GAP
# From the comma or brace before a name to the colon after it, and then the value if it is text.
_FIELD = re.compile(rb'([{,]\s*"([^"]*)"\s*:)\s*("[^"]*")?')
_parsers = threading.local()

Bytes = NDArray[np.uint8]
Places = NDArray[Any]


def plain_numbers(piece: bytes, as_rows: bool) -> Floats | None:
    """A flat list of numbers, or rows of one length."""
    if b'"' in piece:
        return None
    if b"t" in piece or b"f" in piece:
        piece = piece.replace(b"true", b" 1  ").replace(b"false", b" 0   ")
    n_gaps = 0
    for gap in (b"null", b"NaN"):
        if gap[:1] in piece:
            size, piece = len(piece), piece.replace(gap, _GAP_TEXT)
            n_gaps += (len(piece) - size) // (len(_GAP_TEXT) - len(gap))
    if not hasattr(_parsers, "parser"):
        _parsers.parser = simdjson.Parser(max_capacity=2**21)
    try:
        members: Any = _parsers.parser.parse(piece)
        # `as_buffer` flattens whatever it is given, so the lists are counted and measured.
        values = np.frombuffer(members.as_buffer(of_type="d"))
        if as_rows:
            (width,) = set(map(len, members))
            values = values.reshape(len(members), width)
    except (TypeError, ValueError, RuntimeError):
        return None
    if np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("[")) != 1 + as_rows * len(values):
        return None
    if n_gaps:
        gaps = values == _GAP
        return np.where(gaps, np.nan, values) if np.count_nonzero(gaps) == n_gaps else None
    return values


def uniform_records(piece: bytes) -> dict[str, Column] | None:
    """Records that are all spelled like the first. Erasing their names and text leaves rows of numbers."""
    first = piece[1 : piece.find(b"}") + 1]
    fields = _FIELD.findall(first)
    if not fields or b"\\" in piece:
        return None
    raw = np.frombuffer(piece, np.uint8).copy()
    quotes: Places = np.flatnonzero(raw == ord('"'))
    # Within a record, which of its quotes opens each name.
    *openings, per_record = np.cumsum([0, *(4 if text else 2 for *_, text in fields)]).tolist()
    if len(quotes) % per_record:
        return None
    quotes = quotes.reshape(-1, per_record)
    if not _erase_names(raw, [label for label, *_ in fields], quotes[:, openings]):
        return None
    texts = {
        position: _cut_out_text(raw, quotes[:, opening + 2], quotes[:, opening + 3])
        for position, opening in enumerate(openings)
        if fields[position][2]
    }
    ends = np.flatnonzero(raw == ord("}"))
    raw[ends] = ord("]")
    rows = plain_numbers(raw.tobytes(), as_rows=True)
    if rows is None or rows.shape != (len(quotes), len(fields)) or len(ends) != len(rows):
        return None
    try:
        names = [orjson.loads(b'"%s"' % name) for _, name, _ in fields]
    except orjson.JSONDecodeError:
        return None
    return {name: texts.get(position, rows[:, position]) for position, name in enumerate(names)}


def _erase_names(raw: Bytes, labels: list[bytes], openings: Places) -> bool:
    """Check that each label is at its place in every record, and leave only its bracket or comma."""
    starts = openings - [label.index(b'"') for label in labels]
    by_length = sorted(range(len(labels)), key=lambda field: len(labels[field]))
    for length, group in groupby(by_length, key=lambda field: len(labels[field])):
        fields = list(group)
        at = starts[:, fields]
        stretches = np.ndarray(len(raw) - length + 1, f"V{length}", raw, strides=(1,))
        if at.min() < 0 or at.max() >= len(stretches):
            return False
        if stretches[at].tobytes() != b"".join(labels[field] for field in fields) * len(at):
            return False
        stretches[at] = b",".ljust(length)
    raw[starts[:, 0]] = ord("[")
    return labels[0].startswith(b"{") and all(label.startswith(b",") for label in labels[1:])


def _cut_out_text(raw: Bytes, openings: Places, closings: Places) -> pa.ChunkedArray:
    """Take the strings between these quotes, and leave a 0 in place of each."""
    lengths = closings - openings - 1
    offsets = np.append(0, np.cumsum(lengths))
    at = np.repeat(openings + 1 - offsets[:-1], lengths) + np.arange(offsets[-1])
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(raw[at])]
    raw[at] = raw[openings] = ord(" ")
    raw[closings] = ord("0")
    return pa.chunked_array([pa.Array.from_buffers(pa.string(), len(lengths), buffers)])
