"""Keep a log of writes, from which each process learns what the others have changed."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, and_, bindparam, delete, func, insert, select

from app.registry import schema
from app.registry.budget import Budget
from app.registry.schema import aliases, models, versions, writes

IS_NEWEST = and_(versions.c.name == models.c.name, versions.c.version == models.c.newest)
_WRITES_FROM = select(writes).where(writes.c.revision >= bindparam("start")).order_by(writes.c.revision)
_LAST_WRITE = select(writes.c.revision, writes.c.stamp).order_by(writes.c.revision.desc()).limit(1)
_MODELS_AFTER = (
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
    """A place in the log. The random `stamp` tells apart equal revisions from before and after a restore."""

    revision: int
    stamp: str


@dataclass(frozen=True)
class Changes:
    """The writes that a process has missed, up to `position`.

    If `is_reload` is set, they replace all that it knew. `deleted` has pairs of a model and a version, with None for
    several versions. `newest` has the newest version of each changed model, or None if the model is gone.
    """

    position: Position
    is_reload: bool = False
    deleted: Sequence[tuple[str, int | None]] = ()
    newest: dict[str, int | None] = field(default_factory=dict)
    documents: Sequence[tuple[str, int, bytes]] = ()  # the most recently written comes last
    aliases: dict[str, dict[str, int]] = field(default_factory=dict)  # of the models in `newest`


def record(connection: Connection, deleted: tuple[str, int | None] | None = None) -> int:
    """Log a write, and return its revision. `deleted` is the model and the version that it deleted, if any."""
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
    """Delete the log's entries up to and including this revision."""
    connection.execute(delete(writes).where(writes.c.revision <= revision))


def read(connection: Connection, since: Position | None, budget: Budget) -> Changes:
    """Return the changes after `since`, with as many of the new documents as the budget allows."""
    log = connection.execute(_WRITES_FROM, {"start": since.revision}).all() if since else []
    # When our last write is not in the log, the database was restored or we are too far behind.
    is_reload = not log or Position(log[0].revision, log[0].stamp) != since
    if is_reload:
        schema.check_format(connection)
    last = connection.execute(_LAST_WRITE).one() if is_reload else log[-1]
    position = Position(last.revision, last.stamp)
    if position == since:
        return Changes(position)

    known_revision = 0 if is_reload else log[0].revision
    missed_writes = [] if is_reload else log[1:]
    changed_models = connection.execute(_MODELS_AFTER, {"after": known_revision}).all()
    return Changes(
        position,
        is_reload,
        deleted=[(row.deleted_name, row.deleted_version) for row in missed_writes if row.deleted_name],
        newest={model.name: model.newest for model in changed_models},
        aliases=_read_aliases(connection, known_revision),
        documents=_read_documents(connection, changed_models, budget),
    )


def _read_aliases(connection: Connection, known_revision: int) -> dict[str, dict[str, int]]:
    """Return the aliases of each model that has changed since this revision."""
    by_model: dict[str, dict[str, int]] = {}
    if schema.format_of(connection) > 1:  # A backup of format 1 that was just restored has no such table yet.
        for row in connection.execute(_ALIASES_AFTER, {"after": known_revision}):
            by_model.setdefault(row.name, {})[row.alias] = row.version
    return by_model


def _read_documents(
    connection: Connection, changed_models: Sequence[Row[Any, Any, Any, Any]], budget: Budget
) -> list[tuple[str, int, bytes]]:
    """Return the newest documents of as many of these models as fit in the budget, counting from the first."""
    existing = [model for model in changed_models if model.newest is not None]
    totals = accumulate(budget.weight(model.size) for model in existing)
    revisions = [model.revision for model, total in zip(existing, totals, strict=True) if total <= budget.size]
    if not revisions:
        return []
    documents = connection.execute(_DOCUMENTS_FROM, {"start": revisions[-1]})
    return [(name, version, document) for name, version, document in documents]
