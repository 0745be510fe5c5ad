"""Shorten long names so that they still differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from mahal.text import legible

# The part of a word that two names share is kept with the part that differs, up to this many letters.
_SHARED_LETTERS = re.compile(r"[^\W_]{0,6}\Z")


def abridged(names: Iterable[str], room: int) -> dict[str, str]:
    """Map each name to about `room` letters. Those that would look alike show where they differ, or else a number."""
    short = {name: legible(name, room) for name in names}
    names_by_text = defaultdict(list)
    for name, text in short.items():
        names_by_text[text].append(name)
    for alike in names_by_text.values():
        if len(alike) > 1:
            short |= _by_difference(alike, room)
    counts = Counter(short.values())
    return {
        name: text if counts[text] == 1 else f"{legible(name, room - 4)} #{place}"
        for place, (name, text) in enumerate(short.items(), 1)
    }


def _by_difference(names: list[str], room: int) -> dict[str, str]:
    """Shorten names by cutting the beginning and the ending that they share."""
    n_leading = _shared_length(names)
    n_trailing = _shared_length([name[n_leading:][::-1] for name in names])
    most_shared = room // 5
    first = names[0]
    head = first[:n_leading] if n_leading <= most_shared else f"{first[:most_shared]}…"
    tail = first[len(first) - n_trailing :] if n_trailing <= most_shared else f"…{first[-most_shared:]}"
    middle_room = room - len(head) - len(tail)
    middles = {name: name[n_leading : len(name) - n_trailing] for name in names}
    return {name: legible(head) + legible(middle, middle_room) + legible(tail) for name, middle in middles.items()}


def _shared_length(names: list[str]) -> int:
    """Count the letters that all names begin with, up to the word in which they differ."""
    return len(_SHARED_LETTERS.sub("", commonprefix(names)))  # noqa: RUF071
