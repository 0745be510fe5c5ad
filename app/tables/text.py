"""Text in any encoding, as the UTF-8 that the parsers take."""

import codecs
import io
import re

import numpy as np
import pyarrow as pa

from app.errors import InvalidOptionError, UnreadableError, UnsupportedFormatError, quoted
from app.notes import Note

_STEP = 2**20


def as_utf8(body: bytes, encoding: str | None) -> tuple[bytes, tuple[Note, ...]]:
    if encoding:
        return _transcode(body, encoding), ()
    if _is_utf8(body):
        return body, ()
    from charset_normalizer import from_bytes

    match = from_bytes(_evidence(body)).best()
    if match is None:
        raise UnsupportedFormatError(
            "The input is neither text nor a known binary table. Send CSV, JSON, JSON Lines, Parquet, "
            "Arrow, npy or xlsx, or name the text's encoding with encoding=."
        )
    message = f"The text is read as {match.encoding}. If names look wrong, give the encoding with encoding=."
    notes = () if match.encoding.startswith("utf") else (Note("encoding", message),)
    return _transcode(body, match.encoding), notes


def _is_utf8(body: bytes) -> bool:
    """Arrow checks this without a copy and without the GIL. ASCII saved as UTF-16 would pass, but for NULs."""
    if body.count(0, 0, 64) > 1:
        return False
    if len(body) < _STEP and body.isascii():
        return True
    buffers = [None, pa.py_buffer(np.array([0, len(body)], np.int64)), pa.py_buffer(body)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _evidence(body: bytes) -> bytes:
    """The part that tells encodings apart: in a table of numbers, its few words."""
    if 0 in body[:64]:
        return body[:4096]
    steps = (body[start : start + _STEP // 4] for start in range(0, len(body), _STEP // 4))
    fields = re.split(rb"[,;\t\r\n\"]", next(step for step in steps if not step.isascii()))
    return b" ".join(dict.fromkeys(field for field in fields if not field.isascii()))[:65536]


def _transcode(body: bytes, encoding: str) -> bytes:
    out = io.BytesIO()
    try:
        with io.TextIOWrapper(io.BytesIO(body), encoding, newline="") as text:
            while piece := text.read(_STEP):
                out.write(piece.encode())
    except UnicodeError:
        raise UnreadableError(
            f"The text is not valid {quoted(encoding)}. Save it as UTF-8, or name its encoding with encoding=."
        ) from None
    except (LookupError, ValueError):
        raise InvalidOptionError(
            f"encoding={quoted(encoding)} is not known. Use a name such as utf-8, utf-16 or cp1252."
        ) from None
    return out.getvalue()


def text_start(body: bytes) -> int:
    return len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
