"""Finding, adding and deleting versions inside a transaction."""

import json
from collections.abc import Callable, Collection
from typing import Any, Literal

from sqlalchemy import Connection, delete, func, insert, select, update

from app.registry import changes
from app.registry.schema import MAX_NAME_LENGTH, MAX_VERSION, is_storable, models, streams, versions
from mahal.errors import InvalidOptionError, NotFoundError, StaleVersionError, quoted

Build = Callable[[int], tuple[bytes, dict[str, Any]]]
Expected = Collection[int] | Literal["*"] | None


def newest(connection: Connection, name: str) -> int:
    query = select(models.c.newest).where(models.c.name == name)
    version: int | None = connection.scalar(query) if is_storable(name) else None
    if version is None:
        raise NotFoundError(f"There is no model named {quoted(name)}. Check the name, or fit the model first.")
    return version


def numbers(connection: Connection, name: str) -> list[int]:
    newest(connection, name)
    query = select(versions.c.version).where(versions.c.name == name).order_by(versions.c.version)
    return list(connection.scalars(query))


def find(connection: Connection, name: str, version: int | None) -> tuple[int, bytes]:
    """The number and the document of a version, by default the newest."""
    latest = newest(connection, name)
    version = latest if version is None else version
    query = select(versions.c.document).where(versions.c.name == name, versions.c.version == version)
    document: bytes | None = connection.scalar(query) if 0 < version <= latest else None
    if document is None:
        which = f"version {version}" if abs(version) <= MAX_VERSION else "such version"
        raise NotFoundError(
            f"Model {quoted(name)} has no {which}; its newest is {latest}. "
            "Choose from its list of versions, or leave the version out."
        )
    return version, document


def add(connection: Connection, name: str, build: Build, expected: Expected) -> tuple[int, bytes]:
    if not is_storable(name):
        raise InvalidOptionError(
            f"The name {quoted(name)} cannot be stored. Use 1 to {MAX_NAME_LENGTH} printable characters."
        )
    model = connection.execute(select(models).where(models.c.name == name)).first()
    check_expected(name, model.newest if model else None, expected)
    version = model.last_version + 1 if model else 1
    document, summary = build(version)
    connection.execute(
        insert(versions),
        {"name": name, "version": version, "summary": json.dumps(summary), "document": document},
    )
    save = update(models).where(models.c.name == name) if model else insert(models).values(name=name)
    connection.execute(save.values(last_version=version, newest=version, revision=changes.record(connection)))
    return version, document


def remove(connection: Connection, name: str, version: int | None, expected: Expected) -> None:
    """Delete one version, or with None all of them. The model's streams go with the last."""
    doomed = delete(versions).where(versions.c.name == name)
    if version is not None:
        find(connection, name, version)
        doomed = doomed.where(versions.c.version == version)
    check_expected(name, newest(connection, name), expected)
    connection.execute(doomed)
    remaining = connection.scalar(select(func.max(versions.c.version)).where(versions.c.name == name))
    if remaining is None:
        connection.execute(delete(streams).where(streams.c.model == name))
    revision = changes.record(connection, deleted=(name, version))
    connection.execute(update(models).where(models.c.name == name).values(newest=remaining, revision=revision))


def check_expected(name: str, latest: int | None, expected: Expected) -> None:
    if expected is None:
        return
    if latest is None:
        raise StaleVersionError(
            f"Model {quoted(name)} was expected to exist, and does not. Leave out If-Match to create it."
        )
    if expected != "*" and latest not in expected:
        raise StaleVersionError(
            f"Model {quoted(name)} is at version {latest}, which is not the one expected. "
            "Read the model again, then repeat the request."
        )
