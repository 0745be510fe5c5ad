"""Find, add and delete the versions of models. Each function runs inside a transaction."""

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, delete, func, insert, select, true, update

from app.registry import changes
from app.registry.conditions import Expected, check_expected
from app.registry.schema import MAX_NAME_LENGTH, MAX_VERSION, aliases, episodes, is_storable, models, streams, versions
from mahal.errors import InUseError, InvalidOptionError, NotFoundError, quoted

# Takes a new version's number, and returns its document and its summary.
Build = Callable[[int], tuple[bytes, dict[str, Any]]]
# As `json.dumps` writes it in a summary. Within a user's text, the quotes would be escaped.
_MADE_BY_UPDATE = '"action": "update"'


def newest(connection: Connection, name: str) -> int:
    """Return the number of a model's newest version. Raise if there is no such model."""
    query = select(models.c.newest).where(models.c.name == name)
    version: int | None = connection.scalar(query) if is_storable(name) else None
    if version is None:
        raise NotFoundError(f"There is no model named {quoted(name)}. Check the name, or fit the model first.")
    return version


def numbers(connection: Connection, name: str) -> list[int]:
    """Return the numbers of a model's versions, oldest first."""
    newest(connection, name)
    query = select(versions.c.version).where(versions.c.name == name).order_by(versions.c.version)
    return list(connection.scalars(query))


def resolve(connection: Connection, name: str, version: int | str | None) -> int:
    """Return the version number that a number, an alias or None (the newest) stands for. Raise if there is none."""
    latest = newest(connection, name)
    query = select(versions.c.version).where(versions.c.name == name)
    if version is None:
        return latest
    if isinstance(version, str):
        target = select(aliases.c.version).where(aliases.c.name == name, aliases.c.alias == version)
        number = connection.scalar(query.where(versions.c.version.in_(target)))
        if number:
            return int(number)
        raise NotFoundError(
            f"Model {quoted(name)} has no alias {quoted(version)}. PUT one, or give the version's number."
        )
    if 0 < version <= latest and connection.scalar(query.where(versions.c.version == version)):
        return version
    which = f"version {version}" if abs(version) <= MAX_VERSION else "such version"
    raise NotFoundError(
        f"Model {quoted(name)} has no {which}; its newest is {latest}. "
        "Choose from its list of versions, or leave the version out."
    )


def find(connection: Connection, name: str, version: int | str | None) -> tuple[int, bytes]:
    """Return a version's number and its document."""
    number = resolve(connection, name, version)
    query = select(versions.c.document).where(versions.c.name == name, versions.c.version == number)
    return number, connection.execute(query).scalar_one()


def add(connection: Connection, name: str, build: Build, expected: Expected) -> tuple[int, bytes]:
    """Insert the model's next version, and return its number and its document."""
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
    revision = changes.record(connection)
    connection.execute(save.values(last_version=version, newest=version, revision=revision))
    return version, document


def remove(
    connection: Connection, name: str, version: int | str | range | None, expected: Expected, force: bool
) -> None:
    """Delete a version, a range of them, or with None the model.

    An alias always protects its version. It protects the whole model too, unless `force` is set.
    """
    chosen: ColumnElement[bool] = true()
    if version is not None:
        if isinstance(version, range):
            first = min(version.start, MAX_VERSION)
            last = min(version.stop - 1, MAX_VERSION)
        else:
            first = last = resolve(connection, name, version)
        chosen = versions.c.version.between(first, last)
        _require_no_alias_between(connection, name, first, last)
    elif not force:
        _require_no_alias(connection, name)
    check_expected(name, newest(connection, name), expected)
    others = select(versions.c.version).where(versions.c.name == name, ~chosen).limit(1)
    if isinstance(version, range) and not connection.scalar(others):
        raise InUseError(f"That range holds every version of {quoted(name)}. Narrow it, or delete the model itself.")
    _delete(connection, name, chosen)


def prune_updates(connection: Connection, name: str, n_kept: int) -> None:
    """Delete the versions that updates made, except for the newest `n_kept` and those with an alias."""
    is_update = versions.c.summary.contains(_MADE_BY_UPDATE)
    updates = select(versions.c.version).where(versions.c.name == name, is_update).order_by(versions.c.version.desc())
    last = connection.scalar(updates.offset(n_kept).limit(1))
    if last:
        has_alias = versions.c.version.in_(select(aliases.c.version).where(aliases.c.name == name))
        _delete(connection, name, and_(is_update, versions.c.version <= last, ~has_alias))


def _require_no_alias_between(connection: Connection, name: str, first: int, last: int) -> None:
    """Raise if one of the versions from `first` to `last` has an alias."""
    query = select(aliases).where(aliases.c.name == name, aliases.c.version.between(first, last))
    found = connection.execute(query.order_by(aliases.c.alias)).first()
    if found:
        raise InUseError(
            f"Version {found.version} of {quoted(name)} has the alias {quoted(found.alias)}. "
            "Move or delete the alias first, or leave that version out."
        )


def _require_no_alias(connection: Connection, name: str) -> None:
    """Raise if any version of the model has an alias."""
    if not is_storable(name):  # The database could not even be asked about such a name.
        return
    alias = connection.scalar(select(aliases.c.alias).where(aliases.c.name == name).order_by(aliases.c.alias).limit(1))
    if alias is not None:
        raise InUseError(
            f"Model {quoted(name)} has the alias {quoted(alias)}, and this would delete all its versions. "
            "Give a version to delete that one alone, or force=true to delete the model with its aliases."
        )


def _delete(connection: Connection, name: str, chosen: ColumnElement[bool]) -> None:
    """Delete the chosen versions, and log the write. The model's streams and aliases go with its last version."""
    own = versions.c.name == name
    # The log only needs to know whether one version goes or several.
    first_two = connection.scalars(select(versions.c.version).where(own, chosen).limit(2)).all()
    if not first_two:
        return
    connection.execute(delete(versions).where(own, chosen))
    remaining = connection.scalar(select(func.max(versions.c.version)).where(own))
    if remaining is None:
        for table in streams, episodes:
            connection.execute(delete(table).where(table.c.model == name))
        connection.execute(delete(aliases).where(aliases.c.name == name))
    revision = changes.record(connection, deleted=(name, first_two[0] if len(first_two) == 1 else None))
    connection.execute(update(models).where(models.c.name == name).values(newest=remaining, revision=revision))
