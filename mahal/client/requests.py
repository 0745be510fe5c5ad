"""Write the paths, headers, queries and bodies of requests to the service."""

import csv
import io
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from mahal.tables import Table, cells

# A version is a number or an alias.
Version = int | str | None


def model_path(name: str, action: str = "") -> str:
    """Return the path of a stored model, or of an action on it."""
    return f"/api/v1/models/{path_segment(name)}{action}"


def path_segment(name: str) -> str:
    """Escape a name as one segment of a path. Dots are escaped too, or `..` would lead up the path."""
    return quote(name, safe="").replace(".", "%2E")


def if_match_headers(version: Version) -> dict[str, str]:
    """Return the headers that let a write go ahead only at this version, if one is given."""
    return {} if version is None else {"if-match": f'"{version}"'}


def query_parameters(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that have a value as query parameters, with each tuple as a line of CSV."""

    def as_list(items: tuple[object, ...]) -> str:
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(items)
        return line.getvalue()

    given = {name: value for name, value in fields.items() if value is not None and value != ()}
    return {name: as_list(value) if isinstance(value, tuple) else value for name, value in given.items()}


def table_as_json(table: Table) -> bytes:
    """Write a table as JSON. Infinity is kept: the service reads it, and orjson would write a missing cell."""
    columns = [list(cells(column)) for column in table.columns]
    value: object = columns[0] if table.flat else list(zip(*columns, strict=True))
    if table.keyed:
        value = dict(zip(table.names, columns, strict=True))
    elif table.named:
        value = {"columns": table.names, "data": value}
    return json.dumps(value, default=str).encode()
