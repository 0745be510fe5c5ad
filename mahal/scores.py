"""Define the result of detect and score."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, cast, get_args

import numpy as np
import pyarrow as pa
from typing_extensions import TypeVar

from mahal.arrays import Floats, Indices, Mask, smallest
from mahal.errors import InvalidOptionError
from mahal.explain.explanations import Explanations
from mahal.explain.scored_rows import ScoredRows
from mahal.explain.suspects import Suspect
from mahal.explain.wrong_numbers import suspect_cells
from mahal.notes import Note
from mahal.options import Cutoff, ScoreOptions, ScoresFormat
from mahal.populations.parameters import Parameters
from mahal.populations.writing import write_document
from mahal.results import Result
from mahal.tables import (
    Column,
    Kept,
    Table,
    Times,
    Typing,
    arrow_array,
    taken,
    text_array,
    write_csv_like,
    write_json,
    write_table,
)

if TYPE_CHECKING:
    import pandas as pd

# `mahal.Model` makes scores, so this module cannot import it. Its methods put it in here.
ModelT = TypeVar("ModelT", bound=Parameters, default=Parameters, covariant=True)
Encoder: TypeAlias = Callable[["Scores"], bytes]

# Reasons are found for this many cells at a time, so there is no limit on them.
CELLS_PER_REASON_BATCH = 2**17


class Received(NamedTuple):
    """Holds what a service has said of the flagged rows, which a client cannot work out for itself."""

    explanations: Explanations | None
    reasons: list[str] | None
    suspects: list[Suspect] | None


@dataclass(eq=False, repr=False)
class Scores(Result, Generic[ModelT]):
    """Tells how unusual each row of a table is.

    Attributes
    ----------
    distance, distance_squared, p_value : ndarray of shape (n_rows,)
        In input order, with NaN for a row that cannot be scored.
    is_outlier : ndarray of shape (n_rows,)
        Whether `p_value < alpha`.
    outliers : ndarray
        The positions of the flagged rows. With `top`, those of the farthest, farthest first.
    explanations : Explanations or None
        Those of `outliers`, if `explain` was asked for.
    cells : list of dict
        The suspect cells of `outliers`, least likely first. With the option `cells`, tables have a line for each.
    threshold, threshold_squared : float or None
        The cutoff for complete rows. None when each group has its own.
    t2, q, q_threshold : ndarray, ndarray, float, or None
        From a pca model: each row's squared distance within the components and off them. A row is flagged when
        `t2` passes `threshold_squared`, or `q` passes `q_threshold`.
    mode : ndarray or None
        From a model with several modes: the number of each row's own, from 0 by falling size.
    columns, sections : mapping
        What the model's kind of density adds to the result, by name: a number for each row, such as `t2`, and a
        part of the whole, such as `episodes`.
    id, group : pyarrow.Array or None
        Each row's id and group.
    rows : ndarray or None
        The positions of the rows that the option `rows` chose for `to_pandas`, `to_arrow` and `save`, or None for
        all. The arrays here always have every row.
    source_row : ndarray or None
        Each row's number with the skipped empty rows counted, if any lay among the data.
    episodes : sequence of dict or None
        From a series model: the stretches of flagged rows, each with its `start`, `end` and `reason`.
    stream_row : int or None
        How many rows a stream had before these. Its episodes count rows from its first.
    is_repeat : bool
        Whether a stream took the batch for a retry of its last.
    model : Model or None
        The one that was used or fitted. A client's `score` has only its `model_name` and `version`.
    notes : tuple of Note

    Examples
    --------
    >>> import mahal
    >>> model = mahal.load({"mean": [0, 0], "covariance": [[1, 0], [0, 1]]})
    >>> scores = model.score([[0, 1], [3, 4]], explain=True)
    >>> scores.to_pandas()[["distance", "is_outlier", "cause"]]
       distance  is_outlier cause
    0       1.0       False   NaN
    1       5.0        True    x2
    """

    formats = get_args(ScoresFormat)
    noun = "scores"

    distance_squared: Floats
    p_value: Floats
    alpha: float
    cutoff: Cutoff
    threshold_squared: float | None
    features: tuple[str, ...]
    notes: tuple[Note, ...]
    options: ScoreOptions
    # The formats that are drawn from scores, such as the report, which this module does not know.
    encoders: Mapping[str, Encoder]
    columns: Mapping[str, Floats]
    sections: Mapping[str, Any]
    model_name: str | None = None
    version: int | None = None
    model: ModelT | None = None
    id: pa.Array | None = None
    group: pa.Array | None = None
    index: Any = None
    source_row: Indices | None = None
    table: Table | None = None
    kept: Kept | None = None
    source: ScoredRows | Received | None = None
    times: Times | None = None
    is_repeat: bool = False
    is_outlier: Mask = field(init=False)
    explanations: Explanations | None = field(init=False)

    def __post_init__(self) -> None:
        self.is_outlier = self.p_value < self.alpha
        self._flagged: Indices = self.is_outlier.nonzero()[0]
        if isinstance(self.source, Received):
            self.explanations = self.source.explanations
        else:
            self.explanations = self.explain(self.outliers) if self.options.explain else None

    def __repr__(self) -> str:
        return f"<Scores: {self.n_outliers:,} of {self.n_rows:,} rows flagged at alpha {self.alpha:g} ({self.cutoff})>"

    def __len__(self) -> int:
        return self.n_rows

    @property
    def n_rows(self) -> int:
        return len(self.p_value)

    @property
    def n_outliers(self) -> int:
        return len(self._flagged)

    @property
    def outliers(self) -> Indices:
        return list_outliers(self._flagged, self.distance_squared, self.options.top)

    @property
    def t2(self) -> Floats | None:
        return self.columns.get("t2")

    @property
    def q(self) -> Floats | None:
        return self.columns.get("q")

    @property
    def mode(self) -> Indices | None:
        return cast("Indices | None", self.columns.get("mode"))

    @property
    def lof(self) -> Floats | None:
        return self.columns.get("lof")

    @property
    def q_threshold(self) -> float | None:
        return self.sections.get("q_threshold")

    @property
    def episodes(self) -> Sequence[dict[str, Any]] | None:
        return self.sections.get("episodes")

    @property
    def stream_row(self) -> int | None:
        return self.sections.get("stream_row")

    @property
    def distance(self) -> Floats:
        return np.sqrt(self.distance_squared)

    @property
    def threshold(self) -> float | None:
        return self.threshold_squared and self.threshold_squared**0.5

    @cached_property
    def is_scored(self) -> Mask:
        return ~np.isnan(self.p_value)

    @cached_property
    def rows(self) -> Indices | None:
        """Return the chosen rows. One with no score counts as normal, so a cleaned table loses only flagged rows."""
        if self.options.rows == "all":
            return None
        return self.outliers if self.options.rows == "flagged" else np.flatnonzero(~self.is_outlier)

    @cached_property
    def reasons(self) -> list[str]:
        """Return why each of `outliers` is flagged, in words."""
        if isinstance(self.source, Received) and self.source.reasons is not None:
            return self.source.reasons
        if self.explanations is not None:
            return self.explanations.reasons
        return [reason for each in self.explained_in_batches(self.outliers) for reason in each.reasons]

    @cached_property
    def suspects(self) -> list[Suspect]:
        """Return the suspect cells of `outliers`, least likely first."""
        if isinstance(self.source, Received) and self.source.suspects is not None:
            return self.source.suspects
        rows = self.require_rows()
        found = []
        for explained in self.explained_in_batches(self.outliers):
            found += suspect_cells(rows, explained)
        return sorted(found, key=lambda cell: (cell.p_value, cell.row))

    @property
    def cells(self) -> list[dict[str, Any]]:
        return [each.to_document() for each in self.suspects]

    def explained_in_batches(self, rows: Indices) -> Iterator[Explanations]:
        """Explain the rows at these positions a batch at a time, which bounds a wide table's memory."""
        step = max(CELLS_PER_REASON_BATCH // len(self.features), 1)
        return (self.explain(rows[at : at + step]) for at in range(0, len(rows), step))

    def reasons_by_row(self) -> pa.Array:
        """Return a reason for each row, with null for those that are not among `outliers`."""
        places = np.full(self.n_rows, len(self.reasons))
        places[self.outliers] = np.arange(len(self.reasons))
        return text_array([*self.reasons, None]).take(arrow_array(places))

    @property
    def row_word(self) -> str:
        """Return what a person calls the numbers that `row_number` gives."""
        return self.table.line_word if self.table and self.table.line_of else "row"

    def row_number(self, row: int) -> int:
        """Return a row's number as an editor shows it, if the table came from a file that has lines or sheet rows."""
        return self.table.line_of(row) if self.table and self.table.line_of else row

    def farthest(self, count: int, among: Mask | None = None) -> Indices:
        """Return the positions of the farthest flagged rows, or of the farthest `among` others, farthest first."""
        return list_outliers(self._flagged if among is None else np.flatnonzero(among), self.distance_squared, count)

    def explain(self, rows: Indices | Mask) -> Explanations:
        """Explain the rows at these positions or under this mask, flagged or not."""
        positions = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows, np.intp)
        return self.require_rows().explain(positions)

    def require_rows(self) -> ScoredRows:
        """Return the rows that were scored. Raise if a service scored them, as only it has them."""
        if not isinstance(self.source, ScoredRows):
            raise InvalidOptionError("These scores came from a service. Ask it, with explain=True or Client.report.")
        return self.source

    def to_document(self) -> dict[str, Any]:
        document = self._summary()
        document |= self._plain_sections()
        document["outliers"] = self.outliers
        document |= self.row_lists() if self.options.rows == "all" else self._chosen(self.row_lists())
        if self.kept:
            document["kept"] = self.kept_columns((), self.rows, "columns")
        if self.explanations is not None:
            document["explanations"] = self.explanations[:]
        if self.options.cells:
            document["cells"] = self.cells
        if self.model and (not isinstance(self.source, ScoredRows) or self.source.is_training):
            document["fit"] = write_document(self.model)
        document["notes"] = self.notes
        return document

    def to_columns(self, typing: Typing = "columns") -> dict[str, Any]:
        return self.cell_columns(typing) if self.options.cells else self.row_columns(typing)

    def cell_columns(self, typing: Typing) -> dict[str, Any]:
        """Return a line for each suspect cell. A column may mix numbers and labels, so only a workbook types them."""
        rows = np.array([each.row for each in self.suspects], np.intp)
        leading: dict[str, Any] = {"row": rows} | ({} if self.id is None else {"id": taken(self.id, rows)})
        results: dict[str, Any] = {}
        for name in "column", "kind", "value", "expected", "suggestion":
            cells = [getattr(each, name) for each in self.suspects]
            results[name] = cells if typing == "cells" else text_array(list(map(_as_text, cells)))
        results["p_value"] = np.array([each.p_value for each in self.suspects])
        return leading | self.kept_columns(leading | results, rows, typing) | results

    def row_columns(self, typing: Typing) -> dict[str, Any]:
        """Return the rows' numbers and labels, then the kept columns, then the results."""
        lines = self._lines() if self.options.lines or typing == "cells" else {}
        results = lines | self._results()
        if lines and self.options.lines:
            results.pop("row", None)
        # A person would take the first number for the one to look up, so `row` does not stand beside a line.
        leading = {name: results[name] for name in (*(lines or ["row"]), "id", "group") if name in results}
        columns = leading | self.kept_columns(results, self.rows, typing) | results
        if lines and "row" in columns:
            columns["row"] = columns.pop("row")
        return columns

    def kept_columns(self, results: Collection[str], rows: Indices | None, typing: Typing) -> dict[str, Column]:
        """Return the kept columns at these rows, under names that differ from those of the `results`."""
        return self.kept.beside(results, self.table, rows, typing) if self.kept and self.table else {}

    def to_pandas(self) -> "pd.DataFrame":
        if self.options.cells:
            return cast("pd.DataFrame", self.to_arrow().to_pandas())
        frame = super().to_pandas()
        if self.kept and self.kept.frame is not None:  # Arrow lacks some of pandas' types.
            source = self.kept.frame
            for name, at in zip(self.kept.names_beside(self._results()), self.kept.positions, strict=True):
                if at < source.shape[1]:
                    frame[name] = source.iloc[slice(None) if self.rows is None else self.rows, at].array
                else:  # A level of the index, which the frame has already.
                    del frame[name]
        return frame

    def metadata(self) -> dict[str, Any]:
        return self._summary() | self._plain_sections() | {"features": self.features, "notes": self.notes}

    def encode(self, form: str) -> bytes:
        """Return the bytes of a table, of a chart (`svg`, `png`), of the report (`html`) or of a workbook (`xlsx`)."""
        if form == "json":  # This comes first, as it is the path of small requests, where each test costs time.
            return write_json(self.to_document())
        if form in self.encoders:
            return self.encoders[form](self)
        if form == "csv" and self.kept and self.table:
            columns = self.to_columns("text")
            return write_csv_like(self.table, columns) if self.table.delimiter else write_table(columns, "csv", {})
        return super().encode(form)

    def _lines(self) -> dict[str, Indices]:
        """Return the column of the chosen rows' lines or sheet rows by its name, or nothing if the input has none."""
        if not (self.table and self.table.line_of):
            return {}
        rows = range(self.n_rows) if self.rows is None else self.rows.tolist()
        return {self.row_word.replace(" ", "_"): np.fromiter(map(self.table.line_of, rows), np.intp, len(rows))}

    def _frame_index(self) -> Any:
        return self.index if self.rows is None else self.index[self.rows]

    def _results(self) -> dict[str, Any]:
        """Return the result's columns for a table, with the causes and reasons, at the chosen rows."""
        lists = self.row_lists()
        if self.explanations is not None:
            lists |= self.explanations.main_causes(self.n_rows)
        if self.explanations is not None and self.kept and self.rows is None:
            lists["reason"] = self.reasons_by_row()
        if self.source_row is not None:  # Last, so that it moves no column that a program counts on.
            lists["source_row"] = lists.pop("source_row")
        lists = self._chosen(lists)
        return lists | {"reason": text_array(self.reasons)} if self.options.rows == "flagged" else lists

    def _chosen(self, lists: dict[str, Any]) -> dict[str, Any]:
        """Cut the columns down to the rows that the option `rows` chose, and add their positions."""
        if self.rows is None:
            return lists
        chosen = {"row": self.rows} | {name: taken(each, self.rows) for name, each in lists.items()}
        return chosen | {"reason": self.reasons} if self.options.rows == "flagged" else chosen

    def _plain_sections(self) -> dict[str, Any]:
        """Return the sections, with each sequence as a list that JSON can hold."""
        return {name: list(each) if isinstance(each, Sequence) else each for name, each in self.sections.items()}

    def _summary(self) -> dict[str, Any]:
        return {
            "model": self.model_name,
            "version": self.version,
            "alpha": self.alpha,
            "cutoff": self.cutoff,
            "threshold": self.threshold,
            "threshold_squared": self.threshold_squared,
            "n_rows": len(self.p_value),
            "n_outliers": len(self._flagged),
        }

    def row_lists(self) -> dict[str, Any]:
        """Return the result's columns for every row, whatever `rows` says."""
        lists: dict[str, Any] = {}
        if self.id is not None:
            lists["id"] = self.id
        if self.group is not None:
            lists["group"] = self.group
        lists["distance"] = self.distance
        lists["distance_squared"] = self.distance_squared
        lists["p_value"] = self.p_value
        lists["is_outlier"] = self.is_outlier
        if self.notes and not self.is_scored.all():  # A row with no score always has a note.
            lists["is_outlier"] = np.ma.masked_array(self.is_outlier, ~self.is_scored)
        lists |= self.columns
        if self.source_row is not None:
            lists["source_row"] = self.source_row
        return lists


def _as_text(cell: float | str | None) -> str | None:
    return f"{cell:.15g}" if isinstance(cell, float) else cell


def list_outliers(rows: Indices, squares: Floats, top: int | None) -> Indices:
    """Return these rows, or with `top` only so many, farthest first. `squares` are the distances of all rows."""
    if top is None:
        return rows
    if 0 < top < len(rows):
        rows = rows[smallest(-squares[rows], top)]
    return rows[np.argsort(-squares[rows], kind="stable")[:top]]
