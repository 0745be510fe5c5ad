"""Judge the words in a column of numbers, such as `Unknown`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mahal.columns.gathering import Words
from mahal.columns.labels import LONGEST_KEPT
from mahal.discrete.doubts import Doubts, slip_p_value
from mahal.discrete.vocabulary import FEWEST_KEPT


@dataclass(frozen=True)
class WordCounts:
    """Holds how many training rows had each word that recurs, in lower case, and how many had any other."""

    recurring: Mapping[str, int]
    n_slips: int

    @classmethod
    def of(cls, words: Words) -> Self:
        """Count the words of one column."""
        counts = sorted(Counter(map(_folded, words.texts)).items())
        recurring = {word: count for word, count in counts if count >= FEWEST_KEPT and len(word) <= LONGEST_KEPT}
        return cls(recurring, len(words.texts) - sum(recurring.values()))

    def doubts(self, column: str, words: Words, n_rows: int, *, is_own: bool) -> Doubts:
        """Judge some words, given the number of training rows. With `is_own`, they are those of these rows."""
        of_slip = slip_p_value(self.n_slips, n_rows, is_own=is_own)
        counts = np.array([self.recurring.get(_folded(text), 0) for text in words.texts])
        p_values = np.where(counts > 0, (counts - is_own) / n_rows, of_slip)
        nothing = [None] * len(counts)
        return Doubts(column, "text", words.rows, p_values, words.texts, nothing, nothing)


def _folded(word: str) -> str:
    return word.strip().casefold()
