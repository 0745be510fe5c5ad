"""Read SPSS and Stata files. pyreadstat gives their declared missing values as None."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mahal.arrays import Floats
from mahal.errors import UnreadableError, UnsupportedFormatError, quoted
from mahal.tables.columns import Column, compacted, concatenated
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.periods import dates
from mahal.tables.table import Table

# pyreadstat makes a Python object of each cell, at 32 bytes, so a batch takes about 130 MB.
_BATCH_CELLS = 2**22
# Variables that share so many labels are the items of a rating scale, whose order few files state.
FEWEST_SCALE_POINTS, FEWEST_SCALE_ITEMS = 4, 3
# A few codes with no label are errors among the labels.
LEAST_LABELLED_SHARE = 0.95
# Shorter texts are not worth measuring one by one.
_SHORT = 64
_LONG_TEXT = re.compile(rb"[^\0]{%d,}" % _SHORT)
# For each display format of a date: NumPy's unit, how many of those a step is, and the date that is stored as 0.
# pyreadstat leaves periods as numbers, and fails on a date past the year 9999, so its own conversion is not used.
_CALENDARS = {
    r"(?:[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*": ("ms", 1000, "1582-10-14"),
    r"%-?t[cC].*": ("ms", 1, "1960"),
    r"%-?t?d.*": ("D", 1, "1960"),
    r"%-?tm.*": ("M", 1, "1960"),
    r"%-?tq.*": ("M", 3, "1960"),
    r"%-?th.*": ("M", 6, "1960"),
    r"%-?ty.*": ("Y", 1, "0000"),
}


def read_statistical(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Read a .sav or .dta file in batches, each of which is checked against the limits."""
    metadata = _read(body, options, metadataonly=True)[1]
    names = metadata.column_names
    limits.check_shape(metadata.number_rows or 0, len(names))
    texts = [name for name in names if metadata.readstat_variable_types[name] == "string"]
    longest = _longest_strl(body)
    row_bytes = sum(metadata.variable_storage_width[name] or longest for name in texts)
    size = max(1, min(_BATCH_CELLS // max(1, len(names)), limits.max_bytes // max(1, row_bytes)))
    parts: list[list[Column]] = [[] for _ in names]
    n_rows = n_bytes = 0
    while names:  # An SPSS file need not state its count of rows.
        batch = _read(body, options, row_offset=n_rows, row_limit=size)[0]
        count = len(batch[names[0]])
        n_rows += count
        n_bytes += sum(len(cell) for name in texts for cell in batch[name] if cell)
        limits.check_shape(n_rows, len(names))
        limits.check_bytes(n_bytes, "The table's text")
        for part, name in zip(parts, names, strict=True):
            part.append(_column(batch[name], metadata.original_variable_types[name], options.is_verbatim(name)))
        if count < size or n_rows == metadata.number_rows:
            break
    table = Table.from_columns(list(map(concatenated, parts)), options.columns or names)
    table.coded = frozenset(at for at, name in enumerate(names) if _holds_codes(table.columns[at], name, metadata))
    return table


def _holds_codes(column: Column, name: str, metadata: Any) -> bool:
    """Tell whether a variable has labels for its numbers, and no order: none is stated, and it is no rating."""
    labelled = metadata.variable_value_labels.get(name)
    if not (labelled and isinstance(column, np.ndarray)) or metadata.variable_measure.get(name) in ("ordinal", "scale"):
        return False
    n_alike = sum(other == labelled for other in metadata.variable_value_labels.values())
    is_scale = len(labelled) >= FEWEST_SCALE_POINTS and n_alike >= FEWEST_SCALE_ITEMS
    n_present = np.count_nonzero(~np.isnan(column))
    n_labelled = np.count_nonzero(np.isin(column, list(labelled)))
    return not is_scale and bool(n_labelled >= LEAST_LABELLED_SHARE * n_present)


def _longest_strl(body: bytes) -> int:
    """Return an upper bound on the length of a Stata file's long texts.

    Stata stores such a text once for all its rows, states no width for it, and ends it with a NUL.
    """
    start = body.find(b"<strls>") if body.startswith(b"<stata_dta>") else len(body)
    return max((found.end() - found.start() for found in _LONG_TEXT.finditer(body, start)), default=_SHORT)


def _read(body: bytes, options: ReadOptions, **how: Any) -> tuple[Any, Any]:
    """Call pyreadstat, and return the columns and the metadata."""
    try:
        import pyreadstat
    except ImportError:
        raise UnsupportedFormatError(
            "SPSS and Stata files need pyreadstat. Install mahalanobis-service[spss], or save the table as CSV."
        ) from None
    read = pyreadstat.read_sav if body.startswith(b"$FL") else pyreadstat.read_dta
    try:
        return read(
            io.BytesIO(body), output_format="dict", disable_datetime_conversion=True, encoding=options.encoding, **how
        )
    except (pyreadstat.ReadstatError, UnicodeError) as error:
        if not isinstance(error, UnicodeError) and not re.search("encoding|character set", str(error)):
            raise
        raise UnreadableError(
            f"The file's text cannot be decoded: {quoted(error, 120)}. Name its encoding, as in encoding=cp1252."
        ) from None


def _column(values: Sequence[Any], display: str | None, verbatim: bool) -> Column:
    """Return a variable's values as a column, which has dates if its `display` format says so."""
    if re.fullmatch(r"%-?tw.*", display or ""):
        return dates(_stata_weeks_as_days(np.array(values, np.float64)), "D")
    for form, (unit, step, origin) in _CALENDARS.items():
        if re.fullmatch(form, display or ""):
            return dates(np.array(values, np.float64) * step, unit, origin)
    if verbatim:  # SPSS stores every number as a float, and an id such as 7 must not become 7.0.
        values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    return compacted(values, verbatim)


@np.errstate(invalid="ignore")  # A missing week stays NaN.
def _stata_weeks_as_days(weeks: Floats) -> Floats:
    """Return each week's first day, counted from 1970. Stata's years have 52 weeks, which start from 1 January."""
    years, week = np.divmod(np.floor(weeks), 52)
    new_years = np.datetime64("1960") + years.astype("m8[Y]")
    return np.asarray(new_years.astype("M8[D]").astype(np.int64) + 7 * week)
