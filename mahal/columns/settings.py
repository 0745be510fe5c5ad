"""How a model's own table was read, for later tables that cannot settle it by themselves."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from mahal.columns.codes import Codes, blanked, codes_in
from mahal.columns.gathering import Features
from mahal.document.schema import ReadingDocument
from mahal.tables.options import DecimalMark
from mahal.tables.table import Table


@dataclass(frozen=True)
class ReadSettings:
    """`missing` are the values that the caller named, and `codes` those that were recognised."""

    decimal: DecimalMark | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    codes: Codes = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, chosen: Features) -> Self:
        marks = {table.decimal, *(each.mark for each in chosen.readings.values())} - {None}
        units = {name: each.unit for name, each in chosen.readings.items() if each.unit}
        codes = {} if _is_off(table) else _codes_of(chosen)
        return cls(marks.pop() if len(marks) == 1 else None, table.encoding, table.missing, codes, units)

    def without_codes(self, features: Features, table: Table | None = None) -> Features:
        """Blank the cells that hold the fit's missing codes, unless the `table` was sent with missing=none.

        A scored batch adds no codes of its own, or a stuck sensor would hide itself by repeating its value.
        """
        if not self.codes or (table and _is_off(table)):
            return features
        values, notes = blanked(features.values, features.names, self.codes)
        return replace(features, values=values, reading_notes=features.reading_notes + notes)

    def applied_to(self, table: Table) -> Table:
        """Plain numbers have no spelling, so most tables stay as they are."""
        missing = (*self.missing, *table.missing)
        if missing == table.missing and not ((self.decimal or self.units) and table.has_text):
            return table
        return replace(table, missing=missing, likely_decimal=self.decimal, units=self.units)

    def to_document(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_document(cls, stated: ReadingDocument) -> Self:
        codes = {name: tuple(own) for name, own in stated.codes.items()}
        return cls(stated.decimal, stated.encoding, tuple(stated.missing), codes, stated.units)


def _is_off(table: Table) -> bool:
    return bool(table.missing) and "none" in map(str.lower, table.missing)


def _codes_of(features: Features) -> Codes:
    """A 99 that was written as >99 is a limit."""
    limited = {name for name, reading in features.readings.items() if reading.n_limits}
    return {name: own for name, own in codes_in(features.values, features.names).items() if name not in limited}
