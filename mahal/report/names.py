"""Long names, shortened so that they still differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from mahal.text import legible

# The part of a word that two names share is kept with the part that differs, up to this many letters.
_SHARED_LETTERS = re.compile(r"[^\W_]{0,6}\Z")


def abridged(names: Iterable[str], room: int) -> dict[str, str]:
    """Each name in about `room` letters. Those that would look alike show where they differ, or else a number."""
    short = {name: legible(name, room) for name in names}
    alike = defaultdict(list)
    for name, text in short.items():
        alike[text].append(name)
    for own in alike.values():
        if len(own) > 1:
            short |= _by_difference(own, room)
    counts = Counter(short.values())
    return {
        name: text if counts[text] == 1 else f"{legible(name, room - 4)} #{place}"
        for place, (name, text) in enumerate(short.items(), 1)
    }


def _by_difference(names: list[str], room: int) -> dict[str, str]:
    start = _shared(names)
    end = _shared([name[start:][::-1] for name in names])
    edge = room // 5
    head = names[0][:start] if start <= edge else f"{names[0][:edge]}…"
    tail = names[0][len(names[0]) - end :] if end <= edge else f"…{names[0][-edge:]}"
    rest = room - len(head) - len(tail)
    return {name: legible(head) + legible(name[start : len(name) - end], rest) + legible(tail) for name in names}


def _shared(names: list[str]) -> int:
    """How many letters they all begin with, up to the word in which they differ."""
    return len(_SHARED_LETTERS.sub("", commonprefix(names)))  # noqa: RUF071
