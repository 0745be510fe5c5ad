"""Read, move and delete aliases, which are names for versions. Each function runs inside a transaction."""

from sqlalchemy import Connection, delete, insert, select, update

from app.registry import changes, rows
from app.registry.conditions import Expected, check_expected
from app.registry.schema import aliases, models
from mahal.errors import TooLargeError

MOST_ALIASES = 100


def of_model(connection: Connection, name: str) -> dict[str, int]:
    """Return a model's aliases, each with the version that it points at."""
    rows.newest(connection, name)  # Raises if there is no such model.
    query = select(aliases.c.alias, aliases.c.version).where(aliases.c.name == name).order_by(aliases.c.alias)
    return {row.alias: row.version for row in connection.execute(query)}


def move(connection: Connection, name: str, alias: str, version: int | str, expected: Expected) -> int:
    """Point the alias at a version, or at the version of another alias, and return its number."""
    number = rows.resolve(connection, name, version)
    present = of_model(connection, name)
    check_expected(alias, present.get(alias), expected, "Alias")
    if alias not in present and len(present) >= MOST_ALIASES:
        raise TooLargeError(f"A model takes up to {MOST_ALIASES} aliases. Delete one first.")
    _replace(connection, name, alias, number)
    return number


def remove(connection: Connection, name: str, alias: str, expected: Expected) -> None:
    """Delete an alias, provided that it points at the expected version."""
    check_expected(alias, rows.resolve(connection, name, alias), expected, "Alias")
    _replace(connection, name, alias, None)


def _replace(connection: Connection, name: str, alias: str, version: int | None) -> None:
    """Set the alias, or with None delete it, and log the write for other processes."""
    connection.execute(delete(aliases).where(aliases.c.name == name, aliases.c.alias == alias))
    if version is not None:
        connection.execute(insert(aliases).values(name=name, alias=alias, version=version))
    connection.execute(update(models).where(models.c.name == name).values(revision=changes.record(connection)))
