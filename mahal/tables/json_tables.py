"""The shapes that a table takes in JSON."""

import csv
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from mahal.errors import InvalidOptionError, Place, UnusableDataError, quoted
from mahal.tables.columns import all_numbers, cells, compacted, concatenated
from mahal.tables.json_arrays import (
    keeps,
    read_records,
    read_rows,
    read_values,
    record_columns,
    transposed,
)
from mahal.tables.json_syntax import Container, loaded, outline
from mahal.tables.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, Limits, ReadOptions
from mahal.tables.table import Table

_CONTAINERS = list, dict, Container
# `index` and `schema` come from pandas' orients "split" and "table".
_CONSUMED = "data", "columns", "index", "schema"
_NOT_FOR_JSON = "delimiter", "encoding", "sheet"


def read_json(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    return table_from_json(outline(body, limits), options, limits)


def table_from_json(value: Any, options: ReadOptions = DEFAULT_OPTIONS, limits: Limits = DEFAULT_LIMITS) -> Table:
    """From a table, or from an object that has one as `data`."""
    body_options: dict[str, Any] = {}
    while type(value) is dict and isinstance(value.get("data"), _CONTAINERS):
        if len(value) > 1:
            body_options |= {name: loaded(field) for name, field in value.items() if name not in _CONSUMED}
            options = _with_fields(options, loaded(value.get("columns")), body_options)
        value = value["data"]

    if isinstance(value, Container) and (value.brackets == b"{}" or value.first_byte() == b"]"):
        value = loaded(value)
    if isinstance(value, list):
        table = _from_list(value, options, limits)
    elif isinstance(value, dict):
        table = _from_object(value, options, limits)
    elif isinstance(value, Container):
        table = _from_container(value, options, limits)
    else:
        raise UnusableDataError("The JSON is a single value. Send a list of rows, such as [[1, 2], [3, 4]].")
    if not table.names and value != []:
        raise UnusableDataError("The JSON has no columns. Send rows of values, such as [[1, 2], [3, 4]].")
    limits.check_shape(table.n_rows, len(table.names))
    table.body_options, table.decimal = body_options, options.decimal
    return table


def _with_fields(options: ReadOptions, columns: Any, body_options: dict[str, Any]) -> ReadOptions:
    """Take up the fields that bear on reading. The caller validates those that stay in `beside`."""
    if unfit := [name for name in _NOT_FOR_JSON if body_options.get(name) is not None]:
        raise InvalidOptionError(
            f"The option {unfit[0]} cannot apply to `data` in a JSON body. Drop it, or send the file itself "
            "with the option in the query string."
        )
    if body_options.get("header") is not None:
        from pydantic_core import SchemaValidator, ValidationError, core_schema

        with suppress(ValidationError):  # It takes the spellings that the query string does.
            options = replace(
                options, header=SchemaValidator(core_schema.bool_schema()).validate_python(body_options["header"])
            )
    if isinstance(columns, str):
        with suppress(csv.Error):
            columns = next(csv.reader([columns], skipinitialspace=True), [])
    if columns is not None:
        if not isinstance(columns, list) or not all(isinstance(name, str | int | float) for name in columns):
            raise InvalidOptionError('`columns` must be a list of names, such as ["flow", "pressure"].')
        options = replace(options, columns=options.columns or tuple(map(str, columns)))
    if labels := [name for name in (body_options.get("id"), body_options.get("group_by")) if isinstance(name, str)]:
        options = replace(options, verbatim=(*options.verbatim, *labels))
    if body_options.get("decimal") in ("point", "comma"):
        options = replace(options, decimal=body_options["decimal"])
    return options


def _from_list(members: list[Any], options: ReadOptions, limits: Limits) -> Table:
    if not members:
        return Table.from_columns([()] * len(options.columns), options.columns)
    first = members[0]
    if isinstance(first, dict):
        if len(members) == 1:
            return _from_record(first, options)
        return _from_named(record_columns(members, limits), options)
    if not isinstance(first, list):
        return Table.from_list(compacted(members, bool(options.verbatim)), options.columns)
    if not options.verbatim and not options.header:
        try:
            if all_numbers(chain.from_iterable(members)):
                return Table.from_columns(np.array(members, np.float64).T, options.columns)
        except (TypeError, ValueError):
            pass  # Ragged, which `transposed` reports with its row.
    columns = transposed(members)
    return _below(first, columns, options) if options.header else _from_rows(columns, options)


def _from_container(array: Container, options: ReadOptions, limits: Limits) -> Table:
    first = array.first_byte()
    if first == b"[":
        columns = read_rows(array, options, limits)
        # The columns may hold the first row's numbers as floats, but 2020 must not be named 2020.0.
        return (
            _below(array.parse(array.spans[0])[0], columns, options) if options.header else _from_rows(columns, options)
        )
    if first == b"{":
        return _from_named(read_records(array, options, limits), options)
    return Table.from_list(read_values(array, bool(options.verbatim), limits), options.columns)


def _from_rows(columns: Any, options: ReadOptions) -> Table:
    """As in a spreadsheet, the first row may hold the names."""
    if isinstance(columns, list) and columns and len(columns[0]) > 1 and options.header is None:
        top = [list(cells(column[:2])) for column in columns]
        if _names_above_numbers(top):
            return _below([name for name, _ in top], columns, options)
    return Table.from_columns(columns, options.columns)


def _below(header: list[Any], columns: Any, options: ReadOptions) -> Table:
    """Without the first row, which holds the names."""
    names = ["" if name is None else str(name) for name in header]
    rest = columns[:, 1:] if isinstance(columns, np.ndarray) else [column[1:] for column in columns]
    return Table.from_columns(rest, options.columns or names)


def _names_above_numbers(top: list[Any]) -> bool:
    are_names = all(isinstance(name, str) and name[:1].isalpha() for name, _ in top)
    return are_names and sum(all_numbers([cell]) for _, cell in top) > 1


def _from_object(members: dict[str, Any], options: ReadOptions, limits: Limits) -> Table:
    kinds = set(map(_brackets, members.values())) if not all_numbers(members.values()) else set()
    if kinds == {b"[]"}:
        columns = {
            name: read_values(values, keeps(name, options), limits) if isinstance(values, Container) else values
            for name, values in members.items()
        }
        return _from_named(columns, options)
    if kinds == {b"{}"}:
        return _from_named(_indexed_columns(members, options, limits), options)
    return _from_record(loaded(members) if kinds - {None} else members, options)


def _brackets(value: Any) -> bytes | None:
    if isinstance(value, Container):
        return value.brackets
    return b"[]" if isinstance(value, list) else b"{}" if isinstance(value, dict) else None


def _indexed_columns(members: dict[str, Any], options: ReadOptions, limits: Limits) -> dict[str, Any]:
    """pandas' orient "columns": each column maps row labels to values."""
    columns, indexes = {}, set()
    for name, column in members.items():
        parts, labels = [], []
        for piece in map(column.parse, column.spans) if isinstance(column, Container) else [column]:
            parts.append(compacted(list(piece.values()), bool(options.verbatim)))
            labels.append("\0".join(piece))
        columns[name] = concatenated(parts)
        indexes.add("\0".join(labels))
    by_row = all(map(str.isdecimal, members)) and not any(index[:1].isdecimal() for index in indexes)
    if by_row:  # The orient "index".
        return record_columns(list(loaded(members).values()), limits)
    if len(indexes) == 1:
        return columns
    members = loaded(members)
    by_label = record_columns(list(members.values()), replace(limits, max_columns=limits.max_cells))
    return dict(zip(members, zip(*by_label.values(), strict=True), strict=True))


def _from_record(record: dict[str, Any], options: ReadOptions) -> Table:
    if options.verbatim or options.columns or not all_numbers(record.values()):
        return _from_named({name: [cell] for name, cell in record.items()}, options)
    table = Table.from_columns(np.array([list(record.values())], np.float64).T, tuple(record))
    table.keyed = True
    return table


def _from_named(columns: dict[str, Any], options: ReadOptions) -> Table:
    if len(set(map(len, columns.values()))) > 1:
        short, *_, long = sorted(columns, key=lambda name: len(columns[name]))
        raise UnusableDataError(
            f"Column {quoted(short)} has {len(columns[short]):,} values, but {quoted(long)} has "
            f"{len(columns[long]):,}. Give every column the same length, with null for a missing value.",
            [Place(column=short)],
        )
    if options.columns and set(options.columns) <= set(columns):
        # Keys have no order, so names that are already there pick columns and never swap them.
        return Table.from_columns([columns[name] for name in dict.fromkeys(options.columns)], options.columns)
    table = Table.from_columns(list(columns.values()), options.columns or tuple(columns))
    table.keyed = True
    return table
