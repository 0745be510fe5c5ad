"""Decides, before a score begins, whether it runs on the event loop, in a thread or in a worker process.

The trip to a worker would double the time of a short score. So a score stays in the server if a bound on its work is
small. The bound assumes the worst of what only the table could tell: that half of each row is gaps, that every row is
flagged, and that no row names its group.
"""

from functools import lru_cache
from typing import Literal

import numpy as np

from app.api.http.negotiation import SCORES_FORMATS, negotiate
from app.api.inference.messages import HEADER_LENGTH
from app.api.jobs.job import Job
from app.reading import RawOptions
from mahal import Model
from mahal.errors import NotAcceptableError

Place = Literal["loop", "thread", "worker"]

# The most that a score may take in each place. Work is counted in multiplications, at two to four a nanosecond, and
# Python's overhead is counted in the same unit. The thread's limit admits its largest body under ten features.
LOOP_BYTES = 256 * 1024
LOOP_WORK = 1.5e7
THREAD_BYTES = 32 * 2**20
THREAD_WORK = 2.1e9

_HEADER_LENGTH = HEADER_LENGTH.encode()
_JSON_STARTS = b"[", b"{"
# Each message of an Arrow stream begins with this continuation marker.
_ARROW_START = b"\xff\xff\xff\xff"
_FAST_FORMATS = "json", "csv", "arrow"
# A series model measures each row together with the two before it.
_WINDOW_ROWS = 3


def suits_server(job: Job, body: bytes) -> bool:
    """Return whether the request is bare JSON or Arrow of modest size, and asks for a reply that is quick to write."""
    is_compressed_or_multipart = (
        b"content-encoding" in job.headers or job.headers.get(b"content-type", b"")[:9].lower() == b"multipart"
    )
    return (
        not is_compressed_or_multipart
        and body.startswith((*_JSON_STARTS, _ARROW_START))
        and len(body) <= THREAD_BYTES
        and job.state_size <= LOOP_BYTES
        and _has_fast_reply(job.raw_options, job.header(b"accept") or "")
    )


def place_score(job: Job, body: bytes, model: Model) -> Place:
    """Return where to score a request that suits the server."""
    size = len(body)
    asks_for_reasons = _asks_for_reasons(job.raw_options)
    n_features = len(model.features)
    n_rows = 1 + size // (2 * n_features)  # The shortest cell of JSON is a digit and a comma.
    # In the inference protocol, this header means that binary data follows the JSON, so commas do not count its rows.
    if size > LOOP_BYTES or not body.startswith(_JSON_STARTS) or _HEADER_LENGTH in job.headers:
        return _place_rows(model, n_rows, size, asks_for_reasons)
    # Only a record can omit cells, and it has a brace of its own. Searching for the last is far faster than counting.
    n_braces = body.count(b"{", 0, body.rfind(b"{") + 1)
    if _place_rows(model, max(n_rows, n_braces), size, asks_for_reasons) == "loop":
        return "loop"
    return _place_rows(model, _most_json_rows(body, n_features, n_braces), size, asks_for_reasons)


def _place_rows(model: Model, n_rows: int, size: int, asks_for_reasons: bool) -> Place:
    """Return where to score at most this many rows, from a body of `size` bytes."""
    n_features = len(model.features)
    # A strange label is compared with the known ones in Python, a letter at a time.
    n_beside = len(model.categories) + len(model.context)
    work = _scoring_work(model, n_rows) + (n_beside * 300_000 + size * 1000 if n_beside else 0)
    if asks_for_reasons:
        explaining_work = n_rows * (500_000 + 2000 * n_features + 2 * n_features**3)
        # Explanations become Python objects, and making and freeing many of those holds the GIL in a thread too.
        if explaining_work > LOOP_WORK:
            return "worker"
        work += explaining_work
    if size <= LOOP_BYTES and work <= LOOP_WORK:
        return "loop"
    return "thread" if work <= THREAD_WORK else "worker"


def _scoring_work(model: Model, n_rows: int) -> float:
    """Return about how many multiplications it takes at most to score this many rows."""
    n_features = len(model.features)
    n_groups = len(model.populations)
    if model.is_series:
        # A gap in time adds up to a window of empty rows, and each group's first rows need a factorization.
        row_work = _WINDOW_ROWS * _row_work(_WINDOW_ROWS * n_features)
        return n_rows * row_work + min(n_rows, n_groups) * (1_000_000 + n_features**3)
    row_work = model.most_modes * _row_work(n_features)
    if n_groups == 1:
        return n_rows * row_work
    group_search_work = 300_000 + n_groups * (n_features**2 + n_features**3 / 4)
    # Each group may take a call of its own. That also keeps off the loop any model of so many groups that they are
    # read from its document only when first used.
    return n_rows * (row_work + group_search_work) + n_groups * 150_000


def _row_work(n_cells: int) -> float:
    """Return the work of one row: its overhead, its product with a matrix, and a solve for half of its cells."""
    return 1000 + n_cells**2 + (n_cells / 2) ** 3


def _most_json_rows(text: bytes, n_features: int, n_braces: int) -> int:
    """Bound the rows of a JSON table. A row has a comma for each cell, or if it omits cells, a bracket of its own."""
    codes = np.frombuffer(text, np.uint8)  # NumPy counts several times faster than bytes.count.
    n_commas = np.count_nonzero(codes == ord(","))
    n_brackets = np.count_nonzero(codes == ord("[")) + n_braces
    return int(max(1 + n_commas // n_features, n_brackets - 1))


@lru_cache(maxsize=256)
def _asks_for_reasons(query: RawOptions) -> bool:
    """Return whether the query may need rows explained: it sets `explain` or `cells`, or a `rows` other than all."""
    options = dict(query)
    is_asked = any(options.get(name, "false").lower() != "false" for name in ("explain", "cells"))
    return is_asked or options.get("rows", "all") != "all"


@lru_cache(maxsize=256)
def _has_fast_reply(query: RawOptions, accept: str) -> bool:
    """Return whether the reply is JSON, CSV or Arrow, with no chart and no columns kept from the request."""
    options = dict(query)
    if "keep" in options or "chart" in options:
        return False
    try:
        return (options.get("format") or negotiate(accept, SCORES_FORMATS)) in _FAST_FORMATS
    except NotAcceptableError:  # A score is then refused at once, and the inference protocol ignores the header.
        return True
