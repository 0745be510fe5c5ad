"""Parse JSON arrays of plain numbers straight into NumPy, with no Python object for each number."""

import threading
from typing import Any

import numpy as np

from mahal.tables.columns import Floats

try:
    import simdjson
except ModuleNotFoundError:  # It has no wheels for Python 3.14, where the general parser reads every array.
    simdjson = None  # type: ignore[assignment]

# simdjson copies nothing but numbers, so this number stands in for null and NaN.
_GAP = -1.2345678e-301
_GAP_TEXT = b" %r " % _GAP
# A parser keeps its buffers from one call to the next, and serves one thread.
_parsers = threading.local()


def plain_numbers(text: bytes, as_rows: bool) -> Floats | None:
    """Parse an array of shape (values,), or with `as_rows` of shape (rows, columns).

    Return None for any other text, valid or not.
    """
    if simdjson is None:
        return None
    if b"t" in text or b"f" in text:
        text = text.replace(b"true", b" 1 ").replace(b"false", b" 0 ")
    n_gaps = 0
    for gap in (b"null", b"NaN"):
        if gap[:1] in text:
            size = len(text)
            text = text.replace(gap, _GAP_TEXT)
            n_gaps += (len(text) - size) // (len(_GAP_TEXT) - len(gap))
    if not hasattr(_parsers, "parser"):
        _parsers.parser = simdjson.Parser()
    try:
        members: Any = _parsers.parser.parse(text)
        # `as_buffer` flattens whatever it is given, so the lists are measured here and counted below.
        values = np.frombuffer(members.as_buffer(of_type="d"))
        if as_rows:
            (width,) = set(map(len, members))
            values = values.reshape(len(members), width)
    except (TypeError, ValueError, RuntimeError):
        return None
    n_inner_lists = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")) - 1
    if not len(values) or n_inner_lists != (len(values) if as_rows else 0):
        return None
    if n_gaps:
        gaps = values == _GAP
        return np.where(gaps, np.nan, values) if np.count_nonzero(gaps) == n_gaps else None
    return values
