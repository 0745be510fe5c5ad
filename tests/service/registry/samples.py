"""Small documents to store, and ways to look behind a registry's back."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from sqlalchemy import Connection

from app.registry import Registry, Stored
from app.registry.database import Database

Open = Callable[..., Registry[Any]]


def add(registry: Registry[Any], name: str, value: object = None, **options: Any) -> Stored[Any]:
    """Store a version whose model is `value`."""
    document = json.dumps(value).encode()
    return registry.add(name, lambda version: (document, {"name": name, "version": version}), **options)


def peeked(registry: Registry[Any], name: str, version: int | None = None) -> object:
    """The model that memory alone serves, if any."""
    stored = registry.peek(name, version)
    return stored and stored.model


@contextmanager
def writing(url: str) -> Iterator[Connection]:
    with closing(Database(url)) as database, database.writing() as connection:
        yield connection
