"""List models, versions and streams, a page at a time."""

import base64
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Row, Select, func, select

from app.registry.changes import IS_NEWEST
from app.registry.schema import MAX_VERSION, WITH_EPISODES, episodes, is_storable, models, streams, versions
from mahal.errors import InvalidOptionError, quoted

_SUMMARIES = select(versions.c.summary)


@dataclass(frozen=True)
class Page:
    """Some items of a list. `next` is the cursor of the following page, or None on the last."""

    items: list[dict[str, Any]]
    next: str | None


def of_models(connection: Connection, limit: int, cursor: str | None) -> Page:
    """Return a page of the summaries of each model's newest version."""
    return _page(connection, _SUMMARIES.where(IS_NEWEST), models.c.name, _summary, limit, cursor)


def of_versions(connection: Connection, name: str, limit: int, cursor: str | None) -> Page:
    """Return a page of the summaries of one model's versions."""
    return _page(connection, _SUMMARIES.where(versions.c.name == name), versions.c.version, _summary, limit, cursor)


def of_streams(connection: Connection, which: ColumnElement[bool], limit: int, cursor: str | None) -> Page:
    """Return a page of the streams that meet the condition `which`."""
    query = select(streams.c.used_at, func.length(streams.c.state).label("size"), episodes.c.episode)
    query = query.select_from(WITH_EPISODES).where(which)
    return _page(connection, query, streams.c.name, _stream, limit, cursor)


def _summary(row: Row[Any]) -> dict[str, Any]:
    return dict(json.loads(row.summary))


def _stream(row: Row[Any]) -> dict[str, Any]:
    used_at = datetime.fromtimestamp(row.used_at, UTC)
    episode = row.episode and json.loads(row.episode)
    return {"name": row.name, "used_at": f"{used_at:%Y-%m-%dT%H:%M:%SZ}", "bytes": row.size, "episode": episode}


def _page(
    connection: Connection,
    query: Select[Any],
    key: Column[Any],
    item_of: Callable[[Row[Any]], dict[str, Any]],
    limit: int,
    cursor: str | None,
) -> Page:
    """Run the query in the order of `key`, and return up to `limit` items that come after the cursor."""
    if limit < 1:
        raise InvalidOptionError("The limit is below 1. Ask for at least one item.")
    # One row more than the limit shows whether there is a next page.
    query = query.add_columns(key).order_by(key).limit(min(limit + 1, 2**31 - 1))
    if cursor is not None:
        query = query.where(key > _decode_cursor(cursor, key))
    rows = connection.execute(query).all()
    return Page(
        items=[item_of(row) for row in rows[:limit]],
        next=_encode_cursor(rows[limit - 1][-1], key) if len(rows) > limit else None,
    )


def _encode_cursor(last: str | int, key: Column[Any]) -> str:
    """Return the cursor of the page that follows the item whose key is `last`."""
    return base64.urlsafe_b64encode(f"{key.name}:{last}".encode()).decode().rstrip("=")


def _decode_cursor(cursor: str, key: Column[Any]) -> str | int:
    """Return the key in a cursor. Raise if this list could not have given the cursor."""
    with suppress(ValueError):
        text = base64.urlsafe_b64decode(cursor + "==").decode().removeprefix(f"{key.name}:")
        last: str | int = key.type.python_type(text)
        fits = is_storable(last) if isinstance(last, str) else 0 < last <= MAX_VERSION
        if fits and _encode_cursor(last, key) == cursor:
            return last
    raise InvalidOptionError(
        f"The cursor {quoted(cursor)} is not from this list. Pass the last page's 'next', or leave it out."
    )
