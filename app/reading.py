"""Turns bytes, and options given as text, into a table and its complete options."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from app.settings import Settings
from mahal.options import TableOptions
from mahal.tables import Limits, NotPlainError, ReadOptions, Table, read_table
from mahal.tables.inputs import ANY_TABLE, Expected, read_options, with_kept

OptionsT = TypeVar("OptionsT", bound=TableOptions)
# Pairs of an option's name and its text, as in a query string.
RawOptions = tuple[tuple[str, str], ...]
# Pairs of a name and a typed value.
Defaults = tuple[tuple[str, Any], ...]
_COSTLY_OPTIONS = "explain", "rows", "format", "chart", "keep"


def limits_of(settings: Settings) -> Limits:
    """Return the limits on tables that these settings ask for."""
    return Limits(max_bytes=settings.max_body_bytes, max_cells=settings.max_cells)


def read(
    body: bytes | memoryview,
    media_type: str | None,
    kind: type[OptionsT],
    raw_options: RawOptions,
    limits: Limits,
    expected: Expected = ANY_TABLE,
    defaults: Defaults = (),
) -> tuple[Table, OptionsT]:
    """Return the table in `body`, and its options as an instance of `kind`.

    `raw_options` are those given outside the body. `expected` says which columns a model takes as labels.
    """
    options, how = _parsed(kind, raw_options, expected, defaults)
    table = read_table(body, media_type, how, limits)
    if table.body_options:
        # The server has chosen where to score by the query alone.
        if limits.plain_only and any(table.body_options.get(name) for name in _COSTLY_OPTIONS):
            raise NotPlainError
        options = kind.parse(raw_options, table.body_options, defaults)
    keep = options.__dict__.get("keep")  # Only some kinds have it, and getattr is slow on a miss.
    if keep:
        verbatim = replace(how, verbatim=keep, all_verbatim=True)
        table = with_kept(table, keep, lambda: read_table(body, media_type, verbatim, limits))
    return table, options  # type: ignore[return-value]


@lru_cache(maxsize=256)
def _parsed(
    kind: type[TableOptions], raw_options: RawOptions, expected: Expected, defaults: Defaults
) -> tuple[TableOptions, ReadOptions]:
    """Return the options given outside the body, and how they say to read it."""
    options = kind.parse(raw_options, None, defaults)
    return options, read_options(options, expected)
