"""Hold one process's copy of the database: each model's newest version number and aliases, and some documents."""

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

    __slots__ = ("_cache", "document", "is_pinned", "loaded", "name", "token", "version")

    def __init__(self, name: str, version: int, document: bytes, cache: "ModelCache[M]") -> None:
        self.name = name
        self.version = version
        self.document = document
        # Unlike a version's number, which a restore gives out again, this is never that of another document.
        self.token = next(_tokens)
        # Whether a caller has asked for it by its number.
        self.is_pinned = False
        self.loaded: M | None = None
        self._cache = cache

    @property
    def model(self) -> M:
        """Return the model, loading it on first use. Threads that race here may each load it, so that none waits."""
        return self.adopt(self._cache.load(self.document)) if self.loaded is None else self.loaded

    def adopt(self, model: M) -> M:
        """Keep the model that was loaded from this document, and return it."""
        self.loaded = model
        self._cache.reweigh(self)
        return model


class ModelCache(Generic[M]):
    """The models that one process holds in memory, as of `position` in the log of writes.

    It only moves forwards, so after a restore a new cache replaces it. Its lock is never held during I/O.
    """

    def __init__(self, load: Callable[[bytes], M], budget: Budget) -> None:
        self.load = load
        self.position: Position | None = None
        self._lock = threading.Lock()
        self._newest: dict[str, int] = {}
        self._aliases: dict[str, dict[str, int]] = {}
        self._versions = LRUCache[tuple[str, int], Stored[M]](
            budget.size, lambda stored: budget.weight(len(stored.document), loaded=stored.loaded is not None)
        )

    def find(self, name: str, version: int | str | None) -> Stored[M] | None:
        """Return the version with this number or alias, or for None the newest, if it is cached."""
        with self._lock:
            # No version has the number 0.
            if version is None:
                number = self._newest.get(name, 0)
            elif isinstance(version, str):
                number = self._aliases.get(name, {}).get(version, 0)
            else:
                number = version
            stored = self._versions.get((name, number))
        if stored and version is not None:
            stored.is_pinned = True
        return stored

    def newest(self) -> dict[str, int]:
        """Return the number of each model's newest version."""
        with self._lock:
            return dict(self._newest)

    def apply(self, changes: Changes) -> None:
        """Bring the cache up to date with changes that were read from the database."""
        with self._lock:
            if self.position and self.position.revision >= changes.position.revision:
                return  # another thread brought these changes, or later ones
            for name, version in changes.deleted:
                self._forget(name, version)
            for name, version in changes.newest.items():
                self._update_model(name, version, changes.aliases.get(name, {}))
            for name, version, document in changes.documents:
                self._versions.setdefault((name, version), Stored(name, version, document, self))
            self.position = changes.position

    def keep(self, name: str, version: int, document: bytes, read_at: Position) -> Stored[M]:
        """Cache a document, unless it may have been deleted since it was read."""
        stored = Stored(name, version, document, self)
        with self._lock:
            stored.is_pinned = version != self._newest.get(name)
            return self._versions.setdefault((name, version), stored) if read_at == self.position else stored

    def reweigh(self, stored: Stored[M]) -> None:
        """Count a version's size again, now that its model is loaded."""
        key = stored.name, stored.version
        with self._lock:
            if self._versions.get(key) is stored:
                self._versions[key] = stored

    def _update_model(self, name: str, newest: int | None, aliases: dict[str, int]) -> None:
        """Record a model's aliases and its newest version, which is None if the model was deleted."""
        self._aliases.pop(name, None)
        if aliases:
            self._aliases[name] = aliases
        # A model that is updated all day would otherwise fill the cache with versions that nobody reads.
        previous = self._versions.get((name, self._newest.get(name, 0)))
        if previous and not previous.is_pinned and previous.version not in (newest, *aliases.values()):
            self._forget(name, previous.version)
        if newest is None:
            self._newest.pop(name, None)
        else:
            self._newest[name] = newest

    def _forget(self, name: str, version: int | None) -> None:
        """Drop a version from the cache, or for None all versions of the model."""
        keys = [key for key in self._versions if key[0] == name] if version is None else [(name, version)]
        for key in keys:
            self._versions.pop(key, None)
