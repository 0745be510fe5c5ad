"""The result of detect and score."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from app.errors import TooLargeError
from app.notes import Note
from app.service.documents import document_of
from app.service.groups import require_modest_text
from app.service.model import Model
from app.service.options import ScoreOptions
from app.stats.arrays import Floats, Indices, Mask, Selection
from app.stats.choices import Cutoff
from app.stats.explanations import Explanation, explain
from app.stats.laws import Law
from app.tables import arrow_array

MOST_EXPLAINED_CELLS = 2_000_000


@dataclass
class Scores:
    """Arrays have an entry for each row, NaN where it has no score.

    `laws` and `rows` have an entry for each population that has rows, under its position in the model: the law
    that its complete rows are judged by, and which rows those are.
    """

    model: Model
    options: ScoreOptions
    alpha: float
    cutoff: Cutoff
    values: Floats
    squares: Floats
    p_values: Floats
    laws: Mapping[int, Law]
    rows: Mapping[int, Selection]
    notes: tuple[Note, ...]
    is_training: bool = False
    ids: pa.Array | None = None
    groups: pa.Array | None = None
    lof: Floats | None = None

    def __post_init__(self) -> None:
        self.is_outlier: Mask = self.p_values < self.alpha
        self.flagged: Indices = self.is_outlier.nonzero()[0]

    @property
    def threshold_squared(self) -> float | None:
        """None when each group has its own."""
        return None if self.model.group_by else self.laws[0].threshold_squared(self.alpha)

    @cached_property
    def population_of(self) -> Indices:
        """For each row, the position of its population in the model, or -1."""
        numbers = np.full(len(self.squares), -1)
        for number, rows in self.rows.items():
            numbers[rows] = number
        return numbers

    def farthest(self, count: int | None = None) -> Indices:
        """Flagged rows, farthest first."""
        return self.flagged[np.argsort(-self.squares[self.flagged], kind="stable")[:count]]

    def explain(self, rows: Indices) -> Explanation:
        """Of rows that have a score."""
        shape = len(rows), len(self.model.features)
        if shape[0] * shape[1] > MOST_EXPLAINED_CELLS:
            raise TooLargeError(
                f"{shape[0]:,} flagged rows are too many to explain. "
                f"Ask for the farthest with top={MOST_EXPLAINED_CELLS // shape[1]} or less."
            )
        require_modest_text(shape[0] * sum(map(len, self.model.features)))
        whole, numbers = Explanation(np.empty(shape), np.empty(shape)), self.population_of[rows]
        for number in np.unique(numbers):
            own = numbers == number
            part = explain(self.model.populations[number].fit.gaussian, self.values[rows[own]])
            whole.contributions[own], whole.expected[own] = part
        return whole

    def explanations(self, rows: Indices) -> list[dict[str, Any]]:
        """For each row, the features that it has, largest contribution first."""
        contributions, expected = self.explain(rows)
        order = np.argsort(-contributions, axis=1, kind="stable")
        names = np.broadcast_to(np.array(self.model.features, object), order.shape)
        parts = [np.take_along_axis(each, order, 1) for each in (names, self.values[rows], expected, contributions)]
        return [
            {
                "row": row,
                "features": [
                    {"name": name, "value": value, "expected": usual, "contribution": contribution}
                    for name, value, usual, contribution in zip(*(each[at].tolist() for each in parts), strict=True)
                    if value == value
                ],
            }
            for at, row in enumerate(rows.tolist())
        ]

    def summary(self) -> dict[str, Any]:
        """What holds for all rows."""
        squared = self.threshold_squared
        return {
            "model": self.model.name,
            "version": self.model.version,
            "alpha": self.alpha,
            "cutoff": self.cutoff,
            "threshold": squared and squared**0.5,
            "threshold_squared": squared,
            "n_rows": len(self.squares),
            "n_outliers": len(self.flagged),
        }

    def document(self) -> dict[str, Any]:
        """The JSON form."""
        listed = self._listed()
        document = self.summary()
        document["outliers"] = listed
        self._add_row_lists(document)
        if self.options.explain:
            document["explanations"] = self.explanations(listed)
        if self.is_training:
            document["fit"] = document_of(self.model)
        document["notes"] = self.notes
        return document

    def columns(self) -> dict[str, Any]:
        """The table form. With `explain`, it names the main cause of each listed flag."""
        columns: dict[str, Any] = {}
        self._add_row_lists(columns)
        if self.options.explain:
            rows = self._listed()
            contributions, expected = self.explain(rows)
            main = np.nan_to_num(contributions, nan=-1).argmax(axis=1)
            causes = np.full(len(self.squares), len(self.model.features))
            causes[rows] = main
            columns["cause"] = arrow_array([*self.model.features, None]).take(arrow_array(causes))
            for name, cells in ("cause_value", self.values[rows]), ("cause_expected", expected):
                columns[name] = np.full(len(self.squares), np.nan)
                columns[name][rows] = cells[np.arange(len(rows)), main]
        return columns

    def metadata(self) -> dict[str, Any]:
        """What the table form has no column for."""
        return self.summary() | {"features": self.model.features, "notes": self.notes}

    def _listed(self) -> Indices:
        return self.flagged if self.options.top is None else self.farthest(self.options.top)

    def _add_row_lists(self, into: dict[str, Any]) -> None:
        if self.ids is not None:
            into["id"] = self.ids
        if self.groups is not None:
            into["group"] = self.groups
        into["distance"] = np.sqrt(self.squares)
        into["distance_squared"] = self.squares
        into["p_value"] = self.p_values
        # Only a result with notes can have rows with no score.
        is_gappy = bool(self.notes) and (unscored := np.isnan(self.p_values)).any()
        into["is_outlier"] = np.ma.masked_array(self.is_outlier, unscored) if is_gappy else self.is_outlier
        if self.lof is not None:
            into["lof"] = self.lof
