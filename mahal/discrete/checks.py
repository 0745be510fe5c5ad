"""Check all the cells of text in some rows: their labels, and any words among their numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.columns.gathering import Words
from mahal.columns.labels import Labels
from mahal.discrete.census import LabelCensus
from mahal.discrete.discriminant import Scaling
from mahal.discrete.doubts import Doubts, slip_p_value
from mahal.discrete.label_density import MOST_DOUBTFUL_SHARE, Evidence, LabelDensity, count_pairs
from mahal.discrete.vocabulary import MISSING, MISSPELLED
from mahal.discrete.words import WordCounts

# Together, the columns of labels raise at most this many false alarms for each that the numbers raise.
LABELS_SHARE = 0.2
# Numbers with a smaller p-value may be wrong themselves, so they say nothing about the row's labels.
LEAST_TRUSTED = 0.01
_NO_WORDS = WordCounts({}, 0)


class Texts(NamedTuple):
    """Holds a table's columns of `labels`, and the `words` in its features, both by the columns' names."""

    labels: Mapping[str, Labels] = {}
    words: Mapping[str, Words] = {}


@dataclass(frozen=True, eq=False)
class TextChecks:
    """Holds what `n_rows` training rows taught about their labels, and about the `words` in each feature.

    The numbers and labels together raise as many false alarms as `n_tests` checks like the numbers' would.
    """

    n_rows: int
    densities: tuple[LabelDensity, ...] = ()
    scaling: Scaling | None = None
    words: Mapping[str, WordCounts] = field(default_factory=dict)
    n_tests: float = 1

    def doubts(self, texts: Texts, values: Floats, p_values: Floats, *, is_own: bool) -> Iterator[Doubts]:
        """Judge the texts of rows whose (n, p) numbers have these p-values. With `is_own`, they were fitted."""
        for column, words in texts.words.items():
            yield self.words.get(column, _NO_WORDS).doubts(column, words, self.n_rows, is_own=is_own)
        if not texts.labels:
            return
        positions = self._positions(texts.labels, len(values))
        scores, has_numbers = trusted_scores(self.scaling, values, p_values)
        for density in self.densities:
            if density.column in texts.labels:
                evidence = Evidence(positions[density.partner], scores, has_numbers)
                yield from self._of_column(density, texts.labels, positions[density.column], evidence, is_own)

    def combined(self, p_values: Floats) -> Floats:
        """Return the p-values of rows, given the least among each one's checks (Šidák 1967)."""
        if self.n_tests <= 1:
            return p_values
        with np.errstate(divide="ignore"):
            return np.asarray(-np.expm1(self.n_tests * np.log1p(-p_values)))

    def level(self, alpha: float) -> float:
        """Return the p-value below which one check flags a row, if all together are to flag a share alpha."""
        return float(-np.expm1(np.log1p(-alpha) / self.n_tests)) if self.n_tests > 1 else alpha

    def with_rows(self, labels: Mapping[str, Labels], n_rows: int) -> Self:
        """Count the labels of more rows in, so that a new one is known once it recurs."""
        positions = self._positions(labels, n_rows)

        def renewed(density: LabelDensity) -> LabelDensity:
            if density.column not in labels:
                return density
            pairs = density.pairs
            if density.partner:
                pairs = pairs + count_pairs(positions[density.partner], positions[density.column], *pairs.shape)
            vocabulary = density.vocabulary.with_counts(labels[density.column].counts)
            return replace(density, vocabulary=vocabulary, pairs=pairs)

        return replace(self, densities=tuple(map(renewed, self.densities)))

    def census_of(self, labels: Mapping[str, Labels], like: Mapping[str, LabelCensus]) -> dict[str, LabelCensus]:
        """Count each of its columns that is among the `labels`, by the same labels as any census `like` it."""
        return {
            name: LabelCensus.of(labels[name], each.vocabulary, like[name].labels if name in like else None)
            for each in self.densities
            if (name := each.column) in labels
        }

    def _positions(self, labels: Mapping[str, Labels], n_rows: int) -> dict[str | None, Indices]:
        """Return the (n,) positions of each column's labels. An absent column, or none, has only missing ones."""
        absent = np.full(n_rows, MISSING)
        positions: dict[str | None, Indices] = {None: absent}
        for each in self.densities:
            positions[each.column] = each.vocabulary.positions(labels[each.column]) if each.column in labels else absent
        return positions

    def _of_column(
        self, density: LabelDensity, texts: Mapping[str, Labels], positions: Indices, evidence: Evidence, is_own: bool
    ) -> Iterator[Doubts]:
        """Yield the doubts about one column's labels, if there are any."""
        vocabulary = density.vocabulary
        rows = density.may_be_doubtful(positions, evidence).nonzero()[0]
        if not len(rows):
            return
        own = density.p_values(density.chances(positions[rows], evidence.subset(rows), is_own=is_own), is_own=is_own)
        # Bonferroni's rule shares the labels' false alarms among their columns.
        p_values = np.where(own < MOST_DOUBTFUL_SHARE, own * len(self.densities) / LABELS_SHARE, 1)
        is_misspelled = positions[rows] == MISSPELLED
        p_values[is_misspelled] = slip_p_value(vocabulary.n_misspelled, vocabulary.n_rows, is_own=is_own)
        in_doubt = p_values < 1
        rows, p_values, is_misspelled = rows[in_doubt], p_values[in_doubt], is_misspelled[in_doubt]

        if not len(rows):
            return
        labels = texts[density.column]
        values = [labels.texts[code] for code in labels.codes[rows].tolist()]
        meant = {text: vocabulary.meant_by(text) for text in set(np.array(values, object)[is_misspelled])}
        suggestions = list(map(meant.get, values))
        is_related = density.partner or density.discriminant
        likeliest = [vocabulary.labels[at] if is_related else None for at in density.expected(evidence.subset(rows))]
        expected = [suggestion or other for suggestion, other in zip(suggestions, likeliest, strict=True)]
        yield Doubts(density.column, "label", rows, p_values, values, expected, suggestions)


def trusted_scores(scaling: Scaling | None, values: Floats, p_values: Floats) -> tuple[Floats, Mask]:
    """Return the (q, n) scores of (n, p) rows, and mark the complete ones with an ordinary p-value."""
    if not scaling:
        return np.empty((0, len(values))), np.zeros(len(values), bool)
    scores = scaling.apply(values)
    return scores, (p_values > LEAST_TRUSTED) & ~np.isnan(scores.sum(axis=0))
