"""Keep the labels of a column with their counts, and tell which of them a strange text misspells."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import comb
from typing import Self

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.columns.labels import LONGEST_KEPT, Labels

# The positions that stand for no label, for one that is not in the vocabulary, and for a misspelling.
MISSING, UNKNOWN, MISSPELLED = -1, -2, -3
# A model keeps no text that only one row had, and no sentence, as those may be personal. It keeps so many labels.
FEWEST_KEPT, MOST_KEPT = 2, 1000
# So many rows make a label frequent. Rows seldom make the very same slip, so each pair that does needs so many rows
# with the right label. Otherwise their text is a label of its own.
FREQUENT, ROWS_PER_PAIR = 10, 25
# Shorter labels often differ in one letter by design, as the codes of states do.
SHORTEST_WITH_WRONG_LETTER = 5
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Holds the `counts` of the labels, the most frequent first, among `n_rows` that had a label.

    If they `came_in_runs`, one after another, more are to be expected.
    """

    counts: Mapping[str, int]
    n_rows: int
    n_misspelled: int = 0
    came_in_runs: bool = False

    @classmethod
    def of(cls, labels: Labels) -> Self:
        """Keep those of a column's labels that recur and misspell no other."""
        return cls({}, 0, 0, labels.come_in_runs).with_counts(labels.counts)

    def with_counts(self, more: Mapping[str, int]) -> Self:
        """Count more rows in. The known labels keep their positions."""
        summed = Counter(self.counts) + Counter(more)
        recurring = (text for text, count in summed.items() if count >= FEWEST_KEPT and len(text) <= LONGEST_KEPT)
        draft = type(self)({text: summed[text] for text in islice(recurring, MOST_KEPT)}, 0)
        slips = {text for text, count in more.items() if text not in self.counts and draft.meant_by(text, count)}
        kept = {text: count for text, count in draft.counts.items() if text not in slips}
        n_misspelled = self.n_misspelled + sum(more[text] for text in slips)
        return replace(self, counts=kept, n_rows=self.n_rows + sum(more.values()), n_misspelled=n_misspelled)

    @cached_property
    def labels(self) -> list[str]:
        return list(self.counts)

    @cached_property
    def sizes(self) -> Floats:
        """Return the (k,) counts of the labels."""
        return np.array(list(self.counts.values()), float)

    def positions(self, labels: Labels) -> Indices:
        """Return the (n,) position of each row's label, or `MISSING`, `UNKNOWN` or `MISSPELLED`."""
        known = self._positions
        of_texts = [known[text] if text in known else self._kind_of_stranger(text) for text in labels.texts]
        return np.array(of_texts, np.intp)[labels.codes]

    def meant_by(self, text: str, count: int = 1) -> str | None:
        """Return the frequent label that a text, which so many rows have, is one slip of the pen from, or None.

        A slip is another case, or a letter that is added, dropped, wrong or swapped with the next. Digits must agree.
        """
        if len(text) not in self._near_lengths:
            return None
        folded = text.casefold()
        near = list(self._by_variant.get(folded, ()))
        for variant in _without_one_letter(folded):
            for label in self._by_variant.get(variant, ()):
                if len(label) == len(variant) or self._may_have_wrong_letter(label, count):
                    near.append(label)
        alike = (label for label in near if label != text and _DIGITS.findall(label) == _DIGITS.findall(text))
        if count > 1:  # A short label with a letter more or less is a code of its own, as XL is beside L.
            alike = (
                each for each in alike if len(each) >= SHORTEST_WITH_WRONG_LETTER or {*each.casefold()} == {*folded}
            )
        meant = max(alike, key=self.counts.__getitem__, default=None)
        return meant if meant and self.counts[meant] >= ROWS_PER_PAIR * comb(count, 2) else None

    def _may_have_wrong_letter(self, label: str, count: int) -> bool:
        """Tell whether so many rows may have a wrong letter in a label. Codes differ in one letter by design."""
        return count == 1 and len(label) >= SHORTEST_WITH_WRONG_LETTER and not self._has_twins

    @cached_property
    def _has_twins(self) -> bool:
        """Tell whether two frequent labels differ in a single letter."""
        return any(len({_DIGITS.sub("", each) for each in labels}) > 1 for labels in self._by_variant.values())

    def _kind_of_stranger(self, text: str) -> int:
        """Tell what a text outside the vocabulary is. The next of a numbered run, such as lots, is not judged."""
        if self._n_by_pattern[_DIGITS.sub("0", text)] >= (1 if self.came_in_runs else FREQUENT):
            return MISSING
        return MISSPELLED if self.meant_by(text) else UNKNOWN

    @cached_property
    def _near_lengths(self) -> set[int]:
        """Return the lengths that a misspelling may have."""
        return {length + change for length in map(len, self._by_variant) for change in (0, 1)}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {text: at for at, text in enumerate(self.counts)} | {"": MISSING}

    @cached_property
    def _n_by_pattern(self) -> Counter[str]:
        """Count the labels that differ in their digits alone."""
        return Counter(_DIGITS.sub("0", text) for text in self.counts)

    @cached_property
    def _by_variant(self) -> dict[str, list[str]]:
        """Index the frequent labels by their lower case, whole and less each letter, which spares comparing pairs."""
        index: dict[str, list[str]] = {}
        for label, count in self.counts.items():
            folded = label.casefold()
            for variant in (folded, *_without_one_letter(folded)) if count >= FREQUENT else ():
                index.setdefault(variant, []).append(label)
        return index


def _without_one_letter(text: str) -> list[str]:
    return [text[:at] + text[at + 1 :] for at in range(len(text))]
