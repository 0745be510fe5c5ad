"""Define what all results share: a JSON form, a table form, and the ways to write them."""

import os
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from mahal.arrays import Floats
from mahal.errors import InvalidOptionError, quoted
from mahal.notes import Note
from mahal.options import TableFormat
from mahal.tables import to_arrow, write_json, write_table

if TYPE_CHECKING:
    import pandas as pd


class Result(ABC):
    """The base class of results, which can be written as JSON or as a table.

    `index` is that of the pandas frame that the input came from, if any. `noun` names the result's file.
    """

    formats: ClassVar[tuple[str, ...]] = get_args(TableFormat)
    noun: ClassVar[str] = "result"
    index: Any = None

    @abstractmethod
    def to_document(self) -> dict[str, Any]:
        """Return the JSON form as a dictionary, with NumPy arrays in place of lists."""

    @abstractmethod
    def to_columns(self) -> dict[str, Any]:
        """Return the table form, as a dictionary of columns."""

    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """Return the values that the table form has no column for."""

    def to_arrow(self) -> pa.Table:
        """Return the table form as an Arrow table, with the other values in its schema's metadata."""
        return to_arrow(self.to_columns(), self._metadata_texts())

    def to_pandas(self) -> "pd.DataFrame":
        """Return the table form as a pandas frame, with the index of the input."""
        import pandas as pd

        columns = self.to_columns()
        index = None if self.index is None else self._frame_index()
        if columns and all(map(_is_plain_array, columns.values())):  # Arrow would change nothing of them.
            plain = pd.DataFrame(dict(enumerate(columns.values())), index)
            plain.columns = _column_labels(tuple(columns)).view()
            return plain
        table = to_arrow(columns, {})
        frame: pd.DataFrame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type == pa.bool_() and column.null_count:
                frame[name] = frame[name].astype("boolean")  # So that it still selects rows.
        return frame if index is None else frame.set_axis(index)

    def encode(self, form: str) -> bytes:
        """Return the result in one of `formats`, as the bytes that the service would answer with."""
        if form == "json":
            return write_json(self.to_document())
        if form in get_args(TableFormat):
            return write_table(self.to_columns(), cast(Any, form), {} if form == "csv" else self._metadata_texts())
        raise InvalidOptionError(f"There is no format {quoted(form)}. Use one of {', '.join(self.formats)}.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format that its extension names."""
        write_file(path, self.encode(Path(path).suffix.lower().removeprefix(".")))

    def _frame_index(self) -> Any:
        return self.index

    def _metadata_texts(self) -> dict[str, str]:
        """Return the metadata as strings: text as it is, and every other value as JSON."""
        present = {name: value for name, value in self.metadata().items() if value is not None}
        return {
            name: value if isinstance(value, str) else write_json(value).decode() for name, value in present.items()
        }


@dataclass(eq=False)
class Whitened(Result):
    """Rows in a model's own coordinates, where a row's length is its distance.

    `data` has shape (rows, columns), and is what `numpy.asarray` gives.
    """

    noun = "whitened"

    columns: list[str]
    data: Floats
    notes: tuple[Note, ...] = ()
    index: Any = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.data, dtype, copy=copy)

    def to_document(self) -> dict[str, Any]:
        return {"columns": self.columns, "data": self.data, "notes": self.notes}

    def to_columns(self) -> dict[str, Any]:
        return dict(zip(self.columns, self.data.T, strict=True))

    def metadata(self) -> dict[str, Any]:
        return {"notes": self.notes}


def _is_plain_array(column: object) -> bool:
    """Tell whether a column is a NumPy array of ordinary numbers, with no mask."""
    return type(column) is np.ndarray and column.dtype in (np.float64, np.int64, np.bool_)


@lru_cache(maxsize=16)
def _column_labels(names: tuple[str, ...]) -> "pd.Index":
    """Return names as a pandas index, which takes as long to make as the rest of a small frame. Use a view of it."""
    import pandas as pd

    return pd.Index(names)


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file through a temporary one beside it, so that a failure leaves any earlier file intact."""
    target = Path(path)
    if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
        target.write_bytes(content)
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(8)}.part")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
