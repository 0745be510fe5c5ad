"""Define what a caller may say about an input, and how large it may be."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from mahal.errors import TooLargeError
from mahal.tables.names import folded

DecimalMark = Literal["point", "comma"]

# The slowest JSON of this size, all empty lists, takes about 10 ms to parse.
_SHORT_TEXT = 2**18
# Room for the features of the widest model and a few labels. A column takes up to 5 µs to read.
_PLAIN_COLUMNS = 2048
# Cells that are gathered one by one take up to 0.3 µs each, so these too take about 10 ms.
PLAIN_CELLS = 2**15


class NotPlainError(Exception):
    """Says, under `Limits.plain_only`, that an input would hold the GIL for long, and must be read elsewhere."""


@dataclass(frozen=True)
class Limits:
    """Bounds the size of an input. Each `check_` method raises `TooLargeError` or `NotPlainError` beyond a bound."""

    max_bytes: int = 256 * 2**20
    max_cells: int = 100_000_000
    max_columns: int = 10_100  # The most features, and room for ids and other labels.
    max_nesting: int = 64
    # How many times its own size an input may grow when it is decompressed or padded.
    max_expansion: int = 200
    # Results take memory for each row, however few its cells.
    max_rows: int = 10_000_000
    # Whether to read only JSON that leaves other threads their turn: arrays of plain numbers, or a short document.
    plain_only: bool = False

    def check_plain(self, size: int, most: int = _SHORT_TEXT) -> None:
        """Raise `NotPlainError` under `plain_only` if `size` is over `most`. Call it before any slow way of reading."""
        if self.plain_only and size > most:
            raise NotPlainError

    def check_json(self, text: bytes) -> None:
        """Refuse JSON that would take too much memory if it were parsed in one call.

        A value then takes some 64 bytes, and a list or object four times that. They may take twice the memory of the
        largest table of floats, which has 8 bytes a cell.
        """
        if len(text) <= _SHORT_TEXT:
            return
        self.check_plain(len(text))
        most = self.max_cells // 4
        if 4 * len(text) <= most:  # Even if every byte opened a list, they would fit.
            return
        n_containers = text.count(b"[") + text.count(b"{")
        if text.count(b",") + 4 * n_containers > most:
            raise TooLargeError(
                "The JSON has too many values, lists and objects to be parsed whole. "
                "Send flat rows or records, or fewer of them at a time."
            )

    def check_bytes(self, size: int, what: str = "The input") -> None:
        if size > self.max_bytes:
            raise TooLargeError(f"{what} is over the limit of {self.max_bytes:,} bytes. Send fewer rows at a time.")

    def check_expansion(self, packed: int, size: int, what: str) -> None:
        """Refuse a decompression bomb, which expands far more than the 2 to 20 times of real tables."""
        self.check_bytes(size, what)
        if size > max(2**23, self.max_expansion * packed):
            raise TooLargeError(
                f"{what} is over {self.max_expansion} times its packed size. Send it as plain CSV or JSON."
            )

    def check_shape(self, n_rows: int, n_columns: int) -> None:
        self.check_plain(n_columns, _PLAIN_COLUMNS)
        if n_columns > self.max_columns:
            raise TooLargeError(
                f"The table has {n_columns:,} columns, over the limit of {self.max_columns:,}. "
                "Send only the columns that are needed, with a row for each observation."
            )
        if n_rows > self.max_rows:
            raise TooLargeError(
                f"The table has at least {n_rows:,} rows, over the limit of {self.max_rows:,}. "
                "Send fewer rows at a time."
            )
        if n_rows * (n_columns or 1) > self.max_cells:
            raise TooLargeError(
                f"The table has at least {n_rows:,} rows of {n_columns:,} columns, over the limit of "
                f"{self.max_cells:,} cells. Send fewer rows at a time."
            )

    def check_sparse_shape(self, n_rows: int, n_columns: int, n_given: int) -> None:
        """Refuse a table that is too large, or far larger than the `n_given` cells that its rows spell out."""
        self.check_shape(n_rows, n_columns)
        self.check_plain(n_rows * n_columns, PLAIN_CELLS)
        if n_rows * n_columns > max(2**20, self.max_expansion * (n_given + n_rows)):
            raise TooLargeError(
                f"The table has {n_rows:,} rows of {n_columns:,} columns, over {self.max_expansion} times the "
                f"{n_given:,} cells that are given. Use the same names in every row, and only those that are needed."
            )


@dataclass(frozen=True)
class ReadOptions:
    """Says how to read an input. Whatever is left unset is found from the input itself.

    `columns` names unnamed columns or replaces the header. The `verbatim` columns are labels, not measurements, so
    `007` and 64-bit integers must survive in them. With `all_verbatim`, any named column may be one.
    """

    decimal: DecimalMark | None = None
    delimiter: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None
    transpose: bool = False
    missing: tuple[str, ...] = ()
    # The encoding to try first for text that is not UTF-8 and names none.
    likely_encoding: str | None = None
    columns: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()
    all_verbatim: bool = False

    def is_verbatim(self, name: str) -> bool:
        return bool(self.verbatim) and (self.all_verbatim or folded(name) in self._folded_verbatim)

    @cached_property
    def _folded_verbatim(self) -> frozenset[str]:
        return frozenset(map(folded, self.verbatim))


DEFAULT_OPTIONS = ReadOptions()
DEFAULT_LIMITS = Limits()
# In the library, a caller's own memory is the limit on rows and cells.
NO_LIMITS = Limits(max_bytes=sys.maxsize, max_cells=sys.maxsize, max_rows=sys.maxsize)
