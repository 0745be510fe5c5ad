"""Recognize the format of a file's bytes, and call its reader."""

import re
from collections.abc import Callable
from typing import Any

from mahal.errors import InvalidOptionError, MahalError, UnreadableError, UnsupportedFormatError, quoted
from mahal.tables import arrow
from mahal.tables.compression import GZIP, decompress
from mahal.tables.delimited import read_delimited
from mahal.tables.json_tables import read_json
from mahal.tables.npy import read_npy
from mahal.tables.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, Limits, ReadOptions
from mahal.tables.statistical import read_statistical
from mahal.tables.table import Table
from mahal.tables.text import as_utf8, on_guessed_code_page
from mahal.tables.transposing import transposed

MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "npy": "application/x-npy",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_FORMATS = {media_type: name for name, media_type in MEDIA_TYPES.items()}
_FORMATS["application/vnd.apache.arrow.file"] = "arrow"
# Types that leave the format to the bytes. Windows calls a .csv file application/vnd.ms-excel.
_OPEN_TYPE = re.compile(
    r"|\*/\*|text/plain|.*(octet-stream|urlencoded|[ct]sv|separated|excel|json|zip|parquet|feather|spss|stata).*"
)
_MAGIC = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\x93NUMPY": "npy",
    arrow.FILE_MAGIC: "arrow",
    arrow.STREAM_MAGIC: "arrow",
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    # Before Stata 13, a file begins with its release, its byte order and a 1.
    **{bytes([release, order, 1]): "dta" for release in (104, 105, 108, 110, 111, 113, 114, 115) for order in (1, 2)},
}
_BINARY = re.compile(b"|".join(map(re.escape, _MAGIC)))
# The first bytes of files that are sent by mistake: old Office files, PDF, images, archives, pickles and HTML.
_UNSUPPORTED = re.compile(
    rb"\xd0\xcf\x11\xe0|%PDF|\x89PNG|\x89HDF|\xff\xd8\xff|GIF8|BZh\d1|\xfd7zXZ|\x28\xb5\x2f\xfd|SQLite format"
    rb"|\x80[\x02-\x05]|\s*<(?i:\?xml|!doctype|html|table)"
)
# A CSV header may begin with a bracket too, as in "[mm],[kg]".
_JSON = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*+(?:\{\s*+(?:["\'}]|\w+\s*:|\Z)|\[\s*+(?:[-\d"\'\[\]{]|null|true|false|NaN|Inf|\Z)'
    rb"|(?://|```json)[^\n]*\n\s*[\[{])"
)
_CHARSET = re.compile(r';\s*charset="?([\w.:-]+)', re.IGNORECASE)
_CHOICES = "CSV, JSON, JSON Lines, Parquet, Arrow, npy, xlsx, sav or dta"


def read_table(
    body: bytes | memoryview,
    media_type: str | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
) -> Table:
    """Read a file in any supported format.

    The bytes decide the format, as media types are often wrong. The type settles only what they leave open.
    """
    table = _read_as_saved(body, media_type, options, limits)
    return transposed(table, options, limits) if options.transpose else table


def _read_as_saved(body: bytes | memoryview, media_type: str | None, options: ReadOptions, limits: Limits) -> Table:
    limits.check_bytes(len(body))
    declared = _FORMATS.get(media_type or "") or _declared_format(media_type)
    if isinstance(body, memoryview):
        name = _format_by_magic(body)
        if name in ("parquet", "arrow"):  # Only these are read where they lie.
            return _read_binary(name, body, options, limits)
        body = bytes(body)
    if body.startswith(GZIP):
        body = decompress(body, "gzip", limits)
    name = _format_by_magic(body)
    if name:
        return _read_binary(name, body, options, limits)
    if declared not in (None, "json", "jsonl", "csv"):
        raise UnreadableError(f"The input is not {declared}, as its media type says. Correct the type or omit it.")
    if _UNSUPPORTED.match(body):
        raise UnsupportedFormatError(f"The input is in a format that is not read. Save it as {_CHOICES}.")

    charset = _CHARSET.search(media_type) if media_type else None
    text, encoding, guessed_code_page = as_utf8(body, options, charset[1] if charset else None, limits)
    # Bounded, as a regex holds the GIL while it skips spaces. What skip_rows passes over may look like JSON.
    is_json = declared in ("json", "jsonl") or _JSON.match(text, 0, 2**20)
    if len(text) <= 4096 and not text.strip(b"\xef\xbb\xbf \t\r\n"):
        raise UnreadableError(f"The input is empty. Send a table as {_CHOICES}.")
    if is_json and (options.skip_rows is None or declared in ("json", "jsonl") or _ends_like_json(text)):
        _refuse_skip_rows(options, "JSON")
        table = read_json(text, options, limits)
    else:
        table = read_delimited(text, options, limits)
    if guessed_code_page:
        table.has_guessed_code_page = True
        table.notes += (on_guessed_code_page(guessed_code_page),)
    table.encoding = encoding
    return table


def _ends_like_json(text: bytes) -> bool:
    return text[-4096:].rstrip().endswith((b"]", b"}", b"```"))


def _refuse_skip_rows(options: ReadOptions, name: str) -> None:
    if options.skip_rows is not None:
        raise InvalidOptionError(f"The option skip_rows cannot apply to {name}, only to CSV and workbooks. Drop it.")


def _declared_format(media_type: str | None) -> str | None:
    """Return the format that a media type names, or None if it leaves that open. Raise for any other type."""
    essence = (media_type or "").partition(";")[0].strip().lower()
    if essence not in _FORMATS and not _OPEN_TYPE.fullmatch(essence):
        raise UnsupportedFormatError(f"The media type {quoted(essence)} is not read. Send {_CHOICES}.")
    return _FORMATS.get(essence)


def _format_by_magic(body: bytes | memoryview) -> str | None:
    """Return the binary format whose magic bytes a file begins with, if any."""
    found = _BINARY.match(body)
    return _MAGIC[found[0]] if found else None


def _read_binary(name: str, body: bytes | memoryview, options: ReadOptions, limits: Limits) -> Table:
    """Read a file in the binary format of this name."""
    if name != "xlsx":
        _refuse_skip_rows(options, name)
    read: Callable[[Any, ReadOptions, Limits], Table]
    # These two are slow to import, so only their own files pay for it.
    if name == "parquet":
        from mahal.tables.parquet import read_parquet as read
    elif name == "xlsx":
        from mahal.tables.workbook import read_workbook as read
    else:
        read = {"arrow": arrow.read_arrow, "npy": read_npy}.get(name, read_statistical)
    try:
        return read(body, options, limits)
    except MahalError:
        raise
    except Exception as error:  # On damaged files the libraries raise errors of nearly every type.
        raise UnreadableError(
            f"The {name} file is damaged: {quoted(error, 160)}. Save it again, and send it as binary data."
        ) from error
