"""The result of detect and score."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast, get_args

import numpy as np
import pyarrow as pa

from mahal import notes as all_notes
from mahal.arrays import Floats, Indices, Mask, smallest
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import NullDistribution
from mahal.errors import InvalidOptionError, TooLargeError
from mahal.explain.explanations import Explanations
from mahal.limits import MOST_EXPLAINED_CELLS, require_modest_text
from mahal.notes import Note
from mahal.options import Cutoff, ScoreOptions, ScoresFormat
from mahal.populations.groups import Membership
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

    from mahal.model import Model

# Reasons are found for this many cells at a time, so there is no limit on them.
REASONED_CELLS = 2**17


class Judgement(NamedTuple):
    """Of one population's rows. `null` is that of its complete rows.

    If a row's explanation depends on other rows, `explain` gives it, from its position in the table and its values.
    """

    distances: RowDistances
    p_values: Floats
    null: NullDistribution
    explain: Callable[[Indices, Floats], Floats] | None = None


class Matched(NamedTuple):
    """A table, its values of a model's features, and the population and the id of each row."""

    table: Table
    values: Floats
    membership: Membership
    ids: pa.Array | None
    notes: tuple[Note, ...]


class ScoredRows(NamedTuple):
    """What explanations and charts need. `is_training` says that the model was fitted on these very rows."""

    model: "Model"
    values: Floats
    membership: Membership
    judgements: Mapping[int, Judgement]
    is_training: bool

    def explain(self, rows: Indices, squares: Floats) -> Explanations:
        features, populations = self.model.features, self.model.populations
        if len(rows) * len(features) > MOST_EXPLAINED_CELLS:
            raise TooLargeError(
                f"{len(rows):,} rows are too many to explain. "
                f"Ask for the farthest with top={MOST_EXPLAINED_CELLS // len(features)} or less."
            )
        require_modest_text(len(rows) * sum(map(len, features)))
        values, membership = self.values[rows], self.membership.among(rows, len(self.values))

        def of_population(number: int, own: Floats) -> Floats:
            in_context = self.judgements[number].explain
            return in_context(rows[membership.rows[number]], own) if in_context else populations[number].explain(own)

        parts = membership.map(of_population, values)
        return Explanations.of(
            rows,
            features,
            values,
            squares[rows],
            membership.join(parts, (len(rows), 5, len(features))),
            self.model.has_subspaces,
        )

    def cutoffs(self, asked: Cutoff | None) -> set[Cutoff]:
        """Return the cutoffs that judged the rows. Unless one was asked for, each group has its own."""
        return {asked or self.model.populations[number].cutoff for number in self.judgements}

    def classical_distances(self) -> Floats:
        """Under the plain mean and covariance of these same rows, for comparison."""

        def of_population(number: int, rows: Floats) -> Floats:
            rows = self.model.populations[number].transformed(rows)
            return measure(Gaussian.of(RowSource.of(rows, self.model.features).moments), rows).squares

        return np.sqrt(self.membership.join(self.membership.map(of_population, self.values), (len(self.values),)))


