"""Count how often rows have each gap or belong to each mode, and test whether a batch has other shares."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.distances import RowDistances
from mahal.document.census import CensusDocument, TallyDocument
from mahal.errors import InvalidModelError


class Shift(NamedTuple):
    """Compares k kinds of row in a batch with those in a baseline. Each array is (k,), and `movements` are in nats."""

    shares: Floats
    baseline_shares: Floats
    p_values: Floats
    movements: Floats

    @property
    def corrected(self) -> Floats:
        """Return the p-values, allowing for their number (Bonferroni's rule)."""
        return np.minimum(self.p_values * len(self.p_values), 1)

    @property
    def p_value(self) -> float:
        return float(self.corrected.min(initial=1))


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts how many of `n_rows` were of each of k kinds.

    Rows of a kind may come on end, as the gaps of an outage do. `alike`, (k,) or (1,), says how many then tell no more
    than one independent row: Kish's design effect.
    """

    n_rows: float
    counts: Floats
    alike: Floats

    @classmethod
    def of_mask(cls, is_kind: Mask) -> Self:
        """Count the k kinds that an (n, k) mask marks."""
        n, k = is_kind.shape
        if not is_kind.any():
            return cls(n, np.zeros(k), np.ones(1))
        counts = np.count_nonzero(is_kind, axis=0).astype(float)
        n_changes = np.count_nonzero(is_kind[1:] != is_kind[:-1], axis=0)
        return cls(n, counts, _design_effects(2 * counts * (1 - counts / n), n_changes))

    @classmethod
    def of_codes(cls, codes: Indices, k: int, *, may_be_sorted: bool = True) -> Self:
        """Count the (n,) codes of k kinds, of which each row has one.

        If every kind comes in a single stretch, the table is taken to be sorted, which says nothing of its rows.
        """
        n = len(codes)
        counts = np.bincount(codes, minlength=k).astype(float)
        n_changes = np.count_nonzero(np.diff(codes))
        if may_be_sorted and n_changes < np.count_nonzero(counts):
            return cls(n, counts, np.ones(1))
        return cls(n, counts, _design_effects(np.array([n - counts @ counts / max(n, 1)]), np.array([n_changes])))

    def with_batch(self, batch: "Tally", fading: float = 1) -> Self:
        """Count a batch in, after the earlier rows have faded by this factor."""
        return replace(self, n_rows=self.n_rows * fading + batch.n_rows, counts=self.counts * fading + batch.counts)

    def compared_with(self, batch: "Tally") -> Shift:
        """Test each kind's share, by the likelihood ratio of its two-by-two table with Yates's correction."""
        sizes = np.array([batch.n_rows, self.n_rows])[:, None].clip(min=1e-9)
        counts = np.array([batch.counts, self.counts])
        shares, baseline_shares = counts / sizes
        # A batch whose rows alternate freely is no stretch of the process, as a shuffled sample is not.
        alike = np.minimum(self.alike, np.where((shares > 0) & (shares < 1), 2 * batch.alike, np.inf))
        table = np.array([counts, (sizes - counts).clip(min=0)]) / alike
        expected = table.sum(axis=1, keepdims=True) * sizes / sizes.sum()
        corrected = table - (table - expected).clip(-0.5, 0.5)
        ratios = 2 * special.rel_entr(corrected, expected).sum(axis=(0, 1))
        # Half a row more of each kind keeps the movement finite where the baseline had none.
        smoothed = (self.counts + 0.5) / (self.n_rows + 1)
        movements = special.rel_entr(shares, smoothed) + special.rel_entr(1 - shares, 1 - smoothed)
        return Shift(shares, baseline_shares, special.chdtrc(1, ratios.clip(min=0)), movements)

    def to_document(self) -> dict[str, Any]:
        return {"n_rows": self.n_rows, "counts": self.counts if self.counts.any() else [], "alike": self.alike}

    @classmethod
    def from_document(cls, stated: TallyDocument, k: int) -> Self:
        """Read a tally of k kinds. If none has occurred, its counts may be left out."""
        counts = np.array(stated.counts or [0.0] * k)
        if len(counts) != k or len(stated.alike) not in (1, k) or counts.max(initial=0) > stated.n_rows * (1 + 1e-9):
            raise InvalidModelError("The counts of a census do not suit the model. Export it again.")
        return cls(stated.n_rows, np.minimum(counts, stated.n_rows), np.array(stated.alike))


def _design_effects(by_chance: Floats, n_changes: Indices) -> Floats:
    """Return (1 + r) / (1 − r), where 1 − r is the changes from row to row over those that chance gives."""
    return np.maximum(2 * by_chance / np.maximum(n_changes, 1) - 1, 1)


class Census(NamedTuple):
    """Counts the `gaps` of each feature, and if there are several `modes`, the rows of each."""

    gaps: Tally
    modes: Tally | None = None

    @classmethod
    def of(cls, rows: Floats, distances: RowDistances | None = None, n_modes: int = 1) -> Self:
        """Count (n, p) rows, whose `distances` tell their modes."""
        gaps = Tally.of_mask(np.isnan(rows))
        if distances is None or n_modes < 2:
            return cls(gaps)
        return cls(
            gaps, Tally.of_codes(np.asarray(distances.columns["mode"], np.intp)[~np.isnan(distances.squares)], n_modes)
        )

    def with_batch(self, batch: "Census", fading: float) -> "Census":
        """Count a batch in, after the earlier rows have faded by this factor."""
        modes = self.modes.with_batch(batch.modes, fading) if self.modes and batch.modes else self.modes
        return Census(self.gaps.with_batch(batch.gaps, fading), modes)

    def to_document(self) -> dict[str, Any]:
        return {"gaps": self.gaps.to_document(), "modes": self.modes and self.modes.to_document()}

    @classmethod
    def from_document(cls, stated: CensusDocument, p: int, n_modes: int) -> Self:
        modes = Tally.from_document(stated.modes, n_modes) if stated.modes and n_modes > 1 else None
        return cls(Tally.from_document(stated.gaps, p), modes)
