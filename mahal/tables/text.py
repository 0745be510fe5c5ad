"""Convert text in any encoding to the UTF-8 that the parsers take."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mahal.errors import InvalidOptionError, UnreadableError, UnsupportedFormatError, quoted
from mahal.notes import Note
from mahal.tables.options import Limits, ReadOptions

# One random byte in ten is such a control character, so the first thousand tell binary data from text.
_BINARY = re.compile(rb"(?s).{0,1000}?[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Some codecs are written in Python, and take a millisecond or more for this many bytes.
_PLAIN_BYTES = 2048


class Utf8Text(NamedTuple):
    """Holds a body in UTF-8, and how the original was decoded."""

    body: bytes
    # The encoding that was named and used.
    encoding: str | None
    # The code page that was guessed, if the text is not Unicode and no named encoding fits.
    guessed_code_page: str | None = None


def as_utf8(body: bytes, options: ReadOptions, charset: str | None, limits: Limits) -> Utf8Text:
    """Convert a body to UTF-8.

    The option `encoding` is always followed. `charset` is often a client's default, so it counts only if it fits.
    """
    named = options.encoding or charset
    if (not named or named.lower() == "utf-8") and _is_utf8(body):
        return Utf8Text(body, named)
    limits.check_plain(len(body), _PLAIN_BYTES)
    if options.encoding:
        return Utf8Text(_recoded(body, options.encoding), options.encoding)
    for likely in filter(None, (charset, options.likely_encoding)):
        with suppress(InvalidOptionError, UnreadableError):
            recoded = _recoded(body, likely)
            if not _BINARY.match(recoded):
                return Utf8Text(recoded, likely)
    return _guess_encoding(body)


def on_guessed_code_page(code_page: str) -> Note:
    """Say which code page the text was taken to have."""
    return Note(
        "encoding",
        f"The text is not UTF-8, and is read as {code_page}.",
        remedy="Other code pages are not detected, and need {encoding=}, as in {encoding=cp1251}.",
    )


def _guess_encoding(body: bytes) -> Utf8Text:
    """Decode text whose encoding nobody named. Raise if it is binary data."""
    from ftfy import guess_bytes  # Its import takes 45 ms, which UTF-8 is spared.

    try:
        text, found = guess_bytes(body)
        recoded = text.encode()
    except UnicodeError:
        raise UnreadableError("The text is not valid Unicode. Save it as UTF-8, or name it with encoding=.") from None
    if _BINARY.match(recoded):
        raise UnsupportedFormatError(
            "The input is neither text nor a known binary table. Send CSV, JSON, JSON Lines, Parquet, "
            "Arrow, npy, xlsx, sav or dta, or name the text's encoding with encoding=."
        )
    code_page = None if found.startswith("utf") else found.removeprefix("sloppy-")
    return Utf8Text(recoded, None, code_page)


def text_start(body: bytes) -> int:
    """Return the offset at which the text begins, after any byte order mark."""
    return len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0


def _is_utf8(body: bytes) -> bool:
    """Tell whether a body is UTF-8 text, without a copy or the GIL. NULs are valid, but mean UTF-16 or binary data."""
    if body.count(0, 0, 64) > 1:
        return False
    # ASCII is told several times as fast as other UTF-8, and a short body is spared even the call to NumPy.
    is_ascii = body.isascii() if len(body) < 2**15 else np.frombuffer(body, np.int8).min() >= 0
    if is_ascii:
        return True
    buffers = [None, pa.py_buffer(np.array([0, len(body)], np.int64)), pa.py_buffer(body)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _recoded(body: bytes, encoding: str) -> bytes:
    try:
        return body.decode(encoding).encode()
    except UnicodeError:
        raise UnreadableError(
            f"The text is not valid {quoted(encoding)}. Save it as UTF-8, or name it with encoding=."
        ) from None
    except (LookupError, ValueError):
        raise InvalidOptionError(
            f"encoding={quoted(encoding)} is not known. Use a name such as utf-8, utf-16 or cp1252."
        ) from None
