"""A model: named features, and a fit for all rows or for each group."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import exp
from typing import Literal
from unicodedata import normalize

import pyarrow as pa

from app.errors import InvalidOptionError
from app.notes import Note
from app.stats.choices import Cutoff, Method
from app.stats.fit import Fit
from app.stats.laws import Law
from app.stats.nearest import Gaussians
from app.tables import Features, Table, arrow_array, match_features

Label = str | int | float | bool
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def key_of(label: object) -> str:
    """A group is the same whether a file wrote it as 7, 7.0 or " 7"."""
    text = normalize("NFC", str(label).strip())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


@dataclass(frozen=True)
class Diagnostics:
    """Of the training rows. An update cannot renew the share and the test, so it leaves them out."""

    condition_number: float
    flagged_share: float | None = None
    normality_p_value: float | None = None


@dataclass(frozen=True)
class Population:
    """The rows that share one mean and covariance: those of a group, or with no `label`, all of them."""

    fit: Fit
    diagnostics: Diagnostics
    label: Label | None = None


@dataclass(frozen=True)
class Model:
    """`positional` says that the features were numbered for want of names. Only stored models have a name."""

    features: tuple[str, ...]
    populations: tuple[Population, ...]
    alpha: float
    cutoff: Cutoff
    positional: bool = False
    group_by: str | None = None
    notes: tuple[Note, ...] = ()
    name: str | None = None
    version: int | None = None
    created_at: str | None = None

    @property
    def method(self) -> Method | Literal["known"]:
        return self.populations[0].fit.method

    @cached_property
    def n_rows(self) -> int | None:
        return sum(each.fit.n_rows or 0 for each in self.populations) or None

    @cached_property
    def size(self) -> int:
        """About how many numbers it holds."""
        return len(self.populations) * (len(self.features) ** 2 + 500)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The position of each group's population, by the group's key."""
        return {key_of(each.label): number for number, each in enumerate(self.populations)}

    @cached_property
    def gaussians(self) -> Gaussians:
        return Gaussians([each.fit.gaussian for each in self.populations])

    @cached_property
    def labels(self) -> pa.Array:
        """Those of the groups, and then a null."""
        labels = [each.label for each in self.populations]
        return arrow_array([*(labels if len(set(map(type, labels))) == 1 else map(key_of, labels)), None])

    def prepare(self) -> None:
        """Work out now what the first score would otherwise have to."""
        if self.group_by:
            _ = self.numbers, self.gaussians, self.labels
        for each in self.populations:
            _ = each.fit.gaussian.precision

    def match(self, table: Table, reserved: tuple[str, ...] = ()) -> Features:
        """The table's values of this model's features."""
        if self.group_by and self.has_groups(table):
            reserved = (*reserved, self.group_by)
        return match_features(table, self.features, reserved=reserved, positional=self.positional)

    def has_groups(self, table: Table) -> bool:
        """Whether the table says which group each row is in."""
        could = self.group_by and (table.named or len(table.names) > len(self.features))
        return bool(could and table.find(self.group_by or "") is not None)


def law_for(laws: Mapping[Cutoff, Law], cutoff: Cutoff, alpha: float) -> Law:
    """The law of a cutoff, provided that it can honour alpha."""
    if cutoff not in laws:
        raise InvalidOptionError(
            f"This model has no {cutoff} cutoff, which is made from the training rows. Refit with cutoff={cutoff}."
        )
    law = laws[cutoff]
    if cutoff == "empirical" and law.knots and alpha < (smallest := exp(law.knots[-1][1])) * (1 - 1e-9):
        raise InvalidOptionError(
            f"alpha={alpha:g} is too small for this empirical cutoff, as its rows are too few or too much alike. "
            f"The smallest possible is {smallest * 1.005:.3g}. Raise alpha, add rows, or use cutoff=chi2_corrected."
        )
    return law
