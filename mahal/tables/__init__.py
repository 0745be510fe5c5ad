"""Read files in any supported format as a `Table`, and write results as bytes."""

from mahal.tables.arrow import is_plain_arrow, write_arrow
from mahal.tables.columns import Column, arrow_array, cells, is_numeric, is_text
from mahal.tables.compression import decompress
from mahal.tables.formats import MEDIA_TYPES, read_table
from mahal.tables.json_tables import table_from_json
from mahal.tables.kept import Kept, Typing, is_read_unchanged
from mahal.tables.labels import LONGEST_LABEL, label_values
from mahal.tables.names import LONGEST_NAME, folded, numbered
from mahal.tables.options import Limits, NotPlainError, ReadOptions
from mahal.tables.table import Table
from mahal.tables.times import Times, TimeSpelling, read_times, time_columns
from mahal.tables.writing import taken, text_array, to_arrow, write_csv_like, write_json, write_table

__all__ = [
    "LONGEST_LABEL",
    "LONGEST_NAME",
    "MEDIA_TYPES",
    "Column",
    "Kept",
    "Limits",
    "NotPlainError",
    "ReadOptions",
    "Table",
    "TimeSpelling",
    "Times",
    "Typing",
    "arrow_array",
    "cells",
    "decompress",
    "folded",
    "is_numeric",
    "is_plain_arrow",
    "is_read_unchanged",
    "is_text",
    "label_values",
    "numbered",
    "read_table",
    "read_times",
    "table_from_json",
    "taken",
    "text_array",
    "time_columns",
    "to_arrow",
    "write_arrow",
    "write_csv_like",
    "write_json",
    "write_table",
]
