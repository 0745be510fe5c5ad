"""The groups of a large stored document, each read when it is first used. A score seldom needs more than a few."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, overload

import orjson

from mahal.populations.population import Population

# Fewer groups are all read in under a tenth of a second.
FEWEST_GROUPS = 500
# As `Model.to_json` writes them. No string can hold these, as its quotes would be escaped.
_BEFORE, _AFTER = b'"group_is_optional":false,"groups":[', b'],"reading":{'
_GROUP = re.compile(rb'\{"group":(.+?),"method":"(\w+)"')


class Split(NamedTuple):
    """A document with its first group alone, and the label and the text of each group."""

    head: bytes
    labels: list[object]
    texts: list[bytes]

    @classmethod
    def of(cls, text: bytes) -> Self | None:
        """None unless it has many groups, each with a covariance of its own."""
        if (start := text.find(_BEFORE)) < 0 or (stop := text.rfind(_AFTER)) < start:
            return None
        groups = list(_GROUP.finditer(text, start, stop))
        if len(groups) < FEWEST_GROUPS or any(each[2] == b"pca" for each in groups):
            return None
        ends = [*(each.start() - len(b",") for each in groups[1:]), stop]
        texts = [text[each.start() : end] for each, end in zip(groups, ends, strict=True)]
        return cls(text[: ends[0]] + text[stop:], [orjson.loads(each[1]) for each in groups], texts)


class Deferred(Sequence[Population]):
    """Threads that race for a group may each read it."""

    def __init__(self, texts: Sequence[bytes], read: Callable[[bytes], Population]) -> None:
        self._items: list[bytes | Population] = list(texts)
        self._read = read
        self.is_prepared = False

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, at: int) -> Population: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Population]: ...
    def __getitem__(self, at: int | slice) -> Population | Sequence[Population]:
        if isinstance(at, slice):
            return tuple(self)[at]
        if isinstance(item := self._items[at], bytes):
            item = self._items[at] = self._read(item)
        return item
