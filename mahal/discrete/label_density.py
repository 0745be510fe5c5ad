"""Give the labels of one column their chances, given a second column of labels and the row's numbers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import BLOCK_CELLS, Floats, Indices, Mask, Selection
from mahal.cutoffs.distribution import TINY
from mahal.discrete.discriminant import Discriminant
from mahal.discrete.doubts import UNSEEN_ROWS
from mahal.discrete.vocabulary import MISSING, MISSPELLED, Vocabulary

# A work budget: only this many of the most frequent labels are related to the rest of their rows.
MOST_RELATED = 50
# A label that a larger share of the training rows were as unlikely as is never in doubt.
MOST_DOUBTFUL_SHARE = 0.01
# The plain frequencies count as this many rows beside those with the same partner (Jeffreys' prior).
PRIOR_ROWS = 0.5
_LOG_DOUBTFUL = float(np.log(MOST_DOUBTFUL_SHARE))


class Evidence(NamedTuple):
    """Holds the rest of n rows: the positions of their partner's labels, and their (q, n) `scores`.

    The scores count only where a row `has_numbers`: all of them, and ordinary ones.
    """

    partners: Indices
    scores: Floats
    has_numbers: Mask

    def subset(self, rows: Selection) -> "Evidence":
        """Return the evidence of some rows."""
        return Evidence(self.partners[rows], self.scores[:, rows], self.has_numbers[rows])


@dataclass(frozen=True, eq=False)
class LabelDensity:
    """Describes a `column` whose first `n_related` labels may depend on a `partner` column and on the numbers.

    `pairs`, (m, n_related), counts those labels beside each of the partner's first m. `lowest` has the smallest chances
    that the labels of `n_sampled` training rows got, in rising order.
    """

    column: str
    vocabulary: Vocabulary
    n_related: int
    partner: str | None = None
    pairs: Floats = field(default_factory=lambda: np.empty((0, 0)))
    discriminant: Discriminant | None = None
    lowest: Floats = field(default_factory=lambda: np.empty(0))
    n_sampled: int = 1

    def chances(self, positions: Indices, evidence: Evidence, *, is_own: bool) -> Floats:
        """Return the (n,) chances of the labels at these positions. With `is_own`, no row counts for itself."""
        sizes = np.r_[self.vocabulary.sizes - is_own, 0]
        chances = ((sizes + UNSEEN_ROWS) / self.vocabulary.n_rows)[np.maximum(positions, -1)]
        if not (self.partner or self.discriminant):
            return np.asarray(chances)
        related = np.flatnonzero((positions >= 0) & (positions < self.n_related))
        labels, weights = positions[related], self._weights
        given = self._given(evidence.partners[related])
        own = weights[given, labels] - is_own
        totals = weights.sum(axis=1)[given] - is_own
        if self.discriminant:
            with_numbers = np.flatnonzero(evidence.has_numbers[related])
            for at in np.array_split(with_numbers, len(with_numbers) * self.n_related // BLOCK_CELLS + 1):
                likelihoods = self.discriminant.likelihoods(evidence.scores[:, related[at]])
                of_own = likelihoods[labels[at], np.arange(len(at))]
                own[at] *= of_own
                totals[at] = np.einsum("nk,kn->n", weights[given[at]], likelihoods) - is_own * of_own
        chances[related] = self._related_share * own / totals
        return np.asarray(chances)

    def may_be_doubtful(self, positions: Indices, evidence: Evidence) -> Mask:
        """Mark the n labels whose chances may be low enough for a doubt, by a bound that is quicker than `chances`."""
        bounds = self._log_bounds
        columns = self._bound_columns.take(positions - MISSPELLED, mode="clip")
        if self.partner:
            logs = bounds.take(self._given(evidence.partners) * bounds.shape[1] + columns)
        else:
            logs = bounds[-1].take(columns)
        if self.discriminant:
            # At worst, all the other labels suit the numbers as well as the best does.
            shortfalls = self.discriminant.shortfalls(evidence.scores, columns)
            logs -= np.where(evidence.has_numbers, shortfalls, 0)
        return np.asarray(logs < _LOG_DOUBTFUL)

    def p_values(self, chances: Floats, *, is_own: bool) -> Floats:
        """Return the share of training rows whose labels were as unlikely, or the chance itself if that is larger."""
        n_as_low = self.lowest.searchsorted(chances * (1 + 1e-9), "right")
        return np.asarray(np.maximum(chances, (np.maximum(n_as_low - is_own, 0) + UNSEEN_ROWS) / self.n_sampled))

    def expected(self, evidence: Evidence) -> Indices:
        """Return the positions of the likeliest labels of n rows."""
        odds = self._weights[self._given(evidence.partners)].T
        if self.discriminant:
            odds[:, evidence.has_numbers] *= self.discriminant.likelihoods(evidence.scores[:, evidence.has_numbers])
        return np.asarray(odds.argmax(axis=0))

    def calibrated(self, chances: Floats) -> Self:
        """Return the density that ranks chances among these (n,) held-out ones of training rows."""
        n_kept = int(MOST_DOUBTFUL_SHARE * len(chances)) + 2
        return replace(self, lowest=np.sort(chances)[:n_kept], n_sampled=max(len(chances), 1))

    def _given(self, partners: Indices) -> Indices:
        """Return the rows of `_weights` for these labels of the partner. The last row serves where it tells nothing."""
        return np.where((partners >= 0) & (partners < len(self.pairs)), partners, len(self.pairs))

    @cached_property
    def _weights(self) -> Floats:
        """Return the (m + 1, n_related) smoothed counts: beside each of the partner's labels, and in all rows."""
        sizes = self.vocabulary.sizes[: self.n_related]
        beside = self.pairs.reshape(-1, self.n_related) + PRIOR_ROWS * sizes / sizes.sum()
        return np.vstack([beside, sizes + UNSEEN_ROWS])

    @cached_property
    def _log_bounds(self) -> Floats:
        """Return lower bounds on the log chances of `_weights`, and two more columns.

        The first is for the other labels, which may always be in doubt, and the second for none, which never is.
        """
        chances = self._related_share * (self._weights - 1).clip(min=TINY) / self._weights.sum(axis=1, keepdims=True)
        return np.hstack([np.log(chances), np.tile([-np.inf, np.inf], (len(chances), 1))])

    @cached_property
    def _bound_columns(self) -> Indices:
        """Return the column of `_log_bounds` for each position from `MISSPELLED` to the first unrelated label's."""
        positions = np.arange(MISSPELLED, self.n_related + 1)
        return np.where(positions >= 0, positions, self.n_related + (positions == MISSING))

    @cached_property
    def _related_share(self) -> float:
        return float(self.vocabulary.sizes[: self.n_related].sum() / self.vocabulary.n_rows)


def count_pairs(partners: Indices, positions: Indices, m: int, k: int) -> Floats:
    """Count the rows with each of a partner's first m labels and a column's first k, in an (m, k) array."""
    # Every other position goes to a first or last line, which is cut off.
    cells = _within(partners, m) * (k + 2) + _within(positions, k)
    return np.bincount(cells, minlength=(m + 2) * (k + 2)).reshape(m + 2, k + 2)[1:-1, 1:-1].astype(float)


def _within(positions: Indices, k: int) -> Indices:
    """Return the positions counted from 1, with 0 for those before the first and k + 1 for those past the kth."""
    return np.asarray(np.minimum(np.maximum(positions, -1), k) + 1)
