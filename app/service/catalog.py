"""Stored models."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from app.errors import InvalidModelError, InvalidOptionError, UnusableDataError, quoted
from app.service.documents import content_of, summary_of
from app.service.loading import load_model
from app.service.model import Model
from app.service.schemas import FORMAT
from app.tables import write_json

NAME_PATTERN = "^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_NAME = re.compile(NAME_PATTERN)


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidOptionError(
            f"{quoted(name)} cannot name a model. Use up to 64 letters, digits, '_', '.' and '-', "
            "beginning with a letter or digit."
        )
    return name


class Draft(NamedTuple):
    """A model's document and summary, but for its name, version and date."""

    content: bytes
    summary: dict[str, Any]

    def finished(self, name: str, version: int) -> tuple[bytes, dict[str, Any]]:
        """Other writers wait during this call, which is why the large part is already written."""
        stamp = {"name": name, "version": version, "created_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        head = write_json({"format": FORMAT} | stamp).removesuffix(b"}")
        return b"".join([head, b",", memoryview(self.content)[1:]]), stamp | self.summary


def draft_of(model: Model) -> Draft:
    """What would not load again is refused, so that it never takes the place of a working model."""
    content = write_json(content_of(model))
    try:
        load_model(content)
    except InvalidModelError as error:
        raise UnusableDataError(
            f"The model cannot be stored, as it would not load again. Check the columns' units and names. {error}"
        ) from None
    return Draft(content, summary_of(model))
