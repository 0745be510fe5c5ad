"""Read a table from any of the shapes that it takes in JSON."""

import codecs
import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import SchemaValidator, ValidationError, core_schema

from mahal.errors import InvalidOptionError, Place, UnusableDataError, quoted
from mahal.options import split_list
from mahal.tables.columns import Column, Floats, all_numbers, compacted, may_be_spelled
from mahal.tables.json_columns import is_label, record_columns, row_columns
from mahal.tables.json_outline import LongArray, WrongGuessError, loaded, outline
from mahal.tables.json_syntax import check_nesting, parse
from mahal.tables.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, Limits, ReadOptions
from mahal.tables.table import Table

_ARRAYS = list, LongArray
_CONTAINERS = dict, *_ARRAYS
# `index` and `schema` come from pandas' orients "split" and "table".
_CONSUMED = "data", "columns", "index", "schema"
_NOT_FOR_JSON = "delimiter", "encoding", "sheet", "skip_rows", "transpose"
# Text may be spelled numbers, which take up to 50 µs a cell once they are wanted as features.
_PLAIN_TEXT_CELLS = 128


def read_json(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Read JSON or JSON Lines, in pieces if its layout can be guessed, and else whole."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        return table_from_json(outline(body, limits), options, limits)
    except WrongGuessError:
        pass  # Leaving the handler frees what was read so far.
    return table_from_json(parse(body, limits), options, limits)


def table_from_json(value: Any, options: ReadOptions = DEFAULT_OPTIONS, limits: Limits = DEFAULT_LIMITS) -> Table:
    """Make a table of parsed JSON: rows, records or columns, or an object that has those as `data`."""
    body_options: dict[str, Any] = {}
    while type(value) is dict and isinstance(value.get("data"), _CONTAINERS):
        if len(value) > 1:
            body_options |= {name: loaded(field) for name, field in value.items() if name not in _CONSUMED}
            if not all_numbers(body_options.values()):
                check_nesting(body_options.values(), limits)
            options = _with_fields(options, loaded(value.get("columns")), body_options)
        value = value["data"]

    if isinstance(value, _ARRAYS):
        table = _from_array(value, options, limits)
    elif isinstance(value, dict):
        table = _from_object(value, options, limits)
    else:
        raise UnusableDataError("The JSON is a single value. Send a list of rows, such as [[1, 2], [3, 4]].")
    if not table.names and value != []:
        raise UnusableDataError("The JSON has no columns. Send rows of values, such as [[1, 2], [3, 4]].")
    limits.check_shape(table.n_rows, len(table.names))
    if not isinstance(table.columns, np.ndarray):
        check_nesting(chain.from_iterable([column for column in table.columns if isinstance(column, list)]), limits)
        if limits.plain_only and table.n_rows * len(table.names) > _PLAIN_TEXT_CELLS:
            limits.check_plain(table.n_rows * sum(map(_has_text, table.columns)), _PLAIN_TEXT_CELLS)
    table.body_options = body_options
    table.decimal = options.decimal
    return table


def _has_text(column: Column) -> bool:
    return may_be_spelled(column) and not (isinstance(column, list | tuple) and all_numbers(column))


def _with_fields(options: ReadOptions, columns: Any, body_options: dict[str, Any]) -> ReadOptions:
    """Return the options, updated by the fields beside `data` that bear on reading.

    The caller validates the fields that stay in `body_options`.
    """
    unfit = [name for name in _NOT_FOR_JSON if body_options.get(name) is not None]
    if unfit:
        raise InvalidOptionError(
            f"The option {unfit[0]} cannot apply to `data` in a JSON body. Drop it, or send the file itself "
            "with the option in the query string."
        )
    if body_options.get("header") is not None:
        with suppress(ValidationError):  # It takes the spellings that the query string does.
            header = SchemaValidator(core_schema.bool_schema()).validate_python(body_options["header"])
            options = replace(options, header=header)
    if isinstance(columns, str):
        with suppress(csv.Error):
            columns = next(csv.reader([columns], skipinitialspace=True), [])
    if columns is not None:
        if not isinstance(columns, list) or not all(isinstance(name, str | int | float) for name in columns):
            raise InvalidOptionError('`columns` must be a list of names, such as ["flow", "pressure"].')
        options = replace(options, columns=options.columns or tuple(map(str, columns)))
    given = [body_options.get(name) for name in ("id", "group_by", "time")]
    parts = [part for split in map(split_list, given) if isinstance(split, list) for part in split]
    labels = [name for name in (*given, *parts) if isinstance(name, str)]
    if labels:
        options = replace(options, verbatim=(*options.verbatim, *labels))
    if body_options.get("decimal") in ("point", "comma"):
        options = replace(options, decimal=body_options["decimal"])
    return options


def _from_array(array: list[Any] | LongArray, options: ReadOptions, limits: Limits) -> Table:
    """Read an array of rows, of records or of single values."""
    if not array:
        return Table.from_columns([()] * len(options.columns), options.columns)
    numbers = None if options.verbatim or options.header else _as_numbers(array)
    if numbers is not None:
        return Table.from_array(numbers, options.columns)
    blocks = array.blocks() if isinstance(array, LongArray) else iter([array])
    first = next(blocks)
    if isinstance(first[0], list):
        return _from_rows(first, blocks, options, limits)
    if not isinstance(first[0], dict):
        return Table.from_list(compacted(loaded(array), bool(options.verbatim)), options.columns)
    if isinstance(array, list) and len(array) == 1:
        return _from_record(first[0], options)
    return _from_named(record_columns(chain([first], blocks), options, limits), options)


def _as_numbers(array: list[Any] | LongArray) -> Floats | None:
    """Return the members as one array of floats, or None if they must be read cell by cell."""
    if isinstance(array, LongArray):
        return array.numbers
    try:
        if isinstance(array[0], list) and all_numbers(chain.from_iterable(array)):
            return np.array(array, np.float64)
    except (TypeError, ValueError):
        pass  # Ragged, which `row_columns` reports with its row.
    return None


def _from_rows(first: list[Any], later: Iterator[list[Any]], options: ReadOptions, limits: Limits) -> Table:
    """Read rows that are lists, from the first block and the later ones. The first row may hold the names."""
    columns = row_columns(chain([first], later), options, limits)
    if options.header or (options.header is None and _has_names_above_numbers(first)):
        names = ["" if name is None else str(name) for name in first[0]]
        return Table.from_columns([column[1:] for column in columns], options.columns or names)
    return Table.from_columns(columns, options.columns)


def _has_names_above_numbers(rows: list[Any]) -> bool:
    are_names = len(rows) > 1 and all(isinstance(name, str) and name[:1].isalpha() for name in rows[0])
    return are_names and sum(all_numbers([cell]) for cell in rows[1]) > 1


def _from_object(members: dict[str, Any], options: ReadOptions, limits: Limits) -> Table:
    """Read an object that is one record, or that maps names to columns."""
    if all_numbers(members.values()):
        return _from_record(members, options)
    kinds = set(map(type, members.values()))
    if kinds.issubset(_ARRAYS):
        limits.check_shape(0, len(members))
        columns = {name: _column(values, is_label(name, options)) for name, values in members.items()}
        return _from_named(columns, options)
    if kinds == {dict}:
        return _from_named(_indexed_columns(members, options, limits), options)
    limits.check_shape(1, len(members))
    return _from_record({name: loaded(cell) for name, cell in members.items()}, options)


def _column(values: list[Any] | LongArray, verbatim: bool) -> Column:
    if isinstance(values, LongArray) and values.numbers is not None and values.numbers.ndim == 1 and not verbatim:
        return values.numbers
    return compacted(loaded(values), verbatim)


def _indexed_columns(members: dict[str, Any], options: ReadOptions, limits: Limits) -> dict[str, Column]:
    """Return the columns of an object of objects, in one of pandas' orients.

    "columns" maps each column's row labels to values, and "index" each row's column names.
    """
    inner = list(members.values())
    if all(map(str.isdecimal, members)) and not any(next(iter(each), "")[:1].isdecimal() for each in inner):
        return record_columns([inner], options, limits)
    limits.check_shape(0, len(members))
    labels = dict.fromkeys(chain.from_iterable(inner))
    limits.check_sparse_shape(len(labels), len(members), sum(map(len, inner)))
    return {name: _column(list(map(each.get, labels)), is_label(name, options)) for name, each in members.items()}


def _from_record(record: dict[str, Any], options: ReadOptions) -> Table:
    if options.verbatim or options.columns or not all_numbers(record.values()):
        return _from_named({name: [cell] for name, cell in record.items()}, options)
    table = Table.from_columns(np.array([list(record.values())], np.float64).T, tuple(record))
    table.keyed = True
    return table


def _from_named(columns: dict[str, Any], options: ReadOptions) -> Table:
    """Make a table of columns that came from an object's keys."""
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
