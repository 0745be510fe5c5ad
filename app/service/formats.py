"""Result → bytes."""

from typing import Any, Protocol, cast

from app.service.options import ScoresFormat
from app.service.scores import Scores
from app.tables import write_json, write_table


class Result(Protocol):
    def document(self) -> dict[str, Any]:
        """The JSON form."""

    def columns(self) -> dict[str, Any]:
        """The table form."""

    def metadata(self) -> dict[str, Any]:
        """What the table form has no column for."""


def encode(result: Result, form: ScoresFormat) -> bytes:
    """Only scores can be drawn."""
    match form:
        case "json":
            is_small = isinstance(result, Scores) and result.values.size < 20_000 and not result.is_training
            return write_json(result.document(), is_small=is_small)
        case "csv" | "arrow" | "parquet":
            return write_table(result.columns(), form, metadata_texts(result))
        case _:
            from app.service.pictures import draw  # Loads the plotting library.

            return draw(cast(Scores, result), form)


def metadata_texts(result: Result) -> dict[str, str]:
    """Text stands as it is, and every other value as JSON."""
    return {
        name: value if isinstance(value, str) else write_json(value).decode()
        for name, value in result.metadata().items()
        if value is not None
    }
