"""Text in any encoding, as the UTF-8 that the parsers take."""

import codecs
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from mahal.errors import InvalidOptionError, UnreadableError, UnsupportedFormatError, quoted
from mahal.notes import Note
from mahal.tables.options import Limits, ReadOptions

# One random byte in ten is such a control character, so the first thousand tell binary data from text.
_BINARY = re.compile(rb"(?s).{0,1000}?[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Some codecs are written in Python, and take a millisecond or more for this many bytes.
_PLAIN_BYTES = 2048


def as_utf8(
    body: bytes, options: ReadOptions, charset: str | None, limits: Limits
) -> tuple[bytes, str | None, tuple[Note, ...]]:
    """Also gives the encoding that was named and used.

    The option is the caller's word. `charset` is often a client's default, so it counts only if it fits.
    """
    encoding = options.encoding
    named = encoding or charset
    if (not named or named.lower() == "utf-8") and _is_utf8(body):
        return body, named, ()
    limits.check_plain(len(body), _PLAIN_BYTES)
    if encoding:
        return _recoded(body, encoding), encoding, ()
    for likely in filter(None, (charset, options.likely_encoding)):
        with suppress(InvalidOptionError, UnreadableError):
            if not _BINARY.match(recoded := _recoded(body, likely)):
                return recoded, likely, ()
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
    message = (
        f"The text is not UTF-8, and is read as {found.removeprefix('sloppy-')}. "
        "Other code pages are not detected, and need encoding=, as in encoding=cp1251."
    )
    return recoded, None, () if found.startswith("utf") else (Note("encoding", message),)


def text_start(body: bytes) -> int:
    return len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0


def _is_utf8(body: bytes) -> bool:
    """Arrow checks this without a copy or the GIL. NULs are valid, but mean UTF-16 or binary data."""
    if body.count(0, 0, 64) > 1:
        return False
    if len(body) < 2**18 and body.isascii():  # Spares a short body the microseconds of a call to Arrow.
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
