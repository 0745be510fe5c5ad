"""Formats in and out, and which columns are features: bytes → Table → Features, and results → bytes."""

from app.tables.arrow import is_plain_arrow
from app.tables.columns import arrow_array
from app.tables.compression import decompress
from app.tables.features import Features, choose_features, match_features
from app.tables.formats import MEDIA_TYPES, read_table
from app.tables.json_tables import table_from_json
from app.tables.labels import LONGEST_LABEL, label_values
from app.tables.names import LONGEST_NAME, numbered
from app.tables.options import Limits, ReadOptions
from app.tables.table import Table
from app.tables.writing import to_arrow, write_json, write_table

__all__ = [
    "LONGEST_LABEL",
    "LONGEST_NAME",
    "MEDIA_TYPES",
    "Features",
    "Limits",
    "ReadOptions",
    "Table",
    "arrow_array",
    "choose_features",
    "decompress",
    "is_plain_arrow",
    "label_values",
    "match_features",
    "numbered",
    "read_table",
    "table_from_json",
    "to_arrow",
    "write_json",
    "write_table",
]
