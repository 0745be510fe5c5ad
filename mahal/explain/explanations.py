"""Say why rows are far: which features, with what values, and what was expected."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self, overload

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.densities.density import Cells
from mahal.explain.stretches import find_stretches, with_peaks_first
from mahal.explain.suspects import Suspect
from mahal.tables import arrow_array
from mahal.text import against, format_pairs, number

# When two correlated features disagree, either may be wrong, and both contribute about as much.
MOST_CAUSES, LEAST_SHARE = 3, 0.5
# A feature accounts for a row if its expected value would take away this share of what makes the row far.
ACCOUNTS_FOR = 0.5
# In standard deviations: where a value begins to be far from the usual one by itself.
UNUSUAL = 2


class Cause(NamedTuple):
    """Names a feature that makes a row far, with its value and the value that it is compared with.

    `expected` is what the row's other features suggest, or with `is_usual`, what the feature usually is. It is NaN for
    a frozen sensor. A cell of text has its `words` in place of all that.
    """

    name: str
    value: float
    expected: float
    is_usual: bool = False
    words: str = ""

    def __str__(self) -> str:
        return f"{self.name} is {self.detail}"

    @property
    def detail(self) -> str:
        if self.words:
            return self.words
        if np.isnan(self.expected):
            return f"stuck at {number(self.value)}"
        return against(self.value, self.expected).replace("expected", "usually" if self.is_usual else "expected")


@dataclass(frozen=True, eq=False)
class Explanations(Sequence[dict[str, Any]]):
    """Explains each of `rows`, as in the service's JSON: its `reason` in words, and the numbers of its features.

    The arrays have shape (len(rows), len(features)), with NaN at missing cells. A contribution is the fall in d² if
    that one feature were free to move, and it would move to its `expected` value.

    `cause_positions` are the features that each reason names, the main one first, with -1 for none. A row is `joint`
    if no single feature accounts for it. Its causes are then those that are farthest from their `usual` values.

    Under a pca model, `stretches` has the first and the last of the neighbouring columns that are off together, or -1.

    `texts` has the labels and words that flag a row, by the row's number. They lead its reason, whose numbers have the
    table's `decimal` mark.
    """

    rows: Indices
    features: tuple[str, ...]
    values: Floats
    contributions: Floats
    expected: Floats
    usual: Floats
    cause_positions: Indices
    is_joint: Mask
    stretches: Indices
    texts: Mapping[int, Sequence[Suspect]] = field(default_factory=dict)
    decimal: str | None = None

    @classmethod
    def of(
        cls,
        rows: Indices,
        features: tuple[str, ...],
        values: Floats,
        squares: Floats,
        cells: Cells,
    ) -> Self:
        """Choose each row's causes, from its squared distance and what its density says of its cells."""
        contributions, expected, usual, deviations, is_plausible, has_neighbours = cells
        repairs = np.nan_to_num(contributions * is_plausible)
        sizes = np.nan_to_num(np.abs(deviations))
        excess = squares - np.count_nonzero(~np.isnan(values), axis=1)
        is_joint = (repairs.max(axis=1) < ACCOUNTS_FOR * excess) & (sizes.max(axis=1) > UNUSUAL)
        # A row that is only an odd combination has nothing better to show than its contributions.
        repairs = np.where(repairs.any(axis=1, keepdims=True), repairs, np.nan_to_num(contributions))
        weights = np.where(is_joint[:, None], sizes * (sizes > UNUSUAL), repairs)
        weights[np.isnan(values) | np.isnan(contributions)] = -1
        stretches = np.full((len(rows), 2), -1)
        if has_neighbours.any():
            errors = np.sqrt(np.nan_to_num(contributions).clip(min=0)) * np.where(values > expected, 1, -1)
            stretches[has_neighbours] = find_stretches(errors[has_neighbours])
            weights = with_peaks_first(weights, errors, stretches)
        positions = np.argsort(-weights, axis=1, kind="stable")[:, :MOST_CAUSES]
        leading = np.take_along_axis(weights, positions, axis=1)
        positions[(leading < LEAST_SHARE * leading[:, :1]) | (leading < 0)] = -1
        return cls(rows, features, values, contributions, expected, usual, positions, is_joint, stretches)

    @classmethod
    def from_packed(cls, rows: Indices, features: tuple[str, ...], numbers: Floats) -> Self:
        """Rebuild the explanations from the array that `packed` gives."""
        p = len(features)
        packed = numbers.reshape(len(rows), 4 * p + min(p, MOST_CAUSES) + 3)
        values, contributions, expected, usual, rest = np.split(packed, p * np.arange(1, 5), axis=1)
        causes, is_joint, stretches = np.split(rest.astype(np.intp), [-3, -2], axis=1)
        return cls(rows, features, values, contributions, expected, usual, causes, is_joint[:, 0] > 0, stretches)

    def packed(self) -> Floats:
        """Return all the arrays side by side, to travel as one column."""
        arrays = self.values, self.contributions, self.expected, self.usual, self.cause_positions, self.is_joint
        return np.column_stack([*arrays, self.stretches])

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
        """Return the main cause of the row at this position, and any that matter nearly as much."""
        is_joint = self.is_joint.item(at)
        compared = self.usual if is_joint else self.expected
        texts = self.texts.get(self.rows.item(at), ())[:MOST_CAUSES]
        return [Cause(each.column, np.nan, np.nan, words=each.detail) for each in texts] + [
            Cause(self.features[each], self.values.item(at, each), compared.item(at, each), is_joint)
            for each in self.cause_positions[at].tolist()
            if each >= 0
        ]

    def reason(self, at: int) -> str:
        return self.reasons[at]

    @cached_property
    def reasons(self) -> list[str]:
        """Return each row's causes in words. All are written at once, as a large table has many."""
        each, place = np.nonzero(self.cause_positions >= 0)
        cells = each, self.cause_positions[each, place]
        is_joint = self.is_joint[each]
        texts = format_pairs(
            self.values[cells], np.where(is_joint, self.usual[cells], self.expected[cells]), self.decimal
        )
        of_texts = (self.texts.get(row, ())[:MOST_CAUSES] for row in self.rows.tolist())
        reasons = ["; ".join(f"{each.column} is {each.detail}" for each in own) if own else "" for own in of_texts]
        for at, feature, joint, value, other in zip(
            each.tolist(), cells[1].tolist(), is_joint.tolist(), *texts, strict=True
        ):
            cause = f"{self.features[feature]} is {value}, {'usually' if joint else 'expected'} {other}"
            cause = f"{self.features[feature]} is stuck at {value}" if other == "n/a" else cause
            reasons[at] = f"{reasons[at]}; {cause}" if reasons[at] else cause
        for at in np.flatnonzero(self.stretches[:, 0] >= 0).tolist():
            first, last = self.stretches[at].tolist()
            main = next(cause for cause in self.causes(at) if not cause.words)
            side = "high" if main.value > main.expected else "low"
            reasons[at] = f"{self.features[first]} to {self.features[last]} are too {side}: {main}"
        return reasons

    def main_causes(self, n_rows: int) -> dict[str, Any]:
        """Return the first of each row's causes, as columns for a table of `n_rows`."""
        each = np.flatnonzero(self.cause_positions[:, 0] >= 0)
        rows = self.rows[each]
        main = self.cause_positions[each, 0]
        names = np.full(n_rows, len(self.features))
        values, expected = np.full((2, n_rows), np.nan)
        names[rows] = main
        values[rows] = self.values[each, main]
        expected[rows] = np.where(self.is_joint[each], self.usual[each, main], self.expected[each, main])
        columns: list[str | None] = [*self.features, None]
        for row, (text, *_) in self.texts.items():
            names[row] = len(columns)
            columns.append(text.column)
            values[row] = np.nan
            expected[row] = text.expected if isinstance(text.expected, float) else np.nan
        causes = arrow_array(columns).take(arrow_array(names))
        return {"cause": causes, "cause_value": values, "cause_expected": expected}

    @cached_property
    def order(self) -> Indices:
        """Return for each row the positions of the features, largest contribution first."""
        return np.argsort(-self.contributions, axis=1, kind="stable")

    @cached_property
    def _items(self) -> list[dict[str, Any]]:
        names = np.broadcast_to(np.array(self.features, object), self.order.shape)
        arrays = names, self.values, self.expected, self.usual, self.contributions
        ordered = [np.take_along_axis(each, self.order, axis=1).tolist() for each in arrays]
        return [
            {
                "row": row,
                "reason": self.reasons[at],
                "causes": [cause.name for cause in causes],
                "joint": self.is_joint.item(at),
                **({"stretch": [self.features[end] for end in stretch]} if stretch[0] >= 0 else {}),
                "features": [
                    {"name": name, "value": value, "expected": expected, "usual": usual, "contribution": contribution}
                    for name, value, expected, usual, contribution in zip(*cells, strict=True)
                    if value == value
                ],
            }
            for at, (row, causes, stretch, *cells) in enumerate(
                zip(self.rows.tolist(), map(self.causes, range(len(self))), self.stretches, *ordered, strict=True)
            )
        ]
