"""Why rows are far: which features, with what values, and what was expected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, overload

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.tables import arrow_array
from mahal.text import against

# When two correlated features disagree, either may be wrong, and both contribute about as much.
MOST_CAUSES, LEAST_SHARE = 3, 0.5


class Cause(NamedTuple):
    name: str
    value: float
    expected: float

    def __str__(self) -> str:
        return f"{self.name} is {self.detail}"

    @property
    def detail(self) -> str:
        return against(self.value, self.expected)


@dataclass(frozen=True, eq=False)
class Explanations(Sequence[dict[str, Any]]):
    """One for each of `rows`, as in the service's JSON: the features that it has, largest contribution first.

    The arrays have shape (len(rows), len(features)), with NaN at missing cells. A contribution is the fall in d² if
    that one feature were free to move, and it would move to its `expected` value.
    """

    rows: Indices
    features: tuple[str, ...]
    values: Floats
    contributions: Floats
    expected: Floats

    @classmethod
    def from_document(cls, items: Sequence[dict[str, Any]], features: tuple[str, ...]) -> Self:
        arrays, position = (
            np.full((3, len(items), len(features)), np.nan),
            {name: at for at, name in enumerate(features)},
        )
        for at, item in enumerate(items):
            for cause in item["features"]:
                arrays[:, at, position[cause["name"]]] = [cause[key] for key in ("value", "contribution", "expected")]
        return cls(np.array([item["row"] for item in items], np.intp), features, *arrays)

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, at: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, at: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, at: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        return self._items[at]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._items)

    def causes(self, at: int) -> list[Cause]:
        """What to tell a person about the row at this position: its main cause, and any that matter nearly as much."""
        order = self.order[at, :MOST_CAUSES]
        sizes = self.contributions[at, order]
        chosen = order[sizes >= LEAST_SHARE * sizes[0]]
        return [Cause(self.features[each], self.values[at, each], self.expected[at, each]) for each in chosen]

    def main_causes(self, n_rows: int) -> dict[str, Any]:
        """The first of each row's causes, as columns for a table of `n_rows`."""
        main, each = self.order[:, 0], np.arange(len(self))
        names, (values, expected) = np.full(n_rows, len(self.features)), np.full((2, n_rows), np.nan)
        names[self.rows], values[self.rows], expected[self.rows] = (
            main,
            self.values[each, main],
            self.expected[each, main],
        )
        causes = arrow_array([*self.features, None]).take(arrow_array(names))
        return {"cause": causes, "cause_value": values, "cause_expected": expected}

    @cached_property
    def order(self) -> Indices:
        """For each row, the positions of the features, largest contribution first."""
        return np.argsort(-self.contributions, axis=1, kind="stable")

    @cached_property
    def _items(self) -> list[dict[str, Any]]:
        names = np.broadcast_to(np.array(self.features, object), self.order.shape)
        arrays = names, self.values, self.expected, self.contributions
        ordered = [np.take_along_axis(each, self.order, axis=1).tolist() for each in arrays]
        return [
            {
                "row": row,
                "features": [
                    {"name": name, "value": value, "expected": expected, "contribution": contribution}
                    for name, value, expected, contribution in zip(*cells, strict=True)
                    if value == value
                ],
            }
            for row, *cells in zip(self.rows.tolist(), *ordered, strict=True)
        ]
