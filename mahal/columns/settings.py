"""Remember how a model's training table was read, so that later tables are read the same way."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from mahal.columns.codes import Codes, blank_codes, codes_in
from mahal.columns.gathering import Features
from mahal.document.schema import ReadingDocument
from mahal.tables.options import DecimalMark
from mahal.tables.table import Table


@dataclass(frozen=True)
class ReadSettings:
    """How the training table wrote its numbers and its missing values.

    `missing` are the values that the caller named, and `codes` those that were recognised. `units` has the unit in each
    feature's cells, if any. With `takes_words`, a word among numbers counts as missing, where it is else refused.
    `lists` has the length of each column of lists whose items are features.
    """

    decimal: DecimalMark | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    codes: Codes = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    takes_words: bool = False
    lists: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, chosen: Features) -> Self:
        """Collect the settings from a training table and the features that were read from it."""
        marks = {table.decimal, *(each.mark for each in chosen.readings.values())} - {None}
        units = {name: each.unit for name, each in chosen.readings.items() if each.unit}
        codes = {} if _codes_are_off(table) else _codes_of(chosen)
        decimal = marks.pop() if len(marks) == 1 else None
        lists = {name: len(items) for name, items in table.lists.items()}
        return cls(decimal, table.encoding, table.missing, codes, units, table.takes_words, lists)

    def without_codes(self, features: Features, table: Table | None = None) -> Features:
        """Blank the cells that hold the fit's missing codes, unless the `table` was sent with missing=none.

        A scored batch adds no codes of its own, or a stuck sensor would hide itself by repeating its value.
        """
        if not self.codes or (table and _codes_are_off(table)):
            return features
        values, notes = blank_codes(features.values, features.names, self.codes)
        return replace(features, values=values, reading_notes=features.reading_notes + notes)

    def applied_to(self, table: Table) -> Table:
        """Return the table with these settings. One that they cannot affect, as most, is returned as it is."""
        missing = (*self.missing, *table.missing)
        affects_text = (self.decimal or self.units or self.takes_words) and table.has_text
        if missing == table.missing and not affects_text:
            return table
        return replace(
            table, missing=missing, likely_decimal=self.decimal, units=self.units, takes_words=self.takes_words
        )

    def to_document(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lists" or value}

    @classmethod
    def from_document(cls, stated: ReadingDocument) -> Self:
        codes = {name: tuple(own) for name, own in stated.codes.items()}
        missing = tuple(stated.missing)
        return cls(stated.decimal, stated.encoding, missing, codes, stated.units, stated.takes_words, stated.lists)


def _codes_are_off(table: Table) -> bool:
    """Return whether the table was sent with missing=none."""
    return bool(table.missing) and "none" in map(str.lower, table.missing)


def _codes_of(features: Features) -> Codes:
    """Find the features' missing codes. Columns with detection limits have none, as their 99 may have been >99."""
    limited = {name for name, reading in features.readings.items() if reading.n_limits}
    return {name: own for name, own in codes_in(features.values, features.names).items() if name not in limited}
