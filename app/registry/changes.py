"""The log of writes, and how a process learns from it what it has missed."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, delete, func, insert, select

from app.registry import schema
from app.registry.budget import Budget
from app.registry.schema import aliases, models, versions, writes

IS_NEWEST = and_(versions.c.name == models.c.name, versions.c.version == models.c.newest)
_WRITES_FROM = select(writes).where(writes.c.revision >= bindparam("start")).order_by(writes.c.revision)
_LAST_WRITE = select(writes.c.revision, writes.c.stamp).order_by(writes.c.revision.desc()).limit(1)
_HEADS_AFTER = (
    select(models.c.name, models.c.newest, models.c.revision, func.length(versions.c.document).label("size"))
    .select_from(models.outerjoin(versions, IS_NEWEST))
    .where(models.c.revision > bindparam("after"))
    .order_by(models.c.revision.desc())
)
_ALIASES_AFTER = (
    select(aliases).join(models, aliases.c.name == models.c.name).where(models.c.revision > bindparam("after"))
)
_DOCUMENTS_FROM = (
    select(versions.c.name, versions.c.version, versions.c.document)
    .select_from(models.join(versions, IS_NEWEST))
    .where(models.c.revision >= bindparam("start"))
    .order_by(models.c.revision)
)


class Position(NamedTuple):
    """One write in one history of the database."""

    revision: int
    stamp: str


@dataclass(frozen=True)
class Changes:
    """What happened up to `position`. A reload replaces all that was known."""

    position: Position
    is_reload: bool = False
    deleted: Sequence[tuple[str, int | None]] = ()
    newest: dict[str, int | None] = field(default_factory=dict)
    documents: Sequence[tuple[str, int, bytes]] = ()  # the most recently written comes last
    aliases: dict[str, dict[str, int]] = field(default_factory=dict)  # of the models in `newest`


def record(connection: Connection, deleted: tuple[str, int | None] | None = None) -> int:
    """Log a write, and return its revision."""
    schema.check_format(connection)
    revision: int = connection.execute(_LAST_WRITE).one().revision + 1
    name, version = deleted or (None, None)
    connection.execute(
        insert(writes),
        {
            "revision": revision,
            "stamp": secrets.token_hex(8),
            "deleted_name": name,
            "deleted_version": version,
        },
    )
    return revision


def forget_up_to(connection: Connection, revision: int) -> None:
    connection.execute(delete(writes).where(writes.c.revision <= revision))


def read(connection: Connection, since: Position | None, budget: Budget) -> Changes:
    """The changes after `since`, with as many of the new documents as the budget allows."""
    log = connection.execute(_WRITES_FROM, {"start": since.revision}).all() if since else []
    # When our last write is not in the log, the database was restored or we are too far behind.
    is_reload = not log or Position(log[0].revision, log[0].stamp) != since
    if is_reload:
        schema.check_format(connection)
    last = connection.execute(_LAST_WRITE).one() if is_reload else log[-1]
    position = Position(last.revision, last.stamp)
    if position == since:
        return Changes(position)

    heads = connection.execute(_HEADS_AFTER, after := {"after": 0 if is_reload else log[0].revision}).all()
    named: dict[str, dict[str, int]] = {}
    # A backup of format 1 that was just restored has no such table yet.
    for row in connection.execute(_ALIASES_AFTER, after) if schema.format_of(connection) > 1 else ():
        named.setdefault(row.name, {})[row.alias] = row.version
    live = [head for head in heads if head.newest is not None]
    totals = accumulate(budget.weight(head.size) for head in live)
    affordable = [head.revision for head, total in zip(live, totals, strict=True) if total <= budget.size]
    documents = connection.execute(_DOCUMENTS_FROM, {"start": affordable[-1]}) if affordable else ()
    return Changes(
        position,
        is_reload,
        deleted=[(row.deleted_name, row.deleted_version) for row in log[1:] if row.deleted_name and not is_reload],
        newest={head.name: head.newest for head in heads},
        documents=[(name, version, document) for name, version, document in documents],
        aliases=named,
    )