@dataclass(eq=False, repr=False)
class Scores(Result):
    """How unusual each row of a table is.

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
    threshold, threshold_squared : float or None
        The cutoff for complete rows. None when each group has its own.
    t2, q, q_threshold : ndarray, ndarray, float, or None
        From a pca model: each row's squared distance within the components and off them. A row is flagged when
        `t2` passes `threshold_squared`, or `q` passes `q_threshold`.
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
    model_name: str | None = None
    version: int | None = None
    model: "Model | None" = None
    id: pa.Array | None = None
    group: pa.Array | None = None
    index: Any = None
    scored_rows: ScoredRows | None = None
    table: Table | None = None
    source_row: Indices | None = None
    kept: Kept | None = None
    lof: Floats | None = None
    t2: Floats | None = None
    q: Floats | None = None
    q_threshold: float | None = None
    explanations: Explanations | None = None
    episodes: Sequence[dict[str, Any]] | None = None
    stream_row: int | None = None
    times: Times | None = None
    is_outlier: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.is_outlier = self.p_value < self.alpha
        self._flagged: Indices = self.is_outlier.nonzero()[0]

    @classmethod
    def of(
        cls,
        model: "Model",
        rows: Matched,
        judgements: Mapping[int, Judgement],
        options: ScoreOptions,
        is_training: bool = False,
    ) -> Self:
        table, values, membership, ids, notes = rows
        alpha, shape = options.alpha or model.alpha, (len(values),)
        if gappy := [each.distances for each in judgements.values() if each.distances.n_gappy]:
            n_empty = sum(int(np.isnan(each.squares).sum()) for each in gappy)
            columns = all_notes.columns_with_gaps(model.features, np.isnan(values).sum(axis=0).tolist())
            told = {note.code for note in notes}
            on_gaps = all_notes.on_gaps(sum(each.n_gappy for each in gappy) - n_empty, n_empty, columns)
            notes += tuple(note for note in on_gaps if note.code not in told)
        if kept := Kept.of_scored(table, options.keep, model.features) if options.keep else None:
            notes, table = notes + kept.notes, model.read_settings.applied_to(table)
        scores = cls(
            membership.join({number: each.distances.squares for number, each in judgements.items()}, shape),
            membership.join({number: each.p_values for number, each in judgements.items()}, shape),
            alpha,
            options.cutoff or model.cutoff,
            None if model.groups else judgements[0].null.threshold_squared(alpha),
            model.features,
            notes,
            options,
            model.name,
            model.version,
            model,
            ids,
            membership.labels,
            table.frame_index,
            ScoredRows(model, values, membership, judgements, is_training),
            table,
            table.source_rows,
            kept,
        )
        if model.has_subspaces:
            parts = {at: own for at, each in judgements.items() if (own := each.distances.t2_and_q) is not None}
            scores.t2, scores.q = membership.join(parts, (len(values), 2)).T.copy()
            if scores.threshold_squared:
                scores.q_threshold = model.populations[0].q_limit(scores.threshold_squared)
        if options.explain:
            scores.explanations = scores.explain(scores.outliers)
        return scores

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
        return self._flagged if self.options.top is None else self.farthest(self.options.top)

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
        """A row with no score is among the normal ones, so that a cleaned table loses only what was flagged."""
        if self.options.rows == "all":
            return None
        return self.outliers if self.options.rows == "flagged" else np.flatnonzero(~self.is_outlier)

    @cached_property
    def reasons(self) -> list[str]:
        """Why each of `outliers` is flagged, in words."""
        if self.explanations is not None:
            return self.explanations.reasons
        rows, step = self.outliers, max(REASONED_CELLS // len(self.features), 1)
        return [reason for at in range(0, len(rows), step) for reason in self.explain(rows[at : at + step]).reasons]

    def reasons_by_row(self) -> pa.Array:
        """With null for the rows that are not among `outliers`."""
        places = np.full(self.n_rows, len(self.reasons))
        places[self.outliers] = np.arange(len(self.reasons))
        return text_array([*self.reasons, None]).take(arrow_array(places))

    @property
    def row_word(self) -> str:
        """What a person calls the numbers that `row_number` gives."""
        return self.table.line_word if self.table and self.table.line_of else "row"

    def row_number(self, row: int) -> int:
        """As an editor shows it, if the table came from a file that has lines or sheet rows."""
        return self.table.line_of(row) if self.table and self.table.line_of else row

    def farthest(self, count: int, among: Mask | None = None) -> Indices:
        """Flagged rows, or those `among` others, farthest first."""
        rows = self._flagged if among is None else np.flatnonzero(among)
        if 0 < count < len(rows):
            rows = rows[smallest(-self.distance_squared[rows], count)]
        return rows[np.argsort(-self.distance_squared[rows], kind="stable")[:count]]

    def explain(self, rows: Indices | Mask) -> Explanations:
        """Of the rows at these positions or under this mask, flagged or not."""
        positions = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows, np.intp)
        return self.require_rows().explain(positions, self.distance_squared)

    def require_rows(self) -> ScoredRows:
        if self.scored_rows is None:
            raise InvalidOptionError("These scores came from a service. Ask it, with explain=True or Client.report.")
        return self.scored_rows

    def to_document(self) -> dict[str, Any]:
        document = self._summary()
        document |= self._of_method()
        document["outliers"] = self.outliers
        document |= self.row_lists() if self.options.rows == "all" else self._chosen(self.row_lists())
        if self.kept:
            document["kept"] = self.kept_columns((), self.rows, "columns")
        if self.explanations is not None:
            document["explanations"] = self.explanations[:]
        if self.model and (self.scored_rows is None or self.scored_rows.is_training):
            document["fit"] = self.model.to_document()
        document["notes"] = self.notes
        return document

    def to_columns(self, typing: Typing = "columns", first: Mapping[str, Column] | None = None) -> dict[str, Any]:
        """The `first` columns and the rows' numbers and labels, then the kept columns, then the results."""
        results = {**(first or {}), **self._results()}
        leading = {name: results[name] for name in (*(first or ()), "row", "id", "group") if name in results}
        return leading | self.kept_columns(results, self.rows, typing) | results

    def kept_columns(self, results: Collection[str], rows: Indices | None, typing: Typing) -> dict[str, Column]:
        return self.kept.beside(results, self.table, rows, typing) if self.kept and self.table else {}

    def to_pandas(self) -> "pd.DataFrame":
        frame = super().to_pandas()
        if self.kept and (source := self.kept.frame) is not None:  # Arrow lacks some of pandas' types.
            for name, at in zip(self.kept.names_beside(self._results()), self.kept.positions, strict=True):
                if at < source.shape[1]:
                    frame[name] = source.iloc[slice(None) if self.rows is None else self.rows, at].array
                else:  # A level of the index, which the frame has already.
                    del frame[name]
        return frame

    def metadata(self) -> dict[str, Any]:
        return self._summary() | self._of_method() | {"features": self.features, "notes": self.notes}

    def encode(self, form: str) -> bytes:
        """Also as a chart, in `svg` or `png`, as the report, in `html`, and as a workbook, in `xlsx`."""
        if form == "json":  # First, as a short score's time shows every step.
            return write_json(self.to_document())
        if form in ("html", "svg", "png"):
            from mahal.report.pictures import draw  # Loads the plotting library.

            return draw(self, cast(Any, form))
        if form == "xlsx":
            from mahal.report.workbook import workbook

            return workbook(self)
        if form == "csv" and self.kept and self.table:
            columns = self.to_columns("text")
            return write_csv_like(self.table, columns) if self.table.delimiter else write_table(columns, "csv", {})
        return super().encode(form)

    def _frame_index(self) -> Any:
        return self.index if self.rows is None else self.index[self.rows]

    def _results(self) -> dict[str, Any]:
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
        if self.rows is None:
            return lists
        chosen = {"row": self.rows} | {name: taken(each, self.rows) for name, each in lists.items()}
        return chosen | {"reason": self.reasons} if self.options.rows == "flagged" else chosen

    def _of_method(self) -> dict[str, Any]:
        if self.episodes is None:
            return {} if self.t2 is None else {"q_threshold": self.q_threshold}
        return {"episodes": list(self.episodes)} | ({} if self.stream_row is None else {"stream_row": self.stream_row})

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
        """Of every row, whatever `rows` says."""
        lists: dict[str, Any] = {}
        if self.id is not None:
            lists["id"] = self.id
        if self.group is not None:
            lists["group"] = self.group
        lists["distance"], lists["distance_squared"] = self.distance, self.distance_squared
        lists["p_value"], lists["is_outlier"] = self.p_value, self.is_outlier
        if self.notes and not self.is_scored.all():  # A row with no score always has a note.
            lists["is_outlier"] = np.ma.masked_array(self.is_outlier, ~self.is_scored)
        if self.t2 is not None:
            lists["t2"], lists["q"] = self.t2, self.q
        if self.lof is not None:
            lists["lof"] = self.lof
        if self.source_row is not None:
            lists["source_row"] = self.source_row
        return lists
