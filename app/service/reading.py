"""From bytes and options to a table and its complete options."""

from functools import lru_cache
from typing import TypeVar

from app.service.options import TableOptions
from app.settings import Settings
from app.tables import Limits, ReadOptions, Table, read_table

OptionsT = TypeVar("OptionsT", bound=TableOptions)
Texts = tuple[tuple[str, str], ...]


def limits_of(settings: Settings) -> Limits:
    return Limits(max_bytes=settings.max_body_bytes, max_cells=settings.max_cells)


def read(
    body: bytes,
    media_type: str | None,
    kind: type[OptionsT],
    texts: Texts,
    limits: Limits,
    group_by: str | None = None,
) -> tuple[Table, OptionsT]:
    """`texts` are the options given outside the body, and `group_by` is that of the model that will score it."""
    options, how = _parsed(kind, texts, group_by)
    table = read_table(body, media_type, how, limits)
    return table, kind.parse(texts, table.beside) if table.beside else options  # type: ignore[return-value]


@lru_cache(maxsize=256)
def _parsed(kind: type[TableOptions], texts: Texts, group_by: str | None) -> tuple[TableOptions, ReadOptions]:
    options = kind.parse(texts)
    verbatim = options.label_columns + ((group_by,) if group_by else ())
    return options, ReadOptions(verbatim=verbatim, **options.model_dump(include=set(TableOptions.model_fields)))
