"""Turn whatever a Python caller has into a `Table`: a frame, an array, Python values or a file."""

from mahal.tables.inputs.moments import covariance_fields, plain_document
from mahal.tables.inputs.python_values import is_pandas
from mahal.tables.inputs.reading import (
    ANY_TABLE,
    Data,
    Expected,
    as_scored_table,
    as_table,
    file_bytes,
    read_options,
    with_kept,
)
from mahal.tables.options import NO_LIMITS

__all__ = [
    "ANY_TABLE",
    "NO_LIMITS",
    "Data",
    "Expected",
    "as_scored_table",
    "as_table",
    "covariance_fields",
    "file_bytes",
    "is_pandas",
    "plain_document",
    "read_options",
    "with_kept",
]
