"""Decompress gzip and deflate data, within the limit on bytes."""

import io
import zlib
from collections.abc import Iterator
from typing import Literal

from mahal.errors import UnreadableError
from mahal.tables.options import DEFAULT_LIMITS, Limits

GZIP = b"\x1f\x8b"
_STEP = 2**20
_GZIP_WINDOW = 16 + zlib.MAX_WBITS


def decompress(body: bytes, encoding: Literal["gzip", "deflate"], limits: Limits = DEFAULT_LIMITS) -> bytes:
    """Decompress a body. One that expands unusually far is measured before it is kept, so a bomb takes no memory."""
    usual = max(32 * _STEP, 8 * len(body))
    kept = io.BytesIO()
    size = 0
    for piece in _inflate(body, encoding):
        size += len(piece)
        limits.check_expansion(len(body), size, "The decompressed input")
        if size <= usual:
            kept.write(piece)
    if size > usual:
        kept.seek(0)
        kept.writelines(_inflate(body, encoding))
    return kept.getvalue()


def _inflate(body: bytes, encoding: str) -> Iterator[bytes]:
    """Yield the decompressed data in pieces of bounded size."""
    # Clients disagree on whether "deflate" has zlib's header.
    # That header has the method 8 in its low four bits, and is a multiple of 31 (RFC 1950).
    has_header = bool(body) and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    deflate_window = zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
    window = _GZIP_WINDOW if encoding == "gzip" else deflate_window
    stream = zlib.decompressobj(window)
    try:
        for start in range(0, len(body), _STEP // 16):
            pending = body[start : start + _STEP // 16]
            while pending:
                if stream.eof:  # A gzip file may have several members, and padding after them.
                    pending = pending.lstrip(b"\0")
                    if not pending:
                        break
                    stream = zlib.decompressobj(window)
                yield stream.decompress(pending, _STEP)
                pending = stream.unused_data if stream.eof else stream.unconsumed_tail
        yield stream.flush()
        if not stream.eof:
            raise zlib.error("it ends too early")
    except zlib.error as error:
        raise UnreadableError(f"The {encoding} data is damaged ({error}). Compress it again.") from None
