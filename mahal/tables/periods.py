"""Convert dates that a file stores as a count of days, months or quarters."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mahal.tables.columns import arrow_array, copy_numbers

# For each frequency of pandas, old names too: NumPy's unit, and how many of those a period is.
_FREQUENCIES = {"Y": ("M", 12), "A": ("M", 12), "Q": ("M", 3), "W": ("D", 7), "min": ("m", 1), "T": ("m", 1)}
_FREQUENCIES |= {"H": ("h", 1), "S": ("s", 1), "L": ("ms", 1), "U": ("us", 1), "N": ("ns", 1)}
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# Where period 0 begins, in its unit from 1970, if years or weeks end with this month or day.
_STARTS = {name: at - 11 for at, name in enumerate(_MONTHS)} | {name: at - 10 for at, name in enumerate(_DAYS)}


def dates(counts: NDArray[Any], unit: str, origin: str = "1970") -> pa.ChunkedArray:
    """Return timestamps for counts, of shape (rows,), of a NumPy `unit` from `origin`. NaN gives null."""
    with np.errstate(all="ignore"):
        times = np.array(origin, f"M8[{unit}]") + np.rint(counts).astype(f"m8[{unit}]")
    milliseconds = np.ma.array(times.astype("M8[ms]").view(np.int64), mask=~np.isfinite(counts))
    return pa.chunked_array([arrow_array(milliseconds).view(pa.timestamp("ms"))])


def with_periods_as_dates(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """Return a column of pandas' periods as the dates on which they start, and any other unchanged.

    Arrow knows periods as a type only once pandas has registered it. Until then they are integers.
    """
    if getattr(column.type, "extension_name", None) == "pandas.period":
        details = column.type.__arrow_ext_serialize__()
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], pa.int64())
    elif (field.metadata or {}).get(b"ARROW:extension:name") in (b"pandas.period", b"pandas_period"):
        details = field.metadata.get(b"ARROW:extension:metadata", b"")
    else:
        return column
    name, _, end = json.loads(details)["freq"].lstrip("0123456789").partition("-")
    ordinals = np.empty(len(column))
    copy_numbers(column, ordinals)
    if name == "B":  # Business days come five to a week, and count from a Thursday.
        return dates(ordinals + 2 * np.floor((ordinals + 3) / 5), "D")
    unit, step = _FREQUENCIES.get(name, (name, 1))
    return dates(ordinals * step + _STARTS.get(end, 0), unit)
