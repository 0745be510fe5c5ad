"""Read a column as labels, which are the same whichever format held them."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from mahal.arrays import Indices, Selection
from mahal.tables import Column, arrow_array, cells, spelling
from mahal.tables.packed import unpacked

# In letters. A longer text is no label.
LONGEST_KEPT = 60
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
# Arrow's calls have a fixed cost that fewer cells do not repay.
_FEWEST_ARROW_CELLS = 64


class Labels(NamedTuple):
    """Holds a column's different `texts`, and each row's position among them in the (n,) `codes`. No label is ""."""

    texts: list[str]
    codes: Indices

    @classmethod
    def of(cls, column: Column, missing: Sequence[str] = (), most: float = np.inf) -> Self | None:
        """Read a column. Return None if it has over `most` different cells, or cells that cannot be labels."""
        try:
            values, codes = _distinct(column, most)
        except (ValueError, OverflowError, LookupError, pa.ArrowException):
            return None
        if len(codes) < len(column):
            return None
        named = {text.strip().lower() for text in missing}
        positions: dict[str, int] = {}
        merged = [positions.setdefault(_label(value, named), len(positions)) for value in values]
        return cls(list(positions), codes if len(positions) == len(values) else np.array(merged)[codes])

    @property
    def counts(self) -> dict[str, int]:
        """Return how often each label occurs, the most frequent first."""
        counts = np.bincount(self.codes, minlength=len(self.texts)).tolist()
        pairs = [(text, count) for text, count in zip(self.texts, counts, strict=True) if text and count]
        return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))

    @property
    def come_in_runs(self) -> bool:
        """Tell whether the rows of each label follow one another, but for a few, as those of periods and lots do."""
        return bool(np.count_nonzero(np.diff(self.codes)) < 2 * len(self.texts))

    def subset(self, rows: Selection) -> "Labels":
        """Return the labels of some rows."""
        return Labels(self.texts, self.codes[rows])


def key_of(label: object) -> str:
    """Return the text by which a label is the same whether a file wrote 7, 7.0 or " 7". It is empty for no label."""
    if label is None or label != label:
        return ""
    text = normalize("NFC", str(label).strip())
    whole = _WHOLE_NUMBER.fullmatch(text)
    if whole:
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def _label(value: object, named_missing: set[str]) -> str:
    """Return a cell's label. Leading zeros do not count, as many programs drop them."""
    text = "" if isinstance(value, list | dict) else normalize("NFKC", key_of(value))
    if spelling.is_missing(text) or text.lower() in named_missing:
        return ""
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _distinct(column: Column, most: float) -> tuple[list[object], Indices]:
    """Return a column's values and each row's position among them, or nothing if over `most` are different."""
    if len(column) < _FEWEST_ARROW_CELLS:
        return list(cells(column)), np.arange(len(column))
    whole = unpacked(column) if isinstance(column, pa.ChunkedArray) else column
    array = arrow_array(whole)
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode(null_encoding="encode")
    if len(encoded.dictionary) > most:
        return [], np.empty(0, np.intp)
    if encoded.null_count:
        encoded = encoded.dictionary_decode().dictionary_encode(null_encoding="encode")
    return list(cells(encoded.dictionary)), np.from_dlpack(encoded.indices).astype(np.intp)
