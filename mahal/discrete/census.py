"""Count how often each label of a column occurs, and test whether a batch has other frequencies."""

from typing import Any, NamedTuple, Self

import numpy as np

from mahal.columns.labels import Labels
from mahal.densities.census import Tally
from mahal.discrete.vocabulary import FREQUENT, MISSING, Vocabulary
from mahal.document.census import LabelCensusDocument


class LabelCensus(NamedTuple):
    """Counts a column's `gaps`, and the `frequencies` of its frequent `labels` and after them of all the others.

    A rare label is not counted by itself, as the baseline has only those that happened to recur in it.
    """

    gaps: Tally
    labels: list[str]
    frequencies: Tally

    @classmethod
    def of(cls, column: Labels, vocabulary: Vocabulary, labels: list[str] | None = None) -> Self:
        """Count a column, by these `labels` or else by the vocabulary's frequent ones."""
        if labels is None:
            labels = [text for text, count in vocabulary.counts.items() if count >= FREQUENT]
        places = {text: at for at, text in enumerate(labels)}
        codes = np.array([places.get(text, len(labels)) for text in column.texts], np.intp)[column.codes]
        is_gap = np.array([not text for text in column.texts], bool)[column.codes]
        # The next of a numbered run, such as a lot, is not judged. Such labels follow one another by their nature.
        is_judged = vocabulary.positions(column) != MISSING
        is_numbered = any(map(str.isdigit, "".join(labels)))
        frequencies = Tally.of_codes(codes[is_judged], len(labels) + 1, may_be_sorted=not is_numbered)
        return cls(Tally.of_mask(is_gap[:, None]), labels, frequencies)

    def with_batch(self, batch: "LabelCensus", fading: float) -> "LabelCensus":
        """Count a batch in, after the earlier rows have faded by this factor."""
        gaps, frequencies = (
            self.gaps.with_batch(batch.gaps, fading),
            self.frequencies.with_batch(batch.frequencies, fading),
        )
        return LabelCensus(gaps, self.labels, frequencies)

    def to_document(self) -> dict[str, Any]:
        return {
            "gaps": self.gaps.to_document(),
            "frequencies": self.frequencies.to_document() | {"labels": self.labels},
        }

    @classmethod
    def from_document(cls, stated: LabelCensusDocument) -> Self:
        labels = stated.frequencies.labels
        return cls(
            Tally.from_document(stated.gaps, 1), labels, Tally.from_document(stated.frequencies, len(labels) + 1)
        )
