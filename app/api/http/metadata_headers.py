"""Writes a result's metadata as `X-Mahal-*` headers that any proxy passes on."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from mahal.notes import Note

# nginx takes a head of over 4 KB for the replica's failure. This much, with X-Mahal-Omitted and the headers that any
# reply has, stays under 3,000 bytes.
METADATA_BYTES = 2400
_ENCODER = json.JSONEncoder(default=Note.to_document)


def metadata_headers(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return a header for each number, word and list of the metadata, within `METADATA_BYTES` in all.

    Lists travel as ASCII JSON, and share the room that the other values leave. One that outgrows its share loses its
    last items, and `X-Mahal-Omitted` says how many. Documents stay out.
    """
    lists = {name: value for name, value in metadata.items() if isinstance(value, tuple | list)}
    headers = {
        _header_name(name): "" if name in lists else str(value)
        for name, value in metadata.items()
        if value is not None and not isinstance(value, dict)
    }
    room = METADATA_BYTES - sum(len(f"{name}: {value}\r\n") for name, value in headers.items())
    texts = {name: _first_texts(map(_ENCODER.encode, items), room) for name, items in lists.items()}
    # The shortest list goes first, so that the longer ones get what it leaves of its share.
    names = sorted(lists, key=lambda name: len(_as_list(texts[name])))
    omitted = {}
    for at, name in enumerate(names):
        share = room // (len(names) - at)
        kept = _first_texts(texts[name], share)
        value = _as_list(kept)
        headers[_header_name(name)] = value
        room -= len(value)
        if len(kept) < len(lists[name]):
            omitted[name] = len(lists[name]) - len(kept)
    return headers | {_header_name("omitted"): json.dumps(omitted)}


def _first_texts(texts: Iterable[str], room: int) -> list[str]:
    """Return as many of the first JSON texts as fit in a list of `room` bytes."""
    kept = []
    size = len("[")
    for text in texts:
        size += len(text) + 1  # A comma or the closing bracket follows it.
        if size > room:
            break
        kept.append(text)
    return kept


def _as_list(texts: Sequence[str]) -> str:
    return f"[{','.join(texts)}]"


@lru_cache(maxsize=64)
def _header_name(name: str) -> str:
    return f"x-mahal-{name.replace('_', '-')}"
