"""What one process holds of the database: every model's newest version number and aliases, and some documents."""

import itertools
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from cachetools import LRUCache

from app.registry.budget import Budget
from app.registry.changes import Changes, Position

M = TypeVar("M")
_tokens = itertools.count()


class Stored(Generic[M]):
    """One immutable version of a model."""

    __slots__ = ("_memory", "document", "is_pinned", "loaded", "name", "token", "version")

    def __init__(self, name: str, version: int, document: bytes, memory: "Memory[M]") -> None:
        self.name = name
        self.version = version
        self.document = document
        # Unlike a version's number, which a restore gives out again, this is never that of another document.
        self.token = next(_tokens)
        # Whether a caller has asked for it by its number.
        self.is_pinned = False
        self.loaded: M | None = None
        self._memory = memory

    @property
    def model(self) -> M:
        """The loaded document. Threads that race here may each load it, so that none has to wait."""
        return self.adopt(self._memory.load(self.document)) if self.loaded is None else self.loaded

    def adopt(self, model: M) -> M:
        """Keep the document's loaded form."""
        self.loaded = model
        self._memory.reweigh(self)
        return model


class Memory(Generic[M]):
    """Follows one history of the database, forwards only. Its lock is never held during I/O."""

    def __init__(self, load: Callable[[bytes], M], budget: Budget) -> None:
        self.load = load
        self.position: Position | None = None
        self._lock = threading.Lock()
        self._newest: dict[str, int] = {}
        self._aliases: dict[str, dict[str, int]] = {}
        self._cache = LRUCache[tuple[str, int], Stored[M]](
            budget.size, lambda stored: budget.weight(len(stored.document), loaded=stored.loaded is not None)
        )

    def find(self, name: str, version: int | str | None) -> Stored[M] | None:
        with self._lock:
            number = self._aliases.get(name, {}).get(version, 0) if isinstance(version, str) else version
            stored = self._cache.get((name, self._newest.get(name, 0) if number is None else number))
        if stored and version is not None:
            stored.is_pinned = True
        return stored

    def newest(self) -> dict[str, int]:
        with self._lock:
            return dict(self._newest)

    def apply(self, changes: Changes) -> None:
        with self._lock:
            if self.position and self.position.revision >= changes.position.revision:
                return  # another thread brought these changes, or later ones
            for name, version in changes.deleted:
                self._forget(name, version)
            for name, version in changes.newest.items():
                self._aliases.pop(name, None)
                if named := changes.aliases.get(name):
                    self._aliases[name] = named
                # A model that is updated all day would otherwise fill the cache with versions that nobody reads.
                if (
                    (old := self._cache.get((name, self._newest.get(name, 0))))
                    and not old.is_pinned
                    and old.version not in (version, *(named or {}).values())
                ):
                    self._forget(name, old.version)
                if version is None:
                    self._newest.pop(name, None)
                else:
                    self._newest[name] = version
            for name, version, document in changes.documents:
                self._cache.setdefault((name, version), Stored(name, version, document, self))
            self.position = changes.position

    def keep(self, name: str, version: int, document: bytes, read_at: Position) -> Stored[M]:
        """Cache a document, unless it may have been deleted since it was read."""
        stored = Stored(name, version, document, self)
        with self._lock:
            stored.is_pinned = version != self._newest.get(name)
            return self._cache.setdefault((name, version), stored) if read_at == self.position else stored

    def reweigh(self, stored: Stored[M]) -> None:
        key = stored.name, stored.version
        with self._lock:
            if self._cache.get(key) is stored:
                self._cache[key] = stored

    def _forget(self, name: str, version: int | None) -> None:
        keys = [key for key in self._cache if key[0] == name] if version is None else [(name, version)]
        for key in keys:
            self._cache.pop(key, None)
