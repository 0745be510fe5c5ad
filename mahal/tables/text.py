"""Text in any encoding, as the UTF-8 that the parsers take."""

import codecs
import io
import re

import numpy as np
import pyarrow as pa

from mahal.errors import InvalidOptionError, UnreadableError, UnsupportedFormatError, quoted
from mahal.notes import Note

_STEP = 2**18
_WORDS = re.compile(rb'[A-Za-z\x80-\xff][^,;\t\r\n"]*')
# What Windows and its spreadsheets save.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "cp949", "gb18030", "big5"),
)


def as_utf8(body: bytes, encoding: str | None) -> tuple[bytes, tuple[Note, ...]]:
    if encoding:
        return _transcode(body, encoding), ()
    if _is_utf8(body):
        return body, ()
    import chardet

    found = chardet.detect(_evidence(body), include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise UnsupportedFormatError(
            "The input is neither text nor a known binary table. Send CSV, JSON, JSON Lines, Parquet, "
            "Arrow, npy or xlsx, or name the text's encoding with encoding=."
        )
    message = f"The text is read as {found}. If names look wrong, give the encoding with encoding=."
    return _transcode(body, found), () if found.startswith("utf") else (Note("encoding", message),)


def _is_utf8(body: bytes) -> bool:
    """Arrow checks this without a copy or the GIL. ASCII saved as UTF-16 is told by its NULs."""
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
    if 0 in body[:1024]:
        return body[:4096]
    steps = (body[start : start + _STEP] for start in range(0, len(body), _STEP))
    step = next(step for step in steps if not step.isascii())
    return b" ".join(dict.fromkeys(word[0] for word in _WORDS.finditer(step))) + b"\n"


def _transcode(body: bytes, encoding: str) -> bytes:
    out = io.BytesIO()
    try:
        with io.TextIOWrapper(io.BytesIO(body), encoding, newline="") as text:
            while piece := text.read(_STEP):
                out.write(piece.encode())
    except UnicodeError:
        raise UnreadableError(
            f"The text is not valid {quoted(encoding)}. Save it as UTF-8, or name it with encoding=."
        ) from None
    except (LookupError, ValueError):
        raise InvalidOptionError(
            f"encoding={quoted(encoding)} is not known. Use a name such as utf-8, utf-16 or cp1252."
        ) from None
    return out.getvalue()


def text_start(body: bytes) -> int:
    return len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
