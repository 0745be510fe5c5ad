"""Checks models' names, and prepares a model's document for the registry."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from mahal import Model
from mahal.errors import InvalidModelError, InvalidOptionError, UnreadableError, UnusableDataError, quoted
from mahal.series import branches
from mahal.tables import write_json

NAME_PATTERN = "^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_STAMPED = "name", "version", "created_at"
_NAME = re.compile(NAME_PATTERN)


def checked_name(name: str, noun: str = "model") -> str:
    """Return the name, or raise if it cannot name a model or a stream."""
    if not _NAME.fullmatch(name):
        raise InvalidOptionError(
            f"{quoted(name)} cannot name a {noun}. Use up to 64 letters, digits, '_', '.' and '-', "
            "beginning with a letter or digit."
        )
    return name


class Draft(NamedTuple):
    """A model's document and summary before it has a name, a version and a date.

    `updates_kept` is how many of the versions that updates made are to stay, or None for all.
    """

    content: bytes
    summary: dict[str, Any]
    updates_kept: int | None = None

    def finished(self, name: str, version: int) -> tuple[bytes, dict[str, Any]]:
        """Return the complete document and summary. Other writers wait meanwhile, so only the head is written here."""
        stamp = {"name": name, "version": version, "created_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        head = write_json(stamp).removesuffix(b"}")
        rest = memoryview(self.content)[len(b"{") :]
        return b"".join([head, b",", rest]), stamp | self.summary


def draft_of(model: Model, before: Model | None = None) -> Draft:
    """Return a model's draft. Refuse one that would not load again, lest it replace a working model.

    `before` is the stored model that this one is an update of.
    """
    content = {name: value for name, value in model.to_document().items() if name not in _STAMPED}
    summary = {name: content[name] for name in ("method", "n_rows", "alpha", "cutoff", "group_by")}
    summary["n_features"] = len(model.features)
    summary["origin"] = {"action": model.origin.action, "version": model.origin.version}
    draft = Draft(write_json(content), summary)
    try:
        _load_again(draft.content, model, before)
    except InvalidModelError as error:
        raise UnusableDataError(
            f"The model cannot be stored, as it would not load again. Check the columns' units and names. {error}"
        ) from None
    return draft


def _load_again(content: bytes, model: Model, before: Model | None) -> None:
    """Raise unless the document loads. Skip the groups that an update has left alone, which are known to."""
    if not before:
        Model.parse(content)
        return
    loaded = Model.from_json(content)
    for at, (new, old) in enumerate(zip(model.populations, before.populations, strict=True)):
        if new is not old:
            _ = loaded.populations[at]


def episode_text(episode: dict[str, Any] | None) -> str | None:
    """Return a stream's open episode as the JSON text that the registry keeps."""
    return None if episode is None else write_json(episode).decode()


def episode_in(state: bytes) -> str | None:
    """Return the open episode in a stream's state from an earlier release. A damaged one has none."""
    with suppress(UnreadableError):
        return episode_text(next((each.episode for each in branches.read(state)), None))
    return None
