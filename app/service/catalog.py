"""Stored models."""

import re
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from app.errors import BusyError, InvalidOptionError, StaleVersionError, quoted
from app.registry import Expected, Registry, Stored
from app.service.documents import content_of, summary_of
from app.service.model import Model
from app.service.schemas import FORMAT
from app.tables import write_json

NAME_PATTERN = "^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_NAME = re.compile(NAME_PATTERN)
MOST_ATTEMPTS = 100
# Updates of one model take turns within a process, so that only other processes can force a retry.
_TURNS = [threading.Lock() for _ in range(64)]


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidOptionError(
            f"{quoted(name)} cannot name a model. Use up to 64 letters, digits, '_', '.' and '-', "
            "beginning with a letter or digit."
        )
    return name


def save(registry: Registry[Model], name: str, model: Model, expected: Expected = None) -> Stored[Model]:
    """Store the model as the next version, durably."""
    content, summary = write_json(content_of(model)), summary_of(model)

    def finish(version: int) -> tuple[bytes, dict[str, Any]]:
        stamp = {"name": name, "version": version, "created_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        # Other writers wait during this call, so the large part is already written.
        return write_json({"format": FORMAT} | stamp)[:-1] + b"," + content[1:], stamp | summary

    return registry.add(name, finish, expected=expected)


def amend(registry: Registry[Model], name: str, change: Callable[[Model], Model], expected: Expected) -> Stored[Model]:
    """Store a change of the newest version, starting over if another writer gets in first."""
    with _TURNS[hash(name) % len(_TURNS)]:
        for _ in range(MOST_ATTEMPTS):
            newest = registry.get(name, fresh=True)
            if expected is not None and expected != "*" and newest.version not in expected:
                raise StaleVersionError(
                    f"Model {quoted(name)} is now at version {newest.version}. Read it again, and send its ETag."
                )
            try:
                return save(registry, name, change(newest.model), {newest.version})
            except StaleVersionError:
                continue
    raise BusyError(f"Model {quoted(name)} keeps being changed by others. Try again.")
